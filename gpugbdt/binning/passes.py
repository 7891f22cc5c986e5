"""From a table to its bins, in two passes: one to choose the edges, and one to apply them.

The first pass surveys every row and keeps a sample. Edges come from the survey's values where they are few,
and otherwise from the sample. A rare marker such as 99999 may miss the sample, but not the survey's ends.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from array_api_compat import array_namespace

from gpugbdt.arithmetic.hashing import HASH_RANGE, row_hash
from gpugbdt.arrays import Array, to_host
from gpugbdt.backends.interface import Backend, Survey, end_values
from gpugbdt.binning.edges import choose_edges, is_dwarfing
from gpugbdt.binning.sparse import SparseSample, assign_sparse_bins, survey_sparse
from gpugbdt.compiling import kernel
from gpugbdt.structures.bins import BinnedTable, Bins
from gpugbdt.structures.table import SparseBlock, Table, float_type, numbered_blocks, take_rows
from gpugbdt.tables.array_table import ArrayTable
from gpugbdt.tables.tally import as_masses
from gpugbdt.threads import map_in_threads
from gpugbdt.workers.numbering import Numbering
from gpugbdt.workers.reducer import ALONE

MIN_SAMPLE_ROWS = 2**16
SAMPLE_ROWS_PER_BIN = 16
SAMPLE_KEY = 0x5EED5EED
"""Edges do not depend on `random_state`, so that one binned table serves any fit."""

_EQUAL_MASSES = np.empty(0, np.int64)


def choose_bins(
    table: Table,
    level_counts: np.ndarray,
    weights: Array | None,
    max_bin: int,
    backend: Backend,
    numbering: Numbering | None = None,
) -> Bins:
    """The edges of every column. They are the same on every worker, given the `numbering` of their rows."""
    numbering = numbering or Numbering.agree([0], table.shape[:1], ALONE)
    n_rows, n_features, reducer = numbering.total, table.shape[1], numbering.reducer
    sample_size = max(MIN_SAMPLE_ROWS, SAMPLE_ROWS_PER_BIN * max_bin)
    rows = numbering.own_rows(sample_rows(n_rows, sample_size))
    pieces: list[Any] = []

    def sampled_blocks() -> Iterator[Array]:
        for span, block in numbered_blocks(table):
            first, last = np.searchsorted(rows, (span.start, span.stop))
            taken = (
                block if last - first == block.shape[0] else take_rows(block, rows[first:last] - span.start)
            )
            pieces.append(_host_piece(taken))
            yield block

    # A host array can be read again column by column. Of any other table, the sample must be kept.
    array: Any = table.array if isinstance(table, ArrayTable) else None
    is_at_hand = type(array) is np.ndarray and not reducer.is_distributed
    blocks, is_sampled = table.blocks() if is_at_hand else sampled_blocks(), n_rows > sample_size
    survey = _survey(blocks, table, backend, min(max_bin, n_rows), finds_ends=is_sampled)
    if reducer.is_distributed:
        survey = _joined(reducer.gather(survey))
        pieces = [piece for own in reducer.gather(pieces) for piece in own]
    masses = None
    if weights is not None:
        sampled = np.concatenate(reducer.gather(to_host(take_rows(weights, rows))))
        masses = as_masses(sampled, sampled.max(keepdims=True))
    max_bins, n_distinct = max_bin - survey.has_missing, np.array([len(own) for own in survey.values])
    needs_sample = (level_counts == 0) & ~(survey.is_complete & (n_distinct <= max_bins))
    sparse_sample = SparseSample(pieces, masses, needs_sample, backend.n_threads) if table.is_sparse else None

    def sample_of(feature: int) -> np.ndarray:
        if is_at_hand:
            return array[:, feature][rows].astype(float_type(array), copy=False)
        return np.concatenate([piece[feature] for piece in pieces])

    def edges_of(feature: int) -> np.ndarray:
        if level_counts[feature]:
            return np.append(np.arange(level_counts[feature] - 1) + 0.5, np.inf)
        surveyed, own_bins = survey.values[feature], int(max_bins[feature])
        if not needs_sample[feature]:
            return choose_edges(surveyed, _EQUAL_MASSES, own_bins)
        ordered, own_masses = (
            sparse_sample.columns[feature] if sparse_sample else _in_order(sample_of(feature), masses)
        )
        edges = choose_edges(ordered, own_masses, own_bins)
        if not is_sampled or not _hides_a_far_value(edges, ordered, ends := end_values(surveyed)):
            return edges
        return choose_edges(*_with_values(ordered, own_masses, ends), own_bins)

    # A sparse column's sample is so short that handing it to a thread would cost more than its edges.
    edges = map_in_threads(edges_of, range(n_features), 1 if table.is_sparse else backend.n_threads)
    value_bins = np.array([len(feature_edges) for feature_edges in edges])
    return Bins(np.concatenate(edges), value_bins, survey.has_missing, level_counts > 0)


def _host_piece(block: Array | SparseBlock) -> np.ndarray | SparseBlock:
    """Sampled rows on the host. Dense ones become (features, rows), transposed on the block's device."""
    if isinstance(block, SparseBlock):
        return block.moved(to_host)
    piece = to_host(array_namespace(block).reshape(block.T, (-1,))).reshape(block.shape[::-1])
    # A function that yields batches may fill the same array again.
    return piece.copy() if isinstance(block, np.ndarray) and np.may_share_memory(piece, block) else piece


