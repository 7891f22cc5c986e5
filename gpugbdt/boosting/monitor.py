"""The metrics of each round, and the best round so far."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gpugbdt.arrays import Array, to_host
from gpugbdt.losses.base import Loss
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
        self._waiting: list[Array] = []
        self._sign = -1.0 if metrics[-1].greater_is_better else 1.0
        self._rounds = self._best_rounds = first_round
        self._best = math.inf

    def record(self, scores_of: Callable[[str], Array]) -> None:
        self._waiting += self._measure(scores_of)

    def record_start(self, scores_of: Callable[[str], Array]) -> None:
        """Let the rounds of an earlier fit stay the best, if no new one beats them."""
        self._best = self._sign * float(self._measure(scores_of)[-1])

    def _measure(self, scores_of: Callable[[str], Array]) -> list[Array]:
        values = []
        for name, outcomes in self.sets.items():
            scored = Scored(scores_of(name), self.loss, outcomes)
            values += [measure(scored) for measure in self.measures[name]]
        return values

    def results(self) -> Results:
        """This waits for the device."""
        if not self._waiting:
            return self._results
        series = [(name, values) for metrics in self._results.values() for name, values in metrics.items()]
        xp = next(iter(self.sets.values())).xp
        arrived, self._waiting = to_host(xp.stack(self._waiting)).reshape(-1, len(series)).tolist(), []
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
