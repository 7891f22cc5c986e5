"""A table with derived columns after the user's."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from array_api_compat import array_namespace, device

from gpugbdt.arrays import Array, to_float64
from gpugbdt.backends.interface import Backend
from gpugbdt.structures.table import SparseBlock, Table, numbered_blocks, row_spans


class Derived(ABC):
    """A column of numbers that follows from some of the user's. Each value is a float32 or NaN."""

    sources: tuple[int, ...]

    @abstractmethod
    def values(self, columns: Sequence[Array], rows: slice) -> Array:
        """From the float64 values that `sources` have in these rows of the table."""


@dataclass(frozen=True, eq=False)
class DerivedTable:
    table: Table
    derived: Sequence[Derived]
    backend: Backend
    hidden: Collection[int] = ()
    """The user's columns that read as missing, so that trees split only what is derived from them."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.table.shape[0], self.table.shape[1] + len(self.derived)

    @property
    def is_sparse(self) -> bool:
        return self.table.is_sparse

    def blocks(self) -> Iterator[Array | SparseBlock]:
        for span, block in numbered_blocks(self.table):
            for part in row_spans((block.shape[0], len(self.derived) if self.is_sparse else self.shape[1])):
                own = self.backend.asblock(
                    block.rows(part) if isinstance(block, SparseBlock) else block[part, :]
                )
                yield self._extended(own, slice(span.start + part.start, span.start + part.stop))

    def _extended(self, block: Array | SparseBlock, rows: slice) -> Array | SparseBlock:
        needed = {source for column in self.derived for source in column.sources}
        sources = {source: column_of(block, source) for source in needed}
        added = (
            column.values([sources[source] for source in column.sources], rows) for column in self.derived
        )
        if isinstance(block, SparseBlock):
            return _appended(block, list(added))
        xp, n_own = self.backend.xp, block.shape[1]
        whole = xp.empty((block.shape[0], self.shape[1]), dtype=block.dtype, device=self.backend.device)
        whole[:, :n_own] = block
        for feature in self.hidden:
            whole[:, feature] = np.nan
        for feature, values in enumerate(added, n_own):
            whole[:, feature] = xp.astype(values, block.dtype)
        return whole


def with_derived(
    table: Table, derived: Sequence[Derived], backend: Backend, hidden: Collection[int] = ()
) -> Table:
    return DerivedTable(table, derived, backend, hidden) if derived else table


def column_of(block: Array | SparseBlock, feature: int) -> Array:
    """As float64."""
    if not isinstance(block, SparseBlock):
        return to_float64(block[:, feature])
    xp = array_namespace(block.values)
    stored = xp.nonzero(block.features == feature)[0]
    column = xp.zeros(block.shape[0], dtype=xp.float64, device=device(block.values))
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
