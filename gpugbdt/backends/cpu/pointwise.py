"""Losses row by row. A function with `first` and `end` takes that span of the rows."""

import numpy as np

from gpugbdt.arithmetic import hashing
from gpugbdt.arithmetic.elementwise import maximum
from gpugbdt.arithmetic.formulas import exp, sigmoid
from gpugbdt.arithmetic.loss_formulas import (
    exponential_derivatives,
    gamma_derivatives,
    huber_derivatives,
    log,
    log_logistic_derivatives,
    normal_derivatives,
    pinball_derivatives,
    poisson_derivatives,
    tweedie_derivatives,
)
from gpugbdt.backends.loss_interface import Family, Function, Pointwise
from gpugbdt.compiling import compiled, kernel

EXP, LOG, SIGMOID = map(int, Function)
POISSON, GAMMA, TWEEDIE, EXPONENTIAL, PINBALL, HUBER = map(int, Pointwise)
NORMAL = int(Family.NORMAL)

SOFTMAX_CELLS = 2048


@compiled
def softmax(first: int, end: int, scores: np.ndarray, results: np.ndarray) -> None:
    """Both arrays are (rows, classes). The odds of a tile take one loop, so that it vectorises."""
    step = max(1, SOFTMAX_CELLS // scores.shape[1])
    for start in range(first, end, step):
        given, tile = scores[start : min(start + step, end)], results[start : min(start + step, end)]
        for row in range(len(tile)):
            highest = -np.inf
            for output in range(tile.shape[1]):
                highest = maximum(highest, given[row, output])
            for output in range(tile.shape[1]):
                tile[row, output] = given[row, output] - highest
        odds = tile.reshape(-1)
        for place in range(len(odds)):
            odds[place] = exp(odds[place])
        for row in range(len(tile)):
            total = 0.0
            for output in range(tile.shape[1]):
                total += tile[row, output]
            for output in range(tile.shape[1]):
                tile[row, output] *= 1.0 / total


@kernel
def apply(first: int, end: int, function: int, values: np.ndarray, results: np.ndarray) -> None:
    """Each function has a loop of its own, so that it vectorises."""
    values, results = values[first:end], results[first:end]
    if function == EXP:
        for place in range(len(values)):
            results[place] = exp(values[place])
    elif function == LOG:
        for place in range(len(values)):
            results[place] = log(values[place])
    else:
        for place in range(len(values)):
            results[place] = sigmoid(values[place])


@kernel
def write_derivatives(
    first: int,
    end: int,
    loss: int,
    parameters: np.ndarray,
    scores: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    gradients: np.ndarray,
    hessians: np.ndarray,
) -> None:
    """Each loss has a loop of its own, so that it vectorises."""
    weight = weights[first:end]
    for output in range(len(scores)):
        score, target = scores[output, first:end], targets[min(output, len(targets) - 1), first:end]
        gradient = gradients[output, first:end]
        hessian = hessians[output, first:end]
        parameter = parameters[output]
        if loss == POISSON:
            for row in range(len(score)):
                gradient[row], hessian[row] = poisson_derivatives(score[row], target[row], parameter)
        elif loss == GAMMA:
            for row in range(len(score)):
                gradient[row], hessian[row] = gamma_derivatives(score[row], target[row], parameter)
        elif loss == TWEEDIE:
            for row in range(len(score)):
                gradient[row], hessian[row] = tweedie_derivatives(score[row], target[row], parameter)
        elif loss == EXPONENTIAL:
            for row in range(len(score)):
                gradient[row], hessian[row] = exponential_derivatives(score[row], target[row], parameter)
        elif loss == PINBALL:
            for row in range(len(score)):
                gradient[row], hessian[row] = pinball_derivatives(score[row], target[row], parameter)
        else:
            for row in range(len(score)):
                gradient[row], hessian[row] = huber_derivatives(score[row], target[row], parameter)
        for row in range(len(weight)):
            gradient[row] *= weight[row]
            hessian[row] *= weight[row]


@kernel
def write_spread_derivatives(
    first: int,
    end: int,
    family: int,
    unit: float,
    scores: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    gradients: np.ndarray,
    hessians: np.ndarray,
) -> None:
    location, spread = scores[0, first:end], scores[1, first:end]
    target, event, weight = targets[0, first:end], targets[-1, first:end], weights[first:end]
    gradient, spread_gradient = gradients[0, first:end], gradients[1, first:end]
    hessian, spread_hessian = hessians[0, first:end], hessians[1, first:end]
    if family == NORMAL:
        for row in range(len(location)):
            own = normal_derivatives(location[row], spread[row], target[row], 0.0, unit)
            gradient[row], hessian[row], spread_gradient[row], spread_hessian[row] = own
    else:
        for row in range(len(location)):
            own = log_logistic_derivatives(location[row], spread[row], target[row], event[row], unit)
            gradient[row], hessian[row], spread_gradient[row], spread_hessian[row] = own
    for derivative in (gradient, hessian, spread_gradient, spread_hessian):
        for row in range(len(weight)):
            derivative[row] *= weight[row]


@kernel
def sampled_leaves(
    first: int,
    end: int,
    leaves: np.ndarray,
    keys: np.ndarray,
    numbers: np.ndarray,
    below: int,
    sampled: np.ndarray,
) -> None:
    for output in range(len(leaves)):
        key = hashing.derive(keys[output], hashing.SAMPLING)
        own, kept = leaves[output, first:end], sampled[output, first:end]
        for row in range(len(own)):
            leaf = own[row]
            number = numbers[first + row] if len(numbers) else first + row
            kept[row] = leaf if hashing.row_hash(key, number) < below else -1
