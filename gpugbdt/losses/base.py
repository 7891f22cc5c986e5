"""What the boosting loop asks of a loss."""

from abc import ABC, abstractmethod

import numpy as np
from array_api_compat import array_namespace, device

from gpugbdt.arrays import Array, to_host
from gpugbdt.backends.interface import FusedLoss
from gpugbdt.fixed_point import exact_sum
from gpugbdt.reduce import Reducer


class Loss(ABC):
    """Scores are float64 (outputs, rows), and targets float64 (1 or outputs, rows)."""

    n_outputs = 1
    fused = FusedLoss.NONE

    @abstractmethod
    def best_constant(self, targets: Array, weights: Array | None, reducer: Reducer) -> np.ndarray:
        """The raw score of each output that minimises the loss."""

    @abstractmethod
    def derivatives(self, scores: Array, targets: Array) -> tuple[Array, Array]:
        """Each row's gradient and hessian, before weights."""

    def raw_score(self, prediction: float) -> float:
        """The raw score that predicts this."""
        return prediction

    def prediction(self, scores: Array) -> Array:
        return scores


def weighted_mean(values: Array, weights: Array | None, reducer: Reducer) -> np.ndarray:
    """Along the last axis, on the host."""
    n_rows = sum(reducer.gather(values.shape[-1]))
    if weights is None:
        return to_host(exact_sum(values, n_rows, reducer)) / n_rows
    return to_host(exact_sum(values * weights, n_rows, reducer) / exact_sum(weights, n_rows, reducer))


def one_hot(targets: Array, n_classes: int) -> Array:
    xp = array_namespace(targets)
    classes = xp.arange(n_classes, dtype=xp.float64, device=device(targets))[:, None]
    return xp.astype(targets == classes, xp.float64)
