"""Models of every loss, on a table with gaps and categories, and rows that probe their splits."""

from functools import cache

import numpy as np
import pytest

import gpugbdt
from gpugbdt import GBDTClassifier, GBDTRegressor, GBDTSurvival
from gpugbdt.model.model import Model

SETTINGS = {"n_estimators": 4, "max_depth": 4, "learning_rate": 0.5, "device": "cpu", "n_jobs": 1}
LEVELS = np.arange(40) * 3 + 1


def table(n_rows=600, seed=0):
    """Two numeric columns, one of which matters by being missing, a column of few values, and a category."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 4)).astype(np.float32).astype(np.float64)
    X[:, 2], X[:, 3] = random.integers(5, size=n_rows), random.choice(LEVELS, n_rows)
    is_gap = random.random(X.shape) < 0.15
    signal = X[:, 0] + 2 * is_gap[:, 1] + X[:, 0] * (X[:, 2] == 2) + 2 * np.sin(X[:, 3])
    X[is_gap] = np.nan
    return X, signal


def own_loss(y, raw):
    return raw - y, np.ones_like(raw)


def own_log_loss(y, raw):
    probability = 1 / (1 + np.exp(-raw))
    return probability - y, probability * (1 - probability)


def positive(signal):
    return np.exp(signal / 3)


def censored(signal):
    return np.c_[positive(signal), np.arange(len(signal)) % 3 > 0]


def two_labels(signal):
    return np.where(signal > 0, 5, 2)


def three_labels(signal):
    return np.array(["low", "年龄", "high"])[np.digitize(signal, [-1, 1])]


CASES = {
    **{
        loss: (GBDTRegressor, {"loss": loss}, np.negative)
        for loss in ("squared_error", "absolute_error", "huber")
    },
    **{loss: (GBDTRegressor, {"loss": loss}, positive) for loss in ("poisson", "gamma", "tweedie")},
    **{
        loss: (GBDTClassifier, {"loss": loss}, two_labels) for loss in ("log_loss", "exponential", "adaboost")
    },
    "shares": (GBDTRegressor, {"loss": "log_loss"}, lambda signal: 1 / (1 + np.exp(-signal))),
    "several shares": (
        GBDTRegressor,
        {"loss": "log_loss"},
        lambda signal: np.c_[signal > 0, np.sin(signal) ** 2],
    ),
    "normal": (GBDTRegressor, {"loss": "normal"}, np.negative),
    **{loss: (GBDTSurvival, {"loss": loss}, censored) for loss in ("cox", "aft")},
    "tweedie of power 1": (GBDTRegressor, {"loss": "tweedie", "tweedie_power": 1.0}, positive),
    "quantile": (GBDTRegressor, {"loss": "quantile", "quantile": 0.8}, np.negative),
    "quantiles": (GBDTRegressor, {"loss": "quantile", "quantile": [0.45, 0.5, 0.55]}, np.negative),
    "targets": (GBDTRegressor, {}, lambda signal: np.column_stack([signal, signal**2])),
    "own loss": (GBDTRegressor, {"loss": own_loss}, np.negative),
    "own log loss": (GBDTClassifier, {"loss": own_log_loss}, two_labels),
    "classes": (GBDTClassifier, {}, three_labels),
    "vectors of classes": (GBDTClassifier, {"multi_strategy": "multi_output_tree"}, three_labels),
    "vectors of targets": (
        GBDTRegressor,
        {"multi_strategy": "multi_output_tree"},
        lambda signal: np.column_stack([signal, signal**2]),
    ),
    "labels": (
        GBDTClassifier,
        {},
        lambda signal: np.column_stack([signal > 0, signal**2 > 1, signal > 2]) + 0,
    ),
    "no split": (GBDTRegressor, {"gamma": 1e30}, np.negative),
    "lambdarank": (None, {}, lambda signal: np.digitize(signal, [-1, 1])),
}
NEEDS_RAW = {
    "quantiles": "cannot put several quantiles in order",
    "normal": "two raw scores apart. Pass raw=True",
    "aft": "two raw scores apart. Pass raw=True",
}
"""The cases whose link only ONNX can express, with what the other formats say."""
every_case = pytest.mark.parametrize("case", CASES)


@cache
def fitted(case, categorical=True):
    estimator, parameters, targets = CASES[case]
    X, signal = table()
    parameters = {**SETTINGS, **parameters, "categorical_features": [3] if categorical else None}
    if estimator is None:
        return gpugbdt.GBDTRanker(**parameters).fit(X, targets(signal), qid=np.arange(len(X)) // 20)
    return estimator(**parameters).fit(X, targets(signal))


def with_forest(forest, schema):
    """A regressor that holds a drawn forest."""
    model = GBDTRegressor(**SETTINGS).fit(np.zeros((2, schema.n_features)), [0.0, 1.0])
    model.model_ = Model(schema, model.model_.loss, np.array([0.25]), forest)
    return model


def probes(model, dtype=np.float64):
    """Rows with gaps and unseen levels, whose numbers lie on thresholds and on either side of them."""
    random, nodes = np.random.default_rng(1), model.trees_table()
    X = table(500, seed=1)[0].astype(dtype)
    for feature in range(X.shape[1]):
        on = nodes["threshold"][(nodes["feature"] == feature) & np.isfinite(nodes["threshold"])].astype(dtype)
        edges = [*on, *np.nextafter(on, dtype(np.inf)), *np.nextafter(on, dtype(-np.inf)), 0, 2, 500, -1]
        X[200:, feature] = np.where(np.isnan(X[200:, feature]), np.nan, random.choice(edges, 300))
    return X


def columns(values):
    return np.reshape(values, (len(values), -1))


def predictions(model, X):
    """(rows, outputs), with the link applied. Two classes have one output."""
    if not hasattr(model, "predict_proba"):
        return columns(model.predict(X))
    return model.predict_proba(X)[:, 1:] if len(model.classes_) == 2 else model.predict_proba(X)


def raw_scores(model, X):
    return columns(model.predict(X, raw=True))


def awkward_frame(n_rows=400, seed=0):
    """Awkward names, and levels of text, of negative numbers, of small numbers, and times."""
    pd = pytest.importorskip("pandas")
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            'a "b", \\c': pd.Categorical(random.choice(["x", "年龄", "$1 & $2", "b", None], n_rows)),
            "年龄": random.integers(90, size=n_rows).astype(float),
            "$x_1$": pd.Categorical(random.choice([-1, 0, 7], n_rows)),
            "a b": pd.Categorical(random.choice([2, 3, 11], n_rows)),
            "a_b": pd.to_timedelta(random.integers(100, size=n_rows), unit="h"),
        }
    )
    text, age, signed, small, duration = (frame[name] for name in frame)
    y = 3 * text.isin(["年龄", "b"]) + age / 30 + 2 * (signed == 0) + 2 * (small == 3) + duration.dt.days
    return frame, y.to_numpy(float)
