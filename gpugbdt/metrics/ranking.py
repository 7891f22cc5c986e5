"""Normalised discounted cumulative gain."""

from gpugbdt.arrays import Array
from gpugbdt.losses.base import Loss
from gpugbdt.losses.outcomes import Outcomes
from gpugbdt.losses.ranking import normalised_gains
from gpugbdt.metrics.base import Measure, Scored

GAIN_SCALE = 2.0**40
"""Makes an integer of a normalised gain, which is at most 1. Totals may wrap, but their differences hold."""


def ndcg(top: int, loss: Loss, outcomes: Outcomes) -> Measure:
    """The mean over queries. Tied rows share their gains, and a query with nothing relevant scores 1."""
    xp, queries, primitives = outcomes.xp, outcomes.queries, outcomes.primitives
    rank = xp.arange(outcomes.n_rows, device=outcomes.device) - xp.take(queries.starts, queries.query_at)
    counted, is_first = xp.nonzero(rank < top)[0], rank == 0
    gains = xp.astype(xp.round(normalised_gains(outcomes, top) * GAIN_SCALE), xp.int64)

    weights = xp.ones_like(gains, dtype=xp.float64) if outcomes.weights is None else outcomes.weights
    query_weights = xp.take(weights, xp.take(queries.rows, queries.starts[:-1]))
    totals = xp.take(xp.cumulative_sum(xp.take(gains, queries.rows), include_initial=True), queries.starts)
    given = outcomes.total(xp.where(totals[1:] == totals[:-1], query_weights, 0.0))
    whole = outcomes.total(query_weights)
    worths = xp.take(queries.discounts, xp.take(rank, counted)) * (1.0 / GAIN_SCALE)
    worths *= xp.take(query_weights, xp.take(queries.query_at, counted))

    def measure(scored: Scored) -> Array:
        ranked = primitives.rank_rows(scored.scores[0, :], queries)
        scores = xp.take(scored.scores[0, :], ranked)
        tie = xp.cumulative_sum(xp.astype(is_first | (scores != xp.roll(scores, 1)), xp.int64))
        first, end = primitives.equal_ranges(tie, xp.take(tie, counted))
        running = xp.cumulative_sum(xp.take(gains, ranked), include_initial=True)
        shared = xp.astype(xp.take(running, end) - xp.take(running, first), xp.float64)
        return (outcomes.total(worths * shared / xp.astype(end - first, xp.float64)) + given) / whole

    return measure
