"""Launches `survey.cu`."""

from collections.abc import Iterable

import numpy as np

from gpugbdt.arrays import Array, to_host
from gpugbdt.backends.cuda.arguments import (
    BLOCKS_PER_MULTIPROCESSOR,
    THREADS,
    divide_up,
    ints,
    pack_block,
)
from gpugbdt.backends.cuda.runtime import Runtime
from gpugbdt.backends.interface import END_VALUES, Survey
from gpugbdt.structures.bins import STRIP

MIN_RETURNED_CELLS = 2**25
"""After this many cells, the memory that sampling left cached is worth returning to the driver."""


def survey(
    runtime: Runtime, blocks: Iterable[Array], n_features: int, max_distinct: int, finds_ends: bool
) -> Survey:
    xp, capacity = runtime.xp, 2 << max_distinct.bit_length()
    # An empty place has every bit set, which reads as NaN.
    sets = runtime.upload(np.full((n_features, capacity), 2**64 - 1, np.uint64))
    ends = runtime.upload(np.full((n_features, 2, END_VALUES), 2**64 - 1, np.uint64))
    sizes, has_missing = xp.zeros(n_features, dtype=xp.int32), xp.zeros(n_features, dtype=xp.uint8)
    strips, n_rows = divide_up(n_features, STRIP), 0
    for block in blocks:
        n_rows += block.shape[0]
        packed = pack_block(runtime, runtime.upload(block))
        filling = divide_up(BLOCKS_PER_MULTIPROCESSOR * runtime.multiprocessors, strips)
        grid = (min(divide_up(block.shape[0], THREADS), filling), strips)
        arguments = (packed.struct, sets, sizes, ends, has_missing, *ints(capacity, max_distinct, finds_ends))
        runtime.launch("survey", grid, THREADS, arguments)
    if n_rows * n_features >= MIN_RETURNED_CELLS:
        with runtime.activate():
            pass
    keys = to_host(ends)
    # The inverse of the kernel's `key_of`.
    end_bits = np.where(keys >= 2**63, keys - 2**63, ~keys)
    found = to_host(sets).view(np.float64), end_bits.view(np.float64)
    return Survey.of_sets(*found, to_host(sizes) <= max_distinct, to_host(has_missing).astype(bool))
