"""An array of numbers as a table."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from array_api_compat import array_namespace, is_cupy_array

from gpugbdt.arrays import Array
from gpugbdt.structures import table
from gpugbdt.structures.table import float_type, row_spans
from gpugbdt.tables.coding import Coder
from gpugbdt.threads import map_in_threads

CACHED_CELLS = 2**20
"""Blocks that must be converted to floats have this many cells, so they stay in the processor's cache."""

GPU_BLOCK_ROWS = 2**24
"""Floats that already lie on a GPU are not copied, so their blocks can be long enough to keep it busy."""

FEW_ROWS = 16
"""For up to this many rows, reading cell by cell in Python is quicker than an array call for each column."""

VERY_FEW_ROWS = 4
"""For up to this many rows, reading cell by cell beats even the cheapest call for each column."""


@dataclass(slots=True)
class ArrayTable:
    """A two-dimensional array of numbers, in any namespace."""

    array: Array
    coders: Mapping[int, Coder] | None = None
    """For the columns whose values are still to be turned into codes."""
    host_threads: int = 0
    """If it is read on the host, so many threads convert small blocks. For a GPU, larger ones are better."""
    is_sparse = False

    @property
    def shape(self) -> tuple[int, int]:
        return self.array.shape

    def blocks(self) -> Iterator[Array]:
        array, coders, dtype = self.array, self.coders or {}, float_type(self.array)
        is_cached = self.host_threads > 0 and array.dtype != dtype
        if isinstance(array, np.ndarray) and 0 < array.size <= (
            CACHED_CELLS if is_cached else table.BLOCK_CELLS
        ):
            block = array.astype(dtype, copy=bool(coders))
            yield _with_codes(block, array, coders) if coders else block
            return
        xp, step = array_namespace(array), None
        if is_cached:
            step = max(1, CACHED_CELLS // array.shape[1]) * self.host_threads
        elif array.dtype == dtype and not coders and is_cupy_array(array):
            step = GPU_BLOCK_ROWS
        for rows in row_spans(self.shape, step):
            values = array[rows, :]
            if self.host_threads > 1 and is_cached and type(values) is np.ndarray:
                block = _converted(values, dtype, self.host_threads)
            else:
                block = xp.astype(values, dtype, copy=bool(coders))
            yield _with_codes(block, values, coders)


def _converted(values: np.ndarray, dtype: type, n_threads: int) -> np.ndarray:
    """`astype` on several threads, since it can take as long as the trees."""
    block: np.ndarray = np.empty_like(values, dtype)
    spans = row_spans((len(values), 1), -(-len(values) // n_threads))
    map_in_threads(lambda rows: np.copyto(block[rows], values[rows], "unsafe"), spans, n_threads)
    return block


def _with_codes(block: Array, values: Array, coders: Mapping[int, Coder]) -> Array:
    """Codes come from the values as they were given, since floats could have rounded them."""
    is_few = type(values) is np.ndarray and len(values) <= VERY_FEW_ROWS
    for feature, coder in coders.items():
        if is_few:
            for row in range(len(values)):
                block[row, feature] = coder.codes.get(values.item(row, feature), np.nan)
        else:
            block[:, feature] = coder.encode(values[:, feature])
    return block
