"""The bins as histograms read them: a second copy, by row, in blocks of features.

Eight features form a group, whose cells lie in a histogram by bin and then by lane, so that one vector
holds the same bin of all of them. A few groups form a block, whose sums a thread keeps near its core.
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from gpugbdt.backends.cpu.tasks import is_mine, launch
from gpugbdt.backends.cpu.team import leads, this_call
from gpugbdt.backends.cpu.views import Sparse, aligned_zeros, sparse_view
from gpugbdt.compiling import inlined, kernel
from gpugbdt.data.bins import MAX_NARROW_BINS, NARROW, SPARSE, WIDE, BinnedTable
from gpugbdt.reduce import Reducer

LANES = 8
GROUP_CELLS = LANES * MAX_NARROW_BINS

BLOCK_GROUPS = 4
"""Narrower blocks would read the rows too often, and the sums of wider ones would leave the cache."""

MAX_LISTED_SHARE = 0.25
"""A narrow feature is stored as sparse if no more of its rows than this lie outside its commonest bin."""

LISTED_CELL_COST, LISTED_ROW_COST = 3, 32
"""To sum a sparse cell, and to start a row of a sparse block, where summing a narrow cell costs 1."""

SAMPLED_ROWS = 511
TASK_ROWS = 4096
TILE_ROWS = 256


def _struct(*names: str) -> np.dtype:
    return np.dtype([(name, np.int64) for name in names], align=True)


FEATURE = _struct(
    "number", "value_bins", "bins", "categorical", "place", "zero_bin", "block", "sums_cell", "width"
)
"""`zero_bin` holds the cells that a sparse block leaves out. A lane without a feature has no bins."""

GROUP = _struct("width", "bins", "cell", "sums_cell", "size")
"""Bin b of lane l is cell `cell + b * width + l` of a histogram, and likewise from `sums_cell` in a block."""

BLOCK = _struct("storage", "first_group", "end_group", "n_features", "row_bytes", "start")
"""`start` is the place of a narrow block in `narrow`, or of a sparse one in `row_starts`."""


class RowBlocks(NamedTuple):
    features: np.ndarray
    """(groups, lanes)."""
    groups: np.ndarray
    blocks: np.ndarray
    narrow: np.ndarray
    """uint8. Each narrow block's bins, as (rows, row bytes)."""
    wide_columns: np.ndarray
    """The table's own, which wide blocks read."""
    row_starts: np.ndarray
    """int64. Where each row of each sparse block starts in `sparse_cells`."""
    sparse_cells: np.ndarray
    """uint32, counted within the block's sums."""


_kept: WeakKeyDictionary[BinnedTable, RowBlocks] = WeakKeyDictionary()


def row_blocks(table: BinnedTable, reducer: Reducer, n_threads: int) -> RowBlocks:
    """Shared by every fit on the table. Histograms are laid out alike on every worker."""
    if table not in _kept:
        # Any choice gives the same sums, so all workers take that of the one with the most rows.
        choices = reducer.gather((table.shape[0], _choose_storage(table)))
        _kept[table] = _fill(table, *_arrange(table, *max(choices, key=lambda own: own[0])[1]), n_threads)
    return _kept[table]


