import datetime as dt
import itertools
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpugbdt.structures import table
from gpugbdt.tables import array_table
from gpugbdt.tables.frames import PLAIN_TYPES
from gpugbdt.tables.reader import TableReader
from gpugbdt.tables.schema import Schema
from gpugbdt.tables.text import ColumnWarning
from tests.models import assert_same_model
from tests.tables.reading import cells, exact_tree, own_cells, schema_of

pytestmark = pytest.mark.filterwarnings("error::gpugbdt.ColumnWarning")


@pytest.fixture(autouse=True, params=[0, array_table.FEW_ROWS], ids=["by column", "by cell"])
def both_ways_of_reading(request, monkeypatch):
    monkeypatch.setattr("gpugbdt.tables.reader.FEW_ROWS", request.param)
    monkeypatch.setattr("gpugbdt.tables.frames.MAX_LISTED_ROWS", request.param)


NAN, DAY = np.nan, 86_400
PLUS_TWO = dt.timezone(dt.timedelta(hours=2))

# Each column's cells, its Arrow type, and the floats that the trees must see.
COLUMNS = {
    "text": (["b", None, "a", "年"], pa.string(), [1, NAN, 0, 2]),
    "category": (["z", "y", None, "z"], pa.dictionary(pa.int32(), pa.string()), [1, 0, NAN, 1]),
    "boolean": ([True, None, False, True], pa.bool_(), [1, NAN, 0, 1]),
    "small": ([-3, 7, None, 0], pa.int8(), [-3, 7, NAN, 0]),
    "large": ([2**53 - 1, None, 2**53 - 2, 0], pa.int64(), [2**53 - 1, NAN, 2**53 - 2, 0]),
    "real": ([0.1, np.inf, None, -0.5], pa.float64(), [0.1, np.inf, NAN, -0.5]),
    "decimal": (
        [Decimal("0.10"), None, Decimal("-7.25"), Decimal(3)],
        pa.decimal128(9, 2),
        [0.1, NAN, -7.25, 3],
    ),
    "date": (
        [dt.date(1970, 1, 3), None, dt.date(1969, 12, 31), None],
        pa.date32(),
        [2 * DAY, NAN, -DAY, NAN],
    ),
    "datetime": (
        [dt.datetime(1970, 1, 2, 0, 0, 1, 250_000), None, dt.datetime(1970, 1, 1), None],
        pa.timestamp("ns"),
        [DAY + 1.25, NAN, 0, NAN],
    ),
    "instant": (
        [None, dt.datetime(1970, 1, 1, 3, tzinfo=PLUS_TWO), None, None],
        pa.timestamp("ms", "Europe/Athens"),
        [NAN, 3600, NAN, NAN],
    ),
    "duration": (
        [dt.timedelta(1), dt.timedelta(0, -1.5), None, None],
        pa.duration("us"),
        [DAY, -1.5, NAN, NAN],
    ),
    "time": ([dt.time(1), None, dt.time(0, 0, 2, 500_000), None], pa.time64("us"), [3600, NAN, 2.5, NAN]),
    "nothing": ([None] * 4, pa.null(), [NAN] * 4),
}
ARROW = pa.table({name: pa.array(values, kind) for name, (values, kind, _) in COLUMNS.items()})
EXPECTED = np.array([expected for _, _, expected in COLUMNS.values()]).T
NULLABLE = {
    pa.bool_(): pd.BooleanDtype(),
    pa.int8(): pd.Int8Dtype(),
    pa.int64(): pd.Int64Dtype(),
    pa.float64(): pd.Float64Dtype(),
}
CONTAINERS = {
    "arrow": ARROW,
    "arrow chunks": pa.concat_tables([ARROW[:1], ARROW[1:]]),
    "pandas": ARROW.to_pandas(),
    "pandas nullable": ARROW.to_pandas(types_mapper=NULLABLE.get),
    "pandas arrow": ARROW.to_pandas(types_mapper=pd.ArrowDtype),
    "pandas objects": pd.DataFrame(ARROW.to_pydict(), dtype=object).set_axis([9, 3, 3, 0]),
    "polars": pl.from_arrow(ARROW),
    "lists": ARROW.to_pydict(),
    "series": {series.name: series for series in pl.from_arrow(ARROW)},
    "records": ARROW.to_pylist(),
    "pandas records": ARROW.to_pandas(types_mapper=NULLABLE.get).to_dict("records"),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("block_cells", [2**24, 3 * len(COLUMNS)])
def test_every_type_reads_the_same_from_every_container(container, block_cells, monkeypatch):
    monkeypatch.setattr(table, "BLOCK_CELLS", block_cells)
    schema = schema_of(CONTAINERS[container])
    assert schema == schema_of(ARROW)
    assert schema.levels[:3] == (("a", "b", "年"), ("y", "z"), None)
    assert_array_equal(cells(schema, CONTAINERS[container]), EXPECTED)


@pytest.mark.parametrize("container", ["arrow", "pandas", "pandas nullable", "pandas arrow", "polars"])
def test_a_few_rows_read_as_many_do(container):
    schema = schema_of(ARROW.select([5, 4, 3, 2, 1, 0]))
    assert_array_equal(cells(schema, CONTAINERS[container]), EXPECTED[:, 5::-1])


def test_a_forked_child_never_waits_for_the_threads_of_polars(monkeypatch):
    """Every expression goes through a lazy frame, and hangs only now and then."""
    monkeypatch.setattr("gpugbdt.tables.frames._IMPORTING_PROCESS", -1)
    monkeypatch.setattr(pl.DataFrame, "lazy", lambda _: pytest.fail("An expression was evaluated"))
    frame = CONTAINERS["polars"]
    assert_array_equal(cells(schema_of(frame), frame), EXPECTED)
    with pytest.raises(pytest.fail.Exception):
        frame["small"].fill_null(0)


def extremes(name):
    if name == "?":
        return np.array([True, False] * 3)
    limits = np.finfo(name) if name.startswith("f") else np.iinfo(name)
    return np.array([limits.min, limits.max, limits.max - 1, 0, 1, 1], name)


@pytest.mark.parametrize("library", [pd, pl])
def test_numbers_of_any_two_types_are_read_together_without_loss(library):
    schema = Schema(("a", "b"), (None, None))
    for names in itertools.product(PLAIN_TYPES, repeat=2):
        columns = dict(zip("ab", map(extremes, names), strict=True))
        frame, expected = library.DataFrame(columns), np.array([*columns.values()], np.float64).T
        assert_array_equal(cells(schema, frame), expected)
        if library is pl:
            frame[3, "a"], expected[3, 0] = None, NAN
            assert_array_equal(cells(schema, frame), expected)


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("block_cells", [2**24, 50])
def test_numbers_read_together_keep_their_places(library, block_cells, monkeypatch):
    monkeypatch.setattr(table, "BLOCK_CELLS", block_cells)
    numbers = np.random.default_rng(0).integers(0, 3, (30, 7))
    columns = {name: numbers[:, place].astype("f4") for place, name in enumerate("abcdefg")}
    schema = schema_of(columns)
    for order in ("abcdefg", "gfedcba"):
        assert_array_equal(cells(schema, library.DataFrame({name: columns[name] for name in order})), numbers)
    columns |= {"c": np.array(list("xyz"))[numbers[:, 2]], "e": 2**60 + numbers[:, 4]}
    frame = library.DataFrame({"ignored": np.ones(30)} | dict(reversed(columns.items())))
    assert_array_equal(cells(schema_of(columns), frame), numbers)
    assert_array_equal(cells(schema_of(columns, ["e"]), frame), numbers)


def test_one_row_as_a_dict_a_list_or_an_object_array():
    schema = schema_of(ARROW)
    for record, expected in zip(ARROW.to_pylist(), EXPECTED, strict=True):
        for X in (record, [list(record.values())], np.array([list(record.values())], object)):
            assert_array_equal(cells(schema, X), [expected])


def test_json_spells_numbers_and_times_as_text():
    schema = schema_of(ARROW.select(["real", "date", "instant", "time"]))
    record = {"real": "2.5", "date": "1970-01-02", "instant": "1970-01-01T00:01:00Z", "time": "00:00:07"}
    assert_array_equal(cells(schema, record), [[2.5, DAY, 60, 7]])


def test_a_moment_is_one_float_in_every_unit():
    moments = np.datetime64("2024-03-01") + np.random.default_rng(0).integers(0, 10**10, 200).astype("m8[ms]")
    expected = own_cells({"t": moments.tolist()})
    for unit in ("ms", "us", "ns"):
        for X in (moments.astype(f"M8[{unit}]")[:, None], pl.DataFrame({"t": moments.astype(f"M8[{unit}]")})):
            assert_array_equal(own_cells(X), expected)


def test_a_category_is_its_value_never_its_code(backend):
    values = ["c", "a", "d", "b"] * 5
    y = np.array([{"a": 5.0, "b": 1.0, "c": 7.0, "d": 2.0}[value] for value in values])
    pl.Series([str(number) for number in range(500)], dtype=pl.Categorical)  # Uses up the low codes.
    forms = [
        pd.DataFrame({"k": pd.Categorical(values, ["d", "unused", "c", "b", "a"], ordered=True)}),
        pl.DataFrame({"k": pl.Series(values, dtype=pl.Enum([*"xyzdcwba"]))}),
        pl.DataFrame({"k": pl.Series(values, dtype=pl.Categorical)}),
        pa.table(
            {"k": pa.chunked_array([pa.array(part).dictionary_encode() for part in (values[:1], values[1:])])}
        ),
        {"k": values},
    ]
    model = exact_tree(backend).fit(forms[0], y)
    assert_same_model(model, exact_tree(backend).fit(forms[1], y))
    for X in forms:
        assert_allclose(model.predict(X), y, rtol=1e-8)


def test_levels_that_are_numbers_or_intervals():
    numbers = pd.DataFrame({"k": pd.Categorical([30, 10, 20], [30, 20, 10])})
    schema = schema_of(numbers)
    assert schema.levels == ((10, 20, 30),)
    for X in (numbers, np.array([[30.0], [10], [20]]), pa.Table.from_pandas(numbers), {"k": [30.0, 10, 20]}):
        assert_array_equal(cells(schema, X), [[2], [0], [1]])
    assert schema_of(pd.DataFrame({"k": pd.cut([1, 7], [0, 5, 9])})).levels == (("(0, 5]", "(5, 9]"),)
    assert schema_of({"k": ["a", 2, "b", 1.5, "c"]}).levels == (("1.5", "2", "a", "b", "c"),)


@pytest.mark.parametrize(
    ("fitted", "given", "message"),
    [
        (["a", "b"], np.array([0, 1]), "levels are text, such as 'a', but it holds"),
        ([1.5, 2.5], ["tall"], "must hold numbers, but it holds 'tall'"),
        ([dt.datetime(2020, 1, 1)], np.array([1.6e9]), "must hold dates"),
        ([dt.datetime(2020, 1, 1)], [dt.datetime(2020, 1, 1, tzinfo=PLUS_TWO)], "without a time zone"),
    ],
)
def test_what_could_be_read_two_ways_is_refused(fitted, given, message):
    schema = schema_of({"k": fitted})
    for X in ({"k": given}, {"k": given[0]}, np.asarray(given)[:, None]):
        with pytest.raises(ValueError, match=f"Column 'k' .*{message}"):
            cells(schema, X)


def test_an_empty_column_passes_whatever_its_type():
    schema = schema_of({"k": ["a", "b"], "t": [dt.date(2020, 1, 1)] * 2})
    for X in (
        pd.DataFrame({"k": [NAN], "t": [NAN]}),
        pl.DataFrame({"k": [None], "t": [None]}),
        np.full((1, 2), NAN),
    ):
        assert_array_equal(cells(schema, X), [[NAN, NAN]])
    assert_array_equal(cells(schema_of(pl.DataFrame({"k": [None]})), {"k": "later"}), [[NAN]])


def test_unseen_and_null_levels_are_missing(backend):
    model = exact_tree(backend).fit({"k": ["a", "b", "c", "d", None] * 4}, [1.0, 2, 3, 4, 9] * 4)
    assert_allclose(model.predict(pl.DataFrame({"k": ["e", None, "", "b"]})), [9, 9, 9, 2], rtol=1e-8)


def test_columns_are_matched_by_name(backend):
    names = ["a[0]", "x<5", "a,b", "a b", "a_b", "年龄"]
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 6)), columns=names)
    model = exact_tree(backend).fit(frame, frame["a b"] - frame["年龄"])
    expected = model.predict(frame.to_numpy())
    assert_array_equal(model.predict(frame[names[::-1]].assign(other=[[1]] * 40)), expected)
    for X in (frame.drop(columns="a b"), frame.drop(columns="a b").iloc[0].to_dict()):
        with pytest.raises(ValueError, match=r"lacks columns .*: 'a b'$"):
            model.predict(X)


