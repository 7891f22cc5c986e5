"""`splitter="random"`, against a plain loop, and the spread of the thresholds that it draws."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

from gpugbdt import GBDTRegressor
from gpugbdt.arithmetic.hashing import CHILD, CUTS, ROOT, derive, tree_key
from tests.models import EXACT

RANDOM = EXACT | {"splitter": "random", "derived_features": False, "n_estimators": 1}


def plain_tree(ranks, y, key, depth, categorical):
    """The predictions of a tree of squared error. `ranks` are each value's bin, or NaN."""
    best_gain, best_left = 1e-9, None
    for feature in range(ranks.shape[1] if depth else 0):
        bins = ranks[:, feature]
        is_missing = np.isnan(bins)
        if is_missing.all():
            continue
        if feature in categorical:
            means = np.array([-y[bins == level].mean() if level >= 0 else np.nan for level in bins])
            means -= np.nanmin(means)
            bins = np.floor(means / (np.nanmax(means) or 1) * 254 + 0.5)
        lowest, highest = np.nanmin(bins), np.nanmax(bins)
        cut = lowest + int(derive(derive(key, CUTS), feature) / 2**32 * (highest - lowest))
        for is_left in (bins <= cut, (bins <= cut) | is_missing):
            if not is_left.all():
                gain = sum(len(part) * (part.mean() - y.mean()) ** 2 for part in (y[is_left], y[~is_left]))
                if gain > best_gain * (1 + 1e-9):
                    best_gain, best_left = gain, is_left
    predictions = np.full(len(y), y.mean())
    for side, rows in enumerate(() if best_left is None else (best_left, ~best_left)):
        child_key = derive(key, CHILD + side)
        predictions[rows] = plain_tree(ranks[rows], y[rows], child_key, depth - 1, categorical)
    return predictions


@pytest.mark.parametrize(
    ("n_values", "categorical", "convert"),
    [(30, [], np.asarray), (2000, [], np.asarray), (12, [1, 3], np.asarray), (30, [], sparse.csr_array)],
    ids=["8 bits", "16 bits", "categories", "sparse"],
)
def test_trees_are_those_of_a_plain_loop(backend, n_values, categorical, convert):
    random = np.random.default_rng(0)
    X = random.integers(n_values, size=(600, 4)) - 3.0 * (not categorical)
    X[random.random(X.shape) < [0, 0, 0.2, 0.6]] = np.nan
    y = np.nansum(np.sin(X * 7 / n_values), axis=1) + random.normal(size=len(X))
    ranks = stats.rankdata(X, "dense", axis=0, nan_policy="omit")
    expected = np.zeros(len(y))
    for round_number in range(2):
        key = derive(tree_key(5, round_number, 0), ROOT)
        expected += plain_tree(ranks, y - expected, key, 4, categorical)
    parameters = RANDOM | {"n_estimators": 2, "max_depth": 4, "max_bin": 1024, "random_state": 5}
    model = GBDTRegressor(**parameters, categorical_features=categorical or None, **backend)
    assert_allclose(model.fit(convert(X), y).predict(X), expected, atol=1e-9)


def test_thresholds_are_spread_evenly_over_what_a_node_holds():
    """Column 0 splits the root, and leaves its children different halves of column 1."""
    values = np.arange(20.0)
    X, parameters = np.c_[values >= 10, values], {"n_estimators": 1800, "learning_rate": 1e-6, "max_depth": 2}
    nodes = GBDTRegressor(**RANDOM | parameters).fit(X, values + 100 * X[:, 0]).trees_table()
    roots = np.flatnonzero(nodes["node"] == 0)
    assert np.all(nodes["feature"][roots] == 0)
    left, right = (nodes["threshold"][roots + nodes[side][roots]].astype(int) for side in ("left", "right"))
    pairs = np.bincount(9 * left + right - 10)
    assert (set(left), set(right)) == (set(range(9)), set(range(10, 19)))
    assert stats.chisquare(pairs).pvalue > 0.001


def test_a_tree_without_limits_parts_every_row(backend):
    """A cut drawn among all of a column's bins would mostly miss a deep node's rows."""
    X = np.arange(40.0)[:, None]
    model = GBDTRegressor(**RANDOM, max_depth=None, **backend).fit(X, X[:, 0] ** 2)
    assert_allclose(model.predict(X), X[:, 0] ** 2, atol=1e-9)


def test_a_single_value_is_parted_from_the_missing_ones(backend):
    X = np.array([[1.0], [np.nan]] * 4)
    model = GBDTRegressor(**RANDOM, max_depth=1, **backend).fit(X, [0.0, 1.0] * 4)
    assert_allclose(model.predict(X), [0.0, 1.0] * 4, atol=1e-9)


def test_the_default_is_the_best_cut():
    assert GBDTRegressor(n_estimators=1).fit([[0.0], [1.0]], [0.0, 1.0]).parameters_["splitter"] == "best"
