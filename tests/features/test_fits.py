"""Whole fits with derived columns: constraints, and one model by every way."""

import array_api_strict
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

from gpugbdt import Dataset, GBDTRegressor
from gpugbdt.arrays import to_host
from gpugbdt.features import table as derived_table
from gpugbdt.structures import table
from tests.features.cases import SETTINGS, SIZES, STRICT_DEVICE, derived_names, fitted, new_shops, shops
from tests.models import assert_same_model
from tests.workers.test_fits import assert_one_model

SHORT = SETTINGS | {"n_estimators": 3, "max_depth": 3}


def coded_shops():
    """As an array whose columns 1 and 2 are categories, with many zeros and some gaps."""
    X, y = shops(400)
    cities = pd.factorize(X["city"])[0]
    return np.c_[X["price"].clip(lower=0), np.where(cities < 0, np.nan, cities), X["brand"]], y


def test_trees_split_every_kind_of_derived_column():
    expected = {"when (day of week)", "size (rank)", "city (statistic of target)"}
    assert derived_names(fitted()) >= expected | {"city & brand (statistic of target)"}


def test_derived_features_false_derives_nothing():
    X, y = shops()
    model = GBDTRegressor(**SETTINGS | {"derived_features": False}).fit(X, y)
    assert model.model_.derived == () and not derived_names(model)
    unordered = X.assign(size=X["size"].cat.as_unordered())
    assert_same_model(model, GBDTRegressor(**SETTINGS | {"derived_features": []}).fit(unordered, y))


def test_an_ordered_category_is_only_cut_in_its_order():
    X, _ = shops()
    model = GBDTRegressor(**SETTINGS).fit(X[["size"]], X["size"].cat.codes % 2)
    cuts = [levels for levels in model.trees_table()["left_levels"] if levels is not None]
    assert cuts and all(set(levels) == set(SIZES[: len(levels)]) for levels in cuts)


@pytest.mark.parametrize("direction", [1, -1])
def test_monotone_constraints_hold_for_an_ordered_category_and_for_a_time(direction):
    X, y = shops()
    y = direction * (y - 3 * (X["size"] == "large"))
    model = GBDTRegressor(**SETTINGS, monotone_constraints={"size": direction, "when": 1}).fit(X, y)
    rows = new_shops()
    by_size = direction * np.array([model.predict(rows.assign(size=size)) for size in SIZES])
    assert (np.diff(by_size, axis=0) >= 0).all() and (by_size[-1] - by_size[0]).mean() > 2
    days = pd.date_range("2023-03-01", periods=20, tz="UTC")
    assert (np.diff([model.predict(rows.assign(when=day)) for day in days], axis=0) >= 0).all()


def test_interaction_constraints_hold_through_derived_columns():
    X, y = shops()
    model = GBDTRegressor(**SETTINGS, interaction_constraints=[["city", "when"], ["brand", "size"]]).fit(X, y)
    assert {"when (day of week)", "city (statistic of target)"} <= derived_names(model)
    effects = np.abs(model.shap_interactions(new_shops())).max(axis=0)[:-1, :-1]
    sets = np.array([0, 1, 1, 2, 2])
    assert_array_equal(effects > 1e-12, sets[:, None] == sets)


def test_every_backend_gives_one_model_and_one_prediction(backend):
    X, y = shops(300)
    expected, model = (
        GBDTRegressor(**SHORT | own).fit(X, y, eval_set=[(X[:50], y[:50])]) for own in ({}, backend)
    )
    assert_same_model(expected, model)
    assert model.model_.derived == expected.model_.derived and model.evals_result_ == expected.evals_result_
    assert_array_equal(model.predict(new_shops()), expected.predict(new_shops()))


@pytest.mark.parametrize("form", ["sparse", "strict", "float32"])
def test_every_form_of_an_array_gives_one_model_and_one_prediction(form, monkeypatch):
    X, y = coded_shops()
    X, settings = X.astype(np.float32).astype(np.float64), SHORT | {"categorical_features": [1, 2]}
    expected = GBDTRegressor(**settings).fit(X, y)
    assert any("&" in name for name in derived_names(expected))
    monkeypatch.setattr(table, "BLOCK_CELLS", 700)
    if form == "strict":
        rows, settings = (
            array_api_strict.asarray(X, device=STRICT_DEVICE),
            settings | {"kernels": "reference"},
        )
    else:
        rows = scipy.sparse.csr_array(X) if form == "sparse" else X.astype(np.float32)
    model = GBDTRegressor(**settings).fit(rows, y)
    assert_same_model(expected, model)
    assert_array_equal(to_host(model.predict(rows)), expected.predict(X))
    np.testing.assert_allclose(
        model.shap_interactions(rows[:9, :]), expected.shap_interactions(X[:9]), atol=1e-12
    )


def test_batches_small_blocks_and_threads_give_the_same_model(monkeypatch):
    X, y = shops()
    expected = fitted()
    monkeypatch.setattr(derived_table, "HOST_BLOCK_CELLS", 3000)
    monkeypatch.setattr(derived_table, "THREAD_CELLS", 200)
    batches = [(X[first : first + 400], y[first : first + 400]) for first in range(0, len(y), 400)]
    model = GBDTRegressor(**SETTINGS | {"n_jobs": 2}).fit(Dataset(lambda: batches))
    assert_same_model(expected, model)


def test_workers_give_the_single_machine_model(backend):
    X, y = shops(300)
    weights = np.where(np.arange(300) < 40, 0.0, np.linspace(0.1, 9, 300))
    assert_one_model(GBDTRegressor(**SHORT | backend), Dataset(X, y, sample_weight=weights), [Dataset(X, y)])


def test_every_way_to_predict_agrees():
    model, X = fitted(), new_shops()
    expected, nodes = model.predict(X), model.trees_table()
    assert_array_equal([model.predict(row)[0] for row in X[:30].to_dict("records")], expected[:30])
    assert_array_equal([model.predict(X[row : row + 1])[0] for row in range(30)], expected[:30])
    assert_array_equal(list(model.staged_predict(X))[-1], expected)
    leaves = nodes["value"][np.flatnonzero(nodes["node"] == 0) + model.apply(X)]
    np.testing.assert_allclose(model.model_.base_scores + leaves.sum(axis=1), expected)
    assert model.predict(X[:0]).shape == (0,)
