"""A table with what comes with its rows."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from gpugbdt.arrays import Array, any_true, to_host
from gpugbdt.backends.interface import Backend
from gpugbdt.data.binning import apply_bins, choose_bins
from gpugbdt.data.bins import BinnedTable
from gpugbdt.data.schema import Schema
from gpugbdt.data.sources import open_source
from gpugbdt.data.table import RowSubset, Table, take_rows
from gpugbdt.data.vectors import as_query_ids, as_weights, check_weight_range, holds_numbers, per_row

MAX_ROWS = 2**31 - 2**16
"""Row lists hold 32-bit numbers."""


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Stands in for `X, y` in `fit` and in `eval_set`. It copies nothing, and is read when a fit starts."""

    X: Any
    y: Any
    _: KW_ONLY
    sample_weight: Any = None
    offset: Any = None
    """Added to the raw score: for a log link, the logarithm of the exposure."""
    qid: Any = None
    """Each row's query, for ranking. The rows may come in any order."""


class Examples:
    """A `Dataset`, checked and read through a schema: the given one, or else its own.

    Its vectors cover every row that was given, so that an error can name the user's row. Rows of weight 0
    leave through `kept`, before binning.
    """

    def __init__(
        self, dataset: Dataset, backend: Backend, schema: Schema | None, categorical_features: Any = None
    ) -> None:
        source = open_source(dataset.X)
        self.n_rows = n_rows = source.shape[0]
        if not 0 < n_rows <= MAX_ROWS:
            raise ValueError(f"X must have between 1 and {MAX_ROWS:,} rows, but it has {n_rows:,}")
        if dataset.y is None:
            raise ValueError("Training requires y to be passed, but the target y is None")
        y = per_row(dataset.y, "y", n_rows, max_dimensions=2)
        self.y = backend.asarray(y) if holds_numbers(y) else y
        self.backend, self.offset = backend, dataset.offset
        self.query_ids = None if dataset.qid is None else as_query_ids(dataset.qid, n_rows)
        weights = None if dataset.sample_weight is None else as_weights(dataset.sample_weight, n_rows)
        self.schema = schema or Schema.infer(source, categorical_features, weights)
        self._whole_table = self.schema.read(source)
        self._set_weights(None if weights is None else backend.asarray(weights))

    def _set_weights(self, weights: Array | None) -> None:
        self.weights, self.kept_rows = weights, None
        if weights is not None and any_true(weights == 0):
            self.kept_rows = np.flatnonzero(to_host(weights > 0))

    def scale_weights(self, factors: Array, name: str) -> None:
        weights = factors if self.weights is None else self.weights * factors
        check_weight_range(weights, name)
        self._set_weights(weights)

    def kept(self, values: Array | None) -> Array | None:
        return values if values is None or self.kept_rows is None else take_rows(values, self.kept_rows)

    @property
    def table(self) -> Table:
        """Of the kept rows."""
        return self._whole_table if self.kept_rows is None else RowSubset(self._whole_table, self.kept_rows)

    def binned(self, max_bin: int) -> BinnedTable:
        bins = choose_bins(
            self.table, self.schema.level_counts, self.kept(self.weights), max_bin, self.backend
        )
        return apply_bins(self.table, bins, self.backend)