def test_numbered_columns_are_matched_too():
    frame = pd.DataFrame([[1.0, 2.0, 3.0]])
    assert_array_equal(cells(schema_of(frame), frame[[2, 0, 1]]), [[1, 2, 3]])
    assert_array_equal(cells(schema_of(frame), {"x2": 3, "x1": 2, "x0": 1}), [[1, 2, 3]])
    assert_array_equal(cells(schema_of(frame[[1, 2]]), frame), [[2, 3]])
    assert_array_equal(cells(schema_of(frame[[1, 0]]), frame[[0, 1]]), [[2, 1]])
    with pytest.raises(ValueError, match="keys of X must be x0, x1"):
        cells(schema_of(frame), {"b": 1, "a": 2, "c": 3})
    with pytest.raises(ValueError, match="could be a position or the column of that name"):
        schema_of(frame[[1, 2]], [1])


@pytest.mark.parametrize(
    "column",
    [
        np.array([1_700_000_000, 1_700_000_001], np.int32),
        np.array([1_700_000_000, 1_700_000_001], np.float64),
        pd.array([1_700_000_000, 1_700_000_001], "UInt32"),
        np.array(["2024-01-01T00:00:00.000001", "2024-01-01T00:00:00.000002"], "M8[ns]"),
    ],
    ids=["int32", "float64", "nullable", "timestamps"],
)
def test_no_silent_narrowing(backend, column):
    frame = pd.DataFrame({"narrow": np.zeros(2, np.float32), "fine": column})
    assert_array_equal(exact_tree(backend).fit(frame, [0, 1]).predict(frame), [0, 1])


