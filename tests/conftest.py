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


def pytest_addoption(parser):
    parser.addoption(
        "--cpu-only", action="store_true", help="leave out CUDA, where g++ cannot build the emulator"
    )


@pytest.fixture
def cuda(request, monkeypatch):
    """Makes device="cuda" work, for predictions of any size too, and gives its runtime."""
    if request.config.getoption("--cpu-only"):
        pytest.skip("needs CUDA")
    monkeypatch.setattr(fitted, "MIN_GPU_ROWS", 0)
    if not HAS_GPU:
        runtime = EmulatedRuntime()
        monkeypatch.setattr(selection, "open_gpu", lambda number: runtime)
    return selection.open_gpu(None)


@pytest.fixture(params=BACKENDS)
def backend(request):
    """The estimator parameters that choose one backend."""
    if BACKENDS[request.param]["device"] == "cuda" or not request.config.getoption("--cpu-only"):
        request.getfixturevalue("cuda")
    return BACKENDS[request.param]


@pytest.fixture
def backends(request):
    """Those of every backend, the reference first."""
    if request.config.getoption("--cpu-only"):
        return [BACKENDS["reference"], BACKENDS["numba"]]
    request.getfixturevalue("cuda")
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
