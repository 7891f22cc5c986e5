"""Reals as integers, so that a sum does not depend on its order.

A value is rounded to a whole number of units, and a unit is a power of two. Wide values keep
`wide_bits(n)` bits, so n of them add up to at most 2^62. Narrow values keep 15 bits, so
`MAX_RUN` of them add up within 32.
"""

import numpy as np
from array_api_compat import array_namespace, device

from gpugbdt.arrays import Array
from gpugbdt.workers.reducer import Reducer

NARROW_BITS = 15
NARROW_MAX = 2**NARROW_BITS - 1
MAX_RUN = 2**16 - 1

MIN_NARROW_ROWS = 2**15
"""Smaller tables have leaves too small to average rounding noise away, so their histograms are wide."""

MAX_NARROW_RATIO = 2**10
"""A tree's histograms are wide if its mean gradient or hessian is this many times below the largest."""

MIN_EXPONENT = -900
"""Units stop shrinking here, which keeps them and their reciprocals normal numbers."""

_POWERS_OF_TWO = np.ldexp(1.0, np.arange(MIN_EXPONENT, 1024))


def wide_bits(n_rows: int) -> int:
    return min(52, 62 - (n_rows - 1).bit_length())


def unit_for(largest: Array, bits: int) -> Array:
    """The least power of two above `largest`, divided by 2^bits."""
    xp = array_namespace(largest)
    powers = xp.asarray(_POWERS_OF_TWO, device=device(largest))
    above = xp.searchsorted(powers[:-1], xp.reshape(largest, (-1,)), side="right")
    return xp.reshape(xp.take(powers, above), largest.shape) * 2.0**-bits


def to_units(values: Array, unit: Array) -> Array:
    xp = array_namespace(values)
    return xp.astype(xp.round(values / unit), xp.int64)


def exact_sum(values: Array, n_rows: int, reducer: Reducer) -> Array:
    """The float64 sum along the last axis, the same in any order. `n_rows` counts every worker's."""
    xp = array_namespace(values)
    largest = xp.zeros((*values.shape[:-1], 1), dtype=xp.float64, device=device(values))
    if values.shape[-1]:
        largest[...] = xp.max(xp.abs(values), axis=-1, keepdims=True)
    reducer.max(largest)
    unit = unit_for(largest, wide_bits(n_rows))
    total = xp.sum(to_units(values, unit), axis=-1, keepdims=True)
    reducer.sum(total)
    return (xp.astype(total, xp.float64) * unit)[..., 0]
