"""XGBoost's models, through the JSON document that XGBoost itself writes of them."""

import json
from itertools import chain, pairwise
from typing import Any

import numpy as np

from gpugbdt.importing.foreign import Foreign, loss_named
from gpugbdt.importing.training_table import ASK_FOR_TABLE, TrainingTable
from gpugbdt.importing.trees import Tree, last_rounding_to, nodes_by_depth
from gpugbdt.losses.base import Loss
from gpugbdt.losses.custom import CustomLoss

LOSSES = {
    "reg:squarederror": "squared_error",
    "reg:linear": "squared_error",
    "reg:absoluteerror": "absolute_error",
    "reg:quantileerror": "quantile",
    "reg:pseudohubererror": "identity",
    "reg:squaredlogerror": "identity",
    "count:poisson": "poisson",
    "reg:gamma": "gamma",
    "reg:tweedie": "tweedie",
    "survival:cox": "log",
    "survival:aft": "log",
    "reg:logistic": "log_loss",
    "binary:logistic": "logistic",
    "binary:logitraw": "logistic",
    "multi:softprob": "softmax",
    "multi:softmax": "softmax",
    "rank:ndcg": "lambdarank",
    "rank:pairwise": "identity",
    "rank:map": "identity",
}

DEFAULTS = {"learning_rate": 0.3, "max_depth": 6, "max_leaf_nodes": None, "monotone_constraints": None}
"""XGBoost's, in our words."""


def from_file(content: bytes, X: Any) -> Foreign:
    import xgboost

    booster = xgboost.Booster(model_file=bytearray(content))
    saved = booster.attr("scikit_learn")
    return as_estimator_saved(_from_booster(booster, X, saved is not None), json.loads(saved or "{}"))


def as_estimator_saved(foreign: Foreign, saved: dict[str, Any]) -> Foreign:
    """`saved` is what an estimator adds to its file. Old releases encoded the labels, and kept them there."""
    classes = np.array(saved["classes_"]) if saved.get("classes_") else None
    return foreign.of_kind(saved.get("_estimator_type"))._replace(classes=classes)


def from_object(source: Any, X: Any) -> Foreign:
    if not hasattr(source, "get_booster"):
        return _from_booster(source, X, stops_at_best=False)
    if source.missing is not None and not np.isnan(source.missing):
        raise ValueError(
            f"it has missing={source.missing!r}, and only NaN is missing here. "
            "Import source.get_booster(), and replace that value with NaN in what you predict"
        )
    foreign = _from_booster(source.get_booster(), X, stops_at_best=True)
    # An estimator that has loaded a file has the only copy of its settings.
    parameters = DEFAULTS | foreign.parameters | _in_our_words(source.get_params(), foreign.n_features)
    loss = CustomLoss(foreign.loss.n_outputs, foreign.loss.link) if callable(source.objective) else None
    return foreign._replace(parameters=parameters, loss=loss or foreign.loss)


def _from_booster(booster: Any, X: Any, stops_at_best: bool) -> Foreign:
    """An estimator predicts with the rounds up to the best one, and a `Booster` with all."""
    learner = json.loads(booster.save_raw("json"))["learner"]
    kind, sizes = learner["gradient_booster"], learner["learner_model_param"]
    if kind["name"] == "gblinear":
        raise ValueError("booster='gblinear' has no trees")
    model, n_features = kind.get("gbtree", kind)["model"], int(sizes["num_feature"])
    n_outputs = max(int(sizes["num_class"]), int(sizes.get("num_target", 1)))
    loss = _loss(learner["objective"], n_outputs)

    n_trees = len(model["trees"])
    if n_trees and stops_at_best and (best := booster.attr("best_iteration")):
        n_trees = n_trees // booster.num_boosted_rounds() * (int(best) + 1)
    weights = kind.get("weight_drop") or [1.0] * n_trees
    trees = [_tree(own, weight) for own, weight in zip(model["trees"][:n_trees], weights, strict=False)]
    for tree in trees:
        nodes_by_depth(tree, n_features)  # XGBoost is about to walk them, and does not check them.

    names = learner.get("feature_names") or None
    table = TrainingTable.of(X, names, n_features)
    categories = {f for f, own in enumerate(learner.get("feature_types", ())) if own == "c"}
    categories |= {int(tree.feature[node]) for tree in trees for node in tree.left_codes}
    return Foreign(
        in_rounds(trees, model["tree_info"]),
        _base_scores(booster, n_features) if trees else np.zeros(n_outputs),
        loss,
        n_features,
        (table and table.source.names) or names,
        _levels(sorted(categories), model.get("cats", {}).get("enc"), table, names),
        classes=None,
        parameters=_booster_parameters(booster, n_features),
        is_ranker=learner["objective"]["name"].startswith("rank:"),
        refuses_sparse=True,
    )


def _booster_parameters(booster: Any, n_features: int) -> dict[str, Any]:
    """A booster from a file reports the defaults, whatever it was trained with, so those say nothing."""
    kind = json.loads(booster.save_config())["learner"]["gradient_booster"]
    parameters = DEFAULTS | _in_our_words(kind.get("gbtree", kind).get("tree_train_param", {}), n_features)
    return {} if parameters == DEFAULTS else parameters