def _choose_storage(table: BinnedTable) -> tuple[np.ndarray, np.ndarray, float]:
    """Each feature's storage and zero bin, and the sparse cells of a typical row."""
    storage, zero_bins = table.features["storage"].copy(), table.features["zero_bin"].copy()
    n_rows = table.shape[0]
    if table.sparse is not None or n_rows == 0:
        return storage, zero_bins, 0.0 if table.sparse is None else len(table.sparse.values) / max(n_rows, 1)
    narrow = np.flatnonzero(storage == NARROW)
    rows = np.sort(np.random.default_rng(0).integers(n_rows, size=SAMPLED_ROWS))
    sample = np.sort(table.columns.take(rows, axis=1), kind="stable")[table.features["place"][narrow]]
    # A bin with more than half of the rows is the median's.
    common = sample[:, SAMPLED_ROWS // 2]
    shares = np.mean(sample != common[:, None], axis=1)
    is_listed = shares <= MAX_LISTED_SHARE
    if np.sum(1 - LISTED_CELL_COST * shares[is_listed]) > LISTED_ROW_COST:
        storage[narrow[is_listed]], zero_bins[narrow] = SPARSE, common
    return storage, zero_bins, float(shares[is_listed].sum())


def _arrange(
    table: BinnedTable, storage: np.ndarray, zero_bins: np.ndarray, row_cells: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    described, bins = table.features, table.features["bins"]
    # A column of very many levels would pad seven others to its length.
    is_alone = (described["categorical"] != 0) & (bins > MAX_NARROW_BINS)
    # A group is as slow as its longest feature, and is searched twice if one has gaps or is categorical.
    length = np.frexp(bins - 1)[1]
    order = np.lexsort(
        (-bins, bins > described["value_bins"], -length, described["categorical"], is_alone, storage)
    )
    kinds = 2 * storage[order] + is_alone[order]
    lane = np.where(is_alone[order], 0, (np.arange(len(order)) - np.searchsorted(kinds, kinds)) % LANES)
    group = np.cumsum(lane == 0) - 1

    features, groups = np.zeros((group[-1] + 1, LANES), FEATURE), np.zeros(group[-1] + 1, GROUP)
    features["number"][group, lane], features["zero_bin"][group, lane] = order, zero_bins[order]
    for name in ("value_bins", "bins", "categorical", "place"):
        features[name][group, lane] = described[name][order]
    groups["width"] = np.where(is_alone[order[lane == 0]], 1, LANES)
    groups["bins"] = features["bins"].max(axis=1)
    groups["size"] = -(-groups["width"] * groups["bins"] // LANES) * LANES
    groups["cell"] = np.cumsum(groups["size"]) - groups["size"]

    stored = storage[order[lane == 0]]
    spans = np.where(stored == NARROW, GROUP_CELLS, groups["size"])
    most_blocks = {
        NARROW: np.inf,
        WIDE: np.inf,
        SPARSE: max(1, row_cells * LISTED_CELL_COST // LISTED_ROW_COST),
    }
    firsts = np.concatenate(
        [
            _block_firsts(np.flatnonzero(stored == kind), spans, most_blocks[kind])
            for kind in np.unique(stored)
        ]
    )
    blocks = np.zeros(len(firsts), BLOCK)
    blocks["storage"], blocks["first_group"] = stored[firsts], firsts
    blocks["end_group"] = np.append(firsts[1:], len(groups))
    blocks["n_features"] = np.add.reduceat(np.sum(features["bins"] > 0, axis=1), firsts)
    block, offsets = np.repeat(np.arange(len(firsts)), blocks["end_group"] - firsts), np.cumsum(spans) - spans
    groups["sums_cell"] = offsets - offsets[firsts[block]]
    features["block"], features["sums_cell"] = block[:, None], groups["sums_cell"][:, None] + np.arange(LANES)
    features["width"] = groups["width"][:, None]
    return features, groups, blocks


def _block_firsts(members: np.ndarray, spans: np.ndarray, most_blocks: float) -> np.ndarray:
    """The first groups of blocks of about equal cells, among neighbouring groups."""
    total, offsets = spans[members].sum(), np.cumsum(spans[members]) - spans[members]
    n_blocks = int(min(most_blocks, -(-total // (BLOCK_GROUPS * GROUP_CELLS))))
    return members[np.unique(offsets * n_blocks // total, return_index=True)[1]]


def _fill(
    table: BinnedTable, features: np.ndarray, groups: np.ndarray, blocks: np.ndarray, n_threads: int
) -> RowBlocks:
    n_rows, is_narrow, is_sparse = table.shape[0], blocks["storage"] == NARROW, blocks["storage"] == SPARSE
    # A power of two, so that no row straddles two cache lines.
    blocks["row_bytes"] = is_narrow << np.frexp(np.maximum(blocks["n_features"], 4) - 1)[1].astype(np.int64)
    sizes = -(-blocks["row_bytes"] * n_rows // 64) * 64
    blocks["start"] = np.where(is_narrow, np.cumsum(sizes) - sizes, (np.cumsum(is_sparse) - 1) * n_rows)
    narrow = aligned_zeros(sizes.sum() // 8).view(np.uint8)
    row_starts = np.zeros(is_sparse.sum() * n_rows + 1, np.int64)
    result = RowBlocks(
        features, groups, blocks, narrow, table.wide_columns, row_starts, np.empty(0, np.uint32)
    )
    if is_narrow.any():
        launch(_transpose, n_threads, narrow.size, table.columns, result)
    if is_sparse.any():
        places = np.flatnonzero(features["bins"] * is_sparse[features["block"]])
        places = places[np.argsort(features["number"].flat[places])]
        source = (n_rows, table.columns, sparse_view(table.sparse, np.uint16), places)
        cost = 4 * (n_rows * len(places) if table.sparse is None else len(table.sparse.values))
        launch(_list_cells, n_threads, cost, *source, result)
        # Each row's count becomes its start, one place late. Writing its cells moves that to its end.
        result = result._replace(sparse_cells=np.empty(row_starts.sum(), np.uint32))
        row_starts[1:] = np.cumsum(row_starts[:-1])
        launch(_list_cells, n_threads, cost, *source, result)
    return result


@kernel
def _transpose(thread: int, turns: np.ndarray, columns: np.ndarray, rows: RowBlocks) -> None:
    if leads(turns, this_call()):
        return
    for block in rows.blocks:
        for task in range(0, columns.shape[1] if block.storage == NARROW else 0, TASK_ROWS):
            if not is_mine(thread, turns):
                continue
            for first in range(task, min(task + TASK_ROWS, columns.shape[1]), TILE_ROWS):
                for member in range(block.n_features):
                    feature = rows.features[block.first_group + member // LANES, member % LANES]
                    column = columns[feature.place, first : first + TILE_ROWS]
                    across = rows.narrow[block.start + first * block.row_bytes + member :]
                    for row in range(len(column)):
                        across[np.uint64(row * block.row_bytes)] = column[row]


@kernel
def _list_cells(
    thread: int,
    turns: np.ndarray,
    n_rows: int,
    columns: np.ndarray,
    sparse: Sparse | None,
    places: np.ndarray,
    rows: RowBlocks,
) -> None:
    """Count each row's cells, or write them if there is room. `places` are those of the sparse features."""
    if leads(turns, this_call()):
        return
    for first in range(0, n_rows, TASK_ROWS):
        if not is_mine(thread, turns):
            continue
        last = min(first + TASK_ROWS, n_rows)
        if sparse is None:
            for place in places:
                feature = rows.features[place // LANES, place % LANES]
                column = columns[feature.place, first:last]
                for row in range(len(column)):
                    if column[row] != feature.zero_bin:
                        _list_cell(rows, place, first + row, column[row])
        else:
            for row in range(first, last):
                for stored in range(sparse.row_starts[row], sparse.row_starts[row + 1]):
                    _list_cell(rows, places[sparse.features[stored]], row, sparse.values[stored])


@inlined
def _list_cell(rows: RowBlocks, place: int, row: int, row_bin: int) -> None:
    feature = rows.features[place // LANES, place % LANES]
    end = rows.blocks[feature.block].start + row + 1
    if len(rows.sparse_cells):
        rows.sparse_cells[rows.row_starts[end]] = feature.sums_cell + row_bin * feature.width
    rows.row_starts[end] += 1
