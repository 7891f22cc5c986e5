"""Raw values to bins, and stored bins back to one plain matrix."""

from collections.abc import Iterable

import numpy as np
from array_api_compat import array_namespace, device

from gpugbdt.arrays import Array, pick, to_float64
from gpugbdt.structures.bins import UINT8, BinnedTable
from gpugbdt.structures.table import SparseBlock


def assign_bins(blocks: Iterable[Array], table: BinnedTable) -> None:
    xp, first = array_namespace(table.rows), 0
    for raw in blocks:
        block, rows = to_float64(raw), slice(first, first + raw.shape[0])
        for feature in range(table.shape[1]):
            edges = xp.asarray(table.bins.edges_of(feature), device=device(block))
            column = block[:, feature]
            bins = xp.where(xp.isnan(column), edges.shape[0], xp.searchsorted(edges, column))
            place = int(table.features["place"][feature])
            if table.features["storage"][feature] == UINT8:
                table.columns[place, rows] = xp.astype(bins, xp.uint8)
            else:
                table.uint16_columns[place, rows] = xp.astype(bins, xp.uint16)
        first = rows.stop


def sparse_cells(block: SparseBlock, rows: Array, features: Array, absent: Array) -> Array:
    """The cells at the given positions, which broadcast together, or `absent` where none is stored."""
    xp = array_namespace(block.features)
    beyond = xp.full(1, -1, dtype=xp.int64, device=device(rows))
    stored = block.stored_rows() * block.shape[1] + xp.astype(block.features, xp.int64)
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
    stored = xp.concat([xp.astype(table.columns, xp.int64), xp.astype(table.uint16_columns, xp.int64)])
    places = table.features["place"] + (table.features["storage"] != UINT8) * table.columns.shape[0]
    return xp.take(stored, xp.asarray(places, device=on), axis=0)
