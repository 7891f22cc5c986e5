"""Sending many raw rows down fitted trees at once, as bits.

A *mask* has a bit for each row of a tile. Each distinct threshold of the forest is compared once, which
gives the mask of the rows above it. A tree's leaves are counted from the left, and `reached[k]` is the mask
of the rows that end in leaf k or a later one. Each split gives one of those, from two that are known:

          x > 5             rows     abcdef
          /   \\             x > 5    001101      reached[0] = 111111 and reached[3] = 000000
         0    y > 2         y > 2    100110      reached[1] = reached[0] & (x > 5) | reached[3] = 001101
              /   \\                              reached[2] = reached[1] & (y > 2) | reached[3] = 000100
             1     2

So a split costs three operations for the whole tile. Bit b of a row's leaf is the parity of its `reached[k]`
over the positive multiples k of 2^b.
"""

from typing import Any, NamedTuple

import numpy as np

from gpugbdt.arithmetic.elementwise import where
from gpugbdt.backends.cpu.helper_threads import leads, this_call
from gpugbdt.backends.cpu.intrinsics import int64, local_array, prefetch
from gpugbdt.backends.cpu.launching import is_mine, launch
from gpugbdt.backends.cpu.vectors import as_vector, bits_above, from_bits, load, load_apart, store, to_bits
from gpugbdt.backends.cpu.views import Dense, Record, aligned_zeros, read_cell
from gpugbdt.backends.cpu.walk_keys import Stored
from gpugbdt.compiling import inlined, kernel
from gpugbdt.structures.forest import Forest
from gpugbdt.structures.thresholds import are_float32_safe

WORD_ROWS, WORDS = 64, 8
TILE_ROWS = WORDS * WORD_ROWS
"""A mask fills a cache line."""

MAX_LEAVES = 2**16 // WORDS - 1
"""The most leaves that a swept tree may have, so that a uint16 says where each `reached[k]` starts."""

ADDED_ROWS = 4
"""So many rows' leaves are looked up one by one, and then added to their scores together."""

LINE_BYTES, MAX_PREFETCHED_ROW = 64, 4096
"""A cache line, and the longest row that is fetched ahead, in bytes. 128 such rows fit the second cache."""

COLUMN = np.dtype(
    [(name, np.int64) for name in ("feature", "first", "end", "is_fine", "first_side", "n_codes")], align=True
)
"""Mask `first` has its missing values, and the rest up to `end` are its thresholds' or categorical splits'.
It is *fine* if rounding its values to float32 could change their side. Only a category has codes."""

SPLIT = np.dtype(
    [
        ("above", np.uint32),
        ("missing", np.uint32),
        *((name, np.uint16) for name in ("first", "middle", "end")),
    ],
    align=True,
)
"""Where five masks start. Rows in either of the first two go right, and mask 0 is empty. The others are
`reached` at the split's first leaf, at its right child's first, and after its last."""

TREE = np.dtype([(name, np.int64) for name in ("root", "output", "first_leaf", "n_leaves")], align=True)


class Sweep(NamedTuple):
    """Some trees of a forest, arranged for sweeping."""

    columns: np.ndarray
    column_of_feature: np.ndarray
    """An unused feature has the spare column after the last. The last entry stands for further features."""
    thresholds: np.ndarray
    """The threshold of each mask."""
    rounded: np.ndarray
    """The thresholds, rounded down to float32."""
    splits: np.ndarray
    trees: np.ndarray
    nodes: np.ndarray
    """Each tree's leaves from the left, by their numbers in the forest."""
    values: np.ndarray
    """The values of those leaves. Empty if they hold vectors."""
    sides: np.ndarray | None
    """For every eight splits of a category, a byte for each code, whose bits are set for going right."""


