"""Calendar parts, against the standard library."""

import datetime as dt
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpugbdt import GBDTRegressor
from gpugbdt.features.calendar import DAY, PARTS, CalendarPart, clock_changes
from tests.features.cases import derived_names, derived_values, fitted, new_shops

EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
YEAR = 365 * DAY


def parts_of(seconds, zone=None, origin=0):
    return derived_values(seconds[:, None], [CalendarPart((0,), part, zone, origin) for part in PARTS])


def expected_parts(seconds, zone=dt.UTC):
    moments = [(EPOCH + dt.timedelta(seconds=int(second))).astimezone(zone) for second in seconds]
    return [(t.hour * 60 + t.minute, t.isoweekday(), t.day, t.month, t.timetuple().tm_yday) for t in moments]


def test_every_day_around_leap_years_and_any_moment_of_any_century():
    starts = np.array(["1599", "1899", "1968", "1999", "2099"], "datetime64[D]").astype(np.int64)
    midnights = (starts[:, None] + np.arange(1100)).ravel() * DAY
    anywhere = np.random.default_rng(0).integers(-1900 * YEAR, 8000 * YEAR, 2000)
    seconds = np.concatenate([midnights, midnights - 0.25, anywhere])
    assert_array_equal(parts_of(seconds), expected_parts(np.floor(seconds)))


@pytest.mark.parametrize(
    "name", ["America/New_York", "Australia/Lord_Howe", "Pacific/Apia", "America/Boa_Vista", "Asia/Manila"]
)
def test_the_local_clock_on_both_sides_of_each_change(name):
    changes = clock_changes(name)[0]
    # The Sunday to which Boa Vista's summer time of one week belongs.
    shortest = int(np.datetime64("2000-10-08", "s").astype(np.int64)) + np.arange(9) * DAY
    anywhere = np.random.default_rng(0).integers(-200 * YEAR, 290 * YEAR, 3000)
    seconds = np.concatenate([changes - 1, changes, shortest, anywhere]).astype(float)
    assert_array_equal(parts_of(seconds, name), expected_parts(seconds, ZoneInfo(name)))


def test_a_fixed_offset_and_an_origin():
    distances, origin = np.linspace(-3 * DAY, 3 * DAY, 500), 1_709_164_800
    zone = dt.timezone(-dt.timedelta(hours=3, minutes=30))
    assert_array_equal(
        parts_of(distances, "-03:30", origin), expected_parts(np.floor(distances) + origin, zone)
    )


def test_what_is_no_time_has_no_parts():
    assert np.isnan(parts_of(np.array([np.nan, np.inf, -np.inf, 1e300]), "Europe/Paris")).all()


def test_the_same_instants_in_another_zone_predict_the_same():
    model, X = fitted(), new_shops()
    assert "when (day of week)" in derived_names(model)
    elsewhere = X.assign(when=X["when"].dt.tz_convert("Asia/Tokyo"))
    assert_array_equal(model.predict(elsewhere), model.predict(X))


@pytest.mark.parametrize("zone", [None, "Pacific/Auckland"])
def test_weekends_to_come_are_learned_from_nanoseconds_that_need_an_origin(zone):
    hours = pd.date_range("2024-01-01", periods=1000, freq="h", tz=zone, unit="ns")
    when = hours.repeat(2) + pd.to_timedelta(np.tile([0, 20], len(hours)), unit="ns")
    X, y = pd.DataFrame({"when": when}), (when.day_of_week >= 5) * 1.0
    model = GBDTRegressor(n_estimators=10, learning_rate=0.8, device="cpu").fit(X[:1000], y[:1000])
    assert model.model_.schema.origins
    assert_allclose(model.predict(X[1000:]), y[1000:], atol=0.02)
