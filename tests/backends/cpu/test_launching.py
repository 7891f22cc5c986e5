"""Helpers that join a running kernel."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numba import njit

from gpugbdt.backends.cpu.helper_threads import RETIRED, leads, team_of, this_call
from gpugbdt.backends.cpu.intrinsics import atomic_add, atomic_read
from gpugbdt.backends.cpu.launching import is_mine, launch

MUCH_WORK = 1e12


@njit(nogil=True)
def meet(thread, turns, arrived, quorum, seen, named):
    """Stays until `quorum` threads are here, or for a minute or more."""
    if leads(turns, this_call()):
        return
    atomic_add(arrived, 0, 1)
    seen[thread] += named[0] + named[1][thread]
    for _ in range(2**38):
        if atomic_read(arrived, 0) >= quorum:
            break


@njit(nogil=True)
def count_pieces(thread, turns, visits):
    if leads(turns, this_call()):
        return
    for piece in range(len(visits)):
        if is_mine(thread, turns):
            atomic_add(visits, piece, 1)


@pytest.mark.parametrize("n_threads", [4, 1, 2])
def test_each_thread_gets_the_arguments_and_a_number_of_its_own(n_threads):
    arrived, seen = np.zeros(1, np.int64), np.zeros(6)
    # Compiling takes long enough for the helpers to go back to sleep.
    launch(meet, 1, 0, arrived.copy(), 1, seen.copy(), (0.5, np.arange(6.0)))
    launch(meet, n_threads, MUCH_WORK, arrived, n_threads, seen, (0.5, np.arange(6.0)))
    np.testing.assert_array_equal(seen, np.where(np.arange(6) < n_threads, np.arange(6) + 0.5, 0))


def test_every_piece_is_done_once_while_callers_compete():
    def launch_often(n_threads):
        visits = np.zeros(500, np.int64)
        for _ in range(300):
            launch(count_pieces, n_threads, MUCH_WORK, visits)
        return set(visits)

    with ThreadPoolExecutor(3) as callers:
        assert list(callers.map(launch_often, (2, 3, 5))) == [{300}] * 3


def test_a_failed_launch_leaves_the_team_whole():
    with pytest.raises(TypeError):
        launch(count_pieces, 3, MUCH_WORK)
    visits = np.zeros(50, np.int64)
    launch(count_pieces, 2, MUCH_WORK, visits)
    assert set(visits) == {1}
    assert not team_of(os.getpid()).claims


def test_an_error_in_a_shared_kernel_is_not_lost():
    @njit(nogil=True)
    def fail(thread, turns):
        if not leads(turns, this_call()):
            raise ValueError

    with pytest.raises(RuntimeError, match="fail raised an error"):
        launch(fail, 2, MUCH_WORK)


def test_an_interrupt_leaves_no_claim(monkeypatch):
    class Interrupted(set):
        def add(self, claim):
            super().add(claim)
            raise KeyboardInterrupt

    monkeypatch.setattr(team_of(os.getpid()), "claims", claims := Interrupted())
    with pytest.raises(KeyboardInterrupt):
        launch(count_pieces, 2, MUCH_WORK, np.zeros(5, np.int64))
    assert not claims


def test_helpers_go_back_to_sleep():
    launch(count_pieces, 3, MUCH_WORK, np.zeros(50, np.int64))
    team, deadline = team_of(os.getpid()), time.monotonic() + 60
    while team.board[RETIRED] < team.n_called and time.monotonic() < deadline:
        time.sleep(0.001)
    assert team.board[RETIRED] == team.n_called >= 2
