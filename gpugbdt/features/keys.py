"""How a row's level, or its pair of levels, finds its place among a lookup's numbers.

A level's *digit* is its code plus 1, and a gap's is 0. One category's *key* is its digit, and a pair's has
both digits. Arrays find a pair's key by bisection, and compiled code on the host in a hash table.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from array_api_compat import array_namespace

from gpugbdt.arrays import Array
from gpugbdt.compiling import compiled, formula, inlined
from gpugbdt.features.derived import Upload
from gpugbdt.lazy import cached_property

KEY_RADIX = 2**16
"""Above every digit, and above every place."""

TILE_ROWS = 256
"""Compiled code does every lookup for this many rows, which stay in the cache, before it takes the next."""

NO_TENTHS = np.empty(0, np.int8)
FREE_SLOT = -1
GOLDEN_RATIO = 0x61C88647
"""As a fraction of 2^32. Its multiples are spread evenly, and its product with a key fits an int64."""


@formula
def pair_key(first_digit: Array, second_digit: Array) -> Array:
    return first_digit * KEY_RADIX + second_digit


def digits_of(codes: Array) -> Array:
    """uint16, from floats in which NaN is a gap."""
    xp = array_namespace(codes)
    return xp.astype(xp.where(xp.isnan(codes), 0.0, codes + 1.0), xp.uint16)


def keys_of(digits: Sequence[Array]) -> Array:
    """int64, from the digits of one category or of two."""
    xp = array_namespace(*digits)
    first, *second = (xp.astype(own, xp.int64) for own in digits)
    return pair_key(first, *second) if second else first


@dataclass(frozen=True, eq=False)
class KnownPairs:
    """The pairs of levels that have a place of their own. All others share the place after the last."""

    keys: np.ndarray
    """int64, ascending and not empty."""
    earlier_digits: tuple[np.ndarray, ...] = ()
    """If the categories have gained levels since: for each, as uint16, what every digit is in `keys`."""

    def __bytes__(self) -> bytes:
        return b"".join(array.tobytes() for array in (self.keys, *self.earlier_digits))

    @property
    def bits(self) -> int:
        """Of a slot's number in a hash table that is at most half full."""
        return (2 * len(self.keys) - 1).bit_length()

    @cached_property
    def slots(self) -> np.ndarray:
        """int64: the hash table. A slot holds a key times KEY_RADIX plus its place."""
        return _hashed(self.keys, self.bits)

    def places(self, digits: Sequence[Array], upload: Upload) -> Array:
        xp, n_known = array_namespace(*digits), len(self.keys)
        if self.earlier_digits:
            pairs = zip(self.earlier_digits, digits, strict=True)
            digits = [xp.take(upload(earlier), keys_of([own])) for earlier, own in pairs]
        keys = keys_of(digits)
        if type(keys) is np.ndarray:
            return _places(keys, self.slots, self.bits, n_known)
        known = upload(self.keys)
        places = xp.minimum(xp.astype(xp.searchsorted(known, keys), xp.int64), n_known - 1)
        return xp.where(xp.take(known, places) == keys, places, n_known)


def places_of(digits: Sequence[Array], known: KnownPairs | None, upload: Upload) -> Array:
    """int64. One category needs no `known`, since its key is its place."""
    return keys_of(digits) if known is None else known.places(digits, upload)


class Placed(NamedTuple):
    """Numbers by place, and what finds a row's place."""

    sources: tuple[int, ...]
    known: KnownPairs | None
    numbers: np.ndarray
    """float32 (places), or (places, tenths)."""


