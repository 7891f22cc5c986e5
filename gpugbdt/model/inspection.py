"""A model's trees as tables and as text."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import chain, count
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from gpugbdt.arrays import to_host
from gpugbdt.backends import selection
from gpugbdt.features.derived import Derived
from gpugbdt.features.table import with_derived
from gpugbdt.model.absorbing import absorbed_lookups, goes_left
from gpugbdt.model.model import Model
from gpugbdt.structures.forest import NODE_ARRAYS
from gpugbdt.structures.table import dense_blocks
from gpugbdt.structures.thresholds import shown_threshold
from gpugbdt.tables.array_table import ArrayTable
from gpugbdt.tables.cells import NUMBER, describe_value
from gpugbdt.tables.schema import Schema

MAX_FULLY_LISTED_LEVELS, SAMPLE_LEVELS = 255, 8
"""For a category with more levels than the first, a rule lists as many as the second, and counts the rest."""


def feature_names(model: Model) -> list[str]:
    return list(map(model.schema.name_of, range(model.schema.n_features)))


def column_names(model: Model) -> list[str]:
    """Of the user's columns and then the derived ones. A name that is taken gets a number."""
    names = dict.fromkeys(feature_names(model))
    for column in model.derived:
        name = column.name([model.schema.name_of(f) for f in column.sources], partial(_signal_name, model))
        candidates = chain([name], (f"{name} {number}" for number in count(2)))
        names[next(candidate for candidate in candidates if candidate not in names)] = None
    return list(names)


def _signal_name(model: Model, signal: int) -> str:
    if model.loss.has_several_labels:
        return output_name(model, signal)
    if model.classes is not None:
        return f"class {model.classes[signal]}" if len(model.classes) > 2 else "target"
    return f"target {signal}" if model.loss.n_targets == model.loss.n_predictions > 1 else "target"


def shown_name(model: Model, column: int) -> str:
    """A column's name in rules and plots. One of digits gets "column": "18 <= 49.5" is no rule."""
    name = column_names(model)[column] if model.derived_at(column) else model.schema.name_of(column)
    return f"column {name}" if name.isdecimal() else name


def output_ids(model: Model) -> list[Any]:
    """What each raw score is for: a class (the second of two), a quantile, or a column of `y`."""
    if model.classes is not None and not model.loss.has_several_labels:
        return model.classes.tolist()[-model.forest.n_outputs :]
    return model.loss.output_ids


def output_position(model: Model, output: Any) -> int:
    """Of the output with this id. A model with only one needs none."""
    outputs = output_ids(model)
    if output is None and len(outputs) == 1:
        return 0
    if output not in outputs:
        raise ValueError(f"output must be one of {', '.join(map(repr, outputs))}, not {output!r}")
    return outputs.index(output)


def output_name(model: Model, output_id: Any) -> str:
    if model.loss.has_several_labels:
        return f"label {output_id}"
    return f"{model.loss.output_noun if model.classes is None else 'class'} {output_id}"


def host_matrix(model: Model, X: Any) -> np.ndarray:
    """A float64 copy of the user's columns of X: NaN is missing, and a level is its code."""
    blocks = map(to_host, dense_blocks(model.reader.read(X)))
    return np.concatenate([np.empty((0, model.schema.n_features)), *blocks])


def with_derived_cells(matrix: np.ndarray, derived: Sequence[Derived]) -> np.ndarray:
    """A `host_matrix` with these columns after the user's."""
    if not derived:
        return matrix
    table = with_derived(ArrayTable(matrix), derived, selection.select_backend("cpu", "reference", 1))
    return np.concatenate([np.empty((0, table.shape[1])), *dense_blocks(table)])


def displayed_cells(schema: Schema, matrix: np.ndarray) -> np.ndarray:
    """A `host_matrix` as objects, with its levels and times written out."""
    cells = matrix.astype(object)
    for feature, levels in enumerate(schema.levels):
        kind, is_present = schema.kind_of(feature), ~np.isnan(matrix[:, feature])
        origin = schema.origin_of(feature)
        if levels is not None or kind != NUMBER or origin:
            values = [cell if levels is None else levels[int(cell)] for cell in cells[is_present, feature]]
            cells[is_present, feature] = [describe_value(value, kind, origin) for value in values]
    return cells


class Split(NamedTuple):
    """A split as the user sees it, for whom a split of one category's lookup is a split of the category."""

    column: int
    """Numbered as in `forest.feature`."""
    threshold: float
    """NaN at a split of a category."""
    missing_left: bool
    left_levels: tuple[Any, ...] | None


def split_at(model: Model, node: int) -> Split:
    """Of a node that is numbered across the forest."""
    forest = model.forest
    column, threshold, missing_left = _test_at(model, node)
    if lookup := absorbed_lookups(model).get(column):
        sides = goes_left(lookup, threshold, missing_left)
        column, missing_left, codes = lookup.sources[0], bool(sides[0]), np.flatnonzero(sides[1:])
    elif math.isnan(threshold):
        codes = forest.left_codes(node)
    else:
        return Split(column, threshold, missing_left, None)
    levels = model.schema.levels[column] or ()
    return Split(column, math.nan, missing_left, tuple(map(levels.__getitem__, codes.tolist())))


