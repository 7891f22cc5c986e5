"""What the boosting loop asks of a loss."""

import math
from collections.abc import Callable
from dataclasses import replace
from enum import StrEnum
from typing import Any, ClassVar, Literal, Self

import numpy as np
from array_api_compat import array_namespace, device

from gpugbdt.arithmetic.formulas import MIN_HESSIAN
from gpugbdt.arrays import Array, to_host
from gpugbdt.backends.interface import FusedLoss
from gpugbdt.backends.loss_interface import DERIVATIVES, Function, LossPrimitives, Pointwise
from gpugbdt.backends.workspace import Workspace
from gpugbdt.losses.outcomes import Outcomes
from gpugbdt.trees.leaf_values import newton_steps

MAX_SIGNALS = 8
"""Target statistics are of at most this many classes, the commonest, or targets."""

MAX_NEWTON_STEPS = 128
MAX_OVERSTATEMENT = 10.0
"""A hessian this many times the curvature that the last step met is a stand-in, such as a constant 1."""
BALANCED = 1e-4
"""Under such a hessian, a mean gradient below this share of the gradients' mean size is as good as 0."""


class Link(StrEnum):
    """How raw scores become predictions."""

    IDENTITY = "identity"
    LOG = "log"
    """exp(score)."""
    LOGIT = "logit"
    """sigmoid(score), the probability of the second class."""
    HALF_LOGIT = "half_logit"
    """sigmoid(2 score), likewise."""
    SOFTMAX = "softmax"
    SORT = "sort"
    """A row's scores in ascending order."""
    FIRST = "first"
    """The first of a row's two scores. The second is the log of its spread."""


