"""The values of the parameters that the user left to the data."""

from typing import Any

import numpy as np

from gpugbdt.losses.base import Loss
from gpugbdt.losses.classification import AdaBoost
from gpugbdt.losses.outcomes import Outcomes
from gpugbdt.losses.regression import Deviance

MAX_LOG_STEP = 0.7
"""Under a log link, a Newton step on a few large counts overshoots without limit. This about doubles."""


def resolve_parameters(
    given: dict[str, Any],
    outcomes: Outcomes,
    loss: Loss,
    has_eval_set: bool,
    n_features: int,
    earlier_rounds: int,
    earlier_rate: float | None,
) -> dict[str, Any]:
    hessian = _typical_hessian(outcomes, loss)
    defaults: dict[str, Any] = {
        "n_estimators": 100,
        "learning_rate": 0.1,
        "reg_lambda": hessian,
        "min_child_weight": hessian,
        "max_delta_step": MAX_LOG_STEP if isinstance(loss, Deviance) else 0.0,
        "category_smoothing": 10 * hessian,
        "subsample": 1.0,
        "max_features": 1.0,
        "random_state": 0,
        "validation_fraction": 0.1 if given["early_stopping_rounds"] and not has_eval_set else None,
    }
    parameters = given | {name: value for name, value in defaults.items() if given[name] is None}
    if isinstance(parameters["random_state"], np.random.RandomState):
        parameters["random_state"] = parameters["random_state"].randint(2**32, dtype=np.int64)
    return parameters | {"random_state": int(parameters["random_state"])}


def _typical_hessian(outcomes: Outcomes, loss: Loss) -> float:
    """That of one row. Tiny weights or targets make tiny hessians, which fixed regularisers would swamp."""
    if isinstance(loss, AdaBoost):
        return 0.0  # Its rows' weights shrink without end, and only their ratios matter.
    hessian = 1.0
    if outcomes.weights is not None:
        hessian = min(1.0, outcomes.positive_median(outcomes.weights[None, :], is_weighted=False))
    if isinstance(loss, Deviance) and loss.power < 2:
        hessian *= outcomes.positive_median(outcomes.targets, is_weighted=True) ** (2 - loss.power)
    return hessian