def _test_at(model: Model, node: int) -> tuple[int, float, bool]:
    forest = model.forest
    return forest.feature.item(node), forest.threshold.item(node), forest.missing_left.item(node)


def trees_table(model: Model) -> dict[str, np.ndarray]:
    model = model.pruned
    forest, n_own = model.forest, model.schema.n_features
    tree = np.repeat(np.arange(forest.n_trees), np.diff(forest.tree_starts))
    value = forest.value.copy()
    table = {
        "tree": tree,
        "node": np.arange(len(tree)) - forest.tree_starts[tree],
        "left": forest.left.copy(),
        "right": np.where(forest.left < 0, -1, forest.left + 1),
        **{name: getattr(forest, name).copy() for name in NODE_ARRAYS[1:-1]},
        # A column must have one axis, so each vector is an object.
        "value": np.fromiter(value, object, len(tree)) if forest.has_vector_leaves else value,
        "left_levels": np.full(len(tree), None, dtype=object),
        "derived": np.array([*[None] * n_own, *column_names(model)[n_own:], None], object)[forest.feature],
    }
    sources = [*range(n_own), *(column.sources[0] for column in model.derived), -1]
    table["feature"] = np.array(sources, np.int32)[forest.feature]
    for node in np.flatnonzero(np.diff(forest.category_starts)).tolist():
        table["left_levels"][node] = split_at(model, node).left_levels
    # A lookup has few thresholds, so its splits share their tuples of what may be thousands of levels.
    splits: dict[tuple[int, float, bool], Split] = {}
    for node in np.flatnonzero(np.isin(forest.feature, list(absorbed_lookups(model)))).tolist():
        if (test := _test_at(model, node)) not in splits:
            splits[test] = split_at(model, node)
        _, table["threshold"][node], table["missing_left"][node], table["left_levels"][node] = splits[test]
    return table


def tree_root(model: Model, tree: int) -> int:
    n_trees = model.forest.n_trees
    if not isinstance(tree, Integral) or not 0 <= tree < n_trees:
        raise ValueError(f"tree must be an integer from 0 to {n_trees - 1}, not {tree!r}")
    return int(model.forest.tree_starts[tree])


def threshold_text(model: Model, node: int) -> str:
    """The threshold of a numeric split, in its column's own terms: a number, a date or a duration."""
    feature, threshold = model.forest.feature[node], float(model.forest.threshold[node])
    if derived := model.derived_at(feature):
        return derived.threshold_text(threshold)
    kind, origin = model.schema.kind_of(feature), model.schema.origin_of(feature)
    if kind == NUMBER and origin and math.isfinite(threshold):
        # Only whole numbers have an origin.
        return describe_value(math.floor(threshold) + 0.5, kind, origin)
    text = describe_value(shown_threshold(threshold), kind, origin)
    return text.removesuffix(".0") if kind == NUMBER else text


def missing_side(model: Model, split: Split) -> int | None:
    """0 if missing values go left and 1 if right. None if there can be none, or the split tests for them."""
    derived = model.derived_at(split.column)
    has_side = split.threshold != np.inf and (derived is None or derived.has_gaps)
    return int(not split.missing_left) if has_side else None


def branch_conditions(model: Model, node: int) -> tuple[str, str]:
    """What holds for the rows that go left, and for those that go right."""
    split = split_at(model, node)
    name = shown_name(model, split.column)
    if split.threshold == np.inf:
        sides = [f"{name} is present", f"{name} is missing"]
    elif split.left_levels is not None:
        listed = _listed_levels(model.schema, split.column, split.left_levels)
        sides = [f"{name} in {{{listed}}}", f"{name} not in {{{listed}}}"]
    else:
        bound = threshold_text(model, node)
        sides = [f"{name} <= {bound}", f"{name} > {bound}"]
    if (side := missing_side(model, split)) is not None:
        sides[side] = f"({sides[side]} or missing)"
    return sides[0], sides[1]


def _listed_levels(schema: Schema, feature: int, levels: tuple[Any, ...]) -> str:
    kind, is_large = schema.kind_of(feature), len(schema.levels[feature] or ()) > MAX_FULLY_LISTED_LEVELS
    shown = levels[:SAMPLE_LEVELS] if is_large else levels
    listed = ", ".join(repr(level) if kind == NUMBER else describe_value(level, kind) for level in shown)
    return listed + (f" and {len(levels) - len(shown):,} more" if len(levels) > len(shown) else "")


def rules(model: Model, tree: int) -> list[str]:
    model = model.pruned
    forest, root = model.forest, tree_root(model, tree)
    lines = []
    pending: list[tuple[int, list[str]]] = [(root, [])]
    while pending:
        node, conditions = pending.pop()
        if forest.left[node] < 0:
            numbers = ", ".join(f"{value:.6g}" for value in np.atleast_1d(forest.value[node]))
            result = f"[{numbers}]" if forest.has_vector_leaves else numbers
            lines.append(f"if {' and '.join(conditions) or 'true'} then {result}")
        else:
            left, right = branch_conditions(model, node)
            child = root + forest.left[node]
            pending += [(child + 1, [*conditions, right]), (child, [*conditions, left])]
    return lines
