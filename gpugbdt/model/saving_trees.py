"""A forest as named arrays, and the checks after which every backend may walk it without its own."""

from typing import Any

import numpy as np

from gpugbdt.model.saving_json import ModelFileError, array_member, expect, member
from gpugbdt.structures.forest import NODE_ARRAYS, Forest
from gpugbdt.tables.schema import Schema

DTYPES = {
    "tree_starts": np.int64,
    "left": np.int32,
    "feature": np.int32,
    "threshold": np.float64,
    "missing_left": np.bool_,
    "gain": np.float64,
    "cover": np.float64,
    "count": np.int64,
    "value": np.float64,
    "category_words": np.uint32,
}


def describe_forest(forest: Forest) -> dict[str, Any]:
    arrays = {name: getattr(forest, name).reshape(-1) for name in DTYPES}
    return {"vector_leaves": True} | arrays if forest.has_vector_leaves else arrays


def forest_from(description: Any, schema: Schema, n_derived: int, n_outputs: int) -> Forest:
    arrays = {name: array_member(description, name, dtype) for name, dtype in DTYPES.items()}
    starts, left, feature = arrays["tree_starts"], arrays["left"], arrays["feature"]
    has_vectors = "vector_leaves" in description and member(description, "vector_leaves", bool)
    if has_vectors:
        expect(
            n_outputs > 1 and len(arrays["value"]) == n_outputs * len(left),
            f'"vector_leaves" needs in "value" a number for each node and each of {n_outputs} output(s)',
        )
        arrays["value"] = arrays["value"].reshape(-1, n_outputs)
    for name in NODE_ARRAYS:
        expect(len(arrays[name]) == len(left), f'"{name}" and "left" differ in length')
    expect(
        len(starts) > 1 and starts[0] == 0 and starts[-1] == len(left) and np.all(starts[1:] > starts[:-1]),
        '"tree_starts" must ascend from 0 to the number of nodes',
    )
    expect(
        has_vectors or (len(starts) - 1) % n_outputs == 0,
        f"the trees do not make whole rounds of {n_outputs}",
    )
    sizes = np.diff(starts)
    root = np.repeat(starts[:-1], sizes)
    node = np.arange(len(left)) - root

    def expect_of_nodes(holds: np.ndarray, name: str, problem: str) -> None:
        if not holds.all():
            place = int(np.argmin(holds))
            where = f"node {node[place]} of tree {np.searchsorted(starts, place, side='right') - 1}"
            raise ModelFileError(f'{where} has "{name}" {arrays[name][place]}, {problem}')

    # In breadth-first order the children of a tree's k-th split are nodes 2k + 1 and 2k + 2. Demanding
    # just that rules out cycles, shared children and nodes that cannot be reached.
    is_split = left != -1
    splits_before = np.cumsum(is_split) - is_split
    first_child = 2 * (splits_before - splits_before[root]) + 1
    is_in_place = (left == first_child) & (first_child + 1 < np.repeat(sizes, sizes))
    expect_of_nodes(~is_split | is_in_place, "left", "which is not where its children must lie")
    expect_of_nodes(node < first_child, "left", "but is no node's child")

    is_column = (feature >= 0) & (feature < schema.n_features + n_derived)
    expect_of_nodes(np.where(is_split, is_column, feature == -1), "feature", "which it cannot split")
    words = np.where(is_split, -(-np.pad(schema.level_counts, (0, n_derived))[feature] // 32), 0)
    category_starts = np.concatenate([[0], np.cumsum(words)])
    expect(
        category_starts[-1] == len(arrays["category_words"]),
        f'"category_words" must hold {category_starts[-1]} words for the categorical splits',
    )
    is_numeric = is_split & (words == 0)
    expect_of_nodes(np.isnan(arrays["threshold"]) != is_numeric, "threshold", "which does not suit its kind")
    for name in ("value", "gain", "cover"):
        expect_of_nodes(
            np.isfinite(arrays[name]).reshape(len(left), -1).all(axis=1), name, "which is not finite"
        )
    expect_of_nodes(
        np.where(is_split, arrays["cover"] > 0, arrays["cover"] >= 0), "cover", "which is too low"
    )
    expect_of_nodes(arrays["count"] >= 0, "count", "which is negative")
    return Forest(n_outputs, category_starts=category_starts, **arrays)
