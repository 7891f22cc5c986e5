"""The scores of the rows that a training watches, and their metrics after each round."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from gpugbdt.arrays import Array, to_host
from gpugbdt.boosting.booster import Booster
from gpugbdt.boosting.loop import ROUNDS_AHEAD
from gpugbdt.boosting.plan import Plan
from gpugbdt.losses.base import Link
from gpugbdt.losses.outcomes import Outcomes
from gpugbdt.metrics.base import Scored
from gpugbdt.metrics.direction import rewards_good_predictions
from gpugbdt.structures.bins import BinnedTable

TRAINING, HELD_OUT = "training", "held_out"

Results = dict[str, dict[str, list[float]]]
"""By set of rows, then by metric, the value after each round."""


class Watched(NamedTuple):
    outcomes: Outcomes
    scores: Array
    """float64 (outputs, rows). Those of the training rows are kept up by the booster."""
    table: BinnedTable | None = None
    """Of an eval set, whose scores the monitor keeps up."""
    rows: Array | None = None
    """If given, only these columns of `scores` count."""


class Monitor:
    """Values wait on the device until someone reads them."""

    def __init__(self, plan: Plan, sets: dict[str, Watched], first_round: int) -> None:
        self.loss, self.sets, self.measures, metrics = plan.loss, sets, {}, plan.metrics
        for name, watched in sets.items():
            with about(name):
                self.measures[name] = [metric.prepare(plan.loss, watched.outcomes) for metric in metrics]
        self._last_metric = metrics[-1]
        self._results: Results = {name: {metric.name: [] for metric in metrics} for name in sets}
        self._series = [named for own in self._results.values() for named in own.items()]
        self.is_device_code = plan.loss.link is not Link.SORT and all(own.is_device_code for own in metrics)
        self._first_round, self._waiting = first_round, 0
        if sets:
            rows = next(iter(sets.values())).outcomes
            self._latest, self._log = (
                rows.xp.empty((*rounds, len(self._series)), dtype=rows.xp.float64, device=rows.device)
                for rounds in ((), (ROUNDS_AHEAD,))
            )

    def follow_round(self, booster: Booster) -> None:
        """Add the latest trees to the eval sets' scores, and measure. It changes nothing on the host."""
        for _, scores, table, _ in self.sets.values():
            if table is not None:
                booster.add_latest(table, scores)
        self._measure()

    def _measure(self, shift: Array | None = None) -> None:
        """The values always go to the same place, as those of a replayed graph must."""
        place = 0
        for name in self.sets:
            scored = self._scored(name, shift)
            for measure in self.measures[name]:
                self._latest[place] = measure(scored)
                place += 1

    def _scored(self, name: str, shift: Array | None = None) -> Scored:
        outcomes, scores, _, rows = self.sets[name]
        own = scores if rows is None else outcomes.xp.take(scores, rows, axis=1)
        return Scored(own if shift is None else own + shift, self.loss, outcomes)

    def check_direction(self) -> None:
        """Refuse to have stopped early at the lowest value of a function that should be high."""
        metric = self._last_metric
        # The curve cannot tell: recall and F1 fall while a good model stops naming the commoner class alone.
        if metric.is_direction_stated or not self.values_from(0):
            return
        name = [*self.sets][-1]
        if rewards_good_predictions(self.measures[name][-1], self._scored(name)):
            raise ValueError(
                f"The metric {metric.name} is higher for better predictions, but early stopping looks for "
                f"its lowest value. Set {metric.name}.greater_is_better = True, or False if you mean that"
            )

    def values_now(self, shift: Array | None = None) -> list[float]:
        """Of each set and metric in turn, without recording them. `shift` is added to the scores."""
        self._measure(shift)
        return to_host(self._latest).tolist()

    def record(self) -> None:
        """Keep what was last measured as the next round's values."""
        if self._waiting == ROUNDS_AHEAD:
            self.results()
        self._log[self._waiting, :] = self._latest
        self._waiting += 1

    def results(self) -> Results:
        """This waits for the device."""
        if self._waiting:
            arrived, self._waiting = to_host(self._log[: self._waiting, :]).tolist(), 0
            for row in arrived:
                for (name, values), value in zip(self._series, row, strict=True):
                    if math.isnan(value):
                        rounds = self._first_round + len(values) + 1
                        raise ValueError(f"The metric {name} is NaN after round {rounds}")
                    values.append(value)
        return self._results

    def curves(self) -> list[list[float]]:
        """The `results` of each set and metric in turn."""
        self.results()
        return [values for _, values in self._series]

    def values_from(self, first: int) -> list[float]:
        """Of the last metric of the last set."""
        return self.curves()[-1][first:] if self.sets else []

    def latest(self) -> dict[str, dict[str, float]]:
        results = self.results()
        return {name: {metric: values[-1] for metric, values in results[name].items()} for name in results}


@contextmanager
def about(name: str) -> Iterator[None]:
    """Names the set of rows in an error about them."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"In {name}: {error}") from error