def plan_sweep(forest: Forest, trees: range) -> Sweep:
    starts = forest.tree_starts[trees.start : trees.stop + 1]
    roots, sizes, left = starts[:-1] - starts[0], np.diff(starts), forest.left[starts[0] : starts[-1]]
    inner, leaves = np.flatnonzero(left >= 0), np.flatnonzero(left < 0)
    left = np.where(left < 0, -1, left + np.repeat(roots, sizes))
    first_leaf, n_leaves = _leaves_below(roots, left)

    records = np.empty(len(trees), TREE)
    records["root"], records["output"] = starts[:-1], forest.output_of(np.asarray(trees))
    records["first_leaf"], records["n_leaves"] = np.cumsum(n_leaves[roots]) - n_leaves[roots], n_leaves[roots]
    nodes = np.empty_like(leaves)
    nodes[(first_leaf + np.repeat(records["first_leaf"], sizes))[leaves]] = leaves + starts[0]

    own = inner + starts[0]
    features, column_of_split = np.unique(forest.feature[own], return_inverse=True)
    is_categorical = forest.category_starts[own + 1] > forest.category_starts[own]
    # A categorical split's number stands in for a threshold, and gives it a mask of its own.
    threshold_of_split = np.where(is_categorical, own, forest.threshold[own])
    columns, thresholds, mask_of_split = _lay_out_masks(features, column_of_split, threshold_of_split)
    sides = _lay_out_sides(forest, own[is_categorical], column_of_split[is_categorical], columns)
    splits = np.empty(len(inner), SPLIT)
    splits["above"] = WORDS * mask_of_split
    splits["missing"] = np.where(forest.missing_left[own], 0, WORDS * columns["first"][column_of_split])
    splits["first"], splits["middle"] = WORDS * first_leaf[inner], WORDS * first_leaf[left[inner] + 1]
    splits["end"] = WORDS * (first_leaf + n_leaves)[inner]

    of_feature = np.full(features.max(initial=0) + 2, len(features), np.uint32)
    of_feature[features] = np.arange(len(features))
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(np.float32)
        rounded = np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)
    values = np.empty(0) if forest.has_vector_leaves else forest.value[nodes]
    return Sweep(columns, of_feature, thresholds, rounded, splits, records, nodes, values, sides)


def splits_by_depth(roots: np.ndarray, left: np.ndarray) -> list[np.ndarray]:
    """The nodes that split, level by level. `left` counts across the trees, and is -1 at a leaf."""
    levels = [roots[left[roots] >= 0]]
    while len(levels[-1]):
        children = np.concatenate([left[levels[-1]], left[levels[-1]] + 1])
        levels.append(children[left[children] >= 0])
    return levels


