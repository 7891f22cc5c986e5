"""Raw rows as the keys that a walk compares.

Each feature that the forest uses has a pair of keys, which order like its value, or are a level's code
plus 1. A missing value is highest in the even key and lowest in the odd one. Spare pairs come first, then
numeric features, then categories. Leaves read a spare key, and what no split reads is written to one.
"""

from typing import NamedTuple

import numpy as np

from gpugbdt.backends.cpu.intrinsics import float_bits, int64, local_array, prefetch
from gpugbdt.backends.cpu.views import Dense, read_cell
from gpugbdt.compiling import inlined
from gpugbdt.structures.forest import Forest

LOWEST, HIGHEST, SIGN_BIT = 0, -1, -(2**63)
"""Keys are held as int64 and compared as uint64, which adds the outcome in one instruction."""

GATHERED = 16
"""So many cells of a row are gathered, and then made keys in a loop of their own, which vectorises."""

PREFETCHED_PAIRS = 64
"""With no more pairs than this, waiting for a row's cells costs less than asking ahead for them."""

LINE_CELLS = 8
"""The cells of a cache line, at the least."""

Stored = tuple[np.ndarray, np.ndarray]
"""The row starts and features of a sparse block. Its values then come as a dense block of one row."""


class KeyLayout(NamedTuple):
    features: np.ndarray
    """The feature of each pair. The spare pairs bring them to a multiple of `GATHERED`."""
    of_feature: np.ndarray
    """The index of its even key, or 0 if it is unused. The last entry stands for all further features."""
    n_numeric: int
    """The keys before the first category's."""


def lay_out_keys(forest: Forest, is_categorical: np.ndarray) -> tuple[KeyLayout, np.ndarray]:
    """The layout of a row's keys, and the index of the key that each node reads."""
    kinds = np.where(forest.left >= 0, is_categorical.astype(np.int64) << 32 | forest.feature, -1)
    used, pair_of_node = np.unique(kinds, return_inverse=True)
    padding = -len(used) % GATHERED
    used = np.pad(used, (padding, 0), constant_values=-1)
    features = np.maximum(used, 0) & 0xFFFFFFFF
    of_feature = np.zeros(features.max() + 2, np.uint32)
    of_feature[features[used >= 0]] = 2 * np.flatnonzero(used >= 0)
    layout = KeyLayout(features, of_feature, 2 * int(np.sum(used < 2**32)))
    return layout, 2 * (padding + pair_of_node) + forest.missing_left


@inlined
def ordered(bits: int) -> int:
    """From a float's bits, a key that orders as the float does."""
    return bits ^ ((bits >> 63) | SIGN_BIT)


@inlined
def _keys(value: float, is_level: bool) -> tuple[int, int]:
    key = int64(value) + 1 if is_level else ordered(float_bits(value + 0.0))
    return key if value == value else HIGHEST, key if value == value else LOWEST


@inlined
def fill_row(layout: KeyLayout, cells: Dense, stored: Stored | None, row: int, keys: np.ndarray) -> None:
    if stored is not None:
        for index in range(len(keys)):
            keys[index] = _keys(0.0, index >= layout.n_numeric)[0]
        _scatter(layout, cells, stored, row, keys)
        return
    values = local_array(GATHERED, np.float64)
    for first in range(0, len(layout.features), GATHERED):
        for pair in range(GATHERED):
            values[pair] = read_cell(cells, row, layout.features[np.uint64(first + pair)])
        for pair in range(GATHERED):
            index = 2 * (first + pair)
            keys[np.uint64(index)], keys[np.uint64(index + 1)] = _keys(
                values[pair], index >= layout.n_numeric
            )


@inlined
def _scatter(layout: KeyLayout, cells: Dense, stored: Stored, row: int, keys: np.ndarray) -> None:
    row_starts, features = stored
    for place in range(row_starts[row], row_starts[row + 1]):
        index = layout.of_feature[np.uint64(min(features[np.uint64(place)], len(layout.of_feature) - 1))]
        keys[index], keys[index + np.uint32(1)] = _keys(read_cell(cells, 0, place), index >= layout.n_numeric)


@inlined
def prefetch_rows(
    layout: KeyLayout, cells: Dense, first_row: int, n_rows: int, part: int, n_parts: int
) -> None:
    """Request one part of the next tile's cells. They may lie beyond the block, as a prefetch never faults.

    Rows take turns at the features, which reaches nearly every cache line in either order of memory.
    """
    features = layout.features
    if len(features) <= PREFETCHED_PAIRS:
        return
    first_pair, end_pair = len(features) * part // n_parts, len(features) * (part + 1) // n_parts
    # Half a line apart, since unused features lie between the used ones.
    step = LINE_CELLS if cells.item_size == 4 else LINE_CELLS // 2
    for row in range(first_row, first_row + n_rows):
        start = cells.address + row * cells.row_stride
        for pair in range(first_pair + (row & (step - 1)), end_pair, step):
            prefetch(start, features[np.uint64(pair)] * cells.feature_stride)
