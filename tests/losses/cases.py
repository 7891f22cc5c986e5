"""A small table, and an estimator with targets for every loss."""

import numpy as np

from gpugbdt import GBDTClassifier, GBDTRanker, GBDTRegressor, GBDTSurvival

REGRESSION = ["squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie", "normal"]
SURVIVAL = ["cox", "aft"]
TWO_CLASSES = ["log_loss", "exponential", "adaboost"]
EVERY_LOSS = [*REGRESSION, "quantiles", "shares", *SURVIVAL, *TWO_CLASSES, "softmax", "lambdarank"]
SMALL = {"n_estimators": 3, "max_depth": 3, "learning_rate": 0.5, "device": "cpu"}


def wavy(n_rows=240, seed=0):
    """Three uniform features, and a positive target that rises with the first, but not steadily."""
    random = np.random.default_rng(seed)
    X = random.random((n_rows, 3))
    return X, np.exp(X[:, 0] + 0.6 * np.sin(14 * X[:, 0]) + X[:, 1] * X[:, 2] + random.normal(0, 0.3, n_rows))


def case(loss, n_rows=240, seed=0, **parameters):
    """The estimator, X, y, and what else its `fit` or a `Dataset` needs."""
    (X, y), parameters = wavy(n_rows, seed), SMALL | parameters
    if loss in TWO_CLASSES:
        return GBDTClassifier(loss=loss, **parameters), X, y > 2.2, {}
    if loss == "shares":
        return GBDTRegressor(loss="log_loss", **parameters), X, y / (1 + y), {}
    if loss in SURVIVAL:
        has_event = np.arange(n_rows) % 5 > 1
        return GBDTSurvival(loss=loss, **parameters), X, np.c_[np.ceil(40 / y), has_event], {}
    if loss == "softmax":
        return GBDTClassifier(**parameters), X, np.digitize(y, [1.6, 2.8]), {}
    if loss == "lambdarank":
        queries = (12 * np.random.default_rng(seed).permutation(n_rows) ** 2) // n_rows**2
        return GBDTRanker(**parameters), X, np.digitize(y, [1.6, 2.8, 4]), {"qid": queries}
    if loss.startswith("quantile"):
        loss, parameters = (
            "quantile",
            {"quantile": 0.8 if loss == "quantile" else [0.1, 0.5, 0.9]} | parameters,
        )
    return GBDTRegressor(loss=loss, **parameters), X, y, {}


def fitted(loss, **parameters):
    model, X, y, extra = case(loss, **parameters)
    return model.fit(X, y, **extra), X