class Loss:
    """Scores are float64 (outputs, rows), and targets float64 (targets, rows).

    A loss is a frozen dataclass whose fields are all that a saved model keeps of it.
    """

    name: ClassVar[str]
    fused: ClassVar[FusedLoss] = FusedLoss.NONE
    searches_line: ClassVar[bool] = False
    """Whether the loss sets the leaves itself, as a line search does, in other units than the gradients'."""
    max_step: ClassVar[float] = 0.0
    """The default `max_delta_step`."""
    allows_sampling: ClassVar[bool] = True
    """Whether the defaults may draw rows and columns."""
    has_noisy_targets: ClassVar[bool] = False
    """Whether a row says so little that the best cuts of a small table are mostly luck."""
    is_robust: ClassVar[bool] = False
    """Whether a far target pulls no harder than a near one, though it adds all its distance to the loss."""
    averages_targets: ClassVar[bool] = False
    """Whether a leaf's step is the mean of its residuals, which a few large ones can sway."""
    corrected_on: ClassVar[Literal["training rows", "held-out rows"] | None] = None
    """The rows whose scores `correction` takes, after a fit with folds."""
    keeps_baseline: ClassVar[bool] = False
    """Whether a finished model needs `with_baseline`."""
    target_range: ClassVar[tuple[float, float]] = (-math.inf, math.inf)
    """No interval goes beyond it."""
    output_noun: ClassVar[str] = "target"

    n_outputs: int = 1
    """The raw scores of a row."""
    link: Link = Link.IDENTITY

    @property
    def n_targets(self) -> int:
        """The columns of `y`."""
        return 1 if self.link is Link.SOFTMAX else self.n_outputs

    @property
    def n_predictions(self) -> int:
        """What the link leaves of a row's raw scores."""
        return 1 if self.link is Link.FIRST else self.n_outputs

    @property
    def n_classes(self) -> int | None:
        return {Link.LOGIT: 2, Link.HALF_LOGIT: 2, Link.SOFTMAX: self.n_outputs}.get(self.link)

    @property
    def has_several_labels(self) -> bool:
        """Whether `y` is a matrix of 0 and 1, in which each column is a label that a row may have."""
        return self.n_classes is not None and self.n_targets > 1

    @property
    def output_ids(self) -> list[Any]:
        """What tells the outputs apart, where they are not classes."""
        return list(range(self.n_outputs))

    @property
    def metric(self) -> str:
        """The name of the metric that measures this loss."""
        return self.name

    def check_targets(self, y: Array) -> None:
        """Refuse targets outside the loss's domain. `y` is as the user gave it, rows first."""

    def check_offsets(self, offsets: Array) -> None:
        """Refuse offsets, of shape (rows, 1 or outputs), that cannot be meant."""
        if self.link is Link.SOFTMAX and offsets.shape[1] == 1:
            raise ValueError(
                "offset needs a column for each class: the same one for all changes nothing. "
                "Pass offset= of shape (rows, classes), without offset_column"
            )

    def offsets_by_output(self, offsets: Array) -> Array:
        """The user's offsets of shape (rows, 1 or outputs), as they are added to the raw scores."""
        return offsets

    def hessian_scale(self, outcomes: Outcomes) -> float:
        """A typical row's hessian at weight 1, which is the unit of the default regularisers."""
        return 1.0

    def typical_length(self, outcomes: Outcomes) -> float:
        """Rounds times learning rate, on 10,000 rows. A label of two classes says little about its row."""
        if outcomes.query_ids is not None or self.n_classes == 2:
            return 10.0
        return 45.0 if self.averages_targets or self.n_classes else 30.0

    def signals(self, outcomes: Outcomes) -> tuple[Outcomes, list[int]]:
        """The rows with targets whose means by level are worth a column, and the class or target of each."""
        if self.n_classes and self.n_classes > 2:
            shares = class_shares(outcomes, range(self.n_classes))
            labels = sorted(np.argsort(-shares, kind="stable")[:MAX_SIGNALS].tolist())
            is_class = outcomes.targets == outcomes.asarray(labels)[:, None]
            return replace(outcomes, targets=outcomes.xp.astype(is_class, outcomes.xp.float64)), labels
        has_residuals = outcomes.offsets is not None and not self.n_classes
        targets = outcomes.targets - outcomes.offsets if has_residuals else outcomes.targets
        labels = list(range(min(self.n_targets, MAX_SIGNALS)))
        return replace(outcomes, targets=targets[: len(labels), :]), labels

    def can_learn(self, outcomes: Outcomes) -> bool:
        """Whether these rows, which may be those of a fold, have a best constant."""
        return True

    def strata(self, outcomes: Outcomes) -> tuple[Array, int]:
        """int32 (rows), and its bound: the kinds of row of which every fold must keep one to train on."""
        if self.has_several_labels:
            return by_rarest(outcomes.targets == 1, outcomes)
        if outcomes.measured is not None:
            return by_rarest(outcomes.measured, outcomes)
        codes = outcomes.targets[0, :] if self.n_classes else outcomes.xp.zeros_like(outcomes.targets[0, :])
        return outcomes.xp.astype(codes, outcomes.xp.int32), self.n_classes or 1

    def correction(self, rows: Outcomes, scores: Array) -> np.ndarray:
        """What to add to each raw score of a finished model, from the rows of `corrected_on`."""
        raise NotImplementedError(f"The {self.name} loss needs no correction")

    def error_units(self, scores: Array, primitives: LossPrimitives) -> Array:
        """What the loss expects each prediction's error to be in proportion to, as an array or one number."""
        return 1.0

    def with_baseline(self, rows: Outcomes, scores: Array) -> Self:
        """The loss with what a finished model keeps of its training rows, which it gives these scores."""
        raise NotImplementedError(f"The {self.name} loss keeps no baseline")

    def unbounded_targets(self, outcomes: Outcomes) -> Array | None:
        """The values that the first gradients grow with, or None if no target can make one large."""
        return None

    def best_constant(self, outcomes: Outcomes) -> np.ndarray:
        """The raw score of each output that, added to any offsets, minimises the loss."""
        return newton_constant(self.derivatives, np.zeros(self.n_outputs), outcomes)

    def derivatives(self, scores: Array, targets: Array) -> tuple[Array, Array]:
        """Each row's gradient and hessian, before weights."""
        raise NotImplementedError(f"The {self.name} loss has no derivatives for a row by itself")

    def objective(self, work: Workspace, outcomes: Outcomes) -> "Objective":
        return Objective(self, work, outcomes)

    def without_code(self) -> "Loss":
        """As a model keeps it, so that the model can be pickled whatever trained it."""
        return self

    def raw_score(self, prediction: float) -> float:
        """The raw score that predicts this."""
        if self.link in (Link.LOG, Link.SOFTMAX):
            if prediction <= 0:
                raise ValueError(f"base_score must be above 0 for the {self.name} loss, not {prediction!r}")
            return math.log(prediction)
        if self.link in (Link.LOGIT, Link.HALF_LOGIT):
            return math.log(prediction / (1 - prediction)) * (1.0 if self.link is Link.LOGIT else 0.5)
        return prediction

    def prediction(self, scores: Array, primitives: LossPrimitives) -> Array:
        """The link applied to scores of shape (outputs, rows)."""
        link = self.link
        if link is Link.LOGIT or link is Link.HALF_LOGIT:
            return primitives.apply(Function.SIGMOID, scores if link is Link.LOGIT else 2.0 * scores)
        if link is Link.IDENTITY:
            return scores
        if link is Link.FIRST:
            return scores[:1, :]
        if link is Link.LOG:
            return primitives.apply(Function.EXP, scores)
        if link is Link.SORT:
            return array_namespace(scores).sort(scores, axis=0)
        return primitives.softmax(scores)


class PointwiseLoss(Loss):
    """A loss whose derivatives the backends work out in one pass."""

    pointwise: ClassVar[Pointwise]

    @property
    def parameters(self) -> tuple[float, ...]:
        """The formula's parameter for each output."""
        return (0.0,) * self.n_outputs

    def derivatives(self, scores: Array, targets: Array) -> tuple[Array, Array]:
        parameters = array_namespace(scores).asarray(self.parameters, device=device(scores))
        return DERIVATIVES[self.pointwise](scores, targets, parameters[:, None])

    def objective(self, work: Workspace, outcomes: Outcomes) -> "Objective":
        return PointwiseObjective(self, work, outcomes)


