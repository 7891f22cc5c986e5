"""Sending raw rows down fitted trees.

A tile of rows is first copied into slots, one for each feature and side of its missing values that the
forest uses. A slot holds a key that orders like the value, with a missing value at one extreme.
A step down a tree is then one comparison without a branch, and a row walks several trees at once.
Small trees are swept instead: each split in turn is tried on a whole tile, with vector instructions.
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from gpugbdt.backends.cpu.intrinsics import float_bits, int64, local_array
from gpugbdt.backends.cpu.tasks import is_mine, launch
from gpugbdt.backends.cpu.team import leads, this_call
from gpugbdt.backends.cpu.views import (
    Dense,
    Record,
    Sparse,
    aligned_zeros,
    dense_view,
    frozen,
    read_cell,
    sparse_view,
)
from gpugbdt.compiling import inlined, kernel
from gpugbdt.data.table import SparseBlock
from gpugbdt.model.forest import Forest

LANES = 8
"""The trees that a row walks at once. More would not fit in the registers."""

UNCHECKED_LEVELS = 8
"""Below this depth, it pays to check whether every lane has reached a leaf."""

TILE_SLOTS, MAX_TILE_ROWS = 2**15, 256
SWEPT_ROWS, SWEPT_PADDING = 64, 8
"""The padding keeps a row's slots out of the same cache set."""

SWEPT_SPLITS_PER_LEVEL = 5
"""Trying this many splits costs a row less than one step of a walk, given wide vectors."""

LOWEST, HIGHEST, SIGN_BIT = 0, -1, -(2**63)
"""Keys are held as int64 and compared as uint64, which adds the outcome in one instruction."""

STEP = np.dtype([("threshold", np.int64), ("slot", np.uint32), ("left", np.uint32)], align=True)
"""A leaf is its own left child, with the highest threshold."""

SLOT = np.dtype([("feature", np.int64), ("missing", np.int64)], align=True)
TREE = np.dtype(
    [(name, np.int64) for name in ("root", "depth", "output", "first_split", "end_split")], align=True
)


class Plan(NamedTuple):
    """A forest, arranged for walking."""

    steps: np.ndarray
    values: np.ndarray
    trees: np.ndarray
    slots: np.ndarray
    """Numeric slots first, and each kind by ascending feature."""
    first_slots: np.ndarray
    """By feature, as far as the last one that is used. An unused one points past the slots."""
    words: np.ndarray | None
    """The category bits. A categorical step's threshold is its first word, and its key the code plus 1."""
    n_numeric: int
    splits: np.ndarray
    """The nodes that split. Empty unless the forest is one to sweep."""


_plans: WeakKeyDictionary[Forest, Plan] = WeakKeyDictionary()


def _plan(forest: Forest) -> Plan:
    is_split, is_categorical = forest.left >= 0, np.diff(forest.category_starts) > 0
    kinds = is_categorical.astype(np.int64) << 33 | np.maximum(forest.feature, 0).astype(np.int64) << 1
    # A leaf reads the slot of this kind, which is there even if the forest has no numeric split.
    kinds = np.where(is_split, kinds | forest.missing_left, 0)
    used, slot_of_node = np.unique(kinds, return_inverse=True)
    slots = np.empty(len(used), SLOT)
    slots["feature"] = used >> 1 & 0xFFFFFFFF
    slots["missing"] = np.where(used & 1, LOWEST, HIGHEST)

    first_slots = np.full(slots["feature"].max() + 1, len(slots))
    is_read = np.isin(used, kinds[is_split])
    np.minimum.at(first_slots, slots["feature"][is_read], np.flatnonzero(is_read))

    steps, trees = np.empty(len(kinds), STEP), np.empty(forest.n_trees, TREE)
    trees["root"], trees["output"] = forest.tree_starts[:-1], np.arange(len(trees)) % forest.n_outputs
    roots = np.repeat(trees["root"], np.diff(forest.tree_starts))
    steps["slot"], steps["left"] = (
        slot_of_node,
        np.where(is_split, roots + forest.left, np.arange(len(kinds))),
    )
    keys = _ordered((forest.threshold + 0.0).view(np.int64))
    steps["threshold"] = np.where(
        is_categorical, forest.category_starts[:-1], np.where(is_split, keys, HIGHEST)
    )
    _measure_depths(steps, trees, np.zeros(len(steps), np.int32))
    words = frozen(forest.category_words) if is_categorical.any() else None
    n_numeric, splits = int(np.sum(used >> 33 == 0)), np.flatnonzero(is_split)
    bounds = np.searchsorted(splits, forest.tree_starts)
    trees["first_split"], trees["end_split"] = bounds[:-1], bounds[1:]
    if words is not None or len(splits) > SWEPT_SPLITS_PER_LEVEL * trees["depth"].sum():
        splits = np.empty(0, np.int64)
    return Plan(steps, frozen(forest.value), trees, slots, first_slots, words, n_numeric, splits)


