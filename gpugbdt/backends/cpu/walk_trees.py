"""Sending raw rows down fitted trees.

A tile of rows is first copied into keys, which `walk_keys.py` defines.
A step down a tree is then one comparison without a branch, and a row walks several trees at once.
Small trees are swept instead: each split in turn is tried on a whole tile, with vector instructions.
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from gpugbdt.backends.cpu.helper_threads import leads, this_call
from gpugbdt.backends.cpu.intrinsics import int64, local_array
from gpugbdt.backends.cpu.launching import is_mine, launch
from gpugbdt.backends.cpu.views import Dense, Record, aligned_zeros, dense_view, frozen
from gpugbdt.backends.cpu.walk_keys import (
    HIGHEST,
    SWEPT_ROWS,
    KeyLayout,
    Stored,
    fill_row,
    fill_tile,
    lay_out_keys,
    ordered,
    prefetch_rows,
)
from gpugbdt.compiling import inlined, kernel
from gpugbdt.structures.forest import Forest
from gpugbdt.structures.table import SparseBlock

LANES = 8
"""The trees that a row walks at once. More would not fit in the registers."""

UNCHECKED_LEVELS = 8
"""Below this depth, it pays to check whether every lane has reached a leaf."""

TILE_KEYS, PIECE_ROWS = 2**15, 256
"""A thread takes a piece of the rows at a time, and walks it in tiles that stay in the cache."""

SWEPT_PADDING = 8
"""The padding keeps a row's keys out of the same cache set."""

SWEPT_SPLITS_PER_LEVEL = 5
"""Trying this many splits costs a row less than one step of a walk, given long vectors."""

STEP = np.dtype([("threshold", np.int64), ("index", np.uint32), ("left", np.uint32)], align=True)
"""A leaf is its own left child, with the highest threshold."""

MISSING_BIT = 30
"""In the word before a split's levels, the bit that a missing value's even key finds. The odd finds 31."""

TREE = np.dtype(
    [(name, np.int64) for name in ("root", "depth", "output", "first_split", "end_split")], align=True
)


class PackedForest(NamedTuple):
    """A forest, arranged for walking."""

    steps: np.ndarray
    values: np.ndarray
    trees: np.ndarray
    words: np.ndarray | None
    """Bits that are set for going right. A categorical step's threshold plus a key is the place of one."""
    layout: KeyLayout
    splits: np.ndarray
    """The nodes that split. Empty unless the forest is one to sweep."""


_packed_forests: WeakKeyDictionary[Forest, PackedForest] = WeakKeyDictionary()


def _pack(forest: Forest) -> PackedForest:
    is_split, is_categorical = forest.left >= 0, np.diff(forest.category_starts) > 0
    layout, index_of_node = lay_out_keys(forest, is_categorical)
    steps, trees = np.empty(len(is_split), STEP), np.empty(forest.n_trees, TREE)
    trees["root"], trees["output"] = forest.tree_starts[:-1], forest.output_of(np.arange(len(trees)))
    roots = np.repeat(trees["root"], np.diff(forest.tree_starts))
    steps["index"] = index_of_node
    steps["left"] = np.where(is_split, roots + forest.left, np.arange(len(is_split)))
    keys = ordered((forest.threshold + 0.0).view(np.int64))
    steps["threshold"] = np.where(is_split, keys, HIGHEST)
    starts = forest.category_starts[:-1][is_categorical]
    words = np.insert(~forest.category_words, starts, 1 << MISSING_BIT) if len(starts) else None
    steps["threshold"][is_categorical] = 32 * (starts + np.arange(len(starts))) + MISSING_BIT + 1
    _measure_depths(steps, trees, np.zeros(len(steps), np.int32))
    splits = np.flatnonzero(is_split)
    bounds = np.searchsorted(splits, forest.tree_starts)
    trees["first_split"], trees["end_split"] = bounds[:-1], bounds[1:]
    if words is not None or len(splits) > SWEPT_SPLITS_PER_LEVEL * trees["depth"].sum():
        splits = np.empty(0, np.int64)
    return PackedForest(steps, frozen(forest.value).reshape(-1), trees, words, layout, splits)


