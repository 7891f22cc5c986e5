"""An ONNX graph in float64: one `TreeEnsemble`, and then the link."""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from gpugbdt.estimators.explaining import Explaining, model_of
from gpugbdt.export.columns import exported_codes, warn_of_recoded_numbers
from gpugbdt.export.trees import exported_trees
from gpugbdt.extras import from_extra
from gpugbdt.features.derived import Derived
from gpugbdt.features.lookups import Lookup
from gpugbdt.losses.base import Link
from gpugbdt.model.absorbing import absorbed_lookups, appended_columns
from gpugbdt.model.inspection import column_names
from gpugbdt.model.model import Model
from gpugbdt.model.saving_derived import describe_derived
from gpugbdt.tables.cells import NUMBER
from gpugbdt.tables.schema import Schema

OPSETS = {"": 21, "ai.onnx.ml": 5}
IR_VERSION = 10
BRANCH_LEQ, BRANCH_MEMBER = 0, 6

LOOKUP_STEPS = [
    ("Gather", "cells sources", "codes", {"axis": 1}),
    ("Greater", "codes gap", "is_above_gap", {}),
    ("Less", "codes code_ends", "is_below_end", {}),
    ("And", "is_above_gap is_below_end", "is_listed", {}),
    ("Where", "is_listed codes gap", "listed_codes", {}),
    ("Add", "listed_codes first_numbers", "number_places", {}),
    ("Cast", "number_places", "number_indices", {"to": 7}),  # int64
    ("Gather", "numbers number_indices", "looked_up", {}),
    ("Concat", "cells looked_up", "columns", {"axis": 1}),
]
"""They append single categories' lookups, whose splits would be far larger as sets of many levels."""

OFFSET_STEPS = [
    ("Gather", "X offset_feature", "offset_cells", {"axis": 1}),
    ("Mul", "offset_cells offset_shares", "offset", {}),
]
"""They take the offset from its column of X, for the outputs that it moves."""


