"""What a pass over a training table finds in each column, and the type that follows from it."""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from array_api_compat import array_namespace, device

from gpugbdt.arrays import Array
from gpugbdt.tables.batches import Batches
from gpugbdt.tables.cells import (
    DATETIME,
    INSTANT,
    KINDS,
    NUMBER,
    Level,
    has_nanoseconds,
    is_mark_of_missing,
    nanoseconds_of,
    time_kind,
)
from gpugbdt.tables.coding import Coder
from gpugbdt.tables.columns import Column, Factorized
from gpugbdt.tables.ordering import common_order
from gpugbdt.tables.origins import MAX_EXACT, Extent, joined, measure, measure_exact, origin_of
from gpugbdt.tables.schema import ColumnType, Schema
from gpugbdt.tables.sources import Source
from gpugbdt.tables.spelling import number_in, of_one_type, texts_of, tidied
from gpugbdt.tables.tally import Tally, as_masses
from gpugbdt.tables.text import holding_warnings, kind_of_text, warn_of_columns, warn_of_single_rows
from gpugbdt.tables.zones import UTC, zones_of
from gpugbdt.workers.reducer import Reducer

MIN_RECURRING_SHARE = 0.5
"""A category is like an identifier unless this share of its rows has a level that recurs."""

MIN_JUDGED_ROWS = 30
"""In fewer rows, even the levels of an ordinary category may not recur."""


@dataclass(eq=False)
class Evidence:
    """What the batches of one column hold, as far as they have been examined."""

    tallies: list[Tally] = field(default_factory=list)
    kinds: set[str | None] = field(default_factory=set)
    """The kinds of the values that were counted. None is text."""
    typed_kinds: set[str] = field(default_factory=set)
    """The kinds of the batches with a dtype of numbers or times, whose values are counted only on demand."""
    is_category: bool = False
    """Whether any batch has a categorical dtype."""
    extent: Extent | None = None
    is_rounded: bool = False
    """Whether float64 runs many of the values together, unless they are counted from an origin."""
    time_zones: set[str] = field(default_factory=set)
    """The zones of the timestamps that did not come as text."""
    orders: set[tuple[Any, ...] | None] = field(default_factory=set)
    """The orders that batches declare for their levels. None is a batch with values and no order."""

    def examine(self, column: Column, must_count: bool, masses: Array | None) -> None:
        if isinstance(column, Factorized):
            counted, kinds = column.tally(masses)
            self.is_category |= column.is_category
            if NUMBER in kinds:
                self._note(*measure_exact([value for value in counted.values if type(value) is int], NUMBER))
            elif kinds & {DATETIME, INSTANT}:
                moments = [cell for cell in column.counted_cells(masses)[1] if not isinstance(cell, str)]
                self.time_zones |= zones_of(moments) if INSTANT in kinds else set()
                self._note(*_measure_times(moments))
            self.orders |= set(map(tuple, column.orders())) or ({None} if kinds else set())
        else:
            self.typed_kinds.add(column.kind)
            if column.time_zone and not column.is_empty():
                self.time_zones.add(column.time_zone())
            xp = array_namespace(column.values)
            if column.values.dtype in (xp.int64, xp.uint64):
                self._note(*measure(column.values, column.is_missing, masses, column.unit))
            if not must_count:
                return
            counted = column.tally(masses)
            kinds = {column.kind} if len(counted.values) else set()
            self.orders |= {None} if kinds else set()
        self.kinds |= kinds
        self.tallies.append(counted)
        # Joining only what is of like size keeps the cost near linear when most values are new.
        while len(self.tallies) > 1 and len(self.tallies[-2].values) <= 2 * len(self.tallies[-1].values):
            self.tallies[-2:] = [Tally.join(self.tallies[-2:])]

    def _note(self, extent: Extent | None, is_rounded: bool) -> None:
        self.extent = joined([self.extent, extent])
        self.is_rounded |= is_rounded

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(
            [counted for part in parts for counted in part.tallies],
            {kind for part in parts for kind in part.kinds},
            {kind for part in parts for kind in part.typed_kinds},
            any(part.is_category for part in parts),
            joined(part.extent for part in parts),
            any(part.is_rounded for part in parts),
            {zone for part in parts for zone in part.time_zones},
            {order for part in parts for order in part.orders},
        )

    @property
    def needs_every_count(self) -> bool:
        """Whether batches of numbers went uncounted beside batches that may make the column a category."""
        return bool(self.typed_kinds) and (self.is_category or None in self.kinds)

    @property
    def value_kinds(self) -> set[str]:
        """The kinds of the values that are not text."""
        # Readers give an empty batch the dtype of numbers, so that dtype alone contradicts nothing.
        return {kind for kind in self.kinds if kind} | (self.typed_kinds - {NUMBER})

    def conclude(self, name: str, is_listed: bool, lightest_row: int) -> ColumnType:
        """The column's type. Warns where the user should check it."""
        counted = tidied(Tally.join(self.tallies)) if self.tallies else None
        texts, kinds = texts_of(counted) if counted else [], self.value_kinds
        kind = next(iter(kinds), NUMBER)
        are_foreign = kind != NUMBER and time_kind(texts) != kind and not all(map(is_mark_of_missing, texts))
        if len(kinds) > 1 or are_foreign:
            found = sorted([*map(KINDS.__getitem__, kinds), *["text"] * are_foreign])
            raise ValueError(f"it mixes {' with '.join(found)}")
        if counted is None:
            return self._numeric(name, kind)

        is_warned = False
        # An empty column is a category without levels, so that it may hold anything later.
        if not (is_listed or self.is_category) and (texts or kinds or self.typed_kinds):
            with holding_warnings() as held:
                n_numbers = len(counted.values) - len(texts)
                parsed = kind_of_text(texts, n_numbers, name) if texts and kind == NUMBER else kind
            warn_of_columns(held)
            if parsed:
                self._measure_texts(texts, parsed)
                return self._numeric(name, parsed)
            is_warned = bool(held)
        kind, counted = of_one_type(counted, kind)
        is_recurring = counted.recurring_share(lightest_row) >= MIN_RECURRING_SHARE
        if not (is_recurring or is_listed or is_warned) and counted.rows.sum() >= MIN_JUDGED_ROWS:
            warn_of_single_rows(min(map(str, counted.values[counted.rows == counted.rows.min()])), name)
        return ColumnType(kind, counted.kept(lightest_row).levels(), 0, is_recurring)

    def _measure_texts(self, texts: Sequence[str], kind: str) -> None:
        """Add numbers or timestamps that came as text to the extent, if the column may need an origin."""
        is_fine = bool(self.extent and self.extent.is_fine)
        if kind != NUMBER:
            if is_fine or any(map(has_nanoseconds, texts)):
                self._note(*_measure_times(texts))
        elif is_fine or max(map(len, texts), default=0) >= len(str(MAX_EXACT)):
            self._note(*measure_exact([n for n in map(number_in, texts) if isinstance(n, int)], NUMBER))

    def _numeric(self, name: str, kind: str) -> ColumnType:
        origin = origin_of(self.extent, kind)
        if self.is_rounded and not origin:
            finding = (
                "has values too close for float64 to tell apart, over too wide a range to count them from "
                "the least. Split it into a coarse and a fine column, or list it in categorical_features."
            )
            warn_of_columns([(name, finding)])
        return ColumnType(kind, None, origin)

    def holds_only_codes(self, levels: tuple[Level, ...]) -> bool:
        """Whether the levels are 0, 1, 2 and so on, and no value was left out of them."""
        return levels == tuple(range(len(levels))) and len(Tally.join(self.tallies).values) == len(levels)

    def time_zone(self) -> str:
        """The zone of a column of kind INSTANT."""
        zones = self.time_zones.union(*(zones_of(counted.values) for counted in self.tallies))
        return zones.pop() if len(zones) == 1 else UTC

    def order(
        self, levels: tuple[Level, ...], kind: str, known: Sequence[int] = ()
    ) -> tuple[int, ...] | None:
        """The codes of the levels from lowest to highest, if every batch declares an order and they agree.

        They must also agree with the order of some codes that is `known` already.
        """
        if not self.orders or None in self.orders:
            return None
        coder = Coder(levels, kind)
        coded = ([code for code in map(coder.code_of, order or ()) if code >= 0] for order in self.orders)
        return common_order([known, *(list(dict.fromkeys(map(int, codes))) for codes in coded)], len(levels))


