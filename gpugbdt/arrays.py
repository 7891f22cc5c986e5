"""What an array is here, and how one crosses to the host."""

from functools import reduce
from operator import add
from typing import Any, TypeAlias

import numpy as np
from array_api_compat import array_namespace, is_cupy_array, is_numpy_array

Array: TypeAlias = Any
"""An array of any array-API namespace."""

Namespace: TypeAlias = Any


def to_host(array: Array) -> np.ndarray:
    """The array as NumPy's. For an array on a GPU, this waits for the device."""
    if is_numpy_array(array):
        return np.asarray(array)
    return array.get() if is_cupy_array(array) else np.from_dlpack(array, device="cpu")


def any_true(mask: Array) -> bool:
    """`xp.any`, which CuPy takes five seconds to compile where it has a maximum ready."""
    if type(mask) is np.ndarray:
        return bool(np.count_nonzero(mask))
    xp = array_namespace(mask)
    return bool(mask.size and xp.max(xp.astype(mask, xp.uint8)))


def sum_in_order(values: Array) -> Array:
    """Along the first axis, one after another, since `sum` promises no order."""
    return reduce(add, [values[output, ...] for output in range(values.shape[0])])
