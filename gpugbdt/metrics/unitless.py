"""A metric of several targets in which each counts alike, whatever its unit."""

from dataclasses import replace

from gpugbdt.arrays import Array
from gpugbdt.backends.loss_interface import Function
from gpugbdt.losses.base import Loss
from gpugbdt.losses.line_search import AbsoluteError, Quantile
from gpugbdt.losses.outcomes import Outcomes
from gpugbdt.losses.regression import Deviance
from gpugbdt.metrics.base import Metric

LEAST_LOSS = 1e-300
"""A target with less is constant, and does not count."""


def unitless(metric: Metric, loss: Loss, outcomes: Outcomes) -> Metric:
    """The loss's own metric, with each target's part divided by about what a constant loses on `outcomes`."""
    xp, sizes = outcomes.xp, _constant_losses(loss, outcomes)
    factors = xp.where(sizes > LEAST_LOSS, 1.0 / xp.where(sizes > LEAST_LOSS, sizes, 1.0), 0.0)
    return metric._replace(
        name=f"unitless {metric.name}",
        prepare=lambda loss, rows: metric.prepare(loss, replace(rows, target_factors=factors)),
    )


def _constant_losses(loss: Loss, outcomes: Outcomes) -> Array:
    means, apply = outcomes.mean(outcomes.targets), outcomes.primitives.apply
    errors = outcomes.targets - means[:, None]
    if isinstance(loss, AbsoluteError | Quantile):
        return outcomes.mean(abs(errors))
    variances = outcomes.mean(errors * errors)
    if not isinstance(loss, Deviance):
        return variances
    return variances * apply(
        Function.EXP, -loss.power * apply(Function.LOG, outcomes.xp.where(means > 0, means, 1.0))
    )
