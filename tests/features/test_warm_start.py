"""Going on from a model with derived columns, on the same rows and on rows with new levels."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpugbdt import GBDTRegressor, export, load
from tests.features.cases import SETTINGS, SIZES, derived_names, derived_values, shops
from tests.models import assert_same_model

WARM = SETTINGS | {"n_estimators": 10, "warm_start": True, "subsample": 0.5, "max_features": 0.6}


def narrow_shops(absent_size="medium", absent_cities=("city 1", "city 25"), absent_brand=5):
    X, y = shops(1500)
    is_kept = ~X["city"].isin(absent_cities) & (X["size"] != absent_size) & (X["brand"] != absent_brand)
    return X[is_kept], y[is_kept]


@pytest.mark.parametrize("is_saved", [False, True])
def test_ten_and_ten_rounds_equal_twenty(is_saved, tmp_path):
    X, y = shops()
    model = GBDTRegressor(**WARM).fit(X, y)
    if is_saved:
        model.save(tmp_path / "model.json")
        model = load(tmp_path / "model.json")
    model.set_params(n_estimators=20).fit(X, y)
    expected = GBDTRegressor(**WARM | {"n_estimators": 20}).fit(X, y)
    assert len(derived_names(expected)) > 5
    assert_same_model(expected, model)
    assert_array_equal(model.predict(X), expected.predict(X))


@pytest.mark.filterwarnings("ignore::gpugbdt.ColumnWarning")
def test_earlier_trees_predict_as_before_and_new_ones_learn_new_levels(tmp_path):
    X, y = shops(1500)
    model = GBDTRegressor(**WARM).fit(*narrow_shops())
    assert {"size (rank)", "city (statistic of target)"} < derived_names(model)
    assert any("&" in name for name in derived_names(model))
    first = model.predict(X)
    for rounds, rows in ((20, narrow_shops(None, ["city 25"], None)), (30, (X, y))):
        before, done = model.predict(X), model.n_estimators_
        model.set_params(n_estimators=rounds).fit(*rows)
        assert_array_equal(model.predict(X, rounds=done), before)
    is_new = ~X.index.isin(narrow_shops()[0].index)
    assert np.mean((model.predict(X) - y)[is_new] ** 2) < np.mean((first - y)[is_new] ** 2) / 3

    model.save(tmp_path / "model.json")
    for copy in (load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.predict(X), model.predict(X))
    assert_allclose(model.shap_values(X[:50]).sum(axis=1), model.predict(X[:50]))
    derived_values(export.encode(model, X.assign(brand=0))[:, :5], model.model_.derived)


@pytest.mark.parametrize("declared", [SIZES, SIZES[1:4]])
def test_an_ordered_category_keeps_its_order_with_a_new_level(declared):
    X, y = narrow_shops()
    model = GBDTRegressor(**WARM).fit(X[["size"]], y)
    sizes = pd.Categorical(np.resize(declared, 300), declared, ordered=True)
    model.set_params(n_estimators=20).fit(pd.DataFrame({"size": sizes}), 9.0 * (sizes == "medium"))
    nodes = model.trees_table()
    cuts = [set(levels) for levels in nodes["left_levels"][nodes["tree"] >= 10] if levels is not None]
    assert all(levels == set(SIZES[: len(levels)]) for levels in cuts)
    assert set(SIZES[:2]) in cuts and set(SIZES[:3]) in cuts


@pytest.mark.parametrize("declared", [None, SIZES[::-1], ["medium", "huge"]])
def test_a_new_level_without_a_place_in_the_order_is_refused(declared):
    X, y = narrow_shops()
    model = GBDTRegressor(**WARM).fit(X[["size"]], y)
    sizes = ["medium", "huge"] * 50
    rows = pd.DataFrame({"size": pd.Categorical(sizes, declared, ordered=True) if declared else sizes})
    with pytest.raises(ValueError, match="new levels such as medium in the order of 'size'"):
        model.set_params(n_estimators=20).fit(rows, np.arange(100))
    assert model.n_estimators_ == 10


def test_a_monotone_constraint_is_kept_with_a_new_level_or_refused():
    (X, y), (narrow, targets) = shops(), narrow_shops()
    settings, columns = WARM | {"monotone_constraints": {"size": 1}}, ["price", "size"]
    model = GBDTRegressor(**settings).fit(narrow[columns], targets)
    with pytest.raises(ValueError, match="monotone constraint on 'size': it has new levels"):
        model.set_params(n_estimators=20).fit(X[columns], y)

    # Trees that never split the column cannot break its constraint.
    model = GBDTRegressor(**settings | {"max_depth": 1, "max_features": 1.0}).fit(
        narrow[columns], narrow["price"]
    )
    assert not derived_names(model)
    model.set_params(n_estimators=30).fit(X[columns], y - 3 * (X["size"] == "medium"))
    steps = np.diff([model.predict(X[columns].assign(size=size)) for size in SIZES], axis=0)
    assert steps.min() >= 0 and steps.max() > 1


def test_times_that_were_empty_may_become_text():
    X, y = shops()
    model = GBDTRegressor(**WARM).fit(X.assign(when=X["when"].mask(np.ones(len(X), bool))), y)
    rows = X.assign(when=np.resize(["early", "late"], len(X)))
    model.set_params(n_estimators=12).fit(rows, y + 5 * (rows["when"] == "late"))
    assert model.importances()[2] > 0
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(rows), model.predict(rows))
