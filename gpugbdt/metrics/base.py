"""What the monitor asks of a metric."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from gpugbdt.arithmetic.loss_formulas import MAX_LOG_MEAN, clip
from gpugbdt.arrays import Array, sum_in_order
from gpugbdt.backends.loss_interface import Function
from gpugbdt.lazy import cached_property
from gpugbdt.losses.base import Loss
from gpugbdt.losses.outcomes import Outcomes


@dataclass(eq=False)
class Scored:
    """One round's raw scores of shape (outputs, rows), and their predictions if a metric wants them."""

    scores: Array
    loss: Loss
    outcomes: Outcomes

    @cached_property
    def predictions(self) -> Array:
        return self.loss.prediction(self.scores, self.outcomes.primitives)


Measure = Callable[[Scored], Array]
"""A metric's value for one round, as a float64 array without axes on the device."""


class Metric(NamedTuple):
    name: str
    prepare: Callable[[Loss, Outcomes], Measure]
    """Checks the rows, does the work that is the same in every round, and returns the measure."""
    greater_is_better: bool = False
    is_device_code: bool = True
    """False if measuring may sort or read on the host, so that it cannot be recorded and replayed."""
    is_smooth: bool = True
    """False if it may stand still, or be at its best, while the first trees have hardly moved the scores."""
    follows_path: bool = False
    """Whether it adds up small steps from the first scores that it measured."""
    is_direction_stated: bool = True
    """False for a function of the user's without `greater_is_better`."""


def overall_mean(values: Array, outcomes: Outcomes) -> Array:
    """The mean of (outputs, rows) values: over rows by weight, and then over outputs.

    A target counts by the weight for which it was measured.
    """
    means = outcomes.mean(values)
    means = means if outcomes.target_factors is None else means * outcomes.target_factors
    if outcomes.measured is not None and values.shape == outcomes.targets.shape:
        return sum_in_order(means * outcomes.measured_shares) / sum_in_order(outcomes.measured_shares)
    return means[0, ...] if values.shape[0] == 1 else sum_in_order(means) / values.shape[0]


def perplexity(prepare: Callable[[Loss, Outcomes], Measure], loss: Loss, outcomes: Outcomes) -> Measure:
    """exp of a negative log likelihood for each row. That has no natural 0, but this has, like an error."""
    measure, apply = prepare(loss, outcomes), outcomes.primitives.apply
    return lambda scored: apply(Function.EXP, clip(measure(scored), MAX_LOG_MEAN)[None])[0, ...]
