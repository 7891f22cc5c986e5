"""A classifier of a matrix of labels."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn import metrics
from sklearn.model_selection import cross_val_predict
from sklearn.multiclass import OneVsRestClassifier

import gpugbdt
from gpugbdt import GBDTClassifier
from tests.models import EXACT, assert_same_model

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(300, 3))
Y = (X + RANDOM.normal(0, 0.5, X.shape) > [0, 0.5, 1]).astype(np.int8)
SETTINGS = EXACT | {"n_estimators": 4, "max_depth": 2, "reg_lambda": 1.0, "device": "cpu"}


def test_it_answers_as_one_classifier_for_each_label_does():
    model = GBDTClassifier(**SETTINGS).fit(X, Y)
    expected = OneVsRestClassifier(GBDTClassifier(**SETTINGS)).fit(X, Y)
    np.testing.assert_array_equal(model.classes_, expected.classes_)
    for method in ("predict", "predict_proba", "decision_function"):
        np.testing.assert_allclose(getattr(model, method)(X), getattr(expected, method)(X), atol=1e-12)
    assert model.score(X, Y) == expected.score(X, Y)
    np.testing.assert_array_equal(list(model.staged_predict(X))[-1], model.predict(X))
    assert cross_val_predict(model, X, Y, cv=2, method="predict_proba").shape == Y.shape


@pytest.mark.parametrize("convert", [sparse.csr_array, np.ndarray.tolist, lambda y: y == 1, np.float32])
def test_a_saved_model_predicts_labels_of_the_type_of_y(convert, tmp_path):
    y = convert(Y)
    GBDTClassifier(**SETTINGS).fit(X, y).save(tmp_path / "model.json")
    model = gpugbdt.load(tmp_path / "model.json")
    assert_same_model(GBDTClassifier(**SETTINGS).fit(X, Y), model)
    assert model.predict(X).dtype == getattr(y, "dtype", int)
    assert model.score(X, y) > 0.6


def test_metrics_are_scikit_learn_s_on_the_measured_cells(backend):
    is_measured = RANDOM.random(Y.shape) < 0.6
    y, names = np.where(is_measured, Y, np.nan), ["auc", "average_precision", "accuracy", "log_loss"]
    model = GBDTClassifier(**SETTINGS | backend, eval_metric=names).fit(X, y)
    found = {name: curve[-1] for name, curve in model.evals_result_["training"].items()}
    probabilities = model.predict_proba(X)
    assert found["log_loss"] == pytest.approx(metrics.log_loss(Y[is_measured], probabilities[is_measured]))
    for name, oracle in {
        "auc": metrics.roc_auc_score,
        "average_precision": metrics.average_precision_score,
    }.items():
        each = [oracle(Y[rows, n], probabilities[rows, n]) for n, rows in enumerate(is_measured.T)]
        assert found[name] == pytest.approx(np.mean(each))
    is_right = ((model.predict(X) == Y) | ~is_measured).all(axis=1)[is_measured.any(axis=1)]
    assert found["accuracy"] == pytest.approx(is_right.mean())
    assert model.score(X, y) == pytest.approx(is_right.mean())


def test_a_label_that_no_row_has_is_never_predicted():
    model = GBDTClassifier(device="cpu", max_depth=2).fit(X, Y * [1, 1, 0])
    assert model.predict_proba(X)[:, 2].max() < 1e-6
    assert model.score(X, Y * [1, 1, 0]) > 0.7


def test_an_own_loss_gets_a_column_for_each_label():
    model = GBDTClassifier(**SETTINGS, loss=lambda y, raw: (expit(raw) - y, expit(raw) * expit(-raw)))
    expected = GBDTClassifier(**SETTINGS).fit(X, Y).predict_proba(X)
    np.testing.assert_allclose(model.fit(X, Y).predict_proba(X), expected, atol=1e-8)


@pytest.mark.parametrize(
    ("settings", "y", "watched", "problem"),
    [
        ({}, Y * [1, 2, 1], None, r"must be 0 or 1 for each label.* row \d+, column 1 is 2"),
        ({}, np.where(Y, "yes", "no"), None, "must hold 0 or 1 for each label"),
        ({"class_weight": "balanced"}, Y, None, "class_weight needs one class for each row"),
        ({"loss": "adaboost"}, Y, None, "takes one label for each row"),
        ({}, Y, Y[:, 0], "has 1 column.* the training y has 3"),
        ({}, Y[:, 0], Y, "has 3 column.* the training y has 1"),
    ],
)
def test_refusals(settings, y, watched, problem):
    with pytest.raises(ValueError, match=problem):
        GBDTClassifier(**SETTINGS | settings).fit(X, y, eval_set=None if watched is None else [(X, watched)])
