"""Class labels as numbers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from array_api_compat import array_namespace, device

from gpugbdt.arrays import Array, any_true, to_host
from gpugbdt.tables.spelling import number_in, spellings
from gpugbdt.tables.vectors import (
    as_reals,
    holds_numbers,
    holds_objects,
    is_absent,
    require,
    with_numbers_as_text,
)
from gpugbdt.workers.reducer import Reducer

MAX_CLASSES = 10_000


def check_labels(y: Array) -> None:
    xp = array_namespace(y)
    if isinstance(y.dtype, np.dtype) and y.dtype.kind == "c":
        raise ValueError("Complex data not supported in y")
    if holds_numbers(y) and xp.isdtype(y.dtype, "real floating"):
        require(xp.isfinite(y), y, "y", "a class label (no NaN or infinity)")
        requirement = "a class label (shares from 0 to 1 need GBDTRegressor(loss='log_loss'))"
        require(y == xp.floor(y), y, "Unknown label type: continuous. y", requirement)
    elif holds_objects(y) and is_absent(_distinct_objects(y)).any():
        require(~is_absent(y), y, "y", "a class label (no NaN, null or blank)")
    elif isinstance(y.dtype, np.dtype) and y.dtype.kind in "mM":
        require(y == y, y, "y", "a class label (no NaT)")


def as_indicators(y: Array) -> Array:
    """A matrix of labels as numbers: 0, 1, or NaN where a label was not measured."""
    try:
        reals = as_reals(y, "y", allows_gaps=True)
    except ValueError as error:
        raise ValueError(f"A y of several columns must hold 0 or 1 for each label: {error}") from error
    is_valid = (reals == 0) | (reals == 1) | array_namespace(reals).isnan(reals)
    require(is_valid, y, "A y of several columns", "0 or 1 for each label, or NaN if it was not measured")
    return y if holds_numbers(y) else reals


def find_classes(labels: Array, reducer: Reducer) -> np.ndarray:
    """The distinct labels of every worker, sorted."""
    if holds_numbers(labels):
        distinct = _distinct_numbers(labels)
    else:
        distinct = _distinct_objects(labels) if labels.dtype == object else np.unique(labels)
    try:
        classes = np.unique(with_numbers_as_text(np.concatenate(reducer.gather(distinct))))
    except TypeError as error:
        raise ValueError(f"y mixes labels that cannot be ordered: {error}") from error
    if any(isinstance(label, float) and not label.is_integer() for label in classes.tolist()):
        raise ValueError(
            "Unknown label type: continuous. y must hold class labels, but it holds fractions. "
            "Shares from 0 to 1 need GBDTRegressor(loss='log_loss')"
        )
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise ValueError(
            f"y must have from 2 to {MAX_CLASSES:,} classes, but it has {len(classes):,} class(es)"
        )
    return classes


def encode_labels(y: Array, classes: np.ndarray) -> Array:
    """Each label's place in `classes` as a float64, or -1."""
    if holds_numbers(y) and holds_numbers(classes):
        xp = array_namespace(y)
        known = xp.asarray(classes, device=device(y))
        if len(classes) == 2:
            codes = xp.astype(y == known[1], xp.float64)
            return xp.where(y == known[0], codes, 2.0 * codes - 1.0)
        places = xp.minimum(xp.searchsorted(known, y), len(classes) - 1)
        return xp.where(xp.take(known, places) == y, xp.astype(places, xp.float64), -1.0)
    code_of = {label: code for code, label in enumerate(classes.tolist())}
    # A reader may have given these labels as numbers and the classes as text, or the reverse.
    spelled = spellings([label for label in code_of if isinstance(label, str)])
    code_of = {number: code_of[text] for number, text in spelled.items()} | code_of
    labels = to_host(y).tolist()
    if holds_numbers(classes):
        code_of |= {text: code_of.get(number_in(text), -1) for text in set(labels) if isinstance(text, str)}
    return np.array([code_of.get(label, -1) for label in labels], np.float64)


def listed_class_weights(class_weight: Mapping[Any, float], classes: np.ndarray) -> np.ndarray:
    """Each class's weight, or 1 if it is not listed. A stray key is an error, unless all are listed."""
    labels = classes.tolist()
    strays = [label for label in class_weight if label not in labels]
    if strays and len(class_weight) - len(strays) < len(labels):
        raise ValueError(f"class_weight lists {strays[0]!r}, but the classes are {labels}")
    return np.array([class_weight.get(label, 1.0) for label in labels], np.float64)


def _distinct_numbers(labels: Array) -> np.ndarray:
    """The distinct labels. Two classes, the common case, are found without a sort."""
    xp = array_namespace(labels)
    if not labels.shape[0]:
        return to_host(labels)
    numbers = xp.astype(labels, xp.uint8) if labels.dtype == xp.bool else labels
    lowest, highest = xp.min(numbers, keepdims=True), xp.max(numbers, keepdims=True)
    if any_true((numbers != lowest) & (numbers != highest)):
        return to_host(xp.unique_values(labels))
    return np.concatenate([to_host(lowest), to_host(highest)]).astype(to_host(labels[:1]).dtype)


def _distinct_objects(labels: np.ndarray) -> np.ndarray:
    """The distinct labels, by hashing, which is many times faster than sorting Python objects."""
    try:
        return np.fromiter(set(labels.tolist()), object)
    except TypeError as error:
        raise ValueError(f"Unknown label type: y must hold one label for each row ({error})") from error
