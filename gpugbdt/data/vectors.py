"""Checks on what comes with each row: targets and weights."""

from typing import Any

import numpy as np
from array_api_compat import array_namespace, is_array_api_obj

from gpugbdt.arrays import Array, to_host

MAX_TARGET = 1e60
MIN_WEIGHT, MAX_WEIGHT = 1e-30, 1e30
"""Within these limits, no product in a gain overflows or vanishes."""


def as_array(values: Any) -> Array:
    """Arrays stay in their namespace and on their device."""
    return values if is_array_api_obj(values) and not isinstance(values, np.ndarray) else np.asarray(values)


def per_row(values: Any, name: str, n_rows: int) -> Array:
    array = as_array(values)
    if array.ndim != 1:
        raise ValueError(f"{name} must have one value for each row, but its shape is {array.shape}")
    if array.shape[0] != n_rows:
        raise ValueError(f"{name} has {array.shape[0]} values, but X has {n_rows} rows")
    return array


def require(is_valid: Array, values: Array, name: str, requirement: str) -> None:
    """Refuse the values unless all are valid, naming the first that is not."""
    if not array_namespace(is_valid).all(is_valid):
        position = tuple(np.argwhere(~to_host(is_valid))[0])
        raise ValueError(
            f"{name} must be {requirement}, but row {position[0]} is {to_host(values)[position]}"
        )


def as_reals(array: Array, name: str) -> Array:
    xp = array_namespace(array)
    if isinstance(array.dtype, np.dtype) and array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported in {name}")
    try:
        reals = xp.astype(array, xp.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}") from error
    require(
        xp.abs(reals) <= MAX_TARGET, reals, name, f"finite (no NaN or infinity) and within ±{MAX_TARGET:g}"
    )
    return reals


def as_weights(values: Any, n_rows: int) -> Array:
    weights = as_reals(per_row(values, "sample_weight", n_rows), "sample_weight")
    require(weights >= 0, weights, "sample_weight", "non-negative")
    in_range = (weights == 0) | ((weights >= MIN_WEIGHT) & (weights <= MAX_WEIGHT))
    require(in_range, weights, "sample_weight", f"0 or between {MIN_WEIGHT:g} and {MAX_WEIGHT:g}")
    if not array_namespace(weights).any(weights > 0):
        raise ValueError("sample_weight is zero for every row, so there is nothing to learn from")
    return weights
