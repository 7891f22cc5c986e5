import io
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_svmlight_file

from gpugbdt import GBDTClassifier, GBDTRegressor
from gpugbdt.tables.text import ColumnWarning
from tests.tables.reading import cells, own_cells, schema_of

pytestmark = pytest.mark.filterwarnings("error::gpugbdt.ColumnWarning")

MANY_NUMBERS = [f"{number}.5" for number in range(50)]


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
def test_marks_of_missing_values_are_named_and_read_as_gaps(read):
    frame = read(io.StringIO("age,id\n31,1\n?,2\n4.5,3\n-,4\n"))
    with pytest.warns(ColumnWarning, match=r"'age' holds numbers but for '-', '\?'"):
        schema = schema_of(frame)
    assert_array_equal(cells(schema, frame)[:, 0], [31, np.nan, 4.5, np.nan])
    assert_array_equal(cells(schema, {"age": 7, "id": 1}), [[7, 1]])


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["1,5", "2", "n/a"], "a comma, such as '1,5'"),
        (["1,234.50", "7.25"], "a comma, such as '1,234.50'"),
        (["1.234,50", "7"], "a comma, such as '1.234,50'"),
        ([*MANY_NUMBERS, "<0.5", "n/a"], "numbers but for '<0.5', 'n/a'"),
    ],
)
def test_numbers_that_would_need_a_guess_are_refused_unless_listed(texts, message):
    with pytest.raises(ValueError, match=f"Column 'price' .*{message}"):
        schema_of({"price": texts})
    assert schema_of({"price": texts}, ["price"]).levels == (tuple(sorted(texts)),)


def test_a_few_numbers_beside_a_word_stay_a_category():
    with pytest.warns(ColumnWarning, match="'doors' is read as a category.*'5more'"):
        assert schema_of({"doors": ["2", "3", "4", "5more"]}).levels == (("2", "3", "4", "5more"),)


@pytest.mark.parametrize(
    "texts", [["02134", "10001"], ["?", "NA", "US"], ["1", "A", "B"], ["-", "?"], ["1_0", "2_0"]]
)
def test_plain_categories_raise_no_alarm(texts):
    assert schema_of({"k": texts}).levels == (tuple(texts),)


@pytest.mark.parametrize(
    ("form", "what"),
    [
        ("${}.50", "amounts"),
        ("{} %", "amounts"),
        ("0{}/02/2024", "dates"),
        ("{}.2.2024", "dates"),
        ("{} Jun 2024", "dates"),
    ],
)
def test_amounts_and_dates_of_unknown_format_are_pointed_out(form, what):
    with pytest.warns(ColumnWarning, match=f"'k' is read as a category, but it seems to hold {what}"):
        schema_of({"k": [form.format(number) for number in range(1, 9)]})


def test_numbers_and_iso_dates_that_came_as_text():
    X = {
        "a": [" 1.5", "-2e3"],
        "b": ["1970-01-02", "1970-01-01 00:01:00"],
        "c": ["1970-01-01T01:00+01:00", ""],
    }
    assert_array_equal(own_cells(X), [[1.5, 86_400, 0], [-2000, 60, np.nan]])


RAW = {
    "winequality-red.csv": (";", True, -1, GBDTRegressor),
    "horse-colic.csv": (",", False, 23, GBDTClassifier),
    "breast-cancer.csv": (",", False, -1, GBDTClassifier),
    "planes.csv": (",", True, 6, GBDTRegressor),
    "higgs-binary.test": ("\t", False, 0, GBDTClassifier),
}


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("name", RAW)
def test_raw_files_train(name, library, data_folder):
    path, (separator, has_header, target, estimator) = data_folder / "raw" / name, RAW[name]
    if library == "pandas":
        frame = pd.read_csv(path, sep=separator, header=0 if has_header else None)
    else:
        frame = pl.read_csv(path, separator=separator, has_header=has_header, infer_schema_length=None)
    X, y = (
        frame[[column for column in frame.columns if column != frame.columns[target]]],
        frame[frame.columns[target]],
    )
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = estimator(n_estimators=10, learning_rate=0.3, max_depth=4, device="cpu").fit(X, y)
    assert any("'?'" in str(warning.message) for warning in caught) == (name == "horse-colic.csv")
    trivial = (
        np.unique(y.to_numpy(), return_counts=True)[1].max() / len(y) if estimator is GBDTClassifier else 0.3
    )
    assert model.score(X, y) > trivial


def test_a_libsvm_file_trains(data_folder):
    X, y = load_svmlight_file(data_folder / "raw" / "agaricus.txt.test")
    assert GBDTClassifier(n_estimators=5, learning_rate=0.5, device="cpu").fit(X, y).score(X, y) > 0.98


def test_columns_with_the_same_marks_share_one_warning():
    with pytest.warns(ColumnWarning) as caught:
        schema_of({"a": ["1.5", "?"], "b": ["2.5", "n/a"], "c": ["3.5", "?"], "d": ["4.5", "?"]})
    first, second = (str(warning.message) for warning in caught)
    assert first.startswith("Column 'a' holds numbers but for '?'")
    assert first.endswith("The same goes for 'c', 'd'.")
    assert second.startswith("Column 'b' holds numbers but for 'n/a'")
