"""Predicting with vector leaves: the walk lists each row's leaves, and their vectors are then added.

A few rows read the vectors where they lie. Many rows take a *strip* of the outputs at a time, whose values in
a few trees are first copied to a table that fits the nearest cache.
"""

import numpy as np

from gpugbdt.backends.cpu.helper_threads import leads, this_call
from gpugbdt.backends.cpu.intrinsics import local_array
from gpugbdt.backends.cpu.launching import is_mine, launch
from gpugbdt.backends.cpu.vectors import as_vector, load, store
from gpugbdt.backends.cpu.views import aligned_zeros, frozen
from gpugbdt.backends.cpu.walk_trees import walk_trees
from gpugbdt.backends.vector_interface import in_groups
from gpugbdt.compiling import inlined, kernel
from gpugbdt.structures.forest import Forest
from gpugbdt.structures.table import SparseBlock

TREES_TOGETHER, PIECE_ROWS = 8, 512
"""The leaves of so many trees stay in the cache while they serve so many rows."""

LONG, SHORT = 8, 2
"""The scores that are summed in registers at a time. A strip has `LONG`, a cache line."""

MIN_STRIP_ROWS, MAX_STRIP_ROWS, MAX_STRIP_NODES = 2048, 4096, 255
"""Copying pays if a thread has so many rows, and no tree has more nodes."""


def add_vectors(
    forest: Forest, trees: range, block: np.ndarray | SparseBlock, n_threads: int, scores: np.ndarray
) -> None:
    n_rows, values = len(scores), frozen(forest.value).reshape(-1)
    for group in in_groups(trees, n_rows):
        leaves = np.empty((len(scores), len(group)), np.int32)
        walk_trees(forest, group, block, n_threads, leaves=leaves)
        roots, cost = frozen(forest.tree_starts[group.start : group.stop + 1]), scores.size * len(group) / 4
        is_large = n_rows >= n_threads * MIN_STRIP_ROWS and scores.shape[1] >= LONG and len(group) > 1
        if not is_large or np.diff(roots).max() > MAX_STRIP_NODES:
            launch(_add_vectors, n_threads, cost, values, roots, leaves, scores)
            continue
        # Each thread gets the same number of pieces.
        piece_rows = -(-n_rows // (n_threads * -(-n_rows // (n_threads * MAX_STRIP_ROWS))))
        n_batches = -(-len(group) // TREES_TOGETHER)
        places = np.empty((n_threads, n_batches, piece_rows * TREES_TOGETHER), np.uint16)
        tables, totals = (
            aligned_zeros(n_threads, size * LONG).view(np.float64)
            for size in (TREES_TOGETHER * MAX_STRIP_NODES + 1, piece_rows)
        )
        launch(
            _add_strips,
            n_threads,
            cost,
            values,
            frozen(forest.left),
            roots,
            leaves,
            scores,
            places,
            tables,
            totals,
        )


@kernel
def _add_strips(
    thread: int,
    turns: np.ndarray,
    values: np.ndarray,
    left: np.ndarray,
    roots: np.ndarray,
    leaves: np.ndarray,
    scores: np.ndarray,
    places: np.ndarray,
    tables: np.ndarray,
    totals: np.ndarray,
) -> None:
    """The last three are a thread's own: where its rows' leaves lie in a table, that table, and the sums."""
    if leads(turns, this_call()):
        return
    (n_rows, n_trees), width = leaves.shape, scores.shape[1]
    own, table, total, piece_rows = places[thread], tables[thread], totals[thread], totals.shape[1] // LONG
    # A spare place adds -0.0, which changes no sum.
    spare = len(table) - LONG
    for lane in range(LONG):
        table[spare + lane] = -0.0
    for piece in range(0, n_rows, piece_rows):
        if not is_mine(thread, turns):
            continue
        size = min(piece_rows, n_rows - piece)
        for batch in range(len(own)):
            first = batch * TREES_TOGETHER
            root, count, place = roots[first:], min(TREES_TOGETHER, n_trees - first), own[batch]
            if count == TREES_TOGETHER:
                starts = as_vector(load(root, 0, TREES_TOGETHER) - root[0], TREES_TOGETHER, np.int32)
                for row in range(size):
                    nodes = starts + load(leaves[piece + row], first, TREES_TOGETHER)
                    store(place, row * TREES_TOGETHER, nodes * LONG)
            for row in range(size if count < TREES_TOGETHER else 0):
                leaf = leaves[piece + row, first:]
                for tree in range(TREES_TOGETHER):
                    at = (root[tree] - root[0] + leaf[tree]) * LONG if tree < count else spare
                    place[row * TREES_TOGETHER + tree] = at
        for done in range(0, width, LONG):
            # The last strip overlaps the one before, whose sums it leaves as they are.
            output = min(done, width - LONG)
            for row in range(size):
                store(total, row * LONG, load(scores[piece + row], output, LONG))
            for batch in range(len(own)):
                first, place = batch * TREES_TOGETHER, own[batch]
                for node in range(roots[first], roots[min(first + TREES_TOGETHER, n_trees)]):
                    if left[np.uint64(node)] < 0:
                        store(table, (node - roots[first]) * LONG, load(values, node * width + output, LONG))
                for row in range(size):
                    sums = load(total, row * LONG, LONG)
                    for tree in range(TREES_TOGETHER):
                        sums = sums + load(table, place[np.uint64(row * TREES_TOGETHER + tree)], LONG)
                    store(total, row * LONG, sums)
            for row in range(size):
                for lane in range(done - output, LONG):
                    scores[piece + row, np.uint64(output + lane)] = total[np.uint64(row * LONG + lane)]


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
