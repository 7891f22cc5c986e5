"""Metrics for classes. A target is the number of its class."""

from collections.abc import Callable
from functools import partial

from array_api_compat import array_namespace

from gpugbdt.arithmetic.loss_formulas import MAX_MARGIN, clip
from gpugbdt.arrays import Array, sum_in_order
from gpugbdt.backends.loss_interface import Function, LossPrimitives
from gpugbdt.losses.base import Link, Loss
from gpugbdt.losses.outcomes import Outcomes
from gpugbdt.metrics.base import Measure, Scored, overall_mean
from gpugbdt.workers.reducer import Reducer


def _log_odds_of_target(loss: Loss, outcomes: Outcomes) -> Array:
    """The factor that turns a raw score into the log odds of the row's own class, given two classes."""
    return (2.0 * outcomes.targets - 1.0) * (2.0 if loss.link is Link.HALF_LOGIT else 1.0)


def log_loss(loss: Loss, outcomes: Outcomes) -> Measure:
    xp, apply = outcomes.xp, outcomes.primitives.apply
    has_two = loss.link is not Link.SOFTMAX
    own = (
        outcomes.where_measured(_log_odds_of_target(loss, outcomes))
        if has_two
        else xp.astype(outcomes.targets, xp.int64)
    )

    def measure(scored: Scored) -> Array:
        if has_two:
            likelihoods = apply(Function.SIGMOID, own * scored.scores)
        else:
            likelihoods = xp.take_along_axis(scored.predictions, own, axis=0)
        return -overall_mean(apply(Function.LOG, likelihoods), outcomes)

    return measure


def exponential(loss: Loss, outcomes: Outcomes) -> Measure:
    if loss.link is Link.SOFTMAX:
        raise ValueError(f"The exponential metric is for two classes, but y has {loss.n_outputs}")
    against, apply = -0.5 * _log_odds_of_target(loss, outcomes), outcomes.primitives.apply
    return lambda scored: overall_mean(
        apply(Function.EXP, clip(against * scored.scores, MAX_MARGIN)), outcomes
    )


def accuracy(loss: Loss, outcomes: Outcomes) -> Measure:
    if loss.has_several_labels:
        return _share_of_exact_rows(outcomes)
    xp = outcomes.xp

    def measure(scored: Scored) -> Array:
        chosen = scored.scores > 0 if loss.n_outputs == 1 else xp.argmax(scored.scores, axis=0, keepdims=True)
        return overall_mean(
            xp.astype(xp.astype(chosen, xp.float64) == outcomes.targets, xp.float64), outcomes
        )

    return measure


def _indicators(codes: Array, loss: Loss, outcomes: Outcomes) -> Array:
    """1 where a row is of an output's class, as (outputs, rows). Two classes and labels are that already."""
    xp = outcomes.xp
    if loss.link is not Link.SOFTMAX:
        return xp.astype(codes, xp.float64, copy=False)
    return xp.astype(
        codes == xp.arange(loss.n_outputs, dtype=codes.dtype, device=outcomes.device)[:, None], xp.float64
    )


def brier(loss: Loss, outcomes: Outcomes) -> Measure:
    """The squared error of the probabilities: summed over more than two classes, and averaged over labels."""
    actual = _indicators(outcomes.targets, loss, outcomes)
    factor = float(loss.n_outputs) if loss.link is Link.SOFTMAX else 1.0

    def measure(scored: Scored) -> Array:
        errors = scored.predictions - actual
        return factor * overall_mean(errors * errors, outcomes)

    return measure


def f1(loss: Loss, outcomes: Outcomes) -> Measure:
    """Of the second of two classes, or else the mean over the classes or labels that occur or are chosen."""
    xp, actual = outcomes.xp, _indicators(outcomes.targets, loss, outcomes)
    actual_shares = outcomes.mean(actual)

    def measure(scored: Scored) -> Array:
        is_softmax = loss.link is Link.SOFTMAX
        codes = xp.argmax(scored.scores, axis=0, keepdims=True) if is_softmax else scored.scores > 0
        chosen = _indicators(codes, loss, outcomes)
        either = actual_shares + outcomes.mean(chosen)
        each = 2.0 * outcomes.mean(actual * chosen) / xp.where(either > 0, either, 1.0)
        return sum_in_order(each) / xp.maximum(sum_in_order(xp.astype(either > 0, xp.float64)), 1.0)

    return measure


