"""Arrays of any library: which device holds them, and the few operations that the array API lacks."""

import sys
from functools import reduce
from operator import add
from typing import Any, TypeAlias

import numpy as np
from array_api_compat import (
    array_namespace,
    device,
    is_cupy_array,
    is_jax_array,
    is_numpy_array,
    is_torch_array,
)

Array: TypeAlias = Any
"""An array of any array-API namespace."""

Namespace: TypeAlias = Any

_DLPACK_GPUS = (2, 13)
"""DLPack's device types for CUDA memory and managed CUDA memory."""

_ON_HOST = (np.ndarray, dict, list)
HOST_LIBRARIES = ("scipy", "pandas", "polars")


def library_of(X: Any) -> str:
    return type(X).__module__.partition(".")[0]


def gpu_number(X: Any) -> int | None:
    """The GPU that holds a table, or None for one on the host."""
    if isinstance(X, _ON_HOST) or library_of(X) in HOST_LIBRARIES:
        return None
    if is_cupy_array(X):
        return int(X.device.id)
    if library_of(X) in ("cudf", "cupyx"):
        if hasattr(X, "nnz"):
            return int(X.data.device.id)
        return int(sys.modules["cupy"].cuda.Device().id)
    if is_torch_array(X) or is_jax_array(X):
        device_type, number = X.__dlpack_device__()
        return int(number) if device_type in _DLPACK_GPUS else None
    return None


def to_host(array: Array) -> np.ndarray:
    """The array as NumPy's. For an array on a GPU, this waits for the device."""
    if is_numpy_array(array):
        return np.asarray(array)
    return array.get() if is_cupy_array(array) else np.from_dlpack(array, device="cpu")


def any_true(mask: Array) -> bool:
    """As `xp.any`, but through `max`: CuPy ships that compiled, and takes five seconds to compile `any`."""
    if type(mask) is np.ndarray:
        return bool(np.count_nonzero(mask))
    xp = array_namespace(mask)
    return bool(mask.size and xp.max(xp.astype(mask, xp.uint8)))


def sum_in_order(values: Array) -> Array:
    """Sum along the first axis from first to last. `xp.sum` promises no order, so its rounding varies."""
    return reduce(add, [values[output, ...] for output in range(values.shape[0])])


def pick(values: Array, positions: Array) -> Array:
    """`values[..., position]` for each position, clipped into range. Leading axes must match."""
    xp = array_namespace(values)
    positions = xp.astype(xp.minimum(xp.maximum(positions, 0), values.shape[-1] - 1), xp.int64)
    if values.ndim == 1:
        return xp.reshape(xp.take(values, xp.reshape(positions, (-1,))), positions.shape)
    return xp.take_along_axis(values, positions, axis=-1)


def to_float64(values: Array) -> Array:
    """Widen exactly. A GPU turns float32 denormals into zero, so what became zero is redone on the host."""
    xp = array_namespace(values)
    widened = xp.astype(values, xp.float64)
    if values.dtype == xp.float32:
        is_zero = widened == 0
        widened[is_zero] = xp.asarray(to_host(values[is_zero]).astype(np.float64), device=device(values))
    return widened
