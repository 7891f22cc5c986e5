"""Which features a fitted estimator relies on, overall and for each row."""

from typing import Any

import numpy as np

from gpugbdt.arrays import Array, gpu_number, to_host
from gpugbdt.estimators.fitted import FittedEstimator
from gpugbdt.model import credit
from gpugbdt.model.model import Model
from gpugbdt.structures.table import dense_blocks

CHUNK_CELLS = 2**24
"""The values worked out at one time. Temporary memory is a few times their 128 MiB."""


class Explaining(FittedEstimator):
    def importances(self, kind: str = "gain") -> np.ndarray:
        """For each feature, the total "gain" of its splits, their total "cover", or their "count"."""
        return credit.importances(self._model, kind)

    def shap_values(self, X: Any) -> Array:
        """Exact SHAP values of the raw score, as (rows, features + 1), with the expected score last.

        A model with several outputs adds an axis for them at the end. An offset is left out.
        """
        return self._explain(X, interactions=False)

    def shap_interactions(self, X: Any) -> Array:
        """`shap_values` shared out among pairs of features, as (rows, features + 1, features + 1)."""
        return self._explain(X, interactions=True)

    def _explain(self, X: Any, interactions: bool) -> Array:
        model, (table, backend) = self._model, self._open(X)
        row_shape = (*[model.schema.n_features + 1] * (1 + interactions), model.forest.n_outputs)
        row_cells = (model.pruned.n_columns + 1) ** (1 + interactions) * model.forest.n_outputs
        step, done = max(1, CHUNK_CELLS // row_cells), 0
        # The result is gathered where it is wanted, so one for the host need not fit on the GPU.
        xp, deliver = (np, to_host) if gpu_number(X) is None else (backend.xp, backend.asarray)
        with backend.activate():
            result = xp.empty((table.shape[0], *row_shape), dtype=xp.float64)
            for block in dense_blocks(table):
                for first in range(0, block.shape[0], step):
                    chunk = block[first : min(first + step, block.shape[0]), :]
                    result[done : done + chunk.shape[0]] = deliver(
                        credit.shap_values(model, chunk, interactions, backend)
                    )
                    done += chunk.shape[0]
            expected = result[:, -1, -1] if interactions else result[:, -1]
            expected += xp.asarray(model.base_scores)
        return result[..., 0] if model.forest.n_outputs == 1 else result


def model_of(estimator: Any) -> Model:
    """For the functions of `plot` and `export`, which take an estimator."""
    if not isinstance(estimator, FittedEstimator):
        raise TypeError(f"model must be a fitted gpugbdt estimator, not {type(estimator).__name__}")
    return estimator._model.pruned
