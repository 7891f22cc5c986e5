"""Which features a fitted estimator relies on, overall and for each row."""

from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from gpugbdt.arrays import Array, gpu_number, to_host
from gpugbdt.estimators.fitted import FittedEstimator
from gpugbdt.model import credit, inspection, reasons
from gpugbdt.model.background_credit import Background
from gpugbdt.model.model import Model
from gpugbdt.structures.table import dense_blocks

CHUNK_CELLS = 2**24
"""The values worked out at one time. Temporary memory is a few times their 128 MiB."""


class Explaining(FittedEstimator):
    def importances(self, kind: str = "gain") -> np.ndarray:
        """For each feature, the total "gain" of its splits, their total "cover", or their "count"."""
        return credit.importances(self._model, kind)

    def shap_values(self, X: Any, *, background: Any = None) -> np.ndarray:
        """Exact SHAP values of the raw score, as (rows, features + 1), with the expected score last.

        A model with several outputs adds an axis for them at the end. An offset is left out. With
        `background`, a table like X, the values are interventional: unknown features come from its rows.
        """
        return self._explain(X, False, background)

    def top_reasons(
        self, X: Any, n: int = 4, *, lowering: bool = False, background: Any = None, output: Any = None
    ) -> dict[str, np.ndarray]:
        """For each row, up to `n` features whose SHAP values raise its raw score most, the largest first.

        `lowering` takes those that lower it, and `background` is as in `shap_values`. The result is a dict of
        equal-length arrays, with an entry for each reason.
        """
        if isinstance(n, bool) or not isinstance(n, Integral) or n < 1:
            raise ValueError(f"n must be a positive integer, not {n!r}")
        model, place = self._model, inspection.output_position(self._model, output)
        values = np.atleast_3d(to_host(self.shap_values(X, background=background)))[:, :-1, place]
        return reasons.top_reasons(model, X, values, int(n), -1.0 if lowering else 1.0)

    def shap_interactions(self, X: Any) -> np.ndarray:
        """`shap_values` shared out among pairs of features, as (rows, features + 1, features + 1)."""
        return self._explain(X, interactions=True)

    def _explain(self, X: Any, interactions: bool, background: Any = None) -> Array:
        model, (table, backend) = self._model, self._open(X)
        row_shape = (*[model.schema.n_features + 1] * (1 + interactions), model.forest.n_outputs)
        row_cells = (model.pruned.n_columns + 1) ** (1 + interactions) * model.forest.n_outputs
        step, done = max(1, CHUNK_CELLS // row_cells), 0
        # The result is gathered where it is wanted, so one for the host need not fit on the GPU.
        xp, deliver = (np, to_host) if gpu_number(X) is None else (backend.xp, backend.asarray)
        with backend.activate():
            explain = partial(credit.shap_values, model, interactions=interactions, backend=backend)
            if background is not None:
                explain = partial(Background(model, _background_rows(model, background), backend).shap_values)
            result = xp.empty((table.shape[0], *row_shape), dtype=xp.float64)
            for block in dense_blocks(table):
                for first in range(0, block.shape[0], step):
                    chunk = block[first : min(first + step, block.shape[0]), :]
                    result[done : done + chunk.shape[0]] = deliver(explain(chunk))
                    done += chunk.shape[0]
            expected = result[:, -1, -1] if interactions else result[:, -1]
            expected += xp.asarray(model.base_scores)
        return result[..., 0] if model.forest.n_outputs == 1 else result


def _background_rows(model: Model, background: Any) -> np.ndarray:
    try:
        rows = inspection.host_matrix(model, background)
    except ValueError as error:
        raise ValueError(f"background must be a table like X, such as X_train[:100]: {error}") from error
    if not len(rows):
        raise ValueError("background has no rows")
    return rows


def model_of(estimator: Any) -> Model:
    """For the functions of `plot` and `export`, which take an estimator."""
    if not isinstance(estimator, FittedEstimator):
        raise TypeError(f"model must be a fitted gpugbdt estimator, not {type(estimator).__name__}")
    return estimator._model.pruned
