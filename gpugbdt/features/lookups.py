"""Derived columns that give each level of a category, or each pair of levels of two, a number."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from array_api_compat import array_namespace, device

from gpugbdt.arrays import Array
from gpugbdt.features.table import Derived

RANK, COUNT, STATISTIC = "rank", "count", "statistic"

KEY_RADIX = 2**16
"""Above every code plus 1."""


def keys_of(codes: Sequence[Array]) -> Array:
    """int64: for one category its code plus 1, or 0 for a gap. For two, those as the digits of one number."""
    xp, keys = array_namespace(*codes), 0
    for column in codes:
        keys = keys * KEY_RADIX + xp.astype(xp.where(xp.isnan(column), 0.0, column + 1.0), xp.int64)
    return keys


def places_of(keys: Array, known: np.ndarray | None) -> Array:
    """Where each key lies among the ascending known ones, or after them. With None, a key is its place."""
    if known is None:
        return keys
    xp = array_namespace(keys)
    ended = xp.asarray(np.append(known, KEY_RADIX**2), device=device(keys))
    places = xp.astype(xp.searchsorted(ended, keys), xp.int64)
    return xp.where(xp.take(ended, places) == keys, places, len(known))


@dataclass(frozen=True)
class Lookup(Derived):
    sources: tuple[int, ...]
    meaning: str
    """RANK in a declared order, COUNT of training rows, or the STATISTIC of their targets."""
    signal: int
    """The class or the column of y that a statistic is of. Otherwise 0."""
    known: np.ndarray | None = field(compare=False, repr=False)
    """For a pair, the ascending keys that have a number of their own. None for one category."""
    numbers: np.ndarray = field(compare=False, repr=False)
    """float32, by the place of a key."""
    digest: bytes = field(init=False, repr=False)
    """Stands for the arrays when lookups are compared."""

    def __post_init__(self) -> None:
        content = self.numbers.tobytes() + (b"" if self.known is None else self.known.tobytes())
        object.__setattr__(self, "digest", hashlib.blake2b(content).digest())

    def values(self, columns: Sequence[Array], rows: slice) -> Array:
        xp, places = array_namespace(*columns), places_of(keys_of(columns), self.known)
        return xp.take(xp.asarray(self.numbers, device=device(places)), places)


def ranks(feature: int, order: Sequence[int]) -> Lookup:
    """`order` has the codes of a category's levels, from the lowest to the highest."""
    return Lookup((feature,), RANK, 0, None, np.append(np.nan, np.argsort(order)).astype(np.float32))
