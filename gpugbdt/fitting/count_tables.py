"""Tables of counts, in which a weighted row stands for many with the same features and label.

Plain folds would hold out the rows of one label and train on those of the other, so that every tree does
harm. Here the folds share out each row's weight, as they would the rows that it stands for.
"""

from typing import Any

import numpy as np

from gpugbdt.arithmetic.hashing import HASH_RANGE, derive, row_hash
from gpugbdt.arrays import to_host
from gpugbdt.binning.passes import sample_rows
from gpugbdt.fitting.examples import Examples
from gpugbdt.fitting.splits import Fold, fold_bounds, holding_key
from gpugbdt.structures.table import RowSubset, SparseBlock, take_rows

MAX_STUDIED_ROWS, MAX_STUDIED_CELLS = 2**16, 2**20
MAX_LABELS = 32
"""With more, rows that share their features would differ in their labels anyway."""
MIN_COUNT = 200
"""A smaller table of whole weights may repeat some features by chance."""
MAX_DEALT = 32
"""The rows that a count stands for are dealt one by one up to here. More are dealt in equal lots."""


def count_unit(examples: Examples) -> float | None:
    """The weight of one counted row, if many rows repeat their features and hardly any also their label."""
    outcomes, numbering = examples.outcomes, examples.numbering
    if outcomes.weights is None or outcomes.query_ids is not None:
        return None
    unit = min(1.0, outcomes.lightest_weight)
    size = max(1, min(MAX_STUDIED_ROWS, MAX_STUDIED_CELLS // examples.schema.n_features))
    rows = numbering.own_rows(sample_rows(numbering.total, size))
    labels = np.concatenate(
        outcomes.reducer.gather(_fingerprints(to_host(take_rows(outcomes.targets.T, rows))))
    )
    if outcomes.total_weight < MIN_COUNT * unit or len(np.unique(labels)) > MAX_LABELS:
        return None
    own = [_fingerprints(block) for block in RowSubset(examples.table, rows).blocks()]
    features = np.concatenate([part for parts in outcomes.reducer.gather(own) for part in parts])
    n_repeats = len(features) - len(np.unique(features))
    n_copies = len(features) - len(np.unique(features + _scrambled(labels)))
    # A sample holds both rows of a pair less often than it holds one.
    is_common = 5 * n_repeats >= len(features) * len(features) / numbering.total
    return unit if is_common and n_repeats and 20 * n_copies <= n_repeats else None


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


def _fingerprints(block: Any) -> np.ndarray:
    """uint64 (rows), equal for rows of equal values, whether they are dense or sparse."""
    if not isinstance(block, SparseBlock):
        return _cell_hashes(to_host(block), np.arange(block.shape[1])).sum(axis=1)
    block = block.moved(to_host)
    running = np.cumulative_sum(_cell_hashes(block.values, block.features), include_initial=True)
    return np.diff(running[block.row_starts])


def _cell_hashes(values: np.ndarray, features: np.ndarray) -> np.ndarray:
    """0 for a zero."""
    bits = np.where(np.isnan(values), np.nan, values.astype(np.float64) + 0.0).view(np.uint64)
    return _scrambled(_scrambled(bits) * (2 * features.astype(np.uint64) + 1))


def _scrambled(bits: np.ndarray) -> np.ndarray:
    """A bijection of uint64 that keeps 0, and spreads the high bits, where whole floats differ."""
    bits = (bits ^ (bits >> 32)) * np.uint64(0x9E3779B97F4A7C15)
    return bits ^ (bits >> 29)
