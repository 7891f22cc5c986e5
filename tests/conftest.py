"""Fixtures that run a test on every backend. CUDA means the GPU if there is one, and else the emulator."""

import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from emulator import EmulatedRuntime
from gpugbdt.arithmetic import fixed_point
from gpugbdt.backends import selection
from gpugbdt.estimators import fitted

HAS_GPU = selection.count_gpus() > 0

BACKENDS = {
    "reference": {"device": "cpu", "kernels": "reference"},
    "numba": {"device": "cpu", "kernels": "tuned"},
    "cuda": {"device": "cuda", "kernels": "tuned"},
}
if HAS_GPU:
    BACKENDS["cupy"] = {"device": "cuda", "kernels": "reference"}

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


@pytest.fixture
def cuda(monkeypatch):
    """Makes device="cuda" work, for predictions of any size too, and gives its runtime."""
    monkeypatch.setattr(fitted, "MIN_GPU_ROWS", 0)
    if not HAS_GPU:
        runtime = EmulatedRuntime()
        monkeypatch.setattr(selection, "open_gpu", lambda number: runtime)
    return selection.open_gpu(None)


@pytest.fixture(params=BACKENDS)
def backend(request, cuda):
    """The estimator parameters that choose one backend."""
    return BACKENDS[request.param]


@pytest.fixture
def backends(cuda):
    """Those of every backend, the reference first."""
    return list(BACKENDS.values())


@pytest.fixture
def gpu():
    """CuPy, for tests that only hardware can run."""
    if not HAS_GPU:
        pytest.skip("needs a GPU")
    import cupy

    return cupy


@pytest.fixture(params=["wide", "narrow"])
def precision(request, monkeypatch):
    """Lets a small table take the narrow histograms of large ones."""
    if request.param == "narrow":
        monkeypatch.setattr(fixed_point, "MIN_NARROW_ROWS", 0)


@pytest.fixture
def data_folder():
    """The real tables, which are not part of the project."""
    folder = Path(os.environ.get("GPUGBDT_DATA", "absent"))
    if not (folder / "catalog.json").exists():
        pytest.skip("GPUGBDT_DATA does not name a folder of tables")
    return folder
