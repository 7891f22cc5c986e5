"""The concordance against a count of every pair."""

import numpy as np
import pytest

from gpugbdt import GBDTSurvival
from tests.losses.cases import case


@pytest.mark.parametrize("is_weighted", [False, True])
def test_concordance_counts_the_pairs_whose_order_is_known(backend, is_weighted):
    model, X, y, _ = case("cox", eval_metric="concordance", **backend)
    weights = X[:, 2] * (X[:, 2] > 0.1) if is_weighted else np.ones(len(X))
    given = weights if is_weighted else None
    (times, events), risks = y.T, model.fit(X, y, given).predict(X)
    outlives = (times > times[:, None]) | ((times == times[:, None]) & (events == 0))
    pairs = outlives * (events * weights)[:, None] * weights
    expected = np.sum(pairs * (np.sign(risks[:, None] - risks) + 1) / 2) / pairs.sum()
    assert model.score(X, y, given) == pytest.approx(expected, rel=1e-9)
    assert model.evals_result_["training"]["concordance"][-1] == pytest.approx(expected, rel=1e-9)


def test_equal_risks_count_half():
    X, y = np.zeros((3, 1)), [[1, 1], [2, 1], [3, 0]]
    model = GBDTSurvival(n_estimators=1, device="cpu").fit(X, y)
    assert model.score(X, y) == 0.5
    assert model.score(X, y, offset=[2, 0, 1]) == pytest.approx(2 / 3)
