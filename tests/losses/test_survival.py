"""The survival losses against their definitions, and fits against the laws that made their rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import minimize
from scipy.special import logsumexp

import gpugbdt
from gpugbdt import Dataset, GBDTSurvival
from gpugbdt.arithmetic.loss_formulas import log_logistic_derivatives
from gpugbdt.backends.reference.losses import ReferenceLosses
from gpugbdt.inputs.survival_task import SURVIVAL_LOSSES
from gpugbdt.losses import survival
from gpugbdt.losses.outcomes import Outcomes
from gpugbdt.losses.product_limit import ProductLimit
from gpugbdt.losses.risk_sets import RiskSets
from gpugbdt.workers.reducer import ALONE
from tests.losses.cases import SMALL, SURVIVAL, case
from tests.models import assert_same_model

RANDOM = np.random.default_rng(0)
TIMES, EVENTS = RANDOM.integers(1, 12, 40) * 1.0, RANDOM.integers(2, size=40) * 1.0
WEIGHTS, SCORES, STEP = RANDOM.random(40) + 0.1, RANDOM.normal(size=40), 1e-4
ROWS = Outcomes(np.array([TIMES, EVENTS]), WEIGHTS, None, None, ReferenceLosses(), ALONE)


def cox_loss(scores, times=TIMES, events=EVENTS, weights=WEIGHTS):
    at_risk = [logsumexp(scores[times >= time], b=weights[times >= time]) for time in times]
    return np.sum(weights * events * (at_risk - scores))


def aft_losses(risks, log_spreads, times=TIMES, events=EVENTS):
    law = stats.logistic(-risks, np.exp(log_spreads))
    return -np.where(events, law.logpdf(np.log(times)), law.logsf(np.log(times)))


def lives(loss, risks, seed=0, censoring=1.0):
    """Times by the loss's own law, some of which are censored."""
    random, size = np.random.default_rng(seed), len(risks)
    noise = random.exponential(size=size) if loss == "cox" else np.exp(0.4 * random.logistic(size=size))
    times, ends = noise * np.exp(-risks), random.exponential(2 / censoring, size)
    return np.c_[np.minimum(times, ends), times <= ends]


@pytest.mark.parametrize("scores", [SCORES, SCORES - 3 * TIMES], ids=["close", "far apart"])
def test_cox_has_the_gradient_of_its_definition_and_a_bound_on_the_hessian(scores):
    below, above = (np.array([cox_loss(scores + step) for step in s * np.eye(40)]) for s in (-STEP, STEP))
    expected = RiskSets(ROWS).expected_events(scores)
    np.testing.assert_allclose(WEIGHTS * (expected - EVENTS), (above - below) / (2 * STEP), atol=1e-7)
    curvatures = (above - 2 * cox_loss(scores) + below) / STEP**2
    assert np.all(curvatures <= WEIGHTS * expected + 1e-5)


def test_aft_has_the_gradients_of_its_definition_and_a_bound_on_the_hessian():
    gradient, hessian, spread_gradient, _ = log_logistic_derivatives(
        SCORES, np.array(0.3), np.log(TIMES), EVENTS, 0
    )
    below, at, above = (aft_losses(SCORES + step * np.exp(0.3), 0.3) for step in (-STEP, 0, STEP))
    np.testing.assert_allclose(gradient, (above - below) / (2 * STEP), atol=1e-7)
    assert np.all((above - 2 * at + below) / STEP**2 <= hessian + 1e-6)
    narrower, wider = (aft_losses(SCORES, 0.3 + step) for step in (-STEP, STEP))
    np.testing.assert_allclose(spread_gradient, (wider - narrower) / (2 * STEP), atol=1e-7)


@pytest.mark.parametrize("censoring", [1, 100])
def test_no_constant_beats_the_start_of_aft(censoring):
    offsets = np.random.default_rng(1).normal(size=900)
    y = lives("aft", offsets, censoring=censoring)
    start = GBDTSurvival(loss="aft", **SMALL).fit(offsets[:, None], y, offset=offsets).model_.base_scores

    def total(constant):
        return aft_losses(offsets + constant[0], constant[1], *y.T).sum()

    assert total(start) <= minimize(total, start + 0.3, method="Nelder-Mead", tol=1e-9).fun + 1e-6


@pytest.mark.parametrize("loss", SURVIVAL)
def test_the_own_metric_is_the_definition(loss):
    X, y = SCORES[:, None], np.c_[TIMES, EVENTS]
    model = GBDTSurvival(loss=loss, eval_metric=loss, **SMALL).fit(X, y, WEIGHTS)
    raw = model.predict(X, raw=True)
    expected = (
        cox_loss(raw) / (WEIGHTS @ EVENTS)
        if loss == "cox"
        else np.average(aft_losses(*raw.T), weights=WEIGHTS)
    )
    assert model.evals_result_["training"][loss][-1] == pytest.approx(expected)


