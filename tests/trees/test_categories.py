"""Splits of categories, against a search of every partition."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gpugbdt import ColumnWarning, GBDTRegressor
from tests.tables.reading import exact_tree

PLAIN = {"learning_rate": 0.3, "max_depth": 3, "subsample": 1.0, "max_features": 1.0, "reg_lambda": 1.0}
PLAIN |= {"category_smoothing": 10.0, "min_child_weight": 1.0}


def least_error(groups, y, weights):
    """Of every way to put the groups on two sides."""
    errors = []
    for sides in itertools.product([False, True], repeat=groups.max()):
        is_left = np.array([*sides, False])[groups]
        parts = [part for part in (is_left, ~is_left) if part.any()]
        errors.append(sum(weights[p] @ (y[p] - np.average(y[p], weights=weights[p])) ** 2 for p in parts))
    return min(errors)


def test_a_stump_finds_the_best_partition(backend):
    generator = np.random.default_rng(0)
    for trial in range(12):
        n_groups = generator.integers(2, 9)
        groups = generator.integers(0, n_groups, 80)
        y = generator.normal(size=n_groups)[groups] + generator.normal(size=80)
        weights = generator.uniform(0.2, 3, 80)
        X = np.where((groups == 0) & (trial % 2 == 1), np.nan, groups * 10.0)[:, None]
        model = exact_tree(backend, max_depth=1, categorical_features=[0]).fit(X, y, sample_weight=weights)
        assert_allclose(weights @ (y - model.predict(X)) ** 2, least_error(groups, y, weights), rtol=1e-7)


def test_an_extreme_level_does_not_hide_the_others_from_the_next_split(backend):
    means = np.array([0, 1, 0, 1, 1e6, 0, 1])
    X = np.arange(70)[:, None] % 7
    model = exact_tree(backend, max_depth=2, categorical_features=[0]).fit(X, means[X[:, 0]])
    assert_allclose(model.predict(X[:7]), means, atol=1e-3)


def levelled_table(n_rows, effect):
    generator = np.random.default_rng(0)
    codes, x = generator.integers(0, 4000, 2 * n_rows), generator.normal(size=2 * n_rows)
    y = x + effect * generator.normal(size=4000)[codes] + generator.normal(size=2 * n_rows)
    return np.c_[x, codes], y


@pytest.mark.parametrize(("effect", "most"), [(1.0, 0.75), (0.0, 1.02)])
def test_thousands_of_levels_help_when_they_matter_and_do_no_harm_otherwise(effect, most):
    X, y = levelled_table(20_000, effect)

    def test_error(columns, listed):
        model = GBDTRegressor(n_estimators=30, categorical_features=listed, device="cpu", **PLAIN)
        return np.mean((model.fit(X[::2, columns], y[::2]).predict(X[1::2, columns]) - y[1::2]) ** 2)

    assert test_error([0, 1], [1]) < most * test_error([0], None)


@pytest.mark.parametrize("n_rows", [600, 3000])
def test_a_different_string_in_every_row_is_not_learned(backend, n_rows):
    generator = np.random.default_rng(0)
    x = generator.normal(size=n_rows)
    X = {"id": [f"row {row}" for row in range(n_rows)], "x": x}
    with pytest.warns(ColumnWarning, match="'id' teaches the model next to nothing"):
        model = GBDTRegressor(n_estimators=3, **PLAIN, **backend).fit(X, x + generator.normal(size=n_rows))
    assert model.feature_importances_[0] < 0.02
