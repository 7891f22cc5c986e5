"""scikit-learn's two kinds of boosted trees, from the arrays that their estimators hold."""

from typing import Any

import numpy as np
from sklearn import dummy, ensemble
from sklearn.utils.validation import check_is_fitted

from gpugbdt.importing.foreign import Foreign, loss_named
from gpugbdt.importing.training_table import TrainingTable
from gpugbdt.importing.trees import Tree, last_rounding_to
from gpugbdt.losses.base import Loss
from gpugbdt.losses.classification import Exponential
from gpugbdt.losses.line_search import Huber
from gpugbdt.tables.cells import is_missing

HISTOGRAM = (ensemble.HistGradientBoostingRegressor, ensemble.HistGradientBoostingClassifier)
CLASSIC = (ensemble.GradientBoostingRegressor, ensemble.GradientBoostingClassifier)


def from_object(source: Any, X: Any) -> Foreign:
    check_is_fitted(source)
    is_classic, n_features = isinstance(source, CLASSIC), source.n_features_in_
    trees, base_scores, levels = _classic(source) if is_classic else _histogram(source)
    names = list(source.feature_names_in_) if hasattr(source, "feature_names_in_") else None
    table, directions = TrainingTable.of(X, names, n_features), getattr(source, "monotonic_cst", None)
    parameters = {name: getattr(source, name) for name in ("learning_rate", "max_depth", "max_leaf_nodes")}
    if directions is not None:
        parameters["monotone_constraints"] = (
            directions if isinstance(directions, dict) else list(map(int, directions))
        )
    return Foreign(
        trees,
        np.asarray(base_scores, np.float64).reshape(-1),
        _loss(source, base_scores.size, source.alpha if is_classic else getattr(source, "quantile", None)),
        n_features,
        (table and table.source.names) or names,
        levels,
        getattr(source, "classes_", None),
        parameters,
    )


def _loss(source: Any, n_outputs: int, level: Any) -> Loss:
    if not isinstance(source.loss, str):
        raise ValueError(f"the loss {type(source.loss).__name__} has no counterpart")
    if source.loss == "log_loss":
        return loss_named("logistic" if n_outputs == 1 else "softmax", n_outputs)
    if source.loss == "exponential":
        return Exponential()
    return Huber(1, float(level)) if source.loss == "huber" else loss_named(source.loss, 1, float(level or 0))


def _classic(source: Any) -> tuple[list[Tree], np.ndarray, dict[int, Any]]:
    start = source.init_
    is_prior = isinstance(start, dummy.DummyClassifier) and start.strategy not in ("stratified", "uniform")
    if not (is_prior or isinstance(start, str | dummy.DummyRegressor)):
        raise ValueError(f"init={type(start).__name__}() has no counterpart: the start must be a constant")
    trees = [_classic_tree(own.tree_, source.learning_rate) for own in source.estimators_.ravel()]
    return trees, source._raw_predict_init(np.zeros((1, source.n_features_in_), np.float32)), {}


def _classic_tree(tree: Any, rate: float) -> Tree:
    """These trees compare a value's float32 with a float64. They refuse gaps, which get the heavier child."""
    left, right, cover = tree.children_left, tree.children_right, tree.weighted_n_node_samples
    narrow, impurity = tree.threshold.astype(np.float32), tree.impurity * cover
    narrow = np.where(narrow > tree.threshold, np.nextafter(narrow, np.float32(-np.inf)), narrow)
    return Tree(
        left,
        right,
        tree.feature,
        last_rounding_to(narrow),
        missing_left=cover[left] >= cover[right],
        gain=impurity - impurity[left] - impurity[right],
        cover=cover,
        count=tree.n_node_samples,
        value=rate * tree.value[:, 0, 0],
        left_codes={},
    )


def _histogram(source: Any) -> tuple[list[Tree], np.ndarray, dict[int, Any]]:
    columns, levels = np.arange(source.n_features_in_), {}
    if source.is_categorical_ is not None:
        # The trees number the categories first.
        columns = np.argsort(~source.is_categorical_, kind="stable")
        encoder = source._preprocessor.named_transformers_["encoder"]
        for feature, own in zip(columns.tolist(), encoder.categories_, strict=False):
            levels[feature] = {code: level for code, level in enumerate(own) if not is_missing(level)}
    trees = [_histogram_tree(own, columns) for one_round in source._predictors for own in one_round]
    return trees, source._baseline_prediction, levels


def _histogram_tree(predictor: Any, columns: np.ndarray) -> Tree:
    nodes, words = predictor.nodes, predictor.raw_left_cat_bitsets.astype("<u4")
    bits = np.unpackbits(words.view(np.uint8), axis=1, bitorder="little")
    return Tree(
        left=np.where(nodes["is_leaf"], -1, nodes["left"].astype(np.int64)),
        right=nodes["right"].astype(np.int64),
        feature=columns[nodes["feature_idx"]],
        threshold=nodes["num_threshold"],
        missing_left=nodes["missing_go_to_left"],
        gain=nodes["gain"],
        cover=nodes["count"],
        count=nodes["count"],
        value=nodes["value"],
        left_codes={
            node: np.flatnonzero(bits[nodes["bitset_idx"][node]]).tolist()
            for node in np.flatnonzero(nodes["is_categorical"]).tolist()
        },
    )
