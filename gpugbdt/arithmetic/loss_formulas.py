"""The arithmetic of the losses that are not fused. `kernels/loss_formulas.cuh` repeats it.

As in `formulas.py`, only exactly rounded operations appear, and the square root is one of them.
"""

import math

from array_api_compat import array_namespace
from numba.extending import overload

from gpugbdt.arithmetic.elementwise import maximum, minimum, where
from gpugbdt.arithmetic.formulas import MIN_HESSIAN, exp, sigmoid
from gpugbdt.arrays import Array
from gpugbdt.compiling import formula

MAX_LOG_MEAN = 140.0
"""Bounds the score of a log link, just above the log of the largest target, so that gains stay finite."""
MAX_MARGIN = 100.0
"""Bounds the exponent of the exponential loss, so that gains stay finite."""

MAX_DEVIATION = 1e30
"""Bounds a residual in units of its spread, so that gains stay finite."""
MIN_PULL, MAX_PULL = 0.5, 10.0
"""Under the normal loss, how hard a row may pull at its mean, beside a row of the typical spread."""

PAIR_SCALE = 2.0**32
"""A pair's gradient is at most 1 / MIN_SCORE_GAP, and is summed in units of 1 / PAIR_SCALE."""
MIN_SCORE_GAP = 0.01


def sqrt(x: Array) -> Array:
    return array_namespace(x).sqrt(x)


overload(sqrt, strict=False)(lambda *_: lambda x: math.sqrt(x))


@formula
def clip(x: Array, bound: Array) -> Array:
    return minimum(maximum(x, -bound), bound)


@formula
def log(x: Array) -> Array:
    """1024 log(x^(1/1024)), by the series of atanh. The absolute error is under 1e-12 from 1e-60 to 1e60."""
    root = maximum(x, 1e-300)
    for _ in range(10):
        root = sqrt(root)
    ratio = (root - 1.0) / (root + 1.0)
    square = ratio * ratio
    series = ((square * (1.0 / 13.0) + 1.0 / 11.0) * square + 1.0 / 9.0) * square + 1.0 / 7.0
    series = ((series * square + 1.0 / 5.0) * square + 1.0 / 3.0) * square + 1.0
    return 2048.0 * ratio * series


@formula
def poisson_derivatives(score: Array, target: Array, _: Array) -> tuple[Array, Array]:
    mean = exp(clip(score, MAX_LOG_MEAN))
    return mean - target, mean


@formula
def gamma_derivatives(score: Array, target: Array, _: Array) -> tuple[Array, Array]:
    ratio = target * exp(-clip(score, MAX_LOG_MEAN))
    return 1.0 - ratio, ratio


@formula
def tweedie_derivatives(score: Array, target: Array, power: Array) -> tuple[Array, Array]:
    score = clip(score, MAX_LOG_MEAN)
    expected, observed = exp((2.0 - power) * score), target * exp((1.0 - power) * score)
    return expected - observed, (2.0 - power) * expected + (power - 1.0) * observed


@formula
def exponential_derivatives(score: Array, target: Array, _: Array) -> tuple[Array, Array]:
    against = 1.0 - 2.0 * target
    loss = exp(clip(against * score, MAX_MARGIN))
    return against * loss, loss


@formula
def pinball_derivatives(score: Array, target: Array, level: Array) -> tuple[Array, Array]:
    """A row that is fitted exactly pulls neither way. Otherwise a common target value would stall the fit."""
    zero = 0.0 * abs(score)
    return where(score > target, 1.0 - level, where(score < target, -level, zero)), zero + 1.0


@formula
def huber_derivatives(score: Array, target: Array, delta: Array) -> tuple[Array, Array]:
    return clip(score - target, delta), 0.0 * score + 1.0


@formula
def normal_derivatives(
    mean: Array, log_spread: Array, target: Array, _: Array, unit: Array
) -> tuple[Array, Array, Array, Array]:
    """The gradient and hessian of the mean, in steps of `unit`, and then those of the log of the spread.

    A row's pull on the mean is weighted by a bounded 1 / spread, where the likelihood has its square.
    Otherwise rows that are fitted badly at first would be put down to noise, and stay so.
    The spread's hessian is halfway between the observed and the expected one, which bounds its step by 1.
    """
    inverse = exp(-clip(log_spread, MAX_LOG_MEAN))
    weight = minimum(maximum(unit * inverse, MIN_PULL), MAX_PULL)
    deviation = clip((mean - target) * inverse, MAX_DEVIATION)
    square = deviation * deviation
    return weight * clip((mean - target) / unit, MAX_DEVIATION), weight, 1.0 - square, 1.0 + square


@formula
def log_logistic_slopes(deviation: Array, failed: Array, event: Array) -> tuple[Array, Array]:
    """The gradient and hessian along the deviation, whose sigmoid is `failed`.

    The true hessian vanishes in the tails. This one keeps a step within 2 of the deviation itself.
    """
    gradient, hessian = (1.0 + event) * failed - event, (1.0 + event) * failed * (1.0 - failed)
    return gradient, maximum(maximum(hessian, abs(gradient) / (abs(deviation) + 2.0)), MIN_HESSIAN)


@formula
def log_logistic_derivatives(
    risk: Array, log_spread: Array, log_time: Array, event: Array, _: Array
) -> tuple[Array, Array, Array, Array]:
    """The gradient and hessian of the risk, in steps of the spread, and then those of the spread's log."""
    deviation = clip((log_time + risk) * exp(-clip(log_spread, MAX_LOG_MEAN)), MAX_DEVIATION)
    gradient, hessian = log_logistic_slopes(deviation, sigmoid(deviation), event)
    return gradient, hessian, event - deviation * gradient, event + (deviation * deviation + 1.0) * hessian


@formula
def pair_derivatives(
    swap: Array, score_gap: Array, better_odds: Array, worse_odds: Array, is_spread: Array
) -> tuple[Array, Array]:
    """The gradient of the less relevant row of a pair, and the hessian of both, in units of 1 / PAIR_SCALE.

    `swap` is the change in NDCG if they traded places, and odds are exp(score - the query's best score).
    Pairs whose scores are close count for more, unless every score of the query is the same.
    The hessian is doubled, as softmax's is, because both rows move at once.
    """
    wrong = worse_odds / (better_odds + worse_odds)
    pull = PAIR_SCALE * abs(swap) * wrong / where(is_spread, abs(score_gap) + MIN_SCORE_GAP, 1.0)
    return pull + 0.5, 2.0 * pull * (1.0 - wrong) + 0.5


@formula
def query_scale(total_pull: Array) -> Array:
    """From units to derivatives, damped by log2(1 + x) / x so that no query outweighs the rest."""
    total = maximum(total_pull * (2.0 / PAIR_SCALE), 1e-6)
    return log(1.0 + total) / total * (1.4426950408889634 / PAIR_SCALE)
