"""The value of a user's own loss, of which only the derivatives are known."""

from gpugbdt.arrays import Array
from gpugbdt.losses.base import Loss
from gpugbdt.losses.custom import CustomLoss
from gpugbdt.losses.outcomes import Outcomes
from gpugbdt.metrics.base import Measure, Metric, Scored, overall_mean


def _change(loss: Loss, outcomes: Outcomes) -> Measure:
    """Since the first measurement: each step of the scores times the mean of the gradients at its ends."""
    assert isinstance(loss, CustomLoss)
    last: list[Array] = []

    def measure(scored: Scored) -> Array:
        scores, gradients = (
            outcomes.xp.asarray(scored.scores, copy=True),
            loss.call(outcomes, scored.scores, outcomes.targets)[0],
        )
        last_scores, last_gradients, total = last or (scores, gradients, 0.0)
        total = total + overall_mean(0.5 * (gradients + last_gradients) * (scores - last_scores), outcomes)
        last[:] = scores, gradients, total
        return total

    return measure


OWN_LOSS_CHANGE = Metric("loss_change", _change, is_device_code=False, follows_path=True)
