"""Requests that cannot finish in the memory at hand are refused before they start."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from sklearn.model_selection import KFold

from gpugbdt import GBDTClassifier, GBDTRegressor, cross_validate
from gpugbdt.backends import host_memory
from gpugbdt.backends.cpu.backend import CpuBackend
from gpugbdt.inputs.footprint import Footprint
from gpugbdt.structures.bins import BinnedTable, Bins
from gpugbdt.tables.array_table import ArrayTable

X = np.random.default_rng(0).random((20_000, 3))
Y = X[:, 0] * X[:, 1]


@pytest.fixture
def small_host(monkeypatch):
    monkeypatch.setattr(host_memory, "free_host_bytes", lambda: 10**8)


def test_an_identifier_as_the_class_is_refused(small_host):
    with pytest.raises(MemoryError, match=r"20,000 rows by 3 columns with 900 classes.* only 100,000,000"):
        GBDTClassifier(device="cpu").fit(X, np.arange(len(X)) % 900)


def test_a_model_too_large_to_hold_is_refused_unless_its_fit_may_stop_early(small_host):
    endless = GBDTRegressor(n_estimators=10**7, learning_rate=1.0, max_depth=2, device="cpu")
    with pytest.raises(MemoryError, match=r"model of 10,000,000 rounds.*Lower n_estimators"):
        endless.fit(X[:50], Y[:50])
    assert endless.set_params(callbacks=[lambda _: True]).fit(X[:50], Y[:50]).n_estimators_ == 1
    endless.set_params(callbacks=None, early_stopping_rounds=1).fit(X[:50], Y[:50])
    assert endless.n_estimators_ < 100


def test_folds_are_refused_for_their_models_or_for_training_at_once(small_host):
    with pytest.raises(MemoryError, match=r"each of 200 folds.*Use fewer folds"):
        cross_validate(GBDTRegressor(n_estimators=500, max_depth=6, device="cpu"), X, Y, cv=KFold(200))
    model = GBDTRegressor(n_estimators=1, max_depth=1, device="cpu", early_stopping_rounds=1)
    with pytest.raises(MemoryError, match=r"200 folds .* early stopping trains at once"):
        cross_validate(model, X, Y, cv=KFold(200))
    assert (
        len(cross_validate(model.set_params(early_stopping_rounds=None), X, Y, cv=KFold(200)).models) == 200
    )


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_derived_columns_count(form, monkeypatch):
    needs, codes = [], form(np.floor(X * 20))
    monkeypatch.setattr(CpuBackend, "require_memory", lambda _, needed, rows: needs.append((needed, rows)))
    before_binning = []
    for kinds in (False, ["statistics", "pairs"]):
        settings = {"n_estimators": 1, "categorical_features": [0, 1, 2], "derived_features": kinds}
        GBDTRegressor(**settings, device="cpu").fit(codes, Y)
        before_binning.append(needs[-2])
    (plain, _), (derived, rows) = before_binning
    assert (derived - plain) // len(X) == 9 * (1 if form is np.asarray else 6)
    assert rows.endswith("3 columns and 9 derived columns")


def test_folds_are_refused_for_their_masks(small_host):
    with pytest.raises(MemoryError, match="20,000 folds of 20,000 rows"):
        cross_validate(GBDTRegressor(device="cpu"), X, Y, cv=KFold(len(X)))


def test_the_estimate_for_many_classes_is_just_below_the_measured_peak(monkeypatch):
    labels, model = np.arange(len(X)) % 30, GBDTClassifier(n_estimators=1, max_depth=2, device="cpu")
    model.fit(X, labels)
    estimates = []
    monkeypatch.setattr("gpugbdt.backends.interface.require_host_memory", lambda n, *_: estimates.append(n))
    tracemalloc.start()
    model.fit(X, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 0.6 * peak < max(estimates) <= peak


def test_a_high_max_bin_counts_only_where_columns_have_that_many_values(small_host):
    many, model = np.tile(X, 4), GBDTClassifier(n_estimators=1, max_depth=1, max_bin=20_000, device="cpu")
    assert model.fit(many.round(1), np.arange(len(X)) % 10).n_estimators_ == 1
    with pytest.raises(MemoryError, match="12 columns with 10 classes"):
        model.fit(many, np.arange(len(X)) % 10)


@pytest.mark.parametrize("by_row", [False, True])
@pytest.mark.parametrize("counts", [[9] * 3, [256] * 17, [257, 765, 766, 4], [600] * 11])
def test_bins_are_counted_with_their_width_slices_and_padding(counts, by_row):
    counts, never = np.array(counts), np.zeros(len(counts), bool)
    table = BinnedTable.allocate(
        Bins(np.ones(counts.sum()), counts, never, never), 7, np, "cpu", by_row=by_row
    )
    footprint = Footprint(None, ArrayTable(np.empty((7, len(counts)))), 0, False)
    assert (
        footprint.bin_bytes(counts, by_row)
        == table.rows.nbytes + table.columns.nbytes + table.uint16_columns.nbytes
    )


@pytest.mark.parametrize(
    ("line", "files"),
    [
        ("0::/job/step", {"job/memory.max": "{}", "job/step/memory.max": "max"}),
        ("4:memory:/of/the/host", {"memory/memory.limit_in_bytes": "{}"}),
    ],
)
def test_a_control_group_limits_the_process(line, files, tmp_path, monkeypatch):
    monkeypatch.setattr(host_memory, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(host_memory, "CGROUPS", tmp_path)
    unlimited, limit = host_memory.free_host_bytes(), host_memory.psutil.virtual_memory().total - 2**28
    for name, text in (files | {"own": f"1:cpu:/\n{line}\n"}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text.format(limit))
    assert unlimited - host_memory.free_host_bytes() == pytest.approx(2**28, rel=0.02)


LIMITED = """
import resource, psutil
from gpugbdt.backends.host_memory import free_host_bytes
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**27, -1))
print(free_host_bytes())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces it")
def test_a_limit_on_address_space_counts():
    assert int(subprocess.check_output([sys.executable, "-c", LIMITED])) == pytest.approx(2**27, rel=0.02)
