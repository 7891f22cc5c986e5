"""The metrics of each round, and the best round so far."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gpugbdt.arrays import Array, to_host
from gpugbdt.boosting.loop import ROUNDS_AHEAD
from gpugbdt.losses.base import Link, Loss
from gpugbdt.losses.outcomes import Outcomes
from gpugbdt.metrics.base import Metric, Scored

Results = dict[str, dict[str, list[float]]]
"""By set of rows, then by metric, the value after each round."""


class Monitor:
    """Values wait on the device until someone reads them. The last metric of the last set is the judge."""

    def __init__(
        self, loss: Loss, metrics: list[Metric], sets: dict[str, Outcomes], first_round: int
    ) -> None:
        self.loss, self.sets, self.measures = loss, sets, {}
        for name, outcomes in sets.items():
            with about(name):
                self.measures[name] = [metric.prepare(loss, outcomes) for metric in metrics]
        self._results: Results = {name: {metric.name: [] for metric in metrics} for name in sets}
        self.is_device_code = loss.link is not Link.SORT and all(metric.is_device_code for metric in metrics)
        self._waiting = 0
        if sets:
            rows = next(iter(sets.values()))
            self._latest, self._log = (
                rows.xp.empty((*rounds, len(sets) * len(metrics)), dtype=rows.xp.float64, device=rows.device)
                for rounds in ((), (ROUNDS_AHEAD,))
            )
        self._sign = -1.0 if metrics[-1].greater_is_better else 1.0
        self._rounds = self._best_rounds = first_round
        self._best = math.inf

    def measure(self, scores_of: Callable[[str], Array]) -> None:
        """The values always go to the same place, as those of a replayed graph must."""
        place = 0
        for name, outcomes in self.sets.items():
            scored = Scored(scores_of(name), self.loss, outcomes)
            for measure in self.measures[name]:
                self._latest[place] = measure(scored)
                place += 1

    def record(self) -> None:
        """Keep what was last measured as the next round's values."""
        if self._waiting == ROUNDS_AHEAD:
            self.results()
        self._log[self._waiting, :] = self._latest
        self._waiting += 1

    def record_start(self, scores_of: Callable[[str], Array]) -> None:
        """Let the rounds of an earlier fit stay the best, if no new one beats them."""
        self.measure(scores_of)
        self._best = self._sign * float(self._latest[-1])

    def results(self) -> Results:
        """This waits for the device."""
        if not self._waiting:
            return self._results
        series = [(name, values) for metrics in self._results.values() for name, values in metrics.items()]
        arrived, self._waiting = to_host(self._log[: self._waiting, :]).tolist(), 0
        for row in arrived:
            self._rounds += 1
            for (name, values), value in zip(series, row, strict=True):
                if math.isnan(value):
                    raise ValueError(f"The metric {name} is NaN after round {self._rounds}")
                values.append(value)
            if self._sign * row[-1] < self._best or not self._best_rounds:
                self._best, self._best_rounds = self._sign * row[-1], self._rounds
        return self._results

    def latest(self) -> dict[str, dict[str, float]]:
        results = self.results()
        return {name: {metric: values[-1] for metric, values in results[name].items()} for name in results}

    def has_stalled(self, patience: int) -> bool:
        """The best round only moves on, so the device is asked only when the last known one is too old."""
        rounds = self._rounds + self._waiting
        return rounds - self._best_rounds >= patience and rounds - self.best_rounds >= patience

    @property
    def best_rounds(self) -> int:
        """How many rounds the best model has, an earlier fit's included."""
        self.results()
        return self._best_rounds


@contextmanager
def about(name: str) -> Iterator[None]:
    """Names the set of rows in an error about them."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"In {name}: {error}") from error
