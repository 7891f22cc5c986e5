"""Derived columns that give each level of a category, or each pair of levels of two, a number."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from array_api_compat import array_namespace

from gpugbdt.arrays import Array
from gpugbdt.features.derived import Derived, Filler, Upload
from gpugbdt.features.keys import KnownPairs, PackedLookups, Placed, digits_of, places_of

MEANINGS = ("rank", "count", "statistic")
RANK, COUNT, STATISTIC = MEANINGS


@dataclass(frozen=True)
class Lookup(Derived):
    sources: tuple[int, ...]
    meaning: str
    """RANK in a declared order, COUNT of training rows, or the STATISTIC of their targets."""
    signal: int
    """The class or the column of y that a statistic is of. Otherwise 0."""
    known: KnownPairs | None = field(compare=False, repr=False)
    """None for one category."""
    numbers: np.ndarray = field(compare=False, repr=False)
    """float32, by place."""
    digest: bytes = field(init=False, repr=False)
    """Stands for the arrays when lookups are compared."""

    def __post_init__(self) -> None:
        content = self.numbers.tobytes() + bytes(self.known or b"")
        object.__setattr__(self, "digest", hashlib.blake2b(content).digest())

    def places(self, columns: Sequence[Array], upload: Upload) -> Array:
        return places_of([digits_of(codes) for codes in columns], self.known, upload)

    def values(self, columns: Sequence[Array], rows: slice, upload: Upload) -> Array:
        return array_namespace(*columns).take(upload(self.numbers), self.places(columns, upload))

    @classmethod
    def fillers(cls, columns: Mapping[int, Self]) -> Sequence[Filler]:
        placed = {position: Placed(own.sources, own.known, own.numbers) for position, own in columns.items()}
        return [PackedLookups.of(placed)]

    def name(self, sources: Sequence[str], signal_name: Callable[[int], str]) -> str:
        what = f"statistic of {signal_name(self.signal)}" if self.meaning == STATISTIC else self.meaning
        return f"{' & '.join(sources)} ({what})"

    @property
    def has_gaps(self) -> bool:
        return self.meaning == RANK

    def recoded(self, new_codes: Mapping[int, np.ndarray], level_counts: np.ndarray) -> Self:
        if not any(source in new_codes for source in self.sources):
            return self
        earlier = [_earlier_digits(new_codes.get(source), level_counts[source]) for source in self.sources]
        if self.known is None:
            return replace(self, numbers=self.numbers[earlier[0]])
        if self.known.earlier_digits:
            earlier = [first[own] for first, own in zip(self.known.earlier_digits, earlier, strict=True)]
        return replace(self, known=KnownPairs(self.known.keys, tuple(earlier)))


def _earlier_digits(new_codes: np.ndarray | None, n_levels: int) -> np.ndarray:
    """For each digit of a category, the one that it was. A new level was unknown, and so a gap."""
    codes = np.arange(n_levels) if new_codes is None else new_codes
    digits = np.zeros(n_levels + 1, np.uint16)
    digits[codes + 1] = np.arange(len(codes)) + 1
    return digits


def is_rank(column: Derived) -> bool:
    return isinstance(column, Lookup) and column.meaning == RANK


def is_lasting(column: Derived) -> bool:
    """Whether a warm start's trees get this very column.

    Each fit sums its own counts and statistics, and ranks that lack a new level give way to others.
    """
    return not isinstance(column, Lookup) or (is_rank(column) and not np.isnan(column.numbers[1:]).any())


def order_of(ranked: Lookup) -> list[int]:
    """The codes of the levels that have a rank, from the lowest to the highest."""
    return np.argsort(ranked.numbers[1:])[: np.sum(~np.isnan(ranked.numbers[1:]))].tolist()


def ranks(feature: int, order: Sequence[int]) -> Lookup:
    """`order` has the codes of a category's levels, from the lowest to the highest."""
    return Lookup((feature,), RANK, 0, None, np.append(np.nan, np.argsort(order)).astype(np.float32))
