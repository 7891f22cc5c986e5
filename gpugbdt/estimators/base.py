"""Fitting, which every estimator shares."""

from typing import Any, NamedTuple, Self

import numpy as np

from gpugbdt.arrays import Array
from gpugbdt.backends import selection
from gpugbdt.backends.interface import Backend
from gpugbdt.backends.workspace import Workspace
from gpugbdt.boosting.booster import Booster
from gpugbdt.data.dataset import Dataset
from gpugbdt.estimators.defaults import resolve_parameters
from gpugbdt.estimators.explaining import Explaining
from gpugbdt.estimators.persistence import Persistence
from gpugbdt.estimators.tree_rules import interaction_sets, monotone_directions, tree_rules
from gpugbdt.losses.base import Loss
from gpugbdt.losses.outcomes import Outcomes
from gpugbdt.model.model import Model
from gpugbdt.reduce import Reducer


class Task(NamedTuple):
    loss: Loss
    targets: Array
    """float64 (1 or outputs, kept rows)."""
    classes: np.ndarray | None = None


class GBDTEstimator(Explaining, Persistence):
    def _task(self, dataset: Dataset) -> Task:
        """Check the targets and choose their loss."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train a new model. If this fails, the earlier one stays whole."""
        self._check_parameters()
        backend = selection.select_backend(self.device, self.kernels, self.n_jobs, X)
        with backend.activate():
            dataset = Dataset(
                X, y, sample_weight=sample_weight, categorical_features=self.categorical_features
            )
            task = self._task(dataset)
            parameters = resolve_parameters(self.get_params(deep=False), dataset, task.loss)
            model = _train(dataset, task, parameters, backend)
        self.model_, self.parameters_, self.device_ = model, parameters, backend.name
        return self


def _train(dataset: Dataset, task: Task, parameters: dict[str, Any], backend: Backend) -> Model:
    xp, schema, loss, reducer = backend.xp, dataset.schema, task.loss, Reducer()
    rules = tree_rules(parameters, schema.n_features)
    monotone = monotone_directions(parameters["monotone_constraints"], schema)
    interactions = interaction_sets(parameters["interaction_constraints"], schema)
    targets = backend.asarray(task.targets)
    weights = None if dataset.weights is None else backend.asarray(dataset.weights)
    if parameters["base_score"] is None:
        base_scores = loss.best_constant(
            Outcomes(targets, weights, None, None, backend.loss_primitives(), reducer)
        )
    else:
        base_scores = np.full(loss.n_outputs, loss.raw_score(float(parameters["base_score"])))

    table = dataset.binned(backend, parameters["max_bin"])
    scores = xp.empty((loss.n_outputs, table.shape[0]), dtype=xp.float64, device=backend.device)
    scores[...] = backend.asarray(base_scores)[:, None]
    work = Workspace(table, rules, targets, weights, scores, reducer, monotone, interactions)
    booster = Booster(backend, work, loss, parameters["learning_rate"], parameters["gamma"])
    for _ in range(parameters["n_estimators"]):
        booster.add_round()
    return Model(schema, loss, base_scores, booster.history.forest(), task.classes)
