"""Each metric, as a fit reports it, against scikit-learn's on the model's predictions."""

from functools import partial

import numpy as np
import pytest
from sklearn import metrics

from gpugbdt import Dataset
from tests.losses.cases import case


def reported(loss, names, backend, **parameters):
    """The last round's metrics on new, weighted rows with gaps, and the model and those rows."""
    model, X, y, extra = case(loss, eval_metric=names, **backend | parameters)
    _, new_X, new_y, new_extra = case(loss, n_rows=150, seed=1)
    new_X[::7, 0] = np.nan
    weights = (new_extra.get("qid", np.arange(150)) % 4) / 3
    model.fit(X, y, **extra, eval_set=[Dataset(new_X, new_y, sample_weight=weights, **new_extra)])
    found = {name: values[-1] for name, values in model.evals_result_["validation_0"].items()}
    return found, model, Dataset(new_X, new_y, sample_weight=weights, **new_extra)


def huber(y, predictions, sample_weight):
    quantile, repeated = (
        partial(np.quantile, method="averaged_inverted_cdf"),
        y.repeat(np.rint(3 * sample_weight).astype(int)),
    )
    deviations = abs(repeated - quantile(repeated, 0.5))
    delta, sizes = quantile(deviations[deviations > 0], 0.83), abs(y - predictions)
    return np.average(
        np.where(sizes < delta, sizes**2 / 2, delta * (sizes - delta / 2)), weights=sample_weight
    )


@pytest.mark.parametrize("loss", ["squared_error", "tweedie"])
def test_regression(backend, loss):
    oracles = {
        "rmse": metrics.root_mean_squared_error,
        "mae": metrics.mean_absolute_error,
        "huber": huber,
        "quantile": partial(metrics.mean_pinball_loss, alpha=0.83),
        "poisson": metrics.mean_poisson_deviance,
        "gamma": metrics.mean_gamma_deviance,
        "tweedie": partial(metrics.mean_tweedie_deviance, power=1.3),
    }
    found, model, rows = reported(loss, list(oracles), backend, quantile=0.83, tweedie_power=1.3)
    predictions = model.predict(rows.X)
    expected = {
        name: oracle(rows.y, predictions, sample_weight=rows.sample_weight)
        for name, oracle in oracles.items()
    }
    assert found == pytest.approx(expected, rel=1e-9)


def test_several_quantiles_report_the_mean_of_their_losses(backend):
    found, model, rows = reported("quantiles", None, backend)
    losses = [
        metrics.mean_pinball_loss(rows.y, column, alpha=level, sample_weight=rows.sample_weight)
        for level, column in zip(model.quantile, model.predict(rows.X).T, strict=True)
    ]
    assert found == pytest.approx({"quantile": np.mean(losses)})


@pytest.mark.parametrize("loss", ["log_loss", "exponential", "softmax"])
def test_classification(backend, loss):
    names = ["log_loss", "accuracy", "auc", "average_precision"] + ["exponential"] * (loss != "softmax")
    found, model, rows = reported(loss, names, backend)
    shares, weighted = model.predict_proba(rows.X), {"sample_weight": rows.sample_weight}
    scores = shares if loss == "softmax" else shares[:, 1]
    odds_against = 1 / shares[np.arange(150), rows.y * 1] - 1
    expected = {
        "log_loss": metrics.log_loss(rows.y, shares, **weighted),
        "accuracy": model.score(rows.X, rows.y, **weighted),
        "auc": metrics.roc_auc_score(rows.y, scores, multi_class="ovr", **weighted),
        "average_precision": metrics.average_precision_score(rows.y, scores, **weighted),
        "exponential": np.average(np.sqrt(odds_against), weights=rows.sample_weight),
    }
    assert len(np.unique(shares[:, 1])) < 100, "the scores should have ties"
    assert found == pytest.approx({name: expected[name] for name in names}, rel=1e-9)


def test_order_metrics_without_weights(backend):
    model, X, y, _ = case("log_loss", eval_metric=["auc", "average_precision"], **backend)
    results, scores = model.fit(X, y).evals_result_["training"], model.decision_function(X)
    assert results["auc"][-1] == pytest.approx(metrics.roc_auc_score(y, scores))
    assert results["average_precision"][-1] == pytest.approx(metrics.average_precision_score(y, scores))


def test_ndcg(backend):
    found, model, rows = reported("lambdarank", ["ndcg", "ndcg@3", "ndcg@10"], backend)
    scores, queries = model.predict(rows.X), [rows.qid == query for query in np.unique(rows.qid)]
    for name, top in {"ndcg": None, "ndcg@3": 3, "ndcg@10": 10}.items():
        values = [metrics.ndcg_score([2.0 ** rows.y[own] - 1], [scores[own]], k=top) for own in queries]
        assert found[name] == pytest.approx(
            np.average(values, weights=[rows.sample_weight[own][0] for own in queries])
        )
    assert model.score(rows.X, rows.y, rows.sample_weight, qid=rows.qid) == found["ndcg@10"]


def test_a_query_with_nothing_relevant_or_one_row_scores_one(backend):
    model, X, y, extra = case("lambdarank", **backend)
    assert model.fit(X, y, **extra).score(X[:4], [0, 0, 0, 2], qid=[1, 1, 1, 0]) == pytest.approx(1)
