"""XGBoost's old binary files, which Treelite reads and XGBoost 3.1 no longer does."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from gpugbdt.extras import from_extra
from gpugbdt.importing.foreign import Foreign, loss_named
from gpugbdt.importing.from_xgboost import as_estimator_saved, in_rounds, loss_name, thresholds_below
from gpugbdt.importing.training_table import TrainingTable
from gpugbdt.importing.trees import Tree


def from_file(path: Path, content: bytes, objective: str, X: Any) -> Foreign:
    with from_extra("export"):
        import treelite

    name = loss_name(objective)
    # Treelite gives no loss's parameter, so these two predict, but are not known well enough to go on with.
    name = {"tweedie": "log", "quantile": "identity"}.get(name, name)
    model = json.loads(
        treelite.frontend.load_xgboost_model_legacy_binary(path).dump_as_json(pretty_print=False)
    )
    base_scores, trees = np.array(model["base_scores"], np.float64), list(map(_tree, model["trees"]))
    outputs = [max(pair) for pair in zip(model["class_id"], model["target_id"], strict=True)]

    # Treelite skips the attributes, in which an estimator kept its labels and its best round.
    saved, (_, is_estimator, after) = {}, content.partition(b"scikit_learn")
    if is_estimator:
        saved = json.JSONDecoder().raw_decode(after[8:].decode(errors="replace"))[0]
        if best := re.search(rb"best_iteration[\x01-\x09]\0{7}(\d+)", content):
            trees = trees[: (int(best[1]) + 1) * len(base_scores) * (saved.get("num_parallel_tree") or 1)]
    table = TrainingTable.of(X, None, model["num_feature"])
    foreign = Foreign(
        in_rounds(trees, outputs),
        base_scores,
        loss_named(name, len(base_scores)),
        model["num_feature"],
        table.source.names if table else None,
        levels={},
        classes=None,
        parameters={},
        is_ranker=objective.startswith("rank:"),
        refuses_sparse=True,
    )
    return as_estimator_saved(foreign, saved)


def _tree(tree: dict[str, Any]) -> Tree:
    nodes = sorted(tree["nodes"], key=lambda node: node["node_id"])

    def entries(key: str, absent: float = 0) -> np.ndarray:
        return np.array([node.get(key, absent) for node in nodes])

    return Tree(
        left=entries("left_child", -1),
        right=entries("right_child", -1),
        feature=entries("split_feature_id"),
        threshold=thresholds_below(entries("threshold")),
        missing_left=entries("default_left"),
        gain=entries("gain"),
        cover=entries("sum_hess"),
        count=np.zeros(len(nodes)),
        value=entries("leaf_value"),
        left_codes={},
    )