def _joined(surveys: list[Survey]) -> Survey:
    """The survey of all workers' rows. The ends of a column are among the ends of its parts."""
    values, is_complete, has_missing = zip(*surveys, strict=True)
    joined = [np.unique(np.concatenate(parts)) for parts in zip(*values, strict=True)]
    return Survey(joined, np.all(is_complete, axis=0), np.any(has_missing, axis=0))


def _survey(
    blocks: Iterator[Array], table: Table, backend: Backend, max_distinct: int, finds_ends: bool
) -> Survey:
    if table.is_sparse:
        return survey_sparse(blocks, table.shape[1], max_distinct, backend)
    return backend.survey(blocks, table.shape[1], max_distinct, finds_ends)


def _in_order(sample: np.ndarray, masses: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The values that are not missing, ascending and as float64, with their masses."""
    if masses is None:
        ordered, masses = np.sort(sample), _EQUAL_MASSES
    else:
        order = np.argsort(sample)
        ordered, masses = sample[order], masses[order]
    present = np.searchsorted(ordered, ordered.dtype.type(np.nan))
    return ordered[:present].astype(np.float64), masses[:present]


def _hides_a_far_value(edges: np.ndarray, ordered: np.ndarray, ends: np.ndarray) -> bool:
    """Whether the sample's edges leave a far value at an end of the column in one bin with another.

    A far value lies beyond a gap that is wider than its distance from the middle edge, or that dwarfs the
    next few. Other columns keep their edges.
    """
    if len(edges) <= 2:
        return True
    # So few values are quicker to work with as Python's floats, which counts in a table of many columns.
    known: Any = sorted({*ends.tolist(), *ordered[:1].tolist(), *ordered[-1:].tolist()})
    bins, middle = edges.searchsorted(known).tolist(), edges.item(len(edges) // 2 - 1)
    uncut = [gap for gap, (below, above) in enumerate(pairwise(bins)) if below == above]
    for gap, (below, above) in enumerate(pairwise(known) if uncut else ()):
        # The gap across the middle holds the rest of the column, so what lies beyond it need not be far.
        is_uncut_beyond = uncut[0] < gap if above <= middle else below > middle and uncut[-1] > gap
        if (is_uncut_beyond or bins[gap] == bins[gap + 1]) and (
            above - below > min(abs(below - middle), abs(above - middle)) or is_dwarfing(known, gap)
        ):
            return True
    return False


def _with_values(ordered: np.ndarray, masses: np.ndarray, added: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A sample in order, with more values. They get the least mass, so that the other edges barely move."""
    places = np.searchsorted(ordered, added)
    masses = masses if len(masses) else np.ones(len(ordered), np.int64)
    return np.insert(ordered, places, added), np.insert(masses, places, 1)


def sample_rows(n_rows: int, size: int) -> np.ndarray:
    """About `size` rows with the smallest hashes, ascending. They depend on the number of rows alone."""
    if n_rows <= size:
        return np.arange(n_rows)
    rows = np.empty(2 * size, np.int64)
    return rows[: _list_rows_hashed_below(n_rows, HASH_RANGE * size // n_rows, rows)]


@kernel
def _list_rows_hashed_below(n_rows: int, limit: int, rows: np.ndarray) -> int:
    found = 0
    for row in range(n_rows):
        if row_hash(SAMPLE_KEY, row) < limit and found < len(rows):
            rows[found] = row
            found += 1
    return found


def apply_bins(table: Table, bins: Bins, backend: Backend) -> BinnedTable:
    if table.is_sparse:
        stored = assign_sparse_bins(table.blocks(), bins, backend)
        return BinnedTable.allocate(bins, table.shape[0], backend.xp, backend.device, stored)
    binned = BinnedTable.allocate(bins, table.shape[0], backend.xp, backend.device, by_row=backend.reads_rows)
    backend.assign_bins(table.blocks(), binned)
    return binned


def bin_like(table: Table, bins: Bins, backend: Backend) -> BinnedTable:
    """Bin a table by another's edges. It may have gaps where the other had none."""
    survey = _survey(table.blocks(), table, backend, max_distinct=1, finds_ends=False)
    return apply_bins(table, replace(bins, has_missing=survey.has_missing), backend)
