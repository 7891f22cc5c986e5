"""Robust losses. A tree fits the negative gradient, and the loss then sets each leaf (Friedman, 2001)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gpugbdt.arithmetic.hashing import HASH_RANGE
from gpugbdt.arithmetic.loss_formulas import clip
from gpugbdt.arrays import Array, to_host
from gpugbdt.backends.loss_interface import Grouped, Pointwise
from gpugbdt.backends.workspace import Workspace
from gpugbdt.losses.base import Link, Objective, PointwiseLoss, PointwiseObjective
from gpugbdt.losses.outcomes import Outcomes
from gpugbdt.trees.leaf_values import leaf_sums, monotone_steps

MIN_DELTA = 1e-200
"""Huber's threshold would be 0 once every row is fitted exactly, and is divided by."""


class Pinball(PointwiseLoss):
    """Its parameters are the outputs' levels."""

    pointwise = Pointwise.PINBALL
    searches_line = is_robust = True

    def best_constant(self, outcomes: Outcomes) -> np.ndarray:
        residuals = _residuals_of_offsets(self.n_outputs, outcomes)
        return to_host(outcomes.quantiles(residuals, outcomes.asarray(self.parameters)))

    def objective(self, work: Workspace, outcomes: Outcomes) -> Objective:
        return LineSearch(self, work, outcomes)


@dataclass(frozen=True)
class AbsoluteError(Pinball):
    """Halved, which makes it the pinball loss of the median."""

    n_outputs: int = 1
    name = "absolute_error"
    metric = "mae"

    @property
    def parameters(self) -> tuple[float, ...]:
        return (0.5,) * self.n_outputs


@dataclass(frozen=True)
class Quantile(Pinball):
    """One level for each of `n_targets`, or several ascending levels of one target."""

    levels: tuple[float, ...] = (0.5,)
    n_targets: int = 1
    name = "quantile"
    corrected_on = "held-out rows"

    def correction(self, rows: Outcomes, scores: Array) -> np.ndarray:
        """Each level then has its share of new rows below it. Trees draw in toward the rows that they saw."""
        return to_host(rows.quantiles(rows.targets - scores, rows.asarray(self.parameters)))

    @property
    def output_noun(self) -> str:  # type: ignore[override]
        return "quantile" if self.n_targets == 1 else "target"

    @property
    def output_ids(self) -> list[Any]:
        return list(self.levels if self.n_targets == 1 else range(self.n_targets))

    @property
    def n_outputs(self) -> int:  # type: ignore[override]
        return len(self.parameters)

    @property
    def link(self) -> Link:  # type: ignore[override]
        return Link.SORT if len(self.levels) > 1 else Link.IDENTITY

    @property
    def parameters(self) -> tuple[float, ...]:
        return self.levels * self.n_targets


@dataclass(frozen=True)
class Huber(PointwiseLoss):
    """Squared up to a threshold and absolute beyond. Each round, it is the `level` quantile of |residual|."""

    n_outputs: int = 1
    level: float = 0.9
    name = "huber"
    pointwise = Pointwise.HUBER
    searches_line = is_robust = True

    def best_constant(self, outcomes: Outcomes) -> np.ndarray:
        medians, deviations, thresholds = self.spread(outcomes)
        return to_host(medians + outcomes.mean(clip(deviations, thresholds[:, None])))

    def spread(self, outcomes: Outcomes) -> tuple[Array, Array, Array]:
        """Before any tree: the medians, each row's deviation from them, and the thresholds."""
        residuals = _residuals_of_offsets(self.n_outputs, outcomes)
        medians = outcomes.quantiles(residuals, outcomes.asarray([0.5] * self.n_outputs))
        deviations = residuals - medians[:, None]
        return (
            medians,
            deviations,
            _thresholds(deviations, outcomes.asarray([self.level] * self.n_outputs), outcomes),
        )

    def objective(self, work: Workspace, outcomes: Outcomes) -> Objective:
        return HuberSearch(self, work, outcomes)


def _thresholds(residuals: Array, levels: Array, outcomes: Outcomes) -> Array:
    """Residuals of 0 are left out, or a common target value would clip every gradient to nothing."""
    return outcomes.xp.maximum(outcomes.positive_quantiles(abs(residuals), levels), MIN_DELTA)


def _residuals_of_offsets(n_outputs: int, outcomes: Outcomes) -> Array:
    residuals = outcomes.xp.empty(
        (n_outputs, outcomes.n_rows), dtype=outcomes.xp.float64, device=outcomes.device
    )
    residuals[...] = outcomes.targets if outcomes.offsets is None else outcomes.targets - outcomes.offsets
    return residuals


class LineSearch(PointwiseObjective):
    def __init__(self, loss: PointwiseLoss, work: Workspace, outcomes: Outcomes) -> None:
        super().__init__(loss, work, outcomes)
        self.directions = None if work.monotone is None else outcomes.asarray(work.monotone)

    def leaf_steps(self, leaves: Array) -> Array:
        work = self.work
        leaf_sums(work)
        if work.rules.sample_below < HASH_RANGE:
            leaves = self.primitives.sampled_leaves(leaves, work)
        steps = self.search(self.outcomes.grouped(work.targets - work.scores, leaves, work.capacity))
        return steps if self.directions is None else monotone_steps(work, steps, self.directions)

    def search(self, residuals: Grouped) -> Array:
        return self.primitives.quantiles(residuals, self.parameters, self.work.reducer)


class HuberSearch(LineSearch):
    def __init__(self, loss: Huber, work: Workspace, outcomes: Outcomes) -> None:
        super().__init__(loss, work, outcomes)
        self.levels, self.halves = (outcomes.asarray([level] * loss.n_outputs) for level in (loss.level, 0.5))
        self.scale = 2.0**outcomes.mass_bits if outcomes.weights is None else 1.0
        self.unit = outcomes.mass_unit / self.scale

    def write_derivatives(self) -> None:
        self.parameters[...] = _thresholds(self.work.targets - self.work.scores, self.levels, self.outcomes)
        super().write_derivatives()

    def search(self, residuals: Grouped) -> Array:
        """From the median, one step by the mean of the clipped deviations."""
        work, xp = self.work, self.work.xp
        medians = self.primitives.quantiles(residuals, self.halves, work.reducer)
        sums = self.primitives.clipped_sums(residuals, medians, self.parameters, self.scale)
        work.reducer.sum(sums)
        shares = xp.astype(sums, xp.float64) * self.unit / xp.maximum(work.nodes["cover"], self.unit)
        return medians + self.parameters[:, None] * clip(shares, 1.0)
