"""How threads divide a kernel's work.

Every thread runs the kernel's outer loops in full, and does the pieces for which `is_mine` holds. A piece
goes to the first free thread. All sums are of integers, so the result does not depend on which that is.
"""

from collections.abc import Callable

import numpy as np

from gpugbdt.backends.cpu.intrinsics import atomic_add
from gpugbdt.compiling import inlined
from gpugbdt.threads import share_work

WAKE_COST = 60_000
"""Roughly the processor cycles that each thread adds to a launch, since threads start one at a time."""

LINE = 16
"""Counters of different threads lie this far apart, so that they share no cache line."""


def launch(kernel: Callable[..., None], n_threads: int, cost: float, *arguments: object) -> None:
    """Run `kernel(thread, turns, *arguments)` on as many threads as its rough cost in cycles is worth."""
    # This minimises cost / n + WAKE_COST * n.
    n_threads = min(n_threads, int((cost / WAKE_COST) ** 0.5)) or 1
    turns = np.zeros((n_threads + 1) * LINE, np.int64)
    if n_threads == 1:
        kernel(0, turns, *arguments)
    else:
        share_work(lambda thread: kernel(thread, turns, *arguments), n_threads)


@inlined
def is_mine(thread: int, turns: np.ndarray) -> bool:
    """Whether this thread does the next piece. `turns[0]` counts the pieces that have been claimed."""
    passed, claimed = (thread + 1) * LINE, (thread + 1) * LINE + 1
    if turns[passed] == turns[claimed]:
        turns[claimed] = atomic_add(turns, 0, 1) + 1
    turns[passed] += 1
    return turns[passed] == turns[claimed]