def _in_our_words(settings: dict[str, Any], n_features: int) -> dict[str, Any]:
    """Those that are set, among an estimator's parameters or a booster's, which are text."""
    parameters: dict[str, Any] = {}
    if rate := settings.get("learning_rate"):
        parameters["learning_rate"] = float(f"{float(rate):.7g}") if isinstance(rate, str) else rate
    for theirs, ours in (("max_depth", "max_depth"), ("max_leaves", "max_leaf_nodes")):
        if settings.get(theirs) is not None:
            parameters[ours] = int(settings[theirs]) or None
    directions = settings.get("monotone_constraints")
    if isinstance(directions, str):
        directions = [int(word) for word in directions.strip("()[] ").split(",") if word.strip()]
    if isinstance(directions, dict):
        parameters["monotone_constraints"] = directions
    elif directions is not None and any(directions):
        parameters["monotone_constraints"] = [*directions, *[0] * (n_features - len(directions))]
    return parameters


def loss_name(objective: str) -> str:
    if objective not in LOSSES:
        raise ValueError(f"the objective {objective!r} has no counterpart")
    return LOSSES[objective]


def _loss(objective: dict[str, Any], n_outputs: int) -> Loss:
    name, parameter = loss_name(objective["name"]), 0.0
    if name == "tweedie":
        parameter = float(f"{float(objective['tweedie_regression_param']['tweedie_variance_power']):.7g}")
    if name == "quantile":
        levels = objective["quantile_loss_param"]["quantile_alpha"].strip("()[]").split(",")
        if len(levels) > 1:
            return CustomLoss(n_outputs)  # Ours would sort the quantiles that XGBoost lets cross.
        parameter = float(f"{float(levels[0]):.7g}")
    return loss_named(name, n_outputs, parameter)


def _base_scores(booster: Any, n_features: int) -> np.ndarray:
    """What `base_score` means depends on the objective and the release, so XGBoost is asked."""
    import xgboost

    def margins(**start: Any) -> np.ndarray:
        row = xgboost.DMatrix(np.full((1, n_features), np.nan), nthread=1, **start)
        return booster.predict(row, output_margin=True, validate_features=False, iteration_range=(0, 1))

    whole = margins()
    return (whole.astype(np.float64) - margins(base_margin=np.zeros_like(whole))).reshape(-1)


def in_rounds(trees: list[Tree], outputs: list[int]) -> list[Tree]:
    """With `num_parallel_tree`, an output's trees of one round lie together. Each becomes a round."""
    by_output: dict[int, list[Tree]] = {output: [] for output in sorted(set(outputs))}
    for tree, output in zip(trees, outputs, strict=False):
        by_output[output].append(tree)
    return list(chain.from_iterable(zip(*by_output.values(), strict=True)))


def thresholds_below(conditions: Any) -> np.ndarray:
    """XGBoost sends a value left if its float32 is less than the condition."""
    with np.errstate(over="ignore"):
        return last_rounding_to(np.nextafter(np.array(conditions, np.float32), np.float32(-np.inf)))


def _tree(tree: dict[str, Any], weight: float) -> Tree:
    left, right = np.array(tree["left_children"]), np.array(tree["right_children"])
    value, width = np.array(tree["split_conditions"], np.float32), int(tree["tree_param"]["size_leaf_vector"])
    if width > 1 and "leaf_weights" in tree:
        value = np.array(tree["leaf_weights"], np.float32).reshape(-1, width)[np.where(left < 0, right, 0)]
    elif width > 1:
        value = np.array(tree["base_weights"], np.float32).reshape(-1, width)
    spans = zip(*(tree.get(f"categories_{part}", ()) for part in ("nodes", "segments", "sizes")), strict=True)
    listed = {node: tree["categories"][start : start + size] for node, start, size in spans}
    # The listed levels go right in XGBoost, so those nodes swap their children.
    is_swapped = np.isin(np.arange(len(left)), list(listed)) & (left != -1)
    return Tree(
        left=np.where(is_swapped, right, left),
        right=np.where(is_swapped, left, right),
        feature=np.array(tree["split_indices"]),
        threshold=thresholds_below(tree["split_conditions"]),
        missing_left=np.array(tree["default_left"], bool) != is_swapped,
        gain=np.array(tree.get("loss_changes", np.zeros(len(left)))),
        cover=np.array(tree.get("sum_hessian", np.ones(len(left)))),
        count=np.zeros(len(left)),
        value=value.astype(np.float64) * weight,
        left_codes={node: codes for node, codes in listed.items() if is_swapped[node]},
    )


def _levels(
    categories: list[int], kept: list[dict[str, Any]] | None, table: TrainingTable | None, names: Any
) -> dict[int, dict[int, Any]]:
    levels, given = {}, table.categories() if table else {}
    for feature in categories:
        if own := (kept and _kept_levels(kept[feature])) or given.get(feature):
            levels[feature] = dict(enumerate(own))
        elif table:
            levels[feature] = {code: code for code in table.codes(feature)}
        else:
            name = names[feature] if names else feature
            raise ValueError(f"XGBoost has not kept the levels of column {name!r} whole. {ASK_FOR_TABLE}")
    return levels


def _kept_levels(kept: dict[str, Any]) -> list[Any] | None:
    """Text beyond ASCII is lost: XGBoost 3.2 cuts its bytes at offsets that count characters."""
    if "offsets" not in kept:
        return kept["values"]
    if not all(0 <= byte < 128 for byte in kept["values"]):
        return None
    text = bytes(kept["values"]).decode()
    return [text[start:end] for start, end in pairwise(kept["offsets"])]
