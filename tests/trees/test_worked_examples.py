"""Small cases whose answers can be worked out on paper, or were published."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from sklearn.utils import shuffle

from gpugbdt import GBDTClassifier, GBDTRegressor
from tests.models import EXACT

AGE_AND_WEIGHT = np.array([[5, 20], [7, 30], [21, 70], [30, 60]])
HEIGHTS = np.array([1.1, 1.3, 1.7, 1.8])
CORNERS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])


def regressor(backend, **parameters):
    return GBDTRegressor(**EXACT | {"n_estimators": 1, "max_depth": 1} | parameters, **backend)


@pytest.fixture
def boston(data_folder):
    import pandas as pd

    frame = pd.read_parquet(data_folder / "boston.parquet")
    return frame.drop(columns="target"), frame["target"].to_numpy()


def test_heights(backend):
    stump = regressor(backend).fit(AGE_AND_WEIGHT, HEIGHTS)
    nodes = stump.trees_table()
    assert_allclose(stump.model_.base_scores, [1.475])
    assert_allclose(nodes["value"][1:], [-0.275, 0.275])
    assert_allclose(HEIGHTS - stump.predict(AGE_AND_WEIGHT), [-0.1, 0.1, -0.05, 0.05])
    # Weight separates the same rows, and the tie goes to the first feature.
    assert (nodes["feature"][0], nodes["threshold"][0]) == (0, pytest.approx(14))
    assert nodes["gain"][0] == pytest.approx(0.3025)
    assert_allclose(
        regressor(backend, max_depth=2).fit(AGE_AND_WEIGHT, HEIGHTS).predict(AGE_AND_WEIGHT), HEIGHTS
    )


def test_ages(backend):
    model = regressor(backend, n_estimators=2).fit(CORNERS, [14, 16, 24, 26])
    assert_array_equal(model.model_.base_scores, [20])
    assert_array_equal(list(model.staged_predict(CORNERS)), [[15, 15, 25, 25], [14, 16, 24, 26]])


@pytest.mark.parametrize(
    ("reg_lambda", "column", "threshold", "counts", "gain", "leaves"),
    [
        (0, "RM", 6.941, [430, 76], 19339.555, [19.433721, 36.738158]),
        (1, "LSTAT", 9.725, [212, 294], 18247.600, [29.09202, 16.78644]),
    ],
)
def test_boston_stump(backend, boston, reg_lambda, column, threshold, counts, gain, leaves):
    X, y = boston
    nodes = regressor(backend, max_bin=1024, base_score=0.5, reg_lambda=reg_lambda).fit(X, y).trees_table()
    assert X.columns[nodes["feature"][0]] == column
    assert nodes["threshold"][0] == pytest.approx(threshold)
    assert_array_equal(nodes["count"][1:], counts)
    assert nodes["gain"][0] == pytest.approx(gain, abs=1e-3)
    assert_allclose(nodes["value"][1:], leaves, atol=1e-5)


@pytest.mark.parametrize(("max_depth", "max_features", "highest"), [(4, 1.0, 6.8), (10, "log2", 5.5)])
def test_boston_ensemble_is_as_good_as_scikit_learns(boston, max_depth, max_features, highest):
    """Five hundred trees are for the fastest backend alone. The others are held to its bits elsewhere."""
    X, y = shuffle(boston[0].to_numpy(), boston[1], random_state=13)
    cut = int(0.9 * len(y))
    parameters = {"max_depth": max_depth, "max_features": max_features, "max_bin": 1024}
    errors = []
    for seed in range(1 if max_features == 1.0 else 3):
        model = regressor({}, n_estimators=500, learning_rate=0.01, random_state=seed, **parameters)
        errors.append(np.mean((model.fit(X[:cut], y[:cut]).predict(X[cut:]) - y[cut:]) ** 2))
    assert np.mean(errors) <= highest


def test_iris(backend):
    X, y = load_iris(return_X_y=True)
    model = GBDTClassifier(
        **EXACT | {"reg_lambda": 1}, n_estimators=1, max_depth=1, base_score=0.5, **backend
    )
    nodes = model.fit(X[y > 0], y[y > 0] - 1).trees_table()
    assert (nodes["feature"][0], nodes["threshold"][0]) == (3, pytest.approx(1.75))
    assert nodes["gain"][0] == pytest.approx(72.0993, abs=1e-4)
    assert_allclose(nodes["cover"], [25, 13.5, 11.5])
    assert_allclose(nodes["value"][1:], [-1.517241, 1.76], atol=1e-6)


def test_softmax_hessians_are_doubled(backend):
    """From p = 1/3, a row has g = -2/3 for its class and 1/3 for the others, and h = 4/9."""
    X = np.arange(3.0)[:, None]
    model = GBDTClassifier(**EXACT, n_estimators=1, max_depth=2, **backend).fit(X, [0, 1, 2])
    assert_allclose(model.decision_function(X) - model.model_.base_scores, 2.25 * np.eye(3) - 0.75)


def test_pruning_comes_after_growth(backend):
    X, y = np.repeat(CORNERS, [3, 2, 2, 2], axis=0), np.repeat([0, 10, 10, 0], [3, 2, 2, 2])
    for gamma in (50, 110):  # At 110 only the child that gains 100 goes.
        model = regressor(backend, max_depth=2, base_score=0.5, gamma=gamma).fit(X, y)
        nodes = model.trees_table()
        assert_allclose(nodes["gain"][nodes["left"] >= 0], [20 / 9, 120, 100][: 3 if gamma == 50 else 2])
        assert_allclose(model.predict(CORNERS), [0, 10, 10, 0] if gamma == 50 else [0, 10, 5, 5], atol=1e-12)
    pruned = regressor(backend, max_depth=2, base_score=0.5, gamma=200).fit(X, y)
    assert_allclose(pruned.trees_table()["value"], [3.94444], atol=1e-5)
