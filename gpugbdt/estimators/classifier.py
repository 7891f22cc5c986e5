"""Boosted trees for classes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import numpy as np
from array_api_compat import array_namespace
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags

from gpugbdt.arrays import Array, to_host
from gpugbdt.estimators.base import GBDTEstimator
from gpugbdt.estimators.descriptions import documented
from gpugbdt.estimators.fitted import measured_cells, on_host, without_single_output
from gpugbdt.estimators.foreign_names import refusing_foreign_names
from gpugbdt.estimators.parameters import FUNCTION, LEVEL, NON_NEGATIVE, Allowed, one_of
from gpugbdt.inputs.tasks import TWO_CLASS_LOSSES, Classification
from gpugbdt.losses.base import Link
from gpugbdt.losses.log_probabilities import log_probabilities
from gpugbdt.tables.classes import as_indicators
from gpugbdt.tables.vectors import as_array, holds_numbers

PROBABILITY = LEVEL._replace(description="a probability between 0 and 1")
CLASS_WEIGHTS = Allowed(
    "a dict from labels to finite weights of 0 or more",
    lambda value: isinstance(value, Mapping) and all(map(NON_NEGATIVE.accepts, value.values())),
)


@documented
@refusing_foreign_names
@dataclass(kw_only=True, eq=False, repr=False)
class GBDTClassifier(ClassifierMixin, GBDTEstimator):
    """Gradient-boosted trees for two classes or many, or for a matrix of labels."""

    _task_type = Classification

    loss: Annotated[Any, one_of("log_loss", *TWO_CLASS_LOSSES) | FUNCTION] = "log_loss"
    base_score: Annotated[float | None, PROBABILITY] = None
    class_weight: Annotated[Any, one_of("balanced") | CLASS_WEIGHTS] = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self.loss not in tuple(TWO_CLASS_LOSSES)
        tags.classifier_tags.multi_label = tags.classifier_tags.multi_class and self.class_weight is None
        return tags

    @property
    def classes_(self) -> np.ndarray:
        loss = self._model.loss
        return np.arange(loss.n_outputs) if loss.has_several_labels else np.asarray(self._model.classes)

    def predict(
        self, X: Any, *, rounds: int | None = None, raw: bool = False, offset: Any = None
    ) -> np.ndarray:
        """The likeliest class of each row, or 0 or 1 for each label. `raw` gives `decision_function`."""
        scores = without_single_output(self._predictions(X, rounds, True, offset))
        return scores if raw else self._labels(scores)

    def predict_proba(self, X: Any, *, rounds: int | None = None, offset: Any = None) -> np.ndarray:
        """The probability of each class or label, as (rows, classes)."""
        return every_class(self._predictions(X, rounds, False, offset))

    def predict_log_proba(self, X: Any, *, rounds: int | None = None, offset: Any = None) -> np.ndarray:
        """The logarithm of `predict_proba`, which stays finite where a probability rounds to 0."""
        return self._predictions(X, rounds, False, offset, partial(log_probabilities, self._model.loss))

    def decision_function(self, X: Any, *, rounds: int | None = None, offset: Any = None) -> np.ndarray:
        """Raw scores: (rows) for two classes, and otherwise (rows, classes)."""
        return self.predict(X, rounds=rounds, raw=True, offset=offset)

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[np.ndarray]:
        """`predict` after each round."""
        return map(self._labels, self.staged_decision_function(X, offset=offset))

    def staged_predict_proba(self, X: Any, *, offset: Any = None) -> Iterator[np.ndarray]:
        """`predict_proba` after each round."""
        return map(every_class, self._stages(X, False, offset))

    def staged_decision_function(self, X: Any, *, offset: Any = None) -> Iterator[np.ndarray]:
        """`decision_function` after each round."""
        return map(without_single_output, self._stages(X, True, offset))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The accuracy of the predictions. With several labels, a row is right if every measured one is."""
        return self._score(self.predict(X, offset=offset), y, sample_weight)

    def _score(self, predictions: Array, y: Any, sample_weight: Any) -> float:
        if self._model.loss.has_several_labels:
            return _share_of_exact_rows(on_host(y), on_host(predictions), on_host(sample_weight))
        labels, predictions = _typed(on_host(y)), _typed(on_host(predictions))
        return accuracy_score(labels, predictions, sample_weight=on_host(sample_weight))

    def _labels(self, scores: Array) -> Array:
        """The scores are NumPy's or CuPy's, and the second cannot hold text."""
        classes, is_softmax = np.asarray(self.model_.classes), self.model_.loss.link is Link.SOFTMAX
        codes = scores.argmax(axis=1) if is_softmax else (scores > 0).view(np.uint8)
        if type(codes) is np.ndarray:
            return classes.take(codes)
        if not holds_numbers(classes):
            return classes.take(to_host(codes))
        with codes.device:
            return array_namespace(codes).asarray(classes).take(codes)


def _share_of_exact_rows(y: Array, predictions: Array, weights: Array | None) -> float:
    y = as_indicators(y)
    is_measured = measured_cells(y, predictions)
    rows, filled = is_measured.any(axis=1), np.asarray(np.where(is_measured, y, predictions))
    return accuracy_score(
        filled[rows], predictions[rows], sample_weight=None if weights is None else weights[rows]
    )


def _typed(labels: Array) -> Array:
    """scikit-learn's scores refuse numbers and booleans that are held as objects."""
    return as_array(labels.tolist()) if labels is not None and labels.dtype == object else labels


def every_class(probabilities: Array) -> Array:
    if probabilities.shape[1] > 1:
        return probabilities
    if type(probabilities) is np.ndarray and len(probabilities) == 1:
        # For one row, an operation on arrays takes longer than walking the trees.
        return np.array([[1.0 - (probability := probabilities.item()), probability]])
    if type(probabilities) is np.ndarray:
        return np.concatenate([1.0 - probabilities, probabilities], axis=1)
    with probabilities.device:
        return array_namespace(probabilities).concat([1.0 - probabilities, probabilities], axis=1)
