"""`python -m gpugbdt check`, on short tables and with the emulator for a GPU."""

import runpy
import sys
from functools import partial

import numpy as np
import pytest

from gpugbdt.backends import selection
from gpugbdt.backends.cuda.backend import CudaBackend
from gpugbdt.checking import checks, command


@pytest.fixture
def check(monkeypatch, capsys):
    """Gives the exit status and the output, for a function that counts the GPUs."""

    def run(count_gpus):
        monkeypatch.setattr(selection, "count_gpus", count_gpus)
        monkeypatch.setattr(command, "checks", partial(checks.checks, n_rows=200))
        monkeypatch.setattr(sys, "argv", ["gpugbdt", "check"])
        with pytest.raises(SystemExit) as ended:
            runpy.run_module("gpugbdt", run_name="__main__")
        return ended.value.code, capsys.readouterr().out

    return run


def test_without_a_gpu_it_prints_versions_and_times(check):
    status, printed = check(lambda: 0)
    assert status == 0 and f"numpy {np.__version__}" in printed and "No GPU was found" in printed


def test_a_gpu_that_agrees_passes(check, cuda):
    status, printed = check(lambda: 1)
    assert status == 0 and printed.count("identical") == len(checks.checks("cpu", np.asarray, 10))


def test_a_gpu_that_is_off_by_one_bit_fails(check, cuda, monkeypatch):
    add_trees = CudaBackend.add_trees

    def add_wrongly(self, forest, trees, block, scores):
        add_trees(self, forest, trees, block, scores)
        scores[...] = self.xp.nextafter(scores, np.inf)

    monkeypatch.setattr(CudaBackend, "add_trees", add_wrongly)
    status, printed = check(lambda: 1)
    assert status == 1 and "DIFFERENT" in printed


def test_an_unusable_gpu_fails_with_its_cause(check):
    def count_gpus():
        raise selection.UnusableGpuError("The GPU cannot be used, since it is on fire")

    status, printed = check(count_gpus)
    assert status == 1 and "on fire" in printed
