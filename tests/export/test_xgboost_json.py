"""The exported file, loaded in XGBoost."""

import numpy as np
import pytest

from gpugbdt import GBDTRegressor
from gpugbdt.export import encode, to_xgboost
from gpugbdt.tables.schema import Schema
from tests.export import cases
from tests.export.cases import (
    NEEDS_RAW,
    SETTINGS,
    columns,
    every_case,
    fitted,
    predictions,
    probes,
    raw_scores,
)
from tests.forests import N_LEVELS, draw_forest, draw_rows

xgboost = pytest.importorskip("xgboost", minversion="3.1")
FLOAT32 = {"rtol": 1e-5, "atol": 1e-5}


@pytest.fixture
def load(tmp_path):
    def exported(model, **options):
        to_xgboost(model, tmp_path / "model.json", **options)
        return xgboost.Booster({"nthread": 1}, model_file=tmp_path / "model.json")

    return exported


@every_case
def test_it_predicts_alike_in_a_batch_and_row_by_row(load, case):
    model = fitted(case)
    X = probes(model, np.float32)
    np.testing.assert_allclose(
        columns(load(model, raw=True).inplace_predict(X)), raw_scores(model, X), **FLOAT32
    )
    if case in NEEDS_RAW:
        with pytest.raises(ValueError, match=NEEDS_RAW[case]):
            load(model)
        return
    booster, expected = load(model), predictions(model, X)
    np.testing.assert_allclose(columns(booster.predict(xgboost.DMatrix(X, nthread=1))), expected, **FLOAT32)
    alone = [booster.inplace_predict(row[None, :]).ravel() for row in X[::10]]
    np.testing.assert_allclose(alone, expected[::10], **FLOAT32)


@pytest.mark.parametrize("case", ["squared_error", "log_loss", "classes"])
def test_its_shap_values_are_ours(load, case):
    model = fitted(case)
    booster, X = load(model), probes(model, np.float32)[::5]
    for ours, flag in [(model.shap_values, "pred_contribs"), (model.shap_interactions, "pred_interactions")]:
        theirs = booster.predict(xgboost.DMatrix(X, nthread=1), **{flag: True})
        np.testing.assert_allclose(
            np.moveaxis(theirs, 1, -1) if case == "classes" else theirs, ours(X), **FLOAT32
        )


@pytest.mark.parametrize("seed", range(4))
def test_drawn_forests(load, seed):
    schema = Schema(None, (None, tuple(range(N_LEVELS)), *[None] * 10))
    model = cases.with_forest(draw_forest(seed, 12, 9, categorical=(1,)), schema)
    X = draw_rows(seed, 100, 12, (1,))
    booster = load(model, X=X)
    np.testing.assert_allclose(
        booster.predict(xgboost.DMatrix(X), pred_contribs=True), model.shap_values(X), atol=2e-5
    )
    X[::3, 2:] = np.copysign(np.inf, X[::3, 2:])
    np.testing.assert_allclose(booster.inplace_predict(X), model.predict(X), **FLOAT32)


@pytest.mark.parametrize("weight", [1e-30, 1e30])
def test_covers_beyond_float32_keep_their_ratios(load, weight):
    X, y = cases.table()
    model = GBDTRegressor(**SETTINGS).fit(X, y, sample_weight=np.full(len(y), weight))
    theirs = load(model).predict(xgboost.DMatrix(X), pred_contribs=True)
    np.testing.assert_allclose(theirs, model.shap_values(X), **FLOAT32)


def test_a_frame_is_read_by_names_and_levels(load):
    pytest.importorskip("xgboost", minversion="3.4", reason="3.2 misreads levels that are not ASCII")
    frame, y = cases.awkward_frame()
    model = GBDTRegressor(**SETTINGS).fit(frame, y)
    with pytest.warns(UserWarning, match=r"levels of '\$x_1\$' are not"):
        booster = load(model)
    assert booster.feature_names == list(frame)
    np.testing.assert_allclose(booster.inplace_predict(encode(model, frame)), model.predict(frame), **FLOAT32)
    theirs = frame.assign(a_b=frame["a_b"].dt.total_seconds())
    for name in theirs.select_dtypes("category"):
        theirs[name] = theirs[name].cat.reorder_categories(theirs[name].cat.categories.tolist()[::-1])
    np.testing.assert_allclose(booster.inplace_predict(theirs), model.predict(frame), **FLOAT32)


def test_any_name_survives(load):
    names = ["a[0]", "x<5", "tab\tand\nline", "\U0001f600"]
    X, y = cases.table()
    model = GBDTRegressor(**SETTINGS).fit(dict(zip(names, X.T, strict=True)), y)
    booster = load(model)
    assert booster.feature_names == names
    np.testing.assert_allclose(booster.inplace_predict(X), model.predict(X), **FLOAT32)


@pytest.mark.parametrize(
    ("values", "gives_rows", "message"),
    [
        ([1_700_000_000, 1_700_000_001], False, "'x0' at 1700000000.5 is finer than"),
        ([1, 1 + 1e-10, 1 + 2e-10], False, "finer than"),
        ([0.1, 0.1 + 1e-12], True, "finer than"),
        ([0.1, 0.1 + 1e-12], False, "finer than"),
        ([1e200, 1e300], False, "beyond the range"),
    ],
)
def test_a_split_that_float32_cannot_make_is_refused(tmp_path, values, gives_rows, message):
    X = np.array(values * 20, float)[:, None]
    model = GBDTRegressor(**SETTINGS).fit(X, np.arange(len(X)) % len(values))
    (path := tmp_path / "model.json").write_text("earlier")
    with pytest.raises(ValueError, match=message):
        to_xgboost(model, path, X=X if gives_rows else None)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_float64_rows_on_and_beside_thresholds_take_our_branches(load):
    model = fitted("squared_error")
    X = probes(model)
    np.testing.assert_allclose(load(model).inplace_predict(X), model.predict(X), **FLOAT32)


def test_a_suffix_that_xgboost_would_misread_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"Use \.json"):
        to_xgboost(GBDTRegressor(**SETTINGS).fit(*cases.table()), tmp_path / "model.ubj")


def test_a_model_with_plain_midpoints_needs_rows_to_show_that_float32_is_enough(load):
    model, X = cases.with_forest(draw_forest(0, 12, 9), Schema(None, (None,) * 12)), draw_rows(0, 100, 12, ())
    with pytest.raises(ValueError, match="pass the training table as X"):
        load(model)
    np.testing.assert_allclose(load(model, X=X).inplace_predict(X), model.predict(X), **FLOAT32)


@pytest.mark.parametrize("unit", [1e-50, 1e50])
def test_scores_beyond_float32_are_refused(load, unit):
    X, y = cases.table()
    with pytest.raises(ValueError, match=r"A score of .* is beyond the range"):
        load(GBDTRegressor(**SETTINGS).fit(X, y * unit))
