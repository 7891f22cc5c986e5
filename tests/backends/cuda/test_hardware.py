"""What only a real GPU can show."""

import gc

import numpy as np
import pandas as pd
import pytest

from gpugbdt import GBDTClassifier, GBDTRegressor
from tests.models import EXACT, assert_same_model


def table(n_rows, n_features):
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, n_features)).astype(np.float32)
    y = X[:, 0] * X[:, 1] + np.sin(3 * X[:, 2]) + random.normal(size=n_rows)
    X[::11, 2] = np.nan
    return X, y


def test_arrays_on_the_gpu_stay_there(gpu):
    X, y = table(3000, 6)
    labels, weights = np.digitize(y, [-1, 1]), np.abs(y)
    on_host = GBDTClassifier(device="cpu", n_estimators=4).fit(X, labels, weights)
    on_gpu = GBDTClassifier(n_estimators=4).fit(*map(gpu.asarray, (X, labels, weights)))
    assert on_gpu.device_ == "cuda:0"
    assert_same_model(on_host, on_gpu)
    for method in ("predict", "predict_proba", "decision_function", "apply"):
        answer = getattr(on_gpu, method)(gpu.asarray(X))
        assert isinstance(answer, gpu.ndarray)
        np.testing.assert_array_equal(answer.get(), getattr(on_host, method)(X))


def test_ten_repeats_equal_the_cpu_model(gpu):
    X, y = table(1_500_000, 20)
    parameters = {"n_estimators": 8, "max_depth": 9, "subsample": 0.8}
    expected = GBDTClassifier(device="cpu", **parameters).fit(X, y > 0)
    X, labels = gpu.asarray(X), gpu.asarray(y > 0)
    for _ in range(10):
        assert_same_model(expected, GBDTClassifier(device="cuda", **parameters).fit(X, labels))


@pytest.mark.parametrize("name", ["higgs_sample", "covertype_15k", "california"])
def test_real_tables_give_the_cpu_model(gpu, data_folder, name):
    frame = pd.read_parquet(data_folder / f"{name}.parquet")
    estimator, y = GBDTRegressor if name == "california" else GBDTClassifier, frame.pop("target")
    assert_same_model(*(estimator(device=on, n_estimators=100).fit(frame, y) for on in ("cpu", "cuda")))


def test_fifty_kept_models_hold_no_device_memory(gpu):
    X, y = map(gpu.asarray, table(100_000, 10))
    pool, models, used = gpu.get_default_memory_pool(), [], []
    gc.collect()
    gc.disable()
    try:
        for _ in range(50):
            models.append(GBDTRegressor(device="cuda", n_estimators=3).fit(X, y))
            used.append(pool.total_bytes())
    finally:
        gc.enable()
    assert max(used) == used[0]
    assert pool.total_bytes() - pool.used_bytes() < X.nbytes


def test_a_table_of_more_than_2_to_the_32_cells(gpu):
    n_rows, n_features = 2**26 + 2**20, 64
    if gpu.cuda.Device().mem_info[0] < 5 * n_rows * n_features + 2**33:
        pytest.skip("needs 30 GB of GPU memory")
    X = gpu.zeros((n_rows, n_features), dtype=gpu.float16)
    # Only the last rows, past 2^32 cells, tell the three values apart.
    X[-3000:, -1], X[-2000:, -1], X[-1000:, -1] = 1, 2, np.nan
    y = gpu.zeros(n_rows)
    y[-3000:], y[-2000:], y[-1000:] = 10, 20, 30
    model = GBDTRegressor(device="cuda", n_estimators=1, max_depth=3, **EXACT).fit(X, y)
    assert float(gpu.abs(model.predict(X) - y).max()) < 1e-6
