"""A table as the rest of the package reads it: blocks of rows, holding floats."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from array_api_compat import array_namespace, device

from gpugbdt.arrays import Array

BLOCK_CELLS = 2**24
"""Bounds the temporary memory of converting or uploading a block."""


@dataclass(frozen=True)
class SparseBlock:
    """Rows in CSR form. An absent cell is zero, and a row's features ascend."""

    row_starts: Array
    """int64 (rows + 1), from 0."""
    features: Array
    """int32 (stored)."""
    values: Array
    """(stored): float32 or float64 in a raw block, uint16 bins in a binned table."""
    shape: tuple[int, int]


class Table(Protocol):
    """A block is a float32 or float64 array of any strides, or a `SparseBlock`, and is never written to.

    NaN is missing, and a category is the code of its level.
    """

    @property
    def shape(self) -> tuple[int, int]: ...

    def blocks(self) -> Iterator[Array | SparseBlock]: ...


def block_rows(n_features: int) -> int:
    return max(1, BLOCK_CELLS // n_features)


def numbered_blocks(table: Table) -> Iterator[tuple[slice, Array | SparseBlock]]:
    """Each block with the rows of the table that it holds."""
    first = 0
    for block in table.blocks():
        yield slice(first, first + block.shape[0]), block
        first += block.shape[0]


def take_rows(block: Array, rows: np.ndarray) -> Array:
    xp = array_namespace(block)
    return xp.take(block, xp.asarray(rows, device=device(block)), axis=0)


@dataclass(frozen=True)
class ArrayTable:
    """A two-dimensional array of numbers, in any namespace."""

    array: Array

    @property
    def shape(self) -> tuple[int, int]:
        return self.array.shape

    def blocks(self) -> Iterator[Array]:
        xp = array_namespace(self.array)
        n_rows, step = self.shape[0], block_rows(self.shape[1])
        for first in range(0, n_rows, step):
            block = self.array[first : min(first + step, n_rows), :]
            yield block if block.dtype in (xp.float32, xp.float64) else xp.astype(block, xp.float64)


@dataclass(frozen=True)
class RowSubset:
    table: Table
    rows: np.ndarray
    """Ascending."""

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), self.table.shape[1]

    def blocks(self) -> Iterator[Array]:
        for span, block in numbered_blocks(self.table):
            first, last = np.searchsorted(self.rows, (span.start, span.stop))
            if last > first:
                yield take_rows(block, self.rows[first:last] - span.start)
