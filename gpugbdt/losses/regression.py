"""Losses for real targets."""

from dataclasses import dataclass

import numpy as np
from array_api_compat import array_namespace

from gpugbdt.arrays import Array
from gpugbdt.backends.interface import FusedLoss
from gpugbdt.losses.base import Loss, weighted_mean
from gpugbdt.reduce import Reducer


@dataclass
class SquaredError(Loss):
    n_outputs: int = 1
    fused = FusedLoss.SQUARED_ERROR

    def best_constant(self, targets: Array, weights: Array | None, reducer: Reducer) -> np.ndarray:
        return weighted_mean(targets, weights, reducer)

    def derivatives(self, scores: Array, targets: Array) -> tuple[Array, Array]:
        return scores - targets, array_namespace(scores).ones_like(scores)
