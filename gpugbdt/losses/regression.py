"""Smooth losses for real targets. Each output has a target of its own."""

import math
from dataclasses import dataclass, replace

import numpy as np
from array_api_compat import array_namespace

from gpugbdt.arithmetic.formulas import exp, logistic_derivatives
from gpugbdt.arithmetic.loss_formulas import MAX_LOG_MEAN, clip, log
from gpugbdt.arrays import Array, to_host
from gpugbdt.backends.interface import FusedLoss
from gpugbdt.backends.loss_interface import Function, LossPrimitives, Pointwise
from gpugbdt.losses.base import Link, Loss, PointwiseLoss, by_rarest, newton_constant
from gpugbdt.losses.classification import MIN_PRIOR
from gpugbdt.losses.outcomes import Outcomes
from gpugbdt.tables.vectors import require


@dataclass(frozen=True)
class SquaredError(Loss):
    n_outputs: int = 1
    name = "squared_error"
    fused = FusedLoss.SQUARED_ERROR
    metric = "rmse"
    averages_targets = True

    def unbounded_targets(self, outcomes: Outcomes) -> Array:
        return outcomes.targets if outcomes.offsets is None else outcomes.targets - outcomes.offsets

    def best_constant(self, outcomes: Outcomes) -> np.ndarray:
        return to_host(outcomes.mean(self.unbounded_targets(outcomes)))

    def derivatives(self, scores: Array, targets: Array) -> tuple[Array, Array]:
        return scores - targets, array_namespace(scores).ones_like(scores)


class Deviance(PointwiseLoss):
    """Half the deviance of a target whose variance grows as its mean to some power."""

    link = Link.LOG
    max_step = 0.7
    """A Newton step on a few large counts overshoots without limit. This one about doubles a mean."""
    corrected_on = "training rows"
    target_range = (0.0, math.inf)
    power: float

    @property
    def parameters(self) -> tuple[float, ...]:
        return (float(self.power),) * self.n_outputs

    def check_targets(self, y: Array) -> None:
        is_valid, requirement = (y > 0, "above 0") if self.power == 2 else (y >= 0, "non-negative")
        require(is_valid, y, "y", f"{requirement} for the {self.name} loss")

    def check_offsets(self, offsets: Array) -> None:
        requirement = f"the logarithm of the exposure, within ±{MAX_LOG_MEAN:g}"
        require(abs(offsets) <= MAX_LOG_MEAN, offsets, "offset", requirement)

    def hessian_scale(self, outcomes: Outcomes) -> float:
        if self.power == 2:
            return 1.0
        median = outcomes.positive_median(outcomes.targets, is_weighted=True)
        if self.power == 1:
            return median
        # `**` may differ in its last bit from one machine to the next.
        return float(exp((2 - self.power) * log(np.array([median])))[0])

    def signals(self, outcomes: Outcomes) -> tuple[Outcomes, list[int]]:
        """Rates, weighted by their exposure."""
        if outcomes.offsets is not None:
            exposures = outcomes.primitives.apply(Function.EXP, outcomes.offsets)
            weights = exposures[0, :] if outcomes.weights is None else exposures[0, :] * outcomes.weights
            outcomes = replace(outcomes, targets=outcomes.targets / exposures, weights=weights, offsets=None)
        return super().signals(outcomes)

    def can_learn(self, outcomes: Outcomes) -> bool:
        return bool(np.all(to_host(outcomes.mean(outcomes.where_measured(outcomes.targets))) > 0))

    def strata(self, outcomes: Outcomes) -> tuple[Array, int]:
        """By the rarest target that is above 0 in the row, since one that is all 0 cannot be fitted."""
        return by_rarest(outcomes.targets > 0, outcomes)

    def error_units(self, scores: Array, primitives: LossPrimitives) -> Array:
        return primitives.apply(Function.EXP, 0.5 * self.power * clip(scores, MAX_LOG_MEAN))

    def correction(self, rows: Outcomes, scores: Array) -> np.ndarray:
        """The predictions then add up to the targets."""
        predicted = rows.mean(self.prediction(scores, rows.primitives))
        return log(to_host(rows.mean(rows.targets) / predicted))

    def typical_length(self, outcomes: Outcomes) -> float:
        """A count that is mostly 0 says little about its row, but bounded steps need time to get far."""
        is_positive = outcomes.xp.astype(outcomes.targets > 0, outcomes.xp.float64)
        return max(10.0, 30.0 * float(to_host(outcomes.mean(is_positive)).max()))

    def unbounded_targets(self, outcomes: Outcomes) -> Array:
        return outcomes.targets

    def best_constant(self, outcomes: Outcomes) -> np.ndarray:
        observed, expected = outcomes.targets, 1.0
        if outcomes.offsets is not None:
            observed = observed * outcomes.primitives.apply(Function.EXP, (1 - self.power) * outcomes.offsets)
            exposures = outcomes.primitives.apply(Function.EXP, (2 - self.power) * outcomes.offsets)
            expected = outcomes.mean(outcomes.xp.broadcast_to(exposures, observed.shape))
        means = to_host(outcomes.mean(observed) / expected)
        if not np.all(means > 0):
            raise ValueError(f"y must be above 0 somewhere for the {self.name} loss, but a target is all 0")
        return np.array([math.log(mean) for mean in means])


