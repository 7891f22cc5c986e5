"""Prediction from any layout of memory, from many threads, and after a fork."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from scipy import sparse

from gpugbdt import GBDTClassifier, GBDTRegressor
from gpugbdt.backends.selection import select_backend
from gpugbdt.structures.thresholds import are_float32_safe, threshold_between
from gpugbdt.tables.reader import TableReader
from gpugbdt.tables.schema import Schema
from tests.forests import draw_forest, draw_rows
from tests.models import assert_same_model

rng = np.random.default_rng(0)
X = rng.choice([-np.inf, -1e-40, -0.0, 0.0, np.nan, np.inf, *rng.normal(size=30)], (4000, 4)).astype(
    np.float32
)
y = rng.normal(size=len(X))
FRAME = pl.DataFrame(X).cast({"column_0": pl.Float64}).fill_nan(None)
FRAME = FRAME.with_columns(pl.col("column_1").cast(pl.String) + " kg")


def fit(X):
    return GBDTRegressor(device="cpu", n_estimators=11, max_depth=11, n_jobs=3).fit(X, y)


@pytest.fixture(scope="module")
def model():
    return fit(X)


def unaligned(array):
    moved = np.ndarray(array.shape, array.dtype, bytearray(array.nbytes + 1), offset=1)
    moved[...] = array
    return moved


LAYOUTS = {
    "by column": np.asfortranarray,
    "reversed": lambda array: array[::-1, ::-1].copy()[::-1, ::-1],
    "strided": lambda array: np.repeat(array, 3, axis=1)[:, ::3],
    "read-only": lambda array: np.broadcast_to(array, array.shape),
    "unaligned": unaligned,
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_layout_of_a_table_changes_nothing(model, layout, dtype):
    arranged = LAYOUTS[layout](X.astype(dtype))
    assert_same_model(model, fit(arranged))
    np.testing.assert_array_equal(model.predict(arranged), model.predict(X))


def test_deep_trees_and_extreme_values_match_the_reference():
    model = fit(X)
    leaves, predictions = model.apply(X), model.predict(X)
    model.set_params(kernels="reference")
    np.testing.assert_array_equal(leaves, model.apply(X))
    np.testing.assert_array_equal(predictions, model.predict(X))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("n_rows", [63, 64, 65, len(X)])
def test_small_trees_of_many_classes_match_the_reference(container, n_rows):
    model = GBDTClassifier(device="cpu", n_estimators=5, max_depth=3, n_jobs=3).fit(X, np.digitize(y, [0, 1]))
    rows = container(X[:n_rows])
    stages = list(model.staged_decision_function(rows))
    np.testing.assert_array_equal(stages[-1], model.decision_function(rows))
    model.set_params(kernels="reference")
    np.testing.assert_array_equal(stages, list(model.staged_decision_function(rows)))


@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize(("depth", "categorical"), [(2, ()), (7, ()), (7, tuple(range(0, 300, 3)))])
def test_forests_of_many_features_match_the_reference(container, depth, categorical):
    """Rows come in several tiles and pieces, and the last columns are beyond any that a tree uses."""
    forest = draw_forest(depth, 300, depth, n_trees=19, categorical=categorical)
    rows = np.pad(draw_rows(depth, 777, 300, categorical), ((0, 0), (0, 5)), constant_values=1)
    assert_matches_the_reference(forest, range(2, 19), rows, container)


@pytest.fixture
def always_sweeps(monkeypatch):
    monkeypatch.setattr("gpugbdt.backends.cpu.walk_trees.sweep_cost", lambda *_: 0)
    monkeypatch.setattr("gpugbdt.backends.cpu.walk_trees.MIN_SWEPT_STEPS", 1)
    monkeypatch.setattr("gpugbdt.backends.cpu.walk_trees.MIN_PLANNED_ROWS", 1)
    monkeypatch.setattr("gpugbdt.backends.cpu.walk_trees.PLANNED_ROWS_PER_LEAF", 0.01)
    monkeypatch.setattr("gpugbdt.backends.cpu.walk_trees._walk", None)


def assert_matches_the_reference(forest, trees, rows, container=np.asarray):
    reader = TableReader(Schema(None, (None,) * rows.shape[1]))
    scores, leaves = np.ones((2, len(rows), forest.n_outputs)), []
    for kernels, own, table in zip(("tuned", "reference"), scores, (container(rows), rows), strict=True):
        backend, block = select_backend("cpu", kernels, 3), next(reader.read(table).blocks())
        backend.add_trees(forest, trees, block, own)
        leaves.append(backend.walk_trees(forest, block))
    np.testing.assert_array_equal(*scores)
    np.testing.assert_array_equal(*leaves)


@pytest.mark.usefixtures("always_sweeps")
@pytest.mark.parametrize("container", [*LAYOUTS.values(), sparse.csr_array])
@pytest.mark.parametrize(
    ("n_rows", "n_features", "shape"),
    [
        (64, 3, {"depth": 0}),
        (65, 1, {"depth": 1}),
        (2100, 5, {"depth": 5, "n_outputs": 3}),
        (513, 1100, {"depth": 10, "stop": 0.02}),
        (700, 6, {"depth": 7, "categorical": (0, 4)}),
        (191, 40, {"depth": 70, "chain": True}),
    ],
)
def test_a_sweep_matches_the_reference(container, n_rows, n_features, shape):
    forest = draw_forest(1, n_features, **shape)
    rows = draw_rows(2, n_rows, n_features + 2, shape.get("categorical", ()))
    assert_matches_the_reference(forest, range(forest.n_trees), rows, container)
    assert_matches_the_reference(forest, forest.trees_of(1, 3), rows.astype(np.float32), container)


@pytest.mark.usefixtures("always_sweeps")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("are_safe", [False, True])
@pytest.mark.filterwarnings("ignore:overflow encountered")
def test_a_sweep_parts_the_nearest_values_as_a_walk_does(dtype, are_safe):
    random, forest = np.random.default_rng(3), draw_forest(3, 2, 4, n_trees=40)
    marks = np.array(
        [-np.inf, -1e300, -3.4e38, -1.0, -1e-45, -1e-320, 0.0, 1e-40, 0.1, 2**24 + 1, 1e39, np.inf]
    )
    if are_safe:
        marks = np.array([*(threshold_between(*pair) for pair in pairwise(marks[1:-1])), np.inf])
        marks = marks[are_float32_safe(marks) | np.isinf(marks)]
    forest = replace(
        forest, threshold=np.where(forest.left < 0, np.nan, random.choice(marks, len(forest.left)))
    )
    cells = marks.astype(dtype)
    cells = np.concatenate([cells, -cells, *(np.nextafter(cells, dtype(end)) for end in (-np.inf, np.inf))])
    assert_matches_the_reference(forest, range(40), random.choice(cells, (500, 2)))


def test_trees_of_too_many_leaves_are_walked():
    forest = draw_forest(4, 3, 13, n_trees=1, stop=0)
    assert_matches_the_reference(forest, range(1), draw_rows(4, 20_000, 3))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_one_row_gets_what_it_gets_among_many(n_classes, layout):
    labels = np.digitize(y, range(n_classes - 1))
    model = GBDTClassifier(device="cpu", n_estimators=5, max_depth=3).fit(X, labels)
    for method in (model.predict, model.predict_proba, model.decision_function, model.predict_log_proba):
        alone = [method(LAYOUTS[layout](X[row : row + 1])) for row in range(20)]
        np.testing.assert_array_equal(np.concatenate(alone), method(X)[:20], strict=True)


@pytest.mark.parametrize("dtype", ["bool", "u1", "i4", "i8", "f2", ">f4"])
def test_a_table_that_is_converted_in_small_blocks(model, dtype, monkeypatch):
    monkeypatch.setattr("gpugbdt.tables.array_table.CACHED_CELLS", 100)
    rows = np.random.default_rng(1).integers(0, 3, (90, 4)).astype(dtype)
    np.testing.assert_array_equal(model.predict(rows), model.predict(rows.astype(np.float64)))


def test_threads_may_predict_at_once():
    model, sizes = fit(X), [1, 7, 300, len(X)] * 8
    with ThreadPoolExecutor(6) as threads:
        results = list(threads.map(lambda size: model.predict(X[:size]), sizes))
    for size, result in zip(sizes, results, strict=True):
        np.testing.assert_array_equal(result, model.predict(X)[:size])


def fit_and_predict():
    return fit(FRAME).predict(FRAME)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_forked_child_fits_and_predicts():
    expected = fit_and_predict()
    with multiprocessing.get_context("fork").Pool(1) as child:
        np.testing.assert_array_equal(child.apply_async(fit_and_predict).get(timeout=60), expected)
