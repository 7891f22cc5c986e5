"""A table as the rest of the package reads it: blocks of rows, holding floats."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from array_api_compat import array_namespace, device

from gpugbdt.arrays import Array

BLOCK_CELLS = 2**24
"""Bounds the temporary memory of converting or uploading a block."""

FLOAT_TYPES = frozenset(map(np.dtype, ("float32", "float64")))
"""Those of a block."""

_WITHIN_FLOAT32 = ("float32", "bool", "int8", "uint8", "int16", "uint16")
_DTYPES_WITHIN_FLOAT32 = frozenset(map(np.dtype, _WITHIN_FLOAT32))


@dataclass(slots=True)
class SparseBlock:
    """Rows in CSR form. An absent cell is zero, and a row's features ascend."""

    row_starts: Array
    """int64 (rows + 1), from 0."""
    features: Array
    """int32 (stored)."""
    values: Array
    """(stored): float32 or float64 in a raw block, uint16 bins in a binned table."""
    shape: tuple[int, int]

    def stored_rows(self) -> Array:
        """int64 (stored): the row of each stored value."""
        xp = array_namespace(self.features)
        positions = xp.arange(self.features.shape[0], device=device(self.features))
        return xp.searchsorted(self.row_starts, positions, side="right") - 1

    def rows(self, span: slice) -> "SparseBlock":
        starts = self.row_starts[span.start : span.stop + 1]
        stored = slice(int(starts[0]), int(starts[-1]))
        shape = span.stop - span.start, self.shape[1]
        return SparseBlock(starts - stored.start, self.features[stored], self.values[stored], shape)

    def moved(self, move: Callable[[Array], Array]) -> "SparseBlock":
        return SparseBlock(move(self.row_starts), move(self.features), move(self.values), self.shape)

    def dense(self) -> Array:
        """The block with its zeros. It assigns to index arrays, which NumPy and CuPy both allow."""
        block = array_namespace(self.values).zeros(self.shape, dtype=self.values.dtype)
        block[self.stored_rows(), self.features] = self.values
        return block


class Table(Protocol):
    """A block is a float32 or float64 array of any strides, or a `SparseBlock`, and is never written to.

    NaN is missing, and a category is the code of its level.
    """

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def is_sparse(self) -> bool: ...

    def blocks(self) -> Iterator[Array | SparseBlock]: ...


def block_rows(n_features: int) -> int:
    return max(1, BLOCK_CELLS // n_features)


def numbered_blocks(table: Table) -> Iterator[tuple[slice, Array | SparseBlock]]:
    """Each block with the rows of the table that it holds."""
    first = 0
    for block in table.blocks():
        yield slice(first, first + block.shape[0]), block
        first += block.shape[0]


def row_spans(shape: tuple[int, int], step: int | None = None) -> Iterator[slice]:
    step = step or block_rows(shape[1])
    for first in range(0, shape[0], step):
        yield slice(first, min(first + step, shape[0]))


def dense_blocks(table: Table) -> Iterator[Array]:
    """Blocks of bounded size, for work that cannot follow the stored values alone."""
    for block in table.blocks():
        for span in row_spans(block.shape):
            yield block.rows(span).dense() if isinstance(block, SparseBlock) else block[span, :]


def take_rows(block: Array, rows: np.ndarray) -> Array:
    """The given rows of an array or a `SparseBlock`."""
    if not isinstance(block, SparseBlock):
        xp = array_namespace(block)
        if isinstance(block, np.ndarray):
            return block[rows]  # `take` would first copy all of a block that is not in C order.
        return xp.take(block, xp.asarray(rows, device=device(block)), axis=0)
    xp = array_namespace(block.values)
    firsts = take_rows(block.row_starts, rows)
    starts = xp.cumulative_sum(take_rows(block.row_starts, rows + 1) - firsts, include_initial=True)
    positions = xp.arange(int(starts[-1]), device=device(starts))
    positions += xp.take(firsts - starts[:-1], xp.searchsorted(starts, positions, side="right") - 1)
    features, values = xp.take(block.features, positions), xp.take(block.values, positions)
    return SparseBlock(starts, features, values, (len(rows), block.shape[1]))


def float_type(values: Array) -> Any:
    """float32 if it holds every value of the array's dtype, and otherwise float64."""
    if isinstance(values.dtype, np.dtype):
        return np.float32 if values.dtype in _DTYPES_WITHIN_FLOAT32 else np.float64
    xp = array_namespace(values)
    return xp.float32 if any(values.dtype == getattr(xp, name) for name in _WITHIN_FLOAT32) else xp.float64


@dataclass(frozen=True)
class RowSubset:
    table: Table
    rows: np.ndarray
    """The rows of `table` that the subset keeps, in ascending order."""

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), self.table.shape[1]

    @property
    def is_sparse(self) -> bool:
        return self.table.is_sparse

    def blocks(self) -> Iterator[Array | SparseBlock]:
        for span, block in numbered_blocks(self.table):
            first, last = np.searchsorted(self.rows, (span.start, span.stop))
            kept = self.rows[first:last] - span.start
            for part in row_spans((len(kept), 1 if self.is_sparse else self.shape[1])):
                yield take_rows(block, kept[part])


class TableCopy:
    """A table's blocks, read once and held wherever `copy` puts them."""

    def __init__(self, table: Table, copy: Callable[[Array], Array]) -> None:
        self.shape, self.is_sparse = table.shape, table.is_sparse
        self._blocks = [copy(block) for block in table.blocks()]

    def blocks(self) -> Iterator[Array | SparseBlock]:
        return iter(self._blocks)
