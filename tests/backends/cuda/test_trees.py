"""What is particular to the CUDA backend's growth: its launches, its pool and its ways of summing."""

import numpy as np
import pytest

from emulator import EmulatedRuntime, run_sanitized
from gpugbdt import GBDTClassifier, GBDTRegressor
from gpugbdt.backends import selection
from gpugbdt.backends.cuda import trees
from gpugbdt.trees import history
from tests.models import EXACT, assert_same_model


def table(n_rows, n_features=5):
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, n_features)).astype(np.float32)
    return X, X[:, 0] * X[:, 1] + random.normal(size=n_rows)


def emulate(monkeypatch, **limits):
    runtime = EmulatedRuntime(**limits)
    monkeypatch.setattr(selection, "open_gpu", lambda number: runtime)
    return runtime


@pytest.mark.parametrize(("n_classes", "gradient_launches"), [(2, 1), (7, 2)])
@pytest.mark.parametrize("depth", [1, 6])
def test_launches_follow_the_depth_alone(monkeypatch, depth, n_classes, gradient_launches):
    """Six for each level, whatever the number of nodes and classes."""
    X, _ = table(700)
    counts = []
    for rounds in (2, 3):
        runtime = emulate(monkeypatch)
        GBDTClassifier(device="cuda", n_estimators=rounds, max_depth=depth).fit(X, np.arange(700) % n_classes)
        counts.append(len(runtime.launches))
    assert counts[1] - counts[0] == 6 * depth + 2 + gradient_launches


def test_a_round_is_recorded_once_and_trees_cross_to_the_host_in_bulk(monkeypatch):
    """A recorded round cannot wait for the host: on a card its capture would fail."""
    runtime, recordings, downloads = emulate(monkeypatch), [], []
    record, to_host = runtime.record, history.to_host
    monkeypatch.setattr(runtime, "record", lambda work: recordings.append(work) or record(work))
    monkeypatch.setattr(history, "to_host", lambda array: downloads.append(array) or to_host(array))
    model = GBDTRegressor(device="cuda", n_estimators=12, max_depth=3, gamma=0.5, subsample=0.5)
    assert model.fit(*table(500)).n_estimators_ == 12
    assert (len(recordings), len(downloads)) == (1, 3)


@pytest.mark.parametrize("growth", [{"max_depth": 7}, {"max_depth": None}, {"max_leaf_nodes": 60}])
def test_evicted_histograms_are_rebuilt(monkeypatch, cuda, precision, growth):
    X, y = table(900)
    parameters = {"n_estimators": 2, "max_bin": 16, "max_depth": None} | EXACT | growth
    expected = GBDTRegressor(device="cpu", **parameters).fit(X, y)
    monkeypatch.setattr(trees, "MAX_POOL_BYTES", 10 * 5 * 16 * 16)
    assert_same_model(expected, GBDTRegressor(device="cuda", **parameters).fit(X, y))


@pytest.mark.parametrize("max_bin", [300, 700, 2000, 9000])
def test_each_way_of_summing_uint16_features(cuda, precision, max_bin):
    """Two slices, three slices, a shared table of its own, and global memory."""
    X, y = table(10_000, 3)
    X[:, 2], X[::7, 0] = np.round(X[:, 2]), np.nan
    parameters = {"n_estimators": 2, "max_depth": 3, "max_bin": max_bin, "min_samples_leaf": 5}
    assert_same_model(*(GBDTRegressor(device=name, **parameters).fit(X, y) for name in ("cpu", "cuda")))


def test_rows_partitioned_in_several_phases(cuda):
    X, y = table(2 * trees.PHASE_TILES * trees.TILE_ROWS + 12_345, 2)
    parameters = {"n_estimators": 1, "max_depth": 4} | EXACT
    assert_same_model(*(GBDTRegressor(device=name, **parameters).fit(X, y) for name in ("cpu", "cuda")))


def test_whole_fits_under_the_address_and_alignment_sanitizers():
    if selection.count_gpus():
        pytest.skip("compute-sanitizer watches these fits on a GPU: make gpu-sanitize")
    finished = run_sanitized("-m", "tests.backends.cuda.sanitized_fits")
    assert finished.returncode == 0, finished.stderr[-3000:]
    assert "every kernel ran" in finished.stdout
