"""LambdaMART, for the queries from `first` to `end`."""

import numpy as np

from gpugbdt.arithmetic.formulas import MIN_HESSIAN, exp
from gpugbdt.arithmetic.loss_formulas import pair_derivatives, query_scale
from gpugbdt.backends.loss_interface import MAX_COUNTED_QUERY, TOP_RANKS
from gpugbdt.compiling import compiled


@compiled
def rank_rows(
    first: int, end: int, scores: np.ndarray, rows: np.ndarray, starts: np.ndarray, ranked: np.ndarray
) -> None:
    """Counting the rows ahead of each vectorises, which beats a sort at the sizes of queries."""
    own = np.empty(MAX_COUNTED_QUERY)
    for query in range(first, end):
        start, size = starts[query], starts[query + 1] - starts[query]
        for place in range(size):
            own[place] = scores[rows[start + place]]
        for place in range(size):
            score, ahead = own[place], 0
            for other in range(size):
                ahead += (own[other] > score) | ((own[other] == score) & (other < place))
            ranked[start + ahead] = rows[start + place]


@compiled
def write_pair_derivatives(
    first: int,
    end: int,
    ranked: np.ndarray,
    starts: np.ndarray,
    discounts: np.ndarray,
    gains: np.ndarray,
    scores: np.ndarray,
    weights: np.ndarray,
    gradients: np.ndarray,
    hessians: np.ndarray,
) -> None:
    room = len(discounts)
    score = np.empty(room)
    gain = np.empty(room)
    odds = np.empty(room)
    pulls = np.empty(room)
    curvatures = np.empty(room)
    gradient, hessian = np.empty(room, np.int64), np.empty(room, np.int64)
    for query in range(first, end):
        rows = ranked[starts[query] : starts[query + 1]]
        size, total = len(rows), 0
        for rank in range(size):
            score[rank] = scores[rows[rank]]
            gain[rank] = gains[rows[rank]]
            gradient[rank] = 0
            hessian[rank] = 0
        best, is_spread = score[0], score[0] != score[size - 1]
        for rank in range(size):
            odds[rank] = exp(score[rank] - best)

        for above in range(min(TOP_RANKS, size)):
            top_score = score[above]
            top_gain = gain[above]
            top_odds = odds[above]
            top_discount = discounts[above]
            # The first loop vectorises. The second cannot, where floats become integers one at a time.
            for rank in range(np.uint64(above + 1), np.uint64(size)):
                is_worse, own_odds = gain[rank] < top_gain, odds[rank]
                pull, curvatures[rank] = pair_derivatives(
                    (gain[rank] - top_gain) * (discounts[rank] - top_discount),
                    score[rank] - top_score,
                    top_odds if is_worse else own_odds,
                    own_odds if is_worse else top_odds,
                    is_spread,
                )
                pulls[rank] = pull if is_worse else -pull
            top_gradient = top_hessian = 0
            for rank in range(np.uint64(above + 1), np.uint64(size)):
                units, curvature = int(pulls[rank]), int(curvatures[rank])
                gradient[rank] += units
                hessian[rank] += curvature
                top_gradient = top_gradient - units
                top_hessian = top_hessian + curvature
                total = total + abs(units)
            gradient[above] += top_gradient
            hessian[above] += top_hessian

        scale = query_scale(np.float64(total))
        for rank in range(size):
            weight = weights[rows[rank]] if len(weights) else 1.0
            gradients[rows[rank]] = gradient[rank] * scale * weight
            hessians[rows[rank]] = max(hessian[rank] * scale, MIN_HESSIAN) * weight
