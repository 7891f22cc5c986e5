"""Fits that another library, or a plain loop, must reproduce."""

import numpy as np
import pytest
from sklearn.ensemble import AdaBoostClassifier, GradientBoostingRegressor
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.class_weight import compute_sample_weight

from gpugbdt import GBDTClassifier, GBDTRanker, GBDTRegressor
from tests.losses.cases import case, wavy
from tests.models import EXACT


def blocky(seed=0):
    """Few distinct features keep leaves large, and real weights keep gains from tying."""
    X, y = wavy(800, seed)
    return np.round(X * 8), y, np.random.default_rng(seed).uniform(0.5, 2, 800)


@pytest.mark.parametrize(("loss", "level"), [("absolute_error", None), ("quantile", 0.8), ("huber", 0.7)])
def test_a_line_search_equals_scikit_learn(backend, loss, level):
    X, y, weights = blocky()
    shared = {"loss": loss, "n_estimators": 5, "max_depth": 2, "learning_rate": 0.5}
    # A start between the targets leaves no residual at 0, where the two take different subgradients.
    theirs = GradientBoostingRegressor(**shared, init="zero", alpha=level or 0.5, random_state=0).fit(
        X, y - 2, weights
    )
    ours = GBDTRegressor(**EXACT | shared | backend, quantile=level, base_score=0).fit(X, y - 2, weights)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-9)


@pytest.mark.parametrize(("depth", "rate"), [(1, 1.0), (2, 0.5)])
def test_adaboost_equals_scikit_learn(backend, depth, rate):
    X, y, weights = blocky()
    shared = {"n_estimators": 12, "learning_rate": rate}
    theirs = AdaBoostClassifier(DecisionTreeClassifier(max_depth=depth), random_state=0, **shared).fit(
        X, y > 2.2, weights
    )
    ours = GBDTClassifier(**EXACT | shared | backend, loss="adaboost", max_depth=depth).fit(
        X, y > 2.2, weights
    )
    votes = theirs.decision_function(X) * theirs.estimator_weights_.sum() / 2
    np.testing.assert_allclose(2 * ours.decision_function(X), votes, atol=1e-8)
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))


def test_adaboost_stays_finite_on_classes_that_it_separates():
    X = np.arange(20.0)[:, None]
    model = GBDTClassifier(loss="adaboost", n_estimators=100, learning_rate=1, device="cpu").fit(
        X, X[:, 0] > 6
    )
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], X[:, 0] > 6, atol=1e-12)


@pytest.mark.parametrize(
    ("loss", "objective"),
    [("poisson", "poisson"), ("gamma", "gamma"), ("tweedie", "tweedie"), ("exponential", None)],
)
def test_newton_steps_equal_lightgbm(loss, objective):
    lightgbm = pytest.importorskip("lightgbm")
    X, y, weights = blocky()
    offset = np.sin(np.arange(800.0))
    y, start = ((y > 2.2) * 1.0, 0.5) if objective is None else (y, 1.0)

    def exponential(raw, _):
        size = weights * np.exp((1 - 2 * y) * raw)
        return (1 - 2 * y) * size, size

    parameters = {"objective": objective or exponential, "poisson_max_delta_step": 1e-12, "max_depth": 2}
    parameters |= {"learning_rate": 0.3, "min_data_in_leaf": 1, "verbosity": -1, "num_threads": 1}
    theirs = lightgbm.train(parameters, lightgbm.Dataset(X, y, weight=weights, init_score=offset), 5)
    settings = EXACT | {"n_estimators": 5, "max_depth": 2, "learning_rate": 0.3, "device": "cpu"}
    ours = (GBDTRegressor if objective else GBDTClassifier)(loss=loss, base_score=start, **settings)
    ours.fit(X, y, weights, offset=offset)
    np.testing.assert_allclose(
        ours.predict(X, raw=True, offset=0), theirs.predict(X, raw_score=True), atol=1e-5
    )


