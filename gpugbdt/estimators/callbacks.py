"""What a callback is shown after each round."""

from collections.abc import Callable
from typing import Any

from gpugbdt.boosting.monitor import Results
from gpugbdt.runs.run import Run


class Progress:
    """What a callback is given after each round, valid only while it runs.

    Reading a metric waits for the device.
    """

    def __init__(self, run: Run, snapshot: Callable[[], Any]) -> None:
        self._run, self._snapshot = run, snapshot
        self.rounds = run.training.rounds
        """The rounds that the model now has, an earlier fit's included."""

    @property
    def metrics(self) -> dict[str, dict[str, float]]:
        """This round's values, by set of rows and then by metric."""
        return self._run.training.latest()

    @property
    def evals_result(self) -> Results:
        """Every round's, as `evals_result_` will hold them."""
        return self._run.evals_result()

    def estimator(self) -> Any:
        """A separate estimator, as `fit` would leave it if it ended now, without its callbacks."""
        return self._snapshot()
