"""Estimates leave out no cut that could win, so the model is the reference's."""

import numpy as np
import pytest

from gpugbdt import GBDTRegressor
from tests.drawing import pick, seeds


def ties(random, X):
    return np.round(X[:, 0] + random.normal(size=len(X)))


def outliers(random, X):
    return X[:, 0] + random.standard_cauchy(len(X)) ** 3


def faint_beside_a_step(random, X):
    return 1e6 * (X[:, 1] > 0) + random.normal(size=len(X))


@pytest.mark.parametrize("seed", seeds(8))
@pytest.mark.parametrize("target", [ties, outliers, faint_beside_a_step])
def test_close_gains_extreme_scales_and_borderline_weights(target, seed, precision):
    random = np.random.default_rng(seed)
    X = random.normal(size=(400, 10)).round(pick(random, 1, 3))
    X[:, 9], X[random.random(X.shape) < 0.05] = X[:, 0], np.nan
    unit = pick(random, 1.0, 1.0, 1e-12, 1e12)
    y = target(random, np.nan_to_num(X)) * pick(random, 1.0, 1.0, 1e-40, 1e40)
    weights = unit * pick(random, np.ones(400), np.exp(random.normal(0, 4, 400)))
    settings = {
        "reg_lambda": unit * pick(random, 0.0, 1e-4, 1.0, 1e9),
        # A side of three rows then falls short by less than an estimate can tell.
        "min_child_weight": unit * pick(random, 0.0, 1.0, 3.0 + 1e-9),
        **{"n_estimators": 3, "max_depth": 7, "subsample": 1.0, "splitter": "best", "device": "cpu"},
    }
    tuned, reference = (
        GBDTRegressor(**settings, kernels=kernels).fit(X, y, weights).trees_table()
        for kernels in ("tuned", "reference")
    )
    np.testing.assert_equal(dict(tuned), dict(reference))
