"""Boosted trees for real targets."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sklearn.base import RegressorMixin

from gpugbdt.arrays import Array
from gpugbdt.data.dataset import Dataset
from gpugbdt.data.vectors import as_reals
from gpugbdt.estimators.base import GBDTEstimator, Task
from gpugbdt.estimators.fitted import without_single_output
from gpugbdt.estimators.parameters import one_of, parameter
from gpugbdt.losses.regression import SquaredError


@dataclass(kw_only=True, eq=False, repr=False)
class GBDTRegressor(RegressorMixin, GBDTEstimator):
    """Gradient-boosted trees for regression."""

    loss: str = parameter("squared_error", one_of("squared_error"))

    def _task(self, dataset: Dataset) -> Task:
        return Task(SquaredError(), dataset.kept(as_reals(dataset.y, "y"))[None, :])

    def predict(self, X: Any, *, rounds: int | None = None, raw: bool = False) -> Array:
        """Predict with the first `rounds` rounds, or all. `raw` skips the link."""
        return without_single_output(self._predictions(X, rounds, raw))

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """The predictions after each round."""
        return map(without_single_output, self._stages(X, None, 1, raw=False))
