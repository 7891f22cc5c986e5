"""Launches `assign_bins.cu`."""

from collections.abc import Iterable

import numpy as np

from gpugbdt.arrays import Array
from gpugbdt.backends.cuda.arguments import (
    THREADS,
    divide_up,
    pack_block,
    pack_table,
)
from gpugbdt.backends.cuda.runtime import Runtime
from gpugbdt.structures.bins import STRIP, BinnedTable


def assign_bins(runtime: Runtime, blocks: Iterable[Array], table: BinnedTable) -> None:
    packed_table, edges = pack_table(runtime, table), runtime.upload(table.bins.edges)
    strips = sum(-(-packed_table.members[count] // STRIP) for count in ("n_row_columns", "n_uint16"))
    first_row = 0
    for block in blocks:
        packed = pack_block(runtime, runtime.upload(block))
        arguments = (packed.struct, packed_table.struct, edges, np.int64(first_row))
        runtime.launch("assign_bins", (divide_up(block.shape[0], THREADS), strips), THREADS, arguments)
        first_row += block.shape[0]
