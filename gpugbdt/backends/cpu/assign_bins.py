"""Raw values to bins."""

from collections.abc import Iterable

import numpy as np

from gpugbdt.backends.cpu.intrinsics import local_array
from gpugbdt.backends.cpu.tasks import is_mine, launch
from gpugbdt.backends.cpu.team import leads, this_call
from gpugbdt.backends.cpu.views import Dense, dense_view, read_cell, structs
from gpugbdt.compiling import inlined, kernel
from gpugbdt.data.bins import FEATURE_FIELDS, NARROW, BinnedTable, Bins

LANES = 8
TILE_ROWS = 16 * LANES
TASK_ROWS = 8 * TILE_ROWS


def assign_bins(blocks: Iterable[np.ndarray], table: BinnedTable, n_threads: int) -> None:
    features, edges = structs(table.features.integers, FEATURE_FIELDS.integers), _padded_edges(table.bins)
    stored, first = (table.columns, table.wide_columns), 0
    for block in blocks:
        source = (dense_view(block), len(block), first)
        launch(_assign_bins, n_threads, 10 * block.size, *source, features, *edges, *stored)
        first += len(block)


def _padded_edges(bins: Bins) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each feature's edges, padded to a power of two with +inf; where they start; and that exponent."""
    bits = np.frexp(bins.value_bins - 1)[1].astype(np.int64)
    starts = np.cumsum(1 << bits) - (1 << bits)
    padded = np.full(np.sum(1 << bits), np.inf)
    padded[np.repeat(starts - bins.first_edge, bins.value_bins) + np.arange(len(bins.edges))] = bins.edges
    return padded, starts, bits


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
    bits: np.ndarray,
    columns: np.ndarray,
    wide_columns: np.ndarray,
) -> None:
    if leads(turns, this_call()):
        return
    values, bins = local_array(TILE_ROWS, np.float64), local_array(TILE_ROWS, np.int64)
    values[:] = 0.0
    for task in range(0, n_rows, TASK_ROWS):
        if not is_mine(thread, turns):
            continue
        for tile in range(task, min(task + TASK_ROWS, n_rows), TILE_ROWS):
            size, first = min(TILE_ROWS, n_rows - tile), first_row + tile
            for number in range(len(features)):
                feature = features[number]
                for row in range(size):
                    values[row] = read_cell(block, tile + row, number)
                _search(edges[starts[number] :], feature.value_bins, bits[number], values, size, bins)
                if feature.storage == NARROW:
                    column = columns[feature.place, first:]
                    for row in range(size):
                        column[row] = bins[row]
                else:
                    wide_column = wide_columns[feature.place, first:]
                    for row in range(size):
                        wide_column[row] = bins[row]


@inlined
def _search(
    edges: np.ndarray, n_edges: int, n_bits: int, values: np.ndarray, size: int, bins: np.ndarray
) -> None:
    """Several binary searches in step, so that none waits for its own loads or branches."""
    found = local_array(LANES, np.int64)
    for first in range(0, size, LANES):
        for lane in range(LANES):
            found[lane] = 0
        for bit in range(n_bits - 1, -1, -1):
            probed = edges[(1 << bit) - 1 :]
            for lane in range(LANES):
                found[lane] += (probed[np.uint64(found[lane])] < values[np.uint64(first + lane)]) << bit
        for lane in range(LANES):
            row = np.uint64(first + lane)
            bins[row] = found[lane] if values[row] == values[row] else n_edges
