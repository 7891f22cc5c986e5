"""Values, weights and layouts that break other libraries. Only the number and size of trees are set."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpugbdt import GBDTClassifier, GBDTRegressor
from tests.models import EXACT, assert_same_model

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(400, 3))
Y = 2 * X[:, 0] + np.sin(3 * X[:, 1]) + 0.1 * RANDOM.normal(size=len(X))
FEW = {"n_estimators": 5, "learning_rate": 0.7, "max_depth": 3}


def thresholds(column, y, backend, **parameters):
    """Every edge that one unlimited tree finds a use for."""
    model = GBDTRegressor(**EXACT, n_estimators=1, max_depth=None, **parameters, **backend)
    nodes = model.fit(column[:, None], y).trees_table()
    return np.unique(nodes["threshold"][nodes["left"] >= 0])


@pytest.mark.parametrize(
    "values",
    [
        *(
            np.array([1_700_000_000, 1_700_000_001], dtype)
            for dtype in (np.int32, np.uint32, np.int64, float)
        ),
        np.array([1, np.nextafter(1, 2)]),
        np.array([1, np.nextafter(np.float32(1), np.float32(2))], np.float32),
        np.array([0, 1e-45], np.float32),
        np.array([1e308, 1.7e308]),
        np.array([-np.inf, -1e308]),
        np.array([1e308, np.inf]),
        np.array([-np.inf, np.inf], np.float32),
    ],
    ids=repr,
)
def test_neighbouring_values_are_told_apart(backend, values):
    y = np.arange(100) % 2
    model = GBDTClassifier(n_estimators=1, max_depth=1, **backend).fit(values[y, None], y)
    assert_array_equal(model.predict(values[:, None]), [0, 1])
    assert values[0].item() <= model.trees_table()["threshold"][0] < values[1].item()


def test_infinity_is_not_missing(backend):
    column = np.tile([0, 1, np.inf, np.nan], 25)[:, None]
    y = np.isnan(column[:, 0])
    assert_array_equal(GBDTClassifier(**FEW, **backend).fit(column, y).predict(column), y)


@pytest.mark.parametrize("heavier", [0, 1])
def test_a_gap_seen_only_at_predict_follows_the_heavier_child(backend, heavier):
    x = np.repeat([heavier, 1 - heavier], [70, 30]).astype(float)
    model = GBDTRegressor(**FEW, **backend).fit(x[:, None], x)
    assert model.predict([[np.nan]]) == model.predict([[heavier]]) == pytest.approx(heavier, abs=0.05)


def test_rows_of_zero_weight_are_as_if_dropped(backend, precision):
    weights = np.arange(len(X)) % 3
    model = GBDTRegressor(**FEW, max_bin=16, subsample=0.7, **backend)
    dropped = GBDTRegressor(**model.get_params()).fit(X[weights > 0], Y[weights > 0], weights[weights > 0])
    assert_same_model(model.fit(X, Y, sample_weight=weights), dropped)


@pytest.mark.parametrize("max_bin", [8, 1024])
def test_weight_two_is_the_row_twice(backend, max_bin):
    weights = 1 + (X[:, 0] > 0)
    weighted, repeated = (GBDTRegressor(**FEW, max_bin=max_bin, **backend) for _ in range(2))
    weighted.fit(X, Y, sample_weight=weights)
    repeated.fit(np.repeat(X, weights, axis=0), np.repeat(Y, weights))
    assert_array_equal(weighted.trees_table()["threshold"], repeated.trees_table()["threshold"])
    assert_allclose(weighted.predict(X), repeated.predict(X), atol=1e-10)


@pytest.mark.parametrize("weight", [1e-8, 1 / len(X)])
def test_tiny_weights_are_as_good_as_ones(backend, weight):
    expected = GBDTClassifier(**FEW, **backend).fit(X, Y > 0).predict_proba(X)
    model = GBDTClassifier(**FEW, **backend).fit(X, Y > 0, sample_weight=np.full(len(X), weight))
    assert_allclose(model.predict_proba(X), expected, atol=1e-9)


def test_one_huge_weight_does_not_drown_the_rest(backend, precision):
    x, weights = np.tile([-1.0, 1.0], 500), np.r_[1e6, np.ones(999)]
    model = GBDTRegressor(**FEW | {"n_estimators": 8}, **backend).fit(x[:, None], x, sample_weight=weights)
    assert_allclose(model.predict([[-1], [1]]), [-1, 1], atol=1e-3)


def test_units_do_not_matter(backend):
    expected = GBDTRegressor(**FEW, **backend).fit(X, Y).predict(X)
    for scale, shift in ((1e-5, 0), (1e20, 0), (1, 1e9)):
        predictions = GBDTRegressor(**FEW, **backend).fit(X, scale * Y + shift).predict(X)
        assert_allclose((predictions - shift) / scale, expected, atol=1e-5)


def test_the_rest_is_learned_beside_a_huge_target(backend, precision):
    """The outlier has a column to itself. Sixteen bits would round the others' differences to nothing."""
    table, y = np.column_stack([np.tile(X, (10, 1)), np.zeros(10 * len(X))]), np.tile(Y, 10)
    table[0, -1], y[0] = 1, 1e6 * Y.std()
    parameters = {"reg_lambda": 0.0, "min_child_weight": 1.0, "n_estimators": 1, "max_depth": 4}
    predictions = GBDTRegressor(**EXACT | parameters, **backend).fit(table, y).predict(table)
    assert np.corrcoef(predictions[1:], y[1:])[0, 1] > 0.9


