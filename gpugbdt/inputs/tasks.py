"""What sets one kind of fit apart from another, and the tasks of classification and ranking."""

import reprlib
import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import DataConversionWarning

from gpugbdt.arrays import Array, any_true, to_host
from gpugbdt.backends.interface import Backend
from gpugbdt.losses.base import Link, Loss, class_shares
from gpugbdt.losses.classification import AdaBoost, Exponential, Logistic, Softmax
from gpugbdt.losses.custom import CustomLoss
from gpugbdt.losses.outcomes import Outcomes
from gpugbdt.losses.ranking import LambdaRank
from gpugbdt.metrics.base import Metric
from gpugbdt.metrics.own_loss import OWN_LOSS_CHANGE
from gpugbdt.metrics.registry import (
    CLASS_METRICS,
    JUDGES,
    as_list,
    choose_metrics,
    ranking_metrics,
)
from gpugbdt.tables.classes import (
    as_indicators,
    check_labels,
    encode_labels,
    find_classes,
    listed_class_weights,
)
from gpugbdt.tables.vectors import as_reals, has_columns, require
from gpugbdt.workers.reducer import Reducer

TWO_CLASS_LOSSES = {"exponential": Exponential(), "adaboost": AdaBoost()}


class Goal(NamedTuple):
    """What the training rows settle, and every other set of rows is read by."""

    loss: Loss
    classes: np.ndarray | None = None


class Task(ABC):
    def __init__(self, given: dict[str, Any], classes: np.ndarray | None = None) -> None:
        """`classes` are those of an earlier model."""
        listed = given["categorical_features"]
        self.given, self.categorical_features = given, None if listed is None else list(listed)
        self.classes = classes

    def checked(self, y: Array) -> Array:
        return as_reals(y, "y")

    @abstractmethod
    def goal(self, y: Array, reducer: Reducer) -> Goal: ...

    @abstractmethod
    def targets(self, y: Array, goal: Goal, weights: Array | None, backend: Backend) -> Array:
        """A checked y as float64 (rows, targets)."""

    @abstractmethod
    def known_metrics(self) -> list[Metric]: ...

    def own_metric(self, loss: Loss) -> Metric:
        return choose_metrics([loss.metric], self.known_metrics())[0]

    def judge(self, loss: Loss, outcomes: Outcomes) -> Metric:
        """What the folds of a fit minimise, or maximise."""
        if isinstance(loss, CustomLoss):
            return OWN_LOSS_CHANGE
        return JUDGES.get(loss.name) or self.own_metric(loss)

    def gives_intervals(self, loss: Loss) -> bool:
        return False

    def metrics(self, goal: Goal) -> list[Metric]:
        chosen = choose_metrics(as_list(self.given["eval_metric"]), self.known_metrics(), goal.classes)
        return chosen or [self.own_metric(goal.loss)]

    def check_queries(self, outcomes: Outcomes) -> None:
        if outcomes.query_ids is not None:
            raise ValueError("qid is for GBDTRanker only")

    def class_weights(self, goal: Goal, outcomes: Outcomes) -> tuple[float, ...] | None:
        """The factor on each class's weights, which may follow from these training rows."""
        return None