@dataclass(frozen=True)
class Poisson(Deviance):
    n_outputs: int = 1
    name = "poisson"
    pointwise = Pointwise.POISSON
    power = 1.0


@dataclass(frozen=True)
class Gamma(Deviance):
    n_outputs: int = 1
    name = "gamma"
    pointwise = Pointwise.GAMMA
    power = 2.0


@dataclass(frozen=True)
class Tweedie(Deviance):
    n_outputs: int = 1
    power: float = 1.5
    name = "tweedie"
    pointwise = Pointwise.TWEEDIE


@dataclass(frozen=True)
class Shares(Loss):
    """The log loss of two classes, for a target that is the share of the second."""

    n_outputs: int = 1
    name = "log_loss"
    link = Link.LOGIT
    fused = FusedLoss.LOGISTIC
    target_range = (0.0, 1.0)

    @property
    def n_classes(self) -> None:
        return None

    def check_targets(self, y: Array) -> None:
        require((y >= 0) & (y <= 1), y, "y", "a share from 0 to 1 for the log_loss loss")

    def raw_score(self, prediction: float) -> float:
        if not 0 < prediction < 1:
            raise ValueError(f"base_score must be above 0 and below 1 for shares, not {prediction!r}")
        return super().raw_score(prediction)

    def hessian_scale(self, outcomes: Outcomes) -> float:
        """1 for labels, as in the classifier. Shares that keep close to 0 or to 1 have less to offer."""
        sizes = (outcomes.positive_median(own, True) for own in (outcomes.targets, 1.0 - outcomes.targets))
        return min(size or 1.0 for size in sizes)

    def typical_length(self, outcomes: Outcomes) -> float:
        """A share of exactly 0 or 1 says as little as a label does."""
        is_between = (outcomes.targets > 0) & (outcomes.targets < 1)
        between = outcomes.mean(outcomes.xp.astype(is_between, outcomes.xp.float64))
        return 10.0 + 20.0 * float(to_host(between).max())

    def signals(self, outcomes: Outcomes) -> tuple[Outcomes, list[int]]:
        """The shares, less what any offsets predict."""
        if outcomes.offsets is not None:
            scores = outcomes.offsets + outcomes.asarray(self.best_constant(outcomes))[:, None]
            outcomes = replace(outcomes, offsets=self.prediction(scores, outcomes.primitives))
        return super().signals(outcomes)

    def strata(self, outcomes: Outcomes) -> tuple[Array, int]:
        """By the rarest target that is not below its mean in the row, so that few such reach every fold."""
        return by_rarest(outcomes.targets >= outcomes.mean(outcomes.targets)[:, None], outcomes)

    def best_constant(self, outcomes: Outcomes) -> np.ndarray:
        means = np.clip(to_host(outcomes.mean(outcomes.targets)), MIN_PRIOR, 1 - MIN_PRIOR)
        constant = log(means / (1.0 - means))
        if outcomes.offsets is None:
            return constant
        start = constant - to_host(outcomes.mean(outcomes.offsets))
        return newton_constant(self.derivatives, start, outcomes)

    def derivatives(self, scores: Array, targets: Array) -> tuple[Array, Array]:
        return logistic_derivatives(scores, targets)

    def error_units(self, scores: Array, primitives: LossPrimitives) -> Array:
        variances = primitives.apply(Function.SIGMOID, scores) * primitives.apply(Function.SIGMOID, -scores)
        return array_namespace(scores).sqrt(variances)
