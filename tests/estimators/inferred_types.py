"""What an editor knows of the public calls. mypy checks this file, and nothing runs it."""

from typing import assert_type

import numpy as np

import gpugbdt


def check(X: np.ndarray, y: np.ndarray) -> None:
    regressor = assert_type(gpugbdt.GBDTRegressor(max_depth=3).fit(X, y), gpugbdt.GBDTRegressor)
    assert_type(regressor.predict(X), np.ndarray)
    assert_type(regressor.predict(X, return_std=True), tuple[np.ndarray, np.ndarray])
    assert_type(regressor.shap_values(X), np.ndarray)
    assert_type(regressor.best_score_, float | None)
    assert_type(gpugbdt.GBDTRanker().fit(X, y, qid=y).predict(X), np.ndarray)
    assert_type(gpugbdt.load("model.json").predict_proba(X), np.ndarray)
    assert_type(gpugbdt.import_model("model.txt").predict(X), np.ndarray)
    loaded: gpugbdt.GBDTClassifier = gpugbdt.load("model.json")
    assert_type(next(loaded.staged_predict(X)), np.ndarray)
