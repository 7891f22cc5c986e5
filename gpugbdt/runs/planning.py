"""The step of a fit from parameters to a plan. What cannot work is refused here, before binning."""

from functools import reduce
from typing import Any

import numpy as np

from gpugbdt.boosting.plan import Plan
from gpugbdt.features.lookups import is_rank
from gpugbdt.inputs.examples import Examples
from gpugbdt.inputs.tasks import Task
from gpugbdt.losses.base import Link
from gpugbdt.runs.deriving import Recipe
from gpugbdt.runs.strategy import TREE_PER_OUTPUT, has_vector_leaves
from gpugbdt.runs.tree_rules import interaction_sets, monotone_directions, tree_rules


def make_plan(
    parameters: dict[str, Any], task: Task, examples: Examples, recipe: Recipe, has_eval_set: bool
) -> Plan:
    """`parameters` leaves nothing to the data. A derived column obeys the constraints of its sources."""
    loss, schema, base_score = examples.goal.loss, examples.schema, parameters["base_score"]
    monotone = monotone_directions(parameters["monotone_constraints"], schema, recipe.hidden)
    if monotone is not None:
        if loss.link is Link.SOFTMAX:
            raise ValueError(
                "monotone_constraints needs two classes: with more, not every probability can rise"
            )
        if has_vector_leaves(parameters, loss):
            raise ValueError(
                f"monotone_constraints needs multi_strategy={TREE_PER_OUTPUT!r}: one tree's bounds cannot "
                "hold for every output"
            )
        monotone = np.array([*monotone, *(monotone[own.sources[0]] * is_rank(own) for own in recipe.columns)])
    sets = interaction_sets(parameters["interaction_constraints"], schema)
    if sets is not None:
        sets = np.array([*sets, *(reduce(np.bitwise_and, sets[list(own.sources)]) for own in recipe.columns)])
    has_other_rows = has_eval_set or parameters["validation_fraction"]
    return Plan(
        loss=loss,
        base_scores=None
        if base_score is None
        else np.full(loss.n_outputs, loss.raw_score(float(base_score))),
        n_rounds=parameters["n_estimators"],
        learning_rate=float(parameters["learning_rate"]),
        rules=tree_rules(parameters, schema.n_features + len(recipe.columns)),
        gamma=float(parameters["gamma"]),
        monotone=monotone,
        interaction_sets=sets,
        metrics=task.metrics(examples.goal),
        watches_training=parameters["eval_metric"] is not None and not has_other_rows,
        patience=parameters["early_stopping_rounds"],
        has_vector_leaves=has_vector_leaves(parameters, loss),
    )
