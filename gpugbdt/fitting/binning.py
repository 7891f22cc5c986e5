"""The third step of a fit: its rows as bins, from a `Dataset`'s cache where it has them."""

import hashlib
from collections.abc import Callable, Hashable
from functools import partial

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
    return _cached(examples, edges, partial(bin_like, examples.table, bins, examples.backend))


def _cached(examples: Examples, edges: Hashable, make: Callable[[], BinnedTable]) -> BinnedRows:
    def make_if_it_fits() -> BinnedTable:
        require_room_to_bin(examples)
        return make()

    key = examples.schema, examples.class_weights, examples.numbering.total, edges
    return BinnedRows(
        examples.cache.table(examples.backend, key, make_if_it_fits), examples.outcomes, examples.table
    )
