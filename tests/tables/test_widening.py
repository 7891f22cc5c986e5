"""A warm start learns new levels, and columns that were empty, while the earlier trees stay as they were."""

import datetime as dt
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpugbdt import ColumnWarning, Dataset, GBDTRegressor, load
from gpugbdt.inputs.dataset import Input
from gpugbdt.tables import tally
from gpugbdt.tables.batches import Batch, Partitions
from tests.models import assert_same_model
from tests.tables.reading import exact_tree
from tests.workers.test_fits import on_workers

CPU = {"device": "cpu"}


def continued(model, X, y=None, **vectors):
    return model.set_params(warm_start=True, n_estimators=model.n_estimators_ + 1).fit(X, y, **vectors)


def test_new_levels_are_learned_and_earlier_trees_predict_as_before(backend, tmp_path):
    generator = np.random.default_rng(0)
    effects = generator.normal(size=71)

    def draw(levels):
        a, b, c = generator.choice([*levels, 70], (3, 1500))
        X = pd.DataFrame({"a": [f"s{n}" for n in a], "x": generator.normal(size=1500), "b": b, "c": c % 2})
        return X.assign(a=X.a.mask(a == 70)), effects[a] + effects[b] + X.x + X.c

    later, y = draw(range(70))
    parameters = {"n_estimators": 4, "learning_rate": 0.5, "max_depth": 4, "categorical_features": ["b", "c"]}
    model = GBDTRegressor(**parameters, **backend).fit(*draw(range(1, 70, 3)))
    with pytest.warns(ColumnWarning, match="mostly holds levels"):
        before = model.predict(later)
    model.set_params(warm_start=True, n_estimators=12).fit(later, y).save(tmp_path / "model.json")
    assert_array_equal(load(tmp_path / "model.json").predict(later, rounds=4), before)
    assert model.score(later, y) > 0.9


@pytest.mark.parametrize("gap", [None, np.nan, "", "NA"])
@pytest.mark.parametrize("values", [[1.5, 2.5], ["a", "b"], [dt.date(2024, 1, 1), dt.date(2024, 2, 1)]])
def test_a_column_that_was_empty_is_learned(gap, values):
    model = exact_tree(CPU).fit(pd.DataFrame({"k": [gap] * 2, "x": [0.0, 1]}), [0, 1])
    later = pd.DataFrame({"x": [0.0, 0], "k": values})
    assert_allclose(continued(model, later, [3, 7]).predict(later), [3, 7], rtol=1e-6)


@pytest.mark.parametrize(
    ("first", "later", "levels"),
    [
        (["a", "b"], [["A", " b", " c", ""]], ("a", "b", "c")),
        (["a", "b"], [[7, 8], ["7", "c"]], ("7", "8", "a", "b", "c")),
        ([1, 2], [["2", "3"]], (1, 2, 3)),
        ([1, 2], [["2", "x"]], (1, 2, "x")),
        ([dt.date(1970, 1, 1)] * 2, [["1970-01-02", "never"]], (0, 86_400, "never")),
    ],
)
def test_new_levels_are_those_that_prediction_would_not_know(first, later, levels):
    model = exact_tree(CPU, categorical_features=["k"]).fit({"k": first}, [0, 1])
    batches = Dataset(lambda: (({"k": values}, range(len(values))) for values in later))
    assert continued(model, batches).model_.schema.levels == (levels,)


def test_codes_in_place_of_text_are_refused_and_the_model_stays_whole():
    model = exact_tree(CPU).fit({"k": ["a", "b"]}, [0, 1])
    with pytest.raises(ValueError, match=r"Column 'k' .*levels are text"):
        continued(model, {"k": [0, 1]}, [0, 1])
    assert model.model_.schema.levels == (("a", "b"),)


def test_levels_that_were_left_out_stay_out_and_known_ones_stay_in(monkeypatch):
    monkeypatch.setattr(tally, "MANY_LEVELS", 3)
    monkeypatch.setattr(tally, "MAX_LEVELS", 4)
    X, y = {"k": list("aabbcde")}, range(7)
    model = continued(exact_tree(CPU).fit(X, y), X, y)
    assert_same_model(model, exact_tree(CPU, n_estimators=2).fit(X, y))
    later = {"k": list("vvwwwxxxxyz")}
    continued(model, later, range(11), sample_weight=[1] * 10 + [0])
    assert model.model_.schema.levels == (("a", "b", "w", "x"),)


def test_a_version_1_model_keeps_its_levels_and_column_types(tmp_path):
    """That version made a category of digits, and levels of a blank and of text with spaces."""
    path, y = tmp_path / "model.json", [1.0, 5, 2, 9] * 4
    exact_tree(CPU).fit({"k": list("abcd") * 4, "n": list("aabb") * 4}, y).save(path)
    document = json.loads(path.read_text()) | {"version": 1}
    document["columns"] = [
        {"name": "k", "kind": "number", "levels": ["", " a", "a", "b"]},
        {"name": "n", "kind": "number", "levels": ["10", "9"]},
    ]
    path.write_text(json.dumps(document))
    X = {"k": ["", " a", "a", "b"] * 4, "n": ["10", "10", "9", "9"] * 4}
    load(path).save(path)
    model = pickle.loads(pickle.dumps(load(path)))
    assert_allclose(model.predict(X), y, rtol=1e-6)
    with pytest.warns(ColumnWarning, match="'k' mostly holds levels"):
        model.predict(X | {"k": ["z"] * 16})
    continued(model, {"k": [*X["k"], "c"], "n": [*X["n"], "11"]}, [*y, 0]).save(path)
    assert load(path).model_.schema.levels == (("", " a", "a", "b", "c"), ("10", "11", "9"))
    assert_allclose(load(path).predict(X, rounds=1), y, rtol=1e-6)


def test_workers_agree_on_the_new_levels():
    first, y = pd.DataFrame({"k": ["a", "b"], "e": np.nan}), np.arange(4.0)
    later = pd.DataFrame({"k": ["a", "c", "d", "d"], "e": [np.nan, np.nan, "u", "v"]})
    parts = [{0: Batch(later[:2].astype({"e": float}), y[:2])}, {1: Batch(later[2:], y[2:])}, {}]
    models = [exact_tree(CPU).fit(first, y[:2]).set_params(warm_start=True, n_estimators=2) for _ in range(4)]

    def work(reducer):
        return models[reducer.rank]._fit(Input.of(Dataset(Partitions(parts[reducer.rank]))), [], reducer)

    alone = models[3].fit(later, y)
    assert alone.model_.schema.levels == (("a", "b", "c", "d"), ("u", "v"))
    for model in on_workers(work, 3):
        assert_same_model(model, alone)
