"""Losses for classes. A target is the number of its class."""

from dataclasses import dataclass

import numpy as np

from gpugbdt.arithmetic import formulas
from gpugbdt.arrays import Array, to_host
from gpugbdt.backends.interface import FusedLoss
from gpugbdt.backends.loss_interface import Function, Pointwise, softmax
from gpugbdt.backends.workspace import Workspace
from gpugbdt.losses.base import (
    Link,
    Loss,
    Objective,
    PointwiseLoss,
    PointwiseObjective,
    class_shares,
    newton_constant,
    one_hot,
)
from gpugbdt.losses.outcomes import Outcomes
from gpugbdt.trees.leaf_values import is_grown, newton_steps

MIN_PRIOR = 1e-15
"""Keeps the starting score of a class without weight finite."""

MIN_ERROR = 1e-10
"""Keeps the weight of an AdaBoost tree that makes no mistake finite."""


class ClassLoss(Loss):
    def best_constant(self, outcomes: Outcomes) -> np.ndarray:
        if self.has_several_labels:
            priors = to_host(outcomes.mean(outcomes.targets))
        else:
            priors = class_shares(outcomes, range(1, 2) if self.n_outputs == 1 else range(self.n_outputs))
        constant = np.array([self.raw_score(min(max(prior, MIN_PRIOR), 1 - MIN_PRIOR)) for prior in priors])
        if outcomes.offsets is None:
            return constant
        return newton_constant(
            self.derivatives, constant - to_host(outcomes.mean(outcomes.offsets)), outcomes
        )


@dataclass(frozen=True)
class Logistic(ClassLoss):
    """For two classes, or with an output for each of several labels."""

    n_outputs: int = 1
    name = "logistic"
    link = Link.LOGIT
    fused = FusedLoss.LOGISTIC
    metric = "log_loss"

    def derivatives(self, scores: Array, targets: Array) -> tuple[Array, Array]:
        return formulas.logistic_derivatives(scores, targets)


@dataclass(frozen=True)
class Softmax(ClassLoss):
    n_outputs: int = 3
    name = "softmax"
    link = Link.SOFTMAX
    fused = FusedLoss.SOFTMAX
    metric = "log_loss"

    def derivatives(self, scores: Array, targets: Array) -> tuple[Array, Array]:
        return formulas.softmax_derivatives(softmax(scores), one_hot(targets, self.n_outputs))


@dataclass(frozen=True)
class Exponential(ClassLoss, PointwiseLoss):
    name = "exponential"
    link = Link.HALF_LOGIT
    pointwise = Pointwise.EXPONENTIAL


@dataclass(frozen=True)
class AdaBoost(PointwiseLoss):
    """The exponential loss, with leaves that vote and one weight for the whole tree."""

    name = "adaboost"
    link = Link.HALF_LOGIT
    pointwise = Pointwise.EXPONENTIAL
    searches_line = True
    allows_sampling = False
    metric = "exponential"

    def hessian_scale(self, outcomes: Outcomes) -> float:
        """The rows' weights shrink without end, and only their ratios matter."""
        return 0.0

    def best_constant(self, outcomes: Outcomes) -> np.ndarray:
        """AdaBoost starts with every row at its own weight."""
        return np.zeros(1)

    def objective(self, work: Workspace, outcomes: Outcomes) -> Objective:
        return WeightedVote(self, work, outcomes)


class WeightedVote(PointwiseObjective):
    def leaf_steps(self, leaves: Array) -> Array:
        xp, nodes = self.work.xp, self.work.nodes
        votes = 2 * xp.astype(newton_steps(self.work) > 0, xp.int64) - 1
        is_leaf = is_grown(self.work) & (nodes["left"] < 0)
        # A row's |gradient| is its hessian, so both have the same unit.
        total, against = (
            xp.astype(xp.sum(xp.where(is_leaf, sums, 0), axis=1, keepdims=True), xp.float64)
            for sums in (nodes["leaf_hessian"], votes * nodes["leaf_gradient"])
        )
        error = xp.minimum(xp.maximum(0.5 * (total + against) / xp.maximum(total, 1.0), MIN_ERROR), 0.5)
        return xp.astype(votes, xp.float64) * (
            0.5 * self.primitives.apply(Function.LOG, (1.0 - error) / error)
        )
