"""The fixed rule of docs/defaults.md, and what it is for."""

import numpy as np
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import check_sample_weight_equivalence_on_dense_data

from gpugbdt import Dataset, GBDTClassifier, GBDTRanker, GBDTRegressor
from gpugbdt.fitting.defaults import gradient_share
from gpugbdt.runs import target_tails as tails
from tests.models import assert_same_model
from tests.workers.test_fits import assert_one_model

R, C = GBDTRegressor, GBDTClassifier


def table(rows, seed=0):
    """Five columns, the signal in them, and standard noise."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 5))
    return X, X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 2] * np.tanh(X[:, 3]), random.normal(size=rows)


def chosen(model, X, y, **arguments):
    """The parameters of a fit without folds that is stopped after its first round."""
    rounds = model.n_estimators or (None if model.early_stopping_rounds or len(y) < 20 else 1000)
    model = clone(model).set_params(n_estimators=rounds, callbacks=[lambda progress: True])
    return model.fit(X, y, **arguments).parameters_ | {"callbacks": None}


def schedule(*arguments, **keywords):
    parameters = chosen(*arguments, **keywords)
    return parameters["n_estimators"], parameters["learning_rate"]


X, SIGNAL, NOISE = table(10_000)
Y = SIGNAL + 0.3 * NOISE
ROWS = np.arange(len(Y))


@pytest.mark.parametrize(
    ("model", "y", "expected"),
    [
        (R(), Y, (1000, 0.045)),
        (R(n_estimators=250), Y[:625], (250, 0.09)),
        (R(), Y[:10], (100, 0.14)),
        (C(), Y > 0, (1000, 0.01)),
        (C(), ROWS % 3, (1000, 0.045)),
        (R(loss="absolute_error"), Y, (1000, 0.03)),
        (R(loss="poisson"), ROWS % 5 == 0, (1000, 0.01)),
        (R(loss="poisson"), ROWS % 3 > 0, (1000, 0.02)),
        (R(max_depth=3), Y, (1000, 0.09)),
        (C(max_depth=None), Y > 0, (1000, 0.005)),
        (C(max_depth=None, max_leaf_nodes=31), Y > 0, (1000, 0.012)),
        (C(n_estimators=100), Y > 0, (100, 0.1)),
        (R(n_estimators=100), Y, (100, 0.2)),
        (R(n_estimators=40), Y, (40, 0.25)),
        (C(n_estimators=1), Y > 0, (1, 0.3)),
        (R(learning_rate=0.05), Y[:10], (285, 0.05)),
        (R(learning_rate=5.0), Y[:10], (10, 5.0)),
        (R(learning_rate=1e-320), Y[:10], (10_000, 1e-320)),
        (C(early_stopping_rounds=5), Y > 0, (10_000, 0.01)),
        (C(early_stopping_rounds=5, learning_rate=0.1), Y > 0, (1000, 0.1)),
        (C(early_stopping_rounds=5, n_estimators=5000), Y > 0, (5000, 0.01)),
        (C(early_stopping_rounds=5, n_estimators=100), Y > 0, (100, 0.1)),
    ],
)
def test_the_rounds_and_the_rate_worked_by_hand(model, y, expected):
    assert schedule(model, X[: len(y)], y) == expected


def test_a_ranker_fits_as_long_as_two_classes():
    assert schedule(GBDTRanker(), X, ROWS % 3, qid=ROWS // 10) == (1000, 0.01)


def test_adaboost_is_the_textbook_method_on_any_table():
    X, signal, _ = table(2000)
    used = chosen(C(loss="adaboost"), X, signal > 0)
    assert (used["subsample"], used["max_features"], used["reg_lambda"]) == (1.0, 1.0, 0.0)


@pytest.mark.parametrize(("rows", "share"), [(50, 0.8), (250_000, 0.8), (600_000, 0.33), (10**8, 0.2)])
def test_a_draw_by_gradient_takes_less_of_a_larger_table(rows, share):
    assert gradient_share(rows) == share


def test_rows_are_drawn_evenly_unless_the_user_or_a_trial_says_otherwise():
    assert chosen(R(subsample=0.3), X, Y)["sampling_method"] == "uniform"
    assert chosen(R(sampling_method="gradient_based"), X[:200], Y[:200])["subsample"] == 0.8


def test_small_tables_and_few_columns_are_not_sampled():
    for rows, columns, expected in ((999, 5, (1, 1)), (1000, 5, (0.8, 0.6)), (1000, 3, (0.8, 1))):
        parameters = chosen(R(), X[:rows, :columns], Y[:rows])
        assert (parameters["subsample"], parameters["max_features"]) == expected
        assert parameters["max_leaf_nodes"] is None and parameters["validation_fraction"] is None


@pytest.mark.parametrize(("rows", "expected"), [(100, (3, 1)), (101, (20, 10)), (1000, (20, 5))])
def test_only_squared_error_on_enough_rows_gets_larger_leaves(rows, expected):
    for model, leaves in ((R(), expected), (C(), (3, 1 if rows > 100 else 0.1))):
        parameters = chosen(model, X[:rows], Y[:rows] > 0)
        assert (parameters["reg_lambda"], parameters["min_child_weight"]) == leaves


def test_what_is_given_wins_and_what_is_shown_is_what_was_used():
    given = {"n_estimators": 7, "learning_rate": 0.9, "reg_lambda": 0, "min_child_weight": 0}
    given |= {"category_smoothing": 0, "subsample": 1.0, "max_features": 2, "max_delta_step": 0}
    assert given.items() <= chosen(R(**given), X, np.exp(Y)).items()
    model = R(n_estimators=5).fit(X, np.exp(Y))
    assert model.learning_rate is None
    assert_same_model(model, R(**model.parameters_).fit(X, np.exp(Y)))


def test_heavy_tails_are_shrunk_by_their_kurtosis_in_any_units():
    y = np.exp(0.7 * Y)
    kurtosis = stats.kurtosis(np.clip(y, *np.sort(y)[[10, -11]]), fisher=False)
    expected = chosen(R(), X, y)
    assert expected["reg_lambda"] == pytest.approx(kurtosis**2 / 10, rel=0.05) != 20
    for changed in (y * 1e-90, y * -1e20, y + 1e9):
        assert chosen(R(), X, changed) == expected
    assert chosen(R(), X, y, offset=y - Y)["reg_lambda"] == chosen(R(), X, Y)["reg_lambda"] == 20
    assert chosen(R(), X, ROWS % 200 == 0)["reg_lambda"] == len(X) / 50
    assert chosen(R(), X, np.full(len(X), 0.1)) == chosen(R(), X, Y)


def test_rows_of_zero_weight_and_the_unit_of_weights_do_not_count():
    y, is_kept = np.where(ROWS < 2000, np.exp(0.7 * Y), 1e9), ROWS < 2000
    expected = chosen(R(), X[is_kept], y[is_kept])
    regularisers = ("reg_lambda", "min_child_weight", "category_smoothing")
    for unit in (1 / 1024, 1, 1000):
        scaled = expected | {name: expected[name] * unit for name in regularisers}
        assert chosen(R(), X, y, sample_weight=is_kept * unit) == scaled


@pytest.mark.parametrize("kind", [R, C])
@pytest.mark.parametrize("effort", ["normal", "high"])
def test_weight_two_is_the_row_twice_on_a_small_table(kind, effort):
    check_sample_weight_equivalence_on_dense_data(kind.__name__, kind(effort=effort))


def test_every_backend_chooses_the_same(backends):
    y, weights = np.exp(Y[:1200]), 1.0 + ROWS[:1200] % 2
    choices = [chosen(R(max_depth=1, **backend), X[:1200], y, sample_weight=weights) for backend in backends]
    for choice in choices[1:]:
        assert choice | backends[0] == choices[0]


@pytest.mark.parametrize("outlier", [1.0, 1e6])
def test_uneven_workers_choose_what_one_machine_does(monkeypatch, outlier):
    monkeypatch.setattr(tails, "MAX_STUDIED_ROWS", 4000)
    y = np.exp(0.7 * Y) * np.where(ROWS == 101, outlier, 1.0)
    assert_one_model(R(n_estimators=2, device="cpu"), Dataset(X, y, sample_weight=1.0 * (ROWS >= 40)))


@pytest.mark.parametrize("sign", [1, -1])
def test_an_outlier_is_found_among_more_rows_than_are_studied(sign):
    X, y, _ = table(70_000)
    assert chosen(R(), X, y)["subsample"] == 0.8
    y[1] = sign * 1e6
    assert chosen(R(), X, y)["subsample"] == 1


def test_one_huge_target_does_not_spoil_the_rest():
    model = R().fit(X[:2000], np.where(ROWS == 0, 1e6, SIGNAL)[:2000])
    assert np.median(abs(model.predict(X[2000:]) - SIGNAL[2000:])) < 0.15


@pytest.mark.parametrize(
    "given", [{}, {"n_estimators": 100}, {"learning_rate": 0.2}, {"early_stopping_rounds": 10}], ids=str
)
def test_a_model_is_well_fitted_whichever_is_given(given):
    """Beside the loss of the true function, which no model beats."""
    y = SIGNAL + NOISE / 2
    error = np.mean((R(**given).fit(X[:3000], y[:3000]).predict(X[3000:]) - y[3000:]) ** 2)
    assert error < 1.4 * np.var(NOISE / 2)
    labels = SIGNAL + NOISE > 0
    probabilities = C(**given).fit(X[:3000], labels[:3000]).predict_proba(X[3000:])
    assert log_loss(labels[3000:], probabilities) < 1.1 * log_loss(labels, stats.norm.cdf(SIGNAL))


def test_rare_large_targets_of_pure_noise_are_hardly_fitted():
    y = np.where(ROWS % 15 == 0, np.exp(NOISE), 0)
    errors = [
        np.mean((R(n_estimators=700, **given).fit(X[:5000], y[:5000]).predict(X[5000:]) - y[5000:]) ** 2)
        for given in ({}, {"reg_lambda": 3})
    ]
    assert errors[0] < min(errors[1], 1.1 * np.var(y[5000:]))


def test_a_given_number_of_rounds_reaches_a_rare_strong_signal():
    means = np.where(X[:, 0] > 1.9, 2, 0.005)
    y = np.random.default_rng(0).poisson(means)
    for rounds in (50, 300):
        assert R(loss="poisson", n_estimators=rounds).fit(X, y).predict(X).sum() / y.sum() == pytest.approx(
            1, abs=0.1
        )


def test_a_tiny_table_is_learned():
    table = np.array([[1.0, 0], [0, 1]] * 3)
    worse, better = GBDTRanker().fit(table, [1, 2] * 3, qid=[0, 0, 1, 1, 2, 2]).predict(table[:2])
    assert better > worse
    assert C().fit(table[:4], ["no", "yes"] * 2).predict(table[:2]).tolist() == ["no", "yes"]
    assert R().fit(table[:2], [3, 5]).predict(table[:2]) == pytest.approx([3, 5], abs=0.1)


def test_a_warm_start_keeps_its_rate_and_adds_rounds():
    model = C(n_estimators=40, warm_start=True).fit(X[:625], Y[:625] > 0)
    rate = model.parameters_["learning_rate"]
    model.set_params(n_estimators=60).fit(X[:625], Y[:625] > 0)
    assert_same_model(model, C(n_estimators=60, learning_rate=rate).fit(X[:625], Y[:625] > 0))
    model.set_params(n_estimators=None).fit(X[-625:], Y[-625:] > 0)
    assert (model.parameters_["learning_rate"], model.n_estimators_) == (rate, 60 + round(5 / rate))
    model.set_params(n_estimators=200, learning_rate=0.01).fit(X[:625], Y[:625] > 0)
    assert model.parameters_["learning_rate"] == 0.01
