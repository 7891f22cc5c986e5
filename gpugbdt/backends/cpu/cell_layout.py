"""Where each feature's bins lie in a histogram, and how its rows are stored.

Eight features form a group, whose cells lie by bin and then by lane, so that one vector holds the same bin
of all of them. A few groups of one storage form a band, whose sums a thread keeps near its core.
"""

import numpy as np

from gpugbdt.structures.bins import MAX_UINT8_BINS, SPARSE, UINT8, UINT16, BinnedTable

LANES = 8
GROUP_CELLS = LANES * MAX_UINT8_BINS

BAND_GROUPS = 4
"""Smaller bands would read the rows too often, and the sums of larger ones would leave the cache."""

UNROLLED = 4
"""A uint8 row is summed this many bytes at a time."""

MAX_LISTED_SHARE = 0.25
"""A uint8 feature is stored as sparse if no more of its rows than this lie outside its commonest bin."""

LISTED_CELL_COST, LISTED_ROW_COST = 3, 32
"""The costs of summing a sparse cell and of starting a sparse band's row, where a uint8 cell costs 1."""

SAMPLED_ROWS = 511


def _struct(*names: str) -> np.dtype:
    return np.dtype([(name, np.int64) for name in names], align=True)


FEATURE = _struct(
    "number", "value_bins", "bins", "categorical", "place", "zero_bin", "band", "sums_cell", "width", "byte"
)
"""`zero_bin` holds the cells that a sparse band leaves out, and `byte` is the place in a uint8 or uint16
band's row. A lane without a feature has no bins."""

GROUP = _struct("width", "bins", "cell", "sums_cell", "size")
"""Bin b of lane l is cell `cell + b * width + l` of a histogram, and likewise from `sums_cell` in a band."""

BAND = _struct("storage", "first_group", "end_group", "n_features", "row_bytes", "start")
"""`start` is the place of a sparse band in `RowBands.row_starts`, or of another in `RowBands.dense`."""


def choose_storage(table: BinnedTable) -> tuple[np.ndarray, np.ndarray, float]:
    """Each feature's storage and zero bin, and the sparse cells of a typical row."""
    storage, zero_bins = table.features["storage"].copy(), table.features["zero_bin"].copy()
    n_rows = table.shape[0]
    if table.sparse is not None or n_rows == 0:
        return storage, zero_bins, 0.0 if table.sparse is None else len(table.sparse.values) / max(n_rows, 1)
    uint8_features = np.flatnonzero(storage == UINT8)
    rows = np.sort(np.random.default_rng(0).integers(n_rows, size=min(n_rows, SAMPLED_ROWS)))
    sample = np.sort(table.columns.take(rows, axis=1), kind="stable")[table.features["place"][uint8_features]]
    # A bin with more than half of the rows is the median's.
    common = sample[:, len(rows) // 2]
    shares = np.mean(sample != common[:, None], axis=1)
    is_listed = shares <= MAX_LISTED_SHARE
    if np.sum(1 - LISTED_CELL_COST * shares[is_listed]) > LISTED_ROW_COST:
        storage[uint8_features[is_listed]], zero_bins[uint8_features] = SPARSE, common
    return storage, zero_bins, float(shares[is_listed].sum())


def arrange(
    table: BinnedTable, storage: np.ndarray, zero_bins: np.ndarray, row_cells: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The features as (groups, lanes), the groups, and the bands but for their `start`."""
    described, bins = table.features, table.features["bins"]
    # A column of very many levels would pad seven others to its length.
    is_alone = (described["categorical"] != 0) & (bins > MAX_UINT8_BINS)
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
    spans = np.where(stored == UINT8, GROUP_CELLS, groups["size"])
    most_sparse_bands = max(1, row_cells * LISTED_CELL_COST // LISTED_ROW_COST)
    firsts = np.concatenate(
        [
            _band_firsts(
                np.flatnonzero(stored == kind), spans, most_sparse_bands if kind == SPARSE else np.inf
            )
            for kind in np.unique(stored)
        ]
    )
    bands = np.zeros(len(firsts), BAND)
    bands["storage"], bands["first_group"] = stored[firsts], firsts
    bands["end_group"] = np.append(firsts[1:], len(groups))
    bands["n_features"] = np.add.reduceat(np.sum(features["bins"] > 0, axis=1), firsts)
    band, offsets = np.repeat(np.arange(len(firsts)), bands["end_group"] - firsts), np.cumsum(spans) - spans
    groups["sums_cell"] = offsets - offsets[firsts[band]]
    features["band"], features["sums_cell"] = band[:, None], groups["sums_cell"][:, None] + np.arange(LANES)
    features["width"] = groups["width"][:, None]

    item_bytes = np.select([bands["storage"] == UINT8, bands["storage"] == UINT16], [1, 2])
    member = np.arange(len(order)) - (np.cumsum(bands["n_features"]) - bands["n_features"])[band[group]]
    features["byte"][group, lane] = member * item_bytes[band[group]]
    # A power of two, so that no row straddles two cache lines.
    used = np.maximum(bands["n_features"] * item_bytes, np.where(item_bytes == 1, UNROLLED, 2))
    bands["row_bytes"] = (item_bytes > 0) << np.frexp(used - 1)[1].astype(np.int64)
    return features, groups, bands


def _band_firsts(members: np.ndarray, spans: np.ndarray, most_bands: float) -> np.ndarray:
    """The first groups of bands of about equal cells, among neighbouring groups."""
    total, offsets = spans[members].sum(), np.cumsum(spans[members]) - spans[members]
    n_bands = int(min(most_bands, -(-total // (BAND_GROUPS * GROUP_CELLS))))
    return members[np.unique(offsets * n_bands // total, return_index=True)[1]]
