"""However the rows are stored, cut into runs and given slots, the model is the reference's."""

import gc

import numpy as np
import pytest
from scipy import sparse

from gpugbdt import Dataset, GBDTRegressor
from gpugbdt.backends.cpu import cell_layout, histograms, launching, row_bands
from gpugbdt.structures.bins import SPARSE, UINT8
from tests.backends.test_one_model import assert_agree
from tests.drawing import LONG, SHORT, draw_case, pick, seeds


@pytest.fixture
def made(monkeypatch):
    """The row bands that get filled."""
    results, fill = [], row_bands._fill
    monkeypatch.setattr(row_bands, "_fill", lambda *given: results.append(fill(*given)) or results[-1])
    return results


@pytest.mark.parametrize("seed", seeds(16))
def test_drawn_tables_under_drawn_tuning(seed, precision, made, monkeypatch):
    random = np.random.default_rng(seed)
    monkeypatch.setattr(cell_layout, "LISTED_ROW_COST", 0.1)
    monkeypatch.setattr(histograms, "MIN_RUN", pick(random, 16, 100, 4096))
    monkeypatch.setattr(histograms, "KEPT_CELL_COST", pick(random, 0, 0, 1, 4))
    monkeypatch.setattr(histograms, "POOL_BYTES", pick(random, 0, 2**18, 2**28))
    monkeypatch.setattr(launching, "JOIN_COST", 1)
    monkeypatch.setattr(launching, "WAKE_COST", 1)
    is_sparse = seed % 4 == 3
    case = draw_case(seed, rows=SHORT[1:] if seed % 8 else LONG, levels=pick(random, (), (3, 40), (7, 600)))
    for column in case.X.T[::2]:
        column[random.random(len(column)) < 0.93] = pick(random, 0.0, np.nan, column[0])
    assert_agree(case, [{"device": "cpu", "n_jobs": 3}], sparse.csr_array if is_sparse else np.asarray)
    assert SPARSE in made[0].bands["storage"]


def one_hot(n_rows):
    """Three dense columns, and 120 that code four categories."""
    random = np.random.default_rng(0)
    X = np.hstack([random.normal(size=(n_rows, 3)), *np.eye(30)[random.integers(30, size=(4, n_rows))]])
    return X, X @ random.normal(size=X.shape[1])


def test_only_the_ones_of_one_hot_columns_are_stored(made):
    GBDTRegressor(device="cpu", n_estimators=1).fit(*one_hot(1000))
    (rows,) = made
    assert rows.bands[["storage", "n_features"]].tolist() == [(UINT8, 3), (SPARSE, 120)]
    assert len(rows.sparse_cells) == 4 * 1000


def test_fits_of_one_table_share_its_rows_until_it_is_gone(made):
    gc.collect()
    before, model = len(row_bands._kept), GBDTRegressor(device="cpu", n_estimators=2)
    dataset = Dataset(*one_hot(300))
    model.fit(dataset)
    model.set_params(max_depth=3).fit(dataset)
    assert (len(made), len(row_bands._kept)) == (1, before + 1)
    del dataset
    gc.collect()
    assert len(row_bands._kept) == before
