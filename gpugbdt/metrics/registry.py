"""From `eval_metric` to metrics."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer_names

from gpugbdt.arrays import Array
from gpugbdt.losses.base import Loss
from gpugbdt.losses.custom import check_arguments, for_user, is_one_number, query_argument
from gpugbdt.losses.outcomes import Outcomes
from gpugbdt.metrics import classification, regression, survival
from gpugbdt.metrics.base import Measure, Metric, Scored, perplexity
from gpugbdt.metrics.ranking import ndcg
from gpugbdt.metrics.scorers import asks_for_estimator, is_scorer, scorer_metric

ALL_RANKS = 2**31 - 1

CLASS_METRICS = [
    Metric("log_loss", classification.log_loss),
    Metric("exponential", classification.exponential),
    Metric("accuracy", classification.accuracy, greater_is_better=True, is_smooth=False),
    Metric("brier", classification.brier),
    Metric("f1", classification.f1, greater_is_better=True, is_smooth=False),
    *(
        Metric(name, prepare, greater_is_better=True, is_device_code=False, is_smooth=False)
        for name, prepare in {
            "auc": classification.auc,
            "average_precision": classification.average_precision,
        }.items()
    ),
]

SURVIVAL_METRICS = [
    Metric("cox", partial(survival.cox, False)),
    Metric("aft", survival.aft),
    Metric(
        "concordance", survival.concordance, greater_is_better=True, is_device_code=False, is_smooth=False
    ),
]

JUDGES = {
    "normal": Metric("perplexity", partial(perplexity, partial(regression.normal, True))),
    "cox": Metric("perplexity", partial(perplexity, partial(survival.cox, True))),
    "aft": Metric("perplexity", partial(perplexity, survival.aft)),
}
"""By loss, what the folds minimise. The normal loss's spreads are rescaled, as its correction will do."""


def regression_metrics(levels: tuple[float, ...], huber_level: float, power: float) -> list[Metric]:
    return [
        Metric("rmse", regression.rmse),
        Metric("mae", regression.mae),
        Metric("mape", regression.mape),
        Metric("huber", partial(regression.huber, huber_level)),
        Metric("quantile", partial(regression.pinball, levels)),
        Metric("poisson", partial(regression.deviance, 1.0)),
        Metric("gamma", partial(regression.deviance, 2.0)),
        Metric("tweedie", partial(regression.deviance, power)),
        Metric("log_loss", regression.log_loss),
        Metric("normal", partial(regression.normal, False)),
    ]


def ranking_metrics(wanted: list[Any]) -> list[Metric]:
    """NDCG at every rank, at 10, and at any cut that `wanted` names."""
    cuts = [found[1] for name in wanted if (found := re.fullmatch(r"ndcg@([1-9]\d{0,8})", str(name)))]
    tops = {"ndcg": ALL_RANKS} | {f"ndcg@{cut}": int(cut) for cut in ("10", *cuts)}
    return [
        Metric(name, partial(ndcg, top), greater_is_better=True, is_device_code=False)
        for name, top in tops.items()
    ]


def as_list(eval_metric: Any) -> list[Any]:
    if eval_metric is None:
        return []
    return list(eval_metric) if isinstance(eval_metric, list | tuple | np.ndarray) else [eval_metric]


def choose_metrics(wanted: list[Any], known: list[Metric], classes: np.ndarray | None = None) -> list[Metric]:
    """`classes` are a classifier's labels."""
    by_name = {metric.name: metric for metric in known}
    for choice in wanted:
        if not callable(choice) and choice not in by_name:
            raise ValueError(
                f"eval_metric must be {', '.join(map(repr, by_name))} or a function for this estimator, "
                f"not {choice!r}"
                + f". Pass sklearn.metrics.get_scorer({choice!r})"
                * (choice in get_scorer_names())
            )
    metrics = [_own_metric(choice, classes) if callable(choice) else by_name[choice] for choice in wanted]
    names = [metric.name for metric in metrics]
    if len(set(names)) < len(names):
        raise ValueError(f"The metrics of eval_metric need different names, but theirs are {names}")
    return metrics


def _own_metric(function: Callable[..., Any], classes: np.ndarray | None) -> Metric:
    if is_scorer(function):
        return scorer_metric(function, classes)
    name = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
    if str(getattr(getattr(function, "func", function), "__module__", "")).startswith("sklearn.metrics"):
        raise TypeError(
            f"scikit-learn's {name} does not say what it takes or whether higher is better. Pass a scorer, "
            "from sklearn.metrics.make_scorer or get_scorer"
        )
    if asks_for_estimator(function):
        raise TypeError(
            f"The metric {name} takes (estimator, X, y), but a fit has only the predictions. Write it for "
            "(y, prediction, weight), or pass a scorer from sklearn.metrics.make_scorer"
        )

    def prepare(loss: Loss, outcomes: Outcomes) -> Measure:
        check_arguments(function, f"The metric {name}", ["y", "prediction", "weight"], outcomes)
        xp = outcomes.xp
        weights = (
            xp.ones_like(outcomes.targets[:1, :]) if outcomes.weights is None else outcomes.weights[None, :]
        )

        targets, weights = outcomes.everywhere(outcomes.targets), outcomes.everywhere(weights)

        def measure(scored: Scored) -> Array:
            arguments = map(for_user, (targets, outcomes.everywhere(scored.predictions), weights))
            result = function(*arguments, *query_argument(outcomes))
            if not is_one_number(result):
                raise TypeError(f"The metric {name} must return one number, not {result!r}")
            if outcomes.reducer.is_distributed:
                # Workers must stop at the same round, even if the function draws random numbers.
                result = outcomes.reducer.gather(float(result))[0]
            return xp.asarray(result, dtype=xp.float64, device=outcomes.device)

        return measure

    return Metric(
        name,
        prepare,
        bool(getattr(function, "greater_is_better", False)),
        is_device_code=False,
        is_smooth=False,
        is_direction_stated=hasattr(function, "greater_is_better"),
    )
