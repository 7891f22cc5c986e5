"""The device memory that a fit cannot do without."""

from collections.abc import Sequence
from typing import NamedTuple

from gpugbdt.backends.pool import MIN_SLOTS
from gpugbdt.structures.bins import STRIP
from gpugbdt.structures.table import Table
from gpugbdt.tables.schema import Schema

TRAINING_BYTES = 40
"""For each row and output: its score, gradient, hessian and two entries of row lists."""

WATCHING_BYTES = 32
"""For each row and output of an eval set: its target, its score, and a metric's terms."""

CELL_BYTES = 16


class Footprint(NamedTuple):
    """What decides the memory of a set of rows."""

    schema: Schema
    table: Table
    n_stored: int
    has_bins: bool

    @property
    def bin_bytes(self) -> int:
        """About what the bins take: a copy by row and one by column, or the stored cells."""
        n_rows, n_features = self.table.shape
        if self.table.is_sparse:
            return 8 * n_rows + 6 * self.n_stored
        return n_rows * (n_features + -(-n_features // STRIP) * STRIP)


def bytes_needed(rows: Footprint, eval_sets: Sequence[Footprint], n_outputs: int, max_bin: int) -> int:
    """Beyond the targets and weights of the training rows. The histogram pool shrinks to what is left."""
    n_rows, counts = rows.table.shape[0], rows.schema.level_counts
    cells = int(counts.sum()) + (0 if rows.table.is_sparse else min(max_bin, n_rows) * int(sum(counts == 0)))
    training = n_outputs * (TRAINING_BYTES * n_rows + MIN_SLOTS * CELL_BYTES * cells)
    watching = sum(WATCHING_BYTES * n_outputs * own.table.shape[0] for own in eval_sets)
    return training + watching + sum(own.bin_bytes for own in (rows, *eval_sets) if not own.has_bins)
