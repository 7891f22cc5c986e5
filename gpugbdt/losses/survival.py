"""Losses for right-censored times. The targets are a time, and 1 if the event came then or else 0.

A row's first raw score is its risk: the higher, the sooner its event.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from array_api_compat import array_namespace, device

from gpugbdt.arithmetic.formulas import MIN_HESSIAN, exp
from gpugbdt.arithmetic.loss_formulas import MAX_DEVIATION, clip, log, log_logistic_slopes
from gpugbdt.arrays import Array
from gpugbdt.backends.loss_interface import Family, Function, LossPrimitives
from gpugbdt.backends.workspace import Workspace
from gpugbdt.losses.base import Loss, Objective
from gpugbdt.losses.outcomes import Outcomes
from gpugbdt.losses.product_limit import ProductLimit, bisect
from gpugbdt.losses.risk_sets import MAX_RISK_SPAN, RiskSets
from gpugbdt.losses.spread import SpreadLoss, SpreadObjective
from gpugbdt.tables.vectors import require

MAX_BASELINE_STEPS = 2048
"""With more distinct times of events, the baseline keeps this many, at even shares of the events."""

MAX_START_STEPS, START_TOLERANCE = 40, 1e-6
MAX_LOG_WIDENING, WIDENING_HALVINGS = 16.0, 16


class SurvivalLoss(Loss):
    has_noisy_targets = True

    @property
    def n_targets(self) -> int:
        return 2

    def check_offsets(self, offsets: Array) -> None:
        if offsets.shape[1] > 1:
            raise ValueError("offset is added to the risk, so it has one value for each row")
        bound = MAX_RISK_SPAN / 2
        require(abs(offsets) <= bound, offsets, "offset", f"a risk on the log scale, within ±{bound:g}")

    def typical_length(self, outcomes: Outcomes) -> float:
        return 6.0

    def strata(self, outcomes: Outcomes) -> tuple[Array, int]:
        return outcomes.xp.astype(outcomes.targets[1, :], outcomes.xp.int32), 2

    def survival(self, times: np.ndarray, scores: Array, primitives: LossPrimitives) -> Array:
        """(times, rows): the chance of no event up to and at each time."""
        raise NotImplementedError


@dataclass(frozen=True)
class Cox(SurvivalLoss):
    """The negative log partial likelihood, with Breslow's rule for ties. The risk is a log hazard ratio."""

    baseline_times: tuple[float, ...] = field(default=(), compare=False, repr=False)
    baseline_log_hazards: tuple[float, ...] = field(default=(), compare=False, repr=False)
    """The log of the cumulative hazard at a risk of 0, from each of the times until the next."""
    risk_factor: float = field(default=1.0, compare=False, repr=False)
    """Curves multiply the risks by it, since Breslow's rule shrinks them where many times are tied."""
    name = "cox"
    max_step = 2.0
    """An early event has a tiny hessian, and its Newton step would overshoot without limit."""
    keeps_baseline = True

    def __post_init__(self) -> None:
        if len(self.baseline_times) != len(self.baseline_log_hazards):
            raise ValueError("The cox loss needs as many baseline_log_hazards as baseline_times")

    def raw_score(self, prediction: float) -> float:
        raise ValueError("base_score means nothing to the cox loss: adding to every risk changes no order")

    def best_constant(self, outcomes: Outcomes) -> np.ndarray:
        """No constant changes the loss."""
        return np.zeros(1)

    def signals(self, outcomes: Outcomes) -> tuple[Outcomes, list[int]]:
        """Events beyond those expected before any tree."""
        events = outcomes.targets[1:, :]
        scores = outcomes.xp.zeros_like(events) if outcomes.offsets is None else outcomes.offsets
        return replace(outcomes, targets=events - RiskSets(outcomes).expected_events(scores[0, :])), [0]

    def objective(self, work: Workspace, outcomes: Outcomes) -> Objective:
        return PartialLikelihood(self, work, outcomes)

    def with_baseline(self, rows: Outcomes, scores: Array) -> Self:
        limit = ProductLimit(rows, scores)
        factor = limit.risk_factor()
        times, logs = limit.moments, limit.log_hazards(factor)
        if len(times) > MAX_BASELINE_STEPS:
            kept = np.arange(MAX_BASELINE_STEPS) * (len(times) - 1) // (MAX_BASELINE_STEPS - 1)
            times, logs = times[kept], logs[kept]
        return replace(
            self,
            baseline_times=tuple(times.tolist()),
            baseline_log_hazards=tuple(logs.tolist()),
            risk_factor=factor,
        )

    def survival(self, times: np.ndarray, scores: Array, primitives: LossPrimitives) -> Array:
        steps = np.searchsorted(self.baseline_times, times, side="right")
        logs = np.array([-np.inf, *self.baseline_log_hazards])[steps, None]
        logs = array_namespace(scores).asarray(logs, device=device(scores))
        hazards = primitives.apply(Function.EXP, logs + self.risk_factor * scores)
        return primitives.apply(Function.EXP, -hazards)


class PartialLikelihood(Objective):
    def __init__(self, loss: Cox, work: Workspace, outcomes: Outcomes) -> None:
        super().__init__(loss, work, outcomes)
        self.risk_sets = RiskSets(outcomes)

    def write_derivatives(self) -> None:
        """The hessian is that under a fixed baseline: a bound on the true one, which couples all rows."""
        work = self.work
        expected = self.risk_sets.expected_events(work.scores[0, :])[None, :]
        work.write_weighted(expected - work.targets[1:, :], expected + MIN_HESSIAN)


