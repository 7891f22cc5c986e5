"""Integers and timestamps that float64 would run together are counted from the least of their column."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from array_api_compat import array_namespace, device

from gpugbdt.arrays import Array, any_true, to_host
from gpugbdt.tables.cells import MAX_ORIGIN, NUMBER, TICKS_PER_SECOND, seconds

PROBED_ROWS = 4096
MAX_EXACT = 2**53
"""Up to here float64 holds every integer."""
MAX_SPAN = 2**52
"""Up to here float64 holds every distance from the origin, and the midpoints too. It is 52 days of ns."""

MIN_DISTINCT_SHARE = 0.9
"""A column that keeps less of its distinct values as float64 gets a warning."""

_HALF_WORD = 2**32
_WIDEST_GAP = 2**12
"""Two 64-bit integers that round to one float64 are closer than this."""


class Extent(NamedTuple):
    """The least and the greatest of a column's integers, or of its times in nanoseconds."""

    low: int
    high: int
    is_fine: bool
    """Whether any value has more digits than float64 keeps."""

    @classmethod
    def of_integers(cls, low: int, high: int) -> "Extent":
        return cls(low, high, max(-low, high) > MAX_EXACT)

    @property
    def is_far_and_short(self) -> bool:
        """Whether the values lie far from 0 and close together, so that an origin would help."""
        return self.high - self.low <= MAX_SPAN <= max(self.low, -self.high)


def joined(extents: Iterable[Extent | None]) -> Extent | None:
    if not (found := [extent for extent in extents if extent]):
        return None
    lows, highs, are_fine = zip(*found, strict=True)
    return Extent(min(lows), max(highs), any(are_fine))


def origin_of(extent: Extent | None, kind: str) -> int:
    """What to subtract from a column, in seconds for times. 0 unless float64 needs it and it suffices."""
    if not (extent and extent.is_fine and extent.is_far_and_short and abs(extent.low) < MAX_ORIGIN):
        return 0
    return extent.low if kind == NUMBER else extent.low // TICKS_PER_SECOND["ns"]


def measure(
    values: Array, is_missing: Array | None, masses: Array | None, unit: str | None
) -> tuple[Extent | None, bool]:
    """The extent of 64-bit integers, and whether float64 runs many of them together.

    Where a sample already rules out an origin, the extent is that of the sample.
    """

    def present(step: int) -> Array:
        own = values[::step]
        is_kept = None if is_missing is None else ~is_missing[::step]
        if masses is not None:
            has_mass = masses[::step] > 0
            if array_namespace(masses) is not xp:
                has_mass = xp.asarray(to_host(has_mass), device=device(values))
            is_kept = has_mass if is_kept is None else is_kept & has_mass
        return own if is_kept is None else own[is_kept]

    xp = array_namespace(values)
    probed = to_host(present(max(1, -(-values.shape[0] // PROBED_ROWS))))
    extent = _extent(probed, unit)
    exact = np.unique(probed[np.abs(probed) > MAX_SPAN])
    rounded = np.unique(exact.astype(np.float64) if unit is None else seconds(exact, unit))
    if extent is None or extent.is_far_and_short:
        extent = _extent(present(1), unit)
    return extent, len(rounded) < MIN_DISTINCT_SHARE * len(exact)


def measure_exact(values: Sequence[int], kind: str) -> tuple[Extent | None, bool]:
    """`measure` for distinct Python integers, which are nanoseconds unless the kind is NUMBER."""
    if not values:
        return None, False
    extent, scale = Extent.of_integers(min(values), max(values)), 1
    if kind != NUMBER:
        extent, scale = extent._replace(is_fine=any(value % 1000 for value in values)), TICKS_PER_SECOND["ns"]
    far = {value for value in values if MAX_SPAN < abs(value) < 2**1023}
    return extent, len({value / scale for value in far}) < MIN_DISTINCT_SHARE * len(far)


def _extent(values: Array, unit: str | None) -> Extent | None:
    if not values.shape[0]:
        return None
    xp = array_namespace(values)
    low, high = int(xp.min(values)), int(xp.max(values))
    if unit is None:
        return Extent.of_integers(low, high)
    scale = TICKS_PER_SECOND["ns"] // TICKS_PER_SECOND[unit]
    return Extent(low * scale, high * scale, unit == "ns" and any_true(values % 1000 != 0))


def distances(values: Array, origin: int) -> Array:
    """The values less the origin, rounded once. Integers go in halves, so that nothing overflows."""
    xp = array_namespace(values)
    if values.dtype not in (xp.int64, xp.uint64):
        return xp.astype(values, xp.float64) - float(origin) - float(origin - int(float(origin)))
    upper = xp.astype(values // _HALF_WORD, xp.float64) - float(origin // _HALF_WORD)
    lower = xp.astype(values % _HALF_WORD, xp.float64) - float(origin % _HALF_WORD)
    return upper * float(_HALF_WORD) + lower


def exact_array(values: Any) -> np.ndarray:
    """`np.asarray`, but of objects where it may round a list's integers, as it does beside floats."""
    array = np.asarray(values)
    if isinstance(values, list | tuple) and array.dtype == np.float64:
        sizes = np.abs(array)
        if np.any((sizes >= MAX_EXACT) & (sizes <= 2.0**64)):
            objects = np.asarray(values, dtype=object)
            if any(
                isinstance(cell, int | np.integer) and abs(int(cell)) > MAX_EXACT for cell in objects.flat
            ):
                return objects
    return array


def far_integers(matrix: Any, masses: Array | None) -> np.ndarray:
    """A CSR matrix's distinct integers beyond 2^53, as rows of feature, nearest float64 and last bits."""
    values, xp = matrix.data[: matrix.nnz], array_namespace(matrix.data)
    if values.dtype not in (xp.int64, xp.uint64):
        return np.empty((0, 3))
    is_far = values >= MAX_EXACT
    stored = xp.nonzero(is_far | (values <= -MAX_EXACT) if values.dtype == xp.int64 else is_far)[0]
    features, far = to_host(matrix.indices[stored]), to_host(values[stored])
    found = np.column_stack([features, far.astype(np.float64), far % _WIDEST_GAP])
    if masses is not None:
        rows = np.searchsorted(to_host(matrix.indptr), to_host(stored), side="right") - 1
        found = found[to_host(masses)[rows] > 0]
    return np.unique(found, axis=0)


def merged_features(parts: Iterable[np.ndarray]) -> set[int]:
    """The features in which float64 runs two of the `far_integers` of a table's parts together."""
    found = np.unique(np.concatenate([np.empty((0, 3)), *parts]), axis=0)
    is_merged = (found[1:, :2] == found[:-1, :2]).all(axis=1)
    return set(map(int, found[1:, 0][is_merged]))
