"""Boosted trees for the time until an event, which some rows have not had yet."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

import numpy as np

from gpugbdt.arrays import Array
from gpugbdt.backends import selection
from gpugbdt.estimators.base import GBDTEstimator
from gpugbdt.estimators.descriptions import documented
from gpugbdt.estimators.fitted import on_host, without_single_output
from gpugbdt.estimators.foreign_names import refusing_foreign_names
from gpugbdt.estimators.parameters import one_of
from gpugbdt.inputs.survival_task import SURVIVAL_LOSSES, Survival, times_and_events
from gpugbdt.losses.outcomes import Outcomes
from gpugbdt.losses.survival import SurvivalLoss
from gpugbdt.metrics.base import Scored
from gpugbdt.metrics.survival import concordance
from gpugbdt.tables.vectors import as_reals, as_weights, per_row, require
from gpugbdt.workers.reducer import ALONE


@documented
@refusing_foreign_names
@dataclass(kw_only=True, eq=False, repr=False)
class GBDTSurvival(GBDTEstimator):
    """Gradient-boosted trees for right-censored times.

    `y` has two columns: the time, and 1 if the event came then or 0 if the row was censored. It may also be
    scikit-survival's structured array.
    """

    _task_type = Survival

    loss: Annotated[str, one_of(*SURVIVAL_LOSSES)] = "cox"

    def predict(
        self, X: Any, *, rounds: int | None = None, raw: bool = False, offset: Any = None
    ) -> np.ndarray:
        """Each row's risk: its log hazard ratio under 'cox', and minus its log median time under 'aft'."""
        return without_single_output(self._predictions(X, rounds, raw, offset))

    def staged_predict(self, X: Any, *, offset: Any = None) -> Iterator[np.ndarray]:
        """The risks after each round."""
        return map(without_single_output, self._stages(X, False, offset))

    def predict_survival(self, X: Any, times: Any, *, offset: Any = None) -> np.ndarray:
        """Each row's chance of no event up to and at each of the `times`, as (rows, times)."""
        loss, times = self._model.loss, as_reals(np.atleast_1d(np.asarray(on_host(times))), "times")
        if times.ndim > 1:
            raise ValueError(f"times must be a number or a list of them, but its shape is {times.shape}")
        require(times >= 0, times, "times", "non-negative")
        assert isinstance(loss, SurvivalLoss)
        return self._predictions(X, None, False, offset, partial(loss.survival, times))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Harrell's concordance of the risks: 1 for a perfect order, and 0.5 by chance."""
        return self._score(self.predict(X, offset=offset), y, sample_weight)

    def _score(self, predictions: Array, y: Any, sample_weight: Any) -> float:
        loss, risks, weights = self._model.loss, np.asarray(on_host(predictions)), on_host(sample_weight)
        targets = times_and_events(per_row(on_host(y), "y", len(risks), max_dimensions=2)).T
        weights = None if weights is None else as_weights(weights, len(risks), ALONE)
        primitives = selection.select_backend("cpu", self.kernels, self.n_jobs).loss_primitives()
        outcomes = Outcomes(targets, weights, None, None, primitives, ALONE)
        return float(concordance(loss, outcomes)(Scored(risks[None, :], loss, outcomes)))
