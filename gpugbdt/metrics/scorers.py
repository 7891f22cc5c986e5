"""scikit-learn's scorers as metrics. They run on the host, and higher is always better."""

import inspect
from numbers import Real
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from gpugbdt.arrays import Array, to_host
from gpugbdt.losses.base import Link, Loss
from gpugbdt.losses.custom import for_user, is_one_number
from gpugbdt.losses.outcomes import Outcomes
from gpugbdt.metrics.base import Measure, Metric, Scored


def is_scorer(function: Any) -> bool:
    """Whether it came from `make_scorer` or `get_scorer`, whose class is not public."""
    return hasattr(function, "_score_func") and hasattr(function, "_sign")


def scorer_metric(scorer: Any, classes: np.ndarray | None) -> Metric:
    """`classes` are a classifier's labels, which a scorer needs for options like `pos_label`."""
    function = getattr(scorer._score_func, "func", scorer._score_func)
    options = [str(value) for value in scorer._kwargs.values() if isinstance(value, str | Real)]
    name = "_".join(["neg"] * (scorer._sign < 0) + [getattr(function, "__name__", "scorer"), *options])

    def prepare(loss: Loss, outcomes: Outcomes) -> Measure:
        y = _on_host(outcomes.targets, outcomes)
        if classes is not None and not loss.has_several_labels:
            y = classes[y.astype(np.int64)]
        weights = outcomes.weights
        if weights is not None and not _takes_weights(scorer._score_func):
            raise TypeError(
                f"The rows have weights, from sample_weight or class_weight, but the scorer {name} takes "
                "no sample_weight. Give its function that argument, even if only to ignore it"
            )
        weighting = {} if weights is None else {"sample_weight": _on_host(weights[None, :], outcomes)}

        def measure(scored: Scored) -> Array:
            answers = _Regressor(scored) if classes is None else _Classifier(scored, classes)
            with config_context(enable_metadata_routing=False):
                result = scorer(answers, None, y, **weighting)
            if not is_one_number(result):
                raise TypeError(f"The metric {name} must return one number, not {result!r}")
            # Workers must stop at the same round, even if the scorer draws random numbers.
            return outcomes.asarray(outcomes.reducer.gather(float(result))[0])

        return measure

    return Metric(name, prepare, greater_is_better=True, is_device_code=False, is_smooth=False)


def _takes_weights(function: Any) -> bool:
    try:
        inspect.signature(function).bind_partial(sample_weight=None)
    except ValueError:
        pass  # A compiled function may have no signature to check.
    except TypeError:
        return False
    return True


def asks_for_estimator(function: Any) -> bool:
    """Whether it is scikit-learn's `scoring(estimator, X, y)`, which only its names tell from a metric."""
    try:
        return [name.lower() for name in inspect.signature(function).parameters][1:3] == ["x", "y"]
    except ValueError:
        return False


def _on_host(values: Array, outcomes: Outcomes) -> np.ndarray:
    """Every worker's (outputs, rows), as (rows) or (rows, outputs)."""
    return for_user(to_host(outcomes.everywhere(values)))


class _Regressor(RegressorMixin, BaseEstimator):
    """A scorer asks an estimator for predictions. This one answers with those that the fit already has."""

    def __init__(self, scored: Scored) -> None:
        self.scored = scored

    def predict(self, X: None) -> np.ndarray:
        return _on_host(self.scored.predictions, self.scored.outcomes)


class _Classifier(ClassifierMixin, BaseEstimator):
    """`_Regressor` for classes."""

    def __init__(self, scored: Scored, classes: np.ndarray) -> None:
        self.scored, self.classes, loss = scored, classes, scored.loss
        self.classes_ = np.arange(loss.n_outputs) if loss.has_several_labels else classes

    def decision_function(self, X: None) -> np.ndarray:
        return _on_host(self.scored.scores, self.scored.outcomes)

    def predict_proba(self, X: None) -> np.ndarray:
        shares = _on_host(self.scored.predictions, self.scored.outcomes)
        return np.column_stack([1.0 - shares, shares]) if shares.ndim == 1 else shares

    def predict(self, X: None) -> np.ndarray:
        scores, is_softmax = self.decision_function(X), self.scored.loss.link is Link.SOFTMAX
        return self.classes[scores.argmax(axis=1) if is_softmax else (scores > 0).astype(np.int64)]
