"""The runtime of a real GPU. Only this module imports CuPy."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache

import array_api_compat.cupy
import cupy
import numpy as np

from gpugbdt.arrays import Array, Namespace, to_host
from gpugbdt.backends.cuda.source import COMPILE_OPTIONS, kernel_source
from gpugbdt.threads import thread_count

MIN_CAPABILITY = 75
"""Older cards lack the 64 KB of shared memory that a block of the histogram kernel takes."""

CAPTURE_INVALIDATED = 901
"""CUDA's error after another thread has waited for the whole device during a capture, as PyTorch may."""

ROUND_FILES = (
    *(
        "score_splits",
        "build_histograms",
        "choose_splits",
        "assign_leaves",
        "quantize_gradients",
        "partition_rows",
    ),
    *("expand_nodes", "choose_built", "update_scores", "survey", "walk_trees", "exact_sum"),
)
"""The usual kernels, slowest to compile first. Threads compile them while the table is binned."""


class CupyRuntime:
    def __init__(self, number: int) -> None:
        self.xp: Namespace = array_api_compat.cupy
        self.number, self.name = number, f"cuda:{number}"
        device = cupy.cuda.Device(number)
        if int(device.compute_capability) < MIN_CAPABILITY:
            found, least = int(device.compute_capability) / 10, MIN_CAPABILITY / 10
            raise RuntimeError(f"its compute capability is {found}, and the kernels need {least} or later")
        self.multiprocessors = device.attributes["MultiProcessorCount"]
        self.max_shared_bytes = device.attributes["MaxSharedMemoryPerBlockOptin"]
        self.kernels: dict[str, cupy.RawKernel] = {}
        compilers = ThreadPoolExecutor(thread_count(None))
        self.modules = {file: compilers.submit(self._compile, file) for file in ("assign_bins", *ROUND_FILES)}
        compilers.shutdown(wait=False)
        # A missing compiler shows here, and not in the middle of a fit.
        self.modules["assign_bins"].result()

    def describe(self) -> str:
        card, driver = (
            cupy.cuda.runtime.getDeviceProperties(self.number),
            cupy.cuda.runtime.driverGetVersion(),
        )
        return (
            f"{card['name'].decode()}, compute capability {card['major']}.{card['minor']}, "
            f"{card['totalGlobalMem'] / 2**30:.0f} GiB; "
            f"driver for CUDA {driver // 1000}.{driver % 1000 // 10}, "
            f"NVRTC {'.'.join(map(str, cupy.cuda.nvrtc.getVersion()))}, CuPy {cupy.__version__}"
        )

    def _compile(self, file: str) -> cupy.RawModule:
        module = cupy.RawModule(code=kernel_source(file), options=COMPILE_OPTIONS)
        with cupy.cuda.Device(self.number) as device:
            # A new thread has no context until it makes a call that needs one.
            device.use()
            module.compile()
        return module

    def _kernel(self, name: str) -> cupy.RawKernel:
        if name not in self.kernels:
            file = name.partition(".")[0]
            module = self.modules[file].result() if file in self.modules else self._compile(file)
            kernel = module.get_function(name.rpartition(".")[2])
            kernel.max_dynamic_shared_size_bytes = self.max_shared_bytes - kernel.shared_size_bytes
            self.kernels[name] = kernel
        return self.kernels[name]

    def launch(
        self,
        kernel: str,
        grid: tuple[int, ...],
        threads: int,
        arguments: Sequence[Array | np.generic],
        shared_bytes: int = 0,
    ) -> None:
        # CuPy passes a host array of one element by value. Named fields would cost it 150 microseconds.
        values = tuple(
            np.frombuffer(value.tobytes(), f"V{value.nbytes}") if isinstance(value, np.void) else value
            for value in arguments
        )
        self._kernel(kernel)(grid, (threads,), values, shared_mem=shared_bytes)

    def address(self, array: Array) -> int:
        return array.data.ptr

    def upload(self, array: Array) -> Array:
        return cupy.asarray(array if isinstance(array, cupy.ndarray) else to_host(array))

    def free_bytes(self) -> int:
        return cupy.cuda.Device(self.number).mem_info[0] + cupy.get_default_memory_pool().free_bytes()

    def can_allocate(self, n_bytes: int) -> bool:
        try:
            cupy.cuda.alloc(n_bytes)
        except MemoryError:
            return False
        return True

    def record(self, work: Callable[[], None]) -> Callable[[], None] | None:
        # The first call's temporaries would otherwise be held twice.
        cupy.get_default_memory_pool().free_all_blocks()
        # The graph writes to its temporaries on every replay, so nothing else may be given their memory.
        pool, stream = cupy.cuda.MemoryPool(), cupy.cuda.Stream(non_blocking=True)
        try:
            with stream, cupy.cuda.using_allocator(pool.malloc):
                stream.begin_capture()
                try:
                    work()
                except BaseException:
                    # The capture must end, but its own error would hide the one that came first.
                    with suppress(RuntimeError):
                        stream.end_capture()
                    raise
                graph = stream.end_capture()
        except (MemoryError, RuntimeError) as error:
            # RMM's pool may hold nearly all of the card, and leave none for the graph's.
            if isinstance(error, MemoryError) or getattr(error, "status", None) == CAPTURE_INVALIDATED:
                return None
            raise

        def replay(_: object = (pool, stream)) -> None:
            graph.launch()

        return replay

    @contextmanager
    def activate(self) -> Iterator[None]:
        with cupy.cuda.Device(self.number):
            try:
                yield
            finally:
                cupy.get_default_memory_pool().free_all_blocks()


_runtime = cache(CupyRuntime)


def open_runtime(number: int | None) -> CupyRuntime:
    return _runtime(cupy.cuda.Device(number).id)
