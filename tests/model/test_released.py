"""Files and pickles that a release saved open whole, predict as they did, and can be trained further."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpugbdt

FOLDER = Path(__file__).with_name("released")
ROWS = pd.read_parquet(FOLDER / "rows.parquet")
RAW_SCORES = json.loads((FOLDER / "raw_scores.json").read_text())


def opened(name, form):
    path = FOLDER / f"{name}.{form}"
    return gpugbdt.load(path) if form == "json" else pickle.loads(path.read_bytes())


def offset_of(name):
    return {"offset": 0} if name == "poisson_offset" else {}


@pytest.mark.parametrize("form", ["json", "pickle"])
@pytest.mark.parametrize("name", RAW_SCORES)
def test_raw_scores_are_those_of_the_release_also_after_saving_again(name, form, tmp_path):
    model = opened(name, form)
    model.save(tmp_path / "again.json")
    for same in (model, gpugbdt.load(tmp_path / "again.json"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(same.predict(ROWS, raw=True, **offset_of(name)), RAW_SCORES[name])
        assert same.get_params()["max_depth"] == same.parameters_["max_depth"] == 4
        assert list(same.feature_names_in_) == list(ROWS)


@pytest.mark.parametrize("form", ["json", "pickle"])
@pytest.mark.parametrize("name", ["regressor", "classifier", "quantiles", "poisson_offset"])
def test_a_warm_start_keeps_the_released_trees(name, form):
    model = opened(name, form).set_params(warm_start=True, n_estimators=8)
    y = np.resize(model.classes_ if name == "classifier" else [1.0, 2.0, 5.0], len(ROWS))
    model.fit(ROWS, y, **offset_of(name))
    assert model.n_estimators_ == 8
    earlier = model.predict(ROWS, rounds=6, raw=True, **offset_of(name))
    np.testing.assert_array_equal(earlier, RAW_SCORES[name])
