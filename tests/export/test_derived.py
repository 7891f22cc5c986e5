"""Exports of models with derived columns, each run in its tool."""

import json
import warnings
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpugbdt import GBDTRegressor, export
from tests.export.cases import columns, raw_scores
from tests.features.cases import SETTINGS, derived_names, fitted, new_shops, shops


def in_onnx(model, matrix, folder):
    session = pytest.importorskip("onnxruntime").InferenceSession(export.to_onnx(model).SerializeToString())
    return session.run(["raw"], {"X": matrix})[0]


def in_treelite(model, matrix, folder):
    return pytest.importorskip("treelite").gtil.predict(export.to_treelite(model, raw=True), matrix)


def in_xgboost(model, matrix, folder):
    export.to_xgboost(model, folder / "model.json", raw=True)
    booster = pytest.importorskip("xgboost").Booster(model_file=folder / "model.json")
    assert booster.feature_names == (export.encoded_names(model) if model.model_.schema.names else None)
    scores = columns(booster.inplace_predict(matrix))
    assert_array_equal(columns(booster.inplace_predict(matrix[:1])), scores[:1])
    return scores


every_tool = pytest.mark.parametrize("run", [in_onnx, in_treelite, in_xgboost])


def assert_agrees(run, model, X, folder):
    scores = columns(run(model, export.encode(model, X), folder))
    assert_allclose(scores, raw_scores(model, X), rtol=0, atol=1e-5 if run is in_xgboost else 1e-12)


@every_tool
@pytest.mark.parametrize("task", ["regression", "classes"])
def test_calendar_parts_and_pairs_follow_the_users_columns(run, task, tmp_path):
    model, X = fitted(task), new_shops()
    names = export.encoded_names(model)
    assert names[:5] == list(X)
    assert set(names[5:]) == {name for name in derived_names(model) if "&" in name or "when" in name}
    assert_array_equal(
        export.encode(model, X)[:, names.index("when (day of week)")], X["when"].dt.day_of_week + 1
    )
    if run is in_onnx:
        assert_agrees(run, model, X, tmp_path)
        with pytest.raises(Exception, match="invalid dimensions"):
            run(model, export.encode(model, X)[:, :5], tmp_path)
    else:
        with pytest.warns(UserWarning, match=f"takes {len(names)} columns: your 5, and then 'when"):
            assert_agrees(run, model, X, tmp_path)


@every_tool
def test_ranks_and_statistics_of_one_category_need_no_columns(run, tmp_path):
    model, X = fitted(dropped=("when",), kinds=("statistics",)), new_shops().drop(columns="when")
    assert derived_names(model) and export.encoded_names(model) == list(X)
    with warnings.catch_warnings(action="error"):
        assert_agrees(run, model, X, tmp_path)


@every_tool
@pytest.mark.parametrize("threshold", [-1e9, 1e9])
def test_a_threshold_that_parts_no_levels(run, threshold, tmp_path):
    """Training rows see numbers that differ a little from the model's, so a split can lie beyond them all."""
    X, y = shops()
    model = GBDTRegressor(**SETTINGS).fit(X[["city"]], y)
    forest = model.model_.forest
    is_moved = (forest.feature > 0) & (np.arange(len(forest.left)) % 2 == 0)
    moved = replace(forest, threshold=np.where(is_moved, threshold, forest.threshold))
    model.model_ = replace(model.model_, forest=moved)
    assert is_moved.any()
    assert_agrees(run, model, new_shops()[["city"]], tmp_path)


@every_tool
def test_a_number_that_is_no_level_gets_the_statistic_of_a_gap(run, tmp_path):
    codes = np.resize(np.append(np.arange(30) * 2 + 2, np.nan), 600)
    model = GBDTRegressor(**SETTINGS, categorical_features=[0]).fit(
        codes[:, None], np.nan_to_num(np.sin(codes), nan=3)
    )
    rows = np.array([np.nan, -2, -1, *range(64), 10**6])[:, None]
    assert derived_names(model)
    assert_allclose(columns(run(model, rows, tmp_path)), raw_scores(model, rows), atol=1e-5)


def test_onnx_holds_the_statistics_of_many_levels_once():
    pytest.importorskip("onnx")
    codes = np.arange(30_000) % 5000
    settings = SETTINGS | {"n_estimators": 30, "learning_rate": 0.05}
    model = GBDTRegressor(**settings, categorical_features=[0]).fit(codes[:, None], np.sin(codes))
    assert export.to_onnx(model).ByteSize() < 400_000


def test_onnx_metadata_is_enough_to_work_out_a_pair():
    pytest.importorskip("onnx")
    model, X = fitted(), new_shops()
    features = json.loads(export.to_onnx(model).metadata_props[0].value)
    assert [feature["name"] for feature in features] == export.encoded_names(model)
    pair, expected = features[-1]["derived"], []
    keys = np.cumsum(pair["pairs"]["steps"]).tolist()
    for row in X.itertuples(index=False):
        key = 0
        for source in pair["sources"]:
            levels = features[source]["levels"]
            key = key * 65_536 + (levels.index(row[source]) + 1 if row[source] in levels else 0)
        expected.append(pair["numbers"][keys.index(key) if key in keys else -1])
    assert_array_equal(export.encode(model, X)[:, -1], expected)


@pytest.mark.parametrize("has_background", [False, True])
def test_shaps_explainer_takes_calendar_parts(has_background):
    pytest.importorskip("shap")
    model, X = fitted(dropped=("city", "size", "brand")), new_shops()[["price", "when"]][:40]
    matrix = export.encode(model, X)
    with pytest.warns(UserWarning, match="export.encode"):
        explainer = export.to_shap(model, data=matrix if has_background else None)
    explanation = explainer(matrix)
    assert explanation.feature_names == export.encoded_names(model)
    assert_allclose(explanation.values.sum(axis=1) + explanation.base_values, model.predict(X), atol=1e-5)
    if not has_background:
        assert_allclose(model.shap_values(X)[:, 1], explanation.values[:, 1:].sum(axis=1), atol=1e-12)


def test_an_explanation_has_the_users_columns():
    pytest.importorskip("shap")
    model, X = fitted(), new_shops()
    explanation = export.to_explanation(model, X)
    assert explanation.feature_names == list(X) and explanation.data.shape == explanation.values.shape
    assert_allclose(explanation.values.sum(axis=1) + explanation.base_values, model.predict(X))