class Objective:
    """A loss at work in one fit. Whatever it needs from the host, it uploads when it is made."""

    is_device_code = True
    """False if a round sorts or reads on the host, so that it cannot be recorded and replayed."""

    def __init__(self, loss: Loss, work: Workspace, outcomes: Outcomes) -> None:
        self.loss, self.work, self.outcomes, self.primitives = loss, work, outcomes, outcomes.primitives

    def write_derivatives(self) -> None:
        self.work.write_weighted(*self.loss.derivatives(self.work.scores, self.work.targets))

    def leaf_steps(self, leaves: Array) -> Array:
        """float64 (outputs, nodes): what each leaf adds to its rows, before the learning rate."""
        return newton_steps(self.work)


class PointwiseObjective(Objective):
    def __init__(self, loss: PointwiseLoss, work: Workspace, outcomes: Outcomes) -> None:
        super().__init__(loss, work, outcomes)
        self.pointwise, self.parameters = loss.pointwise, outcomes.asarray(loss.parameters)

    def write_derivatives(self) -> None:
        self.primitives.write_derivatives(self.pointwise, self.parameters, self.work)


def newton_constant(
    derivatives: Callable[[Array, Array], tuple[Array, Array]], start: np.ndarray, outcomes: Outcomes
) -> np.ndarray:
    """Newton's method, within a reach that halves when steps turn, and doubles while they go one way.

    Where the hessian overstates the curvature, its steps would crawl, so they follow the secant instead.
    """
    xp, constant, reach, previous = outcomes.xp, start, np.ones_like(start), np.zeros_like(start)
    last_gradient, turns = np.zeros_like(start), np.zeros(len(start), bool)
    has_turned = turns
    scores = xp.empty((len(start), outcomes.n_rows), dtype=xp.float64, device=outcomes.device)
    for _ in range(MAX_NEWTON_STEPS):
        scores[...] = outcomes.asarray(constant)[:, None]
        if outcomes.offsets is not None:
            scores += outcomes.offsets
        gradients, hessians = derivatives(scores, outcomes.targets)
        gradient, hessian = to_host(outcomes.mean(gradients)), to_host(outcomes.mean(hessians))
        secant = np.divide(gradient - last_gradient, previous, out=hessian.copy(), where=previous != 0)
        is_flat = MAX_OVERSTATEMENT * np.maximum(secant, MIN_HESSIAN) < hessian
        step = -gradient / np.maximum(np.where(is_flat, secant, hessian), 1e-200)
        if is_flat.any():
            step[is_flat & (np.abs(gradient) < BALANCED * to_host(outcomes.mean(abs(gradients))))] = 0.0
        # Once flat steps have passed the best constant, a reach that grew again could circle it for ever.
        growth, turns = np.where(turns | (is_flat & has_turned), 1.0, 2.0), np.sign(step) * previous < 0
        reach, has_turned = np.where(turns, np.abs(previous) / 2, growth * reach), has_turned | turns
        previous, last_gradient = np.clip(step, -reach, reach), gradient
        constant = constant + previous
        if np.all(np.abs(previous) <= 1e-10 * np.abs(constant) + 1e-13):
            return constant
    # A loss that falls without end has no best constant.
    return np.where(has_turned | (np.abs(previous) < reach), constant, start)


def by_rarest(has_target: Array, outcomes: Outcomes) -> tuple[Array, int]:
    """Strata by the rarest target that a row has, from a mask of shape (targets, rows). 0 is for none."""
    xp, strata = outcomes.xp, outcomes.xp.zeros_like(has_target[0, :], dtype=outcomes.xp.int32)
    for target in np.argsort(-to_host(outcomes.total(xp.astype(has_target, xp.float64))), kind="stable"):
        strata = xp.where(has_target[int(target), :], int(target) + 1, strata)
    return strata, has_target.shape[0] + 1


def one_hot(targets: Array, n_classes: int) -> Array:
    xp = array_namespace(targets)
    classes = xp.arange(n_classes, dtype=xp.float64, device=device(targets))[:, None]
    return xp.astype(targets == classes, xp.float64)


def class_shares(outcomes: Outcomes, codes: range) -> np.ndarray:
    """Of the weight. One class at a time, so that memory does not grow with their number."""
    xp, targets = outcomes.xp, outcomes.targets[0, :]
    if outcomes.weights is None:
        counts = np.array([int(xp.sum(xp.astype(targets == code, xp.int64))) for code in codes])
        return np.sum(outcomes.reducer.gather(counts), axis=0) / outcomes.total_rows
    return np.array([float(outcomes.mean(xp.astype(targets == code, xp.float64))) for code in codes])
