"""A few targets so far out that they alone would decide every trial, and hide what the rest have to teach."""

from dataclasses import replace
from typing import NamedTuple

from gpugbdt.arrays import Array, to_host
from gpugbdt.losses.base import Loss
from gpugbdt.losses.outcomes import Outcomes

MAX_WILD, ROWS_PER_WILD = 3, 100
"""At each end, at most this many targets are wild, and one for each so many rows. More make a tail."""

ROBUST_SHARE, ROBUST_REACH = 0.9, 100.0
"""Under a robust loss any number may be wild: those this many times as far from the median as that share."""


class Tamed(NamedTuple):
    outcomes: Outcomes
    """With the wild targets clipped."""
    dominates: bool
    """Whether they hold more than half of the targets' total."""


def tame(loss: Loss, outcomes: Outcomes) -> Tamed | None:
    """None if no target is wild."""
    values = loss.unbounded_targets(outcomes)
    if loss.is_robust:
        values = outcomes.targets if outcomes.offsets is None else outcomes.targets - outcomes.offsets[:1, :]
    if values is None:
        return None
    xp, rows, is_wild, dominates = outcomes.xp, [], False, False
    for target in range(values.shape[0]):
        own = replace(outcomes, targets=values).of_target(target)
        clipped = (_clipped_robustly if loss.is_robust else _clipped_if_wild)(own)
        given = values[target : target + 1, :]
        rows.append(given if clipped is None else xp.where(xp.isnan(given), given, clipped))
        if clipped is not None:
            is_wild = True
            dominates |= _mean(own.targets, own) > 2 * _mean(clipped, own)
    targets = (outcomes.targets - values) + xp.concat(rows)
    return Tamed(replace(outcomes, targets=targets), dominates) if is_wild else None


def _mean(values: Array, rows: Outcomes) -> float:
    return float(to_host(rows.mean(values))[0])


def _clipped_if_wild(rows: Outcomes) -> Array | None:
    """If the squared distances of the few outermost from the rest outweigh all the rest's deviations."""
    share = (min(MAX_WILD, 1 + rows.counted_rows // ROWS_PER_WILD) + 0.5) / max(rows.counted_rows, 4)
    low, high = (rows.quantiles(rows.targets, rows.asarray([level])) for level in (share, 1 - share))
    clipped = rows.xp.minimum(rows.xp.maximum(rows.targets, low[:, None]), high[:, None])
    excess, deviations = rows.targets - clipped, clipped - _mean(clipped, rows)
    return clipped if 0 < _mean(deviations * deviations, rows) < _mean(excess * excess, rows) else None


def _clipped_robustly(rows: Outcomes) -> Array | None:
    median = rows.quantiles(rows.targets, rows.asarray([0.5]))[:, None]
    reach = (
        ROBUST_REACH
        * rows.positive_quantiles(abs(rows.targets - median), rows.asarray([ROBUST_SHARE]))[:, None]
    )
    clipped = rows.xp.minimum(rows.xp.maximum(rows.targets, median - reach), median + reach)
    return clipped if _mean(abs(rows.targets - clipped), rows) > 0 else None
