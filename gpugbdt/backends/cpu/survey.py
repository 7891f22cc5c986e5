"""Each column's gaps, and its distinct values while they are few."""

from collections.abc import Iterable

import numpy as np

from gpugbdt.backends.cpu.helper_threads import leads, this_call
from gpugbdt.backends.cpu.intrinsics import float_bits, local_array
from gpugbdt.backends.cpu.launching import is_mine, launch
from gpugbdt.backends.cpu.views import Dense, dense_view, read_tile
from gpugbdt.compiling import kernel

TILE_ROWS, MAX_TILE_FEATURES = 64, 256
"""A tile stays in the cache while its columns are read in turn, whatever the block's strides."""

EMPTY = -1
"""The bits of a NaN, which no set holds."""

GOLDEN_RATIO = 0x61C8864680B583EB


def survey(
    blocks: Iterable[np.ndarray], n_features: int, max_distinct: int, n_threads: int
) -> tuple[list[np.ndarray | None], np.ndarray]:
    set_bits = (2 * max_distinct + 1).bit_length()
    sets = np.full((n_features, 2**set_bits), EMPTY)
    sizes, has_missing = np.zeros(n_features, np.int64), np.zeros(n_features, bool)
    width = min(MAX_TILE_FEATURES, -(-n_features // n_threads))
    for block in blocks:
        found = (sets, set_bits, sizes, max_distinct, has_missing)
        launch(_survey, n_threads, 2 * block.size, dense_view(block), len(block), width, *found)
    return [
        np.sort(bits[bits != EMPTY].view(np.float64)) if size <= max_distinct else None
        for bits, size in zip(sets, sizes, strict=True)
    ], has_missing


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
    max_distinct: int,
    has_missing: np.ndarray,
) -> None:
    """`sets` holds an open-addressed hash set for each feature, which is at most half full."""
    if leads(turns, this_call()):
        return
    mask, tile = (1 << set_bits) - 1, local_array(TILE_ROWS, np.float64)
    for first_feature in range(0, len(sets), width):
        if not is_mine(thread, turns):
            continue
        for first_row in range(0, n_rows, TILE_ROWS):
            for feature in range(first_feature, min(first_feature + width, len(sets))):
                known, size, is_missing = sets[feature], sizes[feature], has_missing[feature]
                if size > max_distinct and is_missing:
                    continue
                values = tile[: min(TILE_ROWS, n_rows - first_row)]
                read_tile(block, first_row, feature, values)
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
                                size += 1
                            else:
                                place = (place + 1) & mask
                if size != sizes[feature] or is_missing != has_missing[feature]:
                    sizes[feature], has_missing[feature] = size, is_missing
