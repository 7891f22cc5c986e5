"""What is particular to the Numba backend's growth: threads, runs, the pool, and a share of the rows."""

import numpy as np
import pytest
from scipy import sparse

from gpugbdt import GBDTClassifier, GBDTRegressor
from gpugbdt.arithmetic.fixed_point import MAX_RUN
from gpugbdt.backends.cpu import histograms, launching
from gpugbdt.backends.cpu.backend import CpuBackend
from gpugbdt.backends.interface import FusedLoss
from gpugbdt.backends.workspace import Workspace
from gpugbdt.binning.passes import choose_bins
from gpugbdt.runs.tree_rules import tree_rules
from gpugbdt.structures.bins import BinnedTable
from gpugbdt.structures.table import SparseBlock
from gpugbdt.tables.array_table import ArrayTable
from gpugbdt.trees.grower import Grower
from gpugbdt.workers.reducer import Reducer
from tests.models import EXACT, assert_same_model
from tests.workers.test_fits import on_workers


def table(n_rows, n_features):
    """Column 1 holds codes, column 2 has gaps, and most cells from column 3 on are zero."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features))
    X[:, 1] = rng.integers(0, 12, n_rows)
    X[:, 3:] *= rng.random((n_rows, n_features - 3)) < 0.3
    y = X[:, 0] * X[:, 2] + np.sin(X[:, 1]) + X[:, -1] + rng.normal(size=n_rows)
    X[rng.random(n_rows) < 0.1, 2] = np.nan
    return X, y


def fit(X, y, estimator=GBDTRegressor, **parameters):
    return estimator(**{"device": "cpu", "n_estimators": 2, "max_depth": 5, **parameters}).fit(X, y)


VARIANTS = {
    "plain": {},
    "counts": {"min_samples_leaf": 9, "subsample": 0.7},
    "uint16 bins": {"max_bin": 400},
    "categories": {"categorical_features": [1]},
    "best first": {"max_depth": None, "max_leaf_nodes": 25},
    "sparse": {},
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_threads_do_not_change_the_model(variant, precision, monkeypatch):
    """The table has three bands of features, and its large nodes take several runs and several pieces."""
    monkeypatch.setattr(launching, "JOIN_COST", 1)
    monkeypatch.setattr(launching, "WAKE_COST", 1)
    X, y = table(20_000, 67)
    X, classes = sparse.csr_array(X) if variant == "sparse" else X, np.digitize(y, [-1, 1])
    alone, shared = (fit(X, classes, GBDTClassifier, n_jobs=n_jobs, **VARIANTS[variant]) for n_jobs in (1, 5))
    assert_same_model(alone, shared)
    np.testing.assert_array_equal(shared.predict_proba(X), alone.predict_proba(X))


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_small_pool_gives_the_same_model(variant, precision, monkeypatch):
    monkeypatch.setattr(histograms, "KEPT_CELL_COST", 0)
    X, y = table(2000, 5)
    X = sparse.csr_array(X) if variant == "sparse" else X
    roomy = fit(X, y, **VARIANTS[variant])
    for budget in (0, 200_000):
        monkeypatch.setattr(histograms, "POOL_BYTES", budget)
        assert_same_model(roomy, fit(X, y, **VARIANTS[variant]))


def test_several_bands_of_features_match_the_reference(precision):
    X, y = table(300, 131)
    assert_same_model(*(fit(X, y, max_depth=3, max_bin=16, kernels=kind) for kind in ("reference", "tuned")))


@pytest.mark.parametrize("sign", [-1, 1])
def test_long_runs_of_the_largest_gradient_do_not_overflow(sign):
    """All rows but 100 share one bin and the largest narrow gradient, so the gain is known."""
    n_rows, value = 3 * MAX_RUN + 99, sign * (1 - 2.0**-15)
    X = (np.arange(n_rows) < 100).astype(float)[:, None]
    model = fit(X, np.where(X[:, 0], 0, value), n_estimators=1, base_score=0.0, n_jobs=1, **EXACT)
    expected = value**2 * (n_rows - 100) * 100 / n_rows
    assert model.trees_table()["gain"][0] == pytest.approx(expected, rel=1e-8)


def grow(X, y, rows, bins, rules, is_sparse, reducer):
    """The node table of one tree, and the leaves of the given rows."""
    backend, X, y = CpuBackend(1), X[rows], y[rows]
    binned = BinnedTable.allocate(bins, len(X), np, "cpu")
    backend.assign_bins([X], binned)
    if is_sparse:
        cells = binned.columns[binned.features["place"]].T
        is_stored = cells != binned.features["zero_bin"]
        starts = np.r_[0, np.cumsum(is_stored.sum(axis=1))]
        block = SparseBlock(starts, np.nonzero(is_stored)[1], cells[is_stored], cells.shape)
        binned = BinnedTable.allocate(bins, len(X), np, "cpu", block)
    work = Workspace(binned, rules, y[None, :], None, np.zeros((1, len(y))), reducer, row_numbers=rows)
    primitives = backend.tree_primitives(work)
    primitives.update_scores(FusedLoss.SQUARED_ERROR)
    leaves = Grower(primitives, gamma=0.0).grow()
    return work.nodes.span("left", "leaf_hessian"), leaves[0]


@pytest.mark.parametrize(("budget", "splitter"), [(0, "best"), (2**20, "best"), (2**20, "random")])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_workers_grow_the_tree_of_one_machine(is_sparse, budget, splitter, precision, monkeypatch):
    """The rows are sorted, so the workers' smaller children differ. One worker has no rows."""
    monkeypatch.setattr(histograms, "POOL_BYTES", budget)
    X, y = table(1500, 5)
    X, y = X[np.argsort(y)], np.sort(y)
    bins = choose_bins(ArrayTable(X), np.array([0, 12, 0, 0, 0]), None, 64, CpuBackend(1))
    parameters = fit(X, y, subsample=0.8, min_samples_leaf=3, min_samples_split=40).parameters_
    rules = tree_rules(parameters | {"splitter": splitter}, X.shape[1])
    nodes, leaves = grow(X, y, np.arange(len(y)), bins, rules, is_sparse, Reducer())

    shares = np.split(np.arange(len(y)), [400, 400])

    def work(reducer):
        return grow(X, y, shares[reducer.rank], bins, rules, is_sparse, reducer)

    worker_nodes, worker_leaves = zip(*on_workers(work, 3), strict=True)
    assert len(np.unique(leaves)) > 8
    np.testing.assert_array_equal(np.concatenate(worker_leaves), leaves)
    for own in worker_nodes:
        np.testing.assert_array_equal(own, nodes)
