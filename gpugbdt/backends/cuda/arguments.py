"""Tables as kernel arguments."""

from typing import NamedTuple

import numpy as np

from gpugbdt.arrays import Array
from gpugbdt.backends.cuda.runtime import Runtime
from gpugbdt.backends.cuda.source import pack_struct
from gpugbdt.data.bins import BinnedTable
from gpugbdt.data.table import SparseBlock


class Packed(NamedTuple):
    """A struct, and the arrays that it points to."""

    struct: np.void
    members: dict[str, Array]


def pack(runtime: Runtime, name: str, /, **members: Array) -> Packed:
    return Packed(pack_struct(runtime, name, **members), members)


def blocks_for(items: int, items_per_block: int) -> int:
    """At least one, since an empty grid is an error."""
    return max(1, -(-items // items_per_block))


def pack_block(runtime: Runtime, block: Array | SparseBlock) -> Packed:
    """The block must be on the device."""
    is_sparse = isinstance(block, SparseBlock)
    values = runtime.xp.ascontiguousarray(block.values) if is_sparse else block
    row_stride, column_stride = (0, 0) if is_sparse else (step // values.itemsize for step in values.strides)
    return pack(
        runtime,
        "Block",
        values=values,
        row_starts=block.row_starts if is_sparse else None,
        sparse_features=block.features if is_sparse else None,
        row_stride=row_stride,
        column_stride=column_stride,
        n_rows=block.shape[0],
        n_features=block.shape[1],
        is_double=values.itemsize == 8,
    )


def pack_table(runtime: Runtime, table: BinnedTable) -> Packed:
    sparse = table.sparse
    return pack(
        runtime,
        "Table",
        features=runtime.upload(table.features.integers),
        by_place=runtime.upload(
            np.lexsort((table.features["place"], table.features["storage"])).astype(np.int32)
        ),
        rows=table.rows,
        columns=table.columns,
        wide_columns=table.wide_columns,
        row_starts=sparse and sparse.row_starts,
        sparse_features=sparse and sparse.features,
        sparse_bins=sparse and sparse.values,
        n_rows=table.shape[0],
        row_bytes=table.rows.shape[1],
        n_features=table.shape[1],
        n_narrow=table.columns.shape[0],
        n_wide=table.wide_columns.shape[0],
    )
