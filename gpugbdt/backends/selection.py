"""Which backend serves a fit or a prediction."""

import ctypes
import os
import sys
import warnings
from functools import cache
from typing import Any, NamedTuple

import array_api_compat.numpy
from array_api_compat import array_namespace, device, is_array_api_strict_namespace

from gpugbdt.arrays import gpu_number
from gpugbdt.backends.cuda.runtime import Runtime
from gpugbdt.backends.interface import Backend
from gpugbdt.backends.reference.backend import ReferenceBackend
from gpugbdt.compiling import JIT_IS_DISABLED
from gpugbdt.threads import thread_count

_INSTALL = "Install gpugbdt with its `cuda13` extra, or `cuda12` for a driver older than 580"
_FORKED = "this process was forked from one that had started CUDA. Start processes with the 'spawn' method"
_NOT_INITIALIZED, _STUB_LIBRARY, _NO_DEVICE = 3, 34, 100


class UnusableGpuError(RuntimeError):
    """This machine has an NVIDIA driver or GPU that this process cannot use."""


class _Driver(NamedTuple):
    n_gpus: int
    fault: str | None
    process: int
    """The id of the process that started it."""


@cache
def _start_driver() -> _Driver:
    """The driver itself is asked, so that a GPU is noticed even where CuPy is absent."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return _Driver(0, None, os.getpid())
    count, text, fault = ctypes.c_int(0), ctypes.c_char_p(b"unknown"), None
    status = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    if status == _NOT_INITIALIZED:
        fault = f"its driver gave CUDA error {status}, as it does when {_FORKED}"
    elif status not in (0, _NO_DEVICE, _STUB_LIBRARY):
        driver.cuGetErrorString(status, ctypes.byref(text))
        fault = f"its driver gave CUDA error {status}: {(text.value or b'unknown').decode()}"
    return _Driver(count.value, fault, os.getpid())


def count_gpus() -> int:
    driver = _start_driver()
    if fault := _FORKED if driver.n_gpus and driver.process != os.getpid() else driver.fault:
        raise UnusableGpuError(f"The GPU cannot be used, since {fault}")
    return driver.n_gpus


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
    except ImportError as error:
        raise UnusableGpuError(f"The GPU cannot be used without CuPy ({error}). {_INSTALL}") from error
    except Exception as error:
        raise UnusableGpuError(f"The GPU cannot be used: {error}") from error


def usable_device(device_name: str, data: Any = None) -> str:
    """The named device if this process can use it, and else "cpu". A GPU that is there but unusable warns."""
    try:
        if device_name == "cpu" or (device_name == "auto" and count_gpus() == 0):
            return "cpu"
        return _open_named(device_name, data).name
    except UnusableGpuError as error:
        _warn_once(f'{error}. The CPU is used instead, with the same results. device="cpu" silences this.')
    except (RuntimeError, ValueError):
        pass  # The device is that of another machine.
    return "cpu"


@cache
def _warn_once(message: str) -> None:
    """Python's own record of warnings is cleared whenever a library changes the filters."""
    warnings.warn(message, RuntimeWarning, stacklevel=2)


def _open_named(device_name: str, data: Any) -> Runtime:
    number = device_name.partition(":")[2]
    return open_gpu(int(number) if number else gpu_number(data))


def select_backend(device_name: str, kernels: str, n_jobs: int | None, data: Any = None) -> Backend:
    """`data` is the user's table. If it is on a GPU, "auto" and "cuda" mean that GPU."""
    n_threads = thread_count(n_jobs)
    if device_name == "cpu" or (device_name == "auto" and usable_device("auto", data) == "cpu"):
        if kernels == "tuned" and not JIT_IS_DISABLED:
            from gpugbdt.backends.cpu.backend import CpuBackend

            return CpuBackend(n_threads)
        if hasattr(data, "__array_namespace__") and is_array_api_strict_namespace(array_namespace(data)):
            return ReferenceBackend("cpu", array_namespace(data), device(data), n_threads)
        return ReferenceBackend("cpu", array_api_compat.numpy, "cpu", n_threads)

    runtime = _open_named(device_name, data)
    if kernels == "reference":
        return ReferenceBackend(runtime.name, runtime.xp, None, n_threads, runtime.activate)
    from gpugbdt.backends.cuda.backend import CudaBackend

    return CudaBackend(runtime, n_threads)
