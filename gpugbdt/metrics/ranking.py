"""Normalised discounted cumulative gain."""

from gpugbdt.arrays import Array
from gpugbdt.losses.base import Loss
from gpugbdt.losses.outcomes import Outcomes
from gpugbdt.losses.ranking import normalised_gains
from gpugbdt.metrics.base import Measure, Scored

DISCOUNT_SCALE = 2.0**36


def ndcg(top: int, loss: Loss, outcomes: Outcomes) -> Measure:
    """The mean over queries. Tied rows share their discounts, and a query with nothing relevant scores 1."""
    xp, queries = outcomes.xp, outcomes.queries
    places = xp.arange(outcomes.n_rows, device=outcomes.device)
    rank = places - xp.take(queries.starts, queries.query_at)
    discounts = xp.where(rank < top, xp.take(queries.discounts, rank), 0.0)
    running = xp.cumulative_sum(
        xp.astype(xp.round(discounts * DISCOUNT_SCALE), xp.int64), include_initial=True
    )

    gains = normalised_gains(outcomes, top)
    relevant = xp.cumulative_sum(xp.astype(xp.take(gains, queries.rows) > 0, xp.int64), include_initial=True)
    is_empty = xp.take(relevant, queries.starts[1:]) == xp.take(relevant, queries.starts[:-1])
    weights = xp.ones_like(gains) if outcomes.weights is None else outcomes.weights
    query_weights = xp.take(weights, xp.take(queries.rows, queries.starts[:-1]))
    given, whole = outcomes.total(xp.where(is_empty, query_weights, 0.0)), outcomes.total(query_weights)
    gains = gains * weights * (1.0 / DISCOUNT_SCALE)

    def measure(scored: Scored) -> Array:
        ranked = outcomes.primitives.rank_rows(scored.scores[0, :], queries)
        scores = xp.take(scored.scores[0, :], ranked)
        tie = xp.cumulative_sum(xp.astype((rank == 0) | (scores != xp.roll(scores, 1)), xp.int64))
        first, end = (xp.searchsorted(tie, tie, side=side) for side in ("left", "right"))
        shared = xp.astype(xp.take(running, end) - xp.take(running, first), xp.float64)
        return (
            outcomes.total(xp.take(gains, ranked) * shared / xp.astype(end - first, xp.float64)) + given
        ) / whole

    return measure
