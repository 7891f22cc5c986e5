"""Sending raw rows down fitted trees.

A tile of rows is first copied into keys, which `walk_keys.py` defines.
A step down a tree is then one comparison without a branch, and a row walks several trees at once.
Where it costs less, many rows go through `sweep_trees.py` instead.
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from gpugbdt.backends.cpu.helper_threads import leads, new_board, this_call
from gpugbdt.backends.cpu.intrinsics import int64, local_array
from gpugbdt.backends.cpu.launching import is_mine, launch
from gpugbdt.backends.cpu.sweep_trees import (
    MAX_LEAVES,
    WORD_ROWS,
    Sweep,
    plan_sweep,
    splits_by_depth,
    sweep_cost,
    sweep_trees,
)
from gpugbdt.backends.cpu.views import Dense, Record, dense_fields, frozen
from gpugbdt.backends.cpu.walk_keys import (
    HIGHEST,
    KeyLayout,
    Stored,
    fill_row,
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

MIN_SWEPT_STEPS = 2**14
"""Rows times the trees that a walk would take. Fewer do not repay the arrays that a sweep needs."""

MIN_PLANNED_ROWS, PLANNED_ROWS_PER_LEAF = 2**11, 32
"""Fewer rows do not repay the plan of a sweep for only some of the trees, which is not kept."""

MAX_SWEPT_WORDS = 2**20
"""Of categorical splits. Planning a sweep takes a byte for each of their bits."""

STEP = np.dtype([("threshold", np.int64), ("index", np.uint32), ("left", np.uint32)], align=True)
"""A leaf is its own left child, with the highest threshold."""

MISSING_BIT = 30
"""In the word before a split's levels, the bit that a missing value's even key finds. The odd finds 31."""

TREE = np.dtype([(name, np.int64) for name in ("root", "depth", "output")], align=True)


class PackedForest(NamedTuple):
    """A forest, arranged for walking."""

    steps: np.ndarray
    values: np.ndarray
    trees: np.ndarray
    words: np.ndarray | None
    """Bits that are set for going right. A categorical step's threshold plus a key is the place of one."""
    features: np.ndarray
    """This and the rest are a `KeyLayout`."""
    of_feature: np.ndarray
    n_numeric: int


_packed_forests: WeakKeyDictionary[Forest, PackedForest] = WeakKeyDictionary()
_sweeps: WeakKeyDictionary[Forest, Sweep] = WeakKeyDictionary()


def _pack(forest: Forest) -> PackedForest:
    is_split, is_categorical = forest.left >= 0, np.diff(forest.category_starts) > 0
    layout, index_of_node = lay_out_keys(forest, is_categorical)
    steps, trees = np.empty(len(is_split), STEP), np.zeros(forest.n_trees, TREE)
    trees["root"], trees["output"] = forest.tree_starts[:-1], forest.output_of(np.arange(len(trees)))
    roots = np.repeat(trees["root"], np.diff(forest.tree_starts))
    steps["index"] = index_of_node
    steps["left"] = np.where(is_split, roots + forest.left, np.arange(len(is_split)))
    keys = ordered((forest.threshold + 0.0).view(np.int64))
    steps["threshold"] = np.where(is_split, keys, HIGHEST)
    starts = forest.category_starts[:-1][is_categorical]
    words = np.insert(~forest.category_words, starts, 1 << MISSING_BIT) if len(starts) else None
    steps["threshold"][is_categorical] = 32 * (starts + np.arange(len(starts))) + MISSING_BIT + 1
    levels = splits_by_depth(trees["root"], np.where(is_split, roots + forest.left, -1))
    for depth, level in enumerate(levels, 1):
        trees["depth"][np.searchsorted(trees["root"], roots[level])] = depth
    return PackedForest(steps, frozen(forest.value).reshape(-1), trees, words, *layout)


def _cheaper_sweep(forest: Forest, trees: range, n_rows: int) -> Sweep | None:
    """A sweep of these trees, if it takes less time than a walk."""
    is_whole = len(trees) == forest.n_trees
    if len(forest.category_words) > MAX_SWEPT_WORDS or not (is_whole or n_rows >= MIN_PLANNED_ROWS):
        return None
    n_leaves = (np.diff(forest.tree_starts[trees.start : trees.stop + 1]) + 1) // 2
    if n_leaves.max() > (MAX_LEAVES if is_whole else min(MAX_LEAVES, n_rows // PLANNED_ROWS_PER_LEAF)):
        return None
    if is_whole and forest not in _sweeps:
        _sweeps[forest] = plan_sweep(forest, trees)
    sweep = _sweeps[forest] if is_whole else plan_sweep(forest, trees)
    # A step takes two cycles, or four with categories, and more in a tree that outgrows the cache.
    step = 2 if sweep.sides is None else 4
    of_row = 2 * len(sweep.columns) + np.sum(step * np.log2(2 * n_leaves) + n_leaves / 40)
    return sweep if sweep_cost(sweep, n_rows) < n_rows * of_row else None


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
    n_rows = block.shape[0]
    if isinstance(block, SparseBlock):
        cells = dense_fields(block.values[None])
        stored = frozen(block.row_starts, np.int64), frozen(block.features, np.int32)
    else:
        cells, stored = dense_fields(block), None
    is_many = n_rows >= WORD_ROWS and n_rows * max(len(trees), LANES) >= MIN_SWEPT_STEPS
    if is_many and (sweep := _cheaper_sweep(forest, trees, n_rows)):
        sweep_trees(sweep, Dense(*cells), stored, n_rows, n_threads, scores, leaves)
        return
    if (packed := _packed_forests.get(forest)) is None:
        packed = _packed_forests[forest] = _pack(forest)
    n_keys, piece_rows, tile_rows = 2 * len(packed.features), 1, 1
    if n_rows > 1:
        piece_rows = min(PIECE_ROWS, n_rows // n_threads) or 1
        tile_rows = min(piece_rows, TILE_KEYS // n_keys) or 1
    tiles = np.empty((n_threads, tile_rows, n_keys), np.int64)
    job = *packed, trees.start, trees.stop, *cells, stored, n_rows, piece_rows, tiles, scores, leaves
    if n_rows == 1:
        _walk(0, new_board(1), *job)
    else:
        launch(_walk, n_threads, n_rows * (16 * len(trees) + n_keys), *job)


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
    address: int,
    row_stride: int,
    feature_stride: int,
    item_size: int,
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
    layout = KeyLayout(features, index_of_feature, n_numeric)
    cells = Dense(address, row_stride, feature_stride, item_size)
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
