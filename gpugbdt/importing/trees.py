"""Another library's trees, in its own order of nodes, and the forest that predicts like them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gpugbdt.structures.forest import Forest

LEAST_COVER = 1e-30
"""A split needs a cover above 0, and LightGBM's estimated counts can round to 0."""


@dataclass(frozen=True, eq=False)
class Tree:
    """Arrays with an entry for each node. The root is first, and nodes that it does not reach are ignored."""

    left: np.ndarray
    """-1 at a leaf."""
    right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    """float64: a value at or below it goes left. In a category, the value is the library's code."""
    missing_left: np.ndarray
    gain: np.ndarray
    cover: np.ndarray
    """What the library's own SHAP values weigh a node by."""
    count: np.ndarray
    value: np.ndarray
    """Read only at the leaves."""
    left_codes: Mapping[int, Sequence[int]]
    """For each node that lists levels in place of a threshold, the library's codes of those that go left."""


def last_rounding_to(narrow: np.ndarray) -> np.ndarray:
    """The largest float64 that rounds to each float32. Libraries that narrow X first split there."""
    with np.errstate(over="ignore"):
        above = np.minimum(np.nextafter(narrow, np.float32(np.inf)).astype(np.float64), 2.0**128)
        halfway = (np.maximum(narrow.astype(np.float64), -(2.0**128)) + above) / 2
        return np.where(halfway.astype(np.float32) == narrow, halfway, np.nextafter(halfway, -np.inf))


def nodes_by_depth(tree: Tree, n_features: int) -> list[np.ndarray]:
    """Breadth first, with each right child after its sibling. Refuses a tree that is unsafe to walk."""
    depths, n_seen, n_nodes = [np.zeros(1, np.int64)], 1, len(tree.left)
    while len(splits := depths[-1][tree.left[depths[-1]] != -1]):
        children = np.column_stack([tree.left[splits], tree.right[splits]]).ravel()
        n_seen += len(children)
        if n_seen > n_nodes or children.min() < 1 or children.max() >= n_nodes:
            raise ValueError("its trees are damaged: a child is out of range or in a cycle")
        if tree.feature[splits].min() < 0 or tree.feature[splits].max() >= n_features:
            raise ValueError("its trees are damaged: a split names no column")
        depths.append(children)
    return depths


def forest_of(trees: Sequence[Tree], n_outputs: int, codes: Sequence[np.ndarray | None]) -> Forest:
    """`codes` has, for each category, the library's code of each of our levels, and None for a number."""
    if not trees:
        raise ValueError("it has no trees")
    return Forest.join([_converted(tree, n_outputs, codes) for tree in trees])


def _converted(tree: Tree, n_outputs: int, codes: Sequence[np.ndarray | None]) -> Forest:
    depths = nodes_by_depth(tree, len(codes))
    order = np.concatenate(depths)
    is_split = tree.left[order] != -1
    cover = np.maximum(tree.cover.astype(np.float64), LEAST_COVER)
    value = tree.value.astype(np.float64)
    for children, parents in zip(depths[:0:-1], depths[-2::-1], strict=True):
        left, right = children[::2], children[1::2]
        share = cover[left] / (cover[left] + cover[right])
        value[parents[tree.left[parents] != -1]] = (value[left].T * share + value[right].T * (1 - share)).T

    feature = np.where(is_split, tree.feature[order], -1).astype(np.int32)
    threshold = np.where(is_split, tree.threshold[order], np.nan)
    sizes, words = np.zeros(len(order) + 1, np.int64), [np.zeros(0, np.uint32)]
    for place, (node, column) in enumerate(zip(order.tolist(), feature.tolist(), strict=True)):
        if column < 0 or (own := codes[column]) is None:
            continue
        goes_left = np.zeros(-(-max(1, len(own)) // 32) * 32, bool)
        goes_left[: len(own)] = (
            np.isin(own, tree.left_codes[node]) if node in tree.left_codes else own <= threshold[place]
        )
        words.append(np.packbits(goes_left, bitorder="little").view("<u4"))
        threshold[place], sizes[place + 1] = np.nan, len(words[-1])
    return Forest(
        n_outputs,
        tree_starts=np.array([0, len(order)], np.int64),
        left=np.where(is_split, 2 * np.cumsum(is_split) - 1, -1).astype(np.int32),
        feature=feature,
        threshold=threshold,
        missing_left=is_split & tree.missing_left[order].astype(bool),
        gain=np.where(is_split, tree.gain[order], 0).astype(np.float64),
        cover=cover[order],
        count=tree.count[order].astype(np.int64),
        value=value[order],
        category_starts=np.cumsum(sizes),
        category_words=np.concatenate(words),
    )
