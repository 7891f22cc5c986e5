"""What one cell means: as a number of some kind, or as a level."""

import datetime as dt
import math
import re
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from gpugbdt.arrays import Array

Level: TypeAlias = str | int | float

NUMBER, DATETIME, INSTANT, DURATION, TIME = "number", "datetime", "instant", "duration", "time"
KINDS = {
    NUMBER: "numbers",
    DATETIME: "dates or timestamps without a time zone",
    INSTANT: "timestamps with a time zone",
    DURATION: "durations",
    TIME: "times of day",
}
"""How messages name each kind. Times are read as seconds: since 1970, in length, or since midnight."""

MISSING_MARKS = frozenset(
    ["", "?", "-", "--", ".", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "\\n"]
)
"""In lower case. They mean a gap among numbers or times. In a category, all but the blank are levels."""

TRUTHS = {"false": 0, "true": 1}
"""In lower case. CSV readers that know types read them as booleans."""

MAX_ORIGIN = 2**128
"""No origin is this large: the widest integers of any frame have 128 bits."""

_EPOCH = dt.datetime(1970, 1, 1)
TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_ISO_START = re.compile(r"\s*(\d{4}-\d\d-\d\d|\d\d:\d\d)")
_NANOSECONDS = re.compile(r"[.,]\d{6}(\d{1,3})")


def seconds(ticks: Array, unit: str, origin: int = 0) -> Array:
    """Whole seconds and their fraction are converted apart, so every unit rounds a moment alike."""
    per_second = TICKS_PER_SECOND[unit]
    return ticks // per_second - origin + ticks % per_second / per_second


def ticks_of(moments: Any) -> tuple[Any, str, str]:
    """NumPy's datetime64 or timedelta64 as int64 ticks, with their unit and kind."""
    unit = np.datetime_data(moments.dtype)[0]
    unit = unit if unit in TICKS_PER_SECOND else "ns" if unit in ("ps", "fs", "as") else "s"
    ticks = moments.astype(f"{moments.dtype.kind}8[{unit}]", copy=False).view(np.int64)
    return ticks, unit, DATETIME if moments.dtype.kind == "M" else DURATION


def is_missing(value: Any) -> bool:
    """None, or what is not equal to itself: NaN, NaT, and pandas' NA, whose comparison gives NA."""
    if value is None or value is np.ma.masked:
        return True
    is_itself = value == value
    return not is_itself if isinstance(is_itself, bool | np.bool_) else is_itself is value


def interpret(value: Any, origin: int = 0) -> tuple[Level, str | None]:
    """A present cell as a plain Python value, and its kind: None for text. Times count from `origin`."""
    if isinstance(value, str):
        return str.__str__(value), None
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace"), None
    if isinstance(value, np.datetime64 | np.timedelta64):
        ticks, unit, kind = ticks_of(value)
        return seconds(int(ticks), unit, origin), kind
    if isinstance(value, int | np.integer | np.bool_):
        return bool(value) if isinstance(value, bool | np.bool_) else int(value), NUMBER
    if isinstance(value, Decimal) and 2**53 < value.copy_abs() < MAX_ORIGIN and value == int(value):
        return int(value), NUMBER
    if isinstance(value, Real | Decimal):
        return float(value), NUMBER
    if isinstance(value, dt.datetime):
        if value.tzinfo is None:
            return interpret(value - _EPOCH, origin)[0], DATETIME
        return interpret(value - _EPOCH.replace(tzinfo=dt.UTC), origin)[0], INSTANT
    if isinstance(value, dt.date):
        return float((value - _EPOCH.date()).days * 86_400 - origin), DATETIME
    if isinstance(value, dt.time):
        return interpret(dt.datetime.combine(_EPOCH, value, tzinfo=None))[0], TIME
    if isinstance(value, dt.timedelta):
        whole = (value.days * 86_400 + value.seconds) * 10**6 + value.microseconds
        return seconds(whole * 1000 + getattr(value, "nanoseconds", 0), "ns", origin), DURATION
    if isinstance(value, complex | np.complexfloating):
        raise ValueError(f"Complex data not supported: {value}")
    if value.__hash__ is None or type(value).__str__ is object.__str__:
        raise TypeError(f"a cell's argument must be a string or a real number, not {type(value).__name__!r}")
    # Intervals, periods, UUIDs and the like are known by their text.
    return str(value), None


