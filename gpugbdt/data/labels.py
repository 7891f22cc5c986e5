"""Class labels as numbers."""

from collections.abc import Callable

import numpy as np
from array_api_compat import array_namespace

from gpugbdt.arrays import Array, to_host
from gpugbdt.data.vectors import require

MAX_CLASSES = 10_000


def encode_labels(y: Array, kept: Callable[[Array], Array]) -> tuple[np.ndarray, Array]:
    """The sorted classes of the kept rows, and each of those rows' class as a float64 code."""
    xp = array_namespace(y)
    if y.dtype in (xp.float32, xp.float64):
        require(xp.isfinite(y), y, "y", "a class label (no NaN or infinity)")
        require(y == xp.floor(y), y, "Unknown label type: continuous. y", "a class label")
    elif isinstance(y, np.ndarray) and y.dtype == object:
        require(
            np.array([label is not None and (label == label) is True for label in y]), y, "y", "a class label"
        )
    labels = kept(y)
    try:
        classes = xp.sort(xp.unique_values(labels))
    except TypeError as error:
        raise ValueError(f"y mixes labels that cannot be ordered: {error}") from error
    if not 2 <= classes.shape[0] <= MAX_CLASSES:
        raise ValueError(
            f"y must have from 2 to {MAX_CLASSES:,} classes, but it has {classes.shape[0]:,} class(es)"
        )
    return to_host(classes), xp.astype(xp.searchsorted(classes, labels), xp.float64)
