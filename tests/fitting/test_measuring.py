"""A fit that is given no length, beside the best constant, the true function, and its own promises."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.base import clone
from sklearn.model_selection import KFold, TimeSeriesSplit, cross_val_score

from gpugbdt import Dataset, GBDTClassifier, GBDTRanker, GBDTRegressor, GBDTSurvival
from gpugbdt.boosting.training import Training
from gpugbdt.fitting import search
from tests.models import assert_same_model
from tests.workers.test_fits import assert_one_model

R, C = GBDTRegressor, GBDTClassifier
RANDOM = np.random.default_rng(0)
X, NOISE = RANDOM.normal(size=(20_000, 5)), RANDOM.normal(size=20_000)
Y = 2 * X[:, 0] + np.sin(2 * X[:, 1]) + NOISE * (1 + np.abs(X[:, 2]) / 2)
ROWS, NEW = np.arange(len(Y)), slice(10_000, None)


def expectile(y, raw):
    weights = np.where(y > raw, 0.9, 0.1)
    return weights * (raw - y), weights


@pytest.fixture
def trainings(monkeypatch):
    """The number of rows of each training that starts."""
    sizes, start = [], Training.__init__

    def noted(self, backend, plan, rows, *others):
        sizes.append(rows.outcomes.n_rows)
        start(self, backend, plan, rows, *others)

    monkeypatch.setattr(Training, "__init__", noted)
    return sizes


@pytest.fixture
def short_trials(monkeypatch):
    monkeypatch.setattr(search, "TRIAL_LENGTH", 1.0)
    monkeypatch.setattr(search, "BUDGET", 50)
    monkeypatch.setattr(search, "MAX_FINAL_ROUNDS", 6)


@pytest.mark.parametrize("n_rows", [60, 600])
@pytest.mark.parametrize(
    ("model", "y", "loss"),
    [
        (R(), NOISE, metrics.mean_squared_error),
        (R(loss="absolute_error"), NOISE, metrics.mean_absolute_error),
        (R(loss="huber"), NOISE, metrics.mean_absolute_error),
        (R(loss="gamma"), np.exp(NOISE), metrics.mean_gamma_deviance),
        (R(loss="poisson"), NOISE > 0.5, metrics.mean_poisson_deviance),
        (R(loss=expectile), NOISE, lambda y, raw: np.mean(expectile(y, raw)[0] * (raw - y))),
        (C(), NOISE > 0.5, metrics.log_loss),
        (C(), np.digitize(NOISE, [-1, 0]), metrics.log_loss),
        (C(loss="exponential"), NOISE > 0.5, metrics.log_loss),
    ],
)
def test_noise_is_fitted_no_worse_than_by_a_constant(model, y, loss, n_rows):
    constant = clone(model).set_params(n_estimators=1, learning_rate=1e-12)
    fits = (own.fit(X[:n_rows], y[:n_rows]) for own in (clone(model), constant))
    ours, constants = (loss(y[NEW], getattr(own, "predict_proba", own.predict)(X[NEW])) for own in fits)
    assert ours < (1.06 if n_rows < 100 else 1.01) * constants


def test_a_weak_signal_is_found():
    y = NOISE + 0.15 * X[:, 0]
    assert R().fit(X[:10_000], y[:10_000]).score(X[NEW], y[NEW]) > 0.6 * metrics.r2_score(
        y[NEW], 0.15 * X[NEW, 0]
    )


def test_a_loss_of_ones_own_is_judged_by_itself():
    """By squared error, the first trees of this loss would seem to do harm."""
    y = NOISE * np.where(X[:, 0] > 0, 3, 0.1)
    predicted = R(loss=expectile).fit(X[:1000], y[:1000]).predict(X[NEW])
    assert predicted[X[NEW, 0] > 0].mean() > 1.5 + predicted[X[NEW, 0] < 0].mean()


@pytest.mark.parametrize("loss", ["poisson", "tweedie", "gamma"])
def test_under_a_log_link_predictions_add_up_to_the_targets(loss):
    random, exposure, weights = np.random.default_rng(1), 0.5 + ROWS[:3000] % 3, 1.0 + ROWS[:3000] % 2
    means = np.where(X[:3000, 0] > 1.9, 2, 0.005) * exposure
    y = means * random.lognormal(0, 1.5, 3000) if loss == "gamma" else random.poisson(means)
    model = R(loss=loss).fit(X[:3000], y, weights, offset=np.log(exposure))
    predicted = model.predict(X[:3000], offset=np.log(exposure))
    assert predicted @ weights == pytest.approx(y @ weights)
    assert predicted[X[:3000, 0] > 2].mean() > 50 * predicted[X[:3000, 0] < 1.5].mean()


@pytest.mark.parametrize("given", [{}, {"n_estimators": 150, "learning_rate": 0.1, "cv": 5}], ids=str)
def test_quantiles_cover_what_they_say(given):
    levels = [0.05, 0.5, 0.95]
    model = R(loss="quantile", quantile=levels, **given).fit(X[:1000], Y[:1000])
    assert np.mean(Y[NEW, None] <= model.predict(X[NEW]), axis=0) == pytest.approx(levels, abs=0.03)
    assert model.n_estimators_ == given.get("n_estimators", model.n_estimators_)


@pytest.mark.parametrize(
    ("model", "y", "vectors"),
    [
        (R(), Y, {}),
        (R(learning_rate=0.3, cv=TimeSeriesSplit(2)), Y, {}),
        (R(loss="quantile", quantile=0.8, max_depth=2), Y, {"groups": ROWS[:300] % 7}),
        (R(loss="poisson"), np.abs(Y), {"offset": X[:300, 3]}),
        (C(class_weight="balanced"), Y > 1, {}),
        (C(loss="adaboost"), Y > 1, {}),
        (GBDTRanker(), np.digitize(Y, [0, 2]), {"qid": ROWS[:300] // 10}),
    ],
)
def test_the_parameters_passed_back_give_the_same_model(model, y, vectors):
    model = clone(model).fit(X[:300], y[:300], **vectors)
    assert model.n_estimators_ > 1 and np.isfinite(model.cv_score_)
    assert_same_model(model, type(model)(**model.parameters_).fit(X[:300], y[:300], **vectors))


def test_the_score_of_the_folds_is_that_of_fits_on_them():
    model = R(n_estimators=20, learning_rate=0.2, reg_lambda=3, min_child_weight=1)
    scores = cross_val_score(model, X[:300], Y[:300], cv=KFold(3), scoring="neg_root_mean_squared_error")
    measured = clone(model).set_params(cv=KFold(3)).fit(X[:300], Y[:300])
    assert measured.cv_score_ == pytest.approx(-scores.mean())
    assert_same_model(measured, model.fit(X[:300], Y[:300]))
    assert model.cv_score_ is None


def test_groups_keep_a_fit_from_learning_who_is_who():
    person = ROWS[:600] % 60
    table, y = X[person], NOISE[person]
    assert R().fit(table, y).cv_score_ < 0.2 < 0.7 < R().fit(table, y, groups=person).cv_score_


def test_which_fits_run_folds(trainings):
    table, y = X[:200], Y[:200]
    model = R(n_estimators=3, warm_start=True).fit(table, y)
    model.set_params(n_estimators=None, learning_rate=1.0, cv=3).fit(table, y)
    R(early_stopping_rounds=2).fit(table, y)
    R().fit(table[:10], y[:10])
    assert trainings == [200, 200, 200, 10]
    R(n_estimators=3, cv=0.25).fit(table, y)
    assert trainings[4:] == [150, 200]


def test_a_large_table_gets_one_trial_of_a_third_of_the_rounds(monkeypatch, trainings):
    monkeypatch.setattr(search, "LARGE_ROWS", 1000)
    model = R(cv=0.1).fit(X[:4000], Y[:4000])
    assert trainings == [3600, 4000] and model.score(X[NEW], Y[NEW]) > 0.62


def test_callbacks_and_metrics_concern_the_final_fit_and_the_bar_shows_both_stages(capsys):
    seen = []
    model = R(callbacks=[lambda progress: seen.append(progress.rounds)], eval_metric="mae", verbose=True)
    model.fit(X[:100], Y[:100])
    assert seen == list(range(1, model.n_estimators_ + 1))
    assert len(model.evals_result_["training"]["mae"]) == len(seen)
    shown = capsys.readouterr().err
    assert "trial 1" in shown and f"{len(seen)}/{len(seen)}" in shown


def test_the_unit_of_the_weights_changes_nothing():
    weights = np.exp(X[:500, 4])
    plain, *scaled = (C().fit(X[:500], Y[:500] > 0, weights * unit) for unit in (1, 2.0**10, 2.0**-20))
    for model in scaled:
        np.testing.assert_allclose(model.predict_proba(X[:50]), plain.predict_proba(X[:50]))


def count_table(rates, size):
    """A row for each cell of `rates` and each label, weighted by how many of `size` have it."""
    positives = np.random.default_rng(0).binomial(size, rates)
    cells = np.array([(*cell, label) for cell in np.ndindex(rates.shape) for label in (0, 1)])
    return cells[:, :2], cells[:, 2], np.stack([size - positives, positives], axis=-1).ravel()


@pytest.mark.parametrize("given", [{}, {"n_estimators": 200, "learning_rate": 0.1}], ids=str)
@pytest.mark.parametrize(
    "rates",
    [np.where(np.arange(4)[:, None] == 3, 0.9, np.full((4, 4), 0.001)), RANDOM.uniform(0.1, 0.9, (8, 8))],
)
def test_a_table_of_counts_gives_the_rates_of_the_rows_that_it_stands_for(rates, given):
    cells, labels, counts = count_table(rates, 10**5)
    predicted = C(**given).fit(cells, labels, counts).predict_proba(cells[::2])[:, 1]
    np.testing.assert_allclose(predicted, rates.ravel(), rtol=0.3)


def test_small_counts_of_noise_are_not_taken_for_rates():
    cells, labels, counts = count_table(np.full((20, 20), 0.5), 12)
    assert C().fit(cells, labels, counts).predict_proba(cells)[:, 1].std() < 0.02


def test_pairs_are_derived_only_where_held_out_rows_gain():
    random = np.random.default_rng(0)
    first, second = random.integers(0, 30, (2, 4000))
    frame, effects = pd.DataFrame({"a": first, "b": second}).astype("category"), random.normal(size=(30, 30))
    model = R(max_depth=3, reg_lambda=20)
    assert (
        "pairs" in model.fit(frame, effects[first, second] + NOISE[:4000] / 2).parameters_["derived_features"]
    )
    assert (
        "pairs"
        not in model.fit(frame, effects[first, 0] + effects[0, second] + NOISE[:4000] / 2).parameters_[
            "derived_features"
        ]
    )


@pytest.mark.parametrize("loss", ["poisson", "quantile"])
def test_every_backend_chooses_the_same(backends, short_trials, loss):
    model = R(loss=loss, cv=2, max_features=1.0)
    first, *others = (
        clone(model).set_params(**backend).fit(X[:80, :2], np.abs(Y[:80])) for backend in backends
    )
    for other in others:
        assert_same_model(first, other)
        assert other.cv_score_ == first.cv_score_


@pytest.mark.parametrize(
    ("model", "vectors"),
    [
        (R(loss="quantile", quantile=0.3), {"sample_weight": ROWS[:300] % 3}),
        (R(loss="poisson"), {"groups": np.array(list("abcdefg"))[ROWS[:300] % 7]}),
        (R(cv=TimeSeriesSplit(2)), {"sample_weight": ROWS[:300] >= 40}),
        (R(cv=[(ROWS[:200], ROWS[200:300])]), {"sample_weight": ROWS[:300] >= 40}),
    ],
)
def test_workers_and_batches_give_the_model_of_one_table(short_trials, model, vectors):
    assert_one_model(clone(model).set_params(device="cpu"), Dataset(X[:300], np.exp(Y[:300] / 3), **vectors))


def test_workers_agree_on_a_table_of_counts(short_trials):
    cells, labels, counts = count_table(RANDOM.uniform(0.1, 0.9, (15, 10)), 500)
    assert_one_model(C(device="cpu"), Dataset(cells, labels, sample_weight=counts))


@pytest.mark.parametrize("n_rows", [300, 2000])
@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma"])
def test_one_wild_target_leaves_the_other_rows_at_their_own_level(loss, n_rows):
    means = np.exp(X[:, 0] / 2)
    y = np.where(ROWS == 0, 1e9, means * np.exp(NOISE / 5))
    predicted = R(loss=loss, max_depth=3).fit(X[:n_rows, :2], y[:n_rows]).predict(X[NEW, :2])
    assert np.median(np.abs(predicted / means[NEW] - 1)) < 0.15


@pytest.mark.parametrize("height", [20, 1000])
def test_a_few_far_targets_that_a_column_flags_are_learned(height):
    table = np.c_[ROWS[:1000] % 333 == 1, X[:1000]]
    assert R().fit(table, NOISE[:1000] + height * table[:, 0]).predict(table[1:2])[0] > height / 3


@pytest.mark.parametrize(("model", "least"), [(C(), 0.8), (R(loss="poisson"), 0.5)])
def test_a_rare_class_or_count_that_a_column_flags_is_learned(model, least):
    y = ROWS[:5000] < 5
    model = clone(model).fit(y[:, None], y)
    assert getattr(model, "predict_proba", model.predict)([[1.0]]).ravel()[-1] > least


def test_a_few_claims_that_nothing_flags_are_not_chased():
    y = np.where(ROWS % 1400 == 0, np.exp(NOISE), 0)
    for loss in ("squared_error", "tweedie"):
        assert R(loss=loss).fit(X[:10_000], y[:10_000]).score(X[NEW], y[NEW]) > -0.01


def test_small_tables_of_counts_are_learned():
    model = C().fit([[0], [0], [1], [1]], [0, 1, 0, 1], [45, 5, 5, 45])
    assert model.predict_proba([[0], [1]])[:, 1] == pytest.approx([0.1, 0.9], abs=0.07)
    rates = np.linspace(0.1, 0.9, 15)
    cells, counts = np.arange(30)[:, None] // 2, np.round(np.c_[1 - rates, rates] * 12).ravel()
    for weights in (counts, counts / counts.sum()):
        low, high = C().fit(cells, np.arange(30) % 2, weights).predict_proba([[0], [14]])[:, 1]
        assert low < 0.35 and high > 0.65


def test_copies_of_a_row_stay_in_one_fold_and_ordinary_repeats_do_not():
    model = R().fit(np.tile(X[:400], (2, 1)), np.tile(NOISE[:400], 2))
    assert model.cv_score_ > 0.9 and model.score(X[NEW], NOISE[NEW]) > -0.02
    cells, effects = np.random.default_rng(0).integers(0, 6, (600, 3)), NOISE[:216].reshape(6, 6, 6)
    assert R().fit(cells, effects[*cells.T]).score(cells, effects[*cells.T]) > 0.9


@pytest.mark.parametrize("n_groups", [1, 2, 4])
def test_one_hold_out_of_a_few_groups_is_never_empty(n_groups):
    model = R(cv=0.2).fit(X[:1000], NOISE[:1000], groups=ROWS[:1000] % n_groups)
    assert model.cv_score_ > 0.9 and model.score(X[NEW], NOISE[NEW]) > -0.02


def test_a_fold_without_any_count_is_left_out():
    y = np.where(ROWS[:200] < 60, 0, 3 + ROWS[:200] % 3)
    assert R(loss="poisson", cv=TimeSeriesSplit()).fit(X[:200], y).predict(X[:200]).sum() == pytest.approx(
        y.sum()
    )


def test_early_stopping_keeps_to_the_sides_of_a_given_fold():
    model, in_gap = R(early_stopping_rounds=5, cv=[(ROWS[:300], ROWS[400:600])]), (ROWS[:600] // 100) == 3
    assert_same_model(*(clone(model).fit(X[:600], Y[:600] + shift * in_gap) for shift in (0, 100)))
    assert R(early_stopping_rounds=5, cv=4).fit(X[:600], Y[:600]).parameters_["validation_fraction"] == 0.25


def test_a_warm_start_keeps_what_the_folds_chose():
    model = R(warm_start=True).fit(X[:200], Y[:200])
    before, names = (
        model.parameters_,
        ("learning_rate", "max_depth", "max_features", "reg_lambda", "min_child_weight"),
    )
    after = model.set_params(n_estimators=model.n_estimators_ + 1).fit(X[:200], Y[:200]).parameters_
    assert [after[name] for name in names] == [before[name] for name in names]


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber", "poisson", "tweedie"])
def test_noise_in_large_units_does_not_keep_another_target_from_being_learned(loss):
    targets = np.column_stack([1e6 * np.exp(NOISE / 2), np.exp(X[:, 1] / 2)])
    predicted = R(loss=loss).fit(X[:600], targets[:600]).predict(X[NEW])
    assert metrics.r2_score(targets[NEW, 1], predicted[:, 1]) > 0.8


def test_folds_do_not_read_small_batches_again_and_again():
    calls, buffer = [], np.empty((200, 5))

    def batches():
        calls.append(1)
        for first in range(0, 600, 200):
            buffer[:] = X[first : first + 200]
            yield buffer, Y[first : first + 200]

    assert_same_model(R().fit(Dataset(batches)), R().fit(X[:600], Y[:600]))
    assert len(calls) <= 5


def test_stopping_on_concordance_keeps_a_model_that_has_learned_the_hazards():
    rows, is_frail = X[:3000], X[:3000, 0] > 0
    times = np.random.default_rng(1).exponential(size=3000) * np.exp(-2.5 * is_frail)
    model = GBDTSurvival(early_stopping_rounds=10, eval_metric="concordance")
    risks = model.fit(rows, np.column_stack([times, np.ones(3000)])).predict(rows)
    assert risks[is_frail].mean() - risks[~is_frail].mean() == pytest.approx(2.5, abs=0.6)


@pytest.fixture
def large_tables(monkeypatch):
    """20,000 rows count as a large table."""
    monkeypatch.setattr(search, "LARGE_ROWS", 1000)
    monkeypatch.setattr(search, "GRADIENT_SAMPLING_ROWS", 1000)
    monkeypatch.setattr(search, "gradient_share", lambda rows: 0.3)


def test_a_large_table_is_sampled_by_gradient_where_that_costs_nothing(large_tables):
    steps, y = np.round(X[:, :2]), np.round(X[:, 0]) + NOISE
    model = R().fit(steps, y)
    assert [model.parameters_[name] for name in search.ROW_DRAW] == [0.3, "gradient_based"]
    assert_same_model(model, R(**model.parameters_).fit(steps, y))
    model.set_params(warm_start=True, n_estimators=model.n_estimators_ + 1).fit(steps, y)
    assert model.parameters_["sampling_method"] == "gradient_based"
    for given in ({"subsample": 0.5}, {"sampling_method": "uniform"}):
        assert R(**given).fit(steps, y).parameters_["sampling_method"] == "uniform"


def test_a_large_table_without_noise_keeps_most_of_its_rows(large_tables):
    model = R().fit(X, np.sin(X[:, 0] * X[:, 1]) + X[:, 2])
    assert [model.parameters_[name] for name in search.ROW_DRAW] == [0.8, "uniform"]


@pytest.mark.parametrize(("earlier_rows", "rows", "share"), [(1500, 300, 1.0), (300, 1500, 0.8)])
def test_a_warm_start_draws_the_share_that_suits_its_own_table(earlier_rows, rows, share):
    model = R().fit(X[:earlier_rows], NOISE[:earlier_rows])
    model.set_params(warm_start=True, n_estimators=model.n_estimators_ + 1).fit(X[:rows], NOISE[:rows])
    assert model.parameters_["subsample"] == share
