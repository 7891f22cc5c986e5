"""Going on from an earlier model."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpugbdt.features.lookups import Lookup, is_lasting, is_rank, order_of, ranks
from gpugbdt.features.table import sources_of
from gpugbdt.inputs.dataset import Input
from gpugbdt.inputs.examples import Examples
from gpugbdt.model.model import Model
from gpugbdt.model.recoding import with_wider_schema
from gpugbdt.runs.strategy import has_vector_leaves
from gpugbdt.runs.tree_rules import monotone_directions
from gpugbdt.tables.cells import describe_value
from gpugbdt.tables.evidence import Evidence, gather_evidence, row_masses
from gpugbdt.tables.schema import Schema
from gpugbdt.tables.widening import widen
from gpugbdt.workers.reducer import Reducer


def widened(model: Model, parameters: dict[str, Any], given: Input, reducer: Reducer) -> Model:
    """An earlier model, fitted with these parameters, with room for what is new in the given rows.

    That is new levels, and values in a column that was empty. Its trees predict as before.
    """
    source, _, weights, *_ = given.opened(reducer).rows
    split_features = set(np.unique(model.forest.feature).tolist()) | sources_of(model.pruned.derived)
    listed = parameters["categorical_features"]
    wider = with_wider_schema(model, widen(model.schema, split_features, source, listed, weights, reducer))

    # The latest ranks of each ordered category. The new trees need others where those lack a level.
    latest = {own.sources[0]: own for own in wider.derived if isinstance(own, Lookup) and is_rank(own)}
    gained = sorted(feature for feature, ranked in latest.items() if not is_lasting(ranked))
    masses = row_masses(weights if gained else None, reducer)[0]
    evidence = gather_evidence(wider.schema, source, gained, gained, masses, reducer)
    added = (ranks(f, _wider_order(wider.schema, latest[f], evidence[f])) for f in gained)
    return replace(wider, derived=(*wider.derived, *added))


def _wider_order(schema: Schema, earlier: Lookup, found: Evidence) -> tuple[int, ...]:
    """The one order of a category's levels that agrees with their earlier ranks and with the new rows."""
    (feature,), known = earlier.sources, order_of(earlier)
    levels = schema.levels[feature] or ()
    if order := found.order(levels, schema.kind_of(feature), known):
        return order
    new = describe_value(levels[min(set(range(len(levels))).difference(known))], schema.kind_of(feature))
    raise ValueError(
        f"warm_start cannot place new levels such as {new} in the order of {schema.name_of(feature)!r}. Pass "
        "it as an ordered category that lists the earlier levels too, in the order that they had"
    )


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
    if has_vector_leaves(parameters, loss) != model.forest.has_vector_leaves:
        raise ValueError("warm_start cannot change multi_strategy: the model keeps the leaves that it has")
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
    for column in model.pruned.derived:
        if now is not None and is_rank(column) and not is_lasting(column) and now[column.sources[0]]:
            raise ValueError(
                f"warm_start cannot keep the monotone constraint on {schema.name_of(column.sources[0])!r}: "
                "it has new levels, which the earlier trees treat as missing. Fit anew, or do without it"
            )
