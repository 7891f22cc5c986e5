"""The boosting loop."""

import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol, TypeVar

from gpugbdt.boosting.plan import Plan
from gpugbdt.boosting.stopping import Stopping

ROUNDS_AHEAD = 16
"""The host queues at most this many rounds for the device, so that the bar and Ctrl-C keep up with it."""


class Stepping(Protocol):
    """A `Training`, or several in `Lockstep`."""

    plan: Plan
    stopping: Stopping
    rounds: int

    def step(self) -> None: ...

    def wait(self) -> None: ...

    def latest(self) -> dict[str, dict[str, float]]: ...


Stepper = TypeVar("Stepper", bound=Stepping)


def boost(training: Stepper, watchers: Sequence[Callable[[Stepper], object]] = ()) -> None:
    """Add trees until the plan has its rounds, the metric stalls, or a watcher returns true."""
    with _interrupts_between_rounds() as check_for_interrupt:
        while training.rounds < training.plan.n_rounds:
            training.step()
            if training.rounds % ROUNDS_AHEAD == 0:
                training.wait()
            stops = [watcher(training) for watcher in watchers]
            check_for_interrupt()
            if any(stops) or training.stopping.has_stalled(training.rounds):
                break


@contextmanager
def _interrupts_between_rounds() -> Iterator[Callable[[], None]]:
    """Holds back one Ctrl-C until the round is whole. A second is raised at once."""
    pressed: list[object] = []

    def check() -> None:
        if pressed:
            raise KeyboardInterrupt

    def note(*_: object) -> None:
        check()
        pressed.append(True)

    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield check
        return
    signal.signal(signal.SIGINT, note)
    try:
        yield check
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    check()
