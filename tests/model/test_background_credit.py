"""Interventional SHAP values, against their definition and against shap, and the reasons that they give."""

from itertools import product
from math import comb

import array_api_strict
import numpy as np
import pytest

from gpugbdt import GBDTClassifier, GBDTRegressor, export
from gpugbdt.backends.reference.background_shap import background_shap
from gpugbdt.backends.selection import select_backend
from tests.features import cases
from tests.forests import draw_forest, draw_rows

pandas = pytest.importorskip("pandas")

X, Y = cases.shops(400)
ROWS, BACKGROUND = cases.new_shops()[:5], X[:70]
SETTINGS = cases.SETTINGS | {"n_estimators": 4, "derived_features": ["calendar", "statistics"]}
CLASSES = np.digitize(Y, np.quantile(Y, [0.3, 0.6]))


def by_definition(model):
    """From the mean raw score of every mix of a row's columns and the background's."""
    n, means = X.shape[1], {}
    own = ROWS.loc[ROWS.index.repeat(len(BACKGROUND))].reset_index(drop=True)
    others = pandas.concat([BACKGROUND] * len(ROWS), ignore_index=True)
    for known in product((0, 1), repeat=n):
        mixed = others.assign(
            **{name: own[name] for name, is_known in zip(X, known, strict=True) if is_known}
        )
        means[known] = model.predict(mixed, raw=True).reshape(len(ROWS), len(BACKGROUND), -1).mean(axis=1)
    values = [
        sum(
            (means[(*known[:f], 1, *known[f + 1 :])] - means[known]) / (n * comb(n - 1, sum(known)))
            for known in means
            if not known[f]
        )
        for f in range(n)
    ]
    return np.stack([*values, means[(0,) * n]], axis=1)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (GBDTRegressor(**SETTINGS | {"max_depth": 7}), Y),
        (GBDTRegressor(**SETTINGS, gamma=1e12), Y),
        (GBDTClassifier(**SETTINGS, multi_strategy="one_output_per_tree"), CLASSES),
        (GBDTClassifier(**SETTINGS, multi_strategy="multi_output_tree"), CLASSES),
    ],
)
def test_values_are_exact_with_gaps_categories_and_dates(model, y, backends, monkeypatch):
    expected = by_definition(model.set_params(device="cpu", kernels="tuned").fit(X, y))
    monkeypatch.setattr("gpugbdt.estimators.fitted.MIN_GPU_ROWS", 1)
    for backend in backends:
        model._saved_device = backend["device"]
        values = model.set_params(**backend).shap_values(ROWS, background=BACKGROUND)
        np.testing.assert_allclose(np.atleast_3d(values), expected, atol=1e-12)


def test_values_add_up_with_pairs_and_do_not_depend_on_the_other_rows():
    model, rows = cases.fitted(), cases.new_shops()
    values = model.shap_values(rows, background=BACKGROUND)
    np.testing.assert_allclose(values.sum(axis=1), model.predict(rows, raw=True), atol=1e-12)
    assert np.array_equal(model.shap_values(rows[7:8], background=BACKGROUND), values[7:8])
    with pytest.raises(ValueError, match="background has no rows"):
        model.shap_values(rows, background=BACKGROUND[:0])
    with pytest.raises(ValueError, match="background must be a table like X"):
        model.shap_values(rows, background=100)


def test_values_are_shap_s():
    pytest.importorskip("shap")
    numbers = np.random.default_rng(0).normal(size=(300, 6))
    model = GBDTRegressor(**SETTINGS).fit(numbers, numbers[:, :3].prod(axis=1) + numbers[:, 3])
    expected = export.to_shap(model, data=numbers[:50]).shap_values(numbers[50:90])
    np.testing.assert_allclose(
        model.shap_values(numbers[50:90], background=numbers[:50])[:, :-1], expected, atol=1e-6
    )


@pytest.mark.parametrize(("depth", "n_features", "chain"), [(7, 4, False), (80, 200, True)])
def test_the_kernel_agrees_with_strict_array_code_in_chunks(depth, n_features, chain, monkeypatch):
    monkeypatch.setattr("gpugbdt.backends.reference.background_shap.CHUNK_CELLS", 2**15)
    forest = draw_forest(0, n_features, depth, n_trees=2, categorical=(1,), chain=chain)
    rows, others = (draw_rows(seed, n, n_features, (1,)) for seed, n in ((1, 20), (2, 130)))
    strict = [array_api_strict.asarray(own, device=cases.STRICT_DEVICE) for own in (rows, others)]
    expected = background_shap(forest, np.arange(n_features), *strict).to_device(array_api_strict.Device())
    values = select_backend("cpu", "tuned", 2).background_shap(forest, np.arange(n_features), rows, others)
    np.testing.assert_allclose(values, np.asarray(expected), atol=1e-12)


def test_top_reasons_are_the_largest_values_of_one_sign():
    rows = pandas.DataFrame(list(product([0.0, 1.0], ["no", "yes"], [0.0, np.nan])), columns=["a", "b", "c"])
    y = rows["a"] + 4 * (rows["b"] == "yes") - 2 * rows["c"].isna()
    exact = {"learning_rate": 1, "reg_lambda": 0, "min_child_weight": 0, "category_smoothing": 0}
    model = GBDTRegressor(n_estimators=1, derived_features=False, **exact).fit(rows, y)
    reasons = pandas.DataFrame(model.top_reasons(rows[[False] * 5 + [True] * 3], 2, background=rows[:1]))
    assert reasons.round(9).to_numpy().tolist() == [
        [0, 1, "a", 1.0, 1.0],
        *([row, *reason] for row in (1, 2) for reason in ([1, "b", "yes", 4.0], [2, "a", 1.0, 1.0])),
    ]
    lowering = model.top_reasons(rows[7:], lowering=True, background=rows[:1])
    assert (lowering["feature"].tolist(), lowering["shap_value"].round(9).tolist()) == (["c"], [-2.0])
    assert np.isnan(lowering["value"][0])
    assert len(model.top_reasons(rows[:1], background=rows[:1])["row"]) == 0
    with pytest.raises(ValueError, match="positive integer"):
        model.top_reasons(rows, 0)
