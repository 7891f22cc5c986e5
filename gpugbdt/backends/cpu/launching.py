"""How threads divide a kernel's work.

A kernel opens with `if leads(turns, this_call()): return`. Every thread then runs its outer loops in full,
and does the pieces for which `is_mine` holds. A piece goes to the first free thread. All sums are of
integers, so the result does not depend on which that is.
"""

import os
from collections.abc import Callable

import numpy as np

from gpugbdt.backends.cpu.helper_threads import (
    CLAIMED,
    FAILED,
    FIRST_THREAD,
    LINE,
    MAX_THREADS,
    WANTED,
    new_board,
    team_of,
)
from gpugbdt.backends.cpu.intrinsics import atomic_add
from gpugbdt.compiling import inlined

JOIN_COST, WAKE_COST = 8_000, 30_000
"""Roughly the processor cycles that a helper adds to a launch if it is watching, and if it is asleep."""


def launch(kernel: Callable[..., None], n_threads: int, cost: float, *arguments: object) -> None:
    """Run `kernel(thread, turns, *arguments)` on as many threads as its rough cost in cycles is worth.

    It runs on this thread alone while another has the helpers.
    """
    # This minimises cost / n + JOIN_COST * n.
    n_threads = min(n_threads, int((cost / JOIN_COST) ** 0.5), MAX_THREADS)
    if n_threads > 1:
        team, claim = team_of(os.getpid()), object()
        # Unlike a lock, a claim can be dropped without knowing whether Ctrl-C came before it was made.
        try:
            team.claims.add(claim)
            if len(team.claims) == 1:
                team.gather(n_threads - 1, min(n_threads, int((cost / WAKE_COST) ** 0.5)) - 1)
                kernel(0, team.board, *arguments)
                if team.board[WANTED] or team.board[FAILED]:
                    raise RuntimeError(f"{kernel.__name__} raised an error, or did not call `leads`")
                return
        finally:
            team.claims.discard(claim)
    kernel(0, new_board(1), *arguments)


@inlined
def is_mine(thread: int, turns: np.ndarray) -> bool:
    """Whether this thread does the next piece."""
    passed, claimed = FIRST_THREAD + thread * LINE, FIRST_THREAD + thread * LINE + 1
    if turns[passed] == turns[claimed]:
        turns[claimed] = atomic_add(turns, CLAIMED, 1) + 1
    turns[passed] += 1
    return turns[passed] == turns[claimed]
