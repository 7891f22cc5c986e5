"""The primitives of losses and metrics, compiled, with each thread taking a span of the rows."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from gpugbdt.arithmetic.fixed_point import wide_bits
from gpugbdt.backends.cpu import pointwise, quantiles, rank_pairs, sums
from gpugbdt.backends.cpu.views import frozen
from gpugbdt.backends.loss_interface import MAX_COUNTED_QUERY, Family, Function, Grouped, Pointwise, Queries
from gpugbdt.backends.reference.losses import ReferenceLosses
from gpugbdt.backends.workspace import Workspace
from gpugbdt.compiling import compiled
from gpugbdt.threads import map_in_threads
from gpugbdt.workers.reducer import Reducer

MIN_THREAD_ROWS = 2**16
"""The fewest rows that are worth the time of handing them to a thread."""

PAIRS_PER_ROW = 32


class CpuLosses(ReferenceLosses):
    def __init__(self, n_threads: int) -> None:
        self.n_threads = n_threads

    def _spans(self, size: int, rows_of_work: int | None = None) -> list[tuple[int, int]]:
        n_spans = max(1, min(self.n_threads, (rows_of_work or size) // MIN_THREAD_ROWS))
        return list(pairwise(size * span // n_spans for span in range(n_spans + 1)))

    def _each(self, spans: list[Any], function: Callable[..., Any], *arguments: Any) -> list[Any]:
        if len(spans) == 1:
            return [function(*spans[0], *arguments)]
        return map_in_threads(lambda span: function(*span, *arguments), spans, self.n_threads)

    def apply(self, function: Function, values: np.ndarray) -> np.ndarray:
        flat = values.ravel()
        results = np.empty(flat.size)
        if flat.size < MIN_THREAD_ROWS:
            pointwise.apply(0, flat.size, int(function), flat, results)
        else:
            self._each(self._spans(flat.size), pointwise.apply, int(function), flat, results)
        return results.reshape(values.shape)

    def softmax(self, scores: np.ndarray) -> np.ndarray:
        """Compiled for the scores of a prediction, in which a row's classes lie side by side."""
        if not scores.flags.f_contiguous:
            return super().softmax(scores)
        by_row = scores.T
        results = np.empty(by_row.shape)
        if by_row.size < MIN_THREAD_ROWS:
            pointwise.softmax(0, len(by_row), by_row, results)
        else:
            self._each(self._spans(len(by_row), by_row.size), pointwise.softmax, by_row, results)
        return results.T

    def write_derivatives(self, loss: Pointwise, parameters: np.ndarray, work: Workspace) -> None:
        arguments = (
            int(loss),
            parameters,
            work.scores,
            work.targets,
            frozen(work.weights),
            work.gradients,
            work.hessians,
        )
        self._each(self._spans(work.n_rows), pointwise.write_derivatives, *arguments)

    def write_spread_derivatives(
        self, family: Family, targets: np.ndarray, units: np.ndarray, work: Workspace
    ) -> None:
        arguments = work.scores, frozen(targets), frozen(work.weights), work.gradients, work.hessians
        self._each(
            self._spans(work.n_rows), pointwise.write_spread_derivatives, int(family), units[0], *arguments
        )

    def exact_sum(self, values: np.ndarray, n_rows: int, reducer: Reducer) -> np.ndarray:
        series = frozen(values.reshape(math.prod(values.shape[:-1]), values.shape[-1]))
        largest, units, totals = np.empty(len(series)), np.empty(len(series)), np.empty(len(series), np.int64)
        sums.find_largest(series, largest)
        reducer.max(largest)
        sums.sum_units(series, largest, wide_bits(n_rows), units, totals)
        reducer.sum(totals)
        return (totals * units).reshape(values.shape[:-1])

    def running_sums(self, values: np.ndarray) -> np.ndarray:
        return sums.running_sums(values, 2.0 ** wide_bits(max(1, len(values))))

    def later_masses(
        self, ranks: np.ndarray, masses: np.ndarray, starts: np.ndarray, probes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return sums.later_masses(ranks, masses, starts, probes)

    def sampled_leaves(self, leaves: np.ndarray, work: Workspace) -> np.ndarray:
        sampled, keys = np.empty_like(leaves), work.trees["key"].copy()
        numbers = frozen(work.row_numbers, np.int64)
        arguments = leaves, keys, numbers, work.rules.sample_below, sampled
        self._each(self._spans(work.n_rows), pointwise.sampled_leaves, *arguments)
        return sampled

    def quantiles(self, grouped: Grouped, levels: np.ndarray, reducer: Reducer) -> np.ndarray:
        (n_outputs, n_rows), bits = grouped.values.shape, grouped.digit_bits
        rows = grouped.values.view(np.int64), grouped.groups, frozen(grouped.masses, np.int64)
        shape = n_outputs, grouped.n_groups
        spans, candidates = self._spans(n_rows), np.empty((n_outputs, n_rows), np.uint32)
        found, ranks, ties = np.zeros((3, *shape), np.int64)
        counts = np.zeros((len(spans), *shape, 2**bits), np.int64)
        sizes = np.empty((len(spans), n_outputs), np.int64)
        parts: list[Any] = [(*span, counts[part], sizes[part]) for part, span in enumerate(spans)]
        for shift in range(64 - bits, -1, -bits):
            arguments: Any = *rows, found, shift, bits, candidates
            if len(parts) > 1 and (shift + bits == 64 or sizes.sum() >= MIN_THREAD_ROWS):
                self._each(parts, quantiles.count_digits, *arguments)
            else:
                for part in parts:
                    quantiles.count_digits(*part, *arguments)
            if len(parts) > 1:
                counts[0] += counts[1:].sum(axis=0)
                counts[1:] = 0
            reducer.sum(total := counts[0])
            quantiles.choose_digits(total, levels, shift, bits, found, ranks, ties)

        if ties.any():
            negated = np.maximum.reduce(self._each(spans, quantiles.find_next, *rows, found))
            reducer.max(negated)
            return 0.5 * (quantiles.values_of(found) + quantiles.values_of(np.where(ties, -negated, found)))
        return quantiles.values_of(found)

    def clipped_sums(
        self, grouped: Grouped, centres: np.ndarray, bounds: np.ndarray, scale: float
    ) -> np.ndarray:
        arguments = grouped.values, grouped.groups, frozen(grouped.masses, np.int64), centres, bounds, scale
        return np.add.reduce(
            self._each(self._spans(grouped.values.shape[1]), quantiles.clipped_sums, *arguments)
        )

    def equal_ranges(self, ordered: np.ndarray, probes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return _equal_ranges(ordered, probes)

    def _query_spans(self, queries: Queries) -> list[tuple[int, int]]:
        """Spans of queries, with about the same number of rows in each."""
        spans = self._spans(len(queries.rows), PAIRS_PER_ROW * len(queries.rows))
        return [(first, end) for first, end in np.searchsorted(queries.starts, spans).tolist()]

    def rank_rows(self, scores: np.ndarray, queries: Queries) -> np.ndarray:
        if len(queries.discounts) > MAX_COUNTED_QUERY:
            return super().rank_rows(scores, queries)
        ranked = np.empty_like(queries.rows)
        self._each(
            self._query_spans(queries), rank_pairs.rank_rows, scores, queries.rows, queries.starts, ranked
        )
        return ranked

    def write_pair_derivatives(
        self, ranked: np.ndarray, gains: np.ndarray, queries: Queries, work: Workspace
    ) -> None:
        self._each(
            self._query_spans(queries),
            rank_pairs.write_pair_derivatives,
            *(ranked, queries.starts, queries.discounts, gains, work.scores[0], frozen(work.weights)),
            *(work.gradients[0], work.hessians[0]),
        )


@compiled
def _equal_ranges(ordered: np.ndarray, probes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`equal_ranges` as a merge, since both arrays ascend."""
    firsts, ends = np.empty(len(probes), np.int64), np.empty(len(probes), np.int64)
    first = end = 0
    for place in range(len(probes)):
        while first < len(ordered) and ordered[first] < probes[place]:
            first += 1
        end = max(end, first)
        while end < len(ordered) and ordered[end] == probes[place]:
            end += 1
        firsts[place], ends[place] = first, end
    return firsts, ends
