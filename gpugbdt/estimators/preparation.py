"""From what the user passes to a `Problem`. Whatever cannot work is refused here, before any binning."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gpugbdt.arrays import Array
from gpugbdt.boosting.booster import Plan
from gpugbdt.boosting.memory import bytes_needed
from gpugbdt.boosting.monitor import about
from gpugbdt.boosting.training import Problem, Rows, by_output
from gpugbdt.data.bins import BinnedTable
from gpugbdt.data.dataset import Dataset, Examples, SingleUse
from gpugbdt.data.schema import Schema
from gpugbdt.data.vectors import as_offsets, require
from gpugbdt.estimators.defaults import resolve_parameters
from gpugbdt.estimators.tree_rules import interaction_sets, monotone_directions, tree_rules
from gpugbdt.loss_formulas import MAX_LOG_MEAN
from gpugbdt.losses.base import Link, Loss
from gpugbdt.losses.outcomes import Outcomes
from gpugbdt.metrics.base import Metric
from gpugbdt.metrics.registry import as_list, choose_metrics
from gpugbdt.model.model import Model

MIN_RETURNED_ROWS = 2**22
"""From here, the temporaries that a device's pool has cached are worth a trip to its driver."""


class Task(ABC):
    """What sets regression, classification and ranking apart. One serves one fit."""

    loss: Loss
    classes: np.ndarray | None = None
    has_queries = False

    @abstractmethod
    def study(self, examples: Examples, earlier: Model | None) -> Array:
        """Choose the loss and any classes for the training rows, and return their `targets`."""

    @abstractmethod
    def targets(self, examples: Examples) -> Array:
        """Checked, as float64 (all given rows, 1 or outputs)."""

    @abstractmethod
    def known_metrics(self) -> list[Metric]: ...

    @property
    def default_metric(self) -> str:
        return self.loss.metric

    def rows(self, examples: Examples, targets: Array) -> Rows:
        """This uses up the examples' vectors."""
        backend, reducer, offsets, query_ids = examples.backend, examples.reducer, None, None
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
        examples.forget_vectors()
        numbers = backend.asarray(examples.numbering.numbers()) if reducer.is_distributed else None
        outcomes = Outcomes(targets, weights, offsets, query_ids, backend.loss_primitives(), reducer, numbers)
        return Rows(examples.table, outcomes, examples.binned_like)


def as_dataset(X: Any, y: Any, **vectors: Any) -> Dataset:
    if not isinstance(X, Dataset):
        return SingleUse(X, y, **vectors)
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
        return [entry if isinstance(entry, Dataset) else SingleUse(*entry) for entry in sets]
    raise ValueError("eval_set must be a list of (X, y) pairs or of Datasets, such as [(X_valid, y_valid)]")


@dataclass(frozen=True, eq=False)
class Reading:
    """The training rows and the eval sets, checked and on the backend, but not yet binned."""

    examples: Examples
    rows: Rows
    eval_sets: dict[str, Rows]

    def binned(self, max_bin: int) -> BinnedTable:
        is_large = self.rows.outcomes.n_rows >= MIN_RETURNED_ROWS
        if is_large:
            self.examples.backend.return_memory()
        table = self.examples.binned(max_bin, self.rows.outcomes.weights)
        if is_large:
            self.examples.backend.return_memory()
        return table


