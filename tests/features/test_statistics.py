"""Counts and target statistics, against plain loops, and which targets reach them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpugbdt import GBDTClassifier, GBDTRegressor, cross_validate
from gpugbdt.features import statistics
from gpugbdt.features.statistics import PRIOR_ROWS, TENTHS
from gpugbdt.model.inspection import host_matrix
from gpugbdt.runs import run
from tests.features.cases import SETTINGS, derived_values, new_shops, shops

ONE_ROUND = SETTINGS | {"n_estimators": 1}
CATEGORIES = ["city", "brand"]


@pytest.fixture
def derivations(monkeypatch):
    """The recipe and the held-out rows of each training."""
    seen, derive = [], run.derive

    def recorded(parameters, examples, is_held_out, earlier):
        seen.append((derive(parameters, examples, is_held_out, earlier), is_held_out))
        return seen[-1][0]

    monkeypatch.setattr(run, "derive", recorded)
    return seen


def by_loop(column, training, signal, weights, row):
    """What a column should be for one row of codes, from these training rows."""
    sources = list(column.sources)
    is_alike = (np.nan_to_num(training[:, sources], nan=-1) == np.nan_to_num(row[sources], nan=-1)).all(
        axis=1
    )
    if column.meaning == "count":
        return weights[is_alike].sum()
    deviations = weights * (signal - np.average(signal, weights=weights))
    return deviations[is_alike].sum() / (weights[is_alike].sum() + PRIOR_ROWS)


@pytest.mark.parametrize("task", ["regression", "weights", "classes"])
def test_training_rows_get_the_sums_of_the_other_tenths_and_new_rows_those_of_all(task, derivations):
    X, y = shops(400)
    X, y = X[CATEGORIES], np.digitize(y, [3, 6]) if task == "classes" else y
    weights = np.resize([1.0, 1.0, 1.0, 2.0], len(y)) if task == "weights" else np.ones(len(y))
    estimator = GBDTClassifier if task == "classes" else GBDTRegressor
    model = estimator(**ONE_ROUND).fit(X, y, sample_weight=weights if task == "weights" else None)
    columns, lookups = derivations[0][0].columns, model.model_.derived
    n_signals = 3 if task == "classes" else 1
    assert [len(column.sources) for column in columns] == [1] * (n_signals + 1) + [2] * n_signals

    training, new = host_matrix(model.model_, X), host_matrix(model.model_, new_shops()[CATEGORIES])
    in_training, for_new = derived_values(training, columns), derived_values(new, lookups)
    for place, (column, lookup) in enumerate(zip(columns, lookups, strict=True)):
        signal = y == lookup.signal if task == "classes" else y
        expected = [by_loop(lookup, training, signal, weights, row) for row in new]
        # The unit of a statistic is some power of two.
        unit = (
            1
            if lookup.meaning == "count"
            else 2 ** np.round(np.log2(max(expected) / for_new[:, place].max()))
        )
        assert_allclose(unit * for_new[:, place], expected, atol=1e-5)
        scale = TENTHS / (TENTHS - 1) if lookup.meaning == "count" else 1 / unit
        for row in range(0, len(y), 5):
            others = column.tenths != column.tenths[row]
            expected = by_loop(lookup, training[others], signal[others], weights[others], training[row])
            assert in_training[row, place] == pytest.approx(scale * expected, abs=1e-5)


def test_only_the_commonest_pairs_get_a_place(monkeypatch):
    monkeypatch.setattr(statistics, "MAX_LEVELS", 30)
    X, y = shops()
    model = GBDTRegressor(**ONE_ROUND).fit(X[CATEGORIES], y).model_
    values = derived_values(host_matrix(model, X[CATEGORIES]), model.derived[-1:])[:, 0]
    pairs = X[CATEGORIES].assign(value=values).groupby(CATEGORIES, dropna=False, observed=True)["value"]
    is_pooled, sizes = pairs.first() == model.derived[-1].numbers[-1], pairs.size()
    assert (~is_pooled).sum() == 30 and sizes[is_pooled].max() <= sizes[~is_pooled].min()


def test_a_rows_own_target_does_not_reach_its_columns(derivations):
    X, y = shops(400)
    X, labels = X[CATEGORIES], y > 4
    for flipped in ([], [7]):
        model = GBDTClassifier(**ONE_ROUND).fit(X, labels ^ np.isin(np.arange(len(y)), flipped))
    before, after = (derived_values(host_matrix(model.model_, X), own.columns) for own, _ in derivations)
    assert_array_equal(after[7], before[7])
    assert (after != before).any()


def test_identifiers_of_noise_are_not_learned():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"id": random.integers(700, size=2000).astype(str), "kind": np.resize(["a", "b"], 2000)})
    y = random.normal(size=2000)
    model = GBDTRegressor(**SETTINGS | {"learning_rate": 0.1}).fit(X[:1500], y[:1500])
    assert np.mean((model.predict(X[1500:]) - y[1500:]) ** 2) < 1.05 * y[1500:].var()


def test_targets_that_validation_fraction_holds_out_reach_no_column(derivations):
    X, y = shops()
    model = GBDTRegressor(**ONE_ROUND, validation_fraction=0.3, early_stopping_rounds=1)
    model.fit(X, y)
    recipe, is_held_out = derivations[0]
    model.fit(X, np.where(is_held_out, 1000 - y, y))
    assert_array_equal(derivations[1][1], is_held_out)
    assert derivations[1][0] == recipe and len(recipe.columns) == 9


def test_targets_that_cross_validate_holds_out_reach_no_column(derivations):
    X, y = shops()
    rows = np.arange(len(y))
    for targets in (y, np.where(rows < 300, 1000 - y, y)):
        derivations.clear()
        cross_validate(
            GBDTRegressor(**ONE_ROUND), X, targets, cv=[(rows[300:], rows[:300]), (rows[:600], rows[600:])]
        )
        if targets is y:
            first_fold, second_fold = (recipe for recipe, _ in derivations)
    assert derivations[0][0] == first_fold and derivations[1][0] != second_fold
