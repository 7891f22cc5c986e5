"""The arithmetic of boosting. `kernels/formulas.cuh` repeats it, operation for operation.

Only exactly rounded operations appear, so every device gets the same bits. `gradient` and `hessian`
are sums over a node's rows, except in the derivatives of the losses at the end.
"""

from gpugbdt.arithmetic.elementwise import maximum, minimum, sqrt
from gpugbdt.arrays import Array
from gpugbdt.compiling import formula

GAIN_NOISE = 2.0**-46
"""A gain below this share of the node's similarity is rounding error, and splits nothing."""

CATEGORY_BUCKETS = 255
"""Levels are sorted into this many ordered buckets, which are then split like a numeric column."""

MIN_HESSIAN = 1e-16
"""Keeps Newton steps finite where a probability has reached 0 or 1."""


@formula
def newton_step(gradient: Array, hessian: Array, reg_lambda: float) -> Array:
    return -gradient / (hessian + reg_lambda)


@formula
def bounded_step(
    gradient: Array, hessian: Array, reg_lambda: float, reg_alpha: float, lower: Array, upper: Array
) -> Array:
    shrunk = maximum(gradient - reg_alpha, 0.0) + minimum(gradient + reg_alpha, 0.0)
    return minimum(maximum(newton_step(shrunk, hessian, reg_lambda), lower), upper)


@formula
def similarity(gradient: Array, hessian: Array, reg_lambda: float) -> Array:
    return gradient * gradient / (hessian + reg_lambda)


@formula
def pair_similarity(
    left_gradient: Array, left_hessian: Array, right_gradient: Array, right_hessian: Array, reg_lambda: float
) -> Array:
    """The similarities of two children, added with a single division."""
    left, right = left_hessian + reg_lambda, right_hessian + reg_lambda
    return (left_gradient * left_gradient * right + right_gradient * right_gradient * left) / (left * right)


@formula
def step_similarity(
    step: Array, gradient: Array, hessian: Array, reg_lambda: float, reg_alpha: float
) -> Array:
    """Twice the loss that `step` removes. It equals `similarity` for a free Newton step."""
    return -(2.0 * (gradient * step + reg_alpha * abs(step)) + (hessian + reg_lambda) * step * step)


@formula
def round_gain(gain: Array) -> Array:
    """Keep 33 significant bits, so that gains that differ only by rounding error tie."""
    spread = gain * (2.0**20 + 1.0)
    return spread - (spread - gain)


@formula
def level_statistic(gradient: Array, hessian: Array, node_mean: Array, smoothing: float) -> Array:
    """How far a level's mean gradient lies from its node's, shrunk for a level with few rows."""
    return (gradient - node_mean * hessian) / (hessian + smoothing)


@formula
def bucket_position(statistic: Array, lowest: Array, highest: Array) -> Array:
    """Where a level's statistic lies among the buckets. The integer part is its bucket."""
    return (statistic - lowest) / maximum(highest - lowest, 1e-300) * (CATEGORY_BUCKETS - 1.0) + 0.5


@formula
def squared_chance(gradient: Array, hessian: Array, per_gradient: Array, per_hessian: Array) -> Array:
    """Of one row, when a tree draws rows by their gradients."""
    by_gradient, by_hessian = gradient * per_gradient, hessian * per_hessian
    return minimum(by_gradient * by_gradient + by_hessian * by_hessian, 1.0)


@formula
def is_drawn(row_hash: Array, squared: Array) -> Array:
    """`row_hash` is a float, and `squared` the row's `squared_chance`."""
    uniform = (row_hash + 0.5) * 2.0**-32
    return uniform * uniform < squared


@formula
def drawn_weight(squared: Array) -> Array:
    """The rows that a drawn row stands for. None is drawn with a chance as low as the floor."""
    return 1.0 / sqrt(maximum(squared, 2.0**-66))


@formula
def exp(x: Array) -> Array:
    """exp(x / 1024) by its series, squared ten times. The relative error is under 1e-12 for |x| < 40."""
    r = minimum(maximum(x, -700.0), 700.0) * (1.0 / 1024.0)
    y = r * (1.0 / 5040.0) + 1.0 / 720.0
    y = ((y * r + 1.0 / 120.0) * r + 1.0 / 24.0) * r + 1.0 / 6.0
    y = ((y * r + 0.5) * r + 1.0) * r + 1.0
    for _ in range(10):
        y = y * y
    return y


@formula
def sigmoid(score: Array) -> Array:
    return 1.0 / (1.0 + exp(-score))


@formula
def logistic_derivatives(score: Array, target: Array) -> tuple[Array, Array]:
    probability = sigmoid(score)
    return probability - target, maximum(probability * (1.0 - probability), MIN_HESSIAN)


@formula
def softmax_derivatives(probability: Array, is_target: Array) -> tuple[Array, Array]:
    return probability - is_target, maximum(2.0 * probability * (1.0 - probability), MIN_HESSIAN)
