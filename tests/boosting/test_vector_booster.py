"""Trees with a vector in each leaf."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from scipy.special import softmax
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import check_sample_weight_equivalence_on_dense_data

import gpugbdt
from gpugbdt import GBDTClassifier, GBDTRegressor
from gpugbdt.backends import vector_interface
from gpugbdt.structures.forest import Forest
from tests.models import EXACT, assert_same_model

VECTORS = {"multi_strategy": "multi_output_tree", "n_estimators": 3, "max_depth": 3, "device": "cpu"}

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(700, 4))
X[:, 3] = RANDOM.integers(9, size=len(X))
TARGETS = np.column_stack([X[:, 0] + X[:, 3] % 2, X[:, 1] * X[:, 0], np.sin(X[:, 2])])
CLASSES = np.argsort(np.argsort(TARGETS[:, 0])) * 39 // len(X)
WEIGHTS = RANDOM.choice([0.0, 0.3, 1.0, 7.0], len(X))
X[::7, 1] = np.nan


def own_loss(y, raw):
    return raw - y, np.ones_like(raw)


CASES = {
    "classes": (GBDTClassifier(categorical_features=[3], subsample=0.6), CLASSES),
    "best first": (GBDTClassifier(max_leaf_nodes=5, gamma=0.01, reg_alpha=0.1), CLASSES % 3),
    "targets": (GBDTRegressor(max_features=2), TARGETS),
    "poisson": (GBDTRegressor(loss="poisson"), np.abs(TARGETS)),
    "by gradient": (GBDTClassifier(subsample=0.5, sampling_method="gradient_based"), CLASSES),
    "huber": (GBDTRegressor(loss="huber", subsample=0.6), TARGETS),
    "quantiles": (GBDTRegressor(loss="quantile", quantile=[0.2, 0.8]), TARGETS[:, 0]),
    "own loss": (GBDTRegressor(loss=own_loss), TARGETS),
}


def fit(case, table=X, **settings):
    model, y = CASES[case]
    return (
        clone(model).set_params(**VECTORS | settings).fit(table, y, WEIGHTS, eval_set=[(table[:99], y[:99])])
    )


def leaf_vectors(model, tree=0):
    """Each row's leaf in a tree, and that leaf's vector."""
    leaves, nodes = model.apply(X)[:, tree], model.trees_table()
    return leaves, np.stack(nodes["value"][nodes["tree"] == tree])[leaves]


@pytest.mark.parametrize("case", CASES)
def test_every_backend_gives_the_same_bits(case, backends, precision):
    expected, *others = (fit(case, **backend) for backend in backends)
    for model in others:
        assert_same_model(expected, model)
        assert model.evals_result_ == expected.evals_result_
        for rows in (X, X[:1], sparse.csr_array(X)):
            np.testing.assert_array_equal(model.predict(rows, raw=True), expected.predict(rows, raw=True))


def test_the_reference_needs_only_the_array_api():
    strict = pytest.importorskip("array_api_strict")
    rows, y = (strict.asarray(own, device=strict.Device("device1")) for own in (X, TARGETS))
    model = GBDTRegressor(**VECTORS, loss="huber", kernels="reference")
    assert_same_model(clone(model).fit(X, TARGETS), model.fit(rows, y))


def test_threads_and_tiles_leave_no_trace():
    rows, y = np.tile(X, (30, 1)), np.tile(CLASSES, 30)
    alone, shared = (
        GBDTClassifier(**VECTORS | {"n_estimators": 11}, n_jobs=n_jobs).fit(rows, y) for n_jobs in (1, 3)
    )
    assert_same_model(alone, shared)
    np.testing.assert_array_equal(
        shared.decision_function(rows), np.tile(alone.decision_function(X), (30, 1))
    )


def test_a_leaf_takes_each_class_s_newton_step_over_all_its_rows():
    model = GBDTClassifier(**VECTORS | EXACT | {"reg_lambda": 2.0, "subsample": 0.5}).fit(X, CLASSES, WEIGHTS)
    probabilities = softmax(model.decision_function(X, rounds=1), axis=1)
    gradients = (probabilities - np.eye(39)[CLASSES]) * WEIGHTS[:, None]
    hessians = 2 * probabilities * (1 - probabilities) * WEIGHTS[:, None]
    leaves, vectors = leaf_vectors(model, tree=1)
    together = leaves[:, None] == leaves
    np.testing.assert_allclose(vectors, -(together @ gradients) / (together @ hessians + 2.0), atol=1e-9)


def test_a_leaf_of_absolute_error_takes_each_target_s_median():
    model = GBDTRegressor(**VECTORS | EXACT, loss="absolute_error").fit(X, TARGETS)
    leaves, _ = leaf_vectors(model)
    medians = [np.median(TARGETS[leaves == leaf], axis=0) for leaf in leaves]
    np.testing.assert_allclose(model.predict(X, rounds=1), medians, atol=1e-12)


def test_one_output_gives_the_ordinary_model():
    ordinary = GBDTClassifier(**VECTORS | {"multi_strategy": None}).fit(X, CLASSES > 9)
    assert_same_model(ordinary, GBDTClassifier(**VECTORS).fit(X, CLASSES > 9))


def test_predictions_stages_and_metrics_agree(backend, monkeypatch):
    monkeypatch.setattr(vector_interface, "MAX_LISTED_LEAVES", 1)
    model = fit("classes", **backend, n_estimators=11)
    total = model.model_.base_scores
    for tree, stage in enumerate(model.staged_decision_function(X)):
        total = total + leaf_vectors(model, tree)[1]
        np.testing.assert_array_equal(stage, total)
    np.testing.assert_array_equal(model.decision_function(X), total)
    expected = log_loss(CLASSES[:99], model.predict_proba(X[:99]), labels=model.classes_)
    assert model.evals_result_["validation_0"]["log_loss"][-1] == pytest.approx(expected)


def test_a_warm_start_goes_on_as_one_fit_would_and_keeps_the_strategy():
    model = fit("targets", warm_start=True, learning_rate=0.3)
    model.set_params(n_estimators=6, multi_strategy=None).fit(X, TARGETS, WEIGHTS)
    assert_same_model(fit("targets", n_estimators=6, learning_rate=0.3), model)
    with pytest.raises(ValueError, match="cannot change multi_strategy"):
        model.set_params(n_estimators=9, multi_strategy="one_output_per_tree").fit(X, TARGETS)


def test_monotone_constraints_are_refused():
    with pytest.raises(ValueError, match="monotone_constraints needs multi_strategy='one_output_per_tree'"):
        fit("targets", monotone_constraints=[1, 0, 0, 0])


def test_vectors_explain_as_a_tree_for_each_output_does(backend):
    model, scalar = (fit("targets", categorical_features=[3]).set_params(**backend) for _ in range(2))
    scalar.model_ = model.model_.with_scalar_leaves()
    assert scalar.apply(X).shape == (700, 9)
    np.testing.assert_array_equal(scalar.predict(X), model.predict(X))
    np.testing.assert_allclose(model.shap_values(X[:9]).sum(axis=1), model.predict(X[:9]), atol=1e-12)
    np.testing.assert_allclose(model.shap_interactions(X[:9]), scalar.shap_interactions(X[:9]), atol=1e-12)


def test_forests_of_both_kinds_join():
    model, scalar = fit("targets"), fit("targets", multi_strategy="one_output_per_tree")
    expected = model.predict(X) + scalar.predict(X) - scalar.model_.base_scores
    model.model_ = replace(model.model_, forest=Forest.join([model.model_.forest, scalar.model_.forest]))
    np.testing.assert_allclose(model.predict(X), expected, atol=1e-12)


def test_a_rule_ends_in_a_vector():
    model = GBDTRegressor(**VECTORS | EXACT).fit([[0], [1]], [[0, 10], [2, 4]])
    assert [rule.split(" then ")[1] for rule in model.rules()] == ["[-1, 3]", "[1, -3]"]


def test_files_and_pickles_keep_the_vectors(tmp_path):
    model, path = fit("classes"), tmp_path / "model.json"
    model.save(path)
    for copy in (gpugbdt.load(path), pickle.loads(pickle.dumps(model))):
        assert_same_model(model, copy)
        np.testing.assert_array_equal(copy.predict_proba(X), model.predict_proba(X))
    document = json.loads(path.read_text())
    values = document["trees"]["value"]
    for damaged, problem in ((values[1:], "a number for each node"), ([*values[1:], "inf"], "not finite")):
        path.write_text(json.dumps(document | {"trees": document["trees"] | {"value": damaged}}))
        with pytest.raises(gpugbdt.ModelFileError, match=problem):
            gpugbdt.load(path)


def test_outputs_that_cancel_along_a_direction_are_not_split_on_rounding_error(backend):
    for model, y in ((GBDTClassifier, CLASSES // 13), (GBDTRegressor, TARGETS[:, :1] + [0, 0.1])):
        trees = model(**VECTORS | backend | {"n_estimators": 12}).fit(X, y).trees_table()
        gains = trees["gain"][trees["gain"] > 0]
        assert len(gains)
        assert gains.min() > 1e-12


def test_a_weight_is_a_repeated_row_under_three_classes():
    model = GBDTClassifier(multi_strategy="multi_output_tree", device="cpu")
    check_sample_weight_equivalence_on_dense_data("vector leaves", model)
