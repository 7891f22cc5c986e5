"""SHAP values and importances, as a user asks for them."""

import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import array_api_strict
import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError

from gpugbdt import GBDTClassifier, GBDTRegressor, export
from gpugbdt.estimators import explaining
from gpugbdt.structures import table as tables
from tests.export.cases import SETTINGS, awkward_frame, every_case, fitted, probes, table, three_labels
from tests.models import EXACT

X, Y = table()


def test_a_conjunction_worked_by_hand(backend):
    """Fever and cough together score 80, and cough adds 10."""
    rows = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    model = GBDTRegressor(**EXACT | backend, n_estimators=1, max_depth=2).fit(rows, [0, 10, 0, 90])
    np.testing.assert_allclose(model.shap_values(rows[3:]), [[30, 35, 25]])
    np.testing.assert_allclose(model.shap_interactions(rows[3:]), [[[20, 10, 0], [10, 25, 0], [0, 0, 25]]])


@every_case
def test_values_add_up_to_the_raw_score(case):
    model = fitted(case)
    rows = probes(model)
    values, pairs = model.shap_values(rows), model.shap_interactions(rows)
    np.testing.assert_allclose(values.sum(axis=1), model.predict(rows, raw=True), rtol=0, atol=1e-12)
    np.testing.assert_allclose(pairs.sum(axis=2), values, rtol=0, atol=1e-12)
    np.testing.assert_array_equal(pairs, pairs.swapaxes(1, 2))


def test_blocks_chunks_and_layouts_change_nothing(backend, monkeypatch):
    model = GBDTClassifier(**SETTINGS | backend | {"n_estimators": 2}).fit(X, three_labels(Y))
    rows = np.where(np.abs(X[:50]) < 0.5, 0.0, X[:50])
    values, pairs = model.shap_values(rows), model.shap_interactions(rows[:9])
    assert (values.shape, pairs.shape) == ((50, 5, 3), (9, 5, 5, 3))
    monkeypatch.setattr(tables, "BLOCK_CELLS", 4 * 23)
    monkeypatch.setattr(explaining, "CHUNK_CELLS", 15 * 10)
    for form in (sparse.csr_array(rows), np.asfortranarray(rows), rows[::-1].astype(np.float32)[::-1]):
        np.testing.assert_allclose(model.shap_values(form), values, rtol=0, atol=1e-14)
    np.testing.assert_allclose(model.shap_interactions(rows[:9]), pairs, rtol=0, atol=1e-14)


def test_temporary_memory_is_bounded_by_the_chunk(monkeypatch):
    monkeypatch.setattr(explaining, "CHUNK_CELLS", 2**12)
    model, rows = fitted("squared_error"), np.tile(X, (50, 1))
    model.shap_interactions(X)
    tracemalloc.start()
    result = model.shap_interactions(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - result.nbytes < rows.nbytes + 20 * 8 * 2**12 < result.nbytes / 3


def test_a_frame_with_categories_in_another_order(backend):
    frame, y = awkward_frame()
    model = GBDTRegressor(**SETTINGS | backend).fit(frame, y)
    np.testing.assert_allclose(model.shap_values(frame.iloc[:, ::-1]).sum(axis=1), model.predict(frame))


def test_the_best_round_is_explained_without_its_offset():
    offset, noisy = np.linspace(0, 1, len(Y)), Y + 3 * np.random.default_rng(0).normal(size=len(Y))
    model = GBDTRegressor(**SETTINGS | {"n_estimators": 99}, early_stopping_rounds=3).fit(
        X, noisy, offset=offset
    )
    assert model.best_iteration_ < 90
    np.testing.assert_allclose(model.shap_values(X).sum(axis=1), model.predict(X, offset=0), atol=1e-12)


def test_threads_share_a_model():
    model = GBDTRegressor(**SETTINGS | {"n_jobs": 2}).fit(X, Y)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(model.shap_values, [X] * 16))
    np.testing.assert_array_equal(results, [model.shap_values(X)] * 16)


def test_the_reference_keeps_to_the_array_api():
    model = GBDTRegressor(**SETTINGS, kernels="reference", categorical_features=[3]).fit(X, Y)
    strict = array_api_strict.asarray(X[:9], device=array_api_strict.Device("device1"))
    np.testing.assert_array_equal(model.shap_values(strict), model.shap_values(X[:9]))
    np.testing.assert_array_equal(model.shap_interactions(strict), model.shap_interactions(X[:9]))


def test_cupy_in_gives_cupy_out(gpu):
    model = fitted("classes")
    for explain in (model.shap_values, model.shap_interactions):
        found = explain(gpu.asarray(X, dtype=gpu.float32))
        assert isinstance(found, gpu.ndarray)
        np.testing.assert_allclose(found.get(), explain(X), rtol=0, atol=1e-12)


def test_importances_of_a_known_tree():
    rows = np.array([[0, 0, 7], [0, 1, 7], [1, 0, 7], [1, 1, 7]] * 2)
    model = GBDTRegressor(**SETTINGS | EXACT | {"n_estimators": 1}).fit(rows, [0, 2, 10, 14] * 2)
    assert model.importances("count").tolist() == [1, 2, 0]
    assert model.importances("cover").tolist() == [8, 8, 0]
    np.testing.assert_allclose(model.importances("gain"), [242, 4 + 16, 0])
    np.testing.assert_allclose(model.feature_importances_, [242 / 262, 20 / 262, 0])
    with pytest.raises(ValueError, match=r"kind must be .*, not 'weight'"):
        model.importances("weight")


def test_only_a_fitted_model_is_explained_or_exported():
    with pytest.raises(NotFittedError):
        GBDTRegressor().shap_values(X)
    with pytest.raises(NotFittedError):
        export.encode(GBDTRegressor(), X)
    with pytest.raises(TypeError, match="must be a fitted gpugbdt estimator, not str"):
        export.encode("model.json", X)


WITHOUT_EXTRAS = """
import sys
sys.modules.update(dict.fromkeys(["matplotlib", "onnx", "treelite", "shap", "xgboost"]))
import gpugbdt.export as export
for step in ("import gpugbdt.plot", *(f"export.to_{tool}(0)" for tool in ("onnx", "treelite", "shap"))):
    try:
        exec(step)
    except ImportError as error:
        print(str(error).split()[-1])
"""


def test_an_absent_library_names_its_extra():
    result = subprocess.run(
        [sys.executable, "-c", WITHOUT_EXTRAS], capture_output=True, text=True, check=True
    )
    assert result.stdout.split() == ["'gpugbdt[plot]'", *["'gpugbdt[export]'"] * 3]
