"""Constraints and sampling, checked on the trees that come out."""

import numpy as np
import pytest

from gpugbdt import GBDTClassifier, GBDTRegressor
from tests.models import EXACT

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(20, size=(600, 6)).astype(float)
Y = np.sin(X).sum(axis=1) + (X[:, 0] - X[:, 1]) / 8 + np.cos(X[:, 0] * X[:, 3] / 40)


def paths(model):
    """The set of features on the way to each node."""
    nodes, above = model.trees_table(), {}
    for tree, node, left, feature in zip(
        *(nodes[key] for key in ("tree", "node", "left", "feature")), strict=True
    ):
        if left >= 0:
            above[tree, left] = above[tree, left + 1] = above.get((tree, node), set()) | {feature}
    return list(above.values())


@pytest.mark.parametrize("growth", [{"max_depth": 5}, {"max_depth": None, "max_leaf_nodes": 20}], ids=str)
@pytest.mark.parametrize("estimator", [GBDTRegressor, GBDTClassifier])
def test_monotone_constraints_hold(backend, precision, estimator, growth):
    def steps(constraints):
        parameters = (
            EXACT | growth | {"subsample": 0.8, "reg_lambda": 1.0, "monotone_constraints": constraints}
        )
        model = estimator(**parameters, n_estimators=3, **backend)
        model.fit(gappy, Y if estimator is GBDTRegressor else Y > 0)
        for feature in (0, 1):
            sweeps = np.repeat(gappy[:60], 20, axis=0)
            sweeps[:, feature] = np.tile(np.arange(20), 60)
            yield np.diff(model.predict(sweeps, raw=True).reshape(60, 20))

    gappy = np.where(np.random.default_rng(1).random(X.shape) < 0.05, np.nan, X)
    rising, falling = steps({0: 1, 1: -1})
    assert rising.min() >= 0 and rising.max() > 0
    assert falling.max() <= 0 and falling.min() < 0


@pytest.mark.parametrize("growth", [{"max_depth": 4}, {"max_depth": None, "max_leaf_nodes": 12}], ids=str)
def test_interaction_constraints_hold(backend, growth):
    model = GBDTRegressor(
        **EXACT, **growth, n_estimators=6, interaction_constraints=[[0, 1], [1, 2, 3]], **backend
    )
    found = paths(model.fit(X, Y))
    allowed = [{0, 1}, {1, 2, 3}, {4, 5}]  # Unlisted features form one more set.
    assert all(any(path <= group for group in allowed) for path in found)
    assert all(group in found for group in allowed)


@pytest.mark.parametrize(("share", "count"), [(0.1, 1), (0.5, 3), (0.7, 4)])
def test_each_tree_draws_an_exact_count_of_features(backend, share, count):
    model = GBDTRegressor(
        **EXACT | {"learning_rate": 0.01},
        n_estimators=5,
        max_depth=6,
        max_bin=32,
        colsample_bytree=share,
        **backend,
    )
    nodes = model.fit(X, Y).trees_table()
    used = [frozenset(nodes["feature"][(nodes["tree"] == tree) & (nodes["left"] >= 0)]) for tree in range(5)]
    assert {len(features) for features in used} == {count}
    assert len(set(used)) > 1


@pytest.mark.parametrize(("max_features", "count"), [(1, 1), (8, 8), (0.7, 7), ("sqrt", 3), ("log2", 3)])
def test_each_node_draws_an_exact_count_of_features(backend, max_features, count):
    """Among ten equal columns the first one drawn wins, which is at most 10 - count and on average
    11 / (count + 1) - 1."""
    column = np.arange(256.0)
    model = GBDTRegressor(
        **EXACT | {"max_features": max_features, "learning_rate": 0.01},
        n_estimators=2,
        max_depth=7,
        **backend,
    )
    nodes = model.fit(np.tile(column[:, None], 10), column).trees_table()
    winners = nodes["feature"][nodes["left"] >= 0]
    assert len(winners) == 2 * 127
    assert winners.max() <= 10 - count
    assert winners.mean() == pytest.approx(11 / (count + 1) - 1, abs=3 * winners.std() / len(winners) ** 0.5)


def test_each_tree_draws_its_own_rows(backend):
    model = GBDTRegressor(**EXACT | {"subsample": 0.3}, n_estimators=8, max_depth=1, **backend).fit(X, Y)
    nodes = model.trees_table()
    counts = nodes["count"][nodes["node"] == 0]
    assert np.all(np.abs(counts - 180) < 4 * (600 * 0.3 * 0.7) ** 0.5)
    assert len(set(counts)) > 4


def test_limits_on_nodes_hold(backend, precision):
    limits = {"min_samples_leaf": 9, "min_samples_split": 40, "min_child_weight": 4.0, "max_delta_step": 0.5}
    model = GBDTClassifier(**EXACT | limits, n_estimators=2, max_depth=None, max_bin=32, **backend)
    nodes = model.fit(X, Y > 0).trees_table()
    is_leaf = nodes["left"] < 0
    assert nodes["count"][is_leaf].min() >= 9 and nodes["count"][~is_leaf].min() >= 40
    assert nodes["cover"].min() >= 3.99  # Narrow histograms round hessians.
    assert np.abs(nodes["value"]).max() == pytest.approx(0.5)