def to_onnx(model: Explaining) -> Any:
    """An `onnx.ModelProto` whose input `X` is float64 (rows, columns), as `encode` gives it.

    A model that was fitted with `offset=` has a second input, `offset`, which is float64 (rows, outputs).
    Its outputs are `prediction`, or a classifier's `label` and `probabilities`, and then `raw`. The 'normal'
    and 'aft' losses also have `spread`, after `prediction`.
    """
    with from_extra("export"):
        from onnx import helper, numpy_helper

    fitted = model_of(model)
    given, lookups = appended_columns(fitted), list(absorbed_lookups(fitted).values())
    fitted, n_inputs = fitted.reading((*given, *lookups)), fitted.schema.n_features + len(given)
    warn_of_recoded_numbers(fitted.schema)
    last_steps, constants, outputs = _link(fitted)
    ensemble = {
        name: numpy_helper.from_array(value, name) if isinstance(value, np.ndarray) else value
        for name, value in _ensemble(fitted).items()
    }
    is_categorical = np.pad(fitted.schema.level_counts > 0, (0, len(given)))
    steps: list[Any] = []
    if is_categorical.any():
        # A fraction is an unseen level, but ONNX Runtime would truncate it to a code.
        constants |= {"is_categorical": is_categorical, "missing": np.array(np.nan)}
        steps = [
            ("Floor", "X", "whole", {}),
            ("Greater", "X whole", "is_fraction", {}),
            ("And", "is_fraction is_categorical", "is_unseen", {}),
            ("Where", "is_unseen missing X", "cells", {}),
        ]
    if lookups:
        constants |= _lookup_constants(fitted.schema, lookups)
        steps += LOOKUP_STEPS
    inputs, scores = [("X", np.float64, n_inputs)], "raw"
    if fitted.needs_offset:
        scores, last_steps = "before_offset", [("Add", "before_offset offset", "raw", {}), *last_steps]
    if fitted.schema.offset_feature is not None:
        constants |= {
            "offset_feature": np.array([fitted.schema.offset_feature], np.int64),
            "offset_shares": fitted.loss.offsets_by_output(np.ones((1, 1))),
        }
        last_steps = [*OFFSET_STEPS, *last_steps]
    elif fitted.needs_offset:
        inputs.append(("offset", np.float64, fitted.forest.n_outputs))
    steps += [
        ("TreeEnsemble", steps[-1][2] if steps else "X", scores, {"domain": "ai.onnx.ml", **ensemble}),
        *last_steps,
    ]

    def declare(name: str, dtype: Any, *shape: int) -> Any:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return helper.make_tensor_value_info(name, kind, ["rows", *shape])

    graph = helper.make_graph(
        [
            helper.make_node(kind, reads.split(), writes.split(), **rest)
            for kind, reads, writes, rest in steps
        ],
        "gpugbdt",
        [declare(*given) for given in inputs],
        [declare(*output) for output in (*outputs, ("raw", np.float64, fitted.forest.n_outputs))],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    opsets = [helper.make_opsetid(*opset) for opset in OPSETS.items()]
    proto = helper.make_model(graph, producer_name="gpugbdt", opset_imports=opsets, ir_version=IR_VERSION)
    helper.set_model_props(
        proto, {"features": json.dumps(_describe_features(fitted, given), default=np.ndarray.tolist)}
    )
    return proto


def _lookup_constants(schema: Schema, lookups: list[Lookup]) -> dict[str, np.ndarray]:
    """Each lookup's numbers by exported code, after that of a gap, which every other code has too."""
    tables = []
    for lookup in lookups:
        codes = exported_codes(schema.levels[lookup.sources[0]] or ())
        tables.append(np.full(codes.max() + 2, lookup.numbers[0], np.float64))
        tables[-1][codes + 1] = lookup.numbers[1:]
    sizes = np.array(list(map(len, tables)), np.float64)
    return {
        "sources": np.array([lookup.sources[0] for lookup in lookups], np.int64),
        "gap": np.array(-1.0),
        "code_ends": sizes - 1,
        "first_numbers": np.cumsum(sizes) - sizes + 1,
        "numbers": np.concatenate(tables),
    }


def _describe_features(model: Model, given: list[Derived]) -> list[dict[str, Any]]:
    """What a program in another language needs to build the input."""
    schema, names = model.schema, column_names(model)
    own = [
        {"name": schema.name_of(feature), "kind": schema.kind_of(feature)}
        | ({"origin": str(origin)} if (origin := schema.origin_of(feature)) else {})
        | ({} if levels is None else {"levels": levels, "codes": exported_codes(levels).tolist()})
        for feature, levels in enumerate(schema.levels)
    ]
    derived = zip(names[schema.n_features :], describe_derived(given), strict=False)
    return own + [{"name": name, "kind": NUMBER, "derived": description} for name, description in derived]


def _link(model: Model) -> tuple[list[Any], dict[str, np.ndarray], list[Any]]:
    """The steps after `raw` as (operator, inputs, outputs, attributes), their constants, and the outputs."""
    link, n_outputs = model.loss.link, model.forest.n_outputs
    steps: list[Any]
    outputs: list[Any]
    constants = {}
    if model.classes is None:
        if link is Link.FIRST:
            steps = [
                ("Split", "raw", "prediction log_spread", {"axis": 1, "num_outputs": 2}),
                ("Exp", "log_spread", "spread", {}),
            ]
            return steps, {}, [("prediction", np.float64, 1), ("spread", np.float64, 1)]
        if link is Link.LOGIT:
            steps = [
                ("Neg", "raw", "against", {}),
                ("Exp", "against", "odds", {}),
                ("Add", "odds one", "whole_odds", {}),
                ("Reciprocal", "whole_odds", "prediction", {}),
            ]
            constants["one"] = np.array(1.0)
        elif link is Link.SORT:
            steps = [("TopK", "raw count", "prediction places", {"largest": 0})]
            constants["count"] = np.array([n_outputs], np.int64)
        else:
            steps = [({Link.IDENTITY: "Identity", Link.LOG: "Exp"}[link], "raw", "prediction", {})]
        return steps, constants, [("prediction", np.float64, n_outputs)]

    if model.loss.has_several_labels:
        steps = [
            ("Sigmoid", "raw", "probabilities", {}),
            ("Greater", "raw zero", "is_likely", {}),
            ("Cast", "is_likely", "likeliest", {"to": 7}),  # int64
            ("Gather", "classes likeliest", "label", {}),
        ]
        outputs = [("label", model.classes.dtype, n_outputs), ("probabilities", np.float64, n_outputs)]
        return steps, {"zero": np.array(0.0), "classes": model.classes}, outputs

    if link is Link.SOFTMAX:
        steps = [("Identity", "raw", "logits", {})]
    else:
        # The first of two classes has a logit of 0.
        steps = [("Mul", "raw slopes", "logits", {})]
        constants["slopes"] = np.array([0.0, 2.0 if link is Link.HALF_LOGIT else 1.0])
    steps += [
        ("Softmax", "logits", "probabilities", {}),
        ("ArgMax", "logits", "likeliest", {"axis": 1, "keepdims": 0}),
        ("Gather", "classes likeliest", "label", {}),
    ]
    classes = model.classes
    constants["classes"] = classes if classes.dtype.kind in "biuf" else classes.astype(str).astype(object)
    outputs = [("label", constants["classes"].dtype), ("probabilities", np.float64, len(classes))]
    return steps, constants, outputs


def _ensemble(model: Model) -> dict[str, Any]:
    """The attributes of `TreeEnsemble`. It numbers splits and leaves apart, and a root must be a split."""
    parts: dict[str, list[np.ndarray]] = {}
    members: list[float] = []
    n_splits = n_leaves = 0
    for tree in exported_trees(model.with_scalar_leaves(), with_base=True):
        if len(tree.left) == 1:
            left, value = np.array([1, -1, -1]), tree.value.repeat(3)
            tree = replace(tree, left=left, value=value, feature=np.zeros(1, int), threshold=np.zeros(1))
        is_leaf = tree.left < 0
        splits = np.flatnonzero(~is_leaf)
        numbers = np.where(is_leaf, n_leaves + np.cumsum(is_leaf), n_splits + np.cumsum(~is_leaf)) - 1
        is_listed, missing_left = np.isin(splits, list(tree.listed)), tree.missing_left[splits]
        is_swapped = is_listed & missing_left
        if_true, if_false = tree.left[splits] + is_swapped, tree.left[splits] + ~is_swapped
        for codes in tree.listed.values():
            members += [*codes, np.nan]
        arrays = {
            "tree_roots": numbers[:1],
            "nodes_featureids": tree.feature[splits],
            "nodes_modes": np.where(is_listed, BRANCH_MEMBER, BRANCH_LEQ).astype(np.uint8),
            "nodes_splits": np.where(is_listed, 0.0, tree.threshold[splits]),
            "nodes_missing_value_tracks_true": missing_left & ~is_listed,
            "nodes_truenodeids": numbers[if_true],
            "nodes_trueleafs": is_leaf[if_true],
            "nodes_falsenodeids": numbers[if_false],
            "nodes_falseleafs": is_leaf[if_false],
            "leaf_targetids": np.full(is_leaf.sum(), tree.output),
            "leaf_weights": tree.value[is_leaf],
        }
        for name, array in arrays.items():
            parts.setdefault(name, []).append(array)
        n_splits, n_leaves = n_splits + len(splits), n_leaves + int(is_leaf.sum())

    attributes: dict[str, Any] = {"n_targets": model.forest.n_outputs}
    for name, pieces in parts.items():
        joined, is_tensor = np.concatenate(pieces), name in ("nodes_modes", "nodes_splits", "leaf_weights")
        attributes[name] = joined if is_tensor else joined.astype(np.int64).tolist()
    return attributes | ({"membership_values": np.array(members, np.float64)} if members else {})
