"""A table with derived columns after the user's."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from array_api_compat import array_namespace, device

from gpugbdt.arrays import Array
from gpugbdt.backends.interface import Backend
from gpugbdt.features.derived import Derived, Filler
from gpugbdt.lazy import cached_property
from gpugbdt.structures.table import SparseBlock, Table, row_spans
from gpugbdt.threads import map_in_threads

HOST_BLOCK_CELLS = 2**21
"""A block of this size is still in the processor's cache when it is read."""

THREAD_CELLS = 2**15
"""A thread takes about this many cells at a time. Fewer would not repay its turn in Python."""


@dataclass(frozen=True, eq=False)
class Derivation:
    """Appends derived columns to tables. Whoever keeps it spares later tables the packing of its numbers."""

    n_features: int
    """The user's columns."""
    derived: Sequence[Derived]
    hidden: Collection[int] = ()
    """The user's columns that get one value in all rows, so that trees split only what is derived of them."""

    def applied(self, table: Table, backend: Backend) -> Table:
        return DerivedTable(table, self, backend) if self.derived else table

    @cached_property
    def n_columns(self) -> int:
        return self.n_features + len(self.derived)

    def fill(self, block: np.ndarray, whole: np.ndarray, first_of_table: int, rows: slice) -> None:
        """On the host, write these rows of `whole`: those of the block, and then the derived columns."""
        whole[rows, : self.n_features] = block[rows]
        for filler in self._fillers:
            filler.fill(whole, rows.start, rows.stop, first_of_table)
        for feature in self.hidden:
            whole[rows, feature] = 0.0

    @cached_property
    def _fillers(self) -> list[Filler]:
        by_type: dict[type[Derived], dict[int, Derived]] = {}
        for position, column in enumerate(self.derived, self.n_features):
            by_type.setdefault(type(column), {})[position] = column
        return [filler for kind, columns in by_type.items() for filler in kind.fillers(columns)]


@dataclass(slots=True, eq=False)
class DerivedTable:
    table: Table
    derivation: Derivation
    backend: Backend
    _uploaded: dict[int, Array] = field(default_factory=dict)
    """By the `id` of an array that a derived column keeps."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.table.shape[0], self.derivation.n_columns

    @property
    def is_sparse(self) -> bool:
        return self.table.is_sparse

    def blocks(self) -> Iterator[Array | SparseBlock]:
        host_rows, first = HOST_BLOCK_CELLS // self.derivation.n_columns or 1, 0
        for block in self.table.blocks():
            block = self.backend.asblock(block)
            if type(block) is np.ndarray and len(block) <= host_rows:
                yield self._extended_on_host(block, first)
            elif type(block) is np.ndarray:
                for rows in row_spans(block.shape, host_rows):
                    yield self._extended_on_host(block[rows], first + rows.start)
            elif isinstance(block, SparseBlock):
                for rows in row_spans((block.shape[0], len(self.derivation.derived))):
                    yield self._extended_sparse(block.rows(rows), first + rows.start)
            else:
                for rows in row_spans((block.shape[0], self.derivation.n_columns)):
                    yield self._extended(block[rows, :], first + rows.start)
            first += block.shape[0]

    def _extended_on_host(self, block: np.ndarray, first_of_table: int) -> np.ndarray:
        """The copy keeps the block's order in memory, since a transposition would take longer."""
        derivation, n_rows = self.derivation, len(block)
        order: Any = "F" if n_rows > 1 and block.strides[0] < block.strides[1] else "C"
        whole = np.empty((n_rows, derivation.n_columns), block.dtype, order)
        if whole.size <= THREAD_CELLS:
            derivation.fill(block, whole, first_of_table, slice(0, n_rows))
        else:
            n_threads = self.backend.n_threads
            spans = row_spans(whole.shape, max(THREAD_CELLS // whole.shape[1], n_rows // (4 * n_threads), 1))
            map_in_threads(partial(derivation.fill, block, whole, first_of_table), spans, n_threads)
        return whole

    def _extended(self, block: Array, first_of_table: int) -> Array:
        xp, (n_rows, n_own) = self.backend.xp, block.shape
        whole = xp.empty((n_rows, self.shape[1]), dtype=block.dtype, device=self.backend.device)
        whole[:, :n_own] = block
        for feature in self.derivation.hidden:
            whole[:, feature] = 0.0
        for feature, values in enumerate(self._added(block, first_of_table), n_own):
            whole[:, feature] = xp.astype(values, block.dtype, copy=False)
        return whole

    def _extended_sparse(self, block: SparseBlock, first_of_table: int) -> SparseBlock:
        added = list(self._added(block, first_of_table))
        for feature in self.derivation.hidden:
            block = replace(block, values=self.backend.xp.where(block.features == feature, 0.0, block.values))
        return _appended(block, added)

    def _added(self, block: Array | SparseBlock, first_of_table: int) -> Iterator[Array]:
        derived, rows = self.derivation.derived, slice(first_of_table, first_of_table + block.shape[0])
        sources = {source: column_of(block, source) for source in sources_of(derived)}
        return (own.values([sources[f] for f in own.sources], rows, self._upload) for own in derived)

    def _upload(self, array: np.ndarray) -> Array:
        if id(array) not in self._uploaded:
            self._uploaded[id(array)] = self.backend.asarray(array)
        return self._uploaded[id(array)]


def with_derived(
    table: Table, derived: Sequence[Derived], backend: Backend, hidden: Collection[int] = ()
) -> Table:
    return Derivation(table.shape[1], derived, hidden).applied(table, backend)


def sources_of(derived: Sequence[Derived]) -> set[int]:
    return {source for column in derived for source in column.sources}


def column_of(block: Array | SparseBlock, feature: int) -> Array:
    if not isinstance(block, SparseBlock):
        return block[:, feature]
    xp = array_namespace(block.values)
    stored = xp.nonzero(block.features == feature)[0]
    column = xp.zeros(block.shape[0], dtype=block.values.dtype, device=device(block.values))
    column[xp.searchsorted(block.row_starts, stored, side="right") - 1] = block.values[stored]
    return column


def _appended(block: SparseBlock, columns: list[Array]) -> SparseBlock:
    """With every cell of the new columns stored at the end of its row."""
    xp, (n_rows, n_own), n_added = array_namespace(block.values), block.shape, len(columns)
    starts = block.row_starts + n_added * xp.arange(n_rows + 1)
    size = block.values.shape[0] + n_added * n_rows
    features, values = xp.empty(size, dtype=xp.int32), xp.empty(size, dtype=block.values.dtype)
    moved = xp.arange(block.values.shape[0]) + n_added * block.stored_rows()
    features[moved], values[moved] = block.features, block.values
    for number, column in enumerate(columns):
        places = starts[1:] - n_added + number
        features[places], values[places] = n_own + number, column
    return SparseBlock(starts, features, values, (n_rows, n_own + n_added))
