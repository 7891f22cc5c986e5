"""Checks on what comes with each row: targets, weights, offsets and query ids."""

from datetime import date, timedelta
from typing import Any

import numpy as np
from array_api_compat import array_namespace, is_array_api_obj
from scipy.sparse import issparse

from gpugbdt.arrays import Array, any_true, to_host
from gpugbdt.tables.cells import as_level
from gpugbdt.tables.origins import exact_array
from gpugbdt.tables.sources import adopt
from gpugbdt.tables.spelling import spellings
from gpugbdt.workers.reducer import Reducer

CONVERT_TIMES = "convert it to the unit that you want, such as durations / np.timedelta64(1, 'D') for days"

MAX_TARGET = 1e60
MIN_WEIGHT, MAX_WEIGHT = 1e-30, 1e30
"""Within these limits, no product in a gain overflows or vanishes."""


def as_array(values: Any) -> Array:
    """Any vector as an array. One that is already an array stays on its device."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        return np.where(np.ma.getmaskarray(values), None, values.data)  # type: ignore[call-overload]
    values = values.toarray() if issparse(values) else adopt(values)
    if is_array_api_obj(values) and not isinstance(values, np.ndarray | np.generic):
        return values
    if hasattr(values, "to_cupy"):
        return values.to_cupy()
    array = exact_array(values)
    if array.dtype == object and (floats := np.asarray(values)).dtype == np.float64:
        # Other libraries take floats more readily than objects, so they stay unless they merge two values.
        array = floats if len(set(floats.flat)) == len(set(array.flat)) else array
    if isinstance(values, list | tuple) and array.dtype.kind == "U" and (array == "nan").any():
        # NumPy writes a NaN among strings as text, which would pass for a label.
        return np.array(values, dtype=object)
    return array


def holds_numbers(array: Array) -> bool:
    """Whether the array holds real numbers of at most 64 bits, which every device can hold."""
    dtype = array.dtype
    return not isinstance(dtype, np.dtype) or (dtype.kind in "biuf" and dtype.itemsize <= 8)


def has_columns(y: Array) -> bool:
    """Whether y holds several targets or labels, among which NaN is a cell that was not measured."""
    return y.ndim == 2 and y.shape[1] > 1


def per_row(values: Any, name: str, n_rows: int, max_dimensions: int = 1) -> Array:
    array = as_array(values)
    if not 1 <= array.ndim <= max_dimensions or 0 in array.shape[1:]:
        raise ValueError(f"{name} must have one value for each row, but its shape is {array.shape}")
    if array.shape[0] != n_rows:
        raise ValueError(f"{name} has {array.shape[0]} values, but X has {n_rows} rows")
    return array


def require(is_valid: Array, values: Array, name: str, requirement: str) -> None:
    """Refuse the values unless all are valid, naming the first that is not."""
    if any_true(~is_valid):
        position = tuple(np.argwhere(~to_host(is_valid))[0])
        place = "".join(f"{axis} {index}" for axis, index in zip(("row", ", column"), position, strict=False))
        found = str(to_host(values)[position]).strip() or "blank"
        raise ValueError(f"{name} must be {requirement}, but {place or 'it'} is {found}")


def as_reals(array: Array, name: str, allows_gaps: bool = False) -> Array:
    """With `allows_gaps`, what is absent becomes NaN."""
    # One number, such as a row's offset, is checked much sooner in Python.
    if (
        type(array) is np.ndarray
        and array.size == 1
        and array.dtype == float
        and abs(array.item()) <= MAX_TARGET
    ):
        return array
    xp = array_namespace(array)
    kind = array.dtype.kind if isinstance(array.dtype, np.dtype) else "f"
    if kind == "c":
        raise ValueError(f"Complex data not supported in {name}")
    if kind in "mM":
        raise ValueError(f"{name} must hold numbers, not {array.dtype}: {CONVERT_TIMES}")
    if holds_objects(array) and allows_gaps:
        array = np.where(is_absent(array), np.nan, array.astype(object))
    elif holds_objects(array):
        require(~is_absent(array), array, name, "finite (no NaN, infinity or blank)")
    try:
        reals = xp.astype(array, xp.float64, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        if holds_objects(array) and any(isinstance(cell, date | timedelta) for cell in array.flat):
            raise ValueError(f"{name} must hold numbers, not dates or durations: {CONVERT_TIMES}") from error
        raise ValueError(f"{name} must hold numbers: {error}") from error
    # Two reductions decide it without a temporary array, and NaN fails both.
    if 0 not in reals.shape and not -MAX_TARGET <= float(xp.min(reals)) <= float(xp.max(reals)) <= MAX_TARGET:
        is_valid = ~(xp.abs(reals) > MAX_TARGET) if allows_gaps else xp.abs(reals) <= MAX_TARGET
        finite = "finite, or NaN if it was not measured," if allows_gaps else "finite (no NaN or infinity)"
        require(is_valid, reals, name, f"{finite} and within ±{MAX_TARGET:g}")
    return reals


def is_absent(cells: np.ndarray) -> np.ndarray:
    """Which of an array's objects or texts are None, NaN, pandas' NA, or blank."""
    absent = [
        not cell.strip()
        if isinstance(cell, str | bytes)
        else cell is None or not isinstance(same := cell == cell, bool | np.bool_) or not same
        for cell in cells.ravel().tolist()
    ]
    return np.array(absent, bool).reshape(cells.shape)


def holds_objects(array: Array) -> bool:
    """Whether the array holds text or other Python objects."""
    return isinstance(array.dtype, np.dtype) and array.dtype.kind in "OUST"


def with_numbers_as_text(cells: np.ndarray) -> np.ndarray:
    """Labels or ids, all as text if some are text: a reader of chunks may have made numbers of the others."""
    if cells.dtype != object or len({isinstance(cell, str) for cell in set(cells.flat)}) < 2:
        return cells
    known: dict[Any, str] = spellings([cell for cell in set(cells.flat) if isinstance(cell, str)])
    spelled = [
        known.get(c, str(as_level(c))) if isinstance(c, int | float) and c == c else c for c in cells.flat
    ]
    return np.fromiter(spelled, object, cells.size).reshape(cells.shape)


def as_weights(values: Any, n_rows: int, reducer: Reducer) -> Array:
    weights = as_reals(per_row(values, "sample_weight", n_rows), "sample_weight")
    require(weights >= 0, weights, "sample_weight", "non-negative")
    check_weight_range(weights, "sample_weight", reducer)
    return weights


def check_weight_range(weights: Array, name: str, reducer: Reducer) -> None:
    in_range = (weights == 0) | ((weights >= MIN_WEIGHT) & (weights <= MAX_WEIGHT))
    require(in_range, weights, name, f"0 or between {MIN_WEIGHT:g} and {MAX_WEIGHT:g}")
    if not any(reducer.gather(any_true(weights > 0))):
        raise ValueError(f"{name} is zero for every row, so there is nothing to learn from")


def as_offsets(values: Any, n_rows: int, n_outputs: int) -> Array:
    """float64 (rows, 1 or outputs), from a number, a value for each row, or one for each row and output."""
    array = as_array(values)
    xp = array_namespace(array)
    if array.ndim == 0:
        return xp.broadcast_to(as_reals(array, "offset"), (n_rows, 1))
    offsets = as_reals(per_row(array, "offset", n_rows, max_dimensions=2), "offset")
    if offsets.ndim == 2 and offsets.shape[1] not in (1, n_outputs):
        raise ValueError(f"offset has {offsets.shape[1]} columns, but the model has {n_outputs} output(s)")
    return offsets[:, None] if offsets.ndim == 1 else offsets


def as_query_ids(values: Any, n_rows: int) -> Array:
    """The query ids as numbers, which are equal where the ids are and keep their order."""
    ids = per_row(values, "qid", n_rows)
    require(~is_absent(ids) if holds_objects(ids) else ids == ids, ids, "qid", "present for every row")
    if holds_numbers(ids):
        return ids
    try:
        return np.unique(with_numbers_as_text(ids), return_inverse=True)[1]
    except TypeError as error:
        raise ValueError(f"qid mixes ids that cannot be ordered: {error}") from error


def as_groups(values: Any, n_rows: int) -> np.ndarray:
    groups = to_host(per_row(values, "groups", n_rows))
    require(
        ~is_absent(groups) if groups.dtype == object else groups == groups,
        groups,
        "groups",
        "present for every row",
    )
    return groups