def test_cox_without_splits_gives_the_kaplan_meier_curve(monkeypatch):
    X, y = np.zeros((5, 1)), [[2, 1], [2, 1], [2, 0], [3, 0], [5, 1]]
    curve = GBDTSurvival(**SMALL).fit(X, y).predict_survival(X[:1], [0, 1.9, 2, 4, 5, 9])
    np.testing.assert_allclose(curve, [[1, 1, 0.6, 0.6, 0, 0]], atol=1e-9)

    monkeypatch.setattr(survival, "MAX_BASELINE_STEPS", 100)
    X, times = np.zeros((3000, 1)), np.arange(1.0, 3001)
    model = GBDTSurvival(**SMALL).fit(X, np.c_[times, np.ones(3000)])
    assert len(model.model_.loss.baseline_times) == 100
    np.testing.assert_allclose(model.predict_survival(X[:1], times)[0], 1 - times / 3000, atol=0.011)


def test_the_baseline_of_cox_is_the_likeliest_for_its_risks():
    limit, risks = ProductLimit(ROWS, SCORES[None, :]), np.exp(SCORES - SCORES.max())
    for moment, jump in list(zip(limit.moments, limit.jumps(np.exp(limit.scores)), strict=True))[:-1]:
        fails = (moment == TIMES) & (EVENTS > 0)
        pull = (WEIGHTS * risks / -np.expm1(-jump * risks))[fails].sum()
        assert pull == pytest.approx((WEIGHTS * risks)[moment <= TIMES].sum())


@pytest.mark.parametrize("is_offset", [False, True])
def test_cox_curves_are_right_under_heavy_ties(is_offset, tmp_path):
    x, chances = np.arange(4000) % 2, np.array([0.1, 0.7])
    times, risks = np.random.default_rng(0).geometric(chances[x]), np.log(-np.log(1 - chances))
    X, offset = (0 * x[:, None], risks[x]) if is_offset else (x[:, None], None)
    model = GBDTSurvival(device="cpu").fit(X, np.c_[np.minimum(times, 6), times <= 6], offset=offset)
    model.save(tmp_path / "model.json")
    curves = gpugbdt.load(tmp_path / "model.json").predict_survival(X, [1, 2], offset=offset)
    np.testing.assert_allclose(curves[:2], (1 - chances[:, None]) ** [1, 2], atol=0.02)


def test_cox_curves_without_ties_take_the_risks_as_they_are():
    model = GBDTSurvival(**SMALL).fit(SCORES[:, None], lives("cox", 3 * SCORES), WEIGHTS * 0 + 5)
    assert model.model_.loss.risk_factor == 1


def test_the_correction_of_aft_is_the_likeliest_spread():
    shift = SURVIVAL_LOSSES["aft"].correction(ROWS, np.array([SCORES - 2, np.full(40, -1.0)]))
    best = minimize(lambda widening: WEIGHTS @ aft_losses(SCORES - 2, widening - 1), 0.0).x[0]
    np.testing.assert_allclose(shift, [0, best], atol=1e-3)


def test_the_spread_of_a_long_aft_fit_is_that_of_new_rows():
    X = np.random.default_rng(1).normal(size=(3000, 4))
    model = GBDTSurvival(loss="aft", n_estimators=200, learning_rate=0.1, cv=5, device="cpu")
    risks, log_spreads = model.fit(X[:1000], lives("aft", X[:1000, 0])).predict(X[1000:], raw=True).T
    times = lives("aft", X[1000:, 0], seed=2, censoring=1e-9)[:, 0]
    is_inside = abs(np.log(times) + risks) < stats.logistic.ppf(0.95) * np.exp(log_spreads)
    assert 0.88 < is_inside.mean() < 0.98


@pytest.mark.parametrize("effort", ["normal", "high"])
@pytest.mark.parametrize("loss", SURVIVAL)
def test_default_curves_are_those_that_made_the_rows(loss, effort):
    x = np.arange(3000) % 3 - 1.0
    model, times = (
        GBDTSurvival(loss=loss, effort=effort, device="cpu").fit(x[:, None], lives(loss, x)),
        np.array([0.2, 1, 2]),
    )
    scaled = times * np.exp(x[:3, None])
    expected = np.exp(-scaled) if loss == "cox" else 1 / (1 + scaled**2.5)
    np.testing.assert_allclose(model.predict_survival(x[:3, None], times), expected, atol=0.04)
    assert np.all(model.predict_survival(x[:3, None], 0) == 1)


