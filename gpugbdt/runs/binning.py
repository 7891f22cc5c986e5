"""The step of a fit from rows to bins, which a `Dataset` may already have."""

import hashlib
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from gpugbdt.binning.passes import apply_bins, bin_like, choose_bins
from gpugbdt.boosting.plan import Plan
from gpugbdt.features.derived import Derived
from gpugbdt.features.table import with_derived
from gpugbdt.inputs.examples import Examples
from gpugbdt.runs.deriving import Recipe
from gpugbdt.runs.memory import has_room_for_table, require_room_to_bin
from gpugbdt.structures.bins import BinnedTable, Bins
from gpugbdt.structures.table import Table, TableCopy
from gpugbdt.tables.array_table import ArrayTable
from gpugbdt.tables.columns import ColumnTable

MIN_RETURNED_ROWS = 2**22
"""From here, the temporaries that a device's pool has cached are worth a trip to its driver."""


def binned(examples: Examples, recipe: Recipe, max_bin: int, plan: Plan) -> BinnedTable:
    backend, weights = examples.backend, examples.outcomes.weights

    def make() -> BinnedTable:
        level_counts = np.pad(examples.schema.level_counts, (0, len(recipe.columns)))
        level_counts[list(recipe.hidden)] = 0
        rows = _uploaded_once(examples, np.maximum(level_counts, max_bin) + 1, plan)
        table = with_derived(rows, recipe.columns, backend, recipe.hidden)
        bins = choose_bins(table, level_counts, weights, max_bin, backend, examples.numbering)
        require_room_to_bin(examples, bins, plan)
        return apply_bins(table, bins, backend)

    is_large = examples.outcomes.n_rows >= MIN_RETURNED_ROWS
    if is_large:
        backend.return_memory()
    result = _cached(examples, (recipe, max_bin), make)
    if is_large:
        backend.return_memory()
    return result


def _uploaded_once(examples: Examples, most_bins: np.ndarray, plan: Plan) -> Table:
    """Binning reads the rows twice, so a GPU that has room keeps those from the host in between."""
    table = examples.whole_table
    is_on_host = isinstance(table, ColumnTable) or (
        isinstance(table, ArrayTable) and type(table.array) is np.ndarray
    )
    if is_on_host and has_room_for_table(examples, most_bins, plan):
        return TableCopy(examples.table, examples.backend.asarray)
    return examples.table


def binned_like(examples: Examples, derived: Sequence[Derived], bins: Bins) -> BinnedTable:
    """By the derived columns and the edges of the training rows."""
    edges = hashlib.blake2b(bins.edges.tobytes() + bins.value_bins.tobytes()).digest()
    table = with_derived(examples.table, derived, examples.backend)

    def make() -> BinnedTable:
        require_room_to_bin(examples, bins, None)
        return bin_like(table, bins, examples.backend)

    return _cached(examples, (derived, edges), make)


def _cached(examples: Examples, how: Hashable, make: Callable[[], BinnedTable]) -> BinnedTable:
    key = examples.schema, examples.class_weights, examples.numbering.total, how
    return examples.cache.table(examples.backend, key, make)
