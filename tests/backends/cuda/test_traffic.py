"""Bytes, bank conflicts and races in the kernels, as the emulator's tracer counts them."""

import subprocess
import sys

import numpy as np
import pytest

from bench.counts import count_round
from bench.stages import floor_bytes
from bench.tables import Shape, Table, generate
from emulator.sanitizers import ROOT


@pytest.mark.parametrize("n_features", [5, 16, 28, 40])
@pytest.mark.parametrize("n_values", [2, 256])
def test_no_two_lanes_of_a_histogram_add_share_a_bank(precision, n_features, n_values):
    """With two values nearly every lane wants the same bin, and with 256 they want bins at random."""
    random = np.random.default_rng(0)
    X = random.integers(n_values, size=(1001, n_features)).astype(np.float32)
    own = count_round(Table(X, X[:, 0] + random.normal(size=len(X)), 0), 2)["build_histograms"]
    assert own["atomic_wavefronts"] == own["atomic_requests"] >= 2 * X.size / 32


@pytest.mark.parametrize(
    ("shape", "factor"),
    [(Shape(40_000, 28, 2), 1.4), (Shape(40_000, 13, 2, levels=(29, 347, 352)), 1.55)],
    ids=["higgs", "airline"],
)
def test_a_round_moves_little_more_than_the_floor(shape, factor):
    counts, floors = count_round(generate(shape), 6), floor_bytes(shape, 6)
    assert 1 < sum(own["rows"] for own in counts.values()) / sum(floors.values()) < factor
    for kernel, floor in floors.items():
        assert 0.75 < counts[kernel]["rows"] / floor < 1.3, kernel
    # Coalesced loads ask for few sectors twice.
    histograms = counts["build_histograms"]
    assert histograms["requested"] < 1.4 * (histograms["rows"] + histograms["histograms"])


def test_whole_fits_have_no_race_in_shared_memory():
    command = [sys.executable, "-m", "tests.backends.cuda.sanitized_fits", "--races"]
    finished = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert finished.stdout == "every kernel ran\n", finished.stderr[-3000:]