def test_integers_too_wide_for_an_origin_are_reported_or_exact_as_levels():
    frame = pl.DataFrame({"id": [2**60, 2**60 + 1, None, 0]})
    with pytest.warns(ColumnWarning, match="'id' has values too close"):
        schema_of(frame)
    assert_array_equal(own_cells(frame, ["id"]), [[1], [2], [NAN], [0]])


def test_nullable_types_are_missing(backend):
    for dtype in ("Int64", "boolean", "Float64", "int64[pyarrow]"):
        frame = pd.DataFrame({"k": pd.array([0, 1, None], "Int64")}).astype(dtype)
        assert_allclose(exact_tree(backend).fit(frame, [0, 0, 3]).predict(frame), [0, 0, 3], atol=1e-8)


def test_a_frame_is_never_copied_whole(monkeypatch):
    monkeypatch.setattr(table, "BLOCK_CELLS", 2**14)
    frame = pd.DataFrame(np.ones((50_000, 20), np.int32))
    tracemalloc.start()
    total = sum(block.sum() for block in TableReader(schema_of(frame)).read(frame).blocks())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == frame.size and peak < frame.size


def test_pandas_sparse_columns_and_float32_blocks():
    frame = pd.DataFrame({"a": pd.arrays.SparseArray([0.0, 2.0], fill_value=0), "b": [1, 2]})
    assert_array_equal(own_cells(frame), [[0, 1], [2, 2]])
    assert own_cells(pd.DataFrame({"a": np.ones(50, "f4"), "b": "x", "c": True})).dtype == np.float32


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), ValueError, "matched by name"),
        (pd.DataFrame([[1, 2]], columns=[1, "1"]), ValueError, "more than one called '1'"),
        (pl.DataFrame({"a": [[1]]}), TypeError, "Column 'a' .*List"),
        (pd.DataFrame({"a": [[1]]}), TypeError, "Column 'a' .*'list'"),
        (pd.DataFrame({"a": [1j]}), ValueError, "Column 'a' .*Complex"),
        (pl.LazyFrame({"a": [1]}), TypeError, "Collect it first"),
        ({"a": [1, dt.date(2020, 1, 1)]}, ValueError, "Column 'a' .*mixes"),
        ({"a": [1, 2], "b": [1]}, ValueError, "Column 'b' must be a vector of 2"),
        ([{"a": 1}, {"b": 1}], ValueError, "Column 'a' .*row 1 lacks it"),
        ([[1, 2], [3]], ValueError, "same number of cells"),
        (pd.Series([1.0, 2.0]), ValueError, "Reshape your data"),
        (pd.DataFrame(), ValueError, "0 feature"),
        ("table.csv", ValueError, "must be a table"),
    ],
)
def test_bad_tables_are_named(X, error, message):
    with pytest.raises(error, match=message):
        own_cells(X)


