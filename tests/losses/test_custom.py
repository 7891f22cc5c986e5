"""The user's own loss and metric."""

import pickle

import numpy as np
import pytest
from array_api_compat import array_namespace

from gpugbdt import GBDTRegressor, load
from tests.losses.cases import SMALL, case, wavy


def poisson(y, raw):
    mean = array_namespace(raw).exp(raw)
    return mean - y, mean


def softmax(y, raw):
    xp = array_namespace(raw)
    share = xp.exp(raw) / xp.sum(xp.exp(raw), axis=1, keepdims=True)
    return share - (y[:, None] == xp.arange(3)), 2 * share * (1 - share)


def test_it_equals_the_built_in_loss(backend):
    model, X, y, _ = case("poisson", **backend, reg_lambda=1, min_child_weight=1, max_delta_step=0)
    weights = np.arange(len(y)) % 3
    expected = model.fit(X, 1000 * y, weights).predict(X, raw=True)
    np.testing.assert_allclose(model.set_params(loss=poisson).fit(X, 1000 * y, weights).predict(X), expected)


def test_a_classifier_reads_its_scores_as_log_odds(backend):
    model, X, y, _ = case("softmax", **backend)
    expected = model.fit(X, y).predict_proba(X)
    np.testing.assert_allclose(model.set_params(loss=softmax).fit(X, y).predict_proba(X), expected, atol=1e-8)


def test_a_ranker_passes_the_queries():
    model, X, y, extra = case("lambdarank")

    def centred(y, raw, qid):
        errors = raw - y
        return errors - (np.bincount(qid, errors) / np.bincount(qid))[qid], 1.0

    assert model.set_params(loss=centred).fit(X, y, **extra).score(X, y, **extra) > 0.8


def test_it_starts_from_the_best_constant_and_may_write_to_its_arguments():
    def squared(y, raw):
        raw -= y
        y[...] = 1
        return raw, y

    X, y = wavy()
    given = SMALL | {"reg_lambda": 1.0, "min_child_weight": 1.0}
    own, built_in = (GBDTRegressor(loss=loss, **given).fit(X, y + 1e9) for loss in (squared, "squared_error"))
    np.testing.assert_allclose(own.predict(X), built_in.predict(X), rtol=0, atol=1e-5)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1, 1000), (1, -1e7), (1000, 5000)])
def test_a_constant_hessian_still_finds_the_best_constant(scale, shift):
    X, y = wavy()
    y = scale * y + shift
    model = GBDTRegressor(loss=lambda y, raw: (np.tanh(raw - y), np.float32(1)), **SMALL).fit(X, y)
    assert abs(np.tanh(model.model_.base_scores[0] - y).mean()) < 1e-3


def test_the_best_constant_may_be_huge():
    X, y = wavy()
    model = GBDTRegressor(loss=lambda y, raw: (raw - y, 1.0), **SMALL).fit(X, 1e25 * y)
    assert model.model_.base_scores[0] == pytest.approx(1e25 * y.mean())


@pytest.mark.parametrize(
    "loss",
    [lambda y, raw: (-y, 1.0), lambda y, raw: ((raw - raw.mean() - y + y.mean()).astype(np.float32), 1.0)],
    ids=["falls without end", "ignores a shift"],
)
def test_a_loss_without_a_best_constant_starts_from_zero(loss):
    assert abs(GBDTRegressor(loss=loss, **SMALL).fit(*wavy()).model_.base_scores[0]) < 1e-6


def test_the_model_is_saved_without_the_function(tmp_path):
    X, y = wavy()
    model = GBDTRegressor(loss=lambda y, raw: poisson(y, raw), **SMALL).fit(X, y)
    model.save(tmp_path / "model.json")
    np.testing.assert_array_equal(load(tmp_path / "model.json").predict(X), model.predict(X, raw=True))
    assert pickle.loads(pickle.dumps(model.model_)).loss.function is None


@pytest.mark.parametrize(
    ("loss", "error", "message"),
    [
        (lambda y, raw: raw - y, TypeError, r"must return \(gradient, hessian\)"),
        (lambda raw: (raw, 1.0), TypeError, r"loss must take \(y, raw\)"),
        (lambda y, raw: (list(raw), 1.0), TypeError, "an array like its arguments"),
        (lambda y, raw: (raw[:, None], 1.0), ValueError, r"shape \(240,\), not \(240, 1\)"),
        (
            lambda y, raw: (np.where(np.arange(240) == 7, np.nan, y), 1.0),
            ValueError,
            "gradient.*row 7 is nan",
        ),
        (lambda y, raw: (raw - y, -y), ValueError, "hessian.*non-negative.*row 0"),
        (lambda y, raw: (raw - y, 0.0), ValueError, "hessian.*0 for every row"),
    ],
)
def test_bad_derivatives_are_named(loss, error, message):
    with pytest.raises(error, match=message):
        GBDTRegressor(loss=loss, **SMALL).fit(*wavy())


def test_an_own_metric_is_weighted_and_stops_the_fit(backend):
    def closeness(y, prediction, weight):
        return -(abs(y - prediction) * weight).sum() / weight.sum()

    closeness.greater_is_better = True
    model, X, y, _ = case("gamma", **backend, eval_metric=["mae", closeness], early_stopping_rounds=1)
    results = model.set_params(n_estimators=30).fit(X, y, X[:, 1]).evals_result_["held_out"]
    np.testing.assert_allclose(results["closeness"], -np.array(results["mae"]))
    assert 0 < model.best_iteration_ == np.argmax(results["closeness"]) == len(results["mae"]) - 2


@pytest.mark.parametrize(
    ("metric", "error", "message"),
    [
        (lambda y, prediction: 0, TypeError, r"must take \(y, prediction, weight\)"),
        (lambda y, *_: y, TypeError, "one number"),
        (lambda *_: float("nan"), ValueError, "NaN after round 1"),
    ],
)
def test_a_bad_metric_is_named(metric, error, message):
    with pytest.raises(error, match=message):
        GBDTRegressor(eval_metric=metric, **SMALL).fit(*wavy())


def test_on_a_gpu_it_gets_the_arrays_where_they_are(gpu):
    kinds = set()

    def watched(y, raw):
        kinds.update([type(y), type(raw)])
        return poisson(y, raw)

    GBDTRegressor(**SMALL | {"device": "cuda"}, loss=watched).fit(*wavy())
    assert kinds == {gpu.ndarray}
