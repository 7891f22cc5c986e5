"""What sets a fit of right-censored times apart."""

import numpy as np
from array_api_compat import array_namespace

from gpugbdt.arrays import Array, any_true
from gpugbdt.backends.interface import Backend
from gpugbdt.inputs.tasks import Goal, Task
from gpugbdt.losses.survival import AcceleratedFailure, Cox
from gpugbdt.metrics.base import Metric
from gpugbdt.metrics.registry import SURVIVAL_METRICS
from gpugbdt.tables.vectors import as_reals, require
from gpugbdt.workers.reducer import Reducer

SURVIVAL_LOSSES = {loss.name: loss for loss in (Cox(), AcceleratedFailure())}


class Survival(Task):
    def checked(self, y: Array) -> Array:
        return times_and_events(y)

    def goal(self, y: Array, reducer: Reducer) -> Goal:
        if not any(reducer.gather(any_true(y[:, 1] > 0))):
            raise ValueError("y has no event: every row is censored, so there is nothing to learn from")
        return Goal(SURVIVAL_LOSSES[self.given["loss"]])

    def targets(self, y: Array, goal: Goal, weights: Array | None, backend: Backend) -> Array:
        goal.loss.check_targets(y)
        return y

    def known_metrics(self) -> list[Metric]:
        return SURVIVAL_METRICS


def times_and_events(y: Array) -> Array:
    """float64 (rows, 2), from two columns or from a structured array with a boolean field for the event."""
    if isinstance(y.dtype, np.dtype) and y.dtype.names:
        columns = sorted((y[name] for name in y.dtype.names), key=lambda column: column.dtype == bool)
        if y.ndim != 1 or [column.dtype == bool for column in columns] != [False, True]:
            raise ValueError(f"A structured y needs two fields, a time and a boolean event, not {y.dtype}")
    elif y.ndim == 2 and y.shape[1] == 2:
        columns = [y[:, 0], y[:, 1]]
    else:
        raise ValueError(f"y must have two columns, the time and then the event, but its shape is {y.shape}")
    times, events = as_reals(columns[0], "The time in y"), as_reals(columns[1], "The event in y")
    require(times >= 0, times, "The time in y", "non-negative")
    require((events == 0) | (events == 1), events, "The event, y's second column,", "1, or 0 if censored")
    return array_namespace(times).stack([times, events], axis=1)
