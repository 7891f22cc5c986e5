"""The parts of a date or a timestamp that come round again, which no threshold on the time can find."""

import datetime as dt
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Self
from zoneinfo import ZoneInfo

import numpy as np
from array_api_compat import array_namespace

from gpugbdt.arrays import Array
from gpugbdt.compiling import formula, kernel
from gpugbdt.features.derived import Derived, Filler, Upload

PARTS = ("minute of day", "day of week", "day of month", "month", "day of year")
"""Midnight is 0. Monday, the first of a month, January and New Year's Day are each 1."""
MINUTE_OF_DAY, DAY_OF_WEEK, DAY_OF_MONTH, MONTH, DAY_OF_YEAR = range(len(PARTS))

DAY = 86_400
MAX_SECONDS = 2.0**60
"""Of a time and of its origin, so that their sum fits an int64. Any later or earlier time has no parts."""

FIRST_CLOCK_CHANGE, LAST_CLOCK_CHANGE = -140 * 365 * DAY, 300 * 365 * DAY
"""No zone changed its offset before 1830. After about 2270, each keeps the one that it has then."""

MIN_CLOCK_PERIOD = 6 * DAY
"""No zone has kept an offset for less."""


@dataclass(frozen=True)
class CalendarPart(Derived):
    sources: tuple[int]
    part: str
    time_zone: str | None
    """An IANA name or an offset like "+02:00". None for a column without one."""
    origin: int
    """The seconds that the column's values count from."""

    def values(self, columns: Sequence[Array], rows: slice, upload: Upload) -> Array:
        xp = array_namespace(*columns)
        is_present = xp.abs(columns[0]) < MAX_SECONDS
        seconds = xp.astype(xp.floor(xp.where(is_present, columns[0], 0.0)), xp.int64) + self.origin
        if self.time_zone:
            changes, offsets = map(upload, clock_changes(self.time_zone))
            seconds = seconds + xp.take(offsets, xp.searchsorted(changes, seconds, side="right"))
        return xp.where(is_present, xp.astype(part_of(PARTS.index(self.part), seconds), xp.float32), np.nan)

    @classmethod
    def fillers(cls, columns: Mapping[int, Self]) -> Sequence[Filler]:
        parts: dict[tuple[int, int, str | None], list[tuple[int, int]]] = {}
        for position, column in columns.items():
            clock = column.sources[0], column.origin, column.time_zone
            parts.setdefault(clock, []).append((position, PARTS.index(column.part)))
        return [
            _Clock(source, origin, *clock_changes(time_zone), np.array(own, np.int64))
            for (source, origin, time_zone), own in parts.items()
        ]

    def name(self, sources: Sequence[str], signal_name: Callable[[int], str]) -> str:
        return f"{sources[0]} ({self.part})"

    def threshold_text(self, threshold: float) -> str:
        return f"{np.floor(threshold):.0f}"


@formula
def part_of(part: int, seconds: Array) -> Array:
    """Of int64 seconds since 1970 by the local clock, in the Gregorian calendar."""
    if part == MINUTE_OF_DAY:
        return seconds % DAY // 60
    days = seconds // DAY
    if part == DAY_OF_WEEK:
        return (days + 3) % 7 + 1
    # Years that start in March end with their leap day, and 400 of them always have 146,097 days.
    in_cycle = (days + 719_468) % 146_097
    year = (in_cycle - in_cycle // 1460 + in_cycle // 36_524 - in_cycle // 146_096) // 365
    since_march = in_cycle - _days_before(year)
    months = (5 * since_march + 2) // 153
    if part == DAY_OF_MONTH:
        return since_march - (153 * months + 2) // 5 + 1
    if part == MONTH:
        return (months + 2) % 12 + 1
    # New Year's Day comes 306 days after the first of March.
    return in_cycle - _days_before(year - 1 + months // 10) - 305


@formula
def _days_before(year: Array) -> Array:
    return 365 * year + year // 4 - year // 100 + year // 400


class _Clock(NamedTuple):
    """The parts of one column of times."""

    source: int
    origin: int
    changes: np.ndarray
    offsets: np.ndarray
    parts: np.ndarray
    """int64 (parts, 2): the position of each in a block, and its number in PARTS."""

    def fill(self, cells: np.ndarray, first: int, end: int, first_of_table: int) -> None:
        _fill_parts(cells, first, end, *self)


@kernel
def _fill_parts(
    cells: np.ndarray,
    first: int,
    end: int,
    source: int,
    origin: int,
    changes: np.ndarray,
    offsets: np.ndarray,
    parts: np.ndarray,
) -> None:
    for row in range(first, end):
        is_present = abs(cells[row, source]) < MAX_SECONDS
        seconds = (math.floor(cells[row, source]) if is_present else 0) + origin
        # A bisection whose steps need no branch, since the processor could not guess them.
        period, size = 0, len(offsets)
        while size > 1:
            half = size // 2
            period, size = period + half * (changes[period + half - 1] <= seconds), size - half
        for part in range(len(parts)):
            value = part_of(parts[part, 1], seconds + offsets[period])
            cells[row, parts[part, 0]] = value if is_present else np.nan


@cache
def clock_changes(time_zone: str | None) -> tuple[np.ndarray, np.ndarray]:
    """The seconds at which a zone's offset changes, and the offsets before, between and after them."""
    if time_zone is None:
        return np.array([LAST_CLOCK_CHANGE], np.int64), np.zeros(2, np.int64)
    zone = dt.datetime.strptime(time_zone, "%z").tzinfo if time_zone[0] in "+-" else ZoneInfo(time_zone)
    epoch = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)

    def offset_at(second: int) -> int:
        return int(
            (
                (epoch + dt.timedelta(seconds=second)).astimezone(zone).utcoffset() or dt.timedelta()
            ).total_seconds()
        )

    changes, offsets = [FIRST_CLOCK_CHANGE], [offset_at(FIRST_CLOCK_CHANGE)] * 2
    # zoneinfo does not list a zone's changes, so each period that has one is halved down to its second.
    for after in range(FIRST_CLOCK_CHANGE, LAST_CLOCK_CHANGE, MIN_CLOCK_PERIOD):
        if offset_at(after) != offsets[-1]:
            before = after - MIN_CLOCK_PERIOD
            while after - before > 1:
                middle = (before + after) // 2
                before, after = (middle, after) if offset_at(middle) == offsets[-1] else (before, middle)
            changes.append(after)
            offsets.append(offset_at(after))
    return np.array(changes, np.int64), np.array(offsets, np.int64)
