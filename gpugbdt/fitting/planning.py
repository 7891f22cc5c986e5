"""The second step of a fit: from parameters to a plan. What cannot work is refused here, before binning."""

from typing import Any

import numpy as np

from gpugbdt.boosting.plan import Plan
from gpugbdt.fitting.examples import Examples
from gpugbdt.fitting.tasks import Task
from gpugbdt.fitting.tree_rules import interaction_sets, monotone_directions, tree_rules
from gpugbdt.losses.base import Link
from gpugbdt.model.model import Model


def make_plan(parameters: dict[str, Any], task: Task, examples: Examples, has_eval_set: bool) -> Plan:
    """`parameters` leaves nothing to the data."""
    loss, schema, base_score = examples.goal.loss, examples.schema, parameters["base_score"]
    monotone = monotone_directions(parameters["monotone_constraints"], schema)
    if monotone is not None and loss.link is Link.SOFTMAX:
        raise ValueError("monotone_constraints needs two classes: with more, not every probability can rise")
    has_other_rows = has_eval_set or parameters["validation_fraction"]
    return Plan(
        loss=loss,
        base_scores=None
        if base_score is None
        else np.full(loss.n_outputs, loss.raw_score(float(base_score))),
        n_rounds=parameters["n_estimators"],
        learning_rate=float(parameters["learning_rate"]),
        rules=tree_rules(parameters, schema.n_features),
        gamma=float(parameters["gamma"]),
        monotone=monotone,
        interaction_sets=interaction_sets(parameters["interaction_constraints"], schema),
        metrics=task.metrics(loss),
        watches_training=parameters["eval_metric"] is not None and not has_other_rows,
        patience=parameters["early_stopping_rounds"],
    )


def check_continuation(
    parameters: dict[str, Any], examples: Examples, model: Model, earlier: dict[str, Any]
) -> None:
    """Refuse a warm start that `model`, which was fitted with the `earlier` parameters, would make void."""
    loss, n_rounds, schema = examples.goal.loss, parameters["n_estimators"], model.schema
    if loss != model.loss:
        raise ValueError(f"warm_start cannot go on from a model of {model.loss} with {loss}")
    if model.needs_offset != (examples.outcomes.offsets is not None):
        raise ValueError("warm_start needs an offset exactly when the earlier fit had one")
    if n_rounds < model.forest.n_rounds:
        raise ValueError(
            f"With warm_start, n_estimators counts the {model.forest.n_rounds} rounds that the model has, "
            f"so it cannot be {n_rounds}"
        )
    if parameters["base_score"] not in (None, earlier["base_score"]):
        raise ValueError("warm_start cannot change base_score: the model keeps the start that it has")
    listed, settled = parameters["categorical_features"], earlier["categorical_features"]
    if listed is not None and list(listed) != ([] if settled is None else list(settled)):
        raise ValueError("warm_start cannot change categorical_features: the model keeps the columns it has")
    now, before = (monotone_directions(own["monotone_constraints"], schema) for own in (parameters, earlier))
    if now is not None and (before is None or np.any((now != 0) & (now != before))):
        raise ValueError("warm_start cannot add monotone_constraints that the earlier trees did not obey")
