"""XGBoost's JSON. It tests float32 `x < threshold`, and sends listed categories right."""

import json
import os
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from gpugbdt.estimators.explaining import Explaining, model_of
from gpugbdt.export.columns import are_own_codes, warn_of_derived_columns, warn_of_recoded_numbers
from gpugbdt.export.trees import Tree, check_offset, exported_link, exported_trees
from gpugbdt.losses.base import Link
from gpugbdt.model.absorbing import absorbed
from gpugbdt.model.files import write_whole
from gpugbdt.model.inspection import column_names, host_matrix, with_derived_cells
from gpugbdt.model.model import Model
from gpugbdt.structures.thresholds import are_float32_safe

VERSION = [3, 1, 0]
"""The first XGBoost whose format has a base score for each output, and the levels of categories."""
NO_PARENT = 2**31 - 1
INT64_LEVELS = 15
FLOAT32 = np.finfo(np.float32)

_OTHER_WAYS = "Export with to_treelite or to_onnx, which work in float64"


def to_xgboost(
    model: Explaining,
    path: str | os.PathLike[str],
    *,
    X: Any = None,
    raw: bool = False,
    offset: float | None = None,
) -> None:
    """Write a file that `xgboost.Booster(model_file=path)` loads. `raw` leaves out the link.

    XGBoost rounds rows to float32, so a split that this could cross is refused, unless no row of a table
    `X` does cross it. A model that was fitted with an offset needs `offset=0`, and is exported without it.
    """
    if os.fspath(path).lower().endswith(".ubj"):
        raise ValueError("The file is JSON, which XGBoost cannot load under the suffix .ubj. Use .json")
    fitted = absorbed(model_of(model)).with_scalar_leaves()
    schema, forest = fitted.schema, fitted.forest
    check_offset(fitted, offset)
    link = exported_link(fitted, raw)
    _check_thresholds(
        fitted, None if X is None else with_derived_cells(host_matrix(fitted, X), fitted.derived)
    )
    # A base score in float32 and in the units of the link would be coarse, so the first leaves carry it.
    neutral = {Link.LOG: 1.0, Link.LOGIT: 0.5, Link.HALF_LOGIT: 0.5}.get(link, 0.0)
    trees = [
        _tree(number, tree, fitted.n_columns, 2.0 if link is Link.HALF_LOGIT else 1.0)
        for number, tree in enumerate(exported_trees(fitted, with_base=True))
    ]
    warn_of_recoded_numbers(schema)
    warn_of_derived_columns(fitted)
    has_categories = any(levels is not None for levels in schema.levels)
    columns = (*schema.levels, *[None] * len(fitted.derived)) if has_categories else ()
    booster = {
        "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": str(forest.n_trees)},
        "iteration_indptr": list(range(0, forest.n_trees + 1, forest.trees_per_round)),
        "tree_info": list(map(forest.output_of, range(forest.n_trees))),
        "trees": trees,
        "cats": _levels(columns),
    }
    learner = {
        "attributes": {},
        "feature_names": column_names(fitted) if schema.names else [],
        "feature_types": ["float" if levels is None else "c" for levels in columns],
        "gradient_booster": {"name": "gbtree", "model": booster},
        "learner_model_param": {
            "base_score": json.dumps([neutral] * forest.n_outputs),
            "boost_from_average": "0",
            "num_class": str(forest.n_outputs if link is Link.SOFTMAX else 0),
            "num_feature": str(fitted.n_columns),
            "num_target": str(1 if link is Link.SOFTMAX else forest.n_outputs),
        },
        "objective": _objective(fitted.loss, link),
    }
    # XGBoost's parser does not decode \u escapes.
    text = json.dumps({"learner": learner, "version": VERSION}, ensure_ascii=False, separators=(",", ":"))
    write_whole(path, text)


def _objective(loss: Any, link: Link) -> dict[str, Any]:
    """An XGBoost objective with the model's link, and with its loss too where XGBoost has that."""
    plain = {"reg_loss_param": {"scale_pos_weight": "1"}}
    if link is Link.SOFTMAX:
        return {"name": "multi:softprob", "softmax_multiclass_param": {"num_class": str(loss.n_outputs)}}
    if link in (Link.LOGIT, Link.HALF_LOGIT):
        return {"name": "binary:logistic", **plain}
    if link is Link.IDENTITY:
        return {"name": "reg:squarederror", **plain}
    power = {"poisson": 1, "gamma": 2}.get(loss.name) or loss.power
    if power == 1:
        return {"name": "count:poisson", "poisson_regression_param": {"max_delta_step": "0.7"}}
    if power == 2:
        return {"name": "reg:gamma", **plain}
    return {"name": "reg:tweedie", "tweedie_regression_param": {"tweedie_variance_power": str(power)}}


def _float32_bounds(thresholds: np.ndarray) -> np.ndarray:
    """The least float32 above each threshold."""
    nearest = thresholds.astype(np.float32)
    return np.where(nearest > thresholds, nearest, np.nextafter(nearest, np.float32(np.inf)))


