"""The survey of a table's columns, dense or sparse, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from gpugbdt.backends.interface import END_VALUES
from gpugbdt.backends.selection import select_backend
from gpugbdt.binning.sparse import survey_sparse
from gpugbdt.structures.table import SparseBlock

N_ROWS = 700


def drawn_columns(dtype):
    random = np.random.default_rng(0)
    normal, odd = random.normal(size=N_ROWS), [-np.inf, np.inf, -0.0, 0.0, 1e-42, -1e-42, np.nan]
    columns = [
        normal,
        np.sort(normal),
        np.sort(normal)[::-1],
        np.maximum(normal, 0),
        np.minimum(normal, 0),
        np.where(random.random(N_ROWS) < 0.3, random.choice(odd, N_ROWS), normal),
        np.where(np.arange(N_ROWS) < 500, random.integers(3, size=N_ROWS), normal),
        random.choice(odd, N_ROWS),
        np.full(N_ROWS, np.nan),
        *(random.integers(n_values, size=N_ROWS) for n_values in (1, 5, 6, 20, 32, 33, 40, 41, 90)),
    ]
    return np.column_stack(columns).astype(dtype)


def as_sparse(block):
    stored = sparse.csr_array(block)
    return SparseBlock(stored.indptr.astype(np.int64), stored.indices, stored.data, block.shape)


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize(("max_distinct", "dtype"), [(5, np.float32), (40, np.float64)])
def test_it_finds_every_value_or_else_those_at_the_ends(backend, max_distinct, dtype, is_sparse):
    X, chosen = drawn_columns(dtype), select_backend(backend["device"], backend["kernels"], 2)
    blocks = np.split(X, [3, 300, 450])
    with chosen.activate():
        if is_sparse:
            survey = survey_sparse(map(as_sparse, blocks), X.shape[1], max_distinct, chosen)
        else:
            survey = chosen.survey(blocks, X.shape[1], max_distinct, finds_ends=True)
    for column, values, is_complete, has_missing in zip(X.T, *survey, strict=True):
        distinct = np.unique(column[~np.isnan(column)])
        assert (is_complete, has_missing) == (len(distinct) <= max_distinct, np.isnan(column).any())
        ends = np.union1d(distinct[:END_VALUES], distinct[-END_VALUES:])
        assert_array_equal(values, distinct if is_complete else ends)