@pytest.mark.parametrize("loss", SURVIVAL)
def test_defaults_ignore_noise_find_a_rare_signal_and_learn_a_tiny_table(loss):
    X, model = np.random.default_rng(1).normal(size=(1000, 3)), GBDTSurvival(loss=loss, device="cpu")
    assert model.fit(X, lives(loss, np.zeros(1000))).predict(X).std() < 0.1
    is_rare = X[:, 0] > 2.2
    risks = model.fit(X, lives(loss, 6.0 * is_rare)).predict(X)
    assert risks[is_rare].mean() - risks[~is_rare].mean() > 3
    y = np.c_[np.arange(12, 0, -1), np.arange(12) % 4 > 0]
    assert model.fit(np.arange(12)[:, None], y).score(np.arange(12)[:, None], y) > 0.8


@pytest.mark.parametrize("loss", SURVIVAL)
def test_a_perfect_order_and_equal_times_stay_finite(loss):
    X, model = (
        np.arange(200.0)[:, None],
        GBDTSurvival(loss=loss, n_estimators=300, learning_rate=1, device="cpu"),
    )
    y = np.c_[X + 1, np.ones(200)]
    assert model.set_params(reg_lambda=0, min_child_weight=0).fit(X, y).score(X, y) > 0.9
    curves = model.fit(X, np.ones((200, 2))).predict_survival(X, [0.5, 2])
    assert np.all((curves[:, 0] > 0.99) & (curves[:, 1] < 1e-6))


@pytest.mark.parametrize("loss", SURVIVAL)
def test_the_unit_of_time_does_not_matter(loss):
    model, X, y, _ = case(loss)
    expected = model.fit(X, y).predict_survival(X, [10.5, 20.5])
    found = model.fit(X, y * [1e12, 1]).predict_survival(X, [10.5e12, 20.5e12])
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_every_form_of_y_gives_one_model():
    _, X, y, _ = case("cox")
    expected, has_event = GBDTSurvival(**SMALL).fit(X, y), y[:, 1] > 0
    structured = np.array(list(zip(has_event, y[:, 0], strict=True)), [("dead", bool), ("days", float)])
    frame = pd.DataFrame({"time": y[:, 0].astype(int), "event": has_event})
    for own in (structured, structured[["days", "dead"]], frame, y.tolist()):
        for rows in ((X, own), (Dataset(X, own),)):
            assert_same_model(GBDTSurvival(**SMALL).fit(*rows), expected)
        assert expected.score(X, own) == expected.score(X, y)


@pytest.mark.parametrize("loss", SURVIVAL)
def test_curves_survive_saving_and_a_warm_start(backend, tmp_path, loss):
    model, X, y, _ = case(loss, **backend, n_estimators=4)
    expected = case(loss, n_estimators=4)[0].fit(X, y, offset=X[:, 0])
    model.set_params(n_estimators=2).fit(X, y, offset=X[:, 0]).save(tmp_path / "model.json")
    model = gpugbdt.load(tmp_path / "model.json").set_params(n_estimators=4, warm_start=True)
    model.fit(X, y, offset=X[:, 0]).save(tmp_path / "model.json")
    curves = (
        own.predict_survival(X, [9, 20], offset=X[:, 0])
        for own in (gpugbdt.load(tmp_path / "model.json"), expected)
    )
    np.testing.assert_array_equal(*curves)


@pytest.mark.parametrize("loss", SURVIVAL)
def test_cross_validation_gives_each_row_the_risk_of_its_fold(loss):
    model, X, y, _ = case(loss, eval_metric="concordance")
    result = gpugbdt.cross_validate(model, X, y, cv=3, sample_weight=X[:, 2], offset=X[:, 1])
    first, rows = result.models[0], slice(80)
    np.testing.assert_array_equal(result.predictions[rows], first.predict(X[rows], offset=X[rows, 1]))
    expected = first.score(X[rows], y[rows], X[rows, 2], offset=X[rows, 1])
    assert result.scores["concordance"][-1, 0] == pytest.approx(expected)


@pytest.mark.parametrize("loss", SURVIVAL)
def test_a_level_is_known_by_the_events_beyond_those_expected(loss):
    levels = np.arange(2000) % 20
    rows = Outcomes(lives(loss, levels / 5 - 2).T, None, None, None, ReferenceLosses(), ALONE)
    signals = SURVIVAL_LOSSES[loss].signals(rows)[0].targets[0]
    assert signals.mean() == pytest.approx(0, abs=1e-5)
    assert np.corrcoef(np.bincount(levels, signals), np.arange(20))[0, 1] > 0.9


@pytest.mark.parametrize("times", [-1, [1, np.nan], [[1, 2]]])
def test_bad_times_of_a_curve_are_refused(times):
    model, X, y, _ = case("cox")
    with pytest.raises(ValueError, match="times must"):
        model.fit(X, y).predict_survival(X, times)


def test_durations_are_refused_with_a_way_to_convert_them():
    y = pd.DataFrame({"time": pd.to_timedelta(TIMES, unit="D"), "event": EVENTS > 0})
    for own in (y, y.to_records(index=False)):
        with pytest.raises(ValueError, match=r"The time in y must hold numbers, .* convert it"):
            GBDTSurvival(**SMALL).fit(SCORES[:, None], own)
