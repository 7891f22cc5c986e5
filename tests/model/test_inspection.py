"""Predictions, leaves, the table of nodes and the rules all describe the same trees."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from gpugbdt import GBDTClassifier, GBDTRegressor
from tests.models import EXACT

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(150, 4)).round(1)
X[:, 3] = 1
Y = 3 * X[:, 0] + X[:, 1] * X[:, 2]
X[RANDOM.random(X.shape) < [0.1, 0.1, 0, 0]] = np.nan
SMALL = EXACT | {"n_estimators": 3, "max_depth": 3, "learning_rate": 0.5, "reg_lambda": 1.0}


def walk(nodes, tree, row):
    """The row's leaf, from the table alone."""
    root, node = np.searchsorted(nodes["tree"], tree), 0
    while nodes["left"][root + node] >= 0:
        cell, threshold = row[nodes["feature"][root + node]], nodes["threshold"][root + node]
        goes_left = nodes["missing_left"][root + node] if np.isnan(cell) else cell <= threshold
        node = nodes["left" if goes_left else "right"][root + node]
    return node


def test_the_table_is_enough_to_predict(backend):
    model = GBDTRegressor(**SMALL, **backend).fit(X, Y)
    nodes = model.trees_table()
    on_thresholds = np.tile(nodes["threshold"][:, None], 4)
    rows = np.concatenate([X, on_thresholds, np.nextafter(on_thresholds, np.inf)])
    leaves = np.array([[walk(nodes, tree, row) for tree in range(3)] for row in rows])
    assert_array_equal(model.apply(rows), leaves)
    places = leaves + np.flatnonzero(nodes["node"] == 0)
    assert_allclose(model.predict(rows), Y.mean() + nodes["value"][places].sum(axis=1), atol=1e-12)

    is_leaf = nodes["left"] < 0
    counts = np.bincount(places[: len(X)].ravel(), minlength=len(is_leaf))
    assert_array_equal(nodes["count"][is_leaf], counts[is_leaf])
    assert_allclose(nodes["cover"], nodes["count"])
    assert_array_equal(nodes["right"] < 0, is_leaf)


def test_importances_are_shares_of_gain(backend):
    model = GBDTRegressor(**SMALL, **backend).fit(X, Y)
    nodes = model.trees_table()
    gains = np.array([nodes["gain"][nodes["feature"] == feature].sum() for feature in range(4)])
    assert_allclose(model.feature_importances_, gains / gains.sum())
    assert model.feature_importances_[0] > 0.5 and model.feature_importances_[3] == 0


def test_each_stage_is_the_model_of_that_many_rounds(backend):
    model = GBDTRegressor(**SMALL, **backend).fit(X, Y)
    stages = list(model.staged_predict(X))
    assert len(stages) == model.n_estimators_ == 3
    for rounds, stage in enumerate(stages, 1):
        assert_array_equal(stage, model.predict(X, rounds=rounds))
        assert_array_equal(
            stage, GBDTRegressor(**SMALL | {"n_estimators": rounds}, **backend).fit(X, Y).predict(X)
        )


@pytest.mark.parametrize("labels", [["no", "yes"], [2, 5, 9]])
def test_a_classifiers_stages_agree_with_each_other(backend, labels):
    y = np.take(labels, np.digitize(Y, [-1, 1][: len(labels) - 1]))
    model = GBDTClassifier(**SMALL, **backend).fit(X, y)
    staged = model.staged_decision_function(X), model.staged_predict_proba(X), model.staged_predict(X)
    stages = list(zip(*staged, strict=True))
    assert len(stages) == 3
    for rounds, (scores, probabilities, predictions) in enumerate(stages, 1):
        assert_array_equal(scores, model.decision_function(X, rounds=rounds))
        logits = scores if scores.ndim == 2 else np.column_stack([0 * scores, scores])
        assert_allclose(probabilities, special.softmax(logits, axis=1), atol=1e-12)
        assert_array_equal(predictions, np.take(labels, probabilities.argmax(axis=1)))
    assert np.mean(model.predict(X) == y) > 0.8
    assert model.apply(X).shape == (len(X), 3 if len(labels) == 2 else 9)


def test_rules(backend):
    table = np.array([[0, 0], [0, np.nan], [1, 0], [np.nan, 0]])
    model = GBDTRegressor(**EXACT, n_estimators=2, max_depth=2, base_score=0, **backend).fit(
        table, [1, 2, 9, 9]
    )
    assert model.rules() == [
        "if x0 <= 0.5 and x1 is present then 1",
        "if x0 <= 0.5 and x1 is missing then 2",
        "if (x0 > 0.5 or missing) then 9",
    ]
    assert [rule.replace("-0", "0") for rule in model.rules(tree=1)] == ["if true then 0"]
