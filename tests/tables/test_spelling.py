"""A value means the same whichever type a reader gave it, and however it is spelled."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from gpugbdt import ColumnWarning, Dataset, GBDTClassifier, GBDTRanker, GBDTRegressor
from gpugbdt.tables.schema import Schema
from tests.tables.reading import cells, own_cells, schema_of

pytestmark = pytest.mark.filterwarnings("error::gpugbdt.ColumnWarning")

NAN = np.nan
QUICK = {"n_estimators": 2, "learning_rate": 1.0, "device": "cpu"}


def codes(schema, values):
    """Read in bulk, and checked against reading row by row."""
    found = cells(schema, {"k": values})[:, 0]
    assert_array_equal([cells(schema, {"k": value})[0, 0] for value in values], found)
    return found


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["10", " 7", "", "0", "  "], [10, 7, NAN, 0, NAN]),
        (["True", "false", "", "TRUE"], [1, 0, NAN, 1]),
        (["00:01:00", "01:00", ""], [60, 3600, NAN]),
        ([str(2**60 + 1), str(2**60)], [1, 0]),
        (["2024-01-01 00:00:00.000000002", "2024-01-01"], [2e-9, 0]),
        ([pd.Timestamp("2024-01-01 00:00:00.000000002"), dt.datetime(2024, 1, 1)], [2e-9, 0]),
        ([dt.date(1970, 1, 2), "1970-01-03", ""], [86_400, 172_800, NAN]),
    ],
)
def test_text_is_read_as_a_reader_with_types_would_read_it(texts, expected):
    assert schema_of({"k": texts}).levels == (None,)
    assert_array_equal(own_cells({"k": texts})[:, 0], expected)


def test_digits_that_float64_runs_together_are_reported():
    with pytest.warns(ColumnWarning, match="'k' has values too close"):
        schema_of({"k": ["1", str(10**20), str(10**20 + 1)]})


@pytest.mark.parametrize(
    ("values", "is_listed", "levels"),
    [
        (["00501", "501", " 90210", "?"], False, ("00501", "501", "90210", "?")),
        (["a", " a ", "A", "", " "], False, ("A", "a")),
        ([101, "101", 2.5, "2.50", 7, *"abcdef"], False, ("101", "2.50", "7", *"abcdef")),
        (["10", " 9", "2.50", 9], True, (2.5, 9, 10)),
        (["S\u00e3o", "Sa\u0303o"], False, ("S\u00e3o",)),
        (["1.1", "1.10"], True, ("1.1", "1.10")),
        (["1970-01-02", "1970-01-01"], True, (0, 86_400)),
        (np.array([0.1, 0.2], np.float32), True, (0.1, 0.2)),
    ],
)
def test_a_value_is_one_level_whatever_its_type(values, is_listed, levels):
    assert schema_of({"k": values}, ["k"] if is_listed else None).levels == (levels,)


def test_a_level_is_found_in_another_spelling_if_only_one_fits():
    schema = Schema(("k",), (("02134", "501", "AB", "Straße", "ab"),))
    given = [" ab ", "aB", "STRASSE", 501, 501.0, "501.0", 2134, "2134", "0501", "", "new"]
    assert_array_equal(codes(schema, given), [4, NAN, 3, 1, 1, 1, 0, NAN, NAN, NAN, NAN])
    assert_array_equal(cells(schema, np.array([[501], [2134], [3]]))[:, 0], [1, 0, NAN])
    assert_array_equal(codes(Schema(("k",), (("S\u00e3o",),)), ["SA\u0303O", "Sao"]), [0, NAN])
    assert_array_equal(codes(Schema(("k",), ((1, 2134),)), ["02134", " 1", "true", "x"]), [1, 0, 0, NAN])


@pytest.mark.parametrize("level", [0.1, float(np.float32(0.1))])
def test_a_fraction_is_found_as_float32_and_as_float64(level):
    schema = Schema(("k",), ((level, 0.3, 0.3 + 1e-12),))
    narrow = np.array([0.1, 0.3], np.float32)
    for given in (narrow, narrow.tolist(), np.array([0.1, 0.1 + 1e-12]), ["0.1", "0.2"]):
        assert_array_equal(codes(schema, given), [0, NAN])
    assert_array_equal(cells(schema, narrow[:, None])[:, 0], [0, NAN])


VALUES = np.random.default_rng(0).uniform(0, 1000, 200)
DAYS = [str(dt.date(2020, 1, 1) + dt.timedelta(int(value) % 20)) for value in VALUES]


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        ([f"{value:.2f} kg" for value in VALUES], "next to nothing"),
        (["free", *(f"${value:.2f}" for value in VALUES[1:])], "next to nothing"),
        ([f"it came after {value:.3f} hours" for value in VALUES], "next to nothing"),
        (["unknown", *DAYS[1:]], "dates or times but for 'unknown'"),
        (["2020-01-01T00:00Z", *DAYS[1:]], "with and without a time zone"),
    ],
)
def test_a_column_that_would_be_lost_is_named_unless_listed(texts, cause):
    for weights in (None, VALUES):
        with pytest.warns(ColumnWarning, match=f"'k' .*{cause}") as caught:
            schema_of({"k": texts}, weights=weights)
        assert len(caught) == 1
    assert schema_of({"k": texts}, ["k"]).levels[0]


@pytest.mark.parametrize(
    "form",
    [
        pd.DataFrame,
        pl.DataFrame,
        lambda columns: pl.DataFrame(columns).to_dicts(),
        lambda columns: columns["k"][:, None],
        lambda columns: sparse.csr_array(columns["k"][:, None]),
    ],
)
@pytest.mark.parametrize("n_rows", [6, 3000])
def test_a_column_of_mostly_unknown_levels_is_named(form, n_rows):
    model = GBDTRegressor(categorical_features=["k"], **QUICK).fit({"k": [1, 2] * 20}, [0, 1] * 20)
    with pytest.warns(ColumnWarning, match="'k' mostly holds levels .* such as '7"):
        model.predict(form({"k": np.resize([7.0, 7, 7, 1, 7, 7], n_rows)}))
    for quiet in (np.resize([7.0, 1, 2], n_rows), np.resize([NAN, NAN, 1], n_rows), np.full(2, 7.0)):
        assert len(model.predict(form({"k": quiet}))) == len(quiet)


def test_new_identifiers_and_marks_of_a_gap_raise_no_alarm():
    X = {"id": [f"a{row}" for row in range(40)], "city": ["Paris", "Rome"] * 20}
    model = GBDTRegressor(categorical_features=["id"], **QUICK).fit(X, [0, 1] * 20)
    model.predict({"id": [f"b{row}" for row in range(40)], "city": ["NA", "", "", "ROME"] * 10})
    with pytest.warns(ColumnWarning, match="'city' mostly .* such as 'FR-75'.*such as 'Paris'"):
        model.predict(X | {"city": ["FR-75", None] * 20})


@pytest.mark.parametrize("form", [list, np.array, pd.Series, pl.Series])
def test_a_blank_label_target_or_query_is_refused(form):
    X, given = np.arange(4.0)[:, None], form(["1", "0", " ", "1"])
    for fit in (
        lambda: GBDTClassifier().fit(X, given),
        lambda: GBDTRegressor().fit(X, given),
        lambda: GBDTRanker().fit(X, [0, 1, 0, 1], qid=given),
    ):
        with pytest.raises(ValueError, match="row 2 is blank"):
            fit()


def test_labels_that_a_reader_typed_by_chunk_are_one_class():
    X = np.array([[1.0], [2], [3]] * 4)
    batches = [(X[:2], [1, 2]), (X, ["1", "2", "V"] * 4)]
    model = GBDTClassifier(**QUICK).fit(Dataset(lambda: batches), eval_set=batches[:1])
    assert model.classes_.tolist() == model.predict(X[:3]).tolist() == ["1", "2", "V"]
