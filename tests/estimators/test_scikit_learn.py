import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from gpugbdt import GBDTClassifier, GBDTRanker, GBDTRegressor
from tests.models import assert_same_model

SMALL = {"n_estimators": 10, "learning_rate": 0.4, "max_depth": 3, "device": "cpu"}


@parametrize_with_checks([GBDTRegressor(**SMALL), GBDTClassifier(**SMALL)])
def test_the_checks_of_scikit_learn(estimator, check):
    check(estimator)


@pytest.fixture
def table():
    generator = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "size": generator.random(300),
            "colour": generator.choice(["red", "green", "blue"], 300),
            "noise": generator.random(300),
        }
    )
    return X, 2 * X["size"] + 3 * (X["colour"] == "green")


def test_a_grid_search_in_processes(table):
    search = GridSearchCV(
        make_pipeline(GBDTRegressor(**SMALL)), {"gbdtregressor__n_estimators": [1, 10]}, cv=2, n_jobs=2
    )
    search.fit(*table)
    assert search.best_params_ == {"gbdtregressor__n_estimators": 10} and search.best_score_ > 0.95
    assert_array_equal(search.feature_names_in_, ["size", "colour", "noise"])


def test_calibration(table):
    X, y = table
    labels = np.where(y > 1.5, "high", "low")
    assert CalibratedClassifierCV(GBDTClassifier(**SMALL), cv=2).fit(X, labels).score(X, labels) > 0.95


def test_partial_dependence_and_permutation_importance(table):
    X, y = table
    model = GBDTRegressor(**SMALL).fit(X, y)
    by_colour = partial_dependence(model, X, ["colour"], categorical_features=["colour"])
    assert_allclose(by_colour["average"][0], [1, 4, 1], atol=0.2)
    by_size = partial_dependence(model, X, ["size"], grid_resolution=4)
    assert_allclose(by_size["average"][0], 1 + 2 * by_size["grid_values"][0], atol=0.25)
    importances = permutation_importance(model, X, y, n_repeats=2, random_state=0).importances_mean
    assert importances[1] > importances[0] > 0.1 > importances[2]


def test_weights_offsets_and_eval_sets_are_routed(table):
    X, y = table[0][["size", "noise"]].to_numpy(), table[1].to_numpy()
    weights, offset, scaled = 1 + np.arange(300) % 3, X[:, 0] / 2, StandardScaler().fit_transform(X)
    with sklearn.config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        model = (
            GBDTRegressor(**SMALL)
            .set_fit_request(sample_weight=True, offset=True)
            .set_predict_request(offset=True)
        )
        predictions = (
            make_pipeline(scaler, model)
            .fit(X, y, sample_weight=weights, offset=offset)
            .predict(X, offset=offset)
        )
        watched = GBDTRegressor(**SMALL).set_fit_request(eval_set=True)
        make_pipeline(scaler, watched).fit(X, y, eval_set=[(scaled[:50], y[:50])])
    direct = GBDTRegressor(**SMALL).fit(scaled, y, sample_weight=weights, offset=offset)
    assert_array_equal(predictions, direct.predict(scaled, offset=offset))
    direct = GBDTRegressor(**SMALL).fit(scaled, y, eval_set=[(scaled[:50], y[:50])])
    assert watched.evals_result_ == direct.evals_result_ != {}


def test_queries_are_routed_and_split_with_their_rows(table):
    X, y, qid = table[0], table[1].round(), np.arange(300) // 10
    with sklearn.config_context(enable_metadata_routing=True):
        ranker = GBDTRanker(**SMALL).set_fit_request(qid=True).set_score_request(qid=True)
        found = cross_validate(
            ranker,
            X,
            y,
            cv=GroupKFold(2),
            params={"qid": qid, "groups": qid},
            return_estimator=True,
            return_indices=True,
        )
    rows = found["indices"]["train"][0]
    assert_same_model(
        found["estimator"][0], GBDTRanker(**SMALL).fit(X.iloc[rows], y.iloc[rows], qid=qid[rows])
    )
    assert found["test_score"].min() > 0.9
