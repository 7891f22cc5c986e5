"""Predicting with vector leaves: the walk lists each row's leaves, and their vectors are then added."""

import numpy as np

from gpugbdt.backends.cpu.helper_threads import leads, this_call
from gpugbdt.backends.cpu.intrinsics import local_array
from gpugbdt.backends.cpu.launching import is_mine, launch
from gpugbdt.backends.cpu.vectors import load, store
from gpugbdt.backends.cpu.views import frozen
from gpugbdt.backends.cpu.walk_trees import walk_trees
from gpugbdt.backends.vector_interface import in_groups
from gpugbdt.compiling import kernel
from gpugbdt.structures.forest import Forest
from gpugbdt.structures.table import SparseBlock

TREES_TOGETHER, PIECE_ROWS = 8, 512
"""The leaves of so many trees stay in the cache while they serve so many rows."""

LONG, SHORT = 32, 4
"""The scores that are summed in registers at a time."""


def add_vectors(
    forest: Forest, trees: range, block: np.ndarray | SparseBlock, n_threads: int, scores: np.ndarray
) -> None:
    for group in in_groups(trees, len(scores)):
        leaves = np.empty((len(scores), len(group)), np.int32)
        walk_trees(forest, group, block, n_threads, leaves=leaves)
        arguments = frozen(forest.value), frozen(forest.tree_starts[group.start :]), leaves, scores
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
    (n_rows, n_trees), width, nodes = leaves.shape, scores.shape[1], local_array(TREES_TOGETHER, np.uint64)
    n_long, n_short = width - width % LONG, width - width % SHORT
    for piece in range(0, n_rows, PIECE_ROWS):
        if not is_mine(thread, turns):
            continue
        for first in range(0, n_trees, TREES_TOGETHER):
            count = min(TREES_TOGETHER, n_trees - first)
            for row in range(piece, min(piece + PIECE_ROWS, n_rows)):
                own, leaf = scores[row], leaves[row, first:]
                for tree in range(count):
                    nodes[tree] = roots[np.uint64(first + tree)] + leaf[tree]
                for output in range(0, n_long, LONG):
                    many = load(own, output, LONG)
                    for tree in range(count):
                        many = many + load(values[nodes[tree]], output, LONG)
                    store(own, output, many)
                for output in range(n_long, n_short, SHORT):
                    few = load(own, output, SHORT)
                    for tree in range(count):
                        few = few + load(values[nodes[tree]], output, SHORT)
                    store(own, output, few)
                for output in range(n_short, width):
                    one = own[np.uint64(output)]
                    for tree in range(count):
                        one += values[nodes[tree], np.uint64(output)]
                    own[np.uint64(output)] = one