def _check_thresholds(model: Model, matrix: np.ndarray | None) -> None:
    forest, names = model.forest, column_names(model)
    is_finite = np.isfinite(forest.threshold)
    features, every_threshold = forest.feature[is_finite], forest.threshold[is_finite]
    for feature in np.unique(features):
        name, thresholds = names[feature], np.unique(every_threshold[features == feature])
        if np.abs(thresholds).max() >= float(FLOAT32.max):
            raise ValueError(f"{name!r} is split beyond the range of XGBoost's float32. {_OTHER_WAYS}")
        if matrix is None:
            lost = thresholds[~are_float32_safe(thresholds)]
            advice = ", or pass the training table as X to judge by its rows alone"
        else:
            cells = matrix[:, feature]
            with np.errstate(over="ignore"):
                theirs = np.searchsorted(_float32_bounds(thresholds), cells.astype(np.float32), side="right")
            ours = np.searchsorted(thresholds, cells)
            lost, advice = thresholds[np.minimum(ours, theirs)[ours != theirs]], ", or fit on float32"
        if len(lost):
            raise ValueError(
                f"The split of {name!r} at {float(lost[0])!r} is finer than XGBoost's float32, so rows near "
                f"it would go the other way. {_OTHER_WAYS}{advice}"
            )


def _tree(number: int, tree: Tree, n_features: int, scale: float) -> dict[str, Any]:
    values, is_leaf = tree.value * scale, tree.left < 0
    largest = np.abs(values).max()
    if largest > float(FLOAT32.max) or (number == 0 and 0 < largest < float(FLOAT32.tiny)):
        raise ValueError(f"A score of {largest:g} is beyond the range of XGBoost's float32. {_OTHER_WAYS}")
    is_listed = np.isin(np.arange(len(values)), list(tree.listed))
    # No bound is above +inf, but none is below -inf either: there the children change places.
    is_swapped = np.where(is_listed, ~tree.missing_left, tree.threshold == np.inf)
    bounds = np.where(tree.threshold == np.inf, -np.inf, _float32_bounds(tree.threshold))

    # XGBoost takes the right child to follow the left, so swapped children are renumbered.
    order, firsts = np.arange(len(values)), tree.left[is_swapped]
    order[firsts], order[firsts + 1] = firsts + 1, firsts
    splits, parents = np.flatnonzero(~is_leaf), np.full(len(values), NO_PARENT)
    parents[tree.left[splits]] = parents[tree.left[splits] + 1] = order[splits]
    # SHAP values need the ratios of covers, which very small or large weights would lose in float32.
    cover = tree.cover if 1e-20 < tree.cover[0] < 1e30 else tree.cover / (tree.cover[0] or 1.0)
    arrays = {
        "left_children": tree.left,
        "right_children": np.where(is_leaf, -1, tree.left + 1),
        "parents": parents,
        "split_indices": np.maximum(tree.feature, 0),
        "split_conditions": np.where(is_leaf, values, np.where(is_listed, 0.0, bounds)),
        "split_type": is_listed.astype(int),
        "default_left": (tree.missing_left != is_swapped).astype(int),
        "base_weights": values,
        "loss_changes": np.clip(tree.gain, -FLOAT32.max, FLOAT32.max),
        "sum_hessian": np.maximum(cover, FLOAT32.tiny),
    }
    nodes = np.flatnonzero(is_listed[order])
    lists = [tree.listed[node] for node in order[nodes]]
    return {
        "id": number,
        "tree_param": {
            "num_deleted": "0",
            "num_feature": str(n_features),
            "num_nodes": str(len(values)),
            "size_leaf_vector": "1",
        },
        **{name: _plain(array[order]) for name, array in arrays.items()},
        "categories_nodes": nodes.tolist(),
        "categories_sizes": list(map(len, lists)),
        "categories_segments": list(accumulate(map(len, lists), initial=0))[:-1],
        "categories": [code for codes in lists for code in codes],
    }


def _plain(array: np.ndarray) -> list[Any]:
    if array.dtype.kind != "f":
        return array.tolist()
    # Through the shortest text of each float32, which halves the file.
    return array.astype(np.float32).astype(str).astype(np.float64).tolist()


def _levels(columns: Sequence[Sequence[Any] | None]) -> dict[str, Any]:
    """The file's table of levels, with which XGBoost reads a data frame's categories by value."""
    encodings: list[dict[str, Any]] = []
    orders = []
    for levels in columns:
        keys: list[Any] = list(levels or ())
        if keys and all(isinstance(key, int) and abs(key) < 2**63 for key in keys):
            keys = list(range(max(keys) + 1)) if are_own_codes(keys) else keys
            encodings.append({"type": INT64_LEVELS, "values": keys})
        else:
            # XGBoost orders text by signed bytes.
            keys = [np.frombuffer(str(key).encode(), np.int8).tolist() for key in keys]
            offsets = list(accumulate(map(len, keys), initial=0)) if keys else []
            encodings.append({"offsets": offsets, "values": [byte for key in keys for byte in key]})
        orders.append(sorted(range(len(keys)), key=keys.__getitem__))
    return {
        "enc": encodings,
        "feature_segments": list(accumulate(map(len, orders), initial=0)) if orders else [],
        "sorted_idx": [place for order in orders for place in order],
    }
