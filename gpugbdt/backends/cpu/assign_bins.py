"""Raw values to bins."""

from collections.abc import Iterable

import numpy as np

from gpugbdt.backends.cpu.intrinsics import local_array
from gpugbdt.backends.cpu.tasks import is_mine, launch
from gpugbdt.backends.cpu.views import Dense, dense_view, frozen, read_cell, structs
from gpugbdt.compiling import inlined, kernel
from gpugbdt.data.bins import FEATURE_FIELDS, NARROW, BinnedTable

TILE_ROWS = 128
TASK_ROWS = 8 * TILE_ROWS


def assign_bins(blocks: Iterable[np.ndarray], table: BinnedTable, n_threads: int) -> None:
    features, edges = structs(table.features.integers, FEATURE_FIELDS.integers), frozen(table.bins.edges)
    stored, first = (table.rows, table.columns, table.wide_columns), 0
    for block in blocks:
        source = (dense_view(block), len(block), first)
        launch(_assign_bins, n_threads, 10 * block.size, *source, features, edges, *stored)
        first += len(block)


@kernel
def _assign_bins(
    thread: int,
    turns: np.ndarray,
    block: Dense,
    n_rows: int,
    first_row: int,
    features: np.ndarray,
    edges: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    wide_columns: np.ndarray,
) -> None:
    values, bins = local_array(TILE_ROWS, np.float64), local_array(TILE_ROWS, np.int64)
    for task in range(0, n_rows, TASK_ROWS):
        if not is_mine(thread, turns):
            continue
        for tile in range(task, min(task + TASK_ROWS, n_rows), TILE_ROWS):
            size, first = min(TILE_ROWS, n_rows - tile), first_row + tile
            for number in range(len(features)):
                feature = features[number]
                for row in range(size):
                    values[row] = read_cell(block, tile + row, number)
                _search(edges[feature.first_edge :], feature.value_bins, values, size, bins)
                if feature.storage == NARROW:
                    column, across = columns[feature.place, first:], rows[first:, feature.place]
                    for row in range(size):
                        column[row] = across[row] = bins[row]
                else:
                    wide_column = wide_columns[feature.place, first:]
                    for row in range(size):
                        wide_column[row] = bins[row]


@inlined
def _search(edges: np.ndarray, n_edges: int, values: np.ndarray, size: int, bins: np.ndarray) -> None:
    """Binary searches in step with each other, so that none waits for its own loads or branches."""
    for row in range(size):
        bins[row] = 0
    span = n_edges
    while span > 1:
        half = span >> 1
        for row in range(size):
            bins[row] += half * (edges[np.uint64(bins[row] + half - 1)] < values[row])
        span -= half
    for row in range(size):
        bins[row] = bins[row] if values[row] == values[row] else n_edges
