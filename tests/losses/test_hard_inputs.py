"""Targets, weights and constraints that break other libraries, with every loss."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from gpugbdt import Dataset, GBDTClassifier, GBDTRanker, GBDTRegressor, GBDTSurvival
from tests.losses.cases import EVERY_LOSS, REGRESSION, SMALL, case, fitted, wavy
from tests.models import assert_same_model

X, Y = wavy(20)
ROWS = np.arange(20)
R, C, K, S = GBDTRegressor, GBDTClassifier, GBDTRanker, GBDTSurvival
EVENTS = ROWS % 2
TIMES = np.c_[Y, EVENTS]


def spoiled(value, values=Y):
    return np.where(ROWS == 5, value, values)


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (R(loss="huber"), {"y": spoiled(np.nan)}, "y must be finite.*row 5 is nan"),
        (R(), {"y": np.c_[Y, spoiled(np.inf)]}, "row 5, column 1 is inf"),
        (R(), {"y": pd.Series(spoiled(None), dtype="Float64")}, "y must be finite.*row 5"),
        (R(), {"y": np.ma.masked_where(ROWS == 5, Y)}, "y must be finite.*row 5"),
        (R(), {"y": ROWS.astype("M8[s]")}, "y must hold numbers"),
        (R(loss="poisson"), {"y": spoiled(-1)}, "non-negative for the poisson loss, but row 5 is -1"),
        (R(loss="gamma"), {"y": spoiled(0)}, "above 0 for the gamma loss, but row 5 is 0"),
        (R(loss="tweedie"), {"y": 0 * Y}, "above 0 somewhere"),
        (R(loss="poisson", base_score=0), {}, "base_score must be above 0"),
        (R(), {"sample_weight": spoiled(-1)}, "sample_weight must be non-negative, but row 5"),
        (R(), {"sample_weight": 0 * Y}, "zero for every row"),
        (R(), {"offset": spoiled(np.nan)}, "offset must be finite.*row 5"),
        (R(loss="poisson"), {"offset": spoiled(365)}, "logarithm of the exposure.*row 5"),
        (R(), {"offset": X}, "offset has 3 columns"),
        (R(), {"offset": Y, "eval_set": [(X, Y)]}, r"eval_set\[0\].*offset"),
        (R(), {"eval_set": [(X, Y), (X, spoiled(np.nan))]}, r"eval_set\[1\].*row 5"),
        (R(), {"eval_set": X}, "must be an .X, y. pair, a Dataset or a list"),
        (R(), {"eval_set": [(X, X)]}, "training y has 1"),
        (R(), {"X": Dataset(X, Y)}, "y belongs inside it"),
        (R(), {"X": Dataset(X, Y, qid=ROWS), "y": None}, "GBDTRanker only"),
        (R(loss="quantile", quantile=[0.9, 0.1]), {}, "ascending order"),
        (R(loss="quantile", quantile=[0.1, 0.9]), {"y": X}, "single target"),
        (R(loss="quantile", quantile=1.0), {}, "quantile must be a number above 0 and below 1"),
        (R(loss="huber", quantile=[0.1, 0.9]), {}, "several levels only"),
        (R(quantile=0.9), {}, "quantile is for"),
        (R(tweedie_power=1.2), {}, "tweedie_power is for"),
        (R(eval_metric="auc"), {}, "eval_metric must be 'rmse'"),
        (R(eval_metric=["mae", "mae"]), {}, "different names"),
        (R(eval_metric="gamma"), {"y": spoiled(0)}, "above 0.*row 5"),
        (R(validation_fraction=0.2), {}, "set early_stopping_rounds"),
        (R(validation_fraction=0.01, early_stopping_rounds=1), {}, "holds out nothing"),
        (R(learning_rate=1e3, n_estimators=200), {}, "diverged"),
        (R(monotone_constraints=pd.Series({2: 1, 1: 0, 0: 0})), {}, "a list or a dict, not a Series"),
        (R(monotone_constraints={1, 0, -1}), {}, "a list or a dict, not a set"),
        (R(monotone_constraints=np.array(1)), {}, "a list or a dict"),
        (R(monotone_constraints=np.ones((3, 2))), {}, "must be -1, 0 or 1"),
        (R(monotone_constraints={"a": 1, 0: -1}), {"X": pd.DataFrame(X, columns=[*"abc"])}, "'a' twice"),
        (C(), {"y": spoiled(np.nan, np.array(["a", "b"] * 10, object)).tolist()}, "label.*row 5 is nan"),
        (C(), {"y": spoiled(np.datetime64("NaT", "D"), (ROWS % 2).astype("M8[D]"))}, "label.*row 5 is NaT"),
        (K(), {"qid": spoiled(np.datetime64("NaT", "D"), (ROWS % 2).astype("M8[D]"))}, "qid.*row 5 is NaT"),
        (C(loss="adaboost"), {"y": ROWS % 3}, "Only binary"),
        (C(monotone_constraints=[1, 0, 0]), {"y": ROWS % 3}, "needs two classes"),
        (C(), {"y": ROWS % 3, "offset": Y}, "a column for each class"),
        (C(), {"y": spoiled(None, ROWS % 2)}, "class label.*row 5 is None"),
        (C(), {"y": ROWS % 2, "eval_set": [(X, spoiled(7, ROWS % 2))]}, "one of the classes.*row 5 is 7"),
        (C(class_weight={"yes": 2}), {"y": ROWS % 2}, "class_weight lists 'yes'"),
        (C(class_weight={0: 0, 1: 0}), {"y": ROWS % 2}, "class_weight is zero for every row"),
        (C(eval_metric="auc"), {"y": ROWS % 2, "eval_set": [(X, 0 * ROWS)]}, "validation_0.*two classes"),
        (C(), {"y": Y / 10}, r"shares from 0 to 1 need GBDTRegressor\(loss='log_loss'\)"),
        (R(loss="log_loss"), {"y": spoiled(1.5, Y / 10)}, "share from 0 to 1.*row 5 is 1.5"),
        (R(loss="log_loss", base_score=1), {"y": Y / 10}, "base_score must be above 0 and below 1"),
        (R(loss="normal"), {"y": X}, "needs a single target"),
        (R(loss="normal", base_score=1), {}, "base_score is one number"),
        (R(loss="normal"), {"offset": np.c_[Y, spoiled(500)]}, "second column must be a logarithm.*row 5"),
        (R(eval_metric="normal"), {}, "needs the spreads of loss='normal'"),
        (S(), {}, "two columns, the time and then the event"),
        (S(), {"y": np.c_[spoiled(-1), EVENTS]}, "time in y must be non-negative, but row 5 is -1"),
        (S(), {"y": np.c_[spoiled(np.inf), EVENTS]}, "time in y must be finite.*row 5 is inf"),
        (S(), {"y": np.c_[Y, spoiled(2, EVENTS)]}, "second column, must be 1, or 0 if censored.*row 5 is 2"),
        (S(), {"y": np.c_[Y, spoiled(None, EVENTS)]}, "event in y must be finite.*row 5"),
        (S(), {"y": np.rec.fromarrays([Y, EVENTS])}, "a time and a boolean event"),
        (S(), {"y": TIMES, "sample_weight": 1 - EVENTS}, "y has no event"),
        (S(), {"y": TIMES, "offset": spoiled(365)}, "risk on the log scale.*row 5"),
        (S(base_score=1), {"y": TIMES}, "base_score means nothing"),
        (S(eval_metric="aft"), {"y": TIMES}, "aft metric is for loss='aft'"),
        (S(eval_metric="concordance"), {"y": TIMES, "eval_set": [(X, TIMES * [1, 0])]}, "needs an event"),
        (S(loss="aft"), {"y": np.c_[spoiled(0), EVENTS]}, "above 0 for the aft loss, but row 5 is 0"),
        (S(loss="aft"), {"y": TIMES, "offset": X[:, :2]}, "one value for each row"),
        (K(), {}, "needs qid"),
        (K(), {"qid": ROWS % 2, "eval_set": [(X, Y)]}, r"eval_set\[0\].*needs qid"),
        (K(), {"qid": spoiled(np.nan, ROWS)}, "qid must be present.*row 5"),
        (K(), {"qid": ROWS % 2, "y": spoiled(40)}, "relevance from 0 to 31, but row 5"),
        (K(), {"qid": ROWS % 2, "sample_weight": Y}, "weighs a whole query"),
    ],
)
def test_what_cannot_work_is_refused_with_its_cause(model, arguments, message):
    with pytest.raises(ValueError, match=message), np.errstate(all="ignore"):
        model.set_params(device="cpu").fit(**{"X": X, "y": Y} | arguments)
    assert not hasattr(model, "model_")


@pytest.mark.parametrize("loss", EVERY_LOSS)
def test_rows_of_zero_weight_are_dropped(loss):
    model, X, y, extra = case(loss, subsample=0.8, early_stopping_rounds=2, validation_fraction=0.3)
    kept = np.arange(len(y)) % 3 > 0
    dropped = clone(model)
    dropped.fit(X[kept], y[kept], np.ones(kept.sum()), **{name: ids[kept] for name, ids in extra.items()})
    assert_same_model(model.fit(X, y, kept * 1.0, **extra), dropped)


@pytest.mark.parametrize("loss", EVERY_LOSS[:-1])
def test_weight_two_is_the_row_twice(loss):
    model, X, y, _ = case(loss, max_depth=2)
    repeats = 1 + np.arange(len(y)) % 2
    expected = model.fit(X.repeat(repeats, axis=0), y.repeat(repeats, axis=0)).predict(X, raw=True)
    np.testing.assert_allclose(model.fit(X, y, repeats).predict(X, raw=True), expected, atol=1e-8)


@pytest.mark.parametrize("loss", EVERY_LOSS)
def test_tiny_weights_are_as_good_as_unit_weights(loss):
    model, X, y, extra = case(loss)
    expected = model.fit(X, y, **extra).predict(X, raw=True)
    model.fit(X, y, np.full(len(y), 2.0**-27), **extra)
    np.testing.assert_allclose(model.predict(X, raw=True), expected, atol=1e-8)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "quantile"])
def test_one_huge_weight_leaves_the_other_rows_fitted(backend, loss):
    x, weights = np.arange(1000) % 2 * 2.0 - 1, np.r_[1e6, np.ones(999)]
    model = GBDTRegressor(loss=loss, n_estimators=8, learning_rate=0.9, max_depth=2, **backend)
    np.testing.assert_allclose(model.fit(x[:, None], x, weights).predict(x[:, None]), x, atol=1e-6)


@pytest.mark.parametrize("loss", REGRESSION)
def test_predictions_follow_the_units_of_the_target(loss):
    model, X, y, _ = case(loss, monotone_constraints=[1, 0, 0])
    expected = model.fit(X, y).predict(X)
    for factor in (1e-5, 1e20):
        np.testing.assert_allclose(model.fit(X, y * factor).predict(X) / factor, expected, rtol=1e-7)
    if model.model_.loss.link == "identity":
        np.testing.assert_allclose(model.fit(X, y + 1e9).predict(X) - 1e9, expected, atol=1e-5)


@pytest.mark.parametrize("loss", ["absolute_error", "huber", "quantile"])
def test_one_huge_target_does_not_stop_the_rest_being_learned(backend, loss):
    x = np.linspace(0, 1, 400)
    model = GBDTRegressor(loss=loss, **SMALL | backend | {"n_estimators": 6})
    predictions = model.fit(x[:, None], np.where(np.arange(400) == 200, 1e6, x)).predict(x[:, None])
    assert np.median(abs(predictions - x)) < 0.03


@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
def test_a_common_target_value_does_not_stall_the_fit(loss):
    x = np.linspace(0, 1, 100)[:, None]
    model = GBDTRegressor(loss=loss, **SMALL | {"learning_rate": 1}).fit(x, x[:, 0] > 0.95)
    np.testing.assert_allclose(model.predict(x), x[:, 0] > 0.95, atol=1e-12)


@pytest.mark.parametrize("power", [None, 1, 1.5, 1.99])
def test_log_links_stay_finite(power):
    random = np.random.default_rng(0)
    X, counts = random.random((3000, 3)), random.poisson(0.02, 3000)
    counts[7] = 5000
    loss = "tweedie" if power else "poisson"
    model = GBDTRegressor(
        loss=loss, tweedie_power=power, eval_metric=["rmse", loss], n_estimators=400, device="cpu"
    )
    results = model.fit(X, counts).evals_result_["training"]
    assert np.isfinite([*results["rmse"], *model.predict(random.random((3000, 3)))]).all()
    assert np.all(np.diff(results[loss]) <= 1e-9)
    assert abs(model.trees_table()["value"]).max() <= 0.7 * model.parameters_["learning_rate"] + 1e-12


@pytest.mark.parametrize("labels", [[2, 5, 9], ["no", "yes", "rare"], [False, True, True]])
def test_any_labels_work_with_early_stopping_and_a_class_of_one_row(backend, labels):
    X = np.r_[np.arange(60.0) % 2, 2][:, None]
    y = np.array(labels)[X[:, 0].astype(int)]
    model = GBDTClassifier(early_stopping_rounds=2, **SMALL | backend).fit(X, y)
    assert set(model.classes_) == set(labels)
    np.testing.assert_array_equal(model.predict(X)[:60], y[:60])


@pytest.mark.parametrize(
    "controls",
    [
        {"max_depth": 5, "subsample": 0.6, "gamma": 0.01},
        {"max_depth": None, "max_leaf_nodes": 20, "reg_alpha": 0.05, "max_delta_step": 0.6},
    ],
)
@pytest.mark.parametrize("loss", [loss for loss in EVERY_LOSS if loss != "softmax"])
def test_monotone_means_monotone(loss, controls):
    """The backends give one model, so one of them speaks for all."""
    model, X = fitted(
        loss, n_estimators=15, monotone_constraints={0: 1, 2: -1}, min_child_weight=0, **controls
    )
    predict = model.decision_function if hasattr(model, "classes_") else model.predict
    for feature, direction in ((0, 1), (2, -1)):
        grid = X[:30, None, :].repeat(100, axis=1)
        grid[:, :, feature] = np.linspace(0, 1, 100)
        rises = direction * np.diff(predict(grid.reshape(-1, 3)).reshape(30, 100, -1), axis=1)
        assert rises.min() >= 0
        assert feature == 2 or rises.sum() > 0


def test_a_constrained_quantile_still_covers_its_share():
    model, X, y, _ = case("quantile", n_rows=2000, n_estimators=60, monotone_constraints=[1, 0, 0])
    assert np.mean(1000 * y <= model.fit(X, 1000 * y).predict(X)) == pytest.approx(0.8, abs=0.02)


def test_quantiles_never_cross(backend):
    levels = [0.1, 0.4, 0.5, 0.6, 0.9]
    model, X, y, _ = case("quantiles", quantile=levels, n_estimators=8, reg_lambda=1.0, **backend)
    predictions = model.fit(X, y).predict(X)
    assert np.diff(model.predict(X, raw=True)).min() < 0 <= np.diff(predictions).min()
    np.testing.assert_allclose(np.mean(y[:, None] <= predictions, axis=0), levels, atol=0.1)


@pytest.mark.parametrize("loss", EVERY_LOSS)
def test_controls_hold_with_every_loss(loss):
    controls = {
        "max_leaf_nodes": 4,
        "max_depth": None,
        "max_delta_step": 0.05,
        "reg_lambda": 0.0,
        "interaction_constraints": [[0], [1, 2]],
    }
    table = fitted(loss, n_estimators=8, min_child_weight=0, **controls)[0].trees_table()
    assert abs(table["value"][table["left"] < 0]).max() == pytest.approx(0.05 * SMALL["learning_rate"])
    assert np.bincount(table["tree"][table["left"] < 0]).max() == 4
    for tree in np.unique(table["tree"]):
        used = set(table["feature"][(table["tree"] == tree) & (table["left"] > 0)])
        assert used <= {0} or used <= {1, 2}


def test_small_numpy_numbers_are_the_numbers_that_they_hold():
    X, y = wavy(1000)
    given = {"max_bin": 255, "min_samples_leaf": 200, "n_estimators": 3}
    small = {name: np.uint8(value) for name, value in given.items()}
    assert_same_model(R(**SMALL | small).fit(X, y), R(**SMALL | given).fit(X, y))


def test_interaction_sets_may_be_ranges_and_indexes():
    frame = pd.DataFrame(X, columns=[*"abc"])
    models = [
        R(**SMALL, interaction_constraints=sets) for sets in ([range(2), frame.columns[1:]], [[0, 1], [1, 2]])
    ]
    assert_same_model(*(model.fit(frame, Y) for model in models))


@pytest.mark.parametrize("labels", [[2, 5], [False, True], ["nan", "a"]])
def test_labels_held_as_objects_are_scored(labels):
    y = np.array(labels, object)[ROWS % 2]
    model = C(**SMALL).fit(X, y)
    assert model.score(X, y) == np.mean(model.predict(X) == y)


def test_several_quantiles_have_no_r_squared():
    with pytest.raises(ValueError, match="not several quantiles"):
        R(**SMALL, loss="quantile", quantile=[0.1, 0.9]).fit(X, Y).score(X, Y)