def test_cudf_reads_as_pandas_does(gpu):
    cudf = pytest.importorskip("cudf")
    frame = CONTAINERS["pandas"][["text", "category", "small", "real", "datetime", "duration"]]
    assert_array_equal(own_cells(cudf.from_pandas(frame)), own_cells(frame))


@pytest.mark.parametrize("library", [pl.DataFrame, lambda columns: pl.DataFrame(columns).to_pandas()])
@pytest.mark.parametrize("zone", [None, "Europe/Oslo"])
def test_a_few_rows_of_times_read_as_they_do_among_many(library, zone):
    steps = pl.Series([None, *range(39)])
    X = library(
        {
            "fine": (steps * 7 + 1_700_000_000 * 10**9).cast(pl.Datetime("ns", zone)),
            "day": (steps * 400).cast(pl.Date),
            "span": (steps * 1001).cast(pl.Duration("ns")),
            # Databases write the end of time as the largest integer, which Python's times cannot hold.
            "end": pl.Series([2**63 - 1, 3 * 10**17, *range(38)]).cast(pl.Datetime("us")),
        }
    )
    schema = schema_of(X)
    alone = [cells(schema, X[row : row + 1]) for row in range(5)]
    assert_array_equal(np.concatenate(alone), cells(schema, X)[:5])
