"""Raw values to bins."""

from collections.abc import Iterable

import numpy as np

from gpugbdt.backends.cpu.helper_threads import leads, this_call
from gpugbdt.backends.cpu.intrinsics import local_array
from gpugbdt.backends.cpu.launching import is_mine, launch
from gpugbdt.backends.cpu.vectors import count_true, load
from gpugbdt.backends.cpu.views import Dense, dense_view, read_tile, structs
from gpugbdt.compiling import kernel
from gpugbdt.structures.bins import FEATURE_FIELDS, UINT8, BinnedTable, Bins

FANOUT, MAX_LEVELS = 16, 4
"""One comparison places a value among this many edges, and this many reach any bin."""

TILE_ROWS = 128
PIECE_ROWS = 8 * TILE_ROWS


def assign_bins(blocks: Iterable[np.ndarray], table: BinnedTable, n_threads: int) -> None:
    features, edges = structs(table.features.integers, FEATURE_FIELDS.integers), _edge_levels(table.bins)
    stored, first = (table.columns, table.uint16_columns), 0
    for block in blocks:
        source = (dense_view(block), len(block), first)
        launch(_assign_bins, n_threads, 6 * block.size, *source, features, *edges, *stored)
        first += len(block)


def _edge_levels(bins: Bins) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Every edge, every 16th, and so on; where each feature's levels start; and how many it has.

    A level is padded with the last edge, which is +inf.
    """
    strides, counts = FANOUT ** np.arange(MAX_LEVELS), bins.value_bins[:, None]
    sizes = -(-counts // (strides * FANOUT)) * FANOUT * ((counts > strides) | (strides == 1))
    starts = np.cumsum(sizes) - sizes.ravel()
    feature, level = np.divmod(np.repeat(np.arange(sizes.size), sizes.ravel()), MAX_LEVELS)
    edge = (np.arange(len(level)) - np.repeat(starts, sizes.ravel()) + 1) * strides[level]
    edges = bins.edges[bins.first_edge[feature] + np.minimum(edge, bins.value_bins[feature]) - 1]
    return edges, starts.reshape(sizes.shape), np.count_nonzero(sizes, axis=1)


@kernel
def _assign_bins(
    thread: int,
    turns: np.ndarray,
    block: Dense,
    n_rows: int,
    first_row: int,
    features: np.ndarray,
    edges: np.ndarray,
    starts: np.ndarray,
    n_levels: np.ndarray,
    columns: np.ndarray,
    uint16_columns: np.ndarray,
) -> None:
    if leads(turns, this_call()):
        return
    values, bins = local_array(TILE_ROWS, np.float64), local_array(TILE_ROWS, np.int64)
    for piece in range(0, n_rows, PIECE_ROWS):
        if not is_mine(thread, turns):
            continue
        for tile in range(piece, min(piece + PIECE_ROWS, n_rows), TILE_ROWS):
            size, first = min(TILE_ROWS, n_rows - tile), first_row + tile
            for number in range(len(features)):
                feature = features[number]
                read_tile(block, tile, number, values[:size])
                # Two bins need no search.
                only_edge = edges[starts[number, 0]] if feature.value_bins <= 2 else np.inf
                for row in range(size):
                    bins[row] = values[row] > only_edge
                for level in range(n_levels[number] - 1 if feature.value_bins > 2 else -1, -1, -1):
                    own = edges[starts[number, level] :]
                    for row in range(size):
                        bins[row] = bins[row] * FANOUT + count_true(
                            load(own, bins[row] * FANOUT, FANOUT) < values[row]
                        )
                missing_bin = feature.value_bins
                for row in range(size):
                    bins[row] = bins[row] if values[row] == values[row] else missing_bin
                if feature.storage == UINT8:
                    column = columns[feature.place, first:]
                    for row in range(size):
                        column[row] = bins[row]
                else:
                    uint16_column = uint16_columns[feature.place, first:]
                    for row in range(size):
                        uint16_column[row] = bins[row]
