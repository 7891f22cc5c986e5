"""An offset inside X gives the model that `offset=` gives, and reaches scikit-learn's tools."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict

import gpugbdt
from gpugbdt import Dataset, GBDTClassifier, GBDTRanker, GBDTRegressor, GBDTSurvival, cross_validate
from gpugbdt.structures import table

RANDOM = np.random.default_rng(0)
PLAIN = pd.DataFrame(RANDOM.normal(size=(300, 4)), columns=list("abcd"))
OFFSET = RANDOM.normal(size=300) * (RANDOM.random(300) < 0.8)
X = PLAIN.assign(start=OFFSET)[["a", "start", "b", "c", "d"]]
# Twice the offset, so that a tree would gain by splitting its column.
Y = RANDOM.poisson(np.exp(PLAIN["a"] + 2 * OFFSET).clip(0, 20))
SMALL = {"n_estimators": 4, "max_depth": 3, "subsample": 1.0, "splitter": "best", "device": "cpu"}
POISSON = SMALL | {"loss": "poisson"}


@pytest.fixture(scope="module")
def model():
    return GBDTRegressor(**POISSON, offset_column="start").fit(X, Y)


@pytest.fixture(scope="module")
def expected():
    return GBDTRegressor(**POISSON).fit(PLAIN, Y, offset=OFFSET).predict(PLAIN, offset=OFFSET)


@pytest.mark.parametrize(
    ("estimator", "parameters", "y", "more"),
    [
        (GBDTRegressor, {"loss": "normal"}, Y, {}),
        (GBDTRegressor, {}, np.c_[Y, -Y], {}),
        (GBDTClassifier, {}, Y > 1, {}),
        (GBDTRanker, {}, Y.clip(0, 4), {"qid": np.arange(300) // 10}),
        (GBDTSurvival, {}, np.c_[1 / (Y + 1), np.arange(300) % 3 > 0], {}),
    ],
)
def test_every_estimator(estimator, parameters, y, more):
    weights = 1.0 * (np.arange(300) >= 20)
    inside = estimator(**SMALL, **parameters, offset_column="start")
    inside.fit(X, y, weights, **more, eval_set=[Dataset(X, y, **more)])
    beside, more_beside = estimator(**SMALL, **parameters), more | {"offset": OFFSET}
    beside.fit(PLAIN, y, weights, **more_beside, eval_set=[Dataset(PLAIN, y, **more_beside)])
    assert inside.evals_result_ == beside.evals_result_
    assert_array_equal(inside.predict(X, raw=True), beside.predict(PLAIN, raw=True, offset=OFFSET))
    assert_array_equal([*inside.staged_predict(X)], [*beside.staged_predict(PLAIN, offset=OFFSET)])
    assert inside.score(X, y, **more) == beside.score(PLAIN, y, **more_beside)


def test_every_backend(backend, expected):
    for rows in (X.to_numpy(), sparse.csr_array(X)):
        assert_array_equal(
            GBDTRegressor(**POISSON | backend, offset_column=1).fit(rows, Y).predict(rows), expected
        )


@pytest.mark.parametrize(
    "hold",
    [
        np.array,
        sparse.csr_array,
        pl.from_pandas,
        pa.Table.from_pandas,
        lambda frame: frame.astype({"start": object}),
        lambda frame: frame.to_dict("list"),
        lambda frame: frame.to_dict("records"),
    ],
)
def test_every_container_in_several_blocks(hold, expected, monkeypatch):
    monkeypatch.setattr(table, "BLOCK_CELLS", 400)
    rows = hold(X)
    model = GBDTRegressor(**POISSON, offset_column=1).fit(rows, Y)
    assert_array_equal(model.predict(rows), expected)
    assert model.predict(hold(X[:1])) == expected[0]


def test_batches_and_a_dataset_that_served_another_fit(expected):
    for rows in (Dataset(X, Y), Dataset(lambda: [(X[:100], Y[:100]), (X[100:], Y[100:])])):
        assert GBDTRegressor(**POISSON).fit(rows).feature_importances_[1] > 0
        assert_array_equal(GBDTRegressor(**POISSON, offset_column="start").fit(rows).predict(X), expected)


def test_a_blend_with_derived_columns_never_splits_it():
    rows = X.assign(kind=[f"k{n % 20}" for n in range(300)])
    model = GBDTRegressor(loss="poisson", effort="high", n_estimators=5, cv=2, offset_column="start").fit(
        rows, Y
    )
    assert_allclose(model.predict(rows), model.predict(rows.assign(start=0.0)) * np.exp(OFFSET))


def test_it_keeps_its_place_and_gets_no_credit(model):
    assert list(model.feature_names_in_) == list(X) and model.feature_importances_[1] == 0
    values = model.shap_values(X)
    assert not values[:, 1].any()
    assert_allclose(values.sum(axis=1) + OFFSET, model.predict(X, raw=True), atol=1e-12)


def test_one_row_of_an_array_is_checked_like_many():
    rows = np.random.default_rng(0).normal(size=(50, 3))
    model = GBDTRegressor(n_estimators=2, offset_column=1).fit(rows, rows.sum(axis=1))
    assert model.predict(rows[:1]) == model.predict(rows)[0] == model.predict(rows, offset=rows[:, 1])[0]
    for wrong in (np.nan, np.inf):
        with pytest.raises(ValueError, match="offset in column 'x1' must be finite"):
            model.predict(np.array([[0, wrong, 0]]))


def test_a_given_offset_replaces_it(model, expected):
    assert_allclose(model.predict(X.assign(start=np.nan), offset=0), expected / np.exp(OFFSET))


def test_scikit_learn_s_tools_and_our_folds(model):
    search = GridSearchCV(model, {"learning_rate": [1e-6, 0.3]}, scoring="neg_mean_poisson_deviance", cv=2)
    assert search.fit(X, Y).best_params_ == {"learning_rate": 0.3}
    beside = cross_validate(GBDTRegressor(**POISSON), PLAIN, Y, offset=OFFSET, cv=KFold(2)).predictions
    assert_array_equal(cross_val_predict(model, X, Y, cv=KFold(2)), beside)
    assert_array_equal(cross_validate(model, X, Y, cv=KFold(2)).predictions, beside)
    found = partial_dependence(model, X, ["start"], grid_resolution=3)
    assert_allclose(found["average"][0], model.predict(X, offset=0).mean() * np.exp(found["grid_values"][0]))
    assert permutation_importance(model, X, Y, n_repeats=1, random_state=0).importances_mean[1] > 0


def test_our_partial_dependence_reads_it(model):
    pytest.importorskip("matplotlib")
    from matplotlib.figure import Figure

    from gpugbdt import plot

    grid, means = plot.partial_dependence(model, X, "start", ax=Figure().subplots()).lines[0].get_data()
    assert_allclose(means, model.predict(X, offset=0).mean() * np.exp(grid))


def test_files_pickles_and_warm_starts(model, expected, tmp_path):
    model.save(path := tmp_path / "model.json")
    longer = GBDTRegressor(**POISSON | {"n_estimators": 6}, offset_column=1)
    longer.set_params(learning_rate=model.parameters_["learning_rate"]).fit(X, Y)
    for copy in (gpugbdt.load(path), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.predict(X), expected)
        copy.set_params(warm_start=True, n_estimators=6).fit(X, Y)
        assert_array_equal(copy.predict(X), longer.predict(X))
        for other in ("b", None):
            with pytest.raises(ValueError, match="cannot change offset_column"):
                copy.set_params(offset_column=other).fit(X, Y)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"offset_column": 5}))
    with pytest.raises(gpugbdt.ModelFileError, match="offset_column"):
        gpugbdt.load(path)


def test_errors_name_their_cause(model):
    fit = GBDTRegressor(**POISSON, offset_column="start").fit
    for call, message in [
        (lambda: fit(PLAIN, Y), "offset_column lists 'start'"),
        (lambda: fit(X, Y, offset=OFFSET), "given twice"),
        (lambda: fit(X.assign(start="long"), Y), "offset_column must hold plain numbers"),
        (lambda: fit(X.assign(start=-np.inf), Y), "column 'start' must be finite.* row 0 is -inf"),
        (lambda: model.predict(X.assign(start=np.nan)), "column 'start' must be finite"),
        (lambda: model.predict(PLAIN), "lacks columns.*'start'"),
        (lambda: GBDTClassifier(offset_column="start").fit(X, Y % 3), "column for each class"),
        (lambda: GBDTRegressor(**SMALL).fit(X, Y, offset=0).predict(X), "fit with offset_column="),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
