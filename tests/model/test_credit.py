"""Explaining a model with derived columns in the user's columns."""

import copy
import itertools
import math
import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpugbdt import GBDTRegressor
from gpugbdt.model import absorbing, inspection
from tests.features.cases import SETTINGS, derived_names, fitted, new_shops, shops


def goes_left(nodes, node, row):
    """By `trees_table` alone, for a model without calendar parts and pairs."""
    cell, levels = row.iloc[nodes["feature"][node]], nodes["left_levels"][node]
    if pd.isna(cell) or (isinstance(cell, str) and cell.startswith("city") and int(cell[5:]) >= 40):
        return nodes["missing_left"][node]
    return cell <= nodes["threshold"][node] if levels is None else cell in levels


def expected_score(nodes, root, node, row, known):
    if nodes["left"][node] < 0:
        return nodes["value"][node]
    children = root + nodes["left"][node] + np.arange(2)
    if nodes["feature"][node] in known:
        return expected_score(nodes, root, children[int(not goes_left(nodes, node, row))], row, known)
    scores = [expected_score(nodes, root, child, row, known) for child in children]
    return np.average(scores, weights=nodes["cover"][children])


def test_lookups_give_the_shapley_values_of_the_users_columns():
    model = fitted(dropped=("when",), kinds=("statistics",))
    assert derived_names(model) >= {"size (rank)", "city (statistic of target)"}
    nodes, X = model.trees_table(), new_shops().drop(columns="when")
    X = pd.concat([X[:2], X[X["city"].isna()][:1], X[X["city"] == "city 44"][:1], X[X["size"].isna()][:1]])
    subsets = [frozenset(own) for size in range(5) for own in itertools.combinations(range(4), size)]
    for (_, row), values, score in zip(X.iterrows(), model.shap_values(X), model.predict(X), strict=True):
        roots = np.flatnonzero(nodes["node"] == 0)
        worth = {own: sum(expected_score(nodes, root, root, row, own) for root in roots) for own in subsets}
        assert worth[subsets[-1]] + model.model_.base_scores[0] == pytest.approx(score)
        expected = [
            sum(
                (worth[own | {f}] - worth[own]) / (4 * math.comb(3, len(own)))
                for own in subsets
                if f not in own
            )
            for f in range(4)
        ]
        assert_allclose(values[:-1], expected, atol=1e-12)


@pytest.mark.parametrize("task", ["regression", "classes"])
@pytest.mark.parametrize("section_words", [2**22, 30])
def test_values_and_interactions_add_up(task, section_words, backend, monkeypatch):
    whole, X = fitted(task), new_shops()[:12]
    expected = whole.shap_values(X)
    monkeypatch.setattr(absorbing, "MAX_SECTION_WORDS", section_words)
    model = copy.deepcopy(whole).set_params(**backend)
    model._saved_device = backend["device"]
    values, interactions = model.shap_values(X), model.shap_interactions(X)
    assert (len(list(absorbing.absorbed_sections(model.model_))) > 1) == (section_words == 30)
    assert_allclose(values, expected, atol=1e-12)
    assert values.shape[:2] == (12, 6)
    assert_allclose(values.sum(axis=1), model.predict(X, raw=True), atol=1e-12)
    assert_allclose(interactions.sum(axis=2), values, atol=1e-12)
    assert_array_equal(interactions, interactions.swapaxes(1, 2))


def test_the_two_categories_of_a_pair_share_its_credit():
    X, _ = shops()
    X = X[["price", "city", "brand"]]
    y = (pd.factorize(X["city"])[0] + X["brand"].cat.codes) % 2
    model = GBDTRegressor(**SETTINGS | {"n_estimators": 1, "max_depth": 1}, max_features=1.0).fit(X, y)
    (name,) = derived_names(model)
    assert re.fullmatch(rf"if {re.escape(name)} <= \S+ then \S+", model.rules()[0]) and " & " in name
    assert_array_equal(model.feature_importances_, [0, 0.5, 0.5])
    values = model.shap_values(X)
    assert_array_equal(values[:, 1], values[:, 2])
    assert_allclose(2 * values[:, 1] + values[:, -1], model.predict(X))


def test_importances_keep_their_totals():
    model, nodes = fitted(), fitted().trees_table()
    splits = nodes["left"] >= 0
    assert model.importances("count").sum() == splits.sum()
    assert model.importances("gain")[2] == pytest.approx(nodes["gain"][nodes["feature"] == 2].sum())
    assert set(nodes["feature"][splits]) <= set(range(5))


def test_rules_name_calendar_parts_and_classes():
    X, _ = shops()
    X = X.dropna()
    model = GBDTRegressor(**SETTINGS, max_features=1.0).fit(X, X["when"].dt.day_of_week >= 5)
    assert [re.search(r"when \(day of week\) (<=|>) \d+", rule)[0] for rule in model.rules()] == [
        "when (day of week) <= 5",
        "when (day of week) > 5",
    ]
    assert "city (statistic of class top)" in derived_names(fitted("classes"))


def test_a_derived_name_never_takes_that_of_a_column():
    X, y = shops()
    model = GBDTRegressor(**SETTINGS).fit(X.rename(columns={"price": "when (day of week)"}), y)
    assert "when (day of week) 2" in inspection.column_names(model.model_)


def test_thousands_of_levels_keep_rules_short_and_memory_bounded(monkeypatch):
    monkeypatch.setattr(absorbing, "MAX_SECTION_WORDS", 2**14)
    codes = np.arange(60_000) % 20_000
    X, y = codes[:, None], np.sin(codes)
    settings = SETTINGS | {"n_estimators": 60, "learning_rate": 0.02, "max_depth": 6, "max_bin": 32}
    model = GBDTRegressor(**settings, categorical_features=[0]).fit(X, y)
    assert all(len(rule) < 600 for rule in model.rules()) and " more}" in model.rules()[0]
    absorbed_bytes = absorbing.absorbed(model.model_).forest.category_words.nbytes
    model.shap_values(X[:1])
    tracemalloc.start()
    values = model.shap_values(X[:50])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < absorbed_bytes / 2
    assert_allclose(values.sum(axis=1), model.predict(X[:50]), atol=1e-12)
