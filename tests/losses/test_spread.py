"""The normal loss against its definition, and fits against the law that made their rows."""

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import minimize
from sklearn.utils.estimator_checks import check_supervised_y_2d

import gpugbdt
from gpugbdt import GBDTRegressor
from gpugbdt.arithmetic.loss_formulas import normal_derivatives
from gpugbdt.backends.reference.losses import ReferenceLosses
from gpugbdt.losses.outcomes import Outcomes
from gpugbdt.losses.spread import Normal
from gpugbdt.workers.reducer import ALONE
from tests.losses.cases import case, fitted

RANDOM = np.random.default_rng(0)
X, NOISE = RANDOM.random((3000, 3)), RANDOM.normal(size=3000)
STEP = 1e-4


def losses(means, log_spreads, y):
    return -stats.norm.logpdf(y, means, np.exp(log_spreads))


def default_fit(y, rows=slice(None)):
    return GBDTRegressor(loss="normal", device="cpu").fit(X[rows], y[rows])


def test_derivatives_are_those_of_the_likelihood_with_the_mean_reweighted():
    (means, log_spreads, _), unit = X.T, 1.5
    gradient, hessian, spread_gradient, spread_hessian = normal_derivatives(
        means, log_spreads, NOISE, 0, unit
    )
    below, at, above = (losses(means + unit * step, log_spreads, NOISE) for step in (-STEP, 0, STEP))
    weights = np.exp(log_spreads) / unit
    np.testing.assert_allclose(gradient, weights * (above - below) / (2 * STEP), atol=1e-6)
    np.testing.assert_allclose(hessian, weights * (above - 2 * at + below) / STEP**2, atol=1e-5)
    below, above = (losses(means, log_spreads + step, NOISE) for step in (-STEP, STEP))
    np.testing.assert_allclose(spread_gradient, (above - below) / (2 * STEP), atol=1e-6)
    np.testing.assert_allclose(spread_hessian, ((above - 2 * at + below) / STEP**2 + 2) / 2, atol=1e-5)


def test_no_constant_beats_the_start_and_the_metric_is_the_likelihood():
    model, X, y, _ = case("normal", eval_metric="normal")
    weights, offsets = X[:, 2], X[:, :2]
    start = model.fit(X, y, weights, offset=offsets).model_.base_scores

    def mean(scores):
        return np.average(losses(*scores.T, y), weights=weights)

    best = minimize(lambda constant: mean(offsets + constant), start + 0.3, method="Nelder-Mead", tol=1e-9)
    assert mean(offsets + start) <= best.fun + 1e-9
    expected = mean(model.predict(X, offset=offsets, raw=True))
    assert model.evals_result_["training"]["normal"][-1] == pytest.approx(expected)


def test_a_single_offset_moves_the_mean_alone():
    model, X, y, _ = case("normal")
    means, spreads = model.fit(X, y).predict(X, return_std=True)
    moved = model.fit(X, y + 5 * X[:, 0], offset=5 * X[:, 0]).predict(X, offset=3, return_std=True)
    np.testing.assert_allclose(moved, (means + 3, spreads))


def test_default_spreads_are_those_of_new_rows():
    means, spreads = np.sin(6 * X[:, 0]), np.where(X[:, 1] > 0.5, 0.6, 0.15)
    y = means + spreads * NOISE
    model = default_fit(y, slice(1500))
    found_means, found = model.predict(X[1500:], return_std=True)
    assert np.std((y[1500:] - found_means) / found) == pytest.approx(1, abs=0.07)
    assert np.median(abs(np.log(found / spreads[1500:]))) < 0.15
    assert model.cv_score_ == pytest.approx(losses(found_means, np.log(found), y[1500:]).mean(), abs=0.1)


def test_defaults_ignore_noise_find_a_rare_signal_and_learn_a_tiny_table():
    means, spreads = default_fit(NOISE, slice(1000)).predict(X, return_std=True)
    assert means.std() < 0.05
    np.testing.assert_allclose(spreads, 1, atol=0.12)
    is_rare = X[:, 0] > 0.98
    means, spreads = default_fit(100 * is_rare + NOISE, slice(1000)).predict(X, return_std=True)
    assert np.median(means[is_rare]) == pytest.approx(100, abs=5)
    assert np.median(spreads) == pytest.approx(1, abs=0.3)
    assert default_fit(X[:, 0], slice(12)).score(X, X[:, 0]) > 0.5


def test_a_constant_target_has_no_spread():
    means, spreads = default_fit(np.full(3000, 7.0), slice(50)).predict(X, return_std=True)
    np.testing.assert_allclose(means, 7)
    assert np.all((spreads > 0) & (spreads < 1e-12))


def test_spreads_are_saved_and_the_same_on_every_backend(backend, tmp_path):
    (expected, X), (model, _) = fitted("normal"), fitted("normal", **backend)
    model.save(tmp_path / "model.json")
    np.testing.assert_array_equal(
        *(own.predict(X, return_std=True) for own in (gpugbdt.load(tmp_path / "model.json"), expected))
    )
    np.testing.assert_allclose(model.shap_values(X).sum(axis=1), model.predict(X, raw=True))


def test_cross_validation_predicts_the_means():
    model, X, y, _ = case("normal")
    result = gpugbdt.cross_validate(model, X, y, cv=3, offset=X[:, 0])
    np.testing.assert_array_equal(result.predictions[:80], result.models[0].predict(X[:80], offset=X[:80, 0]))


def test_return_std_says_what_it_needs():
    for loss, raw, message in (("gamma", False, "loss='normal'"), ("normal", True, "takes no return_std")):
        model, X = fitted(loss)
        with pytest.raises(ValueError, match=message):
            model.predict(X, raw=raw, return_std=True)


@pytest.mark.parametrize("loss", ["normal", "aft"])
def test_both_scores_can_share_a_tree(loss):
    model, X, y, _ = case(loss, n_estimators=20, eval_metric=loss)
    apart = model.fit(X, y).evals_result_["training"][loss]
    shared = model.set_params(multi_strategy="multi_output_tree").fit(X, y).evals_result_["training"][loss]
    assert model.apply(X).shape[1] == 20
    assert shared[-1] < apart[2]


def test_one_wild_target_widens_no_spread():
    y = X[:, 0] + NOISE
    y[7] = 1000
    assert np.median(default_fit(y).predict(X, return_std=True)[1]) == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize(
    ("errors", "log_spreads", "factor"),
    [
        (2 * NOISE, 0 * NOISE, 2),
        (NOISE / 2, 0 * NOISE, 0.5),
        (2 * NOISE, np.where(np.arange(3000) < 5, -6.0, 0.0), 2),
        (np.r_[[20.0] * 10, [0] * 990], np.zeros(1000), 2),
    ],
    ids=["narrow", "wide", "a few overconfident rows", "a heavy tail"],
)
def test_the_correction_gives_the_spread_of_the_errors(errors, log_spreads, factor):
    rows = Outcomes(errors[None, :], None, None, None, ReferenceLosses(), ALONE)
    shift = Normal().correction(rows, np.array([0 * errors, log_spreads]))
    assert np.exp(shift) == pytest.approx([1, factor], rel=0.03)


def test_a_column_of_targets_is_read_as_scikit_learn_expects():
    check_supervised_y_2d("normal", GBDTRegressor(loss="normal", n_estimators=3, device="cpu"))
