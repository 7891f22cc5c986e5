"""Boosted trees for classes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from array_api_compat import array_namespace
from sklearn.base import ClassifierMixin

from gpugbdt.arrays import Array, to_host
from gpugbdt.data.dataset import Dataset
from gpugbdt.data.labels import encode_labels
from gpugbdt.estimators.base import GBDTEstimator, Task
from gpugbdt.estimators.fitted import without_single_output
from gpugbdt.estimators.parameters import FINITE, Allowed, one_of, parameter
from gpugbdt.losses.classification import Logistic, Softmax

PROBABILITY = Allowed("a probability between 0 and 1", lambda value: FINITE.accepts(value) and 0 < value < 1)


@dataclass(kw_only=True, eq=False, repr=False)
class GBDTClassifier(ClassifierMixin, GBDTEstimator):
    """Gradient-boosted trees for two classes or many."""

    loss: str = parameter("log_loss", one_of("log_loss"))
    base_score: float | None = parameter(None, PROBABILITY)

    def _task(self, dataset: Dataset) -> Task:
        classes, codes = encode_labels(dataset.y, dataset.kept)
        return Task(Logistic() if len(classes) == 2 else Softmax(len(classes)), codes[None, :], classes)

    @property
    def classes_(self) -> np.ndarray:
        return np.asarray(self._model.classes)

    def predict(self, X: Any, *, rounds: int | None = None, raw: bool = False) -> Array:
        """The likeliest class of each row, or with `raw` its `decision_function`."""
        scores = self.decision_function(X, rounds=rounds)
        return scores if raw else self._labels(scores)

    def predict_proba(self, X: Any, *, rounds: int | None = None) -> Array:
        """The probability of each class, as (rows, classes)."""
        return _every_class(self._predictions(X, rounds, raw=False))

    def decision_function(self, X: Any, *, rounds: int | None = None) -> Array:
        """Raw scores: (rows) for two classes, and otherwise (rows, classes)."""
        return without_single_output(self._predictions(X, rounds, raw=True))

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """`predict` after each round."""
        return map(self._labels, self.staged_decision_function(X))

    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        """`predict_proba` after each round."""
        return map(_every_class, self._stages(X, None, 1, raw=False))

    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        """`decision_function` after each round."""
        return map(without_single_output, self._stages(X, None, 1, raw=True))

    def _labels(self, scores: Array) -> Array:
        xp = array_namespace(scores)
        codes = xp.astype(scores > 0, xp.int64) if scores.ndim == 1 else xp.argmax(scores, axis=1)
        if self.classes_.dtype.kind in "biuf":
            return xp.take(xp.asarray(self.classes_, device=scores.device), codes)
        # A GPU array cannot hold text.
        return self.classes_[to_host(codes)]


def _every_class(probabilities: Array) -> Array:
    if probabilities.shape[1] > 1:
        return probabilities
    return array_namespace(probabilities).concat([1.0 - probabilities, probabilities], axis=1)
