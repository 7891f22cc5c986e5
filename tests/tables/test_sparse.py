import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from gpugbdt.arrays import to_host
from gpugbdt.backends.reference.assign_bins import bin_matrix
from gpugbdt.backends.selection import select_backend
from gpugbdt.binning import passes as binning
from gpugbdt.binning import sparse as sparse_binning
from gpugbdt.tables import sparse as sparse_tables
from gpugbdt.tables.reader import TableReader
from tests.models import assert_same_model
from tests.tables.reading import cells, exact_tree, own_cells, schema_of


def drawn_table(seed, n_rows=300):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(n_rows, 8))
    X[:, 1], X[:, 2], X[:, 3] = np.round(X[:, 1] * 2), np.abs(X[:, 2]), -np.abs(X[:, 3])
    X[generator.random(X.shape) < [0.02, 0.05, 0, 0, 0.1, 0, 0, 0]] = np.nan
    X[generator.random(X.shape) < [0.01, 0, 0, 0.02, 0, 0, 0, 0]] = -np.inf
    X[generator.random(X.shape) < [0.5, 0.3, 0.8, 0.6, 0.97, 0, 1, 0.01]] = 0
    return X.astype(generator.choice(["f4", "f8"]))


@pytest.mark.parametrize("seed", range(8))
def test_edges_and_bins_equal_those_of_the_dense_form(seed, backend, monkeypatch):
    monkeypatch.setattr(binning, "MIN_SAMPLE_ROWS", 100)
    monkeypatch.setattr(sparse_tables, "BLOCK_STORED", 200)
    for name in ("SEARCHED_VALUES", "HOST_SEARCHED_VALUES", "SORTED_VALUES"):
        monkeypatch.setattr(sparse_binning, name, 70 if seed % 4 else 30)
    X, max_bin = drawn_table(seed), [2, 7, 16, 400][seed // 2]
    weights = np.random.default_rng(seed).exponential(size=len(X)) if seed % 2 else None
    device, schema = select_backend(backend["device"], backend["kernels"], 3), schema_of(X)
    found = []
    with device.activate():
        for table in (TableReader(schema).read(X), TableReader(schema).read(sparse.csr_array(X))):
            bins = binning.choose_bins(table, schema.level_counts, weights, max_bin, device)
            stored = to_host(bin_matrix(binning.apply_bins(table, bins, device)))
            found.append((bins.edges, bins.has_missing, stored))
    for expected, actual in zip(*found, strict=True):
        assert_array_equal(actual, expected)


@pytest.mark.parametrize("categorical_features", [None, [1, 6]])
def test_sparse_zeros_are_zeros(backend, categorical_features):
    X = drawn_table(0)
    y, weights = np.nan_to_num(X, neginf=-3).sum(axis=1), np.arange(len(X)) % 3
    dense, stored = (
        exact_tree(backend, n_estimators=2, categorical_features=categorical_features).fit(
            form, y, sample_weight=weights
        )
        for form in (X, sparse.csr_array(X))
    )
    assert_same_model(dense, stored)
    assert_array_equal(dense.predict(sparse.csr_matrix(X)), stored.predict(X))


@pytest.mark.parametrize(
    "form", [sparse.csc_array, sparse.coo_matrix, sparse.lil_array, sparse.dok_array, sparse.bsr_array]
)
@pytest.mark.parametrize("dtype", ["f4", "i8", "bool"])
def test_every_format_reads_alike(form, dtype):
    X = np.array([[0, 0, 2], [0, 0, 0], [-1, 0, 3]]).astype(dtype)
    assert_array_equal(own_cells(form(X)), X)
    assert_array_equal(own_cells(form(X), [0, 2]), own_cells(X, [0, 2]))


def test_an_absent_cell_is_missing_where_zero_is_no_level():
    schema = schema_of(np.array([[4, 1], [7, 1]]), [0])
    assert_array_equal(
        cells(schema, sparse.csr_array([[0, 2], [7, 0], [4, 0]])), [[np.nan, 2], [1, 0], [0, 0]]
    )


@pytest.mark.parametrize("n_rows", [1, 10, 200])
@pytest.mark.parametrize("lowest", [0, 1])
def test_codes_are_written_to_a_copy_of_the_stored_values(n_rows, lowest):
    random = np.random.default_rng(n_rows)
    schema = schema_of(3.0 * random.integers(lowest, 5, (200, 3)), [0, 2])
    X = 3.0 * random.integers([0, 0, 1], 7, (n_rows, 3))
    stored = sparse.csr_array(X)
    assert_array_equal(cells(schema, stored), cells(schema, X))
    assert_array_equal(stored.toarray(), X)


def test_unsorted_and_repeated_entries_are_summed_in_a_copy():
    X = sparse.csr_array(([1.0, 2.0, 4.0, 0.0], [2, 0, 2, 1], [0, 3, 4]), shape=(2, 3))
    assert_array_equal(own_cells(X), [[2, 0, 5], [0, 0, 0]])
    assert_array_equal(X.indices, [2, 0, 2, 1])


@pytest.mark.parametrize("index", [3, 7, -1])
def test_an_index_out_of_range_is_refused(index):
    with pytest.raises(ValueError, match="outside its 3 columns"):
        own_cells(sparse.csr_array(([1.0], [index], [0, 1]), shape=(1, 3)))


def test_a_matrix_with_nothing_stored(backend):
    X = sparse.csr_array((4, 3))
    assert_array_equal(exact_tree(backend).fit(X, [1, 1, 3, 3]).predict(X), [2] * 4)


def test_binning_memory_follows_the_stored_values():
    X = sparse.random_array(
        (100_000, 2000), density=0.0005, format="csr", random_state=np.random.default_rng(0)
    )
    backend, schema = select_backend("cpu", "tuned", 1), schema_of(X)

    def binned(table):
        return binning.apply_bins(
            table, binning.choose_bins(table, schema.level_counts, None, 256, backend), backend
        )

    binned(TableReader(schema).read(X[:70_000]))  # Compiles.
    tracemalloc.start()
    stored = binned(TableReader(schema).read(X)).sparse
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert stored.values.shape == (X.nnz,) and peak < 250 * X.nnz


def test_cupy_sparse_matrices(gpu):
    from cupyx.scipy.sparse import csr_matrix

    X = drawn_table(0)
    y, on_gpu = np.nan_to_num(X, neginf=-3).sum(axis=1), csr_matrix(sparse.csr_matrix(X))
    for listed in (None, [1]):
        expected = exact_tree({"device": "cpu"}, categorical_features=listed, max_bin=16).fit(X, y)
        model = exact_tree({"device": "cuda"}, categorical_features=listed, max_bin=16).fit(on_gpu, y)
        assert_same_model(model, expected)
        assert_array_equal(model.predict(on_gpu.tocsc()).get(), expected.predict(X))
