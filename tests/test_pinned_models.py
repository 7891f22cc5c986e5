"""Trained models, pinned by hash, so that a change to the code that all backends share cannot pass unseen.

After a change that is meant to alter new models, run `python -m tests.test_pinned_models` to renew the
pins, and say in the changelog what changed.
"""

import hashlib
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from gpugbdt import GBDTClassifier, GBDTRanker, GBDTRegressor

PINS = Path(__file__).with_name("pinned_models.json")

# Integers and exactly rounded arithmetic, so that every machine draws the same table.
DRAWN = np.random.default_rng(0).integers(0, 2**20, (8, 40_000))
LARGE_X = (DRAWN[:5].T / 2**19 - 1) * [1, 10, 0.1, 1, 1]
LARGE_Y = LARGE_X[:, 0] * LARGE_X[:, 1] + 3 * (LARGE_X[:, 3] > 0.2) + DRAWN[5] / 2**19
X, Y, SHOP = LARGE_X[:400], LARGE_Y[:400], DRAWN[6, :400] % 40
AMOUNTS, WEIGHTS, CLASSES = np.abs(Y) + 0.01, DRAWN[7, :400] % 4 / 2, np.digitize(Y, [0, 4])
FRAME = pd.DataFrame(
    {
        "size": np.where(SHOP % 7, X[:, 1], np.nan),
        "shop": [f"shop {number}" for number in SHOP],
        "kind": np.array(["a", "b", "c"])[DRAWN[7, :400] % 3],
        "when": pd.Timestamp("2020") + pd.to_timedelta(DRAWN[5, :400], "min"),
    }
)
SHORT = {"n_estimators": 5, "learning_rate": 0.3, "max_depth": 3}


def regressor(**parameters):
    return GBDTRegressor(**SHORT | parameters)


def classifier(**parameters):
    return GBDTClassifier(**SHORT | parameters)


CASES = {
    "squared error": (regressor(), X, Y, {}),
    "two targets, weighted": (regressor(), X, np.c_[Y, AMOUNTS], {"sample_weight": WEIGHTS}),
    "absolute error": (regressor(loss="absolute_error", subsample=0.7), X, Y, {}),
    "huber": (regressor(loss="huber"), X, Y, {"sample_weight": WEIGHTS}),
    "quantiles": (regressor(loss="quantile", quantile=[0.1, 0.9]), X, Y, {}),
    "poisson with an offset": (regressor(loss="poisson"), X, np.floor(AMOUNTS), {"offset": X[:, 2]}),
    "gamma": (regressor(loss="gamma"), X, AMOUNTS, {}),
    "tweedie": (regressor(loss="tweedie", tweedie_power=1.3), X, np.maximum(Y, 0), {}),
    "own loss": (regressor(loss=lambda y, raw: (raw - y, 1.0)), X, Y, {}),
    "two classes": (classifier(class_weight="balanced"), X, Y > 4, {}),
    "three classes": (classifier(), X, CLASSES, {}),
    "exponential": (classifier(loss="exponential"), X, Y > 2, {}),
    "adaboost": (classifier(loss="adaboost"), X, Y > 2, {}),
    "ranking": (GBDTRanker(**SHORT), X, CLASSES, {"qid": SHOP}),
    "categories, gaps and dates": (regressor(), FRAME, Y + SHOP % 5, {}),
    "sparse": (regressor(max_bin=16), sparse.csr_array(np.maximum(X, 0)), Y, {}),
    "sampled": (regressor(subsample=0.6, colsample_bytree=0.8, max_features=2, random_state=7), X, Y, {}),
    "sampled by gradient": (classifier(subsample=0.3, sampling_method="gradient_based"), X, CLASSES, {}),
    "drawn thresholds": (regressor(splitter="random", derived_features=False), FRAME, Y + SHOP % 5, {}),
    "best first": (regressor(max_depth=None, max_leaf_nodes=9, min_samples_leaf=5), X, Y, {}),
    "deep and pruned": (regressor(max_depth=14, gamma=3.0, reg_alpha=1.0, n_estimators=2), X, Y, {}),
    "constrained": (
        regressor(monotone_constraints=[0, 0, 0, 1, 0], interaction_constraints=[[0, 1]]),
        *(X, Y, {}),
    ),
    "stopped early": (regressor(n_estimators=40, learning_rate=1.0, early_stopping_rounds=2), X, Y, {}),
    "narrow gradients": (regressor(n_estimators=2), LARGE_X, LARGE_Y, {}),
    "default regressor": (GBDTRegressor(), FRAME, Y + SHOP % 5, {}),
    "default classifier": (GBDTClassifier(), LARGE_X[:2000], LARGE_Y[:2000] > 2, {}),
}


def digest(name, backend):
    model, table, y, vectors = CASES[name]
    fitted = type(model)(**model.get_params() | backend).fit(table, y, **vectors)
    described = {key: values.tolist() for key, values in fitted.trees_table().items()}
    return hashlib.sha256(repr((fitted.model_.base_scores.tolist(), described)).encode()).hexdigest()[:16]


@pytest.mark.parametrize("name", CASES)
def test_on_the_cpu(name):
    assert digest(name, {"device": "cpu"}) == json.loads(PINS.read_text())[name]


@pytest.mark.parametrize("name", [name for name in CASES if not name.startswith("default")])
def test_through_the_cuda_kernels(name, cuda):
    assert digest(name, {"device": "cuda"}) == json.loads(PINS.read_text())[name]


if __name__ == "__main__":
    PINS.write_text(json.dumps({name: digest(name, {"device": "cpu"}) for name in CASES}, indent=2) + "\n")