class Classification(Task):
    def checked(self, y: Array) -> Array:
        if has_columns(y):
            return as_indicators(y)
        y = flattened(y)
        check_labels(y)
        return y

    def goal(self, y: Array, reducer: Reducer) -> Goal:
        if has_columns(y):
            return self._goal_of_labels(y, reducer)
        classes = find_classes(y, reducer) if self.classes is None else self.classes
        choice, log_loss = self.given["loss"], Logistic() if len(classes) == 2 else Softmax(len(classes))
        if callable(choice):
            return Goal(CustomLoss(log_loss.n_outputs, log_loss.link, choice), classes)
        if choice in TWO_CLASS_LOSSES and len(classes) > 2:
            raise ValueError(
                f"Only binary classification is supported by loss={choice!r}: y has {len(classes)} classes"
            )
        return Goal(TWO_CLASS_LOSSES.get(choice, log_loss), classes)

    def _goal_of_labels(self, y: Array, reducer: Reducer) -> Goal:
        """The classes are each label's 0 and 1, in the type of `y`."""
        choice, n_labels = self.given["loss"], y.shape[1]
        if not callable(choice) and choice in TWO_CLASS_LOSSES:
            raise ValueError(f"loss={choice!r} takes one label for each row, but y has {n_labels} columns")
        if self.given["class_weight"] is not None:
            raise ValueError(
                f"class_weight needs one class for each row, but y has {n_labels} columns. Use sample_weight"
            )
        # A worker without rows may hold another type than the rest.
        dtypes = reducer.gather(to_host(y[:1, :]).dtype if y.shape[0] else np.dtype(bool))
        loss = CustomLoss(n_labels, Link.LOGIT, choice) if callable(choice) else Logistic(n_labels)
        return Goal(loss, np.array([0, 1], np.result_type(*dtypes)))

    def targets(self, y: Array, goal: Goal, weights: Array | None, backend: Backend) -> Array:
        n_columns, n_targets = 1 if y.ndim == 1 else y.shape[1], goal.loss.n_targets
        if n_columns != n_targets:
            raise ValueError(f"y has {n_columns} column(s), but the training y has {n_targets}")
        if has_columns(y):
            return backend.xp.astype(backend.asarray(y), backend.xp.float64)
        codes = backend.asarray(encode_labels(y, np.asarray(goal.classes)))
        is_known = codes >= 0 if weights is None else (codes >= 0) | backend.asarray(weights == 0)
        listed = reprlib.repr(np.asarray(goal.classes).tolist())
        require(is_known, y, "y", f"one of the classes that the model was first trained on, {listed}")
        return codes[:, None]

    def known_metrics(self) -> list[Metric]:
        return CLASS_METRICS

    def class_weights(self, goal: Goal, outcomes: Outcomes) -> tuple[float, ...] | None:
        class_weight, classes = self.given["class_weight"], np.asarray(goal.classes)
        if class_weight is None:
            return None
        if isinstance(class_weight, Mapping):
            return tuple(listed_class_weights(class_weight, classes))
        shares = class_shares(outcomes, range(len(classes)))
        return tuple(1.0 / (len(shares) * np.where(shares > 0, shares, 1.0)))


class Ranking(Task):
    def goal(self, y: Array, reducer: Reducer) -> Goal:
        return Goal(CustomLoss(function=choice) if callable(choice := self.given["loss"]) else LambdaRank())

    def targets(self, y: Array, goal: Goal, weights: Array | None, backend: Backend) -> Array:
        if y.ndim == 2 and y.shape[1] > 1:
            raise ValueError(f"y must have one relevance for each row, but its shape is {y.shape}")
        LambdaRank().check_targets(y)
        return y[:, None] if y.ndim == 1 else y

    def known_metrics(self) -> list[Metric]:
        return ranking_metrics(as_list(self.given["eval_metric"]))

    def own_metric(self, loss: Loss) -> Metric:
        return super().own_metric(LambdaRank())

    def judge(self, loss: Loss, outcomes: Outcomes) -> Metric:
        """NDCG at every rank is less noisy than at ten."""
        return choose_metrics(["ndcg"], self.known_metrics())[0]

    def check_queries(self, outcomes: Outcomes) -> None:
        if outcomes.query_ids is None:
            raise ValueError("Ranking needs qid, the query of each row")
        if outcomes.weights is not None:
            xp, queries = outcomes.xp, outcomes.queries
            weights = xp.take(outcomes.weights, queries.rows)
            if any_true(weights != xp.take(weights, xp.take(queries.starts, queries.query_at))):
                raise ValueError(
                    "sample_weight weighs a whole query, so its rows must have the same weight, or 0"
                )


def flattened(y: Array) -> Array:
    """A y of one value a row, with scikit-learn's warning if it came as a column."""
    if y.ndim == 1:
        return y
    message = "A column-vector y was passed when a 1d array was expected. It is read as one value a row."
    warnings.warn(message, DataConversionWarning, stacklevel=3)
    return y[:, 0]
