"""What losses and metrics know of the rows, and the totals that they take over them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from array_api_compat import array_namespace, device

from gpugbdt.arithmetic.fixed_point import to_units, unit_for, wide_bits
from gpugbdt.arrays import Array, Namespace, any_true, to_host
from gpugbdt.backends.loss_interface import Function, Grouped, LossPrimitives, Queries
from gpugbdt.lazy import cached_property
from gpugbdt.workers.reducer import Reducer

MAX_REPEATS = 4

TINY_ROWS = 100
"""Up to here the defaults do not follow the number of rows, so repeating a row equals weighting it."""

MAX_MASS_BITS = 36
"""Leaves room in a float64 for the total mass of a leaf, so that an exact half is seen to be one."""


@dataclass(frozen=True, eq=False)
class Outcomes:
    """This worker's rows, on the backend's device. Totals are over every worker's."""

    targets: Array
    """float64 (targets, rows). Among several targets, NaN is a cell that was not measured."""
    weights: Array | None
    """float64 (rows)."""
    offsets: Array | None
    """float64 (1 or outputs, rows)."""
    query_ids: Array | None
    """Integers (rows)."""
    primitives: LossPrimitives
    reducer: Reducer
    row_numbers: Array | None = None
    """int64 (rows): each row's place among those of all workers. None on one machine."""
    target_factors: Array | None = None
    """float64 (targets): what a metric multiplies each one's mean loss by."""

    @cached_property
    def xp(self) -> Namespace:
        return array_namespace(self.targets)

    @property
    def device(self) -> object:
        return device(self.targets)

    @property
    def n_rows(self) -> int:
        return self.targets.shape[1]

    @cached_property
    def total_rows(self) -> int:
        return sum(self.reducer.gather(self.n_rows))

    @property
    def mass_bits(self) -> int:
        return min(MAX_MASS_BITS, wide_bits(max(1, self.total_rows)))

    @cached_property
    def measured(self) -> Array | None:
        """bool (targets, rows), or None if every worker has every cell."""
        if self.targets.shape[0] == 1:
            return None
        is_gap = self.xp.isnan(self.targets)
        return ~is_gap if any(self.reducer.gather(any_true(is_gap))) else None

    @cached_property
    def measured_shares(self) -> Array:
        """float64 (targets): the share of the weight for which each was measured."""
        return self._mean_over_rows(self.xp.astype(~self.xp.isnan(self.targets), self.xp.float64))

    def where_measured(self, values: Array) -> Array:
        """Values of shape (targets, rows), with 0 for the cells that were not measured."""
        return values if self.measured is None else self.xp.where(self.measured, values, 0.0)

    def of_target(self, target: int) -> Self:
        """The rows with one target and no offsets. Where it was not measured, it and the weight are 0."""
        own = self.targets[target : target + 1, :]
        is_gap = self.xp.isnan(own)
        return replace(self.without(is_gap[0, :]), targets=self.xp.where(is_gap, 0.0, own), offsets=None)

    @cached_property
    def rows_per_target(self) -> int:
        """`counted_rows`, less the mean number of them for which a target was not measured."""
        if self.measured is None:
            return self.counted_rows
        counts = self.measured if self.weights is None else self.measured & (self.weights > 0)
        return round(to_host(self.total(self.xp.astype(counts, self.xp.float64))).mean())

    def asarray(self, host_values: object) -> Array:
        return self.xp.asarray(np.asarray(host_values, np.float64), device=self.device)

    def subset(self, rows: Array) -> Self:
        def taken(values: Array | None) -> Array | None:
            return None if values is None else self.xp.take(values, rows, axis=values.ndim - 1)

        names = ("targets", "weights", "offsets", "query_ids", "row_numbers")
        return replace(self, **{name: taken(getattr(self, name)) for name in names})  # type: ignore[arg-type]

    def without(self, is_left_out: Array) -> Self:
        """The same rows, with weight 0 for some."""
        weights = self.xp.ones_like(self.targets[0, :]) if self.weights is None else self.weights
        return replace(self, weights=self.xp.where(is_left_out, 0.0, weights))

    def everywhere(self, values: Array) -> Array:
        """Every worker's values, in the order of the rows along the last axis. For what no total can give."""
        if not self.reducer.is_distributed:
            return values
        joined = np.concatenate(self.reducer.gather(to_host(values)), axis=-1)
        return self.xp.asarray(joined.take(self._gathered_order, axis=-1), device=self.device)

    @cached_property
    def _gathered_order(self) -> np.ndarray:
        return np.argsort(np.concatenate(self.reducer.gather(to_host(self.row_numbers))), kind="stable")

    def total(self, values: Array) -> Array:
        """The unweighted sum along the last axis."""
        return self.primitives.exact_sum(values, self.total_rows, self.reducer)

    @cached_property
    def total_weight(self) -> float:
        return float(self.total_rows if self.weights is None else self.total(self.weights))

    @cached_property
    def counted_rows(self) -> int:
        """Those of positive weight. Their total weight would not do, since its unit is the user's choice."""
        if self.weights is None:
            return self.total_rows
        return round(float(self.total(self.xp.astype(self.weights > 0, self.xp.float64))))

    @cached_property
    def weight_unit(self) -> float:
        """The weight that stands for one row: the median, unless that is a few times the lightest.

        With weights such as 1, 2 and 3, weight 2 is then the row twice under the default regularisers too.
        """
        if self.weights is None:
            return 1.0
        median = self.positive_median(self.weights[None, :], is_weighted=False)
        halves = round(2 * median / self.lightest_weight, 9)
        return self.lightest_weight if halves <= 2 * MAX_REPEATS and halves.is_integer() else median

    @cached_property
    def lightest_weight(self) -> float:
        """Above 0."""
        if self.weights is None:
            return 1.0
        own = self.xp.where(self.weights > 0, self.weights, np.inf)
        return min(self.reducer.gather(float(self.xp.min(own)) if self.n_rows else np.inf))

    def mean(self, values: Array) -> Array:
        """The weighted mean along the last axis. Values for each target count where it was measured."""
        if self.measured is None or values.shape != self.targets.shape:
            return self._mean_over_rows(values)
        shares = self.measured_shares
        return self._mean_over_rows(self.where_measured(values)) / self.xp.where(shares > 0, shares, 1.0)

    def _mean_over_rows(self, values: Array) -> Array:
        return self.total(values if self.weights is None else values * self.weights) / self.total_weight

    @cached_property
    def mass_unit(self) -> float:
        """The weight that a mass of 1 stands for."""
        if self.weights is None:
            return 1.0
        largest = max(self.reducer.gather(float(self.xp.max(self.weights)) if self.n_rows else 0.0))
        return float(unit_for(np.array([largest]), self.mass_bits)[0])

    @cached_property
    def masses(self) -> Array | None:
        """The weights as integers. Only a weight of 0 has none."""
        if self.weights is None:
            return None
        masses = to_units(self.weights, self.mass_unit)
        return self.xp.where(self.weights > 0, self.xp.maximum(masses, 1), masses)

    def grouped(self, values: Array, groups: Array | None = None, n_groups: int = 1) -> Grouped:
        """A value that is NaN, since its target was not measured, is in no group."""
        if groups is None:
            groups = self.xp.zeros(values.shape, dtype=self.xp.int32, device=self.device)
        if self.measured is not None:
            is_gap = self.xp.isnan(values)
            values, groups = self.xp.where(is_gap, 0.0, values), self.xp.where(is_gap, -1, groups)
        return Grouped(values, groups, n_groups, self.masses, self.total_rows)

    def quantiles(self, values: Array, levels: Array) -> Array:
        """The weighted quantile of each output's values, at its level."""
        return self.primitives.quantiles(self.grouped(values), levels, self.reducer)[:, 0]

    def positive_quantiles(self, values: Array, levels: Array, is_weighted: bool = True) -> Array:
        """`quantiles` of the values above 0."""
        grouped = self.grouped(values, self.xp.astype(values > 0, self.xp.int32) - 1)
        grouped = grouped if is_weighted else grouped._replace(masses=None)
        return self.primitives.quantiles(grouped, levels, self.reducer)[:, 0]

    def positive_median(self, values: Array, is_weighted: bool) -> float:
        """Of values of shape (n, rows). With several medians, the least."""
        halves = self.asarray([0.5] * values.shape[0])
        return float(to_host(self.positive_quantiles(values, halves, is_weighted)).min())

    @cached_property
    def queries(self) -> Queries:
        xp = self.xp
        rows = xp.astype(xp.argsort(self.query_ids, stable=True), xp.int64)
        ids = xp.take(self.query_ids, rows)
        is_first = xp.concat([xp.ones_like(ids[: min(1, self.n_rows)], dtype=xp.bool), ids[1:] != ids[:-1]])
        end = xp.full((1,), self.n_rows, dtype=xp.int64, device=self.device)
        starts = xp.concat([xp.astype(xp.nonzero(is_first)[0], xp.int64), end])
        largest = int(xp.max(starts[1:] - starts[:-1])) if self.n_rows else 1
        logs = self.primitives.apply(
            Function.LOG, xp.arange(2, largest + 2, dtype=xp.float64, device=self.device)
        )
        return Queries(rows, starts, xp.cumulative_sum(xp.astype(is_first, xp.int64)) - 1, logs[:1] / logs)
