"""The survey and the bins of a sparse table, in array code whose work follows the stored values."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np
from array_api_compat import array_namespace

from gpugbdt.arrays import Array, to_float64, to_host
from gpugbdt.backends.interface import END_VALUES, Backend, Survey
from gpugbdt.structures.bins import Bins
from gpugbdt.structures.table import SparseBlock

SEARCHED_VALUES = 2**20
"""Bounds the temporary arrays of finding bins."""


def survey_sparse(
    blocks: Iterable[SparseBlock], n_features: int, max_distinct: int, backend: Backend
) -> Survey:
    """What `Backend.survey` finds in the dense form. The ends cost next to nothing here."""
    xp, on = backend.xp, backend.device
    every_feature = xp.arange(n_features, device=on)
    has_missing = xp.zeros(n_features, dtype=xp.bool, device=on)
    is_complete = ~has_missing
    features, values = every_feature[:0], xp.zeros(0, dtype=xp.float64, device=on)
    # Values between these two lie at neither end of their column.
    low, high = xp.full(n_features, np.inf, device=on), xp.full(n_features, -np.inf, device=on)
    for block in map(backend.asblock, blocks):
        stored, cells = xp.astype(block.features, xp.int64), to_float64(block.values)
        has_missing[stored[xp.isnan(cells)]] = True
        is_counted = (cells <= low[stored]) | (cells >= high[stored])
        with_zeros = every_feature[_counts(stored, n_features) < block.shape[0]]
        features, values = _distinct_pairs(
            xp.concat([features, stored[is_counted], with_zeros]),
            xp.concat([values, cells[is_counted], xp.zeros_like(with_zeros, dtype=xp.float64)]),
        )
        counts = _counts(features, n_features)
        is_complete &= counts <= max_distinct
        is_trimmed = ~is_complete & (counts > 2 * END_VALUES)
        ends = xp.cumulative_sum(counts)[is_trimmed]
        low[is_trimmed] = values[ends - counts[is_trimmed] + (END_VALUES - 1)]
        high[is_trimmed] = values[ends - END_VALUES]
        is_kept = (values <= low[features]) | (values >= high[features])
        features, values = features[is_kept], values[is_kept]
    bounds, kept = [0, *np.cumsum(to_host(_counts(features, n_features))).tolist()], to_host(values)
    return Survey(
        [kept[start:end] for start, end in pairwise(bounds)], to_host(is_complete), to_host(has_missing)
    )


def _counts(features: Array, n_features: int) -> Array:
    xp = array_namespace(features)
    if features.shape[0] == 0:
        return xp.zeros(n_features, dtype=xp.int64)
    return xp.bincount(features, minlength=n_features)


def _distinct_pairs(features: Array, values: Array) -> tuple[Array, Array]:
    """The distinct (feature, value) pairs in order. A feature and a value's rank make one sortable key."""
    xp, size = array_namespace(values), values.shape[0]
    if size == 0:
        return features, values
    order = xp.argsort(values, stable=False)
    ordered = values[order]
    keys = xp.sort(features[order] * size + xp.arange(size), stable=False)
    features, values = keys // size, ordered[keys % size]
    is_first = xp.ones(size, dtype=xp.bool)
    is_first[1:] = (features[1:] != features[:-1]) | (values[1:] != values[:-1])
    return features[is_first], values[is_first]


class SparseSample:
    """Sampled rows on the host, by column."""

    def __init__(self, pieces: list[SparseBlock], masses: np.ndarray | None) -> None:
        firsts = np.cumsum([0, *(piece.shape[0] for piece in pieces)])
        rows = [piece.stored_rows() + first for piece, first in zip(pieces, firsts, strict=False)]
        features = np.concatenate([piece.features for piece in pieces])
        order = np.argsort(features)
        self.starts = np.searchsorted(features[order], np.arange(pieces[0].shape[1] + 1)).tolist()
        self.values = np.concatenate([piece.values for piece in pieces])[order]
        masses = np.ones(firsts[-1], np.int64) if masses is None else masses
        self.masses, self.total = masses[np.concatenate(rows)[order]], masses.sum()

    def column(self, feature: int) -> tuple[np.ndarray, np.ndarray]:
        """Values and masses, with all of the absent cells as one zero."""
        stored = slice(self.starts[feature], self.starts[feature + 1])
        values, masses = self.values[stored], self.masses[stored]
        absent = self.total - masses.sum()
        return (np.append(values, 0.0), np.append(masses, absent)) if absent else (values, masses)


def assign_sparse_bins(blocks: Iterable[SparseBlock], bins: Bins, backend: Backend) -> SparseBlock:
    xp, on = backend.xp, backend.device
    edges, first_edge, value_bins = map(backend.asarray, (bins.edges, bins.first_edge, bins.value_bins))
    n_steps = int(bins.value_bins.max() - 1).bit_length()

    def bins_of(features: Array, values: Array) -> Array:
        """A binary search of every value at once, each among its own feature's edges."""
        features, values = xp.astype(features, xp.int64), to_float64(values)
        first, count = first_edge[features], value_bins[features]
        found, last = first, first + count - 1
        for step in (2**power for power in reversed(range(n_steps))):
            # No value is above a feature's last edge, so the search stops there.
            found = found + step * (edges[xp.minimum(found + (step - 1), last)] < values)
        return xp.astype(xp.where(xp.isnan(values), count, found - first), xp.uint16)

    starts, features, found = (
        [xp.zeros(size, dtype=dtype, device=on)]
        for size, dtype in ((1, xp.int64), (0, xp.int32), (0, xp.uint16))
    )
    n_rows = n_stored = 0
    for block in map(backend.asblock, blocks):
        starts.append(block.row_starts[1:] + n_stored)
        features.append(block.features)
        for first in range(0, max(1, block.values.shape[0]), SEARCHED_VALUES):
            span = slice(first, first + SEARCHED_VALUES)
            found.append(bins_of(block.features[span], block.values[span]))
        n_rows, n_stored = n_rows + block.shape[0], n_stored + block.values.shape[0]
    return SparseBlock(
        xp.concat(starts), xp.concat(features), xp.concat(found), (n_rows, len(bins.value_bins))
    )
