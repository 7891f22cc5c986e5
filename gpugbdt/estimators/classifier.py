"""Boosted trees for classes."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from array_api_compat import array_namespace, device
from sklearn.base import ClassifierMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags

from gpugbdt.arrays import Array, to_host
from gpugbdt.boosting.training import Rows
from gpugbdt.data.dataset import Examples
from gpugbdt.data.labels import check_labels, encode_labels, find_classes, listed_class_weights
from gpugbdt.data.vectors import as_array, check_weight_range, holds_numbers, require
from gpugbdt.estimators.base import GBDTEstimator
from gpugbdt.estimators.fitted import on_host, without_single_output
from gpugbdt.estimators.manual import documented
from gpugbdt.estimators.parameters import FUNCTION, LEVEL, NON_NEGATIVE, Allowed, one_of, parameter
from gpugbdt.estimators.preparation import Task
from gpugbdt.losses.base import Loss
from gpugbdt.losses.classification import AdaBoost, Exponential, Logistic, Softmax, class_shares
from gpugbdt.losses.custom import CustomLoss
from gpugbdt.losses.outcomes import Outcomes
from gpugbdt.metrics.base import Metric
from gpugbdt.metrics.registry import CLASS_METRICS
from gpugbdt.model.model import Model

PROBABILITY = LEVEL._replace(description="a probability between 0 and 1")
CLASS_WEIGHTS = Allowed(
    "a dict from labels to finite weights of 0 or more",
    lambda value: isinstance(value, Mapping) and all(map(NON_NEGATIVE.accepts, value.values())),
)
TWO_CLASS_LOSSES = {"exponential": Exponential(), "adaboost": AdaBoost()}


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class GBDTClassifier(ClassifierMixin, GBDTEstimator):
    """Gradient-boosted trees for two classes or many."""

    loss: Any = parameter("log_loss", one_of("log_loss", *TWO_CLASS_LOSSES) | FUNCTION)
    base_score: float | None = parameter(None, PROBABILITY)
    class_weight: Any = parameter(None, one_of("balanced") | CLASS_WEIGHTS)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self.loss not in tuple(TWO_CLASS_LOSSES)
        return tags

    def _task(self) -> Task:
        return Classification(self.loss, self.class_weight)

    @property
    def classes_(self) -> np.ndarray:
        return np.asarray(self._model.classes)

    def predict(self, X: Any, *, rounds: int | None = None, raw: bool = False, offset: Any = None) -> Array:
        """The likeliest class of each row, or with `raw` its `decision_function`."""
        scores = without_single_output(self._predictions(X, rounds, True, offset))
        return scores if raw else self._labels(scores)

    def predict_proba(self, X: Any, *, rounds: int | None = None, offset: Any = None) -> Array:
        """The probability of each class, as (rows, classes)."""
        return every_class(self._predictions(X, rounds, False, offset))

    def decision_function(self, X: Any, *, rounds: int | None = None, offset: Any = None) -> Array:
        """Raw scores: (rows) for two classes, and otherwise (rows, classes)."""
        return self.predict(X, rounds=rounds, raw=True, offset=offset)

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[Array]:
        """`predict` after each round."""
        return map(self._labels, self.staged_decision_function(X, offset=offset))

    def staged_predict_proba(self, X: Any, *, offset: Any = None) -> Iterator[Array]:
        """`predict_proba` after each round."""
        return map(every_class, self._stages(X, False, offset))

    def staged_decision_function(self, X: Any, *, offset: Any = None) -> Iterator[Array]:
        """`decision_function` after each round."""
        return map(without_single_output, self._stages(X, True, offset))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The accuracy of the predictions."""
        labels, predictions = _typed(on_host(y)), _typed(on_host(self.predict(X, offset=offset)))
        return accuracy_score(labels, predictions, sample_weight=on_host(sample_weight))

    def _labels(self, scores: Array) -> Array:
        """The scores are NumPy's or CuPy's, and the second cannot hold text."""
        classes = self.classes_
        codes = (scores > 0).view(np.uint8) if scores.ndim == 1 else scores.argmax(axis=1)
        if type(codes) is np.ndarray:
            return classes.take(codes)
        if not holds_numbers(classes):
            return classes.take(to_host(codes))
        with codes.device:
            return array_namespace(codes).asarray(classes).take(codes)