@kernel
def _measure_depths(steps: np.ndarray, trees: np.ndarray, heights: np.ndarray) -> None:
    for node in range(len(steps) - 1, -1, -1):
        if steps[node].left != node:
            heights[node] = 1 + max(heights[steps[node].left], heights[steps[node].left + 1])
    for tree in range(len(trees)):
        trees[tree].depth = heights[trees[tree].root]


_NO_SCORES, _NO_LEAVES = np.empty((0, 1)), np.empty((0, 1), np.int32)


def walk_trees(
    forest: Forest,
    trees: range,
    block: np.ndarray | SparseBlock,
    n_threads: int,
    scores: np.ndarray = _NO_SCORES,
    leaves: np.ndarray = _NO_LEAVES,
) -> None:
    """Add the trees' values to `scores`, or else write each row's leaves to `leaves`."""
    if (packed := _packed_forests.get(forest)) is None:
        packed = _packed_forests[forest] = _pack(forest)
    n_rows, n_keys = block.shape[0], 2 * len(packed.layout.features)
    if isinstance(block, SparseBlock):
        cells = dense_view(block.values[None])
        stored = frozen(block.row_starts, np.int64), frozen(block.features, np.int32)
    else:
        cells, stored = dense_view(block), None
    cost, job = n_rows * (16 * len(trees) + n_keys), (trees.start, trees.stop, tuple(cells), stored, n_rows)
    if n_rows >= SWEPT_ROWS and len(packed.splits) and len(scores):
        tiles = aligned_zeros(n_threads, n_keys, SWEPT_ROWS + SWEPT_PADDING)
        totals = aligned_zeros(n_threads, SWEPT_ROWS * scores.shape[1]).view(np.float64)
        launch(_sweep, n_threads, cost, packed, *job, tiles, totals, scores)
        return
    piece_rows = min(PIECE_ROWS, n_rows // n_threads) or 1
    tiles = np.empty((n_threads, min(piece_rows, TILE_KEYS // n_keys) or 1, n_keys), np.int64)
    launch(_walk, n_threads, cost, *packed[:4], *packed.layout, *job, piece_rows, tiles, scores, leaves)


@kernel
def _sweep(
    thread: int,
    turns: np.ndarray,
    packed: PackedForest,
    first_tree: int,
    last_tree: int,
    block: tuple[int, int, int, int],
    stored: Stored | None,
    n_rows: int,
    tiles: np.ndarray,
    totals: np.ndarray,
    scores: np.ndarray,
) -> None:
    """A node comes before its children, so one pass over a tree's splits takes every row to its leaf.

    A tile's scores grow in the thread's `totals`, since neighbouring tiles may share a cache line.
    """
    if leads(turns, this_call()):
        return
    tile, at = tiles[thread], local_array(SWEPT_ROWS, np.uint64)
    for first_row in range(0, n_rows, SWEPT_ROWS):
        if not is_mine(thread, turns):
            continue
        size = min(SWEPT_ROWS, n_rows - first_row)
        fill_tile(packed.layout, Dense(*block), stored, first_row, size, tile)
        own = totals[thread]
        for row in range(size):
            for output in range(scores.shape[1]):
                own[output * SWEPT_ROWS + row] = scores[first_row + row, output]
        for number in range(first_tree, last_tree):
            tree = packed.trees[number]
            for row in range(SWEPT_ROWS):
                at[row] = tree.root
            for split in range(tree.first_split, tree.end_split):
                node = np.uint64(packed.splits[np.uint64(split)])
                step = packed.steps[node]
                keys, threshold, left = tile[step.index], np.uint64(step.threshold), np.uint64(step.left)
                for row in range(SWEPT_ROWS):
                    child = left + np.uint64(np.uint64(keys[row]) > threshold)
                    at[row] = child if at[row] == node else at[row]
            for row in range(size):
                own[np.uint64(tree.output * SWEPT_ROWS + row)] += packed.values[at[row]]
        for row in range(size):
            for output in range(scores.shape[1]):
                scores[first_row + row, output] = own[output * SWEPT_ROWS + row]


@kernel
def _walk(
    thread: int,
    turns: np.ndarray,
    steps: np.ndarray,
    values: np.ndarray,
    trees: np.ndarray,
    words: np.ndarray | None,
    features: np.ndarray,
    index_of_feature: np.ndarray,
    n_numeric: int,
    first_tree: int,
    last_tree: int,
    block: tuple[int, int, int, int],
    stored: Stored | None,
    n_rows: int,
    piece_rows: int,
    tiles: np.ndarray,
    scores: np.ndarray,
    leaves: np.ndarray,
) -> None:
    """Its arguments are plain, since Numba takes half a microsecond to recognise a named tuple."""
    if leads(turns, this_call()):
        return
    layout, cells = KeyLayout(features, index_of_feature, n_numeric), Dense(*block)
    tile, at = tiles[thread], local_array(LANES, np.uint64)
    roots, outputs = local_array(LANES, np.uint64), local_array(LANES, np.uint64)
    n_groups, is_taken = -((first_tree - last_tree) // LANES), False
    for first_row in range(0, n_rows, len(tile)):
        # A piece begins with the first tile that starts in it.
        is_taken = is_mine(thread, turns) if first_row % piece_rows < len(tile) else is_taken
        if not is_taken:
            continue
        size = min(len(tile), n_rows - first_row)
        for row in range(size):
            fill_row(layout, cells, stored, first_row + row, tile[row])
        for group in range(first_tree, last_tree, LANES):
            n_lanes, depth = min(LANES, last_tree - group), 0
            for lane in range(LANES):
                # Spare lanes repeat the last tree.
                tree = group + min(lane, n_lanes - 1)
                roots[lane], outputs[lane] = trees[tree].root, trees[tree].output
                depth = max(depth, trees[tree].depth)
            if stored is None:
                prefetch_rows(layout, cells, first_row + size, size, (group - first_tree) // LANES, n_groups)
            for row in range(size):
                keys, target = tile[row], np.uint64(first_row + row)
                for lane in range(LANES):
                    at[lane] = roots[lane]
                for level in range(depth):
                    for lane in range(LANES):
                        step = steps[at[lane]]
                        is_right = _goes_right(step, keys[step.index], words, n_numeric)
                        at[lane] = step.left + is_right
                    if level >= UNCHECKED_LEVELS and _are_leaves(steps, at):
                        break
                if n_lanes == LANES and scores.size == n_rows:
                    # A single output's running total can stay in a register.
                    total = scores[target, 0]
                    for lane in range(LANES):
                        total += values[at[lane]]
                    scores[target, 0] = total
                elif n_lanes == LANES and len(scores):
                    for lane in range(LANES):
                        scores[target, outputs[lane]] += values[at[lane]]
                elif n_lanes == LANES:
                    for lane in range(LANES):
                        leaves[target, np.uint64(group - first_tree + lane)] = at[lane] - roots[lane]
                else:
                    for lane in range(LANES):
                        if lane < n_lanes and len(scores):
                            scores[target, outputs[lane]] += values[at[lane]]
                        elif lane < n_lanes:
                            leaves[target, group - first_tree + lane] = at[lane] - roots[lane]


@inlined
def _goes_right(step: Record, key: int, words: np.ndarray | None, n_numeric: int) -> np.uint64:
    is_above = np.uint64(np.uint64(key) > np.uint64(step.threshold))
    if words is None:
        return is_above
    # A number looks its answer up too, in the first word, since a branch could not be guessed.
    place = step.threshold + key if step.index >= n_numeric else MISSING_BIT + 1 - int64(is_above)
    return np.uint64(words[np.uint64(place >> 5)] >> np.uint32(place & 31) & 1)


@inlined
def _are_leaves(steps: np.ndarray, at: np.ndarray) -> bool:
    moves = np.uint64(0)
    for lane in range(LANES):
        moves |= steps[at[lane]].left ^ at[lane]
    return moves == 0