def test_isolated_values_get_their_own_bin(backend):
    column = np.r_[np.random.default_rng(0).normal(size=30_000), np.full(25, 999.0)]
    model = GBDTRegressor(**EXACT, n_estimators=1, max_depth=1, **backend).fit(column[:, None], column == 999)
    assert_allclose(model.predict(column[:, None]), column == 999, atol=1e-9)


def test_a_very_common_value_takes_one_bin(backend):
    column = np.r_[np.zeros(2000), np.linspace(1, 2, 300)]
    edges = thresholds(column, column, backend, max_bin=16)
    assert_allclose(np.bincount(np.searchsorted(edges, column)), [2000] + [20] * 15, atol=2)


@pytest.mark.parametrize(("n_values", "has_gaps", "n_edges"), [(8, False, 7), (9, False, 7), (8, True, 6)])
def test_missing_counts_toward_max_bin(backend, n_values, has_gaps, n_edges):
    column = np.r_[np.repeat(np.arange(float(n_values)), 5), [np.nan] * has_gaps]
    edges = thresholds(column, np.nan_to_num(column, nan=-50), backend, max_bin=8)
    assert np.isfinite(edges).sum() == n_edges


def test_a_value_that_the_sample_of_rows_misses_still_gets_its_split():
    """Edges come from about 65,000 rows, which leave out most of these forty single values."""
    column = np.zeros(200_000)
    column[::5000] = np.arange(1, 41)
    assert_array_equal(thresholds(column, column, {}).astype(np.float32), np.arange(40) + 0.5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_memory_layout_does_not_matter(backend, dtype, tmp_path):
    table = X.astype(dtype)
    np.save(tmp_path / "table.npy", table)
    layouts = {
        "strided": np.repeat(np.repeat(table, 2, axis=0), 3, axis=1)[::2, ::3],
        "reversed": table[::-1, ::-1].copy()[::-1, ::-1],
        "Fortran": np.asfortranarray(table),
        "mapped": np.load(tmp_path / "table.npy", mmap_mode="r"),
        "byte-swapped": table.astype(table.dtype.newbyteorder()),
    }
    y, weights = Y[::-1].copy()[::-1], np.ones(2 * len(X))[::2]
    parameters = FEW | {"n_estimators": 1} | backend
    expected = GBDTRegressor(**parameters).fit(table, Y, sample_weight=weights.copy())
    for name, layout in layouts.items():
        model = GBDTRegressor(**parameters).fit(layout, y, sample_weight=weights)
        assert_same_model(expected, model)
        assert_array_equal(model.predict(layout), expected.predict(table), err_msg=name)
        assert_array_equal(layout, X.astype(dtype), err_msg=name)
    assert_array_equal(y, Y)
    assert_array_equal(weights, 1)
