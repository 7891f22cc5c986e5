"""The columns of an exported model, which holds only numbers."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpugbdt.estimators.explaining import Explaining, model_of
from gpugbdt.model.inspection import host_matrix
from gpugbdt.tables.schema import Schema

MAX_OWN_CODE = 2**17
"""Other tools keep a bit for every code up to the largest at each split, which is then 16 KiB."""


def are_own_codes(levels: Sequence[Any]) -> bool:
    return all(isinstance(level, int) and 0 <= level < MAX_OWN_CODE for level in levels)


def exported_codes(levels: Sequence[Any]) -> np.ndarray:
    """Each level's code in an export: the level itself if all are small whole numbers, else its position."""
    return np.array(levels, np.int64) if are_own_codes(levels) else np.arange(len(levels))


def encode(model: Explaining, X: Any) -> np.ndarray:
    """X as the float64 matrix that an exported model takes.

    Columns come in the model's order, times are seconds, and a gap or an unseen level is NaN.
    """
    fitted = model_of(model)
    matrix = host_matrix(fitted, X)
    for feature, levels in enumerate(fitted.schema.levels):
        if levels is not None:
            is_present = ~np.isnan(matrix[:, feature])
            matrix[is_present, feature] = exported_codes(levels)[matrix[is_present, feature].astype(np.int64)]
    return matrix


def warn_of_recoded_numbers(schema: Schema) -> None:
    """Warn of numeric columns that `encode` changes, since an export cannot tell if that was skipped."""
    if counted := [repr(schema.name_of(f)) for f, origin in enumerate(schema.origins or ()) if origin]:
        warnings.warn(
            f"float64 cannot tell the values of {', '.join(counted)} apart, so the exported model takes "
            "their distances from an origin. Prepare its input with gpugbdt.export.encode.",
            stacklevel=3,
        )
    names = [
        repr(schema.name_of(feature))
        for feature, levels in enumerate(schema.levels)
        if levels and not isinstance(levels[0], str) and not are_own_codes(levels)
    ]
    if names:
        warnings.warn(
            f"The levels of {', '.join(names)} are not all whole numbers from 0 to {MAX_OWN_CODE - 1:,}, so "
            "the exported model takes codes in their place. Prepare its input with gpugbdt.export.encode.",
            stacklevel=3,
        )
