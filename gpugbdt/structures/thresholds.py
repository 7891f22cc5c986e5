"""Where a threshold lies between two training values, and how it is written for a reader.

A threshold is *float32-safe* if it is the largest float64 that rounds to some float32. A value and its
float32 then lie on the same side of it, so callers and tools that work in float32 take our branches.

    float32 values          55.649998         55.650002         55.650005
    what rounds to each  |--------------|-----------------|-----------------|
                                              55.65       ^ the threshold, written as 55.65

The placing uses only exactly rounded operations, so every machine finds the same thresholds.
"""

from decimal import ROUND_FLOOR, Context, Decimal

import numpy as np

from gpugbdt.compiling import formula

FLOAT32_MAX = float(np.finfo(np.float32).max)
SHORT_FROM, SHORT_BELOW = 1e-16, 1e7
"""The sizes of short decimals. Smaller ones need a power of ten that float64 does not hold exactly, and
among larger ones float32 runs whole numbers together."""


@formula
def threshold_between(lower: float, upper: float) -> float:
    """Near the middle of [lower, upper), and float32-safe unless both round to one float32.

    A safe threshold depends only on their float32 values, so both forms of a table get the same one.
    """
    if np.float32(lower) == np.float32(upper):
        middle = lower / 2 + upper / 2
        return middle if lower <= middle < upper else lower + 0.0
    low, high = _finite_float32(lower), _finite_float32(upper)
    if low == high:
        # One is the largest float32 in size, and the other rounds to infinity.
        overflow = FLOAT32_MAX + 2.0**103
        return np.nextafter(overflow, 0.0) if low > 0 else -overflow
    middle, size = (low + high) / 2, max(abs(low), abs(high))
    last_left = np.float32(_short_decimal(middle, size))
    if not low < last_left < high:
        last_left = np.float32(middle) if np.float32(middle) < high else np.float32(low)
    boundary = _halfway_to_next(last_left, np.inf)
    if np.float32(boundary) == last_left:
        return boundary
    if size >= SHORT_BELOW and last_left > low:
        # Ties round down at every other boundary, which makes a whole number of a large threshold.
        return _halfway_to_next(last_left, -np.inf)
    return np.nextafter(boundary, -np.inf)


@formula
def _finite_float32(value: float) -> float:
    return np.float64(np.float32(min(max(value, -FLOAT32_MAX), FLOAT32_MAX)))


@formula
def _halfway_to_next(value: np.float32, direction: float) -> float:
    return (np.float64(value) + np.float64(np.nextafter(value, np.float32(direction)))) / 2


@formula
def _short_decimal(value: float, size: float) -> float:
    """`value` rounded to half a unit in the sixth digit of `size`, which is coarser than float32's error."""
    if not SHORT_FROM <= size < SHORT_BELOW:
        return value
    if size >= 1e6:
        return np.rint(value / 5) * 5
    scale = 2.0
    while size * scale < 2e5:
        scale *= 10
    return np.rint(value * scale) / scale


def are_float32_safe(thresholds: np.ndarray) -> np.ndarray:
    """For each threshold, whether every value lies on the same side of it as its float32."""
    with np.errstate(over="ignore"):
        return thresholds.astype(np.float32) != np.nextafter(thresholds, np.inf).astype(np.float32)


def shown_threshold(threshold: float) -> float:
    """The threshold with few digits: the short decimal of its float32 if there is one, which stands for all
    that round to that float32, and else enough digits to part the same values.
    """
    if not abs(threshold) < FLOAT32_MAX or not are_float32_safe(np.array(threshold)):
        return threshold
    last_left = float(np.float32(threshold))
    short = float(_short_decimal(last_left, abs(last_left)))
    if last_left == 0 or (SHORT_FROM <= abs(last_left) < SHORT_BELOW and np.float32(short) == last_left):
        return short + 0.0
    # Rounding down keeps every value of as many digits on its side. Timestamps need sixteen.
    digits = 16 if SHORT_BELOW <= abs(threshold) < 1e16 else 10
    return float(Context(digits, ROUND_FLOOR).plus(Decimal(repr(threshold))))
