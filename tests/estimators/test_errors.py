"""Bad input gets an error that names its cause, before any work starts."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError

from gpugbdt import GBDTClassifier, GBDTRegressor
from gpugbdt.boosting.booster import Booster

X = np.random.default_rng(0).normal(size=(20, 3))
Y = X[:, 0].copy()
ONES = np.ones(20)
SMALL = {"n_estimators": 2, "max_depth": 2, "device": "cpu"}

BAD_PARAMETERS = {
    "loss": ["hinge", 3],
    "n_estimators": [0, 2.5, True, "10"],
    "learning_rate": [0, -0.1, np.nan, np.inf],
    "base_score": [np.nan, "mean"],
    "max_depth": [0, -1, 3.0],
    "max_leaf_nodes": [1],
    "min_samples_split": [1],
    "min_samples_leaf": [0],
    "max_bin": [1, 65_536, None],
    "reg_lambda": [-1],
    "reg_alpha": [-1],
    "gamma": [-1, np.nan],
    "min_child_weight": [-1],
    "max_delta_step": [-1],
    "subsample": [0, 1.1],
    "sampling_method": ["goss", 1],
    "colsample_bytree": [0, 2],
    "max_features": [0, 1.5, "all", 4],
    "random_state": [-1, 2**32, 0.5],
    "monotone_constraints": [[1, 0], [2, 0, 0], {3: 1}, {"age": 1}, "110"],
    "interaction_constraints": [[0, 1], [[0, 3]], [["age"]]],
    "device": ["gpu", "cuda:", "cuda:-1", 0],
    "kernels": ["fast"],
    "n_jobs": [0, 1.5],
}


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr(Booster, "__init__", lambda *_, **__: pytest.fail("training started"))


def with_cell(values, cell):
    return np.r_[values[:7], cell, values[8:]]


@pytest.mark.parametrize("name", BAD_PARAMETERS)
def test_bad_parameters(name, no_training):
    for value in BAD_PARAMETERS[name]:
        with pytest.raises(ValueError, match=name):
            GBDTRegressor(**SMALL | {name: value}).fit(X, Y)


@pytest.mark.parametrize("name", ["num_leaves", "eta", "max_iter"])
def test_other_libraries_names_are_unknown(name):
    with pytest.raises(TypeError, match=name):
        GBDTRegressor(**{name: 1})


@pytest.mark.parametrize(
    ("table", "y", "weights", "message"),
    [
        (X[:, 0], Y, None, r"\(20,\)"),
        (X[:, :, None], Y, None, r"\(20, 3, 1\)"),
        (X[:, :0], Y, None, r"\(20, 0\)"),
        (X[:0], Y[:0], None, r"\b0\b"),
        (X + 1j, Y, None, "(?i)complex"),
        (X, None, None, "y is None"),
        (X, Y[:19], None, "y has 19 .* 20 rows"),
        (X, with_cell(Y, np.nan), None, "y must be finite.* row 7 is nan"),
        (X, with_cell(Y, -np.inf), None, "y must be finite.* row 7 is -inf"),
        (X, ["tall"] * 20, None, "y must hold numbers"),
        (X, Y, ONES[:19], "sample_weight has 19 .* 20 rows"),
        (X, Y, np.ones((20, 2)), r"sample_weight .*\(20, 2\)"),
        (X, Y, with_cell(ONES, np.nan), "sample_weight .* row 7 is nan"),
        (X, Y, with_cell(ONES, np.inf), "sample_weight .* row 7 is inf"),
        (X, Y, with_cell(ONES, -1), "sample_weight .* row 7 is -1"),
        (X, Y, 0 * ONES, "sample_weight is zero for every row"),
        (X, with_cell(Y, np.nan), np.r_[0, 0, ONES[2:]], "row 7 is nan"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_data(table, y, weights, message, no_training):
    with pytest.raises(ValueError, match=message):
        GBDTRegressor(**SMALL).fit(table, y, sample_weight=weights)


@pytest.mark.parametrize(
    ("y", "parameters", "message"),
    [
        (ONES, {}, "class"),
        (Y, {}, "continuous"),
        (with_cell(Y > 0, np.nan), {}, "row 7"),
        (Y > 0, {"base_score": 1.0}, "base_score"),
    ],
)
def test_bad_classes(y, parameters, message, no_training):
    with pytest.raises(ValueError, match=message):
        GBDTClassifier(**SMALL | parameters).fit(X, y)


def test_bad_calls_to_a_model():
    with pytest.raises(NotFittedError):
        GBDTRegressor().predict(X)
    model = GBDTRegressor(**SMALL).fit(X, Y)
    for method in (model.predict, model.apply):
        with pytest.raises(ValueError, match=r"2 features.* 3"):
            method(X[:, :2])
    for rounds in (0, 3, 1.5):
        with pytest.raises(ValueError, match="rounds"):
            model.predict(X, rounds=rounds)
    with pytest.raises(ValueError, match="tree must be"):
        model.rules(2)


def test_a_failed_fit_leaves_the_earlier_model():
    model = GBDTRegressor(**SMALL).fit(X, Y)
    expected = model.predict(X)
    with pytest.raises(ValueError, match="row 7"):
        model.fit(X[:, :2], with_cell(Y, np.nan))
    assert_array_equal(model.predict(X), expected)
