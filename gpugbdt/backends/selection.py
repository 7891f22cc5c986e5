"""Which backend serves a fit or a prediction."""

import ctypes
import sys
from functools import cache
from typing import Any

import array_api_compat.numpy
from array_api_compat import array_namespace, device, is_array_api_strict_namespace

from gpugbdt.arrays import gpu_number
from gpugbdt.backends.cuda.runtime import Runtime
from gpugbdt.backends.interface import Backend
from gpugbdt.backends.reference.backend import ReferenceBackend
from gpugbdt.compiling import JIT_IS_DISABLED
from gpugbdt.threads import thread_count

_INSTALL = "Install gpugbdt with its `cuda13` extra, or `cuda12` for a driver older than 580"
_NO_DEVICE = 100
_STUB_LIBRARY = 34


@cache
def count_gpus() -> int:
    """Asked of the driver itself, so that a GPU is noticed even where CuPy is absent."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int(0)
    status = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    if status not in (0, _NO_DEVICE, _STUB_LIBRARY):
        raise RuntimeError(
            f"The NVIDIA driver is installed but did not start (CUDA error {status}). A process that was "
            'forked after using the GPU cannot use it. Pass device="cpu" to train without it.'
        )
    return count.value


def open_gpu(number: int | None) -> Runtime:
    """The given GPU, or else CuPy's current one."""
    if count_gpus() == 0:
        raise RuntimeError(
            f'device="cuda" needs an NVIDIA GPU and its driver, but none was found. {_INSTALL}.'
        )
    if number is not None and number >= count_gpus():
        raise ValueError(f'device="cuda:{number}" does not exist: there are {count_gpus()} GPUs')
    try:
        from gpugbdt.backends.cuda.cupy_runtime import open_runtime

        return open_runtime(number)
    except Exception as error:
        raise RuntimeError(
            f'A GPU is present, but CuPy cannot use it ({error}). {_INSTALL}, or pass device="cpu".'
        ) from error


def select_backend(device_name: str, kernels: str, n_jobs: int | None, data: Any = None) -> Backend:
    """`data` is the user's table. If it is on a GPU, "auto" and "cuda" mean that GPU."""
    n_threads = thread_count(n_jobs)
    if device_name == "cpu" or (device_name == "auto" and count_gpus() == 0):
        if kernels == "tuned" and not JIT_IS_DISABLED:
            from gpugbdt.backends.cpu.backend import CpuBackend

            return CpuBackend(n_threads)
        if hasattr(data, "__array_namespace__") and is_array_api_strict_namespace(array_namespace(data)):
            return ReferenceBackend("cpu", array_namespace(data), device(data), n_threads)
        return ReferenceBackend("cpu", array_api_compat.numpy, "cpu", n_threads)

    number = device_name.partition(":")[2]
    runtime = open_gpu(int(number) if number else gpu_number(data))
    if kernels == "reference":
        return ReferenceBackend(runtime.name, runtime.xp, None, n_threads, runtime.activate)
    from gpugbdt.backends.cuda.backend import CudaBackend

    return CudaBackend(runtime, n_threads)
