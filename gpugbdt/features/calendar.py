"""The parts of a date or a timestamp that come round again, which no threshold on the time can find."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from zoneinfo import ZoneInfo

import numpy as np
from array_api_compat import array_namespace, device

from gpugbdt.arrays import Array
from gpugbdt.features.table import Derived

PARTS = ("minute of day", "day of week", "day of month", "month", "day of year")
"""Monday, the first of a month, January and New Year's Day are each 1."""

DAY = 86_400
MAX_SECONDS = 2.0**60
FIRST_CLOCK_CHANGE, LAST_CLOCK_CHANGE = -70 * 365 * DAY, 230 * 365 * DAY
"""Before about 1900 and after about 2200, a zone keeps the offset that it has at that end."""


@dataclass(frozen=True)
class CalendarPart(Derived):
    sources: tuple[int]
    part: str
    time_zone: str | None
    """An IANA name or an offset like "+02:00". None for a column without one."""
    origin: int
    """The seconds that the column's values count from."""

    def values(self, columns: Sequence[Array], rows: slice) -> Array:
        xp = array_namespace(*columns)
        is_present = xp.abs(columns[0]) < MAX_SECONDS
        seconds = xp.astype(xp.floor(xp.where(is_present, columns[0], 0.0)), xp.int64) + self.origin
        if self.time_zone:
            changes, offsets = (
                xp.asarray(own, device=device(seconds)) for own in clock_changes(self.time_zone)
            )
            seconds = seconds + xp.take(offsets, xp.searchsorted(changes, seconds, side="right"))
        return xp.where(is_present, xp.astype(part_of(self.part, seconds), xp.float64), np.nan)


def part_of(part: str, seconds: Array) -> Array:
    """Of int64 seconds since 1970 by the local clock, in the Gregorian calendar."""
    if part == "minute of day":
        return seconds % DAY // 60
    days = seconds // DAY
    if part == "day of week":
        return (days + 3) % 7 + 1
    # Years that start in March end with their leap day, and 400 of them always have 146,097 days.
    in_cycle = (days + 719_468) % 146_097
    year = (in_cycle - in_cycle // 1460 + in_cycle // 36_524 - in_cycle // 146_096) // 365
    since_march = in_cycle - (365 * year + year // 4 - year // 100)
    months = (5 * since_march + 2) // 153
    if part == "day of month":
        return since_march - (153 * months + 2) // 5 + 1
    if part == "month":
        return (months + 2) % 12 + 1
    xp = array_namespace(seconds)
    is_leap = (year % 4 == 0) & ((year % 100 != 0) | (year == 0))
    return xp.where(months >= 10, since_march - 305, since_march + 60 + xp.astype(is_leap, xp.int64))


@cache
def clock_changes(time_zone: str) -> tuple[np.ndarray, np.ndarray]:
    """The seconds at which a zone's offset changes, and the offsets before, between and after them."""
    zone = dt.datetime.strptime(time_zone, "%z").tzinfo if time_zone[0] in "+-" else ZoneInfo(time_zone)
    epoch = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)

    def offset_at(second: int) -> int:
        return int(
            (
                (epoch + dt.timedelta(seconds=second)).astimezone(zone).utcoffset() or dt.timedelta()
            ).total_seconds()
        )

    changes, offsets = [FIRST_CLOCK_CHANGE], [offset_at(FIRST_CLOCK_CHANGE)] * 2
    # zoneinfo does not list a zone's changes, so each week that has one is halved down to its second.
    for after in range(FIRST_CLOCK_CHANGE, LAST_CLOCK_CHANGE, 7 * DAY):
        if offset_at(after) != offsets[-1]:
            before = after - 7 * DAY
            while after - before > 1:
                middle = (before + after) // 2
                before, after = (middle, after) if offset_at(middle) == offsets[-1] else (before, middle)
            changes.append(after)
            offsets.append(offset_at(after))
    return np.array(changes, np.int64), np.array(offsets, np.int64)
