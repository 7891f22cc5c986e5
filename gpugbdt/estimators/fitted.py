"""What every fitted estimator can do."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
from array_api_compat import is_cupy_array
from sklearn.utils.validation import check_is_fitted

from gpugbdt.arrays import Array, to_host
from gpugbdt.backends import selection
from gpugbdt.backends.interface import Backend
from gpugbdt.data.table import Table, numbered_blocks
from gpugbdt.estimators.parameters import Parameters
from gpugbdt.model import inspection
from gpugbdt.model.model import Model

MIN_GPU_ROWS = 10_000
"""Fewer rows on the host are predicted there, since the trip to the GPU would cost more."""


class FittedEstimator(Parameters):
    model_: Model
    device_: str

    @property
    def _model(self) -> Model:
        check_is_fitted(self, "model_")
        return self.model_

    @property
    def n_features_in_(self) -> int:
        return self._model.schema.n_features

    @property
    def n_estimators_(self) -> int:
        return self._model.forest.n_rounds

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the gain of all splits."""
        return inspection.feature_importances(self._model)

    def trees_table(self) -> dict[str, np.ndarray]:
        """A dict of equal-length arrays with one entry for each node, root first."""
        return inspection.trees_table(self._model)

    def rules(self, tree: int = 0) -> list[str]:
        """One if-then line for each leaf of a tree."""
        return inspection.rules(self._model, tree)

    def apply(self, X: Any) -> Array:
        """Each row's leaf in each tree, as (rows, trees), numbered as in `trees_table`."""
        table, backend = self._read(X)
        forest, xp = self._model.forest, backend.xp
        with backend.activate():
            leaves = xp.empty((table.shape[0], forest.n_trees), dtype=xp.int32, device=backend.device)
            for rows, block in numbered_blocks(table):
                leaves[rows, :] = backend.walk_trees(forest, block)
            return _beside(X, leaves)

    def _read(self, X: Any) -> tuple[Table, Backend]:
        table = self._model.schema.read(X)
        if is_cupy_array(X):
            device = "cuda"
        elif self.device == "cpu" or self.device_ == "cpu" or table.shape[0] < MIN_GPU_ROWS:
            device = "cpu"
        else:
            device = self.device_
        return table, selection.select_backend(device, self.kernels, self.n_jobs, X)

    def _stages(self, X: Any, rounds: int | None, step: int | None, raw: bool) -> Iterator[Array]:
        """Predictions as (rows, outputs) after every `step` rounds, or else after the last."""
        model, (table, backend) = self._model, self._read(X)
        forest, xp = model.forest, backend.xp
        if rounds is None:
            rounds = forest.n_rounds
        elif not isinstance(rounds, Integral) or not 1 <= rounds <= forest.n_rounds:
            raise ValueError(f"rounds must be an integer from 1 to {forest.n_rounds}, not {rounds!r}")
        scores = None
        for done in range(0, rounds, step or rounds):
            trees = range(done * forest.n_outputs, (done + (step or rounds)) * forest.n_outputs)
            with backend.activate():
                if scores is None:
                    scores = xp.empty(
                        (table.shape[0], forest.n_outputs), dtype=xp.float64, device=backend.device
                    )
                    scores[...] = backend.asarray(model.base_scores)
                for rows, block in numbered_blocks(table):
                    backend.add_trees(forest, trees, block, scores[rows, :])
                stage = _beside(
                    X, xp.asarray(scores if raw else model.loss.prediction(scores.T).T, copy=True)
                )
            yield stage

    def _predictions(self, X: Any, rounds: int | None, raw: bool) -> Array:
        return next(self._stages(X, rounds, None, raw))


def without_single_output(values: Array) -> Array:
    return values[:, 0] if values.shape[1] == 1 else values


def _beside(X: Any, result: Array) -> Array:
    """CuPy in, CuPy out; otherwise NumPy."""
    return result if is_cupy_array(X) else to_host(result)
