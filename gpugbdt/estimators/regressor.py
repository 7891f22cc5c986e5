"""Boosted trees for real targets."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags

from gpugbdt.arrays import Array
from gpugbdt.data.dataset import Examples
from gpugbdt.data.vectors import as_reals
from gpugbdt.estimators.base import GBDTEstimator
from gpugbdt.estimators.fitted import on_host, without_single_output
from gpugbdt.estimators.manual import documented
from gpugbdt.estimators.parameters import FINITE, FUNCTION, LEVEL, Allowed, list_of, one_of, parameter
from gpugbdt.estimators.preparation import Task
from gpugbdt.losses.base import Link, Loss
from gpugbdt.losses.custom import CustomLoss
from gpugbdt.losses.line_search import AbsoluteError, Huber, Quantile
from gpugbdt.losses.regression import Gamma, Poisson, SquaredError, Tweedie
from gpugbdt.metrics.base import Metric
from gpugbdt.metrics.registry import as_list, regression_metrics
from gpugbdt.model.model import Model

LOSS = (
    one_of("squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie") | FUNCTION
)
POWER = Allowed("a number from 1 to 2", lambda value: FINITE.accepts(value) and 1 <= value <= 2)


@documented
@dataclass(kw_only=True, eq=False, repr=False)
class GBDTRegressor(RegressorMixin, GBDTEstimator):
    """Gradient-boosted trees for one real target or several."""

    loss: Any = parameter("squared_error", LOSS)
    quantile: Any = parameter(None, LEVEL | list_of(LEVEL, "such levels"))
    tweedie_power: float | None = parameter(None, POWER)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.target_tags.positive_only = self.loss in ("poisson", "gamma", "tweedie")
        return tags

    def _task(self) -> Task:
        return Regression(self)

    def predict(self, X: Any, *, rounds: int | None = None, raw: bool = False, offset: Any = None) -> Array:
        """The predictions, as (rows) or (rows, outputs). `raw` skips the link."""
        return without_single_output(self._predictions(X, rounds, raw, offset))

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[Array]:
        """The predictions after each round."""
        return map(without_single_output, self._stages(X, False, offset))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """R² of the predictions."""
        if self._model.loss.link is Link.SORT:
            raise ValueError(
                "score is R², which needs one prediction for each target, not several quantiles. "
                "Judge each column of predict by its pinball loss"
            )
        predictions = on_host(self.predict(X, offset=offset))
        return r2_score(on_host(y), predictions, sample_weight=on_host(sample_weight))


class Regression(Task):
    def __init__(self, estimator: GBDTRegressor) -> None:
        self.choice, quantile, power = estimator.loss, estimator.quantile, estimator.tweedie_power
        used = [self.choice, *as_list(estimator.eval_metric)]
        if quantile is not None and "quantile" not in used and "huber" not in used:
            raise ValueError(
                f"quantile is for the 'quantile' and 'huber' losses, but loss is {self.choice!r}"
            )
        if power is not None and "tweedie" not in used:
            raise ValueError(f"tweedie_power is for the 'tweedie' loss, but loss is {self.choice!r}")
        self.levels = Quantile.levels if quantile is None else tuple(map(float, np.atleast_1d(quantile)))
        if len(self.levels) > 1 and self.choice != "quantile":
            raise ValueError(
                f"quantile can list several levels only for loss='quantile', not {self.choice!r}"
            )
        if not np.all(np.diff(self.levels) > 0):
            raise ValueError(f"quantile must list its levels in ascending order, each once, not {quantile!r}")
        self.huber_level = Huber.level if quantile is None else self.levels[0]
        self.power = Tweedie.power if power is None else float(power)

    def study(self, examples: Examples, earlier: Model | None) -> Array:
        self.n_targets = 1 if examples.y.ndim == 1 else examples.y.shape[1]
        self.loss = self._loss(self.n_targets)
        return self.targets(examples)

    def _loss(self, n_targets: int) -> Loss:
        if callable(self.choice):
            return CustomLoss(n_targets, function=self.choice)
        if n_targets > 1 and len(self.levels) > 1:
            raise ValueError(f"Several quantiles need a single target, but y has {n_targets} columns")
        losses = (
            *(loss(n_targets) for loss in (SquaredError, AbsoluteError, Poisson, Gamma)),
            Huber(n_targets, self.huber_level),
            Quantile(self.levels, n_targets),
            Tweedie(n_targets, self.power),
        )
        return next(loss for loss in losses if loss.name == self.choice)

    def targets(self, examples: Examples) -> Array:
        y = as_reals(examples.y, "y")
        self.loss.check_targets(y)
        targets = y[:, None] if y.ndim == 1 else y
        if targets.shape[1] != self.n_targets:
            raise ValueError(f"y has {targets.shape[1]} column(s), but the training y has {self.n_targets}")
        return targets

    def known_metrics(self) -> list[Metric]:
        return regression_metrics(self.levels, self.huber_level, self.power)