class PackedLookups(NamedTuple):
    """Lookups as a few flat arrays, so that one call of compiled code serves them all."""

    searches: np.ndarray
    """int64 (searches, 8): both sources, where the earlier digits of each start, the first slot, the bits of
    a slot's number, the place of unknown pairs, and the end of the `columns` that share the search.
    What does not apply is -1.
    """
    columns: np.ndarray
    """int64 (lookups, 3): the position in a block, the first number, and the numbers of one place."""
    numbers: np.ndarray
    earlier_digits: np.ndarray
    slots: np.ndarray
    tenths: np.ndarray

    @classmethod
    def of(cls, lookups: Mapping[int, Placed], tenths: np.ndarray = NO_TENTHS) -> Self:
        """From lookups by position. With `tenths`, each row takes the number of its own."""
        sharing: dict[tuple[tuple[int, ...], KnownPairs | None], list[int]] = {}
        for position, (sources, known, _) in lookups.items():
            sharing.setdefault((sources, known), []).append(position)
        numbers, digits, slots = _Pool(np.float32), _Pool(np.uint16), _Pool(np.int64)
        searches, columns = [], []
        for (sources, known), positions in sharing.items():
            for position in positions:
                own = lookups[position].numbers
                columns.append((position, numbers.add(own.ravel()), own.size // len(own)))
            search = [-1] * 6
            if known is not None:
                starts = list(map(digits.add, known.earlier_digits)) or [-1, -1]
                search = [sources[1], *starts, slots.add(known.slots), known.bits, len(known.keys)]
            searches.append((sources[0], *search, len(columns)))
        tables = numbers.joined(), digits.joined(), slots.joined()
        return cls(np.array(searches, np.int64), np.array(columns, np.int64), *tables, tenths)

    def fill(self, cells: np.ndarray, first: int, end: int, first_of_table: int) -> None:
        _look_up(cells, first, end, first_of_table, *self)


class _Pool:
    """Vectors that will lie one after another."""

    def __init__(self, dtype: type) -> None:
        self.dtype, self.size = dtype, 0
        self.vectors: list[np.ndarray] = []

    def add(self, vector: np.ndarray) -> int:
        """Gives where the vector will start."""
        self.vectors.append(vector)
        self.size += len(vector)
        return self.size - len(vector)

    def joined(self) -> np.ndarray:
        if len(self.vectors) == 1:
            return self.vectors[0]
        return np.concatenate([np.empty(0, self.dtype), *self.vectors])


@inlined
def _slot_of(key: int, slots: np.ndarray, first_slot: int, bits: int) -> int:
    """The slot of a hash table that holds the key, or else the free one where it belongs."""
    slot = (key * GOLDEN_RATIO % 2**32) >> (32 - bits)
    while slots[first_slot + slot] // KEY_RADIX != key and slots[first_slot + slot] != FREE_SLOT:
        slot = (slot + 1) & ((1 << bits) - 1)
    return first_slot + slot


@compiled
def _hashed(keys: np.ndarray, bits: int) -> np.ndarray:
    slots = np.full(1 << bits, FREE_SLOT, np.int64)
    for place, key in enumerate(keys):
        slots[_slot_of(key, slots, 0, bits)] = key * KEY_RADIX + place
    return slots


@inlined
def _place(key: int, slots: np.ndarray, first_slot: int, bits: int, unknown: int) -> int:
    found = slots[_slot_of(key, slots, first_slot, bits)]
    return unknown if found == FREE_SLOT else found % KEY_RADIX


@compiled
def _places(keys: np.ndarray, slots: np.ndarray, bits: int, unknown: int) -> np.ndarray:
    places = np.empty_like(keys)
    for row, key in enumerate(keys):
        places[row] = _place(key, slots, 0, bits, unknown)
    return places


@inlined
def _digit(code: float, earlier_digits: np.ndarray, start: int) -> int:
    digit = int(code) + 1 if code == code else 0
    return digit if start < 0 else int(earlier_digits[start + digit])


@compiled
def _look_up(
    cells: np.ndarray,
    first: int,
    end: int,
    first_of_table: int,
    searches: np.ndarray,
    columns: np.ndarray,
    numbers: np.ndarray,
    earlier_digits: np.ndarray,
    slots: np.ndarray,
    tenths: np.ndarray,
) -> None:
    places = np.empty(min(TILE_ROWS, end - first), np.int64)
    for start in range(first, end, TILE_ROWS):
        size, first_column = min(TILE_ROWS, end - start), 0
        for search in range(len(searches)):
            one, other, one_start, other_start, first_slot, bits, unknown, end_column = searches[search]
            for row in range(size):
                places[row] = _digit(cells[start + row, one], earlier_digits, one_start)
            for row in range(size if other >= 0 else 0):
                key = pair_key(places[row], _digit(cells[start + row, other], earlier_digits, other_start))
                places[row] = _place(key, slots, first_slot, bits, unknown)
            for column in range(first_column, end_column):
                position, first_number, step = columns[column]
                for row in range(size):
                    tenth = np.int64(tenths[first_of_table + start + row]) if len(tenths) else 0
                    cells[start + row, position] = numbers[first_number + places[row] * step + tenth]
            first_column = end_column
