"""The exported objects, in the shap library."""

import numpy as np
import pytest

from gpugbdt import GBDTRegressor
from gpugbdt.export import to_explanation, to_shap
from tests.export import cases
from tests.export.cases import SETTINGS, columns, every_case, fitted, probes, raw_scores

shap = pytest.importorskip("shap")


@every_case
def test_its_explainer_agrees_with_ours(case):
    model = fitted(case, categorical=False)
    explainer, X = to_shap(model), probes(model)[::4]
    ours = model.shap_values(X)
    np.testing.assert_allclose(columns(explainer.model.predict(X)), raw_scores(model, X), rtol=0, atol=1e-12)
    np.testing.assert_allclose(explainer.shap_values(X), ours[:, :-1], rtol=0, atol=1e-12)
    np.testing.assert_allclose(explainer.shap_values(X[:1]), ours[:1, :-1], rtol=0, atol=1e-12)
    np.testing.assert_allclose(explainer.expected_value, ours[0, -1], rtol=0, atol=1e-12)
    pairs = model.shap_interactions(X)[:, :-1, :-1]
    np.testing.assert_allclose(explainer.shap_interaction_values(X), pairs, rtol=0, atol=1e-12)


def test_options_reach_the_explainer():
    model = fitted("log_loss", categorical=False)
    X = cases.table(30)[0]
    explanation = to_shap(model, data=X, model_output="probability")(X)
    totals = explanation.values.sum(axis=1) + explanation.base_values
    np.testing.assert_allclose(totals, model.predict_proba(X)[:, 1], atol=1e-6)


def test_categorical_splits_are_refused():
    with pytest.raises(ValueError, match=r"no categorical splits .* 'x3'\. Use to_explanation"):
        to_shap(fitted("squared_error"))


def test_an_explanation_is_drawn_by_shap():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    frame, y = cases.awkward_frame()
    frame.columns = ["text", "age", "signed", "small", "duration"]
    frame["text"] = frame["text"].cat.rename_categories({"年龄": "c", "$1 & $2": "d"})
    model = GBDTRegressor(**SETTINGS).fit(frame, y)
    explanation = to_explanation(model, frame.iloc[:, ::-1])
    np.testing.assert_allclose(explanation.values.sum(axis=1) + explanation.base_values, model.predict(frame))
    assert explanation.feature_names == list(frame)
    row = int(np.flatnonzero(frame["text"] == "c")[0])
    shap.plots.waterfall(explanation[row], show=False)
    assert any("c = text" in label.get_text() for label in pyplot.gcf().axes[0].get_yticklabels())
    pyplot.close("all")
    labels = shap.plots.beeswarm(explanation, show=False).get_yticklabels()
    assert {label.get_text() for label in labels} == set(frame)
    pyplot.close("all")


def test_an_explanation_names_its_classes():
    model, X = fitted("classes"), cases.table(9)[0]
    explanation = to_explanation(model, X)[:, :, "low"]
    scores = model.decision_function(X)[:, model.classes_.tolist().index("low")]
    np.testing.assert_allclose(explanation.values.sum(axis=1) + explanation.base_values, scores)


@pytest.mark.parametrize("values", [np.arange(60) / 10, 1.7e9 + np.arange(60)])
@pytest.mark.parametrize("is_masker", [False, True])
def test_a_background_leaves_thresholds_in_float64(values, is_masker):
    model = GBDTRegressor(**SETTINGS).fit(values.repeat(5)[:, None], np.sin(np.arange(60)).repeat(5))
    X = np.append(np.round(values + 0.05, 2), np.nan)[:, None]
    found = to_shap(model, data=shap.maskers.Independent(X[::3]) if is_masker else X[::3])(X)
    np.testing.assert_allclose(found.base_values, model.predict(X[::3]).mean(), atol=1e-6)
    np.testing.assert_allclose(found.base_values + found.values[:, 0], model.predict(X), atol=1e-6)
    np.testing.assert_array_equal(found.data, X)
