"""The device memory that a fit cannot do without."""

from collections.abc import Sequence

from gpugbdt.backends.pool import MIN_SLOTS
from gpugbdt.data.dataset import Examples

TRAINING_BYTES = 40
"""For each row and output: its score, gradient, hessian and two entries of row lists."""

WATCHING_BYTES = 32
"""For each row and output of an eval set: its target, its score, and a metric's terms."""

CELL_BYTES = 16


def bytes_needed(
    examples: Examples, eval_sets: Sequence[Examples], n_outputs: int, max_bin: int, n_models: int
) -> int:
    """Beyond the targets and weights of the training rows. The histogram pool shrinks to what is left."""
    n_rows, counts = examples.table.shape[0], examples.schema.level_counts
    cells = int(counts.sum()) + (
        0 if examples.table.is_sparse else min(max_bin, n_rows) * int(sum(counts == 0))
    )
    # Each fold has weights of its own.
    model = n_outputs * (TRAINING_BYTES * n_rows + MIN_SLOTS * CELL_BYTES * cells) + 8 * n_rows * (
        n_models > 1
    )
    watched = sum(WATCHING_BYTES * n_outputs * rows.table.shape[0] for rows in eval_sets)
    return (
        n_models * model
        + watched
        + sum(rows.bin_bytes for rows in (examples, *eval_sets) if not rows.has_bins)
    )
