"""What sets a fit of real targets apart."""

from typing import Any

import numpy as np
from array_api_compat import array_namespace

from gpugbdt.arrays import Array
from gpugbdt.backends.interface import Backend
from gpugbdt.inputs.tasks import Goal, Task, flattened
from gpugbdt.losses.base import Link, Loss
from gpugbdt.losses.custom import CustomLoss
from gpugbdt.losses.line_search import AbsoluteError, Huber, Quantile
from gpugbdt.losses.outcomes import Outcomes
from gpugbdt.losses.regression import Gamma, Poisson, Shares, SquaredError, Tweedie
from gpugbdt.losses.spread import Normal
from gpugbdt.metrics.base import Metric
from gpugbdt.metrics.registry import as_list, regression_metrics
from gpugbdt.metrics.unitless import unitless
from gpugbdt.tables.vectors import as_reals, has_columns
from gpugbdt.workers.reducer import Reducer


class Regression(Task):
    def __init__(self, given: dict[str, Any], classes: None = None) -> None:
        super().__init__(given)
        choice, quantile, power = given["loss"], given["quantile"], given["tweedie_power"]
        used = [choice, *as_list(given["eval_metric"])]
        if quantile is not None and "quantile" not in used and "huber" not in used:
            raise ValueError(f"quantile is for the 'quantile' and 'huber' losses, but loss is {choice!r}")
        if power is not None and "tweedie" not in used:
            raise ValueError(f"tweedie_power is for the 'tweedie' loss, but loss is {choice!r}")
        self.levels = Quantile.levels if quantile is None else tuple(map(float, np.atleast_1d(quantile)))
        if len(self.levels) > 1 and choice != "quantile":
            raise ValueError(f"quantile can list several levels only for loss='quantile', not {choice!r}")
        if not np.all(np.diff(self.levels) > 0):
            raise ValueError(f"quantile must list its levels in ascending order, each once, not {quantile!r}")
        self.huber_level = Huber.level if quantile is None else self.levels[0]
        self.power = Tweedie.power if power is None else float(power)

    def checked(self, y: Array) -> Array:
        if self.given["loss"] == Normal.name and not has_columns(y):
            y = flattened(y)
        return as_reals(y, "y", allows_gaps=has_columns(y))

    def goal(self, y: Array, reducer: Reducer) -> Goal:
        choice, n_targets = self.given["loss"], 1 if y.ndim == 1 else y.shape[1]
        if callable(choice):
            return Goal(CustomLoss(n_targets, function=choice))
        if n_targets > 1 and len(self.levels) > 1:
            raise ValueError(f"Several quantiles need a single target, but y has {n_targets} columns")
        if n_targets > 1 and choice == Normal.name:
            raise ValueError(f"The normal loss needs a single target, but y has {n_targets} columns")
        losses = (
            *(loss(n_targets) for loss in (SquaredError, AbsoluteError, Poisson, Gamma, Shares)),
            Normal(),
            Huber(n_targets, self.huber_level),
            Quantile(self.levels, n_targets),
            Tweedie(n_targets, self.power),
        )
        return Goal(next(loss for loss in losses if loss.name == choice))

    def targets(self, y: Array, goal: Goal, weights: Array | None, backend: Backend) -> Array:
        xp = array_namespace(y)
        # 1 is within every loss's domain.
        goal.loss.check_targets(xp.where(xp.isnan(y), 1.0, y) if has_columns(y) else y)
        targets, n_targets = y[:, None] if y.ndim == 1 else y, goal.loss.n_targets
        if targets.shape[1] != n_targets:
            raise ValueError(f"y has {targets.shape[1]} column(s), but the training y has {n_targets}")
        return targets

    def known_metrics(self) -> list[Metric]:
        return regression_metrics(self.levels, self.huber_level, self.power)

    def judge(self, loss: Loss, outcomes: Outcomes) -> Metric:
        metric = super().judge(loss, outcomes)
        has_units = loss.n_targets > 1 and not isinstance(loss, CustomLoss | Shares)
        return unitless(metric, loss, outcomes) if has_units else metric

    def gives_intervals(self, loss: Loss) -> bool:
        """Several quantiles are themselves the ends of intervals."""
        return loss.link is not Link.SORT
