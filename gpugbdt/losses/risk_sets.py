"""Who is still at risk at the time of each event, which is all that Cox's loss knows of the times."""

from gpugbdt.arrays import Array
from gpugbdt.backends.loss_interface import Function
from gpugbdt.losses.outcomes import Outcomes

MAX_RISK_SPAN = 50.0
"""A score counts as at most this far below the highest, which keeps every risk within the running sums."""


class RiskSets:
    """A *moment* is a time with an event of positive weight. A row censored then is still at risk."""

    def __init__(self, outcomes: Outcomes) -> None:
        if outcomes.reducer.is_distributed:
            raise ValueError(
                "The cox loss cannot be spread over several workers, since a row's gradient depends on "
                "every row that outlives it. Use loss='aft', or fit on one machine"
            )
        xp, times, events = outcomes.xp, outcomes.targets[0, :], outcomes.targets[1, :]
        self.outcomes, self.primitives = outcomes, outcomes.primitives
        self.weighted_events = events if outcomes.weights is None else events * outcomes.weights
        self.latest_first = xp.argsort(-times, stable=False)
        earliest_first = xp.flip(self.latest_first)
        with_event = earliest_first[xp.take(self.weighted_events, earliest_first) > 0]
        event_times = xp.take(times, with_event)
        self.moments = xp.sort(xp.unique_values(event_times))
        self.n_at_risk = outcomes.n_rows - xp.searchsorted(xp.take(times, earliest_first), self.moments)
        """At each moment, so many of `latest_first` are at risk."""
        self.n_passed = xp.searchsorted(self.moments, times, side="right")
        """For each row, the moments up to and with its own time."""
        running = self.primitives.running_sums(xp.take(self.weighted_events, with_event))
        before, after = self.primitives.equal_ranges(event_times, self.moments)
        self.events = xp.take(running, after) - xp.take(running, before)
        """The weight of each moment's events."""

    def relative(self, scores: Array) -> Array:
        """Scores of shape (rows), less the highest."""
        xp = self.outcomes.xp
        return xp.maximum(scores - xp.max(scores), -MAX_RISK_SPAN)

    def at_risk(self, risks: Array) -> Array:
        """For each moment, the weighted sum of the risks of those at risk."""
        xp, weights = self.outcomes.xp, self.outcomes.weights
        ordered = xp.take(risks if weights is None else risks * weights, self.latest_first)
        return xp.take(self.primitives.running_sums(ordered), self.n_at_risk)

    def hazards(self, risks: Array) -> Array:
        """(moments + 1): Breslow's cumulative hazard of a risk of 1, before any moment and after each."""
        return self.primitives.running_sums(self.events / self.at_risk(risks))

    def expected_events(self, scores: Array) -> Array:
        """For each row, its cumulative hazard at its own time."""
        risks = self.primitives.apply(Function.EXP, self.relative(scores))
        return risks * self.outcomes.xp.take(self.hazards(risks), self.n_passed)
