"""Metrics for right-censored times."""

from array_api_compat import array_namespace

from gpugbdt.arithmetic.loss_formulas import MAX_LOG_MEAN, clip
from gpugbdt.arrays import Array
from gpugbdt.backends.loss_interface import Function
from gpugbdt.losses.base import Loss
from gpugbdt.losses.outcomes import Outcomes
from gpugbdt.losses.risk_sets import RiskSets
from gpugbdt.losses.survival import AcceleratedFailure, Cox
from gpugbdt.metrics.base import Measure, Scored, overall_mean
from gpugbdt.workers.reducer import ALONE


def _require_loss(loss: Loss, name: str) -> None:
    if loss.name != name:
        raise ValueError(f"The {name} metric is for loss={name!r}, not {loss.name!r}. Use 'concordance'")


def cox(is_relative: bool, loss: Loss, outcomes: Outcomes) -> Measure:
    """The negative log partial likelihood for each event, and 0 for rows without any.

    If it `is_relative`, it is for each row, and less that of equal risks.
    """
    _require_loss(loss, Cox.name)
    sets, apply = RiskSets(outcomes), outcomes.primitives.apply

    def total(scores: Array) -> Array:
        scores = sets.relative(scores)
        logs = apply(Function.LOG, sets.at_risk(apply(Function.EXP, scores)))
        return outcomes.total(sets.events * logs) - outcomes.total(sets.weighted_events * scores)

    start, count = 0.0, float(outcomes.total(sets.weighted_events)) or 1.0
    if is_relative:
        start, count = float(total(outcomes.xp.zeros_like(sets.weighted_events))), outcomes.total_weight
    return lambda scored: (total(scored.scores[0, :]) - start) / count


def aft(loss: Loss, outcomes: Outcomes) -> Measure:
    """The negative log likelihood of the log times, which does not depend on the unit of time."""
    _require_loss(loss, AcceleratedFailure.name)
    assert isinstance(loss, AcceleratedFailure)
    xp, primitives = outcomes.xp, outcomes.primitives
    log_times, events = loss.log_times(outcomes), outcomes.targets[1:, :]

    def measure(scored: Scored) -> Array:
        deviations = loss.deviations(log_times, scored.scores, primitives)
        likelier = primitives.apply(Function.SIGMOID, abs(deviations))
        hazards = xp.maximum(deviations, 0.0) - primitives.apply(Function.LOG, likelier)
        log_spreads = clip(scored.scores[1:, :], MAX_LOG_MEAN)
        return overall_mean(hazards + events * (hazards - deviations + log_spreads), outcomes)

    return measure


def concordance(loss: Loss, outcomes: Outcomes) -> Measure:
    """Harrell's: of the pairs in which one row's event is known to come first, the share ranked so.

    Equal risks count half, and a pair's weight is the product of its rows' weights.
    """
    xp, primitives = outcomes.xp, outcomes.primitives
    targets = outcomes.everywhere(outcomes.targets)
    # In order of time, with a moment's events before the rows that are censored then.
    order = xp.argsort(-targets[1, :], stable=True)
    order = xp.take(order, xp.argsort(xp.take(targets[0, :], order), stable=True))
    times, places = xp.take(targets[0, :], order), xp.nonzero(xp.take(targets[1, :], order) > 0)[0]
    event_times = xp.take(times, places)
    starts = xp.take(places, primitives.equal_ranges(event_times, event_times)[1] - 1) + 1
    masses = (
        xp.ones_like(order, dtype=xp.int64)
        if outcomes.masses is None
        else xp.take(outcomes.everywhere(outcomes.masses), order)
    )
    own = xp.astype(xp.take(masses, places), xp.float64)

    def of_pairs(later: Array) -> Array:
        return primitives.exact_sum(own * xp.astype(later, xp.float64), order.shape[0], ALONE)

    running = xp.cumulative_sum(masses, include_initial=True)
    pairs = float(of_pairs(running[-1] - xp.take(running, starts)))
    if not pairs:
        raise ValueError("The concordance needs an event that another row outlives, but there is none")

    def measure(scored: Scored) -> Array:
        ranks = _ranks(xp.take(outcomes.everywhere(scored.scores[0, :]), order))
        below, equal = primitives.later_masses(ranks, masses, starts, xp.take(ranks, places))
        return (of_pairs(below) + 0.5 * of_pairs(equal)) / pairs

    return measure


def _ranks(values: Array) -> Array:
    """int64: for each value, how many are lower."""
    xp = array_namespace(values)
    return xp.astype(xp.searchsorted(xp.sort(values, stable=False), values), xp.int64)
