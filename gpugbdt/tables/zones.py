"""The names of time zones: an IANA name such as "Europe/Paris", or a fixed offset such as "+02:00"."""

import datetime as dt
import re
import zoneinfo
from collections.abc import Iterable
from typing import Any

from gpugbdt.tables.cells import is_mark_of_missing

UTC = "UTC"


def zone_named(spelling: str) -> str | None:
    """The zone that a frame's dtype spells as "UTC+02:00", "+0200" or "dateutil/Asia/Tokyo", or None."""
    if offset := re.fullmatch(r"(?:UTC)?([-+]\d\d):?(\d\d)", spelling):
        return f"{offset[1]}:{offset[2]}" if int(offset[1]) or int(offset[2]) else UTC
    name = re.sub(r"^dateutil/|^.*zoneinfo/|'\)$", "", spelling)
    try:
        return zoneinfo.ZoneInfo(name).key
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        return None


def zone_of(moment: dt.datetime) -> str:
    """A zone without an IANA name is known by its offset at this moment."""
    return zone_named(str(moment.tzinfo)) or zone_named(moment.strftime("%z")[:5]) or UTC


def zones_of(cells: Iterable[Any]) -> set[str]:
    """The zones of those cells that are timestamps, as objects or as ISO 8601 text."""
    moments = (
        dt.datetime.fromisoformat(cell.strip()) if isinstance(cell, str) else cell
        for cell in cells
        if not (isinstance(cell, str) and is_mark_of_missing(cell))
    )
    samples = {
        (str(moment.tzinfo), moment.utcoffset()): moment
        for moment in moments
        if isinstance(moment, dt.datetime) and moment.tzinfo is not None
    }
    return set(map(zone_of, samples.values()))
