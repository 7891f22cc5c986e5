"""LightGBM's models, through the dict that LightGBM itself dumps of them."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier

from gpugbdt.importing.foreign import Foreign, loss_named
from gpugbdt.importing.training_table import ASK_FOR_TABLE, TrainingTable
from gpugbdt.importing.trees import Tree
from gpugbdt.losses.base import Link
from gpugbdt.losses.custom import CustomLoss

LOSSES = {
    "regression": "squared_error",
    "regression_l1": "absolute_error",
    "quantile": "quantile",
    "huber": "identity",
    "fair": "identity",
    "mape": "identity",
    "custom": "identity",
    "poisson": "poisson",
    "gamma": "gamma",
    "tweedie": "tweedie",
    "binary": "logistic",
    "cross_entropy": "log_loss",
    "multiclass": "softmax",
    "lambdarank": "lambdarank",
    "rank_xendcg": "identity",
}

ZERO = float(np.float32(1e-35))
"""LightGBM reads a value of this size or less as 0."""

DUMPED_INFINITY = 1e300


def from_file(content: bytes, X: Any) -> Foreign:
    # Given the trees' sizes, LightGBM reads them on threads, where any fault ends the process.
    text = re.sub(r"\ntree_sizes=.*", "", content.decode().replace("\r\n", "\n"), count=1)
    if "\nend of trees" not in text or ("\nparameters:" in text and "\nend of parameters" not in text):
        raise ValueError("it is cut short")
    # It also follows children unchecked. In a tree, each leaf and each split but the root is a child once.
    for sides in re.findall(r"\nleft_child=(.+)\nright_child=(.*)", text):
        children, n_splits = sorted(map(int, " ".join(sides).split())), len(sides[0].split())
        if children != [*range(-n_splits - 1, 0), *range(1, n_splits)]:
            raise ValueError("its trees are damaged: a child is out of range or in a cycle")
    return _from_text(text, X)


def from_object(source: Any, X: Any) -> Foreign:
    """The text ends at the best round, as LightGBM's predictions do."""
    if not isinstance(source, BaseEstimator):
        return _from_text(source.model_to_string(), X)
    foreign = _from_text(source.booster_.model_to_string(), X)
    if not is_classifier(source):
        return foreign
    loss, n_outputs = foreign.loss, foreign.loss.n_outputs
    if isinstance(loss, CustomLoss):
        loss = CustomLoss(n_outputs, Link.LOGIT if n_outputs == 1 else Link.SOFTMAX)
    return foreign._replace(classes=source.classes_, loss=loss)


