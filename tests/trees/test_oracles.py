"""With a bin for every value and no tied gains, other libraries are oracles for training predictions."""

import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.tree import DecisionTreeRegressor

from gpugbdt import GBDTClassifier, GBDTRegressor
from tests.models import EXACT

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(203, 4)).astype(np.float32)
Y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.3 * RANDOM.normal(size=len(X))
WEIGHTS = RANDOM.uniform(0.5, 2, len(X))
GAPPY_X = np.where(RANDOM.random(X.shape) < 0.15, np.nan, X)


@pytest.mark.parametrize(
    "limits",
    [
        {"max_depth": 4},
        {"max_depth": None, "min_samples_leaf": 7},
        {"max_depth": None, "min_samples_split": 25},
        {"max_depth": None, "max_leaf_nodes": 23},
        {"max_depth": 4, "max_leaf_nodes": 11},
    ],
    ids=str,
)
def test_one_tree_is_cart(backend, limits):
    model = GBDTRegressor(**EXACT, **limits, n_estimators=1, **backend).fit(X, Y, sample_weight=WEIGHTS)
    cart = DecisionTreeRegressor(**limits, random_state=0).fit(X, Y, sample_weight=WEIGHTS)
    assert_allclose(model.predict(X), cart.predict(X), atol=1e-10)
    assert len(model.trees_table()["node"]) == cart.tree_.node_count


def test_one_tree_with_gaps_is_cart(backend):
    model = GBDTRegressor(**EXACT, max_depth=4, n_estimators=1, **backend).fit(GAPPY_X, Y)
    cart = DecisionTreeRegressor(max_depth=4, random_state=0).fit(GAPPY_X, Y)
    assert_allclose(model.predict(GAPPY_X), cart.predict(GAPPY_X), atol=1e-10)


@pytest.mark.parametrize("limits", [{"max_depth": 3}, {"max_depth": None, "max_leaf_nodes": 6}], ids=str)
def test_boosting_is_friedmans(backend, limits):
    shared = limits | {"n_estimators": 6, "learning_rate": 0.3}
    model = GBDTRegressor(**EXACT | shared, **backend).fit(X, Y)
    peer = GradientBoostingRegressor(**shared, random_state=0).fit(X, Y)
    assert_allclose(list(model.staged_predict(X)), list(peer.staged_predict(X)), atol=1e-10)


@pytest.mark.parametrize(
    ("n_classes", "penalties"),
    [
        (0, {"reg_lambda": 3.0, "gamma": 4.0}),
        (0, {"reg_lambda": 1.0, "reg_alpha": 2.0, "min_child_weight": 12.0}),
        (0, {"reg_lambda": 1.0, "max_delta_step": 0.4}),
        (2, {"reg_lambda": 1.0, "min_child_weight": 1.0}),
        (3, {"reg_lambda": 1.0, "min_child_weight": 1.0}),
    ],
    ids=str,
)
def test_second_order_boosting_is_xgboosts_exact_method(backend, n_classes, penalties):
    shared = EXACT | penalties | {"n_estimators": 3, "learning_rate": 0.5, "max_depth": 3, "base_score": 0.5}
    peer_parameters = {key: shared[key] for key in shared.keys() - {"max_features", "category_smoothing"}}
    if n_classes:
        y = np.digitize(Y, np.quantile(Y, np.arange(1, n_classes) / n_classes))
        ours, theirs, method = GBDTClassifier, xgboost.XGBClassifier, "predict_proba"
    else:
        y, ours, theirs, method = Y, GBDTRegressor, xgboost.XGBRegressor, "predict"
    model = ours(**shared, **backend).fit(X, y, sample_weight=WEIGHTS)
    peer = theirs(**peer_parameters, tree_method="exact", n_jobs=1).fit(X, y, sample_weight=WEIGHTS)
    assert_allclose(getattr(model, method)(X), getattr(peer, method)(X), atol=1e-5)