@dataclass(frozen=True)
class AcceleratedFailure(SurvivalLoss, SpreadLoss):
    """Log time is logistic. The risk is minus its median, and all rows have the same spread."""

    name = "aft"
    family = Family.LOG_LOGISTIC
    corrected_on = "held-out rows"

    @property
    def output_ids(self) -> list[Any]:
        return ["risk", "log_spread"]

    def check_targets(self, y: Array) -> None:
        require(y[:, 0] > 0, y[:, 0], "The time in y", "above 0 for the aft loss")

    def hessian_scale(self, outcomes: Outcomes) -> float:
        """That of an event, on average."""
        return 1.0 / 3.0

    def log_times(self, outcomes: Outcomes) -> Array:
        return outcomes.primitives.apply(Function.LOG, outcomes.targets[:1, :])

    def deviations(self, log_times: Array, scores: Array, primitives: LossPrimitives) -> Array:
        """How many spreads each log time lies above its median."""
        return clip((log_times + scores[:1, :]) / self.spreads(scores, primitives), MAX_DEVIATION)

    def _slopes(self, constant: np.ndarray, residuals: Array, outcomes: Outcomes) -> tuple[Array, ...]:
        """At these raw scores: the deviations, and the loss's gradient and hessian along them."""
        deviations = self.deviations(residuals, outcomes.asarray(constant)[:, None], outcomes.primitives)
        failed = outcomes.primitives.apply(Function.SIGMOID, deviations)
        return deviations, *log_logistic_slopes(deviations, failed, outcomes.targets[1:, :])

    def _residuals(self, outcomes: Outcomes) -> Array:
        log_times = self.log_times(outcomes)
        return log_times if outcomes.offsets is None else log_times + outcomes.offsets[:1, :]

    def best_constant(self, outcomes: Outcomes) -> np.ndarray:
        """Newton's method on both scores at once, since heavy censoring ties the one to the other."""

        def mean(values: Array) -> float:
            return float(outcomes.mean(values[0, :]))

        residuals, events = self._residuals(outcomes), mean(outcomes.targets[1:, :])
        constant = np.array([-mean(residuals), 0.0])
        for _ in range(MAX_START_STEPS if events else 0):
            deviations, gradients, hessians = self._slopes(constant, residuals, outcomes)
            pull, curvature = mean(gradients), mean(hessians)
            centre = mean(hessians * deviations) / curvature
            apart = deviations - centre
            widening = (mean(gradients * apart) - events) / (mean(hessians * apart * apart) + events)
            steps = np.array([centre * widening - pull / curvature, widening]) / max(1.0, abs(widening))
            constant = constant + steps * [exp(constant[1:])[0], 1.0]
            if np.abs(steps).max() < START_TOLERANCE:
                break
        return constant

    def correction(self, rows: Outcomes, scores: Array) -> np.ndarray:
        """The likeliest factor on the spread, for new rows. Trees are closer to those that they saw."""
        log_times, events = self.log_times(rows), rows.targets[1:, :]

        def is_too_narrow(widening: float) -> bool:
            deviations = self.deviations(
                log_times, scores + rows.asarray([[0.0], [widening]]), rows.primitives
            )
            failed = rows.primitives.apply(Function.SIGMOID, deviations)
            gradients = log_logistic_slopes(deviations, failed, events)[0]
            return float(rows.mean((deviations * gradients - events)[0, :])) > 0

        if not float(rows.mean(events[0, :])):
            return np.zeros(2)
        return np.array([0.0, bisect(is_too_narrow, -MAX_LOG_WIDENING, MAX_LOG_WIDENING, WIDENING_HALVINGS)])

    def signals(self, outcomes: Outcomes) -> tuple[Outcomes, list[int]]:
        """How each row pulls at its risk before any tree."""
        gradients = self._slopes(self.best_constant(outcomes), self._residuals(outcomes), outcomes)[1]
        return replace(outcomes, targets=-gradients), [0]

    def objective(self, work: Workspace, outcomes: Outcomes) -> Objective:
        targets = outcomes.xp.concat([self.log_times(outcomes), outcomes.targets[1:, :]])
        return SharedSpread(self, work, outcomes, targets)

    def survival(self, times: np.ndarray, scores: Array, primitives: LossPrimitives) -> Array:
        logs = np.where(times > 0, log(times), -np.inf)[:, None]
        logs = array_namespace(scores).asarray(logs, device=device(scores))
        return primitives.apply(Function.SIGMOID, -self.deviations(logs, scores, primitives))


class SharedSpread(SpreadObjective):
    """The spread's tree is given no gradients, so it stays one leaf, which takes the step of all rows."""

    def __init__(self, loss: SpreadLoss, work: Workspace, outcomes: Outcomes, targets: Array) -> None:
        super().__init__(loss, work, outcomes, targets)
        self.spread_step = outcomes.asarray([0.0])

    def write_derivatives(self) -> None:
        super().write_derivatives()
        work, total = self.work, self.outcomes.total
        self.spread_step[...] = clip(-total(work.gradients[1:, :]) / total(work.hessians[1:, :]), 1.0)
        work.gradients[1, :] = 0.0

    def leaf_steps(self, leaves: Array) -> Array:
        steps = super().leaf_steps(leaves)
        steps[1, :] = self.spread_step
        return steps
