"""Rare values that the sample for the edges misses."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from gpugbdt import Dataset, GBDTRegressor
from gpugbdt.backends.cpu.backend import CpuBackend
from gpugbdt.binning import passes
from gpugbdt.binning.edges import choose_edges
from gpugbdt.tables.array_table import ArrayTable
from gpugbdt.workers.numbering import Numbering
from tests.models import EXACT, assert_same_model
from tests.workers.test_fits import on_workers

N_ROWS, SAMPLE_ROWS = 6000, 1024
SAMPLED = passes.sample_rows(N_ROWS, SAMPLE_ROWS)
UNSAMPLED = np.setdiff1d(np.arange(N_ROWS), SAMPLED)
MARKERS = [-np.inf, -1e6, -999.0, 999.0, 99999.0, 1e30]


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    monkeypatch.setattr(passes, "MIN_SAMPLE_ROWS", SAMPLE_ROWS)


def marked_table():
    """Each marker is in two rows of each column. The sample holds only the last column's 99999."""
    random = np.random.default_rng(0)
    X = random.lognormal(size=(N_ROWS, 3))
    X[:, 1] *= random.random(N_ROWS) < 0.1
    X[random.random(N_ROWS) < 0.1, 2] = np.nan
    for column, rows in zip(X.T, random.choice(UNSAMPLED, (3, 2, len(MARKERS)), replace=False), strict=True):
        column[rows] = MARKERS
    X[SAMPLED[0], 2] = 99999
    return X


def bins_of(X, max_bin=64, numbering=None):
    level_counts = np.zeros(X.shape[1], np.int64)
    return passes.choose_bins(ArrayTable(X), level_counts, None, max_bin, CpuBackend(1), numbering)


def test_each_marker_has_a_bin_of_its_own():
    X = marked_table()
    bins = bins_of(X)
    assert (bins.value_bins + bins.has_missing).max() <= 64
    for feature, column in enumerate(X.T):
        edges = bins.edges_of(feature)
        for marker in MARKERS:
            shares_its_bin = np.searchsorted(edges, column) == np.searchsorted(edges, marker)
            assert set(column[shares_its_bin]) == {marker}


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("n_sampled", [0, 1, 3])
@pytest.mark.parametrize("markers", [[9997, 9998, 9999], [999, 1500, 2500], [-1], [-1, -1.1, -1.2]], ids=str)
def test_markers_near_each_other_or_near_the_rest_have_their_own_bins(markers, n_sampled, sign):
    column = np.random.default_rng(0).lognormal(size=N_ROWS)
    rows = np.r_[SAMPLED[:n_sampled], UNSAMPLED][: len(markers)]
    column[rows] = markers
    found = np.searchsorted(bins_of(sign * column[:, None]).edges, sign * column)
    assert_array_equal(np.bincount(found)[found[rows]], 1)


def test_a_group_of_far_values_is_set_apart_however_many_they_are():
    X = np.random.default_rng(0).normal(size=(N_ROWS, 1))
    X[UNSAMPLED[:50]] += 1000
    found = np.searchsorted(bins_of(X).edges, X[:, 0])
    assert found[X[:, 0] < 500].max() < found[X[:, 0] > 500].min()


def test_a_column_that_is_constant_or_missing_in_the_sample():
    X = np.tile([0.0, np.nan], (N_ROWS, 1))
    X[UNSAMPLED[:100]] = np.r_[np.linspace(1, 2, 99), 99999][:, None]
    bins = bins_of(X)
    assert all(2 <= bins.edges_of(feature)[-2] < 99999 for feature in range(2))


@pytest.mark.parametrize("is_weighted", [False, True])
def test_markers_are_learned_alike_from_every_container(backend, is_weighted):
    X, weights = marked_table(), np.linspace(1, 50, N_ROWS) if is_weighted else None
    y = 1000.0 * (X[:, 0] == 99999) - 500.0 * (X[:, 1] == -999)

    def batches():
        for rows in np.split(np.arange(N_ROWS), 3):
            yield Dataset(X[rows], y[rows], sample_weight=None if weights is None else weights[rows])

    parameters = EXACT | {"n_estimators": 1, "max_depth": 4, "max_bin": 64}
    expected = GBDTRegressor(**parameters, device="cpu").fit(X, y, weights)
    assert_allclose(expected.predict(X), y, atol=1e-6)
    for rows in (
        *(Dataset(form, y, sample_weight=weights) for form in (X, sparse.csr_array(X))),
        Dataset(batches),
    ):
        assert_same_model(expected, GBDTRegressor(**parameters, **backend).fit(rows))


def test_workers_find_the_edges_of_one_machine():
    X = marked_table()
    shares = np.split(X, [40, 2000, 2000])

    def work(reducer):
        own = shares[reducer.rank]
        return bins_of(own, numbering=Numbering.agree([reducer.rank], [len(own)], reducer))

    for bins in on_workers(work):
        assert_array_equal(bins.edges, bins_of(X).edges)


@pytest.mark.parametrize("shape", ["normal", "uniform", "exponential"])
def test_a_column_without_far_values_keeps_the_edges_of_its_sample(shape):
    X = getattr(np.random.default_rng(0), shape)(size=(N_ROWS, 1))
    assert_array_equal(bins_of(X).edges, choose_edges(np.sort(X[SAMPLED, 0]), np.empty(0, np.int64), 64))


def test_clusters_within_a_column_take_no_bins_of_their_own():
    """Each of 64 clusters of 16 values is followed by a gap that dwarfs it."""
    X = np.add.outer(np.arange(64.0), np.arange(16) / 1000).reshape(-1, 1)
    assert_array_equal(np.bincount(np.searchsorted(bins_of(X, 16).edges, X[:, 0])), [64] * 16)


def test_heavy_tails_spend_few_bins_on_their_ends():
    random = np.random.default_rng(0)
    X = np.hstack([random.lognormal(0, 3, (N_ROWS, 10)), random.standard_cauchy((N_ROWS, 10))])
    bins = bins_of(X)
    sizes = [np.bincount(np.searchsorted(bins.edges_of(feature), X[:, feature])) for feature in range(20)]
    assert np.mean([np.sum(own >= N_ROWS / 64 / 4) for own in sizes]) >= 60
