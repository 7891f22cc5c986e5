"""What inference finds beside the schema: time zones, and the order of levels."""

import datetime as dt
from zoneinfo import ZoneInfo

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from gpugbdt.tables.batches import Batch, open_batches
from gpugbdt.tables.inference import infer
from gpugbdt.workers.reducer import ALONE

PARIS = [dt.datetime(2024, month, 1, tzinfo=ZoneInfo("Europe/Paris")) for month in (1, 7)]
EAST = [moment.astimezone(dt.timezone(dt.timedelta(hours=2))) for moment in PARIS]
GRADES = ["poor", "fair", "good"]


def inferred(*columns):
    """Each column is one batch."""
    return infer(open_batches(Batch(lambda: ({"c": column} for column in columns)), ALONE).X)


@pytest.mark.parametrize(
    ("columns", "zone"),
    [
        ([pd.Series(PARIS)], "Europe/Paris"),
        ([pd.Series(PARIS).dt.tz_convert("dateutil/Asia/Tokyo")], "Asia/Tokyo"),
        ([pl.Series(PARIS).dt.convert_time_zone("Europe/Paris")], "Europe/Paris"),
        ([pa.chunked_array([PARIS])], "Europe/Paris"),
        ([[*PARIS, None]], "Europe/Paris"),
        ([pd.Series(EAST), pa.chunked_array([EAST]), EAST], "+02:00"),
        ([["2024-01-01T00:00-03:30", "", "2024-07-01T00:00-03:30"]], "-03:30"),
        ([["2024-01-01T00:00Z"]], "UTC"),
        ([[moment.isoformat() for moment in PARIS]], "UTC"),
        ([pd.Series(PARIS), pd.Series(EAST)], "UTC"),
    ],
)
def test_the_time_zone_of_a_column_is_found(columns, zone):
    assert inferred(*columns).time_zones == {0: zone}


def graded(levels, ordered=True):
    return pd.Series(pd.Categorical(levels, levels, ordered=ordered))


@pytest.mark.parametrize(
    "columns",
    [
        [graded(GRADES)],
        [pl.Series(GRADES[::-1], dtype=pl.Enum(["unused", *GRADES]))],
        [pa.chunked_array([pa.array(graded(GRADES))])],
        [pd.Series(pd.arrays.ArrowExtensionArray(pa.array(graded(GRADES))))],
        [graded(GRADES[1:]), [None], graded(GRADES[:2])],
    ],
)
def test_an_ordered_category_gives_its_order(columns):
    inference = inferred(*columns)
    assert [inference.schema.levels[0][code] for code in inference.orders[0]] == GRADES


@pytest.mark.parametrize(
    "columns",
    [
        [graded(GRADES, ordered=False)],
        [pl.Series(GRADES, dtype=pl.Categorical)],
        [graded(GRADES), graded(GRADES[::-1])],
        [graded(GRADES[:2]), graded(GRADES[::2])],
        [graded(GRADES), GRADES],
    ],
)
def test_an_order_that_is_absent_or_in_doubt_is_left_out(columns):
    assert inferred(*columns).orders == {}
