"""From what the user passes to a `Problem`. Whatever cannot work is refused here, before any binning."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from gpugbdt.arrays import Array
from gpugbdt.backends.interface import Backend
from gpugbdt.boosting.booster import Plan
from gpugbdt.boosting.monitor import about
from gpugbdt.boosting.training import Problem, Rows, by_output
from gpugbdt.data.dataset import Dataset, Examples
from gpugbdt.data.vectors import as_offsets, require
from gpugbdt.estimators.defaults import resolve_parameters
from gpugbdt.estimators.tree_rules import interaction_sets, monotone_directions, tree_rules
from gpugbdt.loss_formulas import MAX_LOG_MEAN
from gpugbdt.losses.base import Link, Loss
from gpugbdt.losses.outcomes import Outcomes
from gpugbdt.metrics.base import Metric
from gpugbdt.metrics.registry import as_list, choose_metrics
from gpugbdt.model.model import Model
from gpugbdt.reduce import Reducer


class Task(ABC):
    """What sets regression, classification and ranking apart. One serves one fit."""

    loss: Loss
    classes: np.ndarray | None = None
    has_queries = False

    @abstractmethod
    def study(self, examples: Examples, earlier: Model | None, reducer: Reducer) -> Array:
        """Choose the loss and any classes for the training rows, and return their `targets`."""

    @abstractmethod
    def targets(self, examples: Examples) -> Array:
        """Checked, as float64 (all given rows, 1 or outputs)."""

    @abstractmethod
    def known_metrics(self) -> list[Metric]: ...

    @property
    def default_metric(self) -> str:
        return self.loss.metric

    def rows(self, examples: Examples, targets: Array, reducer: Reducer) -> Rows:
        backend, offsets, query_ids = examples.backend, None, None
        if (examples.query_ids is not None) != self.has_queries:
            needed = "Ranking needs qid, the query of each row"
            raise ValueError(needed if self.has_queries else "qid is for GBDTRanker only")
        if self.has_queries:
            query_ids = backend.asarray(examples.kept(examples.query_ids))
        if examples.offset is not None:
            offsets = as_offsets(examples.offset, examples.n_rows, self.loss.n_outputs)
            if self.loss.link is Link.SOFTMAX and offsets.shape[1] == 1:
                raise ValueError("offset needs a column for each class: the same one for all changes nothing")
            if self.loss.link is Link.LOG:
                requirement = f"the logarithm of the exposure, within ±{MAX_LOG_MEAN:g}"
                require(abs(offsets) <= MAX_LOG_MEAN, offsets, "offset", requirement)
            offsets = by_output(examples.kept(offsets), backend)
        targets, weights = by_output(examples.kept(targets), backend), examples.kept(examples.weights)
        if weights is not None:
            weights = by_output(weights[:, None], backend)[0, :]
        return Rows(
            examples.table, Outcomes(targets, weights, offsets, query_ids, backend.loss_primitives(), reducer)
        )


def as_dataset(X: Any, y: Any, **vectors: Any) -> Dataset:
    if not isinstance(X, Dataset):
        return Dataset(X, y, **vectors)
    for name, values in {"y": y, **vectors}.items():
        if values is not None:
            raise ValueError(f"X is a Dataset, so {name} belongs inside it")
    return X


def as_eval_sets(eval_set: Any) -> list[Dataset]:
    if eval_set is None:
        return []
    sets = [eval_set] if isinstance(eval_set, Dataset) else eval_set
    if isinstance(sets, list | tuple) and all(
        isinstance(entry, Dataset) or (isinstance(entry, tuple | list) and len(entry) == 2) for entry in sets
    ):
        return [entry if isinstance(entry, Dataset) else Dataset(*entry) for entry in sets]
    raise ValueError("eval_set must be a list of (X, y) pairs or of Datasets, such as [(X_valid, y_valid)]")


def prepare(
    task: Task,
    given: dict[str, Any],
    dataset: Dataset,
    eval_sets: list[Dataset],
    earlier: Model | None,
    earlier_rate: float | None,
    backend: Backend,
    reducer: Reducer,
) -> tuple[Problem, Examples, dict[str, Any]]:
    """The problem, its training rows ready to be binned, and the parameters with their defaults resolved."""
    if given["validation_fraction"] is not None and given["early_stopping_rounds"] is None:
        raise ValueError(
            "validation_fraction holds rows out for early stopping: set early_stopping_rounds too"
        )
    examples = Examples(dataset, backend, earlier.schema if earlier else None, given["categorical_features"])
    rows, schema = task.rows(examples, task.study(examples, earlier, reducer), reducer), examples.schema
    loss = task.loss
    parameters = resolve_parameters(
        given,
        rows.outcomes,
        loss,
        has_eval_set=bool(eval_sets),
        n_features=schema.n_features,
        earlier_rounds=earlier.forest.n_rounds if earlier else 0,
        earlier_rate=earlier_rate,
    )
    if earlier:
        _check_continuation(earlier, loss, dataset, parameters["n_estimators"])

    monotone = monotone_directions(parameters["monotone_constraints"], schema)
    if monotone is not None and loss.link is Link.SOFTMAX:
        raise ValueError("monotone_constraints needs two classes: with more, not every probability can rise")
    interactions = interaction_sets(parameters["interaction_constraints"], schema)
    rules = tree_rules(parameters, schema.n_features)
    plan = Plan(rules, monotone, interactions, float(parameters["learning_rate"]), float(parameters["gamma"]))
    metrics = choose_metrics(as_list(given["eval_metric"]) or [task.default_metric], task.known_metrics())

    watched = {}
    for number, eval_set in enumerate(eval_sets):
        with about(f"eval_set[{number}]"):
            if (eval_set.offset is None) != (dataset.offset is None):
                raise ValueError(
                    "it must be a Dataset with an offset exactly when the training rows have one"
                )
            eval_examples = Examples(eval_set, backend, schema)
            watched[f"validation_{number}"] = task.rows(eval_examples, task.targets(eval_examples), reducer)

    base_score = parameters["base_score"]
    problem = Problem(
        backend,
        schema,
        loss,
        task.classes,
        rows,
        watched,
        plan,
        metrics,
        watches_training=given["eval_metric"] is not None
        and not watched
        and not parameters["validation_fraction"],
        patience=parameters["early_stopping_rounds"],
        base_scores=None
        if base_score is None
        else np.full(loss.n_outputs, loss.raw_score(float(base_score))),
        earlier=earlier,
    )
    return problem, examples, parameters


def _check_continuation(earlier: Model, loss: Loss, dataset: Dataset, n_rounds: int) -> None:
    if loss != earlier.loss:
        raise ValueError(f"warm_start cannot go on from a model of {earlier.loss} with {loss}")
    if earlier.needs_offset != (dataset.offset is not None):
        raise ValueError("warm_start needs an offset exactly when the earlier fit had one")
    if n_rounds < earlier.forest.n_rounds:
        raise ValueError(
            f"With warm_start, n_estimators counts the {earlier.forest.n_rounds} rounds that the model has, "
            f"so it cannot be {n_rounds}"
        )
