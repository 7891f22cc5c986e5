"""Catching a function of the user's for which higher is better, but which does not say so."""

import math

from gpugbdt.arrays import Array, to_host
from gpugbdt.losses.base import Link
from gpugbdt.metrics.base import Measure, Scored

CLOSER = 0.9
"""The share of the way to the targets. All of it would give probabilities of 0, whose log is infinite."""

ROUNDING = 1e-6
"""A function of the predictions' mean differs between two orders of the rows by less than this share, or
by less than its square where the function is near 0."""


def rewards_good_predictions(measure: Measure, scored: Scored) -> bool:
    """Whether a metric is higher for nearly perfect predictions than for the same ones on the wrong rows."""
    xp, predictions = scored.outcomes.xp, scored.predictions
    ideal = _ideal_predictions(scored)
    good = predictions + CLOSER * (xp.where(xp.isnan(ideal), predictions, ideal) - predictions)

    def value_of(stand_ins: Array) -> float:
        probe = Scored(scored.scores, scored.loss, scored.outcomes)
        probe.predictions = stand_ins
        return float(to_host(measure(probe)))

    right, wrong = value_of(good), value_of(xp.flip(good, axis=1))
    return right > wrong and not math.isclose(right, wrong, rel_tol=ROUNDING, abs_tol=ROUNDING**2)


def _ideal_predictions(scored: Scored) -> Array:
    xp, targets, n_predictions = scored.outcomes.xp, scored.outcomes.targets, scored.predictions.shape[0]
    if scored.loss.link is Link.SOFTMAX:
        return xp.astype(targets == scored.outcomes.asarray(range(n_predictions))[:, None], xp.float64)
    # Only survival has more targets than predictions: a time and an event. An early time is a high risk.
    return -targets[:1, :] if targets.shape[0] > n_predictions else targets
