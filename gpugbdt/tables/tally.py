"""Counting a column's distinct values where it lies, and choosing its levels from the counts."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from array_api_compat import array_namespace, device

from gpugbdt.arithmetic.fixed_point import to_units, unit_for
from gpugbdt.arrays import Array, to_host
from gpugbdt.compiling import compiled
from gpugbdt.tables.cells import Level, as_level

MAX_LEVELS = 65_534
"""The codes of a column's levels and its bin for missing values must fit uint16."""

MANY_LEVELS = 1024
"""A column with more levels drops those of a single row, so that identifiers cost nothing."""

MASS_BITS = 30
CHUNK_ROWS = 2**25
MAX_COUNTERS = 2**20
_EQUAL_MASSES = np.empty(0, np.int64)


def as_masses(weights: Array, largest: Array) -> Array:
    """Weights as int64, whose sums do not depend on their order. Only weight 0 has mass 0."""
    xp = array_namespace(weights)
    units = to_units(weights, unit_for(xp.reshape(largest, (1,)), MASS_BITS))
    return xp.maximum(units, xp.astype(weights > 0, xp.int64))


@dataclass(frozen=True)
class Tally:
    """A column's distinct values and their counts. Its parts' tallies may be joined in any order."""

    values: np.ndarray
    """Distinct numbers, or objects that are levels."""
    masses: np.ndarray
    """int64 and positive: each value's rows, or their weight in a unit that all parts share."""
    rows: np.ndarray
    """int64: each value's rows of positive weight."""

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        parts = [part for part in parts if len(part.values)] or parts[:1]
        return parts[0] if len(parts) == 1 else cls._summed(parts)

    @classmethod
    def _summed(cls, parts: Sequence[Self]) -> Self:
        """One tally of parts that may repeat a value."""
        if len({part.values.dtype for part in parts}) > 1:
            # A common dtype could round large integers.
            parts = [part._with(np.array(part._plain(), object)) for part in parts]
        values = np.concatenate([part.values for part in parts])
        if values.dtype == object:
            places: dict[Level, int] = {}
            positions = np.array([places.setdefault(value, len(places)) for value in values], np.int64)
            distinct = np.array(list(places), object)
        else:
            distinct, positions = np.unique(values, return_inverse=True)
        masses, rows = np.zeros((2, len(distinct)), np.int64)
        np.add.at(masses, positions, np.concatenate([part.masses for part in parts]))
        np.add.at(rows, positions, np.concatenate([part.rows for part in parts]))
        return cls(distinct, masses, rows)

    def where(self, is_kept: np.ndarray) -> Self:
        return type(self)(self.values[is_kept], self.masses[is_kept], self.rows[is_kept])

    def renamed(self, rename: Callable[[Any], Level | None]) -> Self:
        """Values that get the same name are counted together, and those that get None are dropped."""
        names = np.array(list(map(rename, self._plain())), object)
        return self._summed([self._with(names).where(np.array([name is not None for name in names], bool))])

    def kept(self, lightest_row: int, n_known: int = 0, n_seen: int = 0) -> Self:
        """The values that become levels. Equally rare ones stay or go together, whatever their order.

        In a warm start the column has `n_known` levels already, and these are the new among `n_seen` values.
        """
        has_many = max(n_seen, n_known + len(self.values)) > MANY_LEVELS
        cutoff, room = lightest_row if has_many else 0, MAX_LEVELS - n_known
        if len(self.values) > room:
            cutoff = max(cutoff, np.partition(self.masses, -room - 1)[-room - 1])
        return self.where(self.masses > cutoff)

    def levels(self) -> tuple[Level, ...]:
        """The values in the order of their codes: numbers ascending, then text."""
        values = self.values.tolist()
        numbers = sorted(as_level(value) for value in values if type(value) is not str)
        return (*numbers, *sorted(value for value in values if type(value) is str))

    def recurring_share(self, lightest_row: int) -> float:
        """The share of rows whose value is kept as a level, and is in another row too."""
        rows = self.kept(lightest_row).rows
        return float(rows[rows > 1].sum() / max(1, self.rows.sum()))

    def _plain(self) -> list[Level]:
        return list(map(as_level, self.values.tolist()))

    def _with(self, values: np.ndarray) -> Self:
        return type(self)(values, self.masses, self.rows)


def level_order(level: Level) -> tuple[bool, Level]:
    return isinstance(level, str), level


def tally(values: Array, is_missing: Array | None, masses: Array | None) -> Tally:
    """Count an array on its own device, so that only its distinct values cross to the host."""
    xp = array_namespace(values)
    if masses is not None and array_namespace(masses) is not xp:
        masses = to_host(masses)

    def parts() -> Iterator[Tally]:
        for first in range(0, values.shape[0], CHUNK_ROWS):
            rows = slice(first, min(first + CHUNK_ROWS, values.shape[0]))
            chunk = values[rows]
            mass = None if masses is None else xp.asarray(masses[rows], device=device(values))
            if is_missing is not None:
                chunk, mass = chunk[~is_missing[rows]], None if mass is None else mass[~is_missing[rows]]
            distinct, totals = _count(chunk, mass)
            has_mass = totals > 0
            n_rows = totals[has_mass] if mass is None else _count(chunk[mass > 0], None)[1]
            yield Tally(as_written(distinct[has_mass]), totals[has_mass], n_rows)

    found = list(parts()) or [Tally(np.empty(0), _EQUAL_MASSES, _EQUAL_MASSES)]
    return Tally.join(found)


def as_written(values: np.ndarray) -> np.ndarray:
    """Each float32 fraction as the float64 of its shortest decimal, so 0.1 is one level in both types."""
    if values.dtype != np.float32:
        return values
    doubles, is_fraction = values.astype(np.float64), values != np.floor(values)
    doubles[is_fraction] = values[is_fraction].astype(str).astype(np.float64)
    return doubles


def _count(values: Array, masses: Array | None) -> tuple[np.ndarray, np.ndarray]:
    xp = array_namespace(values)
    if isinstance(values, np.ndarray) and values.dtype in (np.float32, np.float64, np.int32, np.int64):
        counters = np.zeros(min(MAX_COUNTERS, 1024 + 2 * len(values)), np.int64)
        if _count_small_integers(values, _EQUAL_MASSES if masses is None else masses, counters):
            return np.flatnonzero(counters).astype(values.dtype), counters[counters > 0]
    if values.dtype == xp.bool:
        values = xp.astype(values, xp.uint8)
    is_present = values == values
    values = values[is_present]
    if values.shape[0] == 0:
        return to_host(values), _EQUAL_MASSES
    order = None if masses is None else xp.argsort(values, stable=False)
    ordered = xp.sort(values, stable=False) if order is None else xp.take(values, order)
    last = xp.asarray([values.shape[0] - 1], device=device(values))
    ends = xp.concat([xp.nonzero(ordered[1:] != ordered[:-1])[0], last])
    if masses is None:
        passed = to_host(ends) + 1
    else:
        passed = to_host(xp.take(xp.cumulative_sum(xp.take(masses[is_present], order)), ends))
    return to_host(xp.take(ordered, ends)), np.diff(passed, prepend=0)


@compiled
def _count_small_integers(values: np.ndarray, masses: np.ndarray, counters: np.ndarray) -> bool:
    """One pass in place of a sort. Gives up at a value that has no counter."""
    for row in range(len(values)):
        value = values[row]
        if 0 <= value < len(counters) and value == int(value):
            counters[int(value)] += masses[row] if len(masses) else 1
        elif value == value:
            return False
    return True
