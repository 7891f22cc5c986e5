"""The progress bar."""

import sys
import time
from typing import Any

from gpugbdt.boosting.loop import Stepping

QUIET_SECONDS = 3.0
"""A fit that ends sooner shows no bar unless it is asked for."""

REFRESH_SECONDS = 0.1


def is_watched() -> bool:
    """Whether errors go to a terminal or a notebook, and not to a log."""
    stream = sys.stderr
    return stream is not None and (type(stream).__module__.startswith("ipykernel") or stream.isatty())


class ProgressBar:
    """A watcher for `boost`. It reads the metric, and so waits for the device, only when it redraws."""

    def __init__(self, n_rounds: int, verbose: bool | None) -> None:
        self.n_rounds = n_rounds
        is_wanted = is_watched() if verbose is None else verbose
        self.next_draw = time.monotonic() + (0.0 if verbose else QUIET_SECONDS if is_wanted else float("inf"))
        self.bar: Any = None

    def __call__(self, training: Stepping) -> None:
        if time.monotonic() >= self.next_draw:
            self.draw(training)

    def draw(self, training: Stepping) -> None:
        if self.bar is None:
            from tqdm import tqdm

            self.bar = tqdm(
                total=self.n_rounds, initial=training.rounds, unit="round", mininterval=0, miniters=0
            )
        if latest := training.latest():
            name, metrics = latest.popitem()
            self.bar.set_postfix_str("{} {}={:.5g}".format(name, *metrics.popitem()), refresh=False)
        self.bar.update(training.rounds - self.bar.n)
        self.next_draw = time.monotonic() + REFRESH_SECONDS

    def finish(self, training: Stepping) -> None:
        if self.bar is not None:
            self.draw(training)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
