"""Going on from an earlier model."""

from typing import Any

import numpy as np

from gpugbdt.fitting.dataset import Input
from gpugbdt.fitting.examples import Examples
from gpugbdt.fitting.tree_rules import monotone_directions
from gpugbdt.model.model import Model
from gpugbdt.model.recoding import with_wider_schema
from gpugbdt.tables.widening import widen
from gpugbdt.workers.reducer import Reducer


def widened(model: Model, parameters: dict[str, Any], given: Input, reducer: Reducer) -> Model:
    """An earlier model, fitted with these parameters, with room for what is new in the given rows.

    That is new levels, and values in a column that was empty. Its trees predict as before.
    """
    source, _, weights, *_ = given.opened(reducer).rows
    split_features = set(np.unique(model.forest.feature).tolist())
    listed = parameters["categorical_features"]
    return with_wider_schema(model, widen(model.schema, split_features, source, listed, weights, reducer))


def check_continuation(
    parameters: dict[str, Any], examples: Examples, model: Model, earlier: dict[str, Any]
) -> None:
    """Refuse parameters that the trees of `model`, fitted with the `earlier` ones, would contradict."""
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
    if parameters["derived_features"] != earlier["derived_features"]:
        raise ValueError("warm_start cannot change derived_features: the model keeps the columns it has")
    listed, settled = parameters["categorical_features"], earlier["categorical_features"]
    if listed is not None and list(listed) != ([] if settled is None else list(settled)):
        raise ValueError("warm_start cannot change categorical_features: the model keeps the columns it has")
    now, before = (
        monotone_directions(own["monotone_constraints"], schema, range(schema.n_features))
        for own in (parameters, earlier)
    )
    if now is not None and (before is None or np.any((now != 0) & (now != before))):
        raise ValueError("warm_start cannot add monotone_constraints that the earlier trees did not obey")
