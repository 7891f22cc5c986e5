"""The memory that a set of rows takes on the backend."""

from typing import NamedTuple

import numpy as np

from gpugbdt.backends.histogram_pool import MIN_SLOTS
from gpugbdt.structures.bins import MAX_SLICES, MAX_UINT8_BINS, SLICE_BINS, STRIP
from gpugbdt.structures.table import Table
from gpugbdt.tables.schema import Schema

TRAINING_BYTES = 40
"""For each row and output: its score, gradient, hessian and two entries of row lists."""

WATCHING_BYTES = 32
"""For each row and output of an eval set: its target, its score, and a metric's terms."""

CELL_BYTES = 16
"""For each bin of a histogram: a gradient and a hessian."""


class Footprint(NamedTuple):
    """What decides the memory of a set of rows."""

    schema: Schema
    table: Table
    n_stored: int
    has_bins: bool

    def bin_bytes(self, bin_counts: np.ndarray, by_row: bool) -> int:
        """What `BinnedTable.allocate` takes for features with these numbers of bins."""
        n_rows = self.table.shape[0]
        if self.table.is_sparse:
            # Every cell of a derived column is stored.
            return 8 * n_rows + 6 * (self.n_stored + n_rows * (len(bin_counts) - self.schema.n_features))
        is_uint16, slices = bin_counts > MAX_UINT8_BINS, -(-bin_counts // SLICE_BINS)
        row_bytes = (
            int(np.sum(~is_uint16) + np.sum(slices, where=is_uint16 & (slices <= MAX_SLICES))) * by_row
        )
        padding = STRIP if row_bytes <= STRIP else 2 * STRIP
        return n_rows * (len(bin_counts) + int(is_uint16.sum()) + -(-row_bytes // padding) * padding)

    @property
    def least_bin_counts(self) -> np.ndarray:
        """For the time before binning, when a numeric column may yet turn out to hold a single value."""
        return np.maximum(self.schema.level_counts, 1)

    def training_bytes(self, n_outputs: int, bin_counts: np.ndarray, n_slots: int = MIN_SLOTS) -> int:
        """Apart from bins, targets and weights. The histogram pool shrinks to what memory is left."""
        return n_outputs * (
            TRAINING_BYTES * self.table.shape[0] + n_slots * CELL_BYTES * int(bin_counts.sum())
        )

    def watching_bytes(self, n_outputs: int) -> int:
        return WATCHING_BYTES * n_outputs * self.table.shape[0]

    def least_bytes(self, by_row: bool) -> int:
        """What any fit needs, whatever its parameters: one target, one output and the narrowest bins."""
        bins = 0 if self.has_bins else self.bin_bytes(self.least_bin_counts, by_row)
        return bins + self.training_bytes(1, self.least_bin_counts) + 8 * self.table.shape[0]

    def describe(self) -> str:
        return "{:,} rows by {:,} columns".format(*self.table.shape)
