"""The survey and the bins of a sparse table, in array code whose work follows the stored values."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain, pairwise
from typing import TypeVar

import numpy as np
from array_api_compat import array_namespace

from gpugbdt.arrays import Array, to_float64, to_host
from gpugbdt.backends.interface import END_VALUES, Backend, Survey
from gpugbdt.structures.bins import Bins
from gpugbdt.structures.table import SparseBlock
from gpugbdt.threads import map_in_threads

Result = TypeVar("Result")

SEARCHED_VALUES, HOST_SEARCHED_VALUES = 2**20, 2**15
"""These bound the temporary arrays of finding bins. On the host, a thread's then stay in its cache."""

SORTED_VALUES, MAX_PARTS = 2**16, 256
"""On the host, a block's features are dealt into parts of about so many values, for the same reason."""


def survey_sparse(
    blocks: Iterable[SparseBlock], n_features: int, max_distinct: int, backend: Backend
) -> Survey:
    """What `Backend.survey` finds in the dense form. The ends cost next to nothing here."""
    found = _Distinct(n_features, max_distinct, backend)
    for block in map(backend.asblock, blocks):
        found.add(block)
    counts, kept = to_host(_counts(found.features, n_features)), to_host(found.values)
    values = [kept[start:end] for start, end in pairwise([0, *np.cumsum(counts).tolist()])]
    return Survey(values, to_host(found.is_complete), to_host(found.has_missing))


class _Distinct:
    """The distinct (feature, value) pairs so far, in order. Of a feature that has too many, only its ends."""

    def __init__(self, n_features: int, max_distinct: int, backend: Backend) -> None:
        xp, on = backend.xp, backend.device
        self.max_distinct, self.backend = max_distinct, backend
        self.features, self.values = (
            xp.zeros(0, dtype=xp.int64, device=on),
            xp.zeros(0, dtype=xp.float64, device=on),
        )
        self.has_missing = xp.zeros(n_features, dtype=xp.bool, device=on)
        self.is_complete = ~self.has_missing
        # Values between these two lie at neither end of their column.
        self.low, self.high = xp.full(n_features, np.inf, device=on), xp.full(n_features, -np.inf, device=on)

    def add(self, block: SparseBlock) -> None:
        parts = _map_parts(
            partial(self._with_part, block), block.features, block.shape[1], self.backend.n_threads
        )
        self.features, self.values = (self.backend.xp.concat(own) for own in zip(*parts, strict=True))

    def _with_part(self, block: SparseBlock, own: slice, places: Array) -> tuple[Array, Array]:
        """The new pairs of the `own` features. A thread writes only their entries, which it counts from 0."""
        xp, n_own = self.backend.xp, own.stop - own.start
        low, high, is_complete = self.low[own], self.high[own], self.is_complete[own]
        stored, cells = (
            xp.astype(block.features[places], xp.int64) - own.start,
            to_float64(block.values[places]),
        )
        self.has_missing[own][stored[xp.isnan(cells)]] = True
        is_counted = (cells <= low[stored]) | (cells >= high[stored])
        with_zeros = xp.nonzero(_counts(stored, n_own) < block.shape[0])[0]
        known = slice(*to_host(xp.searchsorted(self.features, xp.asarray([own.start, own.stop]))).tolist())
        features, values = _distinct_pairs(
            xp.concat([self.features[known] - own.start, stored[is_counted], with_zeros]),
            xp.concat([self.values[known], cells[is_counted], xp.zeros_like(with_zeros, dtype=xp.float64)]),
        )
        counts = _counts(features, n_own)
        is_complete &= counts <= self.max_distinct
        is_trimmed = ~is_complete & (counts > 2 * END_VALUES)
        ends = xp.cumulative_sum(counts)[is_trimmed]
        low[is_trimmed] = values[ends - counts[is_trimmed] + (END_VALUES - 1)]
        high[is_trimmed] = values[ends - END_VALUES]
        is_kept = (values <= low[features]) | (values >= high[features])
        return features[is_kept] + own.start, values[is_kept]


