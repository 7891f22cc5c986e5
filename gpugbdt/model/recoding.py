"""A model whose categories have gained levels, with trees that predict as they did."""

from dataclasses import replace

import numpy as np

from gpugbdt.features.derived import Derived
from gpugbdt.features.lookups import is_lasting
from gpugbdt.model.model import Model
from gpugbdt.structures.forest import Forest
from gpugbdt.tables.schema import Schema


def new_codes(earlier: Schema, wider: Schema) -> dict[int, np.ndarray]:
    """For each category that has gained levels, the new code of each of its earlier codes."""
    moved = {}
    for feature, (before, after) in enumerate(zip(earlier.levels, wider.levels, strict=True)):
        if before is not None and after is not None and set(before) < set(after):
            code_of = {level: code for code, level in enumerate(after)}
            moved[feature] = np.array([code_of[level] for level in before], np.int64)
    return moved


def with_wider_schema(model: Model, wider: Schema) -> Model:
    """The model on a schema that keeps the type and the levels of every column that its trees split."""
    moved = new_codes(model.schema, wider)

    def lasts(column: Derived) -> bool:
        """A column of times that was empty may have become something else."""
        is_retyped = (f not in moved and model.schema.column(f) != wider.column(f) for f in column.sources)
        return is_lasting(column) and not any(is_retyped)

    model = model.without_unused(lasts)
    forest = _recoded(model.forest, moved, np.pad(wider.level_counts, (0, len(model.derived))))
    derived = tuple(column.recoded(moved, wider.level_counts) for column in model.derived)
    return replace(model, schema=wider, forest=forest, derived=derived)


def _recoded(forest: Forest, moved: dict[int, np.ndarray], level_counts: np.ndarray) -> Forest:
    """A new level goes the way of missing values, as it did while it was unknown."""
    if not moved:
        return forest
    sizes = np.diff(forest.category_starts)
    is_kept = ~np.isin(forest.feature, list(moved))
    new_sizes = np.where(is_kept, sizes, -(-level_counts[forest.feature] // 32))
    starts = np.concatenate([[0], np.cumsum(new_sizes)])
    words = np.empty(starts[-1], np.uint32)
    words[np.repeat(is_kept, new_sizes)] = forest.category_words[np.repeat(is_kept, sizes)]
    for feature, codes in moved.items():
        for node in np.flatnonzero(forest.feature == feature).tolist():
            goes_left = np.zeros(32 * new_sizes[node], bool)
            goes_left[: level_counts[feature]] = forest.missing_left[node]
            goes_left[codes] = np.isin(np.arange(len(codes)), forest.left_codes(node), kind="table")
            words[starts[node] : starts[node + 1]] = np.packbits(goes_left, bitorder="little").view("<u4")
    return replace(forest, category_starts=starts, category_words=words)
