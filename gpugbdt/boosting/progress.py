"""The progress bar, or the lines of a log in its place."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from gpugbdt.boosting.loop import Stepping
from gpugbdt.compiling import is_watched

QUIET_SECONDS = 3.0
"""A fit that ends sooner shows no bar unless it is asked for."""

REFRESH_SECONDS = 0.1


class ProgressBar:
    """A watcher for `boost`. It reads the metric, and so waits for the device, only when it redraws."""

    def __init__(self, verbose: int | None) -> None:
        self.rounds_per_line = verbose if verbose and verbose > 1 else None
        self.logged_rounds = 0
        verbose = False if self.rounds_per_line else verbose
        is_wanted = is_watched() if verbose is None else verbose
        self.next_draw = time.monotonic() + (0.0 if verbose else QUIET_SECONDS if is_wanted else float("inf"))
        self.bar: Any = None
        self.options: dict[str, Any] = {}
        self.is_shown = False

    @contextmanager
    def stage(self, training: Stepping, title: str = "", stays: bool = True) -> Iterator[Self]:
        """Each stage of a fit has a line of its own, which is wiped at its end unless it `stays`."""
        self.options, self.logged_rounds = {"desc": title, "leave": stays}, training.rounds
        try:
            yield self
            if self.is_shown:
                self._draw(training)
            if self.rounds_per_line and training.rounds > self.logged_rounds:
                self._log(training)
        finally:
            if self.bar is not None:
                self.bar.close()
            self.bar = None

    def __call__(self, training: Stepping) -> None:
        if time.monotonic() >= self.next_draw:
            self._draw(training)
        if self.rounds_per_line and training.rounds % self.rounds_per_line == 0:
            self._log(training)

    def _log(self, training: Stepping) -> None:
        """Trials, whose bars would be wiped, get no lines."""
        if not self.options["leave"]:
            return
        values = [
            f"{rows} {name}={value:.5g}"
            for rows, own in training.latest().items()
            for name, value in own.items()
        ]
        place = f"{self.options['desc']} round {training.rounds}/{training.plan.n_rounds}".strip()
        print(place, *values, sep="  ", flush=True)
        self.logged_rounds = training.rounds

    def _draw(self, training: Stepping) -> None:
        if self.bar is None:
            from tqdm import tqdm

            rounds = {"total": training.plan.n_rounds, "initial": training.rounds}
            self.bar = tqdm(unit="round", mininterval=0, miniters=0, **rounds, **self.options)
        if latest := training.latest():
            name, metrics = latest.popitem()
            self.bar.set_postfix_str("{} {}={:.5g}".format(name, *metrics.popitem()), refresh=False)
        self.bar.update(training.rounds - self.bar.n)
        self.is_shown, self.next_draw = True, time.monotonic() + REFRESH_SECONDS
