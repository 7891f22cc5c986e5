"""Boosted trees for real targets."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal, overload

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags

from gpugbdt.arrays import Array
from gpugbdt.estimators.base import GBDTEstimator
from gpugbdt.estimators.descriptions import documented
from gpugbdt.estimators.fitted import measured_cells, on_host, without_single_output
from gpugbdt.estimators.foreign_names import refusing_foreign_names
from gpugbdt.estimators.parameters import FINITE, FUNCTION, LEVEL, Allowed, list_of, one_of
from gpugbdt.inputs.regression_task import Regression
from gpugbdt.losses.base import Link
from gpugbdt.losses.spread import Normal
from gpugbdt.model.intervals import interval_ends
from gpugbdt.tables.vectors import as_reals, has_columns

ROBUST_LOSSES = ("absolute_error", "huber", "quantile")
POSITIVE_LOSSES = ("poisson", "gamma", "tweedie", "log_loss")
LOSS = one_of("squared_error", *ROBUST_LOSSES, *POSITIVE_LOSSES, "normal") | FUNCTION
POWER = Allowed("a number from 1 to 2", lambda value: FINITE.accepts(value) and 1 <= value <= 2)


@documented
@refusing_foreign_names
@dataclass(kw_only=True, eq=False, repr=False)
class GBDTRegressor(RegressorMixin, GBDTEstimator):
    """Gradient-boosted trees for one real target or several."""

    _task_type = Regression

    loss: Annotated[Any, LOSS] = "squared_error"
    quantile: Annotated[Any, LEVEL | list_of(LEVEL, "such levels")] = None
    tweedie_power: Annotated[float | None, POWER] = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self.loss != "normal"
        tags.target_tags.positive_only = self.loss in POSITIVE_LOSSES
        return tags

    @overload
    def predict(
        self,
        X: Any,
        *,
        rounds: int | None = None,
        raw: bool = False,
        offset: Any = None,
        return_std: Literal[False] = False,
    ) -> np.ndarray: ...

    @overload
    def predict(
        self,
        X: Any,
        *,
        rounds: int | None = None,
        raw: bool = False,
        offset: Any = None,
        return_std: Literal[True],
    ) -> tuple[np.ndarray, np.ndarray]: ...

    @overload
    def predict(
        self, X: Any, *, rounds: int | None = None, raw: bool = False, offset: Any = None, return_std: bool
    ) -> Any: ...

    def predict(
        self,
        X: Any,
        *,
        rounds: int | None = None,
        raw: bool = False,
        offset: Any = None,
        return_std: bool = False,
    ) -> Any:
        """The predictions, as (rows) or (rows, outputs). `raw` skips the link.

        With `return_std`, a model of the 'normal' loss gives a pair: the means and the standard deviations.
        """
        if not return_std:
            return without_single_output(self._predictions(X, rounds, raw, offset))
        both = self._means_and_spreads(X, rounds=rounds, raw=raw, offset=offset)
        return both[:, 0], both[:, 1]

    def _means_and_spreads(self, X: Any, *, rounds: int | None, raw: bool, offset: Any) -> Array:
        loss = self._model.loss
        if not isinstance(loss, Normal):
            raise ValueError(f"return_std needs a model fitted with loss='normal', not {loss.name!r}")
        if raw:
            raise ValueError("raw=True gives the mean and the log of the spread, so it takes no return_std")
        return self._predictions(X, rounds, False, offset, loss.means_and_spreads)

    def predict_interval(self, X: Any, coverage: float = 0.9, *, offset: Any = None) -> np.ndarray:
        """The lower and upper ends of intervals that hold the share `coverage` of new rows' targets.

        They are (rows, 2), or (rows, targets, 2), and are calibrated on the rows that the fit held out.
        """
        model = self._model
        if not LEVEL.accepts(coverage):
            raise ValueError(f"coverage must be {LEVEL.description}, not {coverage!r}")
        if model.loss.link is Link.SORT:
            raise ValueError("A model of several quantiles has its intervals in the columns of predict")
        if not model.margins:
            raise ValueError(
                "predict_interval needs held-out predictions for these trees, and their fit made none. "
                "Fit anew, without warm_start and to the end, with cv=5 or with early_stopping_rounds"
            )
        sizes = [own.size_at(coverage) for own in model.margins]
        ends = self._predictions(X, None, False, offset, partial(interval_ends, model.loss, sizes))
        return ends if len(sizes) == 1 else ends.reshape(len(ends), len(sizes), 2)

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[np.ndarray]:
        """The predictions after each round."""
        return map(without_single_output, self._stages(X, False, offset))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """R² of the predictions."""
        return self._score(self.predict(X, offset=offset), y, sample_weight)

    def _score(self, predictions: Array, y: Any, sample_weight: Any) -> float:
        if self._model.loss.link is Link.SORT:
            raise ValueError(
                "score is R², which needs one prediction for each target, not several quantiles. "
                "Judge each column of predict by its pinball loss"
            )
        y, predictions, weights = map(on_host, (y, predictions, sample_weight))
        if not has_columns(predictions):
            return r2_score(y, predictions, sample_weight=weights)
        y = as_reals(y, "y", allows_gaps=True)
        scores = [
            r2_score(
                y[rows, n], predictions[rows, n], sample_weight=None if weights is None else weights[rows]
            )
            for n, rows in enumerate(measured_cells(y, predictions).T)
            if rows.any()
        ]
        return float(np.mean(scores))
