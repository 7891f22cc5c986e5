"""Derived columns as plain data, and the checks after which compiled code may index their arrays."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpugbdt.features.arithmetic import MAX_TERMS, OPERATIONS, Combination
from gpugbdt.features.calendar import MAX_SECONDS, PARTS, CalendarPart
from gpugbdt.features.derived import Derived
from gpugbdt.features.keys import KEY_RADIX, KnownPairs
from gpugbdt.features.lookups import MEANINGS, RANK, STATISTIC, Lookup
from gpugbdt.losses.base import Loss
from gpugbdt.model.saving_json import ModelFileError, array_member, expect, member
from gpugbdt.tables.cells import DATETIME, INSTANT
from gpugbdt.tables.schema import Schema
from gpugbdt.tables.tally import MAX_LEVELS
from gpugbdt.tables.zones import zone_named

CALENDAR = "calendar"
_KINDS = (CALENDAR, *OPERATIONS, *MEANINGS)
EARLIER_DIGITS = ("first_digits", "second_digits")

_OFFSET = re.compile("[-+]([01][0-9]|2[0-3]):[0-5][0-9]")
_ZONE_NAME = re.compile("[A-Za-z][-+0-9A-Za-z_]{0,40}(/[-+0-9A-Za-z_]{1,40}){0,3}")


def describe_derived(derived: Sequence[Derived]) -> list[dict[str, Any]]:
    descriptions: list[dict[str, Any]] = []
    previous_pairs = None
    for column in derived:
        pairs = None
        if isinstance(column, CalendarPart):
            kind, own = CALENDAR, dict[str, Any](part=column.part, time_zone=column.time_zone)
        elif isinstance(column, Combination):
            kind, own = column.operation, {"factors": np.array(column.factors)}
        else:
            assert isinstance(column, Lookup)
            kind, own = column.meaning, {"signal": column.signal} if column.meaning == STATISTIC else {}
            if column.known is not None:
                pairs = column.sources, bytes(column.known)
                own["pairs"] = None if pairs == previous_pairs else _describe_pairs(column.known)
            own["numbers"] = column.numbers
        descriptions.append({"kind": kind, "sources": list(column.sources), **own})
        previous_pairs = pairs
    return descriptions


def _describe_pairs(known: KnownPairs) -> dict[str, np.ndarray]:
    """The steps between keys have few digits."""
    earlier = zip(EARLIER_DIGITS, known.earlier_digits, strict=False)
    return {"steps": np.diff(known.keys, prepend=0), **dict(earlier)}


def derived_from(descriptions: list[Any], schema: Schema, loss: Loss) -> tuple[Derived, ...]:
    derived: list[Derived] = []
    for number, description in enumerate(descriptions):
        try:
            kind, sources = member(description, "kind", str), tuple(member(description, "sources", list))
            expect(
                all(type(source) is int and 0 <= source < schema.n_features for source in sources)
                and len(set(sources)) == len(sources),
                '"sources" must be the positions of distinct columns',
            )
            expect(kind in _KINDS, f'"kind" must be one of {", ".join(_KINDS)}')
            if kind == CALENDAR:
                derived.append(_calendar_part_from(description, sources, schema))
            elif kind in OPERATIONS:
                derived.append(_combination_from(description, sources))
            else:
                previous = derived[-1] if derived else None
                derived.append(_lookup_from(description, sources, schema, loss, previous))
        except ModelFileError as error:
            raise ModelFileError(f"in derived column {number}, {error}") from error
    return tuple(derived)


def _calendar_part_from(description: Any, sources: tuple[Any, ...], schema: Schema) -> CalendarPart:
    problem = '"sources" must be one column of dates or timestamps'
    expect(len(sources) == 1, problem)
    kind, levels, origin = schema.kind_of(sources[0]), schema.levels[sources[0]], schema.origin_of(sources[0])
    expect(kind in (DATETIME, INSTANT) and levels is None and abs(origin) < MAX_SECONDS, problem)
    part, zone = member(description, "part", str), member(description, "time_zone", str, type(None))
    expect(part in PARTS, f'"part" must be one of {", ".join(PARTS)}')
    # A zone's name becomes the path of a file, so its form is checked before it is looked up.
    expect(
        zone is None or _OFFSET.fullmatch(zone) or (_ZONE_NAME.fullmatch(zone) and zone_named(zone) == zone),
        f"the time zone {zone!r:.80} is not known here. If it is a real one, install or upgrade tzdata",
    )
    return CalendarPart(sources, part, zone, origin)


def _combination_from(description: Any, sources: tuple[int, ...]) -> Combination:
    factors = array_member(description, "factors", np.float64)
    expect(2 <= len(sources) <= MAX_TERMS, f'"sources" must be 2 to {MAX_TERMS} columns')
    expect(
        len(factors) == len(sources) and np.isfinite(factors).all(),
        '"factors" must hold a number for each source',
    )
    return Combination(sources, description["kind"], tuple(factors.tolist()))


def _lookup_from(
    description: Any, sources: tuple[int, ...], schema: Schema, loss: Loss, previous: Derived | None
) -> Lookup:
    meaning, level_counts = description["kind"], [len(schema.levels[source] or ()) for source in sources]
    is_pair = len(sources) == 2 and meaning != RANK
    expect((len(sources) == 1 or is_pair) and all(level_counts), '"sources" must be one category, or a pair')
    signal = member(description, "signal", int) if meaning == STATISTIC else 0
    expect(0 <= signal < max(loss.n_classes or 0, loss.n_targets), '"signal" must number a class or a target')
    known = None
    if is_pair and (pairs := member(description, "pairs", dict, type(None))) is not None:
        known = _pairs_from(pairs, level_counts)
    elif is_pair:
        known = previous.known if isinstance(previous, Lookup) and previous.sources == sources else None
        expect(known, '"pairs" may be null only after a column of the same two categories')
    numbers = array_member(description, "numbers", np.float32)
    n_places = (level_counts[0] if known is None else len(known.keys)) + 1
    is_allowed = np.isfinite(numbers) | (np.isnan(numbers) & (meaning == RANK))
    expect(len(numbers) == n_places and is_allowed.all(), f'"numbers" must hold {n_places} finite numbers')
    return Lookup(sources, meaning, signal, known, numbers)


def _pairs_from(description: dict[str, Any], level_counts: list[int]) -> KnownPairs:
    steps = array_member(description, "steps", np.int64)
    expect(
        0 < len(steps) <= MAX_LEVELS
        and steps[0] >= 0
        and np.all(steps[1:] > 0)
        and steps.max() < KEY_RADIX**2,
        f'"steps" must lead through 1 to {MAX_LEVELS:,} ascending keys',
    )
    keys, earlier_digits = np.cumsum(steps), []
    for name, digits, n_levels in zip(EARLIER_DIGITS, np.divmod(keys, KEY_RADIX), level_counts, strict=True):
        expect(digits.max() <= n_levels, '"steps" leads to a level that its category lacks')
        if description.keys() & EARLIER_DIGITS:
            earlier_digits.append(own := array_member(description, name, np.uint16))
            expect(len(own) == n_levels + 1 and own.max() <= n_levels, f'"{name}" must suit its category')
    return KnownPairs(keys, tuple(earlier_digits))
