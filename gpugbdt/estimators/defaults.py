"""The values of the parameters that the user left to the data."""

from typing import Any

import numpy as np

from gpugbdt.arrays import to_host
from gpugbdt.data.dataset import Dataset
from gpugbdt.losses.base import Loss


def resolve_parameters(given: dict[str, Any], dataset: Dataset, loss: Loss) -> dict[str, Any]:
    # Tiny weights make tiny hessians, which absolute regularisers would swamp.
    weight_scale = 1.0 if dataset.weights is None else min(1.0, float(np.median(to_host(dataset.weights))))
    defaults = {
        "n_estimators": 100,
        "learning_rate": 0.1,
        "reg_lambda": weight_scale,
        "min_child_weight": weight_scale,
        "max_delta_step": 0.0,
        "category_smoothing": 10 * weight_scale,
        "subsample": 1.0,
        "max_features": 1.0,
        "random_state": 0,
    }
    return given | {name: value for name, value in defaults.items() if given[name] is None}
