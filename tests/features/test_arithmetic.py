"""Sums, products and ratios of columns."""

import json

import array_api_strict
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import gpugbdt
from gpugbdt import GBDTRegressor, ModelFileError
from gpugbdt.backends.selection import select_backend
from gpugbdt.features.arithmetic import Combination
from gpugbdt.features.table import with_derived
from gpugbdt.tables.array_table import ArrayTable
from tests.models import assert_same_model

RANDOM = np.random.default_rng(0)
X = RANDOM.lognormal(size=(400, 5))
Y = np.log(X[:, 1] / X[:, 3])
COLUMNS = [
    Combination((0, 1), "sum", (1.0, -1.0)),
    Combination((1, 0), "product", (1.0, 1.0)),
    Combination((0, 1), "ratio", (1.0, 1.0)),
    Combination((0, 1, 2), "sum", (0.5, -2.0, 3.0)),
]


def model(**parameters):
    return GBDTRegressor(
        **{"n_estimators": 5, "max_depth": 3, "derived_features": ["arithmetic"]} | parameters
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_compiled_code_and_array_code_give_the_known_values(dtype):
    cells = np.array([[6, 3, 1], [1, -0.0, 0], [0, 0, 0], [np.nan, 1, 1], [2.0**-70, 2.0**-70, 0]], dtype)
    expected = [
        [3, 18, 2, 0],
        [1, 0, np.inf, 0.5],
        [0, 0, np.nan, 0],
        [np.nan] * 4,
        [0, 0, 1, -1.5 * 2.0**-70],
    ]
    (block,) = with_derived(ArrayTable(cells), COLUMNS, select_backend("cpu", "tuned", 1)).blocks()
    assert_array_equal(block[:, 3:], expected)
    strict = array_api_strict.asarray(cells)
    by_arrays = [own.values([strict[:, f] for f in own.sources], slice(None), None) for own in COLUMNS]
    assert_array_equal(np.transpose(list(map(np.from_dlpack, by_arrays))), expected)


def test_names_read_as_formulas():
    names = [own.name(["abc"[source] for source in own.sources], str) for own in COLUMNS]
    assert names == ["a - b", "b * a", "a / b", "0.5 * a - 2 * b + 3 * c"]


def test_the_ratio_that_decides_the_target_is_found():
    assert any(ratio in model().fit(X, Y).rules()[0] for ratio in ("x1 / x3", "x3 / x1"))


def test_a_sparse_table_and_two_fits_give_the_same_model():
    table = np.where(X > 0.7, X, 0)
    whole = model(learning_rate=0.3).fit(table, Y)
    assert_same_model(whole, model(learning_rate=0.3).fit(sparse.csr_array(table), Y))
    halves = model(learning_rate=0.3, n_estimators=2, warm_start=True).fit(table, Y)
    assert_same_model(whole, halves.set_params(n_estimators=5).fit(table, Y))


@pytest.mark.parametrize("damage", [{"sources": [0]}, {"sources": [0, 1, 2, 3, 4]}, {"factors": [1.0]}])
def test_a_damaged_column_is_refused(tmp_path, damage):
    model().fit(X, Y).save(path := tmp_path / "model.json")
    document = json.loads(path.read_text())
    document["derived"][0] |= damage
    path.write_text(json.dumps(document))
    with pytest.raises(ModelFileError, match="in derived column 0"):
        gpugbdt.load(path)
