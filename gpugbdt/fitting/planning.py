"""The second step of a fit: from parameters to a plan. What cannot work is refused here, before binning."""

from typing import Any

import numpy as np

from gpugbdt.boosting.plan import Plan
from gpugbdt.fitting.examples import Examples
from gpugbdt.fitting.tasks import Task
from gpugbdt.fitting.tree_rules import interaction_sets, monotone_directions, tree_rules
from gpugbdt.losses.base import Link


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
