"""Several trainings that advance together, and stop by the mean of their held-out metrics."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from gpugbdt.boosting.monitor import HELD_OUT
from gpugbdt.boosting.plan import Plan
from gpugbdt.boosting.stopping import Stopping
from gpugbdt.boosting.training import Training


class Lockstep:
    def __init__(self, trainings: list[Training]) -> None:
        """A training that has done its own rounds keeps its metrics while the others go on."""
        self.trainings, self.rounds = trainings, 0
        self.plan: Plan = max((training.plan for training in trainings), key=lambda plan: plan.n_rounds)
        self.stopping = Stopping(self.plan, partial(_mean_values_from, trainings))

    def step(self) -> None:
        for training in self.trainings:
            if training.rounds < training.plan.n_rounds:
                training.step()
        self.rounds += 1

    def wait(self) -> None:
        for training in self.trainings:
            training.wait()

    def latest(self) -> dict[str, dict[str, float]]:
        values = [training.latest()[HELD_OUT] for training in self.trainings]
        return {HELD_OUT: {name: float(np.mean([own[name] for own in values])) for name in values[0]}}


def side_by_side(curves: Sequence[Sequence[float]]) -> np.ndarray:
    """As (rounds, curves). A curve that ends early keeps its last value."""
    n_rounds = max(map(len, curves))
    return np.column_stack([np.pad(curve, (0, n_rounds - len(curve)), "edge") for curve in curves])


def _mean_values_from(trainings: list[Training], first: int) -> list[float]:
    # Each curve starts a round early, or at its last, so that none is empty.
    starts = [max(0, min(first, training.rounds) - 1) for training in trainings]
    curves = [training.monitor.values_from(start) for training, start in zip(trainings, starts, strict=True)]
    return side_by_side(curves).mean(axis=1)[bool(first) :].tolist()
