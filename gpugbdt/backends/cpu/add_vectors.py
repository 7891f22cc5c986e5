"""Predicting with vector leaves: the walk lists each row's leaves, and their vectors are then added."""

import numpy as np

from gpugbdt.backends.cpu.helper_threads import leads, this_call
from gpugbdt.backends.cpu.intrinsics import local_array
from gpugbdt.backends.cpu.launching import is_mine, launch
from gpugbdt.backends.cpu.vectors import load, store
from gpugbdt.backends.cpu.views import frozen
from gpugbdt.backends.cpu.walk_trees import walk_trees
from gpugbdt.backends.vector_interface import in_groups
from gpugbdt.compiling import inlined, kernel
from gpugbdt.structures.forest import Forest
from gpugbdt.structures.table import SparseBlock

TREES_TOGETHER, PIECE_ROWS = 8, 512
"""The leaves of so many trees stay in the cache while they serve so many rows."""

LONG, SHORT = 8, 2
"""The scores that are summed in registers at a time."""


def add_vectors(
    forest: Forest, trees: range, block: np.ndarray | SparseBlock, n_threads: int, scores: np.ndarray
) -> None:
    for group in in_groups(trees, len(scores)):
        leaves = np.empty((len(scores), len(group)), np.int32)
        walk_trees(forest, group, block, n_threads, leaves=leaves)
        arguments = (
            frozen(forest.value).reshape(-1),
            frozen(forest.tree_starts[group.start :]),
            leaves,
            scores,
        )
        launch(_add_vectors, n_threads, scores.size * len(group) / 4, *arguments)


@kernel
def _add_vectors(
    thread: int,
    turns: np.ndarray,
    values: np.ndarray,
    roots: np.ndarray,
    leaves: np.ndarray,
    scores: np.ndarray,
) -> None:
    if leads(turns, this_call()):
        return
    (n_rows, n_trees), starts = leaves.shape, local_array(TREES_TOGETHER, np.int64)
    for piece in range(0, n_rows, PIECE_ROWS):
        if not is_mine(thread, turns):
            continue
        for first in range(0, n_trees, TREES_TOGETHER):
            count, root = min(TREES_TOGETHER, n_trees - first), roots[first:]
            for row in range(piece, min(piece + PIECE_ROWS, n_rows)):
                own, leaf = scores[row], leaves[row, first:]
                # With a constant count, the loops over the trees are unrolled.
                if count == TREES_TOGETHER:
                    _add_to_row(values, root, leaf, TREES_TOGETHER, starts, own)
                else:
                    _add_to_row(values, root, leaf, count, starts, own)


@inlined
def _add_to_row(
    values: np.ndarray,
    roots: np.ndarray,
    leaves: np.ndarray,
    count: int,
    starts: np.ndarray,
    scores: np.ndarray,
) -> None:
    width = len(scores)
    for tree in range(count):
        starts[tree] = (roots[tree] + leaves[tree]) * width
    for output in range(0, width - LONG + 1, LONG):
        many = load(scores, output, LONG)
        for tree in range(count):
            many = many + load(values, starts[tree] + output, LONG)
        store(scores, output, many)
    for output in range(width - width % LONG, width - SHORT + 1, SHORT):
        few = load(scores, output, SHORT)
        for tree in range(count):
            few = few + load(values, starts[tree] + output, SHORT)
        store(scores, output, few)
    if width % SHORT:
        last = scores[-1]
        for tree in range(count):
            last += values[np.uint64(starts[tree] + width - 1)]
        scores[-1] = last
