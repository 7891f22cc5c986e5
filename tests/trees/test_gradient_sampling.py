"""Rows that are drawn by their gradients choose the splits, and all rows set the leaves."""

import numpy as np
import pytest
from scipy.optimize import brentq

from gpugbdt import GBDTClassifier, GBDTRegressor
from gpugbdt.trees import grower
from gpugbdt.trees.gradient_sampling import HESSIAN_SHARE
from tests.models import EXACT, assert_same_model

BY_GRADIENT = EXACT | {"sampling_method": "gradient_based", "subsample": 0.25}
RANDOM = np.random.default_rng(0)
X = RANDOM.integers(20, size=(3000, 3)).astype(float)
Y = 3.0 * (X[:, 0] > 9) + np.sin(X[:, 1]) + RANDOM.standard_t(3, len(X))


def roots(monkeypatch, X, y, rounds, **parameters):
    """The rows and the sums that each tree's histograms start from, while the gradients stay as they are."""
    seen, prune = [], grower.prune

    def note_root(work, *arguments, **keywords):
        sums = (work.nodes[name][0, 0] * work.trees[f"{name}_unit"][0] for name in ("gradient", "hessian"))
        seen.append([work.nodes["count"][0, 0], *sums])
        prune(work, *arguments, **keywords)

    monkeypatch.setattr(grower, "prune", note_root)
    still = {"learning_rate": 1e-30, "base_score": 0.0, "max_depth": 1, "device": "cpu"}
    GBDTRegressor(**BY_GRADIENT | still | parameters, n_estimators=rounds).fit(X, y)
    return np.array(seen, float).T


@pytest.mark.parametrize("share", [0.05, 0.25, 0.7])
def test_sums_are_right_on_average_with_the_noise_that_the_theory_gives(monkeypatch, precision, share):
    sizes = np.hypot(Y / np.abs(Y).mean(), HESSIAN_SHARE)
    sure = brentq(lambda size: np.minimum(sizes / size, 1).mean() - share, 1e-3, 1e3)
    chances, rounds = np.minimum(sizes / sure, 1), 400
    found = roots(monkeypatch, X, Y, rounds, subsample=share)
    for sums, addends in zip(found, (chances, -Y, np.ones(len(Y))), strict=True):
        spread = np.sqrt(np.sum(addends**2 * (1 / chances - 1)))
        assert sums.mean() == pytest.approx(addends.sum(), abs=4 * spread / rounds**0.5)
        assert sums.std() == pytest.approx(spread, rel=0.15)
    uniform_spread = np.sqrt(np.sum(Y**2) * (1 / share - 1))
    assert found[1].std() < 0.85 * uniform_spread


def test_a_table_longer_than_the_probe_gets_its_share(monkeypatch):
    random = np.random.default_rng(1)
    # Sorted, and with a period, either of which could mislead a probe.
    y = np.sort(random.normal(size=49_152)) * np.resize([1, 1, 1, 9], 49_152)
    counts = roots(monkeypatch, random.random((len(y), 1)), y, 3)[0]
    np.testing.assert_allclose(counts, 0.25 * len(y), rtol=0.07)


def test_leaves_are_the_means_of_all_their_rows(backend, precision):
    model = GBDTRegressor(**BY_GRADIENT, n_estimators=1, max_depth=3, **backend).fit(X, Y)
    leaves, nodes = model.apply(X)[:, 0], model.trees_table()
    assert (nodes["feature"][0], int(nodes["threshold"][0]), nodes["count"][0]) == (0, 9, len(X))
    np.testing.assert_allclose(model.predict(X), [Y[leaves == leaf].mean() for leaf in leaves], atol=1e-9)


def test_a_rare_strong_signal_is_in_every_sample(backend, precision):
    flagged = np.c_[X, np.arange(len(X)) == 1234]
    y = Y + 1e7 * flagged[:, 3]
    model = GBDTRegressor(**BY_GRADIENT | {"subsample": 0.1}, n_estimators=1, max_depth=2, **backend)
    nodes = model.fit(flagged, y).trees_table()
    assert nodes["feature"][0] == 3
    assert model.predict(flagged)[1234] == pytest.approx(y[1234])


@pytest.mark.parametrize("scale", [0.0, 1e-30, 1e30])
def test_the_unit_of_the_targets_does_not_change_the_draw(backend, scale):
    model = GBDTRegressor(**BY_GRADIENT, n_estimators=2, max_depth=2, **backend)
    expected = model.fit(X, Y).predict(X)
    np.testing.assert_allclose(model.fit(X, Y * scale).predict(X), expected * scale, rtol=1e-9)


def test_a_share_of_one_is_no_sampling():
    first, second = (
        GBDTClassifier(**EXACT, n_estimators=3, sampling_method=method).fit(X, Y > 1)
        for method in ("uniform", "gradient_based")
    )
    assert_same_model(first, second)


def test_a_warm_start_draws_as_one_fit_does():
    whole = GBDTRegressor(**BY_GRADIENT, n_estimators=6).fit(X, Y)
    halves = GBDTRegressor(**BY_GRADIENT, n_estimators=3, warm_start=True).fit(X, Y)
    assert_same_model(whole, halves.set_params(n_estimators=6).fit(X, Y))
