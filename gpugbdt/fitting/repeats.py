"""Rows that repeat one another's features, which plain folds would judge wrongly."""

import math
from typing import Any, NamedTuple

import numpy as np

from gpugbdt.arrays import Array, to_host
from gpugbdt.binning.passes import sample_rows
from gpugbdt.inputs.examples import Examples
from gpugbdt.structures.table import RowSubset, SparseBlock, dense_blocks, take_rows

MAX_STUDIED_ROWS, MAX_STUDIED_CELLS = 2**16, 2**20
MAX_LABELS = 32
"""With more, rows that share their features would differ in their labels anyway."""
MIN_COUNT = 20


class Repeats(NamedTuple):
    """In a sample of the rows."""

    cells: np.ndarray
    n_repeats: int
    """The rows whose features an earlier one has."""
    n_copies: int
    """Those of them that have its label too."""
    share: float
    """The repeats among all rows. A sample holds both rows of a pair less often than it holds one."""


def count_unit(examples: Examples) -> float | None:
    """In a table of counts, the weight of one counted row. Many rows repeat features, and few also labels."""
    outcomes = examples.outcomes
    if outcomes.weights is None or outcomes.query_ids is not None:
        return None
    unit, rows = min(1.0, outcomes.lightest_weight), _studied_rows(examples)
    labels = _labels(examples, rows)
    if outcomes.total_weight < MIN_COUNT * unit or len(np.unique(labels)) > MAX_LABELS:
        return None
    found = _repeats(examples, rows, labels)
    return unit if found.share >= 0.2 and 20 * found.n_copies <= found.n_repeats else None


def copy_numbers(examples: Examples) -> Array | None:
    """int64 (rows), equal for copies of a row, if the table has some that chance does not explain.

    A fold would otherwise be judged on rows that it has learned by heart. Features that repeat with other
    labels, or many times over, are ordinary, and new rows will repeat them too.
    """
    if examples.groups is not None or examples.outcomes.query_ids is not None:
        return None
    rows = _studied_rows(examples)
    cells, n_repeats, n_copies, share = _repeats(examples, rows, _labels(examples, rows))
    if (
        not 0.02 <= share <= 0.8
        or n_copies < 0.95 * n_repeats
        or 20 * (n_repeats - n_copies) > len(cells) - n_repeats
    ):
        return None
    counts = (np.unique(column, return_counts=True)[1] for column in cells.T)
    agreeing = math.prod(int(own @ own) / len(cells) ** 2 for own in counts)
    if agreeing * len(cells) ** 2 / 2 > n_copies / 4:
        return None
    prints = np.concatenate([np.empty(0, np.uint64), *map(_fingerprints, examples.table.blocks())])
    return examples.backend.asarray((prints >> 32).astype(np.int64))


def _studied_rows(examples: Examples) -> np.ndarray:
    size = max(1, min(MAX_STUDIED_ROWS, MAX_STUDIED_CELLS // examples.schema.n_features))
    return examples.numbering.own_rows(sample_rows(examples.numbering.total, size))


def _labels(examples: Examples, rows: np.ndarray) -> np.ndarray:
    outcomes = examples.outcomes
    return np.concatenate(
        outcomes.reducer.gather(_fingerprints(to_host(take_rows(outcomes.targets.T, rows))))
    )


def _repeats(examples: Examples, rows: np.ndarray, labels: np.ndarray) -> Repeats:
    own = list(map(to_host, dense_blocks(RowSubset(examples.table, rows))))
    blocks = [block for blocks in examples.outcomes.reducer.gather(own) for block in blocks]
    cells = np.concatenate([np.empty((0, examples.schema.n_features)), *blocks])
    features, n_rows = _fingerprints(cells), len(cells)
    n_repeats, n_copies = (n_rows - len(np.unique(own)) for own in (features, features + _scrambled(labels)))
    return Repeats(cells, n_repeats, n_copies, n_repeats * examples.numbering.total / max(1, n_rows**2))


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
