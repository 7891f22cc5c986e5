"""SciPy's and CuPy's sparse matrices as tables."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from array_api_compat import array_namespace

from gpugbdt.arrays import Array, any_true, to_host
from gpugbdt.structures.table import SparseBlock, block_rows, float_type
from gpugbdt.tables.array_table import FEW_ROWS
from gpugbdt.tables.coding import Coder
from gpugbdt.tables.origins import distances

BLOCK_STORED = 2**22
"""A block holds about this many stored values."""


def is_sparse(X: Any) -> bool:
    return hasattr(type(X), "tocsr")


def as_csr(X: Any) -> Any:
    """X as CSR, with each row's features ascending and none twice. The user's matrix is never changed."""
    if X.dtype.kind == "c":
        raise ValueError(f"Complex data not supported, but the dtype of X is {X.dtype}")
    matrix = X.tocsr()
    # The libraries build a matrix from any indices without looking at them, and kernels trust them.
    starts, features = matrix.indptr, matrix.indices
    if any_true(starts[1:] < starts[:-1]) or int(starts[-1]) > features.shape[0]:
        raise ValueError("X is a damaged sparse matrix: its row pointers do not ascend within its values")
    # Read without its sign, a negative index is too large.
    if features.shape[0] and int(features.view(f"u{features.itemsize}").max()) >= matrix.shape[1]:
        raise ValueError(f"X is a damaged sparse matrix: it has values outside its {matrix.shape[1]} columns")
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def dense_column(matrix: Any, feature: int) -> Array:
    xp = array_namespace(matrix.data)
    stored = xp.nonzero(matrix.indices == feature)[0]
    column = xp.zeros(matrix.shape[0], dtype=matrix.dtype)
    column[xp.searchsorted(xp.astype(matrix.indptr, xp.int64), stored, side="right") - 1] = matrix.data[
        stored
    ]
    return column


@dataclass(slots=True)
class SparseTable:
    matrix: Any
    coders: Mapping[int, Coder]
    origins: Mapping[int, int]
    """The origins of the features that have one."""
    is_sparse = True

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape

    def blocks(self) -> Iterator[SparseBlock]:
        matrix = self.matrix
        values, starts, is_plain = matrix.data, matrix.indptr, not (self.coders or self.origins)
        if type(values) is np.ndarray and not self.origins and 0 < len(values) == starts[-1] <= BLOCK_STORED:
            floats = values.astype(float_type(values), copy=not is_plain)
            if is_plain or self._write_codes(floats):
                features = matrix.indices.astype(np.int32, copy=False)
                yield SparseBlock(starts.astype(np.int64), features, floats, matrix.shape)
                return
        xp = array_namespace(matrix.data)
        whole = SparseBlock(matrix.indptr, matrix.indices, matrix.data, self.shape)
        for span in self._spans():
            raw = whole.rows(span)
            block = SparseBlock(
                xp.astype(raw.row_starts, xp.int64, copy=False),
                xp.astype(raw.features, xp.int32, copy=False),
                xp.astype(raw.values, float_type(raw.values), copy=False) if is_plain else raw.values,
                raw.shape,
            )
            yield block if is_plain else self._encode(block)

    def _write_codes(self, floats: np.ndarray) -> bool:
        """Encode a copy of the stored values where they lie. That fails if an absent cell needs storing."""
        matrix = self.matrix
        for feature, coder in self.coders.items():
            (places,) = (matrix.indices == feature).nonzero()
            if len(places) < matrix.shape[0] and coder.codes.get(0) != 0:
                return False
            cells = matrix.data[places]
            is_few = len(cells) <= FEW_ROWS
            floats[places] = (
                [coder.codes.get(cell, np.nan) for cell in cells.tolist()] if is_few else coder.encode(cells)
            )
        return True

    def _spans(self) -> Iterator[slice]:
        starts, n_rows, first = to_host(self.matrix.indptr), self.shape[0], 0
        while first < n_rows:
            limit = starts.dtype.type(min(int(starts[first]) + BLOCK_STORED, int(starts[-1])))
            last = max(first + 1, int(np.searchsorted(starts, limit, side="right")) - 1)
            last = min(last, first + block_rows(max(1, len(self.coders) + len(self.origins))))
            yield slice(first, last)
            first = last

    def _encode(self, block: SparseBlock) -> SparseBlock:
        """An absent cell is the value 0, which must be stored where its code or distance is not 0."""
        xp, (n_rows, n_features) = array_namespace(block.values), block.shape
        dtype, rows = xp.float64 if self.origins else float_type(block.values), block.stored_rows()
        is_numeric = xp.ones(block.features.shape[0], dtype=xp.bool)
        cells, values = [], []
        for feature in (*self.coders, *self.origins):
            stored = xp.nonzero(block.features == feature)[0]
            is_numeric[stored] = False
            column = xp.zeros(n_rows, dtype=block.values.dtype)
            column[rows[stored]] = block.values[stored]
            coder = self.coders.get(feature)
            codes = coder.encode(column) if coder else distances(column, self.origins[feature])
            kept = xp.nonzero(codes != 0)[0]
            cells.append(kept * n_features + feature)
            values.append(xp.astype(codes[kept], dtype))
        keys = xp.concat([*cells, (rows * n_features + block.features)[is_numeric]])
        order = xp.argsort(keys)
        keys = keys[order]
        return SparseBlock(
            xp.searchsorted(keys, xp.arange(n_rows + 1) * n_features),
            xp.astype(keys % n_features, xp.int32),
            xp.concat([*values, xp.astype(block.values[is_numeric], dtype)])[order],
            block.shape,
        )
