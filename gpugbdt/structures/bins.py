"""The bins of every column, and a table stored as bins."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gpugbdt.arrays import Array, Namespace
from gpugbdt.lazy import cached_property
from gpugbdt.structures.records import Fields, Records
from gpugbdt.structures.table import SparseBlock

UINT8, UINT16, SPARSE = 0, 1, 2
"""How a feature is stored: as uint8 by column and by row, as uint16 by column, or in CSR form."""

MAX_UINT8_BINS = 256

SLICE_BINS, MAX_SLICES = 255, 3
"""A uint16 feature of a few hundred bins also takes a byte of each row for every 255 of them.

The byte holds the bin within that slice, or 255. Only the CUDA primitives write and read slices.
"""

STRIP = 16
"""The rows of `BinnedTable.rows` are padded to one strip, or to whole pairs of them, for 16-byte loads."""

FEATURE_FIELDS = Fields(
    integers=(
        "first_edge",
        "value_bins",  # Also the number of the missing bin, which comes after them.
        "bins",  # With the missing bin, if any value is missing.
        "zero_bin",
        "categorical",
        "storage",
        "place",  # Among the features of its storage.
    )
)


@dataclass(frozen=True, eq=False)
class Bins:
    """The edges of every feature, on the host. A categorical feature has a bin for each level's code."""

    edges: np.ndarray
    """Every feature's edges in turn, one for each of its value bins."""
    value_bins: np.ndarray
    has_missing: np.ndarray
    categorical: np.ndarray

    @cached_property
    def first_edge(self) -> np.ndarray:
        return np.cumsum(self.value_bins) - self.value_bins

    def edges_of(self, feature: int) -> np.ndarray:
        return self.edges[self.first_edge[feature] :][: self.value_bins[feature]]


@dataclass(frozen=True, eq=False)
class BinnedTable:
    """A table with each cell replaced by its bin. Only primitives read the stored bins."""

    bins: Bins
    features: Records
    """A record of `FEATURE_FIELDS` for each feature, on the host."""
    rows: Array
    """uint8 (rows, uint8 features + slices + padding), for the CUDA histograms. Otherwise (rows, 0)."""
    columns: Array
    """uint8 (uint8 features, rows), which partitioning reads."""
    uint16_columns: Array
    """uint16 (uint16 features, rows)."""
    sparse: SparseBlock | None = None
    """The bins of a sparse table, for every feature. An absent cell is in its feature's zero bin."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.shape[0], len(self.bins.value_bins)

    @classmethod
    def allocate(
        cls,
        bins: Bins,
        n_rows: int,
        xp: Namespace,
        device: object,
        sparse: SparseBlock | None = None,
        by_row: bool = False,
    ) -> Self:
        """A table for `assign_bins` to fill, or one around the given sparse bins."""
        features = describe_features(bins, is_sparse=sparse is not None)
        n_uint8, n_uint16 = (int(np.sum(features["storage"] == storage)) for storage in (UINT8, UINT16))
        row_bytes = n_uint8 + int(count_slices(features).sum()) if by_row else 0
        padding = STRIP if row_bytes <= STRIP else 2 * STRIP
        return cls(
            bins,
            features,
            xp.zeros((n_rows, -(-row_bytes // padding) * padding), dtype=xp.uint8, device=device),
            xp.empty((n_uint8, n_rows), dtype=xp.uint8, device=device),
            xp.empty((n_uint16, n_rows), dtype=xp.uint16, device=device),
            sparse,
        )


def describe_features(bins: Bins, is_sparse: bool) -> Records:
    features = Records.zeros(FEATURE_FIELDS, bins.value_bins.shape, np, "cpu")
    features["first_edge"] = bins.first_edge
    features["value_bins"] = bins.value_bins
    features["bins"] = bins.value_bins + bins.has_missing
    features["zero_bin"] = np.add.reduceat(bins.edges < 0, bins.first_edge, dtype=np.int64)
    features["categorical"] = bins.categorical
    features["storage"] = SPARSE if is_sparse else np.where(features["bins"] > MAX_UINT8_BINS, UINT16, UINT8)
    # Most bins first, so that few-valued features share their groups and make them cheap.
    order = np.argsort(-features["bins"], kind="stable")
    for storage in (UINT8, UINT16, SPARSE):
        members = order[features["storage"][order] == storage]
        features["place"][members] = np.arange(len(members))
    return features


def count_slices(features: Records) -> np.ndarray:
    slices = -(-features["bins"] // SLICE_BINS)
    return np.where((features["storage"] == UINT16) & (slices <= MAX_SLICES), slices, 0)
