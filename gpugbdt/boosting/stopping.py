"""The one rule for stopping early."""

import math
from collections.abc import Callable, Sequence

from gpugbdt.boosting.plan import Plan


class Stopping:
    """Finds the best round so far. `values_from(n)` gives the metric after each new round but the first n."""

    def __init__(
        self,
        plan: Plan,
        values_from: Callable[[int], Sequence[float]],
        first_round: int = 0,
        first_value: float | None = None,
    ) -> None:
        """With the `first_value` of an earlier model, its rounds stay the best unless a new one beats it."""
        self.patience, self._values_from = plan.patience, values_from
        self._min_rounds, self._first_value = plan.min_rounds, first_value
        self._sign = -1.0 if plan.metrics[-1].greater_is_better else 1.0
        self._first_round = self._rounds = self._best_rounds = first_round
        self._best = math.inf if first_value is None else self._sign * first_value

    def best_rounds(self) -> int:
        """How many rounds the best model has. This waits for the device."""
        for value in self._values_from(self._rounds - self._first_round):
            self._rounds += 1
            if self._sign * value < self._best or self._rounds <= self._min_rounds:
                self._best, self._best_rounds = self._sign * value, self._rounds
        return self._best_rounds

    def value_after(self, rounds: int) -> float | None:
        """The metric of the model with this many rounds."""
        n_new = rounds - self._first_round
        return self._values_from(n_new - 1)[0] if n_new else self._first_value

    def has_stalled(self, rounds: int) -> bool:
        """The best round only moves on, so the device is asked only when the last known one is too old."""
        if self.patience is None or rounds - self._best_rounds < self.patience:
            return False
        return rounds - self.best_rounds() >= self.patience