def _share_of_exact_rows(outcomes: Outcomes) -> Measure:
    """Of the rows with a measured label, those in which every one is right."""
    xp, targets = outcomes.xp, outcomes.targets
    is_counted = xp.max(xp.astype(~xp.isnan(targets), xp.float64), axis=0)
    counted = outcomes.mean(is_counted)

    def measure(scored: Scored) -> Array:
        is_wrong = xp.where(scored.scores > 0, targets == 0, targets == 1)
        return outcomes.mean(is_counted - xp.max(xp.astype(is_wrong, xp.float64), axis=0)) / counted

    return measure


class _Side:
    """The rows of one class, or the rest, in order of score."""

    def __init__(self, rows: Array, scores: Array, masses: Array | None, primitives: LossPrimitives) -> None:
        self.xp = xp = array_namespace(scores)
        self.primitives, self.masses, scores = primitives, None, xp.take(scores, rows)
        if masses is None:
            self.scores, self.whole = xp.sort(scores, stable=False), float(rows.shape[0])
            return
        order = xp.argsort(scores, stable=False)
        self.scores, self.masses = xp.take(scores, order), xp.take(masses, xp.take(rows, order))
        self.running = xp.cumulative_sum(self.masses, include_initial=True)
        self.whole = xp.astype(self.running[-1, ...], xp.float64)

    def mass_around(self, probes: Array) -> list[Array]:
        """The mass below each ascending score, and that up to and with it."""
        xp, places = self.xp, self.primitives.equal_ranges(self.scores, probes)
        return [
            xp.astype(place if self.masses is None else xp.take(self.running, place), xp.float64)
            for place in places
        ]

    def mean(self, terms: Array) -> Array:
        terms = terms if self.masses is None else terms * self.xp.astype(self.masses, self.xp.float64)
        return self.primitives.exact_sum(terms, terms.shape[0], Reducer()) / self.whole


def _area_under_roc(positives: _Side, negatives: _Side) -> Array:
    below, through = negatives.mass_around(positives.scores)
    return positives.mean(below + through) / (2.0 * negatives.whole)


def _average_precision(positives: _Side, negatives: _Side) -> Array:
    found, mistaken = (side.whole - side.mass_around(positives.scores)[0] for side in (positives, negatives))
    return positives.mean(found / (found + mistaken))


def _by_class(of_sides: Callable[[_Side, _Side], Array], loss: Loss, outcomes: Outcomes) -> Measure:
    """A metric of one class against the rest: its mean over the classes or labels that have rows of both."""
    xp, everywhere, is_softmax = outcomes.xp, outcomes.everywhere, loss.link is Link.SOFTMAX
    targets = everywhere(outcomes.targets)
    masses = None if outcomes.masses is None else everywhere(outcomes.masses)
    sides = {}
    for output in range(loss.n_outputs):
        own, code = (targets[0, :], output) if is_softmax else (targets[output, :], 1)
        both = xp.nonzero(own == code)[0], xp.nonzero((own < code) | (own > code))[0]
        if all(rows.shape[0] for rows in both):
            sides[output] = both
    if not sides:
        raise ValueError("AUC and average precision need rows of at least two classes, but there is only one")

    def of_output(scores: Array, output: int) -> Array:
        own = everywhere(scores[output, :])
        return of_sides(*(_Side(rows, own, masses, outcomes.primitives) for rows in sides[output]))

    def measure(scored: Scored) -> Array:
        scores = scored.predictions if is_softmax else scored.scores
        return sum_in_order(xp.stack([of_output(scores, output) for output in sides])) / len(sides)

    return measure


auc = partial(_by_class, _area_under_roc)
average_precision = partial(_by_class, _average_precision)
