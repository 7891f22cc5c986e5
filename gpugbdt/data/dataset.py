"""A table with what comes with its rows, checked once and binned once."""

from typing import Any

import numpy as np
from array_api_compat import array_namespace

from gpugbdt.arrays import Array, to_host
from gpugbdt.backends.interface import Backend
from gpugbdt.data.binning import apply_bins, choose_bins
from gpugbdt.data.bins import BinnedTable
from gpugbdt.data.schema import Schema
from gpugbdt.data.table import RowSubset, Table, take_rows
from gpugbdt.data.vectors import as_weights, per_row

MAX_ROWS = 2**31 - 2**16
"""Row lists hold 32-bit numbers."""


class Dataset:
    def __init__(
        self, X: Any, y: Any, *, sample_weight: Any = None, categorical_features: Any = None
    ) -> None:
        self.source = X
        self.schema = Schema.infer(X, categorical_features)
        self.table: Table = self.schema.read(X)
        n_rows = self.table.shape[0]
        if not 0 < n_rows <= MAX_ROWS:
            raise ValueError(f"X must have between 1 and {MAX_ROWS:,} rows, but it has {n_rows:,}")
        if y is None:
            raise ValueError("Training requires y to be passed, but the target y is None")
        self.y = per_row(y, "y", n_rows)
        """For every row that was given, so that an error can name the user's row."""
        self.weights = None if sample_weight is None else as_weights(sample_weight, n_rows)
        self.kept_rows: np.ndarray | None = None
        """Rows of weight 0 leave before binning. None if there are none."""
        if self.weights is not None and array_namespace(self.weights).any(self.weights == 0):
            self.kept_rows = np.flatnonzero(to_host(self.weights))
            self.table, self.weights = RowSubset(self.table, self.kept_rows), self.kept(self.weights)

    def kept(self, values: Array) -> Array:
        return values if self.kept_rows is None else take_rows(values, self.kept_rows)

    def binned(self, backend: Backend, max_bin: int) -> BinnedTable:
        bins = choose_bins(self.table, self.schema.level_counts, self.weights, max_bin, backend)
        return apply_bins(self.table, bins, backend)
