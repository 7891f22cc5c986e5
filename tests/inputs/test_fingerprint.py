"""A `Dataset` keeps its bins while its rows stay the same, and no longer."""

import array_api_strict
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest
import scipy.sparse

from gpugbdt import Dataset, GBDTRegressor
from gpugbdt.inputs.fingerprint import Fingerprint
from gpugbdt.tables import checksum
from gpugbdt.tables.batches import Batch
from tests.inputs.test_dataset import tables  # noqa: F401
from tests.models import assert_same_model
from tests.uneven import GROWTH

ROWS = 701


def numbers():
    return np.random.default_rng(0).random((ROWS, 3))


def words():
    return [f"word {row % 7}" for row in range(ROWS)]


def set_cell(place, value):
    return lambda table: table.__setitem__(place, value)


def set_frame_cell(value):
    return lambda frame: frame.loc.__setitem__((500, "a"), value)


class Stored:
    """As an array of HDF5 or Zarr, its pickle does not hold its cells."""

    def __init__(self):
        self.cells = numbers()

    def __array__(self, dtype=None, copy=None):
        return self.cells

    def __reduce__(self):
        return Stored, ()


CHANGES = {
    "array": (numbers, set_cell((500, 1), 2)),
    "last odd bytes": (lambda: np.ones((ROWS, 7), np.int8), set_cell((-1, -1), 2)),
    "strided": (lambda: numbers()[::-1, :2], set_cell((500, 1), 2)),
    "by column": (lambda: np.asfortranarray(numbers(), np.float32), set_cell((500, 1), 2)),
    "masked": (lambda: np.ma.array(numbers()), set_cell((500, 1), np.ma.masked)),
    "objects": (lambda: np.array(words(), object)[:, None], set_cell((500, 0), "other")),
    "strings": (lambda: np.array(words(), "T")[:, None], set_cell((500, 0), "other")),
    "array API": (lambda: array_api_strict.asarray(numbers()), set_cell((500, 1), 2.0)),
    "stored": (Stored, lambda stored: stored.cells.__setitem__((500, 1), 2)),
    "sparse": (lambda: scipy.sparse.csr_array(numbers()), set_cell((500, 1), 2)),
    "lists": (lambda: numbers().tolist(), lambda rows: rows[500].__setitem__(1, 2)),
    "dict": (lambda: {"a": words()}, lambda columns: columns["a"].__setitem__(500, "other")),
    "pandas": (lambda: pd.DataFrame(numbers(), columns=list("abc")), set_frame_cell(2)),
    "new column": (lambda: pd.DataFrame({"a": words()}), set_cell("b", 1)),
    "renamed": (lambda: pd.DataFrame({"a": words()}), lambda frame: setattr(frame, "columns", ["b"])),
    "nullable": (lambda: pd.DataFrame({"a": range(ROWS)}, dtype="Int64"), set_frame_cell(None)),
    **{
        dtype: (lambda dtype=dtype: pd.DataFrame({"a": words()}, dtype=dtype), set_frame_cell("word 0"))
        for dtype in ("object", "category", "string[python]", "string[pyarrow]")
    },
    "polars": (lambda: pl.DataFrame({"a": numbers()[:, 0]}), set_cell((500, "a"), 2.0)),
    "polars text": (lambda: pl.DataFrame({"a": words()}), set_cell((500, "a"), "other")),
}


@pytest.mark.parametrize("kind", CHANGES)
def test_one_changed_cell_is_noticed_and_a_fit_changes_nothing(kind, tables):  # noqa: F811
    make, change = CHANGES[kind]
    X, y = make(), numbers()[:, 0]
    dataset, model = Dataset(X, y), GBDTRegressor(**GROWTH)
    model.fit(dataset).fit(dataset)
    assert len(tables) == 1
    change(X)
    model.fit(dataset).fit(dataset)
    assert len(tables) == 2
    assert_same_model(GBDTRegressor(**GROWTH).fit(X, y), model)


@pytest.mark.parametrize("name", ["y", "sample_weight", "offset"])
def test_a_changed_vector_is_noticed(name, backend):
    X, vectors = numbers(), {"y": numbers()[:, 0]} | {name: pd.Series(numbers()[:, 1])}
    dataset = Dataset(X, **vectors)
    model = GBDTRegressor(**GROWTH, **backend).fit(dataset)
    vectors[name][X[:, 2] > 0.5] = 0
    assert_same_model(GBDTRegressor(**GROWTH).fit(X, **vectors), model.fit(dataset))


def test_arrow_memory_that_belongs_to_an_array_is_watched():
    column = numbers()[:, 0].copy()
    for table in (pa.table({"a": column}), pyarrow.dataset.dataset(pa.table({"a": column}))):
        earlier = Fingerprint(Batch(table))
        assert Fingerprint(Batch(table)).matches(earlier)
        column[500] += 1
        assert not Fingerprint(Batch(table)).matches(earlier)


@pytest.mark.parametrize(
    "source",
    [
        str,
        lambda folder: folder / "0.parquet",
        pyarrow.dataset.dataset,
        lambda folder: lambda: [pd.read_parquet(folder).astype({"b": object})],
    ],
)
def test_a_rewritten_file_is_binned_anew(source, tmp_path, tables):  # noqa: F811
    frame = pd.DataFrame({"a": numbers()[:, 0], "b": words(), "y": numbers()[:, 0]})
    frame.to_parquet(tmp_path / "0.parquet")
    dataset, model = Dataset(source(tmp_path), "y"), GBDTRegressor(**GROWTH)
    model.fit(dataset).fit(dataset)
    assert len(tables) == 1
    frame["a"] *= -1
    frame.to_parquet(tmp_path / "0.parquet")
    assert_same_model(model.fit(dataset), GBDTRegressor(**GROWTH).fit(Dataset(frame, "y")))


@pytest.mark.parametrize("is_array_code", [False, True])
def test_checksums_tell_apart_changes_that_would_cancel_in_a_plain_sum(is_array_code, monkeypatch):
    """A GPU takes the array code."""
    monkeypatch.setattr(checksum, "JIT_IS_DISABLED", is_array_code)
    monkeypatch.setattr(checksum, "BLOCK_CELLS", 1000)
    X, variants = numbers(), []
    for row in range(1, 200):
        swapped, negated = X.copy(), X.copy()
        swapped[[0, row]], negated[[0, row], 0] = X[[row, 0]], -X[[0, row], 0]
        variants += [swapped, negated]
    assert len({tuple(checksum.checksum(variant)) for variant in [X, -X, *variants]}) == 2 + len(variants)