def as_level(value: Level) -> Level:
    """3.0 and 3 are one level, written as 3."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def is_mark_of_missing(text: str) -> bool:
    return text.strip().lower() in MISSING_MARKS


def parse(text: str, kind: str, origin: int = 0) -> float:
    """A number, or an ISO 8601 date or time. Raises ValueError for other text."""
    word = text.strip().lower()
    if word in MISSING_MARKS:
        return math.nan
    if kind == NUMBER and "_" not in text:
        number = float(TRUTHS.get(word, word))
        return _distance(Decimal(text) if origin and 1 < abs(number) < MAX_ORIGIN else number, origin)
    if kind in (DATETIME, INSTANT, TIME):
        moment = (dt.time if kind == TIME else dt.datetime).fromisoformat(text.strip())
        value, found = interpret(moment, origin)
        if found == kind:
            # Python's own times end at microseconds.
            finer = _NANOSECONDS.search(text) if origin else None
            return float(value) + (float(f"0.{finer[1]}e-6") if finer else 0.0)
    raise ValueError(text)


def time_kind_of(text: str) -> str | None:
    """The kind of an ISO 8601 date, timestamp or time of day, or None for other text."""
    if not (start := _ISO_START.match(text)):
        return None
    try:
        if ":" in start[1]:
            return TIME if dt.time.fromisoformat(text.strip()).tzinfo is None else None
        return DATETIME if dt.datetime.fromisoformat(text.strip()).tzinfo is None else INSTANT
    except ValueError:
        return None


def time_kind(texts: Sequence[str]) -> str | None:
    """The one kind of time that all these texts spell, leaving out marks of a gap, or None."""
    kinds = (time_kind_of(text) for text in texts if not is_mark_of_missing(text))
    first = next(kinds, None)
    return first if first and all(kind == first for kind in kinds) else None


def nanoseconds_of(cell: Any) -> int | None:
    """Since 1970, for a timestamp as an object or as ISO 8601 text. None for any other cell."""
    if isinstance(cell, str) and time_kind_of(cell) in (DATETIME, INSTANT):
        finer = _NANOSECONDS.search(cell)
        cell, beyond = dt.datetime.fromisoformat(cell.strip()), int(finer[1].ljust(3, "0")) if finer else 0
    elif isinstance(cell, dt.datetime) and not is_missing(cell):
        beyond = getattr(cell, "nanosecond", 0)
    else:
        return None
    span = cell - _EPOCH.replace(tzinfo=cell.tzinfo and dt.UTC)
    return ((span.days * 86_400 + span.seconds) * 10**6 + span.microseconds) * 1000 + beyond


def has_nanoseconds(text: str) -> bool:
    """Whether an ISO 8601 timestamp has digits beyond microseconds."""
    return bool(_NANOSECONDS.search(text))


def _distance(number: float | Decimal, origin: int) -> float:
    return float(Fraction(number) - origin) if origin and math.isfinite(number) else float(number)


def as_number(value: Any, kind: str, origin: int = 0) -> float:
    if is_missing(value):
        return math.nan
    plain, found = interpret(value, origin)
    try:
        if isinstance(plain, str):
            return parse(plain, kind, origin)
        if found == kind:
            return _distance(plain, origin if kind == NUMBER else 0)
    except (ValueError, OverflowError):
        pass
    raise ValueError(f"it must hold {KINDS[kind]}, but it holds {value!r}")


def describe_value(value: Level, kind: str, origin: int = 0) -> str:
    """A threshold, a cell or a level as a person would write it."""
    if origin and not isinstance(value, str) and math.isfinite(value):
        scale = 10 if kind == NUMBER else 10**10
        total = round((origin + Fraction(value)) * scale)
        if kind == NUMBER:
            return f"{'-' * (total < 0)}{abs(total) // 10}.{abs(total) % 10}".removesuffix(".0")
        whole, plus, zone = describe_value(total // scale, kind).partition("+")
        return whole + f".{total % scale:010}".rstrip("0").rstrip(".") + plus + zone
    if kind == NUMBER or isinstance(value, str) or not -6e10 < value < 2.5e11:
        return str(value)
    span = dt.timedelta(seconds=value)
    if kind in (DURATION, TIME):
        return str(span)
    return (_EPOCH.replace(tzinfo=dt.UTC if kind == INSTANT else None) + span).isoformat(" ")
