"""From parameters as users give them to the numbers that the primitives read."""

import math
from collections.abc import Callable, Container, Mapping, Set
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from gpugbdt.arithmetic.hashing import HASH_RANGE
from gpugbdt.backends.workspace import NO_LIMIT, Rules
from gpugbdt.tables.schema import Schema

CATEGORY_PENALTY = 1.0
"""Sorting levels of pure noise gains up to their variance for each, so that is what a level must beat.

At 0.5, thousands of levels overfit. At 1.5, those of a few rows each are ignored even where they matter.
"""


def is_list(value: Any) -> bool:
    """Whether a parameter's value holds items, as a list, a set or a vector does."""
    return hasattr(value, "__len__") and not isinstance(value, str | dict) and getattr(value, "ndim", 1) > 0


def tree_rules(parameters: dict[str, Any], n_features: int) -> Rules:
    tree_features = max(1, int(parameters["colsample_bytree"] * n_features))
    share = float(parameters["subsample"])
    is_by_gradient = parameters["sampling_method"] == "gradient_based" and share < 1
    return Rules(
        max_depth=int(parameters["max_depth"] or NO_LIMIT),
        max_splits=int(parameters["max_leaf_nodes"] or 1) - 1,
        min_samples_split=int(max(parameters["min_samples_split"], 2 * parameters["min_samples_leaf"])),
        min_samples_leaf=int(parameters["min_samples_leaf"]),
        reg_lambda=float(parameters["reg_lambda"]),
        reg_alpha=float(parameters["reg_alpha"]),
        min_child_weight=float(parameters["min_child_weight"]),
        max_step=float(parameters["max_delta_step"] or math.inf),
        category_smoothing=float(parameters["category_smoothing"]),
        category_penalty=CATEGORY_PENALTY if parameters["category_smoothing"] else 0.0,
        sample_below=HASH_RANGE if is_by_gradient else math.ceil(share * HASH_RANGE),
        gradient_share=share if is_by_gradient else 0.0,
        tree_features=tree_features,
        node_features=min(
            tree_features, _node_features(parameters["max_features"], tree_features, n_features)
        ),
        draws_cuts=parameters["splitter"] == "random",
        seed=int(parameters["random_state"]),
    )


def _node_features(max_features: int | float | str, tree_features: int, n_features: int) -> int:
    if isinstance(max_features, str):
        return max(1, int({"sqrt": math.sqrt, "log2": math.log2}[max_features](tree_features)))
    if not isinstance(max_features, Integral):
        return max(1, int(max_features * tree_features))
    if max_features > n_features:
        raise ValueError(f"max_features is {max_features}, but X has only {n_features} features")
    return int(max_features)


def monotone_directions(constraints: Any, schema: Schema, ordered: Container[int]) -> np.ndarray | None:
    """Of the categories, only the `ordered` can have a direction."""
    if constraints is None:
        return None
    position_of: Callable[[Any], int] = partial(schema.position_of, parameter="monotone_constraints")
    if not isinstance(constraints, Mapping):
        # A pandas Series with labels of its own could be meant by label or by position.
        is_labelled = hasattr(constraints, "keys") and list(constraints.keys()) != [*range(len(constraints))]
        if is_labelled or isinstance(constraints, Set):
            raise ValueError(
                f"monotone_constraints must be a list or a dict, not a {type(constraints).__name__}"
            )
        if len(constraints) != schema.n_features:
            raise ValueError(
                f"monotone_constraints has {len(constraints)} entries, but X has {schema.n_features} features"
            )
        constraints, position_of = dict(enumerate(constraints)), int
    directions, seen = np.zeros(schema.n_features, np.int64), set()
    for feature, direction in constraints.items():
        position = position_of(feature)
        if position in seen:
            raise ValueError(f"monotone_constraints lists column {schema.name_of(position)!r} twice")
        seen.add(position)
        if np.ndim(direction) or direction not in (-1, 0, 1):
            raise ValueError(f"monotone_constraints must be -1, 0 or 1, but {feature!r} has {direction!r}")
        if direction and schema.levels[position] and position not in ordered:
            raise ValueError(
                f"monotone_constraints lists {feature!r}, but categories have no order. Pass it as an "
                "ordered categorical, and leave derived_features on"
            )
        directions[position] = direction
    return directions if directions.any() else None


def interaction_sets(constraints: Any, schema: Schema) -> np.ndarray | None:
    """The features that no set lists form one more set, as in scikit-learn."""
    if constraints is None:
        return None
    if not all(is_list(group) for group in constraints):
        raise ValueError(f"interaction_constraints must be a list of lists of columns, not {constraints!r}")
    is_member = np.zeros((schema.n_features, (len(constraints) // 64 + 1) * 64), bool)
    for number, group in enumerate(constraints):
        is_member[[schema.position_of(feature, "interaction_constraints") for feature in group], number] = (
            True
        )
    is_member[:, len(constraints)] = ~is_member.any(axis=1)
    return np.packbits(is_member, axis=1).view(np.int64)
