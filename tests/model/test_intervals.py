"""Prediction intervals cover what they promise, and belong to the trees that they were measured for."""

import json
import pickle

import numpy as np
import pytest

import gpugbdt
from gpugbdt import Dataset, GBDTRegressor, ModelFileError
from gpugbdt.runs import target_tails
from tests.losses.cases import SMALL
from tests.models import assert_same_model

RANDOM = np.random.default_rng(0)
X = RANDOM.random((8000, 3))
MEANS = np.exp(2 * X[:, 0] + X[:, 1])
Y = MEANS * RANDOM.gamma(8, 1 / 8, len(X))
SEEN, NEW = slice(2000), slice(2000, None)
FOLDS = SMALL | {"n_estimators": 10, "cv": 3}


def is_covered(model, y=Y, coverage=0.9, **options):
    ends = model.predict_interval(X[NEW], coverage, **options)
    return (ends[..., 0] <= y[NEW]) & (y[NEW] <= ends[..., 1])


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"loss": "normal", "max_depth": 3},
        {"effort": "high", "cv": 2, "n_estimators": 30},
        {"effort": "high", "cv": 2, "n_estimators": 30, "loss": "normal"},
        {"early_stopping_rounds": 5, "validation_fraction": 0.4},
        FOLDS | {"loss": "quantile", "quantile": 0.8},
        FOLDS | {"loss": lambda y, raw: (raw - y, 1.0)},
    ],
    ids=["default", "normal", "blend", "normal blend", "early stopping", "quantile", "own loss"],
)
def test_new_rows_are_covered_as_promised(parameters):
    model = GBDTRegressor(**{"device": "cpu"} | parameters).fit(X[SEEN], Y[SEEN])
    for coverage in (0.55, 0.9, 0.983):
        assert is_covered(model, Y, coverage).mean() == pytest.approx(
            coverage, abs=0.08 * np.sqrt(1 - coverage)
        )


@pytest.mark.parametrize(
    ("loss", "y"),
    [
        ("normal", Y),
        ("gamma", Y),
        ("poisson", RANDOM.poisson(MEANS)),
        ("log_loss", RANDOM.binomial(90, MEANS / 50) / 90),
    ],
)
def test_the_width_follows_the_row_and_keeps_to_the_domain(loss, y):
    model = GBDTRegressor(loss=loss, **FOLDS).fit(X[SEEN], y[SEEN])
    covered, is_low = is_covered(model, y), MEANS[NEW] < 4
    np.testing.assert_allclose([covered[is_low].mean(), covered[~is_low].mean()], 0.9, atol=0.04)
    assert (model.predict_interval(X, 0.999).min() >= 0) or loss == "normal"


@pytest.mark.parametrize("loss", ["squared_error", "normal"])
def test_one_huge_target_leaves_the_other_rows_covered_closely(loss):
    y = np.r_[1e7, Y[1:]]
    model = GBDTRegressor(loss=loss, device="cpu").fit(X[SEEN], y[SEEN])
    assert is_covered(model).mean() == pytest.approx(0.9, abs=0.05)
    assert np.median(np.diff(model.predict_interval(X))) < 15
    assert_same_model(model, GBDTRegressor(**model.parameters_).fit(X[SEEN], y[SEEN]))


def test_the_margin_is_the_conformal_one():
    y = np.r_[0.0, 0.0, np.arange(1.0, 10)]
    model = GBDTRegressor(**SMALL, cv=[([0, 1], np.arange(2, 11))]).fit(np.zeros((11, 1)), y)
    widths = [np.diff(model.predict_interval([[0]], coverage)).item() for coverage in (0.48, 0.52, 0.9)]
    assert widths == pytest.approx([10, 12, 18])
    with pytest.raises(ValueError, match=r"more held-out rows.*0\.9 at most"):
        model.predict_interval([[0]], 0.95)


def test_weights_and_offsets_count_in_a_sample_of_the_rows(monkeypatch):
    monkeypatch.setattr(target_tails, "MAX_STUDIED_ROWS", 400)
    weights, y = np.where(X[:, 2] > 0.7, 1, 1e-3), 100 * X[:, 1] + (Y - MEANS) * X[:, 2] ** 3
    model = GBDTRegressor(**FOLDS).fit(X[SEEN], y[SEEN], weights[SEEN], offset=100 * X[SEEN, 1])
    covered = is_covered(model, y, offset=100 * X[NEW, 1])
    assert np.average(covered, weights=weights[NEW]) == pytest.approx(0.9, abs=0.04)


def test_each_target_has_margins_from_where_it_was_measured():
    y = np.c_[Y, 100 * Y]
    given = np.where(np.c_[X[:, 2] < 0.3, X[:, 2] > 0.7], np.nan, y)
    model = GBDTRegressor(**FOLDS).fit(X[SEEN], given[SEEN])
    np.testing.assert_allclose(is_covered(model, y).mean(axis=0), [0.9, 0.9], atol=0.03)


def test_the_eval_set_that_stops_a_fit_calibrates_it():
    model = GBDTRegressor(**SMALL, early_stopping_rounds=2)
    model.fit(X[SEEN], Y[SEEN], eval_set=[Dataset(X[SEEN], Y[SEEN]), Dataset(X[NEW], Y[NEW])])
    assert is_covered(model).mean() == pytest.approx(0.9, abs=0.001)


def test_intervals_are_the_same_on_every_backend_and_after_saving(backend, tmp_path):
    expected, model = (
        GBDTRegressor(loss="gamma", **FOLDS | own).fit(X[:200], Y[:200]) for own in ({}, backend)
    )
    model.save(tmp_path / "model.json")
    for own in (model, gpugbdt.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(own.predict_interval(X[:99]), expected.predict_interval(X[:99]))


@pytest.mark.parametrize(
    "margins", [3, [{}], [{"coverages": [0, 0.5], "sizes": [0, -1]}], [{"coverages": [0], "sizes": []}]]
)
def test_damaged_margins_are_refused(tmp_path, margins):
    path = tmp_path / "model.json"
    GBDTRegressor(**FOLDS).fit(X[:50], Y[:50]).save(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"margins": margins}))
    with pytest.raises(ModelFileError, match="coverages"):
        gpugbdt.load(path)


def test_a_model_without_margins_of_its_own_says_how_to_get_them():
    def fitted(**parameters):
        return GBDTRegressor(**FOLDS | parameters).fit(X[:50], Y[:50])

    longer = fitted().set_params(warm_start=True, n_estimators=12).fit(X[:50], Y[:50])
    for model in (fitted(cv=None), fitted(callbacks=[lambda progress: True]), longer):
        with pytest.raises(ValueError, match="with cv=5 or with early_stopping_rounds"):
            model.predict_interval(X)
    with pytest.raises(ValueError, match="columns of predict"):
        fitted(loss="quantile", quantile=[0.1, 0.9]).predict_interval(X)
    with pytest.raises(ValueError, match="coverage must be a number above 0 and below 1, not 90"):
        fitted().predict_interval(X, 90)
