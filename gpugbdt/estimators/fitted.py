"""What every fitted estimator can do."""

from collections.abc import Callable, Iterator
from functools import cache
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gpugbdt.arrays import Array, gpu_number, to_host
from gpugbdt.backends import selection
from gpugbdt.backends.interface import Backend
from gpugbdt.estimators.parameters import Parameters
from gpugbdt.model import credit, inspection
from gpugbdt.model.model import Model
from gpugbdt.structures.table import FLOAT_TYPES, Table, numbered_blocks
from gpugbdt.tables.array_table import ArrayTable
from gpugbdt.tables.other_gpus import within_reach
from gpugbdt.tables.vectors import as_array

MIN_GPU_ROWS = 10_000
"""Fewer rows on the host are predicted there, since the trip to the GPU would cost more."""


class FittedEstimator(Parameters):
    model_: Model
    parameters_: dict[str, Any]
    evals_result_: dict[str, dict[str, list[float]]]
    best_iteration_: int | None
    best_score_: float | None
    cv_score_: float | None
    members_: list[dict[str, Any]] | None
    _saved_device: str
    """Where the model was fitted."""

    @property
    def _model(self) -> Model:
        if "model_" not in self.__dict__:
            check_is_fitted(self, "model_")
        return self.model_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.allow_nan = inputs.sparse = inputs.string = tags.target_tags.required = True
        return tags

    @property
    def device_(self) -> str:
        """Found on demand, not on loading: a server that has started CUDA cannot fork GPU workers."""
        return selection.usable_device(self._saved_device)

    @property
    def feature_names_in_(self) -> np.ndarray:
        names = self._model.schema.names
        if names is None:
            raise AttributeError("feature_names_in_ exists only after a fit on named columns")
        return np.array(names, dtype=object)

    @property
    def n_features_in_(self) -> int:
        return self._model.schema.n_features

    @property
    def n_estimators_(self) -> int:
        return self._model.forest.n_rounds

    @property
    def feature_importances_(self) -> np.ndarray:
        return credit.feature_importances(self._model)

    def trees_table(self) -> dict[str, np.ndarray]:
        """A dict of equal-length arrays with one entry for each node, root first."""
        return inspection.trees_table(self._model)

    def rules(self, tree: int = 0) -> list[str]:
        """One if-then line for each leaf of a tree."""
        return inspection.rules(self._model, tree)

    def apply(self, X: Any) -> np.ndarray:
        """Each row's leaf in each tree, as (rows, trees), numbered as in `trees_table`."""
        model, table, backend = self._read(X)
        forest, xp = model.forest, backend.xp
        with backend.activate():
            leaves = xp.empty((table.shape[0], forest.n_trees), dtype=xp.int32, device=backend.device)
            for rows, block in numbered_blocks(table):
                leaves[rows, :] = backend.walk_trees(forest, block)
            return _beside(X, leaves)

    def _read(self, X: Any) -> tuple[Model, Table, Backend]:
        """The model to predict with, X as its trees read it, and the backend that should walk them."""
        model, (table, backend) = self._model.pruned, self._open(X)
        return model, model.as_trees_read(table, backend), backend

    def _open(self, X: Any) -> tuple[Table, Backend]:
        """The user's columns of X, and the backend for them."""
        if _is_on_gpu(X):
            device = "cpu" if selection.usable_device("cuda", X) == "cpu" else "cuda"
            backend = selection.select_backend(device, self.kernels, self.n_jobs, X)
            with backend.activate():
                return self._model.reader.read(within_reach(X)), backend
        table = self._model.reader.read(X)
        n_rows = table.shape[0]
        device = "cpu" if n_rows < MIN_GPU_ROWS or self.device == "cpu" else self.device_
        if device == "cpu":
            if n_rows > 1 and type(table) is ArrayTable:
                table = ArrayTable(table.array, table.coders, _cpu_backend(self.n_jobs).n_threads)
            if self.kernels == "tuned":
                return table, _cpu_backend(self.n_jobs)
        return table, selection.select_backend(device, self.kernels, self.n_jobs, X)

    def _predictions(
        self, X: Any, rounds: int | None, raw: bool, offset: Any, link: Callable[..., Array] | None = None
    ) -> Array:
        """The raw scores or their link, as (rows, outputs). `link` stands in for `Loss.prediction`."""
        if type(X) is np.ndarray and rounds is offset is None and self.kernels == "tuned":
            model = self._model.pruned
            if X.shape[1:] == model.plain_row and X.dtype in FLOAT_TYPES and 0 < len(X) < MIN_GPU_ROWS:
                backend = _cpu_backend(self.n_jobs)
                return _linked(model, model.scores_of_plain_rows(X, backend), raw, link, backend)
        model, table, backend = self._read(X)
        if rounds is not None:
            rounds = self._checked_rounds(rounds)
        with backend.activate():
            scores = model.raw_scores(table, within_reach(offset), backend, rounds)
            return _beside(X, _linked(model, scores, raw, link, backend))

    def _checked_rounds(self, rounds: Any) -> int:
        n_rounds = self.n_estimators_
        if isinstance(rounds, bool) or not isinstance(rounds, Integral) or not 1 <= int(rounds) <= n_rounds:
            raise ValueError(f"rounds must be an integer from 1 to {n_rounds}, not {rounds!r}")
        if int(rounds) < n_rounds:
            self._require_stages()
        return int(rounds)

    def _require_stages(self) -> None:
        if self.members_:
            raise ValueError(
                'A model of effort="high" holds its members one after another, so its first rounds are '
                "no model. rounds= and the staged methods need a normal fit"
            )

    def _stages(self, X: Any, raw: bool, offset: Any) -> Iterator[Array]:
        """`_predictions` after each round."""
        model, table, backend = self._read(X)
        self._require_stages()
        with backend.activate():
            scores = model.starting_scores(table, within_reach(offset), backend)
        for done in range(model.forest.n_rounds):
            with backend.activate():
                model.add_rounds(done, done + 1, table, scores, backend)
                stage = backend.xp.asarray(scores, copy=True)
                stage = _beside(X, stage if raw else model.linked(stage, backend))
            yield stage


@cache
def _cpu_backend(n_jobs: int | None) -> Backend:
    """The backend is kept, since counting the cores takes longer than predicting a row."""
    return selection.select_backend("cpu", "tuned", n_jobs)


def _linked(
    model: Model, scores: Array, raw: bool, link: Callable[..., Array] | None, backend: Backend
) -> Array:
    if link:
        return link(scores.T, backend.loss_primitives()).T
    return scores if raw else model.linked(scores, backend)


def without_single_output(values: Array) -> Array:
    return values[:, 0] if values.shape[1] == 1 else values


def _is_on_gpu(X: Any) -> bool:
    return type(X) is not np.ndarray and type(X) is not dict and gpu_number(X) is not None


def _beside(X: Any, result: Array) -> Array:
    """The result where X lies: CuPy's array for a table on a GPU, and otherwise NumPy's."""
    return result if type(result) is np.ndarray or _is_on_gpu(X) else to_host(result)


def on_host(values: Any) -> np.ndarray | None:
    """A vector as a NumPy array, which scikit-learn's metrics need."""
    return None if values is None else to_host(as_array(values))


def measured_cells(y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """Which cells of several targets or labels a score counts."""
    if y.shape != predictions.shape:
        raise ValueError(f"y must have the shape {predictions.shape} of the predictions, not {y.shape}")
    if np.isnan(y).all():
        raise ValueError("y is NaN in every cell, so there is nothing to score")
    return ~np.isnan(y)
