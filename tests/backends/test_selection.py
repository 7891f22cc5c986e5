"""Choosing a device, with a stand-in for the NVIDIA driver."""

import os
import sys
import warnings
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

from emulator import EmulatedRuntime
from gpugbdt import GBDTRegressor
from gpugbdt.backends import selection
from gpugbdt.estimators.fitted import MIN_GPU_ROWS

X = np.random.default_rng(0).normal(size=(MIN_GPU_ROWS, 3))
RUNTIME_MODULE = "gpugbdt.backends.cuda.cupy_runtime"


@pytest.fixture
def machine(monkeypatch):
    """Call it with the status of the driver's start, its GPUs, and what opens one. None means no CuPy."""

    def install(status, n_gpus, open_runtime=None):
        def count(reference):
            reference._obj.value = n_gpus
            return 0

        def describe(status, reference):
            reference._obj.value = b"driver mismatch"

        driver = SimpleNamespace(
            cuInit=lambda flags: status, cuDeviceGetCount=count, cuGetErrorString=describe
        )
        ctypes = SimpleNamespace(**vars(selection.ctypes) | {"CDLL": lambda name: driver})
        monkeypatch.setattr(selection, "ctypes", ctypes)
        for name in ("_start_driver", "_warn_once"):
            monkeypatch.setattr(selection, name, cache(getattr(selection, name).__wrapped__))
        monkeypatch.setitem(
            sys.modules, RUNTIME_MODULE, open_runtime and SimpleNamespace(open_runtime=open_runtime)
        )

    return install


def fit_on(device):
    return GBDTRegressor(n_estimators=2, max_depth=2, device=device).fit(X[:20], X[:20, 0])


def old_card(number):
    raise RuntimeError("its compute capability is 6.1")


@pytest.mark.filterwarnings("error")
def test_without_a_gpu(machine):
    machine(100, 0)
    assert fit_on("auto").device_ == "cpu"
    with pytest.raises(RuntimeError, match=r"none was found.*Install.*cuda13"):
        fit_on("cuda")


def test_a_gpu_that_does_not_exist(machine):
    machine(0, 2)
    with pytest.raises(ValueError, match=r"cuda:2.* 2 GPUs"):
        fit_on("cuda:2")


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ((0, 1), r"without CuPy.*Install"),
        ((0, 1, old_card), r"used: its compute capability is 6.1(?!.*Install)"),
        ((803, 1), r"CUDA error 803: driver mismatch(?!.*fork)"),
        ((3, 1), "forked"),
    ],
)
def test_an_unusable_gpu_gives_way_to_the_cpu_with_one_warning_unless_it_was_asked_for(
    machine, setting, cause
):
    machine(*setting)
    with pytest.warns(RuntimeWarning, match=cause) as caught:
        assert [fit_on(device).device_ for device in ("auto", "auto", "cpu")] == ["cpu"] * 3
    assert len(caught) == 1
    with pytest.raises(RuntimeError, match=cause):
        fit_on("cuda")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("device", ["auto", "cuda"])
def test_a_forked_child_predicts_a_large_table_on_the_cpu(machine, device):
    runtime = EmulatedRuntime()
    machine(0, 1, lambda number: runtime)
    model, expected = fit_on(device), fit_on("cpu").predict(X)
    assert model.device_ == runtime.name
    if not (child := os.fork()):
        try:
            runtime.launches.clear()
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                is_right = all((own.predict(X) == expected).all() for own in (model, fit_on("auto")))
            (warning,) = caught
            os._exit(0 if is_right and "forked" in str(warning.message) and not runtime.launches else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
