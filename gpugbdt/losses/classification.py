"""Losses for classes. A target is the number of its class."""

import math
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np
from array_api_compat import array_namespace

from gpugbdt import formulas
from gpugbdt.arrays import Array
from gpugbdt.backends.interface import FusedLoss
from gpugbdt.losses.base import Loss, one_hot, weighted_mean
from gpugbdt.reduce import Reducer

MIN_PRIOR = 1e-15
"""Keeps the starting score of a class without weight finite."""


class Logistic(Loss):
    fused = FusedLoss.LOGISTIC

    def best_constant(self, targets: Array, weights: Array | None, reducer: Reducer) -> np.ndarray:
        (prior,) = np.clip(weighted_mean(targets, weights, reducer), MIN_PRIOR, 1 - MIN_PRIOR)
        return np.array([self.raw_score(prior)])

    def derivatives(self, scores: Array, targets: Array) -> tuple[Array, Array]:
        return formulas.logistic_derivatives(scores, targets)

    def raw_score(self, prediction: float) -> float:
        return math.log(prediction / (1 - prediction))

    def prediction(self, scores: Array) -> Array:
        return formulas.sigmoid(scores)


@dataclass
class Softmax(Loss):
    n_outputs: int = 3
    fused = FusedLoss.SOFTMAX

    def best_constant(self, targets: Array, weights: Array | None, reducer: Reducer) -> np.ndarray:
        priors = weighted_mean(one_hot(targets, self.n_outputs), weights, reducer)
        return np.array([self.raw_score(max(prior, MIN_PRIOR)) for prior in priors])

    def derivatives(self, scores: Array, targets: Array) -> tuple[Array, Array]:
        return formulas.softmax_derivatives(self.prediction(scores), one_hot(targets, self.n_outputs))

    def raw_score(self, prediction: float) -> float:
        return math.log(prediction)

    def prediction(self, scores: Array) -> Array:
        xp = array_namespace(scores)
        odds = formulas.exp(scores - xp.max(scores, axis=0, keepdims=True))
        # Added class by class, since `sum` promises no order.
        return odds * (1.0 / reduce(add, xp.unstack(odds)))
