"""The two forms that a column of any container takes, and a table made of such columns."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
from array_api_compat import array_namespace, device

from gpugbdt.arrays import Array, any_true
from gpugbdt.structures.table import float_type, row_spans
from gpugbdt.tables.cells import KINDS, NUMBER, as_level, as_number, interpret, is_missing, seconds, ticks_of
from gpugbdt.tables.coding import Coder
from gpugbdt.tables.origins import distances
from gpugbdt.tables.tally import Tally, tally


@dataclass(frozen=True, eq=False)
class Numbers:
    """A column of numbers or times in its own dtype, usually as a view of the user's memory."""

    values: Array
    is_missing: Array | None = None
    """Marks missing cells. NaN is missing whether marked or not."""
    kind: str = NUMBER
    unit: str | None = None
    """For times, the length of the ticks that `values` counts, such as "ms"."""
    time_zone: Callable[[], str] | None = None
    """Names the zone of timestamps that have one. Only a fit asks."""

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        if values.dtype.kind not in "mM":
            return cls(values)
        ticks, unit, kind = ticks_of(values)
        return cls(ticks, np.isnat(values), kind, unit)

    def plain(self, rows: slice = slice(None), origin: int = 0) -> Array:
        if self.unit is not None:
            return seconds(self.values[rows], self.unit, origin)
        return distances(self.values[rows], origin) if origin else self.values[rows]

    def is_empty(self) -> bool:
        is_present = self.values == self.values
        return not any_true(is_present if self.is_missing is None else is_present & ~self.is_missing)

    def tally(self, masses: Array | None) -> Tally:
        return tally(self.plain(), self.is_missing, masses)

    def check(self, kind: str, coder: Coder | None) -> None:
        """Refuse values of the wrong kind. An empty column passes, since readers give it any type."""
        try:
            if coder is not None:
                coder.check(self.kind, KINDS[self.kind])
            elif self.kind != kind:
                raise ValueError(f"it must hold {KINDS[kind]}, but it holds {KINDS[self.kind]}")
        except ValueError:
            if not self.is_empty():
                raise

    def reader(self, kind: str, coder: Coder | None, origin: int = 0) -> "ColumnReader":
        self.check(kind, coder)

        def read(rows: slice) -> Array:
            return self.plain(rows, origin) if coder is None else coder.encode(self.plain(rows))

        xp = array_namespace(self.values)
        fits_float32 = float_type(self.values) == xp.float32 and not origin
        return ColumnReader(read, self.is_missing, coder is not None or fits_float32)


@dataclass(frozen=True, eq=False)
class Factorized:
    """A column of text or other objects, as its distinct values and each row's place among them."""

    places: Array
    """Integers, and -1 where missing."""
    distinct: Sequence[Any]
    is_category: bool = False
    """Whether the column has a categorical dtype."""
    orders: Callable[[], list[Sequence[Any]]] = list
    """Lists an ordered category's values from lowest to highest, once for each chunk. Only a fit asks."""

    @classmethod
    def of(cls, cells: Iterable[Any]) -> Self:
        known: dict[Any, int] = {}
        places = []
        for cell in cells:
            if type(cell) is not str and cell is not np.ma.masked and cell.__hash__ is None:
                interpret(cell)
            places.append(-1 if is_missing(cell) else known.setdefault(cell, len(known)))
        return cls(np.array(places, np.int32), list(known))

    def counted_cells(self, masses: Array | None) -> tuple[Tally, list[Any]]:
        """The distinct cells of the rows that have mass, after a tally of their places."""
        counted = tally(self.places + 1, None, masses)
        counted = counted.where(counted.values > 0)
        return counted, [self.distinct[place - 1] for place in counted.values.tolist()]

    def tally(self, masses: Array | None) -> tuple[Tally, set[str | None]]:
        """The column's tally, and the kinds of its values: None for text."""
        counted, cells = self.counted_cells(masses)
        if set(map(type, cells)) == {str}:
            return replace(counted, values=np.array(cells, object)), {None}
        meanings = {
            place: interpret(cell)
            for place, cell in zip(counted.values.tolist(), cells, strict=True)
            if not is_missing(cell)
        }
        levels = {place: as_level(value) for place, (value, _) in meanings.items()}
        return counted.renamed(levels.get), {kind for _, kind in meanings.values()}

    def reader(self, kind: str, coder: Coder | None, origin: int = 0) -> "ColumnReader":
        xp = array_namespace(self.places)
        if coder is None:
            numbers = np.array([np.nan, *(as_number(cell, kind, origin) for cell in self.distinct)])
        else:
            numbers = np.array([np.nan, *map(coder.code_of, self.distinct)], np.float32)
        table = xp.asarray(numbers, device=device(self.places))
        return ColumnReader(lambda rows: xp.take(table, self.places[rows] + 1), None, coder is not None)


Column: TypeAlias = Numbers | Factorized


def column_of_cells(cells: Iterable[Any]) -> Column:
    """A column of Python objects. Plain numbers become an array, unless that could round an integer."""
    cells = list(cells)
    types = set(map(type, cells))
    if float in types and types <= {float, type(None)}:
        return Numbers(np.array(cells, np.float64))
    if types == {int} and (integers := np.array(cells)).dtype == np.int64:
        return Numbers(integers)
    return Factorized.of(cells)


def column_of(values: np.ndarray) -> Column:
    """The column that a NumPy vector of any dtype holds, masked or not."""
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    if values.dtype.kind not in "biufmM":
        return column_of_cells(values.tolist())
    numbers = Numbers.of(np.asarray(values))
    if not np.ma.is_masked(values):
        return numbers
    is_masked = np.ma.getmaskarray(values) | (False if numbers.is_missing is None else numbers.is_missing)
    return Numbers(numbers.values, is_masked, numbers.kind, numbers.unit)


@dataclass(frozen=True, eq=False)
class ColumnReader:
    read: Callable[[slice], Array]
    is_missing: Array | None
    fits_float32: bool


@dataclass(frozen=True, eq=False)
class JointReader:
    """Reads several numeric columns of a frame in one call, as floats of shape (rows, features)."""

    features: Sequence[int]
    read: Callable[[slice], np.ndarray]
    fits_float32: bool


@dataclass(frozen=True, eq=False)
class ColumnTable:
    """A table that is read column by column, into one column-major block at a time."""

    readers: Mapping[int, ColumnReader]
    joint: JointReader | None
    """Reads the features that `readers` leaves out."""
    shape: tuple[int, int]
    is_sparse = False

    def blocks(self) -> Iterator[Array]:
        if self.joint and not self.readers:
            return map(self.joint.read, row_spans(self.shape))
        return map(self._block, row_spans(self.shape))

    def _block(self, rows: slice) -> Array:
        fits_float32 = all(reader.fits_float32 for reader in (self.joint, *self.readers.values()) if reader)
        block: Array = None
        for feature, reader in self.readers.items():
            values = reader.read(rows)
            if block is None:
                xp = array_namespace(values)
                dtype = xp.float32 if fits_float32 else xp.float64
                block = xp.empty((self.shape[1], values.shape[0]), dtype=dtype, device=device(values))
            block[feature, :] = values
            if reader.is_missing is not None:
                block[feature, :] = xp.where(reader.is_missing[rows], np.nan, block[feature, :])
        if self.joint:
            block[self.joint.features, :] = self.joint.read(rows).T
        return xp.permute_dims(block, (1, 0))