def _from_text(text: str, X: Any) -> Foreign:
    import lightgbm

    booster = lightgbm.Booster(model_str=text)
    model, given = booster.dump_model(), booster.params
    objective, *options = model.get("objective", "custom").split()
    if objective not in LOSSES:
        raise ValueError(f"the objective {objective!r} has no counterpart")
    if "sqrt" in options:
        raise ValueError("reg_sqrt has no counterpart")
    n_outputs, n_features = model["num_tree_per_iteration"], model["max_feature_idx"] + 1
    scale = next((float(word.partition(":")[2]) for word in options if word.startswith("sigmoid:")), 1.0)
    if model["average_output"]:
        scale /= max(1, len(model["tree_info"]) // n_outputs)
    trees = [_tree(own["tree_structure"], scale) for own in model["tree_info"]]

    is_unnamed = model["feature_names"] == [f"Column_{feature}" for feature in range(n_features)]
    names = None if is_unnamed else model["feature_names"]
    table = TrainingTable.of(X, names, n_features)
    parameter = (
        given.get("alpha", 0.9) if objective == "quantile" else given.get("tweedie_variance_power", 1.5)
    )
    parameters = {
        "learning_rate": given.get("learning_rate"),
        "max_depth": given["max_depth"] if given.get("max_depth", 0) > 0 else None,
        "max_leaf_nodes": given.get("num_leaves", 31),
        "monotone_constraints": model.get("monotone_constraints") or None,
    }
    return Foreign(
        trees,
        np.zeros(n_outputs),
        loss_named(LOSSES[objective], n_outputs, float(parameter)),
        n_features,
        (table and table.source.names) or names,
        _levels(model, given.get("categorical_feature"), table),
        classes=None,
        parameters=parameters,
        is_ranker=objective in ("lambdarank", "rank_xendcg"),
    )


def _tree(root: dict[str, Any], scale: float) -> Tree:
    nodes, rows, left_codes = [root], [], {}
    for number, node in enumerate(nodes):
        if "leaf_const" in node:
            raise ValueError("linear_tree has no counterpart")
        if "leaf_value" in node:
            rows.append((-1, -1, 0.0, False, 0.0, node.get("leaf_count", 0), node["leaf_value"]))
            continue
        if node["decision_type"] == "==":
            left_codes[number] = list(map(int, str(node["threshold"]).split("||")))
        test = (0.0, False) if number in left_codes else _numeric_test(node)
        rows.append(
            (len(nodes), node["split_feature"], *test, node["split_gain"], node["internal_count"], 0.0)
        )
        nodes += node["left_child"], node["right_child"]
    left, feature, threshold, missing_left, gain, count, value = map(np.array, zip(*rows, strict=True))
    return Tree(
        left, left + 1, feature, threshold, missing_left, gain, count, count, value * scale, left_codes
    )


def _numeric_test(node: dict[str, Any]) -> tuple[float, bool]:
    """The threshold, and whether missing values go left. A column that had none reads them as 0."""
    threshold = np.inf if node["threshold"] >= DUMPED_INFINITY else float(node["threshold"])
    if -ZERO <= threshold < ZERO:
        threshold = ZERO if threshold >= 0 else float(np.nextafter(-ZERO, -1))
    if node["missing_type"] == "Zero" and node["default_left"] != (threshold >= 0):
        raise ValueError("zero_as_missing has no counterpart")
    return threshold, node["default_left"] if node["missing_type"] == "NaN" else threshold >= 0


def _levels(model: dict[str, Any], declared: Any, table: TrainingTable | None) -> dict[int, dict[int, Any]]:
    """A frame's categories have their levels, and any other its codes. Unknown ones go right, like gaps."""
    spans = [model["feature_infos"].get(name) for name in model["feature_names"]]
    levels = {
        feature: {code: code for code in span["values"] if code >= 0}
        for feature, span in enumerate(spans)
        if span and span["values"]
    }
    if lists := model["pandas_categorical"]:
        listed = {own for own in declared if isinstance(own, int)} if isinstance(declared, list) else set()
        features = list(table.categories()) if table else _owners(lists, spans, sorted({*levels, *listed}))
        if len(features) != len(lists):
            raise ValueError(f"it was trained on {len(lists)} categorical columns, but X has {len(features)}")
        levels |= {feature: dict(enumerate(own)) for feature, own in zip(features, lists, strict=True)}
    return levels


def _owners(lists: list[list[Any]], spans: list[Any], categories: list[int]) -> list[int]:
    """LightGBM keeps the levels of a frame's categories in order, but not which columns they belong to.

    They need not be the columns that it splits as categories: it splits ordered ones as numbers.
    """

    def holds_codes(feature: int, levels: list[Any]) -> bool:
        ends = (spans[feature]["min_value"], spans[feature]["max_value"]) if spans[feature] else ()
        return all(end == int(end) and -1 <= end < len(levels) for end in ends)

    def first_fit(ordered: list[list[Any]], features: Iterable[int]) -> list[int]:
        remaining = iter(features)
        return [next((f for f in remaining if holds_codes(f, levels)), -1) for levels in ordered]

    def has_last_code(feature: int, levels: list[Any]) -> bool:
        return holds_codes(feature, levels) and (spans[feature] or {}).get("max_value") == len(levels) - 1

    def is_best_fit(feature: int, levels: list[Any]) -> bool:
        """A column of codes that was listed as a category can stand where an unlisted category should."""
        rivals = (own for own in range(len(spans)) if own not in categories and has_last_code(own, levels))
        return has_last_code(feature, levels) or (holds_codes(feature, levels) and next(rivals, None) is None)

    if len(categories) == len(lists) and all(map(is_best_fit, categories, lists)):
        return categories
    earliest = first_fit(lists, range(len(spans)))
    if -1 in earliest or earliest != first_fit(lists[::-1], reversed(range(len(spans))))[::-1]:
        raise ValueError(f"LightGBM has not kept which columns its levels belong to. {ASK_FOR_TABLE}")
    return earliest
