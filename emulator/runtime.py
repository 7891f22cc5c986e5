"""The `Runtime` protocol on NumPy arrays."""

import operator
import random
from contextlib import nullcontext
from itertools import zip_longest
from typing import NamedTuple

import array_api_compat.numpy
import numpy as np

from emulator.arguments import frozen_value
from emulator.compiler import PLAIN_FLAGS, KernelError, compile_kernels
from gpugbdt.arrays import to_host
from gpugbdt.backends.cuda.source import kernel_source

MAX_GRID = (2**31 - 1, 65535, 65535)


class Launch(NamedTuple):
    kernel: str
    grid: tuple
    threads: int
    shared_bytes: int
    values: tuple
    """The bytes of each scalar, and of each member of a struct; None for an array."""


class EmulatedRuntime:
    """Runs the shipped kernels on the CPU, and logs each launch in `launches`.

    `seed` picks the order of blocks, warps and lanes. `source` maps a file's name to its text.
    """

    xp = array_api_compat.numpy
    name = "emulator"
    flags = PLAIN_FLAGS

    def __init__(
        self, *, multiprocessors=2, max_shared_bytes=65536, free_bytes=2**32, seed=0, source=kernel_source
    ):
        self.multiprocessors = multiprocessors
        self.max_shared_bytes = max_shared_bytes
        self.launches = []
        self._free_bytes = free_bytes
        self._random = random.Random(seed)
        self._source = source

    def describe(self):
        return "the emulator"

    def launch(self, kernel, grid, threads, arguments, shared_bytes=0):
        file, _, function = kernel.partition(".")
        kernels = compile_kernels(file, self._source(file), self.flags)
        if (function or file) not in kernels:
            raise KernelError(f"{file}.cu has no kernel {function or file}, only {', '.join(kernels)}")
        grid = tuple(map(operator.index, grid))
        full_grid = (*grid, 1, 1)[:3]
        if not 1 <= len(grid) <= 3 or min(grid) < 1 or any(map(operator.gt, grid, MAX_GRID)):
            raise KernelError(f"{kernel}: grid {grid} is not between (1, 1, 1) and {MAX_GRID}")
        if threads not in range(32, 1025, 32):
            raise KernelError(f"{kernel}: a block is a multiple of 32 threads up to 1024, not {threads}")
        if not 0 <= shared_bytes <= self.max_shared_bytes:
            raise KernelError(
                f"{kernel}: {shared_bytes} bytes of shared memory exceed the limit of {self.max_shared_bytes}"
            )
        self._run(kernels[function or file], full_grid, threads, arguments, shared_bytes)
        self.launches.append(Launch(kernel, grid, threads, shared_bytes, tuple(map(frozen_value, arguments))))

    def _run(self, kernel, grid, threads, arguments, shared_bytes):
        kernel.run(
            grid, threads, arguments, shared_bytes, self.max_shared_bytes, self._random.getrandbits(64)
        )

    def address(self, array):
        if not self.holds(array):
            raise TypeError("only an array on the device has an address that a kernel can use")
        return array.ctypes.data

    def holds(self, array):
        return isinstance(array, np.ndarray)

    def upload(self, array):
        return to_host(array)

    def free_bytes(self):
        return self._free_bytes

    def can_allocate(self, n_bytes):
        return n_bytes <= self.free_bytes()

    def record(self, work):
        """NumPy's part of `work` cannot be deferred, so each replay runs it again and must launch alike."""
        first = None

        def replay():
            nonlocal first
            start = len(self.launches)
            work()
            launches = self.launches[start:]
            if first is None:
                first = launches
            for recorded, now in zip_longest(first, launches):
                if recorded != now:
                    raise KernelError(f"a graph would replay {recorded}, but the work now launches {now}")

        return replay

    def activate(self):
        return nullcontext()
