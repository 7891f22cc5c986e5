"""Logarithms of a classifier's probabilities, worked out from its raw scores."""

from array_api_compat import array_namespace

from gpugbdt.arithmetic.loss_formulas import MAX_LOG_MEAN, clip
from gpugbdt.arrays import Array, sum_in_order
from gpugbdt.backends.loss_interface import Function, LossPrimitives
from gpugbdt.losses.base import Link, Loss


def log_probabilities(loss: Loss, scores: Array, primitives: LossPrimitives) -> Array:
    """(classes or labels, rows), from scores of shape (outputs, rows)."""
    xp, apply = array_namespace(scores), primitives.apply
    if loss.link is Link.SOFTMAX:
        below_best = scores - xp.max(scores, axis=0, keepdims=True)
        total = sum_in_order(apply(Function.EXP, clip(below_best, MAX_LOG_MEAN)))
        return below_best - apply(Function.LOG, total)
    log_odds = 2.0 * scores if loss.link is Link.HALF_LOGIT else scores
    log_odds = log_odds if loss.has_several_labels else xp.concat([-log_odds, log_odds])
    # The sigmoid of a positive number is at least a half, so its logarithm is safe.
    return xp.minimum(log_odds, 0.0) + apply(Function.LOG, apply(Function.SIGMOID, abs(log_odds)))