@kernel
def _measure_depths(steps: np.ndarray, trees: np.ndarray, heights: np.ndarray) -> None:
    for node in range(len(steps) - 1, -1, -1):
        if steps[node].left != node:
            heights[node] = 1 + max(heights[steps[node].left], heights[steps[node].left + 1])
    for tree in range(len(trees)):
        trees[tree].depth = heights[trees[tree].root]


@inlined
def _ordered(bits: int) -> int:
    """From a float's bits, a key that orders as the float does."""
    return bits ^ ((bits >> 63) | SIGN_BIT)


_NO_SCORES, _NO_LEAVES = np.empty((0, 1)), np.empty((0, 1), np.int32)
_NO_BLOCK = Dense(0, 0, 0, 0)


def walk_trees(
    forest: Forest,
    trees: range,
    block: np.ndarray | SparseBlock,
    n_threads: int,
    scores: np.ndarray = _NO_SCORES,
    leaves: np.ndarray = _NO_LEAVES,
) -> None:
    """Add the trees' values to `scores`, or else write each row's leaves to `leaves`."""
    if (plan := _plans.get(forest)) is None:
        plan = _plans[forest] = _plan(forest)
    n_rows, n_slots = block.shape[0], len(plan.slots)
    if isinstance(block, SparseBlock):
        source = _NO_BLOCK, sparse_view(block, np.float64)
    else:
        source = dense_view(block), None
    cost, job = n_rows * (16 * len(trees) + 4 * n_slots), (trees.start, trees.stop, *source, n_rows)
    if n_rows >= SWEPT_ROWS and len(plan.splits) and len(scores):
        tiles = aligned_zeros(n_threads, n_slots, SWEPT_ROWS + SWEPT_PADDING)
        launch(_sweep, n_threads, cost, plan, *job, tiles, scores)
        return
    tile_rows = min(MAX_TILE_ROWS, TILE_SLOTS // n_slots, n_rows // n_threads) or 1
    tiles = np.empty((n_threads, tile_rows, n_slots), np.int64)
    launch(_walk, n_threads, cost, *plan[:-1], *job, tiles, scores, leaves)


@kernel
def _sweep(
    thread: int,
    turns: np.ndarray,
    plan: Plan,
    first_tree: int,
    last_tree: int,
    dense: Dense,
    sparse: Sparse | None,
    n_rows: int,
    tiles: np.ndarray,
    scores: np.ndarray,
) -> None:
    """A node comes before its children, so one pass over a tree's splits takes every row to its leaf."""
    if leads(turns, this_call()):
        return
    tile, at = tiles[thread], local_array(SWEPT_ROWS, np.uint64)
    for first_row in range(0, n_rows, SWEPT_ROWS):
        if not is_mine(thread, turns):
            continue
        size = min(SWEPT_ROWS, n_rows - first_row)
        for row in range(size):
            _fill_slots(
                plan.slots, plan.first_slots, plan.n_numeric, dense, sparse, first_row + row, tile[:, row]
            )
        for number in range(first_tree, last_tree):
            tree = plan.trees[number]
            for row in range(SWEPT_ROWS):
                at[row] = tree.root
            for split in range(tree.first_split, tree.end_split):
                node = np.uint64(plan.splits[np.uint64(split)])
                step = plan.steps[node]
                keys, threshold, left = tile[step.slot], np.uint64(step.threshold), np.uint64(step.left)
                for row in range(SWEPT_ROWS):
                    child = left + np.uint64(np.uint64(keys[row]) > threshold)
                    at[row] = child if at[row] == node else at[row]
            for row in range(size):
                scores[np.uint64(first_row + row), np.uint64(tree.output)] += plan.values[at[row]]


@kernel
def _walk(
    thread: int,
    turns: np.ndarray,
    steps: np.ndarray,
    values: np.ndarray,
    trees: np.ndarray,
    slots: np.ndarray,
    first_slots: np.ndarray,
    words: np.ndarray | None,
    n_numeric: int,
    first_tree: int,
    last_tree: int,
    dense: Dense,
    sparse: Sparse | None,
    n_rows: int,
    tiles: np.ndarray,
    scores: np.ndarray,
    leaves: np.ndarray,
) -> None:
    if leads(turns, this_call()):
        return
    tile, at = tiles[thread], local_array(LANES, np.uint64)
    roots, outputs = local_array(LANES, np.uint64), local_array(LANES, np.uint64)
    for first_row in range(0, n_rows, len(tile)):
        if not is_mine(thread, turns):
            continue
        size = min(len(tile), n_rows - first_row)
        for row in range(size):
            _fill_slots(slots, first_slots, n_numeric, dense, sparse, first_row + row, tile[row])
        for group in range(first_tree, last_tree, LANES):
            n_lanes, depth = min(LANES, last_tree - group), 0
            for lane in range(LANES):
                # Spare lanes repeat the last tree.
                tree = group + min(lane, n_lanes - 1)
                roots[lane], outputs[lane] = trees[tree].root, trees[tree].output
                depth = max(depth, trees[tree].depth)
            for row in range(size):
                keys, target = tile[row], np.uint64(first_row + row)
                for lane in range(LANES):
                    at[lane] = roots[lane]
                for level in range(depth):
                    for lane in range(LANES):
                        step = steps[at[lane]]
                        at[lane] = step.left + np.uint64(_goes_right(step, keys[step.slot], words, n_numeric))
                    if level >= UNCHECKED_LEVELS and _are_leaves(steps, at):
                        break
                if n_lanes == LANES and scores.size == n_rows:
                    # A single output's running total can stay in a register.
                    total = scores[target, 0]
                    for lane in range(LANES):
                        total += values[at[lane]]
                    scores[target, 0] = total
                    continue
                for lane in range(LANES):
                    if lane < n_lanes and len(scores):
                        scores[target, outputs[lane]] += values[at[lane]]
                    elif lane < n_lanes:
                        leaves[target, group + lane] = at[lane] - roots[lane]


@inlined
def _fill_slots(
    slots: np.ndarray,
    first_slots: np.ndarray,
    n_numeric: int,
    dense: Dense,
    sparse: Sparse | None,
    row: int,
    keys: np.ndarray,
) -> None:
    for index in range(len(slots)):
        value = read_cell(dense, row, slots[index].feature) if sparse is None else 0.0
        keys[index] = _key(value, slots[index], index >= n_numeric)
    if sparse is not None:
        for stored in range(sparse.row_starts[row], sparse.row_starts[row + 1]):
            feature = sparse.features[stored]
            index = first_slots[feature] if feature < len(first_slots) else len(slots)
            while index < len(slots) and slots[index].feature == feature:
                keys[index] = _key(sparse.values[stored], slots[index], index >= n_numeric)
                index += 1


@inlined
def _key(value: float, slot: Record, is_level: bool) -> int:
    key = int64(value) + 1 if is_level else _ordered(float_bits(value + 0.0))
    return key if value == value else slot.missing


@inlined
def _goes_right(step: Record, key: int, words: np.ndarray | None, n_numeric: int) -> bool:
    is_above = bool(np.uint64(key) > np.uint64(step.threshold))
    if words is None:
        return is_above
    # Both answers are worked out, since a branch between them could not be guessed.
    code = key - 1
    is_level = (step.slot >= n_numeric) & (np.uint64(code) < np.uint64(2**16))
    word = words[np.uint64(min((step.threshold + (code >> 5)) * is_level, len(words) - 1))]
    return (is_level & ((word >> (code & 31)) & 1 == 0)) | (~is_level & is_above)


@inlined
def _are_leaves(steps: np.ndarray, at: np.ndarray) -> bool:
    moves = np.uint64(0)
    for lane in range(LANES):
        moves |= steps[at[lane]].left ^ at[lane]
    return moves == 0