def read(
    task: Task,
    given: dict[str, Any],
    examples: Examples,
    eval_sets: list[Dataset],
    earlier: Model | None,
    n_models: int = 1,
) -> Reading:
    if given["validation_fraction"] is not None and given["early_stopping_rounds"] is None:
        raise ValueError(
            "validation_fraction holds rows out for early stopping: set early_stopping_rounds too"
        )
    backend, reducer, others = examples.backend, examples.reducer, []
    for number, eval_set in enumerate(eval_sets):
        with about(f"eval_set[{number}]"):
            others.append(Examples(eval_set, backend, examples.schema, reducer=reducer))
            if (others[-1].offset is None) != (examples.offset is None):
                raise ValueError(
                    "it must be a Dataset with an offset exactly when the training rows have one"
                )

    # Once before the targets go to the device, and again when they have told the number of outputs.
    needed = partial(bytes_needed, examples, others, max_bin=given["max_bin"], n_models=n_models)
    backend.require_memory(needed(1) + 8 * examples.n_rows)
    rows = task.rows(examples, task.study(examples, earlier))
    backend.require_memory(needed(task.loss.n_outputs))

    watched = {}
    for number, other in enumerate(others):
        with about(f"eval_set[{number}]"):
            watched[f"validation_{number}"] = task.rows(other, task.targets(other))
    return Reading(examples, rows, watched)


def prepare(
    task: Task,
    given: dict[str, Any],
    reading: Reading,
    earlier: Model | None,
    earlier_parameters: dict[str, Any],
    fold: Outcomes | None = None,
) -> tuple[Problem, dict[str, Any]]:
    """The problem, and the parameters with their defaults resolved: from a fold's training rows, if given."""
    rows, watched, loss = reading.rows, reading.eval_sets, task.loss
    schema, backend = reading.examples.schema, reading.examples.backend
    parameters = resolve_parameters(
        given,
        fold or rows.outcomes,
        loss,
        has_eval_set=bool(watched or fold),
        n_features=schema.n_features,
        earlier_rounds=earlier.forest.n_rounds if earlier else 0,
        earlier_rate=earlier_parameters.get("learning_rate"),
    )
    if earlier:
        _check_continuation(earlier, loss, rows.outcomes, parameters["n_estimators"])
        _check_settled(parameters, earlier_parameters, schema)

    monotone = monotone_directions(parameters["monotone_constraints"], schema)
    if monotone is not None and loss.link is Link.SOFTMAX:
        raise ValueError("monotone_constraints needs two classes: with more, not every probability can rise")
    interactions = interaction_sets(parameters["interaction_constraints"], schema)
    rules = tree_rules(parameters, schema.n_features)
    plan = Plan(rules, monotone, interactions, float(parameters["learning_rate"]), float(parameters["gamma"]))
    metrics = choose_metrics(as_list(given["eval_metric"]) or [task.default_metric], task.known_metrics())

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
        and not (watched or fold)
        and not parameters["validation_fraction"],
        patience=parameters["early_stopping_rounds"],
        base_scores=None
        if base_score is None
        else np.full(loss.n_outputs, loss.raw_score(float(base_score))),
        earlier=earlier,
    )
    return problem, parameters


def _check_continuation(earlier: Model, loss: Loss, outcomes: Outcomes, n_rounds: int) -> None:
    if loss != earlier.loss:
        raise ValueError(f"warm_start cannot go on from a model of {earlier.loss} with {loss}")
    if earlier.needs_offset != (outcomes.offsets is not None):
        raise ValueError("warm_start needs an offset exactly when the earlier fit had one")
    if n_rounds < earlier.forest.n_rounds:
        raise ValueError(
            f"With warm_start, n_estimators counts the {earlier.forest.n_rounds} rounds that the model has, "
            f"so it cannot be {n_rounds}"
        )


def _check_settled(parameters: dict[str, Any], earlier: dict[str, Any], schema: Schema) -> None:
    """Refuse what the trees that a model already has would make void."""
    if parameters["base_score"] not in (None, earlier["base_score"]):
        raise ValueError("warm_start cannot change base_score: the model keeps the start that it has")
    listed, settled = parameters["categorical_features"], earlier["categorical_features"]
    if listed is not None and list(listed) != ([] if settled is None else list(settled)):
        raise ValueError("warm_start cannot change categorical_features: the model keeps the columns it has")
    now, before = (monotone_directions(own["monotone_constraints"], schema) for own in (parameters, earlier))
    if now is not None and (before is None or np.any((now != 0) & (now != before))):
        raise ValueError("warm_start cannot add monotone_constraints that the earlier trees did not obey")
