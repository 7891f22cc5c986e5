"""Raw values to bins, and stored bins back to one plain matrix."""

from collections.abc import Iterable

import numpy as np
from array_api_compat import array_namespace, device

from gpugbdt.arrays import Array, pick, to_float64, to_host
from gpugbdt.backends.interface import Survey
from gpugbdt.structures.bins import NARROW, BinnedTable
from gpugbdt.structures.table import SparseBlock


def survey(blocks: Iterable[Array], n_features: int, max_distinct: int) -> Survey:
    distinct: list[np.ndarray | None] = [np.empty(0)] * n_features
    has_missing = np.zeros(n_features, bool)
    for raw in blocks:
        xp, block = array_namespace(raw), to_float64(raw)
        has_missing |= to_host(xp.any(xp.isnan(block), axis=0))
        for feature, known in enumerate(distinct):
            if known is not None:
                column = block[:, feature]
                merged = np.union1d(known, to_host(xp.unique_values(column[~xp.isnan(column)])))
                distinct[feature] = merged if len(merged) <= max_distinct else None
    return Survey(distinct, has_missing)


def assign_bins(blocks: Iterable[Array], table: BinnedTable) -> None:
    xp, first = array_namespace(table.rows), 0
    for raw in blocks:
        block, rows = to_float64(raw), slice(first, first + raw.shape[0])
        for feature in range(table.shape[1]):
            edges = xp.asarray(table.bins.edges_of(feature), device=device(block))
            column = block[:, feature]
            bins = xp.where(xp.isnan(column), edges.shape[0], xp.searchsorted(edges, column))
            place = int(table.features["place"][feature])
            if table.features["storage"][feature] == NARROW:
                table.columns[place, rows] = xp.astype(bins, xp.uint8)
            else:
                table.wide_columns[place, rows] = xp.astype(bins, xp.uint16)
        first = rows.stop


def sparse_cells(block: SparseBlock, rows: Array, features: Array, absent: Array) -> Array:
    """The cells at the given positions, which broadcast together, or `absent` where none is stored."""
    xp = array_namespace(block.features)
    positions = xp.arange(block.features.shape[0], device=device(rows))
    stored_rows = xp.searchsorted(block.row_starts, positions, side="right") - 1
    beyond = xp.full(1, -1, dtype=xp.int64, device=device(rows))
    stored = stored_rows * block.shape[1] + xp.astype(block.features, xp.int64)
    wanted = rows * block.shape[1] + features
    found = xp.searchsorted(stored, wanted)
    values = xp.concat([block.values, xp.zeros(1, dtype=block.values.dtype, device=device(rows))])
    return xp.where(pick(xp.concat([stored, beyond]), found) == wanted, pick(values, found), absent)


def bin_matrix(table: BinnedTable) -> Array:
    """int64 (features, rows)."""
    xp, on = array_namespace(table.rows), device(table.rows)
    n_rows, n_features = table.shape
    if table.sparse is not None:
        zero_bins = xp.asarray(table.features["zero_bin"].astype(np.uint16), device=on)[:, None]
        rows, features = xp.arange(n_rows, device=on)[None, :], xp.arange(n_features, device=on)[:, None]
        return xp.astype(sparse_cells(table.sparse, rows, features, zero_bins), xp.int64)
    stored = xp.concat([xp.astype(table.columns, xp.int64), xp.astype(table.wide_columns, xp.int64)])
    places = table.features["place"] + (table.features["storage"] != NARROW) * table.columns.shape[0]
    return xp.take(stored, xp.asarray(places, device=on), axis=0)
