"""The third step of a fit: its rows as bins, from a `Dataset`'s cache where it has them."""

import hashlib
from collections.abc import Callable, Hashable

from gpugbdt.binning.passes import apply_bins, bin_like, choose_bins
from gpugbdt.boosting.training import BinnedRows
from gpugbdt.fitting.examples import Examples
from gpugbdt.fitting.memory import require_room_to_bin
from gpugbdt.structures.bins import BinnedTable, Bins

MIN_RETURNED_ROWS = 2**22
"""From here, the temporaries that a device's pool has cached are worth a trip to its driver."""


def binned(examples: Examples, max_bin: int) -> BinnedRows:
    backend, table, weights = examples.backend, examples.table, examples.outcomes.weights

    def make() -> BinnedTable:
        bins = choose_bins(table, examples.schema.level_counts, weights, max_bin, backend, examples.numbering)
        require_room_to_bin(examples, bins, is_trained_on=True)
        return apply_bins(table, bins, backend)

    is_large = table.shape[0] >= MIN_RETURNED_ROWS
    if is_large:
        backend.return_memory()
    rows = _cached(examples, max_bin, make)
    if is_large:
        backend.return_memory()
    return rows


def binned_like(examples: Examples, bins: Bins) -> BinnedRows:
    """By the edges of the training rows."""
    edges = hashlib.blake2b(bins.edges.tobytes() + bins.value_bins.tobytes()).digest()

    def make() -> BinnedTable:
        require_room_to_bin(examples, bins, is_trained_on=False)
        return bin_like(examples.table, bins, examples.backend)

    return _cached(examples, edges, make)


def _cached(examples: Examples, edges: Hashable, make: Callable[[], BinnedTable]) -> BinnedRows:
    key = examples.schema, examples.class_weights, examples.numbering.total, edges
    return BinnedRows(examples.cache.table(examples.backend, key, make), examples.outcomes, examples.table)
