"""Several trainings that advance together, and are judged by their mean."""

import numpy as np

from gpugbdt.boosting.training import HELD_OUT, Training


class Folds:
    def __init__(self, trainings: list[Training], lengths: list[int], patience: int | None) -> None:
        """Default lengths follow from each fold's rows. A fold that has reached its own keeps its score."""
        self.trainings, self.lengths, self.patience, self.rounds = trainings, lengths, patience, 0
        self._sign = -1.0 if trainings[0].problem.metrics[-1].greater_is_better else 1.0
        self._best, self.best_rounds = np.inf, 0

    def step(self) -> None:
        for training, length in zip(self.trainings, self.lengths, strict=True):
            if training.rounds < length:
                training.step()
        self.rounds += 1
        if self.patience:
            judged = self._sign * self.latest()[HELD_OUT].popitem()[1]
            if judged < self._best or not self.best_rounds:
                self._best, self.best_rounds = judged, self.rounds

    def wait(self) -> None:
        for training in self.trainings:
            training.wait()

    def latest(self) -> dict[str, dict[str, float]]:
        values = [training.latest()[HELD_OUT] for training in self.trainings]
        return {HELD_OUT: {name: float(np.mean([own[name] for own in values])) for name in values[0]}}

    @property
    def has_stalled(self) -> bool:
        return self.patience is not None and self.rounds - self.best_rounds >= self.patience

    def scores(self) -> dict[str, np.ndarray]:
        """By metric, as (rounds, folds)."""
        results = [training.monitor.results()[HELD_OUT] for training in self.trainings]
        return {
            name: np.column_stack(
                [np.pad(own[name], (0, self.rounds - len(own[name])), "edge") for own in results]
            )
            for name in results[0]
        }
