"""Tables of counts, in which a weighted row stands for many with the same features and label.

Plain folds would hold out the rows of one label and train on those of the other, so that every tree does
harm. Here the folds share out each row's weight, as they would the rows that it stands for.
"""

from typing import Any

from gpugbdt.arithmetic.hashing import HASH_RANGE, derive, row_hash
from gpugbdt.fitting.splits import Fold, fold_bounds, holding_key
from gpugbdt.inputs.examples import Examples

MAX_DEALT = 32
"""The rows that a count stands for are dealt one by one up to here. More are dealt in equal lots."""


def count_folds(cv: Any, examples: Examples, unit: float, seed: int) -> list[Fold]:
    """For a number of folds or the share of one."""
    outcomes, xp = examples.outcomes, examples.backend.xp
    assert outcomes.weights is not None
    counts, bounds = xp.round(outcomes.weights / unit), [0.0, *fold_bounds(cv)]
    n_lots = xp.minimum(counts, float(MAX_DEALT))
    dealt = [xp.zeros_like(counts) for _ in bounds[1:]]
    for lot in range(MAX_DEALT):
        draws = xp.astype(row_hash(derive(holding_key(seed), lot), examples.units), xp.float64) / HASH_RANGE
        for fold, own in enumerate(dealt):
            own += xp.astype(
                (n_lots > lot) & (draws >= bounds[fold]) & (draws < bounds[fold + 1]), xp.float64
            )
    folds = []
    for fold, own in enumerate(dealt):
        # Lots stray further from a fold's share than the rows in them would.
        share, straying = bounds[fold + 1] - bounds[fold], xp.sqrt(n_lots / counts)
        held_out = xp.where(counts > n_lots, share + (own / n_lots - share) * straying, own / n_lots)
        folds.append(Fold(1.0 - held_out, held_out))
    return folds
