"""NDCG, as a fit reports it, against scikit-learn's."""

import numpy as np
import pytest
from sklearn import metrics

from tests.losses.cases import case
from tests.metrics.reporting import reported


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
