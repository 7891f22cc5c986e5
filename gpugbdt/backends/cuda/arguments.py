"""Structs, tables and sizes as the arguments of a launch."""

from typing import NamedTuple

import numpy as np

from gpugbdt.arrays import Array
from gpugbdt.backends.cuda.runtime import Runtime
from gpugbdt.backends.cuda.source import SCALAR_TYPES, struct_fields
from gpugbdt.structures.bins import SLICE_BINS, STRIP, UINT8, UINT16, BinnedTable, count_slices
from gpugbdt.structures.table import SparseBlock

WARP, THREADS, BLOCKS_PER_MULTIPROCESSOR = 32, 256, 8
"""The last two fill a device, for a kernel whose threads stride over the rows."""

GROUP = 2 * STRIP
"""The columns that one thread block of the histogram kernel sums."""


class Packed(NamedTuple):
    """A struct, and the arrays that it points to."""

    struct: np.void
    members: dict[str, Array]


def pack(runtime: Runtime, name: str, /, **values: Array) -> Packed:
    """A kernel argument of struct type, which is valid as long as it is kept. None is a null pointer."""
    layout, members, unused = [], [], dict(values)
    for kind, pointer, field in struct_fields(name):
        value = unused.pop(field)
        if pointer and value is not None and kind in SCALAR_TYPES and value.dtype != SCALAR_TYPES[kind]:
            raise TypeError(f"{name}.{field} points to {kind}, but the array holds {value.dtype}")
        if pointer and value is not None and kind != "void" and not value.flags.c_contiguous:
            raise TypeError(f"{name}.{field} must point to a C-contiguous array")
        layout.append((field, np.uint64 if pointer else SCALAR_TYPES[kind]))
        members.append(value if not pointer else 0 if value is None else runtime.address(value))
    if unused:
        raise TypeError(f"{name} has no member {', '.join(unused)}")
    return Packed(np.void(tuple(members), dtype=np.dtype(layout, align=True)), values)


def ints(*numbers: int | np.integer | np.bool_) -> tuple[np.int32, ...]:
    """CuPy would pass a Python integer as 64 bits."""
    return tuple(map(np.int32, numbers))


def divide_up(items: int, items_each: int) -> int:
    """The quotient rounded up, and at least 1, since an empty grid is an error."""
    return max(1, -(-items // items_each))


def pack_block(runtime: Runtime, block: Array | SparseBlock) -> Packed:
    """A block of raw rows, which must be on the device."""
    sparse = block if isinstance(block, SparseBlock) else None
    values: Array = sparse.values if sparse else block
    # A view into packed records has strides that are no whole number of elements.
    if sparse or any(step % values.itemsize for step in values.strides):
        values = runtime.xp.ascontiguousarray(values)
    row_stride, column_stride = (0, 0) if sparse else (step // values.itemsize for step in values.strides)
    return pack(
        runtime,
        "Block",
        values=values,
        row_starts=sparse and sparse.row_starts,
        sparse_features=sparse and sparse.features,
        row_stride=row_stride,
        column_stride=column_stride,
        n_rows=block.shape[0],
        n_features=block.shape[1],
        is_double=values.itemsize == 8,
    )


def row_columns(table: BinnedTable) -> np.ndarray:
    """int32 (columns, 4): a `Column` for each byte of a stored row."""
    features, slices = table.features, count_slices(table.features)
    order = np.lexsort((features["place"], features["storage"]))
    taken = np.where(features["storage"] == UINT8, 1, slices)[order]
    feature = np.repeat(order, taken)
    first_bin = (np.arange(len(feature)) - np.repeat(np.cumsum(taken) - taken, taken)) * SLICE_BINS
    is_slice, remaining = slices[feature] > 0, features["bins"][feature] - first_bin
    bins = np.where(is_slice, np.minimum(remaining, SLICE_BINS), remaining)
    group = np.arange(len(feature)) // GROUP
    group_bins = np.zeros(len(feature), np.int64)
    np.maximum.at(group_bins, group, np.where(is_slice, SLICE_BINS + 1, bins))
    return np.stack([feature, first_bin, bins, group_bins[group]], axis=1).astype(np.int32)


def pack_table(runtime: Runtime, table: BinnedTable) -> Packed:
    sparse, columns = table.sparse, row_columns(table)
    uint16_features = np.flatnonzero(table.features["storage"] == UINT16)
    return pack(
        runtime,
        "Table",
        features=runtime.upload(table.features.integers),
        row_columns=runtime.upload(columns),
        uint16_features=runtime.upload(
            uint16_features[np.argsort(table.features["place"][uint16_features])].astype(np.int32)
        ),
        n_row_columns=len(columns),
        rows=table.rows,
        columns=table.columns,
        uint16_columns=table.uint16_columns,
        row_starts=sparse and sparse.row_starts,
        sparse_features=sparse and sparse.features,
        sparse_bins=sparse and sparse.values,
        n_rows=table.shape[0],
        row_bytes=table.rows.shape[1],
        n_features=table.shape[1],
        n_uint8=table.columns.shape[0],
        n_uint16=table.uint16_columns.shape[0],
    )
