"""The columns of an exported model, which holds only numbers."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpugbdt.estimators.explaining import Explaining, model_of
from gpugbdt.model.absorbing import absorbed_lookups, appended_columns
from gpugbdt.model.inspection import column_names, host_matrix, with_derived_cells
from gpugbdt.model.model import Model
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

    Columns come in the model's order, times are seconds, and a gap or an unseen level is NaN. After them
    come the calendar parts and pairs that the trees split, if any: see `encoded_names`.
    """
    fitted = model_of(model)
    matrix = with_derived_cells(host_matrix(fitted, X), appended_columns(fitted))
    for feature, levels in enumerate(fitted.schema.levels):
        if levels is not None:
            is_present = ~np.isnan(matrix[:, feature])
            matrix[is_present, feature] = exported_codes(levels)[matrix[is_present, feature].astype(np.int64)]
    return matrix


def encoded_names(model: Explaining) -> list[str]:
    """The names of the columns that `encode` gives."""
    fitted = model_of(model)
    absorbing = absorbed_lookups(fitted)
    return [name for number, name in enumerate(column_names(fitted)) if number not in absorbing]


def warn_of_derived_columns(model: Model) -> None:
    """For a tool that takes a table with too few columns, and treats the others as missing."""
    if added := column_names(model)[model.schema.n_features :]:
        listed = ", ".join(map(repr, added[:3])) + (f" and {len(added) - 3} more" if added[3:] else "")
        warnings.warn(
            f"The exported model takes {model.n_columns} columns: your {model.schema.n_features}, and then "
            f"{listed}. Prepare its input with gpugbdt.export.encode, or fit with derived_features=False.",
            stacklevel=3,
        )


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
