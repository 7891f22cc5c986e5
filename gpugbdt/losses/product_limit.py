"""The baseline of a Cox model's curves, after Kalbfleisch and Prentice. It is exact under tied times.

It runs on the host, with sums in an order that only the values decide, so every device gets the same bits.
"""

from collections.abc import Callable

import numpy as np

from gpugbdt.arithmetic.formulas import exp
from gpugbdt.arithmetic.loss_formulas import log
from gpugbdt.arrays import Array, to_host
from gpugbdt.losses.outcomes import Outcomes
from gpugbdt.losses.risk_sets import MAX_RISK_SPAN

MAX_RISK_FACTOR, FACTOR_HALVINGS = 8.0, 12
MIN_TIED_SHARE = 0.01
"""If a typical event is tied with less of the rows at risk, Breslow's rule shrinks no score that matters."""

MAX_JUMP_STEPS, JUMP_TOLERANCE = 100, 1e-6
LAST_JUMP = 1e200
"""The hazard of a moment that nobody outlives. It is finite so that it can be saved."""


def bisect(is_too_low: Callable[[float], bool], low: float, high: float, halvings: int) -> float:
    """The highest value found to be too low, or else `low`."""
    for _ in range(halvings):
        middle = 0.5 * (low + high)
        low, high = (middle, high) if is_too_low(middle) else (low, middle)
    return low


class ProductLimit:
    """The rows of positive weight by time, with the events of a moment before its censored rows."""

    def __init__(self, rows: Outcomes, scores: Array) -> None:
        (times, events), own = to_host(rows.targets), to_host(scores)[0]
        weights = np.ones_like(own) if rows.weights is None else to_host(rows.weights) / rows.weight_unit
        order = np.lexsort((weights, own, -events, times))
        order = order[weights[order] > 0]
        self.highest = float(own[order].max())
        self.scores, self.weights = np.maximum(own[order] - self.highest, -MAX_RISK_SPAN), weights[order]
        self.events = np.flatnonzero(events[order])
        self.moments, firsts, self.moment_of, counts = np.unique(
            times[order][self.events], return_index=True, return_inverse=True, return_counts=True
        )
        self.first_at_risk, self.first_survivor = self.events[firsts], self.events[firsts] + counts
        self.event_weights = self.weights[self.events]
        self.failed = self._of_events(1.0)

    def _of_events(self, values: np.ndarray | float) -> np.ndarray:
        """For each moment, the weighted sum of its events' values."""
        return np.bincount(self.moment_of, self.event_weights * values)

    def _from(self, firsts: np.ndarray, values: np.ndarray | float) -> np.ndarray:
        """The weighted sums of the rows' values, from each of these rows to the last."""
        return np.append(np.cumsum((self.weights * values)[::-1])[::-1], 0.0)[firsts]

    def jumps(self, risks: np.ndarray) -> np.ndarray:
        """The likeliest hazard of each moment, which a row outlives with the chance exp(-hazard * risk).

        The events' pull then equals the survivors' exposure. Newton's method rises to it from Breslow's.
        """
        survivors, own = self._from(self.first_survivor, risks), risks[self.events]
        jumps, is_outlived = self.failed / self._from(self.first_at_risk, risks), survivors > 0
        for _ in range(MAX_JUMP_STEPS):
            exposures = jumps[self.moment_of] * own
            pulls = _pulls(exposures)
            pull, slope = self._of_events(pulls), self._of_events(pulls * (pulls + exposures))
            steps = log(pull / np.where(is_outlived, jumps * survivors, pull)) * pull / slope
            jumps = jumps * (1.0 + steps)
            if np.all(np.abs(steps) < JUMP_TOLERANCE):
                break
        return np.where(is_outlived, jumps, LAST_JUMP)

    def log_hazards(self, factor: float) -> np.ndarray:
        """Of the cumulative hazard at a score of 0 after each moment, with scores times the factor."""
        logs = log(np.cumsum(self.jumps(exp(factor * self.scores))))
        return np.maximum.accumulate(logs) - factor * self.highest

    def risk_factor(self) -> float:
        """What undoes the shrinking of the scores by Breslow's rule for ties.

        At it, the exact likelihood asks for larger scores just as much as Breslow's still does at 1. Its own
        best factor would also undo the shrinking that guards against noise.
        """
        tied = self.failed * np.maximum(self.failed - 1.0, 0.0) / self._from(self.first_at_risk, 1.0)
        if _total(tied) <= MIN_TIED_SHARE * _total(self.failed):
            return 1.0
        risks, own = exp(self.scores), self.scores[self.events]
        means = self._from(self.first_at_risk, risks * self.scores) / self._from(self.first_at_risk, risks)
        left = max(0.0, _total(self._of_events(own) - self.failed * means))
        return bisect(lambda factor: self._slope(factor) > left, 1.0, MAX_RISK_FACTOR, FACTOR_HALVINGS)

    def _slope(self, factor: float) -> float:
        """That of the exact log likelihood along the factor."""
        risks = exp(factor * self.scores)
        jumps = self.jumps(risks)
        pulls = _pulls(jumps[self.moment_of] * risks[self.events])
        exposed = jumps * self._from(self.first_survivor, risks * self.scores)
        return _total(self._of_events(pulls * self.scores[self.events]) - exposed)


def _pulls(exposures: np.ndarray) -> np.ndarray:
    """x / (exp(x) - 1): the slope of an event's log likelihood along the log of its exposure x."""
    small, large = np.minimum(exposures, 0.01), np.clip(exposures, 0.01, 600.0)
    return np.where(exposures < 0.01, 1.0 + small * (small / 12.0 - 0.5), large / (exp(large) - 1.0))


def _total(values: np.ndarray) -> float:
    """In order, where the order of `np.sum` depends on the processor."""
    return float(np.cumsum(np.append(0.0, values))[-1])
