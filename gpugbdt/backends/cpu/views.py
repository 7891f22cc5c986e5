"""The workspace and its tables as compiled code sees them: few types, so that little is compiled.

Hot loops index with `np.uint64` or `np.uint32`, which spares them Numba's test for a negative index.
"""

from ctypes import c_ssize_t
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gpugbdt.backends.cpu.intrinsics import prefetch, read_address
from gpugbdt.compiling import inlined
from gpugbdt.structures.table import FLOAT_TYPES

Record: TypeAlias = Any
"""One element of a structured array, whose fields compiled code reads as attributes."""

_integer_at, _HEADER_BYTES = c_ssize_t.from_address, object.__basicsize__


def structs(array: np.ndarray, names: Any) -> np.ndarray:
    """A view of one half of a `Records`, with its last axis as named fields."""
    return array.view(_struct_type(array.dtype, tuple(names)))[..., 0]


@cache
def _struct_type(dtype: np.dtype, names: tuple[str, ...]) -> np.dtype:
    """Numba recognises a type quickly only if it is the same object as before."""
    return np.dtype([(name, dtype) for name in names], align=True)


def frozen(array: np.ndarray | None, dtype: Any = None) -> np.ndarray:
    """A contiguous, read-only form of the array. None becomes an empty one."""
    view = np.ascontiguousarray(() if array is None else array, dtype).view()
    view.flags.writeable = False
    return view


def aligned_zeros(*shape: int) -> np.ndarray:
    """int64, starting on a cache line, so that no vector straddles two."""
    size = int(np.prod(shape))
    padded = np.zeros(size + 8, np.int64)
    return padded[-padded.ctypes.data % 64 // 8 :][:size].reshape(shape)


class Trees(NamedTuple):
    """The trees of this round. Each array has the tree as its first axis."""

    heads: np.ndarray
    """The integers of `TREE_FIELDS`."""
    scales: np.ndarray
    """The reals of `TREE_FIELDS`."""
    nodes: np.ndarray
    """The integers of `NODE_FIELDS`."""
    reals: np.ndarray


class Sample(NamedTuple):
    lists: np.ndarray
    """int64 (2, outputs, rows). A node's rows lie from its `start` on in the list `depth % 2`, as entries."""
    gradients: np.ndarray
    hessians: np.ndarray


class Sparse(NamedTuple):
    """The arrays of a `SparseBlock`."""

    row_starts: np.ndarray
    features: np.ndarray
    values: np.ndarray


def sparse_view(block: Any, dtype: Any) -> Sparse | None:
    if block is None:
        return None
    return Sparse(
        frozen(block.row_starts, np.int64), frozen(block.features, np.int32), frozen(block.values, dtype)
    )


class Dense(NamedTuple):
    """A raw block by its address, so that one compilation serves every layout. Keep the block alive."""

    address: int
    row_stride: int
    feature_stride: int
    item_size: int


def dense_view(block: np.ndarray) -> Dense:
    return Dense(*dense_fields(block))


def dense_fields(block: np.ndarray) -> tuple[int, int, int, int]:
    """Those of a `Dense`, in a fifth of the time that `block.ctypes.data` alone would take."""
    if block.dtype not in FLOAT_TYPES:
        raise TypeError(f"A block must hold float32 or float64, not {block.dtype}")
    row_stride, feature_stride = block.strides
    # In NumPy's binary interface, the address of an array's data follows Python's own header.
    return _integer_at(id(block) + _HEADER_BYTES).value, row_stride, feature_stride, block.itemsize


@inlined
def read_cell(block: Dense, row: int, feature: int) -> float:
    address = block.address + row * block.row_stride + feature * block.feature_stride
    if block.item_size == 4:
        return np.float64(read_address(address, np.float32))
    return read_address(address, np.float64)


@inlined
def read_tile(block: Dense, first_row: int, feature: int, values: np.ndarray) -> None:
    """Fill `values` down one column, for a loop that reads every column of these rows, then of the next."""
    address = block.address + first_row * block.row_stride + feature * block.feature_stride
    for row in range(len(values) if block.item_size == 4 else 0):
        values[row] = read_address(address + row * block.row_stride, np.float32)
    for row in range(len(values) if block.item_size == 8 else 0):
        values[row] = read_address(address + row * block.row_stride, np.float64)
    # The processor does not foresee a walk across its cache lines.
    for row in range(len(values), 2 * len(values) if feature * block.item_size % 64 == 0 else 0):
        prefetch(address, row * block.row_stride)
