"""The schema of a training table, from what each part of each column holds."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from array_api_compat import array_namespace, device

from gpugbdt.arrays import Array, any_true
from gpugbdt.tables.batches import Batches
from gpugbdt.tables.cells import INSTANT, KINDS, NUMBER, Level, as_level, interpret, is_missing
from gpugbdt.tables.columns import Column, Factorized
from gpugbdt.tables.ordering import common_order
from gpugbdt.tables.origins import Extent, far_integers, joined, measure, merged_features, origin_of
from gpugbdt.tables.schema import Schema
from gpugbdt.tables.sources import Source
from gpugbdt.tables.tally import Tally, as_masses
from gpugbdt.tables.text import holding_warnings, kind_of_text, warn_of_columns
from gpugbdt.tables.zones import UTC, zones_of
from gpugbdt.workers.reducer import ALONE, Reducer


@dataclass(frozen=True)
class Inference:
    schema: Schema
    own_codes: set[int] = field(default_factory=set)
    """The categories of this table whose every value is its own code, so that reading can skip them."""
    time_zones: dict[int, str] = field(default_factory=dict)
    """For each column of kind INSTANT, an IANA name or an offset like "+02:00". "UTC" if its cells differ."""
    orders: dict[int, tuple[int, ...]] = field(default_factory=dict)
    """For each ordered category, the codes of its levels from lowest to highest."""


def infer(
    source: Source | Batches,
    categorical_features: Any = None,
    weights: Array | None = None,
    reducer: Reducer = ALONE,
) -> Inference:
    """`weights` has one for each row. Rows of weight 0 have no say."""
    header = source.header
    levels: list[Any] = [None] * header.n_features
    kinds, origins = [NUMBER] * header.n_features, [0] * header.n_features
    blank = Schema(header.names, tuple(levels))
    listed = blank.listed(categorical_features)

    masses, lightest, has_every_row = None, 1, True
    if weights is not None and (listed or not header.is_plain):
        masses, lightest = _row_masses(weights, reducer)
        has_every_row = not any_true(masses == 0)
    # To open every column of a sparse table would take as long as if it were dense.
    merged = _merged_features(source, masses, reducer) if header.is_sparse and not header.is_plain else set()
    examined = sorted(listed | merged) if header.is_plain or header.is_sparse else range(header.n_features)
    findings = _examine(blank, source, examined, listed, masses, reducer)
    mixed = [f for f in examined if f not in listed and findings[f].needs_every_count]
    findings |= _examine(blank, source, mixed, mixed, masses, reducer)
    notes, own_codes, time_zones, orders = [], set(), {}, {}
    for feature in examined:
        name = blank.name_of(feature)
        with blank.about(feature), holding_warnings() as held:
            kinds[feature], counted = findings[feature].conclude(name, feature in listed)
            if counted is None:
                origins[feature] = findings[feature].origin(name, kinds[feature])
        notes += held
        if kinds[feature] == INSTANT:
            time_zones[feature] = findings[feature].time_zone()
        if counted is not None:
            levels[feature] = counted.levels(lightest)
            if order := findings[feature].order(levels[feature]):
                orders[feature] = order
            if has_every_row and levels[feature] == tuple(range(len(counted.values))):
                own_codes.add(feature)
    warn_of_columns(notes)
    return Inference(Schema.of(header.names, levels, kinds, origins), own_codes, time_zones, orders)


def _examine(
    blank: Schema,
    source: Source | Batches,
    features: Sequence[int],
    counted: Container[int],
    masses: Array | None,
    reducer: Reducer,
) -> dict[int, "Findings"]:
    """One pass over these columns, on every worker."""
    if not features:
        return {}
    findings = {feature: Findings() for feature in features}
    for part, own_masses in _weighed_parts(source, masses):
        positions = blank.positions_in(part)
        for feature, found in findings.items():
            with blank.about(feature):
                found.examine(part.column(positions[feature]), feature in counted, own_masses)
    workers = reducer.gather(findings)
    return {feature: Findings.join([own[feature] for own in workers]) for feature in features}


@dataclass(eq=False)
class Findings:
    """What the parts of one column that have been examined hold."""

    tallies: list[Tally] = field(default_factory=list)
    kinds: set[str | None] = field(default_factory=set)
    """Of the values that were counted. None is text."""
    typed_kinds: set[str] = field(default_factory=set)
    """Of the parts whose dtype is one of numbers or times, which are counted only on demand."""
    is_category: bool = False
    """Whether a container says so."""
    extent: Extent | None = None
    is_narrowed: bool = False
    """Whether float64 runs many of its values together, unless they are counted from an origin."""
    time_zones: set[str] = field(default_factory=set)
    """Those of its timestamps, other than text."""
    orders: set[tuple[Level, ...] | None] = field(default_factory=set)
    """The orders that its parts declare for their levels. None is a part with values and no order."""

    def examine(self, column: Column, must_count: bool, masses: Array | None) -> None:
        if isinstance(column, Factorized):
            counted, kinds = column.tally(masses)
            self.is_category |= column.is_category
            if INSTANT in kinds:
                self.time_zones |= zones_of(cell for cell in column.distinct if not isinstance(cell, str))
            orders = {
                tuple(as_level(interpret(cell)[0]) for cell in order if not is_missing(cell))
                for order in column.orders()
            }
            self.orders |= orders or ({None} if kinds else set())
            if NUMBER in kinds and (integers := [value for value in counted.values if type(value) is int]):
                self.extent = joined([self.extent, Extent.of_integers(min(integers), max(integers))])
        else:
            self.typed_kinds.add(column.kind)
            if column.time_zone and not column.is_empty():
                self.time_zones.add(column.time_zone())
            xp = array_namespace(column.values)
            if column.values.dtype in (xp.int64, xp.uint64):
                extent, is_narrowed = measure(column.values, column.is_missing, masses, column.unit)
                self.extent = joined([self.extent, extent])
                self.is_narrowed |= is_narrowed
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

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(
            [counted for part in parts for counted in part.tallies],
            {kind for part in parts for kind in part.kinds},
            {kind for part in parts for kind in part.typed_kinds},
            any(part.is_category for part in parts),
            joined(part.extent for part in parts),
            any(part.is_narrowed for part in parts),
            {zone for part in parts for zone in part.time_zones},
            {order for part in parts for order in part.orders},
        )

    def time_zone(self) -> str:
        """The zone of a column of timestamps that have one."""
        zones = self.time_zones.union(*(zones_of(counted.values) for counted in self.tallies))
        return zones.pop() if len(zones) == 1 else UTC

    def order(self, levels: Sequence[Level]) -> tuple[int, ...] | None:
        """The codes of the levels from lowest to highest, if every part declares an order and they agree."""
        if not self.orders or None in self.orders:
            return None
        codes = {level: code for code, level in enumerate(levels)}
        coded = ([codes[level] for level in order or () if level in codes] for order in self.orders)
        return common_order(coded, len(levels))

    def origin(self, name: str, kind: str) -> int:
        """Of a column that is no category."""
        origin = origin_of(self.extent, kind)
        if self.is_narrowed and not origin:
            finding = (
                "has values too close for float64 to tell apart, over too wide a range to count them from "
                "the least. Split it into a coarse and a fine column, or list it in categorical_features."
            )
            warn_of_columns([(name, finding)])
        return origin

    @property
    def needs_every_count(self) -> bool:
        """Whether parts that hold numbers stand beside others that may make them levels."""
        return bool(self.typed_kinds) and (self.is_category or None in self.kinds)

    def conclude(self, name: str, is_listed: bool) -> tuple[str, Tally | None]:
        """The column's kind, and its tally if it is a category."""
        # Readers give a part with nothing in it the dtype of numbers, so that alone contradicts nothing.
        kinds = self.kinds | (self.typed_kinds - {NUMBER})
        if len(kinds) > 1 and kinds != {None, NUMBER}:
            raise ValueError(f"it mixes {' with '.join(sorted(KINDS.get(k or '', 'text') for k in kinds))}")
        kind = next(iter(kinds), None) or NUMBER
        # A column with nothing in it is a category without levels, so that it may hold anything later.
        if is_listed or self.is_category or not (kinds or self.typed_kinds):
            return kind, Tally.join(self.tallies)
        if None not in kinds:
            return kind, None
        counted = Tally.join(self.tallies)
        texts = [value for value in counted.values if isinstance(value, str)]
        parsed = kind_of_text(texts, len(counted.values) - len(texts), name)
        return (NUMBER, counted) if parsed is None else (parsed, None)


def _weighed_parts(source: Source | Batches, masses: Array | None) -> Iterator[tuple[Source, Array | None]]:
    first = 0
    for part in source.parts():
        yield part, None if masses is None else masses[first : first + part.shape[0]]
        first += part.shape[0]


def _merged_features(source: Source | Batches, masses: Array | None, reducer: Reducer) -> set[int]:
    """Of a sparse table, over all workers."""
    found = [far_integers(part.matrix, own_masses) for part, own_masses in _weighed_parts(source, masses)]
    return merged_features(part for parts in reducer.gather(found) for part in parts)


def _row_masses(weights: Array, reducer: Reducer) -> tuple[Array, int]:
    """In one unit for all workers, with the least above 0."""
    xp = array_namespace(weights)
    largest = max(reducer.gather(float(xp.max(weights)) if weights.shape[0] else 0.0))
    masses = as_masses(weights, xp.asarray(largest, device=device(weights)))
    positive = masses[masses > 0]
    return masses, min(reducer.gather(int(xp.min(positive)) if positive.shape[0] else 2**63))
