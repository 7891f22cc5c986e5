"""What parts of a column hold, and what the whole column therefore is."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from array_api_compat import array_namespace

from gpugbdt.arrays import Array
from gpugbdt.data.cells import KINDS, NUMBER
from gpugbdt.data.columns import Column, Labels
from gpugbdt.data.origins import Extent, joined, measure, origin_of
from gpugbdt.data.tally import Tally
from gpugbdt.data.text import kind_of_text, warn_of_columns


@dataclass(eq=False)
class Findings:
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

    def examine(self, column: Column, must_count: bool, masses: Array | None) -> None:
        if isinstance(column, Labels):
            counted, kinds = column.tally(masses)
            self.is_category |= column.is_category
            if NUMBER in kinds and (integers := [value for value in counted.values if type(value) is int]):
                self.extent = joined([self.extent, Extent.of_integers(min(integers), max(integers))])
        else:
            self.typed_kinds.add(column.kind)
            xp = array_namespace(column.values)
            if column.values.dtype in (xp.int64, xp.uint64):
                extent, is_narrowed = measure(column.values, column.is_missing, masses, column.unit)
                self.extent = joined([self.extent, extent])
                self.is_narrowed |= is_narrowed
            if not must_count:
                return
            counted = column.tally(masses)
            kinds = {column.kind} if len(counted.values) else set()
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
        )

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