def _map_parts(
    function: Callable[[slice, Array], Result], features: Array, n_features: int, n_threads: int
) -> list[Result]:
    """Call `function(span, places)` for consecutive spans of all features, with where their values lie."""
    n_parts = min(len(features) // SORTED_VALUES, MAX_PARTS)
    if n_parts < 2 or not isinstance(features, np.ndarray):
        return [function(slice(0, n_features), slice(None))]
    starts = np.cumsum(np.append(0, _counts(features, n_features)))
    part_of_feature = np.minimum(starts[:-1] * n_parts // len(features), n_parts - 1).astype(np.uint8)
    bounds = np.append(np.unique(part_of_feature, return_index=True)[1], n_features).tolist()
    # NumPy sorts bytes by counting them.
    order = np.argsort(part_of_feature.take(features), kind="stable")
    return map_in_threads(
        lambda span: function(slice(*span), order[starts[span[0]] : starts[span[1]]]),
        pairwise(bounds),
        n_threads,
    )


def _counts(features: Array, n_features: int) -> Array:
    xp = array_namespace(features)
    if features.shape[0] == 0:
        return xp.zeros(n_features, dtype=xp.int64)
    return xp.bincount(features, minlength=n_features)


def _sort_pairs(features: Array, values: Array) -> tuple[Array, Array]:
    """The int64 features in order, and the order by feature and then value. A rank makes them one key."""
    xp, bits = array_namespace(values), values.shape[0].bit_length()
    order = xp.argsort(values, stable=False)
    keys = xp.sort(features[order] << bits | xp.arange(values.shape[0]), stable=False)
    return keys >> bits, order[keys & (1 << bits) - 1]


def _distinct_pairs(features: Array, values: Array) -> tuple[Array, Array]:
    xp, size = array_namespace(values), values.shape[0]
    if size == 0:
        return features, values
    features, order = _sort_pairs(features, values)
    values, is_first = values[order], xp.ones(size, dtype=xp.bool)
    is_first[1:] = (features[1:] != features[:-1]) | (values[1:] != values[:-1])
    return features[is_first], values[is_first]


class SparseSample:
    """Sampled rows on the host, by column."""

    def __init__(
        self, pieces: list[SparseBlock], masses: np.ndarray | None, is_wanted: np.ndarray, n_threads: int
    ) -> None:
        sizes = np.concatenate([np.diff(piece.row_starts) for piece in pieces])
        masses = np.ones(len(sizes), np.int64) if masses is None else masses
        features = np.concatenate([piece.features for piece in pieces])
        wanted, total = np.flatnonzero(is_wanted.take(features)), masses.sum()
        features, values = features[wanted], np.concatenate([piece.values for piece in pieces])[wanted]
        mass_of_value = np.repeat(masses, sizes)[wanted]

        def columns(own: slice, places: Array) -> list[tuple[np.ndarray, np.ndarray]]:
            stored, cells, own_masses = features[places] - own.start, values[places], mass_of_value[places]
            numbers, absent = np.arange(own.stop - own.start), np.full(own.stop - own.start, total)
            np.subtract.at(absent, stored, own_masses)
            kept = np.flatnonzero(np.append(~np.isnan(cells), absent != 0))
            cells = np.append(cells, np.zeros(len(numbers)))[kept]
            ordered, order = _sort_pairs(np.append(stored, numbers)[kept], cells)
            cells, own_masses = cells[order], np.append(own_masses, absent)[kept[order]]
            bounds = pairwise([0, *np.searchsorted(ordered, numbers, side="right").tolist()])
            return [(cells[start:end], own_masses[start:end]) for start, end in bounds]

        self.columns = list(chain(*_map_parts(columns, features, len(is_wanted), n_threads)))
        """Of each wanted one, the ascending float64 values and their masses. Absent cells are one zero."""


def assign_sparse_bins(blocks: Iterable[SparseBlock], bins: Bins, backend: Backend) -> SparseBlock:
    xp, on = backend.xp, backend.device
    edges, first_edge, value_bins = map(backend.asarray, (bins.edges, bins.first_edge, bins.value_bins))
    n_steps = int(bins.value_bins.max() - 1).bit_length()

    def bins_of(block: SparseBlock, span: slice) -> Array:
        """A binary search of many values at once, each among its own feature's edges."""
        features, values = xp.astype(block.features[span], xp.int64), to_float64(block.values[span])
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
        size, n_threads = (HOST_SEARCHED_VALUES, backend.n_threads) if on == "cpu" else (SEARCHED_VALUES, 1)
        spans = [slice(first, first + size) for first in range(0, block.values.shape[0], size)]
        found += map_in_threads(partial(bins_of, block), spans, n_threads)
        n_rows, n_stored = n_rows + block.shape[0], n_stored + block.values.shape[0]
    return SparseBlock(
        xp.concat(starts), xp.concat(features), xp.concat(found), (n_rows, len(bins.value_bins))
    )