def _typed(labels: Array) -> Array:
    """scikit-learn's scores refuse numbers and booleans that are held as objects."""
    return as_array(labels.tolist()) if labels is not None and labels.dtype == object else labels


def every_class(probabilities: Array) -> Array:
    if probabilities.shape[1] > 1:
        return probabilities
    if type(probabilities) is np.ndarray:
        return np.concatenate([1.0 - probabilities, probabilities], axis=1)
    with probabilities.device:
        return array_namespace(probabilities).concat([1.0 - probabilities, probabilities], axis=1)


class Classification(Task):
    classes: np.ndarray

    def __init__(self, choice: Any, class_weight: Any) -> None:
        self.choice, self.class_weight = choice, class_weight
        self.factors: np.ndarray | None = None

    def study(self, examples: Examples, earlier: Model | None) -> Array:
        labels, reducer = _labels_of(examples), examples.reducer
        self.classes = (
            np.asarray(earlier.classes) if earlier else find_classes(examples.kept(labels), reducer)
        )
        self.loss = self._loss(len(self.classes))
        codes = self._codes(labels, examples)
        if self.class_weight is not None:
            kept = examples.kept(codes[:, 0])[None, :], examples.kept(examples.weights)  # type: ignore[index]
            self.factors = _class_factors(
                self.class_weight,
                self.classes,
                Outcomes(*kept, None, None, examples.backend.loss_primitives(), reducer),
            )
        return codes

    def _loss(self, n_classes: int) -> Loss:
        log_loss = Logistic() if n_classes == 2 else Softmax(n_classes)
        if callable(self.choice):
            return CustomLoss(log_loss.n_outputs, log_loss.link, self.choice)
        if self.choice in TWO_CLASS_LOSSES and n_classes > 2:
            raise ValueError(
                f"Only binary classification is supported by loss={self.choice!r}: y has {n_classes} classes"
            )
        return TWO_CLASS_LOSSES.get(self.choice, log_loss)

    def targets(self, examples: Examples) -> Array:
        return self._codes(_labels_of(examples), examples)

    def _codes(self, labels: Array, examples: Examples) -> Array:
        codes = examples.backend.asarray(encode_labels(labels, self.classes))
        is_known = codes >= 0 if examples.weights is None else (codes >= 0) | (examples.weights == 0)
        require(is_known, labels, "y", "one of the classes that the model was first trained on")
        return codes[:, None]

    def rows(self, examples: Examples, targets: Array) -> Rows:
        if self.factors is not None:
            examples.weigh_classes(self.factors, _of_rows(self.factors, targets[:, 0]))
        return super().rows(examples, targets)

    def known_metrics(self) -> list[Metric]:
        return CLASS_METRICS


def with_class_weights(
    class_weight: Any, classes: np.ndarray, outcomes: Outcomes, learned: Outcomes
) -> Outcomes:
    """Balanced weights follow from the `learned` rows alone."""
    factors = _of_rows(_class_factors(class_weight, classes, learned), outcomes.targets[0, :])
    weights = factors if outcomes.weights is None else outcomes.weights * factors
    check_weight_range(weights, "The weight with class_weight", outcomes.reducer)
    return replace(outcomes, weights=weights)


def _class_factors(class_weight: Any, classes: np.ndarray, outcomes: Outcomes) -> np.ndarray:
    if isinstance(class_weight, Mapping):
        return listed_class_weights(class_weight, classes)
    shares = class_shares(outcomes, range(len(classes)))
    return 1.0 / (len(shares) * np.where(shares > 0, shares, 1.0))


def _of_rows(factors: np.ndarray, codes: Array) -> Array:
    xp = array_namespace(codes)
    return xp.take(xp.asarray(factors, device=device(codes)), xp.astype(xp.maximum(codes, 0.0), xp.int64))


def _labels_of(examples: Examples) -> Array:
    y = examples.y
    if y.ndim == 2:
        if y.shape[1] > 1:
            raise ValueError(f"y must have one label for each row, but its shape is {y.shape}")
        message = "A column-vector y was passed when a 1d array was expected. It is read as one label a row."
        warnings.warn(message, DataConversionWarning, stacklevel=2)
        y = y[:, 0]
    check_labels(y)
    return y
