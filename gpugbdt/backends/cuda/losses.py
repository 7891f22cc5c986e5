"""The launchers of the kernels for losses and metrics."""

import math

import numpy as np

from gpugbdt.arithmetic.fixed_point import wide_bits
from gpugbdt.arrays import Array
from gpugbdt.backends.cuda.arguments import BLOCKS_PER_MULTIPROCESSOR, THREADS, WARP, divide_up
from gpugbdt.backends.cuda.runtime import Runtime
from gpugbdt.backends.loss_interface import MAX_COUNTED_QUERY, Family, Function, Grouped, Pointwise, Queries
from gpugbdt.backends.reference.losses import ReferenceLosses
from gpugbdt.backends.workspace import Workspace
from gpugbdt.workers.reducer import Reducer

QUERIES_PER_BLOCK = 4
SEARCH_WORDS = 3


class CudaLosses(ReferenceLosses):
    def __init__(self, runtime: Runtime) -> None:
        self.runtime, self.xp = runtime, runtime.xp

    def _over_rows(self, kernel: str, shape: tuple[int, int], *arguments: Array) -> None:
        """Enough thread blocks to fill the card, for a kernel whose threads stride over (outputs, rows)."""
        filling = divide_up(self.runtime.multiprocessors * BLOCKS_PER_MULTIPROCESSOR, shape[0])
        self.runtime.launch(
            kernel, (min(divide_up(shape[1], THREADS), filling), shape[0]), THREADS, arguments
        )

    def _rows(self, grouped: Grouped) -> tuple[Array, ...]:
        """The first arguments of the kernels that read grouped rows."""
        values, groups, n_groups, masses, _ = grouped
        read = self.xp.empty(1, dtype=np.int64) if masses is None else masses
        return (
            values,
            groups,
            read,
            np.int32(masses is not None),
            np.int64(values.shape[1]),
            np.int64(n_groups),
        )

    def apply(self, function: Function, values: Array) -> Array:
        results = self.xp.empty(values.shape, dtype=np.float64)
        arguments = np.int32(function), self.xp.ascontiguousarray(values), np.int64(values.size), results
        self._over_rows("pointwise.apply", (1, values.size), *arguments)
        return results

    def exact_sum(self, values: Array, n_rows: int, reducer: Reducer) -> Array:
        """`fixed_point.exact_sum` without its upload and its temporaries, so that it can be recorded."""
        xp, shape = self.xp, (math.prod(values.shape[:-1]), values.shape[-1])
        series = xp.ascontiguousarray(values, dtype=np.float64), np.int64(shape[1])
        bits = np.int32(wide_bits(n_rows))
        largest, totals = xp.zeros(shape[0], dtype=np.float64), xp.zeros(shape[0], dtype=np.int64)
        self._over_rows("exact_sum.find_largest", shape, *series, largest)
        reducer.max(largest)
        self._over_rows("exact_sum.sum_units", shape, *series, largest, bits, totals)
        reducer.sum(totals)
        sums = xp.empty(values.shape[:-1], dtype=np.float64)
        self.runtime.launch("exact_sum.write_sums", (1, shape[0]), WARP, (largest, bits, totals, sums))
        return sums

    def write_derivatives(self, loss: Pointwise, parameters: Array, work: Workspace) -> None:
        stride = np.int64(work.n_rows if work.targets.shape[0] > 1 else 0)
        self._over_rows(
            "pointwise.write_derivatives",
            work.scores.shape,
            *(np.int32(loss), parameters, work.scores, work.targets, stride, *_weights(work)),
            *(np.int64(work.n_rows), work.gradients, work.hessians),
        )

    def write_spread_derivatives(self, family: Family, targets: Array, units: Array, work: Workspace) -> None:
        self._over_rows(
            "pointwise.write_spread_derivatives",
            (1, work.n_rows),
            *(np.int32(family), units, work.scores, targets, *_weights(work)),
            *(np.int64(work.n_rows), work.gradients, work.hessians),
        )

    def sampled_leaves(self, leaves: Array, work: Workspace) -> Array:
        sampled, keys = self.xp.empty_like(leaves), self.xp.ascontiguousarray(work.trees["key"])
        is_numbered = work.row_numbers is not None
        numbers = (
            work.row_numbers if is_numbered else keys,
            *map(np.int64, (is_numbered, work.rules.sample_below, work.n_rows)),
        )
        self._over_rows("pointwise.sampled_leaves", leaves.shape, leaves, keys, *numbers, sampled)
        return sampled

    def quantiles(self, grouped: Grouped, levels: Array, reducer: Reducer) -> Array:
        xp, launch, bits, rows = self.xp, self.runtime.launch, grouped.digit_bits, self._rows(grouped)
        (n_outputs, n_rows), n_groups = grouped.values.shape, grouped.n_groups
        searches = xp.zeros((n_outputs, n_groups, SEARCH_WORDS), dtype=np.int64)
        counts = xp.zeros((n_outputs, n_groups, 2**bits), dtype=np.int64)
        candidates = xp.empty((n_outputs, divide_up(n_rows, WARP)), dtype=np.uint32)
        group_grid = divide_up(n_groups * WARP, THREADS), n_outputs
        for shift in range(64 - bits, -1, -bits):
            digit = np.int32(shift), np.int32(bits)
            self._over_rows(
                "quantiles.count_digits", candidates.shape, *rows, searches, *digit, candidates, counts
            )
            reducer.sum(counts)
            launch(
                "quantiles.choose_digits",
                group_grid,
                THREADS,
                (counts, levels, np.int64(n_groups), *digit, searches),
            )

        negated = xp.full((n_outputs, n_groups), -(2**63 - 1), dtype=np.int64)
        self._over_rows("quantiles.find_next", grouped.values.shape, *rows, searches, negated)
        reducer.max(negated)
        quantiles = xp.empty(negated.shape, dtype=np.float64)
        arguments = searches, negated, np.int64(negated.size), quantiles
        launch("quantiles.write_quantiles", (divide_up(negated.size, THREADS),), THREADS, arguments)
        return quantiles

    def clipped_sums(self, grouped: Grouped, centres: Array, bounds: Array, scale: float) -> Array:
        sums = self.xp.zeros(centres.shape, dtype=np.int64)
        arguments = *self._rows(grouped), centres, bounds, np.float64(scale), sums
        self._over_rows("quantiles.clipped_sums", grouped.values.shape, *arguments)
        return sums

    def rank_rows(self, scores: Array, queries: Queries) -> Array:
        if queries.discounts.size > MAX_COUNTED_QUERY:
            return super().rank_rows(scores, queries)
        rows, starts, query_at, _ = queries
        ranked = self.xp.empty_like(rows)
        arguments = self.xp.take(scores, rows), rows, starts, query_at, np.int64(rows.size), ranked
        self.runtime.launch("rank_pairs.rank_rows", (divide_up(rows.size, THREADS),), THREADS, arguments)
        return ranked

    def write_pair_derivatives(self, ranked: Array, gains: Array, queries: Queries, work: Workspace) -> None:
        n_queries = queries.starts.size - 1
        self.runtime.launch(
            "rank_pairs.write_pair_derivatives",
            (divide_up(n_queries, QUERIES_PER_BLOCK),),
            QUERIES_PER_BLOCK * WARP,
            (
                *(ranked, queries.starts, np.int64(n_queries), queries.discounts, gains, work.scores),
                *(*_weights(work), work.gradients, work.hessians),
            ),
        )


def _weights(work: Workspace) -> tuple[Array, np.int32]:
    """A pointer, and whether to read it."""
    return (work.targets, np.int32(0)) if work.weights is None else (work.weights, np.int32(1))