def _measure_times(cells: Sequence[Any]) -> tuple[Extent | None, bool]:
    """`measure` for the timestamps among these objects or texts."""
    return measure_exact([ticks for ticks in map(nanoseconds_of, cells) if ticks is not None], DATETIME)


def gather_evidence(
    schema: Schema,
    source: Source | Batches,
    features: Sequence[int],
    counted: Container[int],
    masses: Array | None,
    reducer: Reducer,
) -> dict[int, Evidence]:
    """Examine these features on every worker. Numbers are counted in the `counted` ones, and beside text.

    The schema only names and finds the columns. Those of plain numbers may be left out of the result.
    """
    evidence = _examine(schema, source, features, counted, masses, reducer)
    mixed = [f for f, found in evidence.items() if f not in counted and found.needs_every_count]
    return evidence | _examine(schema, source, mixed, set(mixed), masses, reducer)


def _examine(
    schema: Schema,
    source: Source | Batches,
    features: Sequence[int],
    counted: Container[int],
    masses: Array | None,
    reducer: Reducer,
) -> dict[int, Evidence]:
    """One pass over the table."""
    if not features:
        return {}
    evidence: dict[int, Evidence] = defaultdict(Evidence)
    plain = set()
    for part, own_masses in weighed_parts(source, masses):
        positions = schema.positions_in(part)
        for feature in features:
            if positions[feature] in part.plain_columns and feature not in counted:
                plain.add(feature)
                continue
            with schema.about(feature):
                evidence[feature].examine(part.column(positions[feature]), feature in counted, own_masses)
    workers = reducer.gather((dict(evidence), plain))
    joint = {}
    for feature in sorted({feature for own, _ in workers for feature in own}):
        joint[feature] = Evidence.join([own[feature] for own, _ in workers if feature in own])
        if any(feature in own_plain for _, own_plain in workers):
            joint[feature].typed_kinds.add(NUMBER)
    return joint


def weighed_parts(source: Source | Batches, masses: Array | None) -> Iterator[tuple[Source, Array | None]]:
    """Each batch of a table, with the masses of its rows."""
    first = 0
    for part in source.parts():
        yield part, None if masses is None else masses[first : first + part.shape[0]]
        first += part.shape[0]


def row_masses(weights: Array | None, reducer: Reducer) -> tuple[Array | None, int]:
    """The weights as integers in one unit for all workers, and the least of them above 0."""
    if weights is None:
        return None, 1
    xp = array_namespace(weights)
    largest = max(reducer.gather(float(xp.max(weights)) if weights.shape[0] else 0.0))
    masses = as_masses(weights, xp.asarray(largest, device=device(weights)))
    positive = masses[masses > 0]
    return masses, min(reducer.gather(int(xp.min(positive)) if positive.shape[0] else 2**63))
