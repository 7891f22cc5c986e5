"""A model's trees as tables and as text."""

import math
from numbers import Integral
from typing import Any

import numpy as np

from gpugbdt.arrays import to_host
from gpugbdt.model.model import Model
from gpugbdt.structures.forest import NODE_ARRAYS
from gpugbdt.structures.table import dense_blocks
from gpugbdt.structures.thresholds import shown_threshold
from gpugbdt.tables.cells import NUMBER, describe_value
from gpugbdt.tables.schema import Schema


def feature_names(model: Model) -> list[str]:
    return list(map(model.schema.name_of, range(model.schema.n_features)))


def shown_name(model: Model, feature: int) -> str:
    """A feature's name in rules and plots. One of digits gets "column": "18 <= 49.5" is no rule."""
    name = model.schema.name_of(feature)
    return f"column {name}" if name.isdecimal() else name


def output_ids(model: Model) -> list[Any]:
    """What each raw score is for: a class (the second of two), a quantile, or the number of a target."""
    if model.classes is not None:
        return model.classes.tolist()[-model.forest.n_outputs :]
    return model.loss.output_ids


def output_name(model: Model, output_id: Any) -> str:
    return f"{model.loss.output_noun if model.classes is None else 'class'} {output_id}"


def host_matrix(model: Model, X: Any) -> np.ndarray:
    """A float64 copy of X as the trees see it: NaN is missing, and a level is its code."""
    blocks = map(to_host, dense_blocks(model.reader.read(X)))
    return np.concatenate([np.empty((0, model.schema.n_features)), *blocks])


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


def left_levels(model: Model, node: int) -> tuple[Any, ...] | None:
    """The levels that a node, numbered across the forest, sends left. None unless it splits categories."""
    feature = model.forest.feature[node]
    levels = model.schema.levels[feature] if feature >= 0 else None
    return None if levels is None else tuple(levels[code] for code in model.forest.left_codes(node))


def trees_table(model: Model) -> dict[str, np.ndarray]:
    forest = model.forest
    tree = np.repeat(np.arange(forest.n_trees), np.diff(forest.tree_starts))
    levels = np.full(len(tree), None, dtype=object)
    for node in np.flatnonzero(np.diff(forest.category_starts)):
        levels[node] = left_levels(model, int(node))
    return {
        "tree": tree,
        "node": np.arange(len(tree)) - forest.tree_starts[tree],
        "left": forest.left.copy(),
        "right": np.where(forest.left < 0, -1, forest.left + 1),
        **{name: getattr(forest, name).copy() for name in NODE_ARRAYS[1:]},
        "left_levels": levels,
    }


def tree_root(model: Model, tree: int) -> int:
    n_trees = model.forest.n_trees
    if not isinstance(tree, Integral) or not 0 <= tree < n_trees:
        raise ValueError(f"tree must be an integer from 0 to {n_trees - 1}, not {tree!r}")
    return int(model.forest.tree_starts[tree])


def threshold_text(model: Model, node: int) -> str:
    """The threshold of a numeric split, in its column's own terms: a number, a date or a duration."""
    feature, threshold = model.forest.feature[node], float(model.forest.threshold[node])
    kind, origin = model.schema.kind_of(feature), model.schema.origin_of(feature)
    if kind == NUMBER and origin and math.isfinite(threshold):
        # Only whole numbers have an origin.
        return describe_value(math.floor(threshold) + 0.5, kind, origin)
    text = describe_value(shown_threshold(threshold), kind, origin)
    return text.removesuffix(".0") if kind == NUMBER else text


def branch_conditions(model: Model, node: int) -> tuple[str, str]:
    """What holds for the rows that go left, and for those that go right."""
    forest = model.forest
    name, threshold = shown_name(model, forest.feature[node]), float(forest.threshold[node])
    if threshold == np.inf:
        return f"{name} is present", f"{name} is missing"
    kind = model.schema.kind_of(forest.feature[node])
    if (levels := left_levels(model, node)) is not None:
        listed = ", ".join(repr(level) if kind == NUMBER else describe_value(level, kind) for level in levels)
        sides = [f"{name} in {{{listed}}}", f"{name} not in {{{listed}}}"]
    else:
        bound = threshold_text(model, node)
        sides = [f"{name} <= {bound}", f"{name} > {bound}"]
    with_missing = 0 if forest.missing_left[node] else 1
    sides[with_missing] = f"({sides[with_missing]} or missing)"
    return sides[0], sides[1]


def rules(model: Model, tree: int) -> list[str]:
    forest, root = model.forest, tree_root(model, tree)
    lines = []
    pending: list[tuple[int, list[str]]] = [(root, [])]
    while pending:
        node, conditions = pending.pop()
        if forest.left[node] < 0:
            lines.append(f"if {' and '.join(conditions) or 'true'} then {forest.value[node]:.6g}")
        else:
            left, right = branch_conditions(model, node)
            child = root + forest.left[node]
            pending += [(child + 1, [*conditions, right]), (child, [*conditions, left])]
    return lines


def importances(model: Model, kind: str) -> np.ndarray:
    """For each feature, the total gain of its splits, their total cover, or their number."""
    forest = model.forest
    amounts = {"gain": forest.gain, "cover": forest.cover, "count": np.ones(len(forest.left))}
    if not isinstance(kind, str) or kind not in amounts:
        raise ValueError(f'kind must be "gain", "cover" or "count", not {kind!r}')
    splits = forest.left >= 0
    totals = np.bincount(forest.feature[splits], amounts[kind][splits], model.schema.n_features)
    return totals.astype(np.float64)


def feature_importances(model: Model) -> np.ndarray:
    """Each feature's share of the gain of all splits."""
    totals = importances(model, "gain")
    return totals / (totals.sum() or 1.0)
