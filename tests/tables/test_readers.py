"""A drawn table, saved as CSV and Parquet, gives one model and one prediction through every reader."""

import csv
import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
from numpy.testing import assert_array_equal

from gpugbdt import Dataset, GBDTRegressor
from tests.models import assert_same_model

pytestmark = pytest.mark.filterwarnings("error::gpugbdt.ColumnWarning")

N_ROWS, CHUNK_ROWS, LISTED = 120, 40, ["shop", "dose", "opened"]
WORDS = ["city", "code", "flag"]
"""The columns whose text may come in another case."""


def draw_table(generator):
    """Columns of Python values with gaps, and a target that depends on all of them."""
    days = [dt.date(2024, 1, 1) + dt.timedelta(day) for day in range(0, 300, 25)]
    choices = {
        "count": generator.integers(-50, 5000, 40).tolist(),
        "price": generator.normal(size=40).round(2).tolist(),
        "serial": [2**52 + step for step in range(6)],
        "flag": [False, True],
        "day": days,
        "moment": [dt.datetime.combine(day, dt.time(9, 30, 15)) for day in days],
        "hour": [dt.time(hour, 15) for hour in range(0, 24, 5)],
        "city": ["Paris", "São Paulo", "Rome, NY", 'The "Hague"; NL', "東京"],
        "code": ["101", "102", "7.5", "V1", "V2", "V3", "E8", "E9", "X"],
        "shop": [3, 20, 100, 7],
        "dose": [0.1, 0.25, 2.0],
        "opened": days[:3],
        "nothing": [None],
    }
    table, y = {}, np.zeros(N_ROWS)
    for name, values in choices.items():
        picks = generator.integers(0, len(values), N_ROWS)
        is_gap = generator.random(N_ROWS) < generator.choice([0, 0.2])
        is_gap[:CHUNK_ROWS] |= generator.random() < 0.2
        if name == "code":  # A reader of chunks makes numbers of the first chunk.
            picks[:CHUNK_ROWS] %= 3
        table[name] = [None if gap else values[pick] for pick, gap in zip(picks, is_gap, strict=True)]
        y += np.where(is_gap, 1.0, generator.normal(size=len(values))[picks])
    return table, y.round(3)


def write_csv(table, path, generator, changes_case=False):
    """With a drawn separator, line end, quoting, stray spaces and empty lines. Returns the separator."""

    def spelled(name, value):
        text = "" if value is None else str(value)
        if changes_case and name in WORDS:
            text = generator.choice([str.upper, str.lower, str])(text)
        return generator.choice([" {}", "{} "]).format(text) if generator.random() < spaces[name] else text

    spaces = {name: generator.choice([0, 0, 0.05]) * (name != "y") for name in table}
    separator, line_end = str(generator.choice([*",;\t|"])), str(generator.choice(["\n", "\r\n"]))
    quoting, empty_lines = (
        int(generator.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
        generator.choice([0, 0.03]),
    )
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter=separator, lineterminator=line_end, quoting=quoting)
        writer.writerow(table)
        for row in zip(*table.values(), strict=True):
            writer.writerow(map(spelled, table, row))
            file.write(line_end if generator.random() < empty_lines else "")
    return separator


def readings(table, folder, generator, changes_case=False):
    """The table as each reader gives it, in a list of chunks."""
    text, stored = folder / "table.csv", folder / "table.parquet"
    separator = write_csv(table, text, generator, changes_case)
    pa.parquet.write_table(pa.table(table), stored, row_group_size=CHUNK_ROWS)
    with text.open(newline="", encoding="utf-8") as file:
        records = list(csv.DictReader(file, delimiter=separator))
    with pd.read_csv(text, sep=separator, chunksize=CHUNK_ROWS) as chunks:
        found = {"pandas in chunks": list(chunks)}
    # polars alone makes a row of an empty line.
    options = {"separator": separator, "infer_schema_length": None}
    return found | {
        "pandas": [pd.read_csv(text, sep=separator)],
        "pandas as text": [pd.read_csv(text, sep=separator, dtype=str, keep_default_na=False)],
        "polars": [pl.read_csv(text, **options).drop_nulls("y")],
        "polars as text": [pl.read_csv(text, separator=separator, infer_schema=False).drop_nulls("y")],
        "pyarrow": [pa.csv.read_csv(text, parse_options=pa.csv.ParseOptions(delimiter=separator))],
        "csv": [records],
        "pandas parquet": [pd.read_parquet(stored)],
        "polars parquet": [pl.read_parquet(stored)],
        "pyarrow parquet in chunks": [
            pa.Table.from_batches([batch])
            for batch in pa.parquet.ParquetFile(stored).iter_batches(CHUNK_ROWS)
        ],
    }


def fitted(X, y=None):
    parameters = {"n_estimators": 4, "learning_rate": 0.5, "max_depth": 5, "category_smoothing": 0}
    return GBDTRegressor(categorical_features=LISTED, device="cpu", **parameters).fit(X, y)


def labelled(chunks):
    if not isinstance(chunks[0], list):
        return Dataset(lambda: chunks, "y")
    features = [{name: cell for name, cell in record.items() if name != "y"} for record in chunks[0]]
    return Dataset(features, [record["y"] for record in chunks[0]])


@pytest.mark.parametrize("seed", range(6))
def test_every_reader_gives_the_same_model_and_predictions(seed, tmp_path):
    generator = np.random.default_rng(seed)
    table, y = draw_table(generator)
    original, whole = fitted(table, y), table | {"y": y.tolist()}
    expected = original.predict(table)
    assert len(set(expected)) > 10

    to_predict = readings(whole, tmp_path, generator, changes_case=True)
    others = generator.permutation(list(to_predict))
    for (name, chunks), other in zip(readings(whole, tmp_path, generator).items(), others, strict=True):
        model = fitted(labelled(chunks))
        assert_same_model(model, original)
        predicted = np.concatenate([model.predict(chunk) for chunk in to_predict[other]])
        assert_array_equal(predicted, expected, f"fitted on {name}, predicted on {other}")
