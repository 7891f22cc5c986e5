"""LambdaMART (Burges, 2010): a logistic loss on pairs, weighted by what swapping them does to NDCG."""

import math
from dataclasses import dataclass

import numpy as np

from gpugbdt.arrays import Array
from gpugbdt.backends.loss_interface import MAX_COUNTED_QUERY, TOP_RANKS, Function
from gpugbdt.backends.workspace import Workspace
from gpugbdt.losses.base import Loss, Objective
from gpugbdt.losses.outcomes import TINY_ROWS, Outcomes
from gpugbdt.tables.vectors import require

MAX_RELEVANCE = 31
MAX_QUERY_ROWS = 2**19
"""The pairs of a larger query could overflow their integer sums."""
SHARE_SCALE = 2.0**40
"""A best DCG is summed in units of its query's largest gain over this. Running totals may wrap around."""


@dataclass(frozen=True)
class LambdaRank(Loss):
    name = "lambdarank"
    metric = "ndcg@10"

    def check_targets(self, y: Array) -> None:
        require((y >= 0) & (y <= MAX_RELEVANCE), y, "y", f"a relevance from 0 to {MAX_RELEVANCE}")

    def hessian_scale(self, outcomes: Outcomes) -> float:
        """On a tiny table the usual regularisers would outweigh all the pairs together."""
        return 1.0 if outcomes.counted_rows > TINY_ROWS else 0.1

    def best_constant(self, outcomes: Outcomes) -> np.ndarray:
        """No constant changes an order."""
        return np.zeros(1)

    def objective(self, work: Workspace, outcomes: Outcomes) -> Objective:
        return Pairs(self, work, outcomes)


class Pairs(Objective):
    def __init__(self, loss: Loss, work: Workspace, outcomes: Outcomes) -> None:
        super().__init__(loss, work, outcomes)
        self.queries, self.gains = outcomes.queries, normalised_gains(outcomes, TOP_RANKS)
        if (largest := self.queries.discounts.shape[0]) > MAX_QUERY_ROWS:
            raise ValueError(f"A query may have up to {MAX_QUERY_ROWS:,} rows, but one has {largest:,}")
        self.is_device_code = largest <= MAX_COUNTED_QUERY

    def write_derivatives(self) -> None:
        ranked = self.primitives.rank_rows(self.work.scores[0, :], self.queries)
        self.primitives.write_pair_derivatives(ranked, self.gains, self.queries, self.work)


def normalised_gains(outcomes: Outcomes, top: int) -> Array:
    """Each row's 2^relevance - 1, over the best DCG that the first `top` ranks of its query can have."""
    xp, queries = outcomes.xp, outcomes.queries
    gains = outcomes.primitives.apply(Function.EXP, outcomes.targets[0, :] * math.log(2)) - 1.0
    ideal = xp.take(gains, outcomes.primitives.rank_rows(gains, queries))
    first = xp.take(queries.starts, queries.query_at)
    rank = xp.arange(outcomes.n_rows, device=outcomes.device) - first
    largest = xp.maximum(xp.take(ideal, first), 1e-100)
    shares = xp.where(rank < top, ideal / largest * xp.take(queries.discounts, rank), 0.0)
    running = xp.cumulative_sum(xp.astype(xp.round(shares * SHARE_SCALE), xp.int64), include_initial=True)
    units = xp.take(running, xp.take(queries.starts, queries.query_at + 1)) - xp.take(running, first)
    best = xp.astype(xp.maximum(units, 1), xp.float64) * (largest * (1.0 / SHARE_SCALE))
    return gains / xp.take(best, xp.argsort(queries.rows))
