"""Sharing a card with other libraries, threads and cards, with stand-ins for CuPy."""

import importlib.util
import sys
from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import MagicMock

import array_api_compat
import numpy as np
import pytest

from emulator import EmulatedRuntime
from gpugbdt import Dataset, GBDTRegressor, arrays
from gpugbdt.backends import selection
from gpugbdt.backends.cuda.backend import MAX_CAPTURES
from tests.models import assert_same_model

X = np.random.default_rng(0).normal(size=(200, 3))
Y = X[:, 0] * X[:, 1]


def regressor(device, n_estimators=2):
    return GBDTRegressor(n_estimators=n_estimators, max_depth=2, device=device)


@pytest.fixture
def cupy(monkeypatch):
    cupy = MagicMock(ndarray=type("ndarray", (), {}))
    cupy.cuda.Device().configure_mock(compute_capability="90", mem_info=(1000, 2**36))
    cupy.get_default_memory_pool().free_bytes.return_value = 0
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    return cupy


@pytest.fixture
def runtime(cupy, monkeypatch):
    """The real `CupyRuntime`, from a private copy of its module."""
    monkeypatch.setitem(sys.modules, "array_api_compat.cupy", cupy)
    monkeypatch.setattr(array_api_compat, "cupy", cupy, raising=False)
    spec = importlib.util.find_spec("gpugbdt.backends.cuda.cupy_runtime")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module.CupyRuntime(0)


@pytest.fixture
def emulator(monkeypatch):
    emulator = EmulatedRuntime()
    monkeypatch.setattr(selection, "open_gpu", lambda number: emulator)
    return emulator


def cuda_error(status):
    error = RuntimeError(f"CUDA error {status}")
    error.status = status
    return error


def test_an_old_card_is_refused(cupy, runtime):
    cupy.cuda.Device().compute_capability = "61"
    with pytest.raises(RuntimeError, match=r"capability is 6\.1, and the kernels need 7\.5"):
        type(runtime)(0)


def test_a_fit_may_use_what_another_librarys_pool_holds_free(cupy, runtime, emulator):
    """As under RMM, the driver has next to nothing left."""
    emulator.free_bytes, emulator.can_allocate = runtime.free_bytes, runtime.can_allocate
    assert_same_model(regressor("cpu").fit(X, Y), regressor("cuda").fit(X, Y))
    cupy.cuda.alloc.side_effect = MemoryError("std::bad_alloc")
    with pytest.raises(MemoryError, match="but 1,000 are free"):
        regressor("cuda").fit(X, Y)


@pytest.mark.parametrize("in_work", [None, cuda_error(901), MemoryError()])
def test_a_capture_that_is_spoiled_or_finds_no_memory_is_ended_and_dropped(cupy, runtime, in_work):
    stream = cupy.cuda.Stream()
    stream.end_capture.side_effect = cuda_error(901)
    assert runtime.record(MagicMock(side_effect=in_work)) is None
    stream.end_capture.assert_called_once()


def test_a_capture_that_its_own_work_spoils_is_an_error(cupy, runtime):
    cupy.cuda.Stream().end_capture.side_effect = cuda_error(901)
    with pytest.raises(RuntimeError, match="error 900"):
        runtime.record(MagicMock(side_effect=cuda_error(900)))


@pytest.mark.parametrize("n_spoiled", [1, 99])
def test_a_fit_goes_on_after_spoiled_captures(emulator, n_spoiled):
    record = emulator.record
    emulator.record = spy = MagicMock(
        side_effect=lambda work: record(work) if spy.call_count > n_spoiled else None
    )
    assert_same_model(regressor("cpu", 6).fit(X, Y), regressor("cuda", 6).fit(X, Y))
    assert spy.call_count == min(n_spoiled + 1, MAX_CAPTURES)


def test_tables_and_vectors_on_another_gpu_than_the_current_one(cupy, monkeypatch):
    current = cupy.cuda.Device()
    current.id = 0

    class OnGpu:
        """As CuPy's array, it can be read only while its GPU is current, but `get` always works."""

        def __init__(self, values, number):
            self.get, self.device = values.copy, SimpleNamespace(id=number)

        def __array__(self, dtype=None, copy=None):
            assert current.id == self.device.id, "The array resides on another device"
            return self.get()

    @contextmanager
    def made_current(number):
        before, current.id = current.id, number
        yield
        current.id = before

    def open_gpu(number):
        opened.append(number)
        emulator = EmulatedRuntime()
        emulator.activate = lambda: made_current(number)
        return emulator

    monkeypatch.setattr(arrays, "is_cupy_array", lambda values: isinstance(values, OnGpu))
    monkeypatch.setattr(selection, "open_gpu", open_gpu)
    expected, opened = (
        regressor("cpu").fit(X, Y, Y**2, offset=Y / 2, eval_set=[Dataset(X, Y, offset=0.0)]),
        [],
    )
    for device in ("cuda", "cuda:0", "cpu"):
        watched = Dataset(OnGpu(X, 2), OnGpu(Y, 1), offset=0.0)
        model = regressor(device)
        model.fit(OnGpu(X, 1), OnGpu(Y, 0), OnGpu(Y**2, 2), offset=OnGpu(Y / 2, 1), eval_set=[watched])
        assert_same_model(expected, model)
        assert model.evals_result_ == expected.evals_result_
    assert opened == [1, 0]
    np.testing.assert_array_equal(
        model.predict(OnGpu(X, 1), offset=OnGpu(Y, 2)), expected.predict(X, offset=Y)
    )
    assert opened[-1] == 1