def pair_derivatives(scores, relevance):
    """One query's gradients and hessians, from the definition."""
    rank = np.argsort(np.argsort(-scores, kind="stable"))
    gain, discount = 2.0**relevance - 1, 1 / np.log2(rank + 2)
    best = np.sum(np.sort(gain)[::-1][:32] / np.log2(np.arange(len(gain))[:32] + 2))
    gradient, hessian, total = np.zeros(len(gain)), np.zeros(len(gain)), 0
    for better, worse in np.argwhere((gain[:, None] > gain) & (np.minimum(rank[:, None], rank) < 32)):
        gap = scores[better] - scores[worse]
        wrong = 1 / (1 + np.exp(gap))
        pull = wrong * (gain[better] - gain[worse]) * abs(discount[better] - discount[worse]) / best
        pull /= 0.01 + abs(gap)
        gradient[[better, worse]] += -pull, pull
        hessian[[better, worse]] += 2 * pull * (1 - wrong)
        total += 2 * pull
    return np.array([gradient, hessian]) * np.log2(1 + total) / total


def test_lambdamart_follows_its_definition(backend):
    random = np.random.default_rng(0)
    qid = random.permutation(np.repeat([7, -1, 3], [70, 9, 33]))
    relevance, offset, X = random.integers(4, size=112), random.normal(size=112), np.arange(112.0)[:, None]
    model = GBDTRanker(**EXACT | backend | {"reg_lambda": 0.1}, n_estimators=1, max_depth=3)
    model.fit(X, relevance, qid=qid, offset=offset)
    gradient, hessian = np.zeros(112), np.zeros(112)
    for query in (7, -1, 3):
        gradient[qid == query], hessian[qid == query] = pair_derivatives(
            offset[qid == query], relevance[qid == query]
        )
    leaves = model.apply(X)[:, 0]
    expected = -np.bincount(leaves, gradient) / (np.bincount(leaves, hessian) + 0.1)
    assert len(set(leaves)) > 3
    np.testing.assert_allclose(model.predict(X, offset=0), expected[leaves], atol=1e-7)


def test_queries_may_be_interleaved_and_named_by_text():
    model, X, y, extra = case("lambdarank")
    expected, order = model.fit(X, y, **extra).predict(X), np.argsort(extra["qid"], kind="stable")
    names = [f"query {query}" for query in extra["qid"][order]]
    np.testing.assert_array_equal(model.fit(X[order], y[order], qid=names).predict(X), expected)


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber", "quantile", "gamma"])
def test_several_targets_are_as_many_models(loss):
    model, X, y, _ = case(loss)
    targets = np.column_stack([y, 100 / y])
    apart = [model.fit(X, column).predict(X) for column in targets.T]
    np.testing.assert_array_equal(model.fit(X, targets).predict(X), np.column_stack(apart))


def test_an_offset_is_an_exposure():
    model, X, rate, _ = case("poisson", reg_lambda=1, min_child_weight=1)
    exposure = np.random.default_rng(0).uniform(0.1, 3, len(X))
    by_weight = model.fit(X, rate, exposure).predict(X)
    model.fit(X, rate * exposure, offset=np.log(exposure))
    np.testing.assert_allclose(model.predict(X, offset=0), by_weight, rtol=1e-9)
    np.testing.assert_allclose(model.predict(X, offset=np.log(exposure)), by_weight * exposure, rtol=1e-9)
    np.testing.assert_allclose(model.predict(X, offset=0, raw=True), np.log(by_weight), atol=1e-9)
    with pytest.raises(ValueError, match="needs offset="):
        model.predict(X)


@pytest.mark.parametrize("class_weight", ["balanced", {0: 3, 2: 0.5}, {1: 0}])
def test_class_weights_are_sample_weights(class_weight):
    model, X, y, _ = case("softmax")
    weights = compute_sample_weight(class_weight, y)
    expected = model.fit(X, y, weights + 1e-20).predict_proba(X)
    found = model.set_params(class_weight=class_weight).fit(X, y).predict_proba(X)
    if class_weight == {1: 0}:
        assert found.shape == expected.shape and found[:, 1].max() < 1e-12
    else:
        np.testing.assert_allclose(found, expected, atol=1e-9)


def test_lambdamart_equals_xgboost():
    xgboost = pytest.importorskip("xgboost")
    X, y, _ = blocky()
    relevance, qid = np.digitize(y, [1.6, 2.8, 4]), np.arange(800) // 40
    shared = {"n_estimators": 4, "max_depth": 2, "learning_rate": 0.5, "base_score": 0, "device": "cpu"}
    theirs = xgboost.XGBRanker(**shared, reg_lambda=0, min_child_weight=0, n_jobs=1).fit(
        X, relevance, qid=qid
    )
    ours = GBDTRanker(**EXACT | shared).fit(X, relevance, qid=qid)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-5)
