"""The log loss for targets from 0 to 1."""

import numpy as np
import pytest
from sklearn.metrics import log_loss

from gpugbdt import GBDTClassifier, GBDTRegressor
from tests.losses.cases import SMALL, wavy

X, Y = wavy(1000)


def test_a_share_with_its_count_is_the_labels_behind_it():
    counts, settings = 1 + np.arange(1000) % 4, SMALL | {"reg_lambda": 1, "min_child_weight": 1}
    hits, settings = np.random.default_rng(0).binomial(counts, Y / (2 + Y)), settings | {"subsample": 1.0}
    shares = GBDTRegressor(loss="log_loss", eval_metric="log_loss", **settings).fit(X, hits / counts, counts)
    labels, weights = np.repeat([1, 0], 1000), np.r_[hits, counts - hits]
    expected = GBDTClassifier(**settings).fit(np.r_[X, X], labels, weights).predict_proba(X)[:, 1]
    np.testing.assert_allclose(shares.predict(X), expected, atol=0.02)
    expected = log_loss(labels, np.tile(shares.predict(X), 2), sample_weight=weights)
    assert shares.evals_result_["training"]["log_loss"][-1] == pytest.approx(expected)


def test_defaults_ignore_noise_find_a_rare_signal_and_learn_a_tiny_table():
    model = GBDTRegressor(loss="log_loss", device="cpu")
    assert model.fit(X, np.random.default_rng(1).random(1000)).predict(X).std() < 0.02
    is_rare = X[:, 0] > 0.98
    predictions = model.fit(X, 0.8 * is_rare).predict(X)
    assert np.median(predictions[is_rare]) == pytest.approx(0.8, abs=0.1)
    assert model.fit(X[:12], X[:12, 0]).score(X, X[:, 0]) > 0.5


@pytest.mark.parametrize("shares", [1e-6 * X[:, 0], 1 - 1e-6 * X[:, 0]], ids=["near 0", "near 1"])
def test_shares_close_to_an_end_are_learned(shares):
    assert (
        GBDTRegressor(loss="log_loss", n_estimators=50, device="cpu").fit(X, shares).score(X, shares) > 0.95
    )


def test_each_of_several_shares_is_learned_where_it_was_measured():
    shares = X[:, :2]
    given = np.where(np.arange(2000).reshape(-1, 2) % 3, shares, np.nan)
    assert GBDTRegressor(loss="log_loss", device="cpu").fit(X[:300], given[:300]).score(X, shares) > 0.98
