"""Each column's missing values and its distinct values, or only those at its ends if they are many."""

from collections.abc import Iterable

import numpy as np

from gpugbdt.backends.cpu.helper_threads import leads, this_call
from gpugbdt.backends.cpu.intrinsics import float_bits, local_array
from gpugbdt.backends.cpu.launching import is_mine, launch
from gpugbdt.backends.cpu.vectors import count_true, load
from gpugbdt.backends.cpu.views import Dense, dense_view, read_tile
from gpugbdt.backends.interface import END_VALUES, Survey
from gpugbdt.compiling import inlined, kernel, subroutine

TILE_ROWS, MAX_TILE_FEATURES = 64, 256
"""A tile stays in the cache while its columns are read in turn, whatever the block's strides."""

EMPTY = -1
"""The bits of a NaN, which no set holds."""

GOLDEN_RATIO = 0x61C8864680B583EB


def survey(
    blocks: Iterable[np.ndarray], n_features: int, max_distinct: int, finds_ends: bool, n_threads: int
) -> Survey:
    set_bits = (2 * max_distinct + 1).bit_length()
    sets, ends = np.full((n_features, 2**set_bits), EMPTY), np.full((n_features, 2, END_VALUES), np.nan)
    sizes, has_missing = np.zeros(n_features, np.int64), np.zeros(n_features, bool)
    latest = np.full((n_features, 2), np.nan)
    width = min(MAX_TILE_FEATURES, -(-n_features // n_threads))
    for block in blocks:
        found = (sets, set_bits, sizes, latest, max_distinct, ends if finds_ends else None, has_missing)
        launch(_survey, n_threads, 2 * block.size, dense_view(block), len(block), width, *found)
    return Survey.of_sets(sets.view(np.float64), ends, sizes <= max_distinct, has_missing)


@kernel
def _survey(
    thread: int,
    turns: np.ndarray,
    block: Dense,
    n_rows: int,
    width: int,
    sets: np.ndarray,
    set_bits: int,
    sizes: np.ndarray,
    latest: np.ndarray,
    max_distinct: int,
    ends: np.ndarray | None,
    has_missing: np.ndarray,
) -> None:
    """`sets` holds an open-addressed hash set for each feature, which is at most half full.

    `latest` holds its two newest values, which settle a column of flags without hashing.
    """
    if leads(turns, this_call()):
        return
    mask, tile = (1 << set_bits) - 1, local_array(TILE_ROWS, np.float64)
    for first_feature in range(0, len(sets), width):
        if not is_mine(thread, turns):
            continue
        for first_row in range(0, n_rows, TILE_ROWS):
            for feature in range(first_feature, min(first_feature + width, len(sets))):
                known, size, is_missing = sets[feature], sizes[feature], has_missing[feature]
                if size > max_distinct and is_missing and ends is None:
                    continue
                values = tile[: min(TILE_ROWS, n_rows - first_row)]
                read_tile(block, first_row, feature, values)
                if size <= 2 and _count_others(values, latest[feature, 0], latest[feature, 1]) == 0:
                    continue
                for row in range(len(values)):
                    is_missing |= values[row] != values[row]
                for row in range(len(values) if size <= max_distinct else 0):
                    value = values[row]
                    if value == value and size <= max_distinct:
                        bits = float_bits(value + 0.0)
                        place = ((bits ^ (bits >> 32)) * GOLDEN_RATIO >> (64 - set_bits)) & mask
                        while known[place] != bits:
                            if known[place] == EMPTY:
                                known[place] = bits
                                latest[feature, size & 1] = value
                                size += 1
                                if ends is not None:
                                    _offer(ends[feature, 0], value)
                                    _offer(ends[feature, 1], -value)
                            else:
                                place = (place + 1) & mask
                if ends is not None and size > max_distinct:
                    _keep_lowest(ends[feature, 0], values, 1.0)
                    _keep_lowest(ends[feature, 1], values, -1.0)
                if size != sizes[feature] or is_missing != has_missing[feature]:
                    sizes[feature], has_missing[feature] = size, is_missing


@inlined
def _count_others(values: np.ndarray, first: float, second: float) -> int:
    n_others = 0
    for row in range(len(values)):
        n_others += (values[row] != first) & (values[row] != second)
    return n_others


@subroutine
def _keep_lowest(lowest: np.ndarray, values: np.ndarray, sign: float) -> None:
    """Offer a tile's values, times `sign`, to `lowest`. The first loop vectorises, and settles most tiles."""
    first, last, n_contenders = lowest[0], lowest[END_VALUES - 1], 0
    for row in range(len(values)):
        n_contenders += _contends(sign * values[row], first, last)
    # Counting again spares a branch that could not be guessed in a column of small counts.
    n_new = 0
    for row in range(len(values) if n_contenders else 0):
        n_new += _contends(sign * values[row], first, last) & _lacks(lowest, sign * values[row])
    # A sorted column then offers its lowest values first.
    is_falling = sign * values[0] > sign * values[len(values) - 1]
    for row in range(len(values) if n_new else 0):
        value = sign * values[np.uint64(len(values) - 1 - row if is_falling else row)]
        if _contends(value, first, lowest[END_VALUES - 1]) and _lacks(lowest, value):
            _offer(lowest, value)


@inlined
def _lacks(lowest: np.ndarray, value: float) -> bool:
    return count_true(load(lowest, 0, END_VALUES) == value) == 0


@inlined
def _contends(value: float, first: float, last: float) -> bool:
    """Whether a value may be new among the lowest. Testing `first` spares the columns that are mostly 0."""
    return (not value >= last) & (value != first) & (value == value)


@inlined
def _offer(lowest: np.ndarray, value: float) -> None:
    """Insert a new value, if it is low enough, into `lowest`, which ascends and has NaN in empty places."""
    for place in range(END_VALUES):
        if not lowest[place] <= value:
            lowest[place], value = value, lowest[place]
