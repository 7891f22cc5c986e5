"""Metrics for classes. A target is the number of its class."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gpugbdt.arrays import Array, to_host
from gpugbdt.backends.loss_interface import Function
from gpugbdt.fixed_point import exact_sum
from gpugbdt.loss_formulas import MAX_MARGIN, clip
from gpugbdt.losses.base import Link, Loss, sum_in_order
from gpugbdt.losses.outcomes import Outcomes
from gpugbdt.metrics.base import Measure, Scored, overall_mean
from gpugbdt.reduce import Reducer


def _log_odds_of_target(loss: Loss, outcomes: Outcomes) -> Array:
    """The factor that turns a raw score into the log odds of the row's own class, of two."""
    return (2.0 * outcomes.targets - 1.0) * (2.0 if loss.link is Link.HALF_LOGIT else 1.0)


def log_loss(loss: Loss, outcomes: Outcomes) -> Measure:
    xp, apply = outcomes.xp, outcomes.primitives.apply
    own = (
        _log_odds_of_target(loss, outcomes) if loss.n_outputs == 1 else xp.astype(outcomes.targets, xp.int64)
    )

    def measure(scored: Scored) -> Array:
        if loss.n_outputs == 1:
            likelihoods = apply(Function.SIGMOID, own * scored.scores)
        else:
            likelihoods = xp.take_along_axis(scored.predictions, own, axis=0)
        return -overall_mean(apply(Function.LOG, likelihoods), outcomes)

    return measure


def exponential(loss: Loss, outcomes: Outcomes) -> Measure:
    if loss.n_outputs > 1:
        raise ValueError(f"The exponential metric is for two classes, but y has {loss.n_outputs}")
    against, apply = -0.5 * _log_odds_of_target(loss, outcomes), outcomes.primitives.apply
    return lambda scored: overall_mean(
        apply(Function.EXP, clip(against * scored.scores, MAX_MARGIN)), outcomes
    )


def accuracy(loss: Loss, outcomes: Outcomes) -> Measure:
    xp = outcomes.xp

    def measure(scored: Scored) -> Array:
        chosen = scored.scores > 0 if loss.n_outputs == 1 else xp.argmax(scored.scores, axis=0, keepdims=True)
        return overall_mean(
            xp.astype(xp.astype(chosen, xp.float64) == outcomes.targets, xp.float64), outcomes
        )

    return measure


def _area_under_roc(positive: Array, negative: Array) -> Array:
    """Each argument holds the mass below a row's score, that up to and with it, and the whole."""
    return 0.5 * (negative[0] + negative[1]) / negative[2]


def _precision(positive: Array, negative: Array) -> Array:
    found = positive[2] - positive[0]
    return found / (found + (negative[2] - negative[0]) + 1e-300)


def _mean_over_positives(term: Callable[[Array, Array], Array], loss: Loss, outcomes: Outcomes) -> Measure:
    """With more than two classes, the plain mean of each class that has rows against the rest."""
    xp = outcomes.xp

    def everywhere(values: Array) -> Array:
        """An order cannot be reduced, so workers share their rows."""
        if not outcomes.reducer.is_distributed:
            return values
        return xp.asarray(np.concatenate(outcomes.reducer.gather(to_host(values))), device=outcomes.device)

    targets = everywhere(outcomes.targets[0, :])
    masses = xp.ones_like(targets, dtype=xp.int64) if outcomes.masses is None else everywhere(outcomes.masses)
    present = sorted(int(code) for code in to_host(xp.unique_values(targets)))
    if len(present) < 2:
        raise ValueError("AUC and average precision need rows of at least two classes, but there is only one")

    def of_class(scores: Array, code: int) -> Array:
        order = xp.argsort(scores, stable=False)
        ordered, mass = xp.take(scores, order), xp.take(masses, order)
        positive = xp.where(xp.take(targets, order) == code, mass, 0)
        bounds = [xp.searchsorted(ordered, ordered, side=side) for side in ("left", "right")]
        sides = []
        for part in (positive, mass - positive):
            running = xp.astype(xp.cumulative_sum(part, include_initial=True), xp.float64)
            sides.append((*(xp.take(running, bound) for bound in bounds), running[-1]))
        terms = term(*sides) * xp.astype(positive, xp.float64)
        return exact_sum(terms, outcomes.total_rows, Reducer()) / sides[0][2]

    def measure(scored: Scored) -> Array:
        if loss.n_outputs == 1:
            return of_class(everywhere(scored.scores[0, :]), 1)
        by_class = [of_class(everywhere(scored.predictions[code, :]), code) for code in present]
        return sum_in_order(xp.stack(by_class)) / len(present)

    return measure


auc = partial(_mean_over_positives, _area_under_roc)
average_precision = partial(_mean_over_positives, _precision)
