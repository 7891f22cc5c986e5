"""Which features a fitted estimator relies on, overall and for each row."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from array_api_compat import is_cupy_array
from scipy.sparse import csr_array

from gpugbdt.arrays import Array, to_host
from gpugbdt.data.table import SparseBlock, Table, numbered_blocks
from gpugbdt.estimators.fitted import FittedEstimator
from gpugbdt.model import inspection

CHUNK_CELLS = 2**24
"""The values worked out at one time. Temporary memory is a few times their 128 MiB."""


class Explaining(FittedEstimator):
    def importances(self, kind: str = "gain") -> np.ndarray:
        """Each feature's total "gain", "cover" or "count" of splits."""
        return inspection.importances(self._model, kind)

    def shap_values(self, X: Any) -> Array:
        """Exact SHAP values of the raw score, as (rows, features + 1), with the expected score last.

        A model with several outputs adds an axis for them at the end. An offset is left out.
        """
        return self._explain(X, interactions=False)

    def shap_interactions(self, X: Any) -> Array:
        """`shap_values` shared out among pairs of features, as (rows, features + 1, features + 1)."""
        return self._explain(X, interactions=True)

    def _explain(self, X: Any, interactions: bool) -> Array:
        model, (table, backend) = self._model, self._read(X)
        row_shape = (*[model.schema.n_features + 1] * (1 + interactions), model.forest.n_outputs)
        expected_place = (slice(None), *[-1] * (1 + interactions), slice(None))
        # The result is gathered where it is wanted, so one for the host need not fit on the GPU.
        xp, deliver = (backend.xp, backend.asarray) if is_cupy_array(X) else (np, to_host)
        with backend.activate():
            result = xp.empty((table.shape[0], *row_shape), dtype=xp.float64)
            for rows, chunk in _dense_chunks(table, max(1, CHUNK_CELLS // int(np.prod(row_shape)))):
                result[rows] = deliver(backend.shap_values(model.forest, chunk, interactions))
            result[expected_place] += xp.asarray(model.base_scores)
        return result[..., 0] if model.forest.n_outputs == 1 else result


def _dense_chunks(table: Table, max_rows: int) -> Iterator[tuple[slice, Array]]:
    for rows, block in numbered_blocks(table):
        is_sparse = isinstance(block, SparseBlock)
        if is_sparse:
            parts = tuple(map(to_host, (block.values, block.features, block.row_starts)))
            block = csr_array(parts, shape=block.shape)
        for first in range(0, block.shape[0], max_rows):
            last = min(first + max_rows, block.shape[0])
            chunk: Array = block[first:last, :]
            yield slice(rows.start + first, rows.start + last), chunk.toarray() if is_sparse else chunk
