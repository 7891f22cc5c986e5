"""Metrics for classes, as a fit reports them, against scikit-learn's."""

import numpy as np
import pytest
from sklearn import metrics

from tests.losses.cases import case
from tests.metrics.reporting import reported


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
