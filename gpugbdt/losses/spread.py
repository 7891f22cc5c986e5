"""Losses of a whole distribution. A row's two raw scores are its location and the log of its spread."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from array_api_compat import array_namespace

from gpugbdt.arithmetic.loss_formulas import MAX_DEVIATION, MAX_LOG_MEAN, clip, log
from gpugbdt.arrays import Array, to_host
from gpugbdt.backends.loss_interface import Family, Function, LossPrimitives
from gpugbdt.backends.workspace import Workspace
from gpugbdt.losses.base import Link, Loss, Objective
from gpugbdt.losses.outcomes import Outcomes
from gpugbdt.tables.vectors import require
from gpugbdt.trees.leaf_values import newton_steps

MIN_VARIANCE = 1e-120
"""Keeps the log of the spread finite where every target is the same."""

MAX_SQUARE, KEPT_VARIANCE = 9.0, 0.995
"""Huber's scale caps deviations at 3, which keeps this share of a normal distribution's variance."""
MAX_CAPPING_STEPS, CAPPING_TOLERANCE = 100, 1e-4


class SpreadLoss(Loss):
    family: ClassVar[Family]
    n_outputs = 2
    link = Link.FIRST
    searches_line = True
    output_noun = "output"

    def raw_score(self, prediction: float) -> float:
        raise ValueError(f"base_score is one number, but the {self.name} loss starts from two. Use offset")

    def offsets_by_output(self, offsets: Array) -> Array:
        """A single column moves the location alone."""
        xp = array_namespace(offsets)
        return xp.concat([offsets, xp.zeros_like(offsets)], axis=1) if offsets.shape[1] == 1 else offsets

    def spreads(self, scores: Array, primitives: LossPrimitives) -> Array:
        """(1, rows), from scores of shape (2, rows)."""
        return primitives.apply(Function.EXP, clip(scores[1:, :], MAX_LOG_MEAN))


class SpreadObjective(Objective):
    """The location's trees work in units of the rows' typical spread, so that regularisers need no unit."""

    def __init__(self, loss: SpreadLoss, work: Workspace, outcomes: Outcomes, targets: Array) -> None:
        super().__init__(loss, work, outcomes)
        self.family, self.targets, self.units = loss.family, targets, outcomes.asarray([1.0, 1.0])

    def write_derivatives(self) -> None:
        typical = clip(self.outcomes.mean(self.work.scores[1:, :]), MAX_LOG_MEAN)
        self.units[:1] = self.primitives.apply(Function.EXP, typical)
        self.primitives.write_spread_derivatives(self.family, self.targets, self.units, self.work)

    def leaf_steps(self, leaves: Array) -> Array:
        return newton_steps(self.work) * self.units[:, None]


@dataclass(frozen=True)
class Normal(SpreadLoss):
    """The negative log likelihood of a normal distribution, whose spread is its standard deviation."""

    name = "normal"
    family = Family.NORMAL
    averages_targets = True
    corrected_on = "held-out rows"

    @property
    def n_targets(self) -> int:
        return 1

    @property
    def output_ids(self) -> list[Any]:
        return ["mean", "log_std"]

    def check_offsets(self, offsets: Array) -> None:
        if offsets.shape[1] > 1:
            require(
                abs(offsets[:, 1]) <= MAX_LOG_MEAN, offsets[:, 1], "offset's second column", "a logarithm"
            )

    def typical_length(self, outcomes: Outcomes) -> float:
        """Spreads follow the training rows' residuals, which a longer fit makes smaller than new rows'."""
        return 6.0

    def unbounded_targets(self, outcomes: Outcomes) -> Array:
        return outcomes.targets if outcomes.offsets is None else outcomes.targets - outcomes.offsets[:1, :]

    def signals(self, outcomes: Outcomes) -> tuple[Outcomes, list[int]]:
        return replace(outcomes, targets=self.unbounded_targets(outcomes)), [0]

    def error_units(self, scores: Array, primitives: LossPrimitives) -> Array:
        return self.spreads(scores, primitives)

    def means_and_spreads(self, scores: Array, primitives: LossPrimitives) -> Array:
        return array_namespace(scores).concat([scores[:1, :], self.spreads(scores, primitives)])

    def deviations(self, scores: Array, outcomes: Outcomes) -> Array:
        """(1, rows): how many spreads each target lies above its mean."""
        return clip(
            (outcomes.targets - scores[:1, :]) / self.spreads(scores, outcomes.primitives), MAX_DEVIATION
        )

    def best_constant(self, outcomes: Outcomes) -> np.ndarray:
        residuals = self.unbounded_targets(outcomes)
        precisions = outcomes.xp.ones_like(residuals)
        if outcomes.offsets is not None:
            precisions = outcomes.primitives.apply(Function.EXP, -2.0 * outcomes.offsets[1:, :])
        mean = outcomes.mean(precisions * residuals) / outcomes.mean(precisions)
        variance = to_host(outcomes.mean(precisions * (residuals - mean) * (residuals - mean)))
        return np.concatenate([to_host(mean), 0.5 * log(np.maximum(variance, MIN_VARIANCE))])

    def correction(self, rows: Outcomes, scores: Array) -> np.ndarray:
        """One factor on every spread, which makes it that of new rows. Trees are closer to those they saw.

        A few rows whose spreads are far too small must not widen those of all, so deviations are capped.
        """
        deviations = self.deviations(scores, rows)
        squares = deviations * deviations
        plain = variance = float(rows.mean(squares[0, :]))
        # Errors that are large even beside the median spread are a heavy tail, which the caps must not hide.
        spreads = self.spreads(scores, rows.primitives)
        shares = rows.xp.minimum(spreads / rows.quantiles(spreads, rows.asarray([0.5]))[:, None], 1.0)
        least = max(1.0, float(rows.mean((squares * shares * shares)[0, :])))
        for _ in range(MAX_CAPPING_STEPS):
            capped = float(rows.mean(rows.xp.minimum(squares[0, :], MAX_SQUARE * variance))) / KEPT_VARIANCE
            last, variance = variance, min(plain, max(capped, least))
            if variance >= (1.0 - CAPPING_TOLERANCE) * last:
                break
        return np.concatenate([[0.0], 0.5 * log(np.array([max(variance, MIN_VARIANCE)]))])

    def objective(self, work: Workspace, outcomes: Outcomes) -> Objective:
        return SpreadObjective(self, work, outcomes, outcomes.targets)