def _leaves_below(roots: np.ndarray, left: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each node, its first leaf, counted from its tree's left, and how many leaves it has."""
    levels = splits_by_depth(roots, left)
    first, count = np.zeros(len(left), np.int64), np.ones(len(left), np.int64)
    for level in reversed(levels):
        count[level] = count[left[level]] + count[left[level] + 1]
    for level in levels:
        first[left[level]], first[left[level] + 1] = first[level], first[level] + count[left[level]]
    return first, count


def _lay_out_masks(
    features: np.ndarray, column_of_split: np.ndarray, threshold_of_split: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The columns, the threshold of each mask, and the mask of each split."""
    distinct, ranks = np.unique(threshold_of_split, return_inverse=True)
    radix, numbers = max(1, len(distinct)), np.arange(len(features) + 1)
    pairs, pair_of_split = np.unique(column_of_split * radix + ranks, return_inverse=True)
    column_of_pair, threshold_of_pair = pairs // radix, distinct[pairs % radix]
    # The empty mask comes first, and a column's missing values come before its thresholds.
    bounds = np.searchsorted(column_of_pair, numbers) + numbers + 1
    mask_of_pair = np.arange(len(pairs)) + column_of_pair + 2
    columns, thresholds = np.zeros(len(features), COLUMN), np.zeros(bounds[-1])
    columns["feature"], columns["first"], columns["end"] = features, bounds[:-1], bounds[1:]
    is_fine = ~are_float32_safe(threshold_of_pair) & (threshold_of_pair < np.inf)
    columns["is_fine"][column_of_pair[is_fine]] = True
    thresholds[mask_of_pair] = threshold_of_pair
    return columns, thresholds, mask_of_pair[pair_of_split]


def _lay_out_sides(
    forest: Forest, nodes: np.ndarray, column_of_node: np.ndarray, columns: np.ndarray
) -> np.ndarray | None:
    """The `sides` of these categorical splits. It also completes their columns."""
    tables, size = [], 0
    for number in np.unique(column_of_node):
        own = nodes[column_of_node == number]
        starts, ends = forest.category_starts[own], forest.category_starts[own + 1]
        words = forest.category_words.take(starts[:, None] + np.arange(max(ends - starts)), mode="clip")
        goes_right = np.unpackbits((~words).astype("<u4").view(np.uint8), axis=1, bitorder="little")
        tables.append(np.packbits(goes_right, axis=0, bitorder="little").ravel())
        column = columns[number]
        column["is_fine"], column["first_side"], column["n_codes"] = False, size, goes_right.shape[1]
        size += len(tables[-1])
    return np.concatenate(tables) if tables else None


def sweep_cost(sweep: Sweep, n_rows: int) -> float:
    """Roughly, in processor cycles."""
    of_row = len(sweep.columns) + len(sweep.thresholds) / 12 + len(sweep.trees)
    if sweep.sides is not None:
        of_row += np.sum((sweep.columns["end"] - sweep.columns["first"])[sweep.columns["n_codes"] > 0]) / 8
    return n_rows * of_row + -(-n_rows // TILE_ROWS) * 8 * (len(sweep.splits) + len(sweep.thresholds))


def sweep_trees(
    sweep: Sweep,
    cells: Dense,
    stored: Stored | None,
    n_rows: int,
    n_threads: int,
    scores: np.ndarray,
    leaves: np.ndarray,
) -> None:
    """Add the trees' values to `scores`, or else write each row's leaves to `leaves`."""
    n_threads = min(n_threads, -(-n_rows // WORD_ROWS))
    # Tiles are shortened until each thread has the same number.
    n_tiles = n_threads * -(-n_rows // (n_threads * TILE_ROWS))
    tile_rows = WORD_ROWS * -(-n_rows // (n_tiles * WORD_ROWS))
    masks = aligned_zeros(n_threads, WORDS * len(sweep.thresholds))
    reached = aligned_zeros(n_threads, WORDS * (sweep.trees["n_leaves"].max() + 1))
    totals = aligned_zeros(n_threads, TILE_ROWS * scores.shape[1]).view(np.float64)
    copies = aligned_zeros(n_threads, WORD_ROWS * (len(sweep.columns) + 1)).view(np.float64)
    job = sweep, sweep.sides, cells, stored, n_rows, tile_rows, masks, reached, totals, copies, scores, leaves
    launch(_sweep, n_threads, sweep_cost(sweep, n_rows), *job)


@kernel
def _sweep(
    thread: int,
    turns: np.ndarray,
    sweep: Sweep,
    sides: np.ndarray | None,
    cells: Dense,
    stored: Stored | None,
    n_rows: int,
    tile_rows: int,
    masks: np.ndarray,
    reached: np.ndarray,
    totals: np.ndarray,
    copies: np.ndarray,
    scores: np.ndarray,
    leaves: np.ndarray,
) -> None:
    """A thread has a row of each array from `masks` to `copies`. A tile's `totals` lie output by output.

    `sides` comes again on its own, so that Numba leaves out the code for categories if it is None.
    """
    if leads(turns, this_call()):
        return
    own_masks, own_reached, total, copy = masks[thread], reached[thread], totals[thread], copies[thread]
    found, addends = local_array(TILE_ROWS, np.uint16), local_array(ADDED_ROWS, np.float64)
    n_outputs = scores.shape[1] if len(scores) else 0
    for first_row in range(0, n_rows, tile_rows):
        if not is_mine(thread, turns):
            continue
        size = min(tile_rows, n_rows - first_row)
        for done in range(0, size, WORD_ROWS):
            rows = first_row + done, min(WORD_ROWS, size - done)
            _compare(sweep, sides, cells, stored, *rows, copy, own_masks, done // WORD_ROWS)
        for output in range(n_outputs):
            for row in range(size):
                total[np.uint64(output * TILE_ROWS + row)] = scores[np.uint64(first_row + row), output]
        for number in range(len(sweep.trees)):
            tree = sweep.trees[number]
            _find_leaves(
                sweep.splits, tree.first_leaf - number, tree.n_leaves, own_masks, own_reached, size, found
            )
            first, start = np.uint64(tree.first_leaf), tree.output * TILE_ROWS
            for row in range(0, size if n_outputs else 0, ADDED_ROWS):
                for lane in range(ADDED_ROWS):
                    addends[lane] = sweep.values[first + found[np.uint64(row + lane)]]
                store(total, start + row, load(total, start + row, ADDED_ROWS) + load(addends, 0, ADDED_ROWS))
            for row in range(0 if n_outputs else size):
                leaves[np.uint64(first_row + row), number] = sweep.nodes[first + found[row]] - tree.root
        for output in range(n_outputs):
            for row in range(size):
                scores[np.uint64(first_row + row), output] = total[np.uint64(output * TILE_ROWS + row)]


@inlined
def _compare(
    sweep: Sweep,
    sides: np.ndarray | None,
    cells: Dense,
    stored: Stored | None,
    first_row: int,
    size: int,
    copy: np.ndarray,
    masks: np.ndarray,
    word: int,
) -> None:
    """Write one word of every mask. Sparse rows, and too few to fill a word, are first copied."""
    is_copied, width = stored is not None or size < WORD_ROWS, len(sweep.columns) + 1
    for row in range(size if is_copied else 0):
        _copy_row(sweep, cells, stored, first_row + row, copy[row * width : (row + 1) * width])
    block = Dense(
        cells.address + first_row * cells.row_stride, cells.row_stride, cells.feature_stride, cells.item_size
    )
    if is_copied:
        block = Dense(int64(copy.ctypes.data), 8 * width, 8, 8)
    share = -(-block.row_stride // width)
    for number in range(len(sweep.columns)):
        column = sweep.columns[number]
        address = block.address + (number if is_copied else column.feature) * block.feature_stride
        if not is_copied:
            _prefetch(block, number, address, share)
        if block.item_size == 4:
            singles = load_apart(address, block.row_stride, WORD_ROWS, np.float32)
        else:
            doubles = load_apart(address, block.row_stride, WORD_ROWS, np.float64)
            if column.is_fine:
                _write_words(doubles, sweep.thresholds, column, masks, word)
                continue
            singles = as_vector(doubles, WORD_ROWS, np.float32)
        if sides is not None and column.n_codes:
            _write_category_words(singles, sides, column, masks, word)
        else:
            _write_words(singles, sweep.rounded, column, masks, word)


@inlined
def _copy_row(sweep: Sweep, cells: Dense, stored: Stored | None, row: int, copy: np.ndarray) -> None:
    for number in range(len(sweep.columns)):
        copy[number] = read_cell(cells, row, sweep.columns[number].feature) if stored is None else 0.0
    if stored is not None:
        (row_starts, features), of_feature = stored, sweep.column_of_feature
        for place in range(row_starts[row], row_starts[row + 1]):
            feature = np.uint64(min(features[np.uint64(place)], len(of_feature) - 1))
            copy[of_feature[feature]] = read_cell(cells, 0, place)


@inlined
def _prefetch(block: Dense, number: int, address: int, share: int) -> None:
    """Request a column's `share` of the cache lines that come next. A prefetch never faults."""
    next_word = WORD_ROWS * block.row_stride
    if block.row_stride < block.feature_stride:
        first, step, count = address + next_word, LINE_BYTES, block.row_stride
    elif block.row_stride <= MAX_PREFETCHED_ROW:
        first, step, count = block.address + next_word + number * share * LINE_BYTES, LINE_BYTES, share
    else:
        # The next word's rows would not fit the cache, so columns take turns to look along these.
        first, step, count = address + number % 8 * 8 * block.row_stride + 3 * LINE_BYTES, block.row_stride, 8
    # A column has no more lines than rows. With a larger share, most lines hold no column that is read.
    for line in range(count if count <= WORD_ROWS else 0):
        prefetch(first, line * step)


@inlined
def _write_words(values: Any, thresholds: np.ndarray, column: Record, masks: np.ndarray, word: int) -> None:
    masks[np.uint64(column.first * WORDS + word)] = ~to_bits(values == values)
    for mask in range(column.first + 1, column.end):
        masks[np.uint64(mask * WORDS + word)] = bits_above(values, thresholds[np.uint64(mask)])


@inlined
def _write_category_words(
    values: Any, sides: np.ndarray, column: Record, masks: np.ndarray, word: int
) -> None:
    cells, codes = local_array(WORD_ROWS, np.float32), local_array(WORD_ROWS, np.uint32)
    found, is_present = local_array(WORD_ROWS, np.uint8), to_bits(values == values)
    masks[np.uint64(column.first * WORDS + word)] = ~is_present
    store(cells, 0, values)
    for row in range(WORD_ROWS):
        codes[row] = np.int32(cells[row] if cells[row] == cells[row] else 0)
    start, first, end = column.first_side, column.first + 1, column.end
    while first < end:
        for row in range(WORD_ROWS):
            found[row] = sides[np.uint64(start + codes[row])]
        for bit in range(min(8, end - first)):
            goes_right = load(found, 0, WORD_ROWS) & (1 << bit) != 0
            masks[np.uint64((first + bit) * WORDS + word)] = to_bits(goes_right) & is_present
        start, first = start + column.n_codes, first + 8


@inlined
def _find_leaves(
    splits: np.ndarray,
    first_split: int,
    n_leaves: int,
    masks: np.ndarray,
    reached: np.ndarray,
    size: int,
    found: np.ndarray,
) -> None:
    """Write to `found` each row's leaf in one tree, whose splits come after their parents."""
    plane = as_vector(0, WORDS, np.int64)
    store(reached, 0, plane - 1)
    store(reached, n_leaves * WORDS, plane)
    for number in range(first_split, first_split + n_leaves - 1):
        split = splits[np.uint64(number)]
        goes_right = load(masks, split.above, WORDS) | load(masks, split.missing, WORDS)
        rows = load(reached, split.first, WORDS) & goes_right | load(reached, split.end, WORDS)
        store(reached, split.middle, rows)

    top = 1
    while top < n_leaves:
        top *= 2
    # `reached[bit]` is replaced by the mask of the rows whose leaf has that bit.
    bit = top >> 1
    while bit:
        leaf = bit
        while leaf < n_leaves:
            plane, leaf = plane ^ load(reached, leaf * WORDS, WORDS), leaf + 2 * bit
        store(reached, bit * WORDS, plane)
        bit >>= 1
    for word in range((size + WORD_ROWS - 1) // WORD_ROWS):
        numbers, bit = as_vector(0, WORD_ROWS, np.uint16), top >> 1
        while bit:
            numbers = numbers + numbers
            numbers = where(from_bits(reached[np.uint64(bit * WORDS + word)]), numbers + 1, numbers)
            bit >>= 1
        store(found, word * WORD_ROWS, numbers)
