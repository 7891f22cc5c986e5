"""The bins as histograms read them: a second copy, by row, in the bands of `cell_layout`."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from gpugbdt.backends.cpu.cell_layout import LANES, arrange, choose_storage
from gpugbdt.backends.cpu.helper_threads import leads, this_call
from gpugbdt.backends.cpu.intrinsics import trailing_zeros
from gpugbdt.backends.cpu.launching import is_mine, launch
from gpugbdt.backends.cpu.vectors import load, to_bits
from gpugbdt.backends.cpu.views import Sparse, aligned_zeros, sparse_view
from gpugbdt.compiling import inlined, kernel
from gpugbdt.structures.bins import SPARSE, UINT8, UINT16, BinnedTable
from gpugbdt.workers.reducer import Reducer

PIECE_ROWS = 4096
TILE_ROWS = 256
WORD_ROWS = 64


class RowBands(NamedTuple):
    features: np.ndarray
    """(groups, lanes)."""
    groups: np.ndarray
    bands: np.ndarray
    dense: np.ndarray
    """uint8. The bins of each uint8 or uint16 band, as (rows, row bytes)."""
    row_starts: np.ndarray
    """int64. Where each row of each sparse band starts in `sparse_cells`."""
    sparse_cells: np.ndarray
    """uint32, counted within the band's sums."""


_kept: WeakKeyDictionary[BinnedTable, RowBands] = WeakKeyDictionary()


def row_bands(table: BinnedTable, reducer: Reducer, n_threads: int) -> RowBands:
    """Shared by every fit on the table. Histograms are laid out alike on every worker."""
    if table not in _kept:
        # Any choice gives the same sums, so all workers take that of the one with the most rows.
        choices = reducer.gather((table.shape[0], choose_storage(table)))
        _, (storage, zero_bins, row_cells) = max(choices, key=lambda own: own[0])
        features, groups, bands = arrange(table, storage, zero_bins, row_cells)
        _kept[table] = _fill(table, features, groups, bands, n_threads)
    return _kept[table]


def _fill(
    table: BinnedTable, features: np.ndarray, groups: np.ndarray, bands: np.ndarray, n_threads: int
) -> RowBands:
    n_rows, is_sparse = table.shape[0], bands["storage"] == SPARSE
    sizes = -(-bands["row_bytes"] * n_rows // 64) * 64
    bands["start"] = np.where(is_sparse, (np.cumsum(is_sparse) - 1) * n_rows, np.cumsum(sizes) - sizes)
    dense = aligned_zeros(sizes.sum() // 8).view(np.uint8)
    row_starts = np.zeros(is_sparse.sum() * n_rows + 1, np.int64)
    result = RowBands(features, groups, bands, dense, row_starts, np.empty(0, np.uint32))
    for storage, columns in ((UINT8, table.columns), (UINT16, table.uint16_columns)):
        if storage in bands["storage"]:
            launch(
                _transpose,
                n_threads,
                columns.size,
                storage,
                columns,
                dense.view(columns.dtype),
                features,
                bands,
            )
    if is_sparse.any():
        places = np.flatnonzero(features["bins"] * is_sparse[features["band"]])
        places = places[np.argsort(features["number"].flat[places])]
        source = (n_rows, table.columns, sparse_view(table.sparse, np.uint16), places)
        cost = 4 * (n_rows * len(places) if table.sparse is None else len(table.sparse.values))
        launch(_list_cells, n_threads, cost, *source, result)
        result = result._replace(sparse_cells=np.empty(row_starts.sum(), np.uint32))
        # Each row's count becomes its start, one place late. Writing its cells moves that to its end.
        row_starts[1:] = np.cumsum(row_starts[:-1])
        launch(_list_cells, n_threads, cost, *source, result)
    return result


@kernel
def _transpose(
    thread: int,
    turns: np.ndarray,
    storage: int,
    columns: np.ndarray,
    dense: np.ndarray,
    features: np.ndarray,
    bands: np.ndarray,
) -> None:
    """`dense` is viewed in the type of the columns."""
    if leads(turns, this_call()):
        return
    for band in bands:
        for piece in range(0, columns.shape[1] if band.storage == storage else 0, PIECE_ROWS):
            if not is_mine(thread, turns):
                continue
            stride = band.row_bytes // dense.itemsize
            for first in range(piece, min(piece + PIECE_ROWS, columns.shape[1]), TILE_ROWS):
                for place in range(band.first_group * LANES, band.end_group * LANES):
                    feature = features[place // LANES, place % LANES]
                    column = columns[feature.place, first : first + TILE_ROWS * (feature.bins > 0)]
                    across = dense[(band.start + feature.byte) // dense.itemsize + first * stride :]
                    for row in range(len(column)):
                        across[np.uint64(row * stride)] = column[row]


@kernel
def _list_cells(
    thread: int,
    turns: np.ndarray,
    n_rows: int,
    columns: np.ndarray,
    sparse: Sparse | None,
    places: np.ndarray,
    rows: RowBands,
) -> None:
    """Count each row's cells, or write them if there is room. `places` are those of the sparse features."""
    if leads(turns, this_call()):
        return
    for first in range(0, n_rows, PIECE_ROWS):
        if not is_mine(thread, turns):
            continue
        last = min(first + PIECE_ROWS, n_rows)
        if sparse is None:
            for place in places:
                feature = rows.features[place // LANES, place % LANES]
                column = columns[feature.place, first:last]
                whole = len(column) - len(column) % WORD_ROWS
                for word in range(0, whole, WORD_ROWS):
                    listed = to_bits(load(column, word, WORD_ROWS) != feature.zero_bin)
                    while listed:
                        row = word + trailing_zeros(listed)
                        _list_cell(rows, place, first + row, column[row])
                        listed &= listed - 1
                for row in range(whole, len(column)):
                    if column[row] != feature.zero_bin:
                        _list_cell(rows, place, first + row, column[row])
        else:
            for row in range(first, last):
                for stored in range(sparse.row_starts[row], sparse.row_starts[row + 1]):
                    _list_cell(rows, places[sparse.features[stored]], row, sparse.values[stored])


@inlined
def _list_cell(rows: RowBands, place: int, row: int, row_bin: int) -> None:
    feature = rows.features[place // LANES, place % LANES]
    end = rows.bands[feature.band].start + row + 1
    if len(rows.sparse_cells):
        rows.sparse_cells[rows.row_starts[end]] = feature.sums_cell + row_bin * feature.width
    rows.row_starts[end] += 1
