"""The helper threads, and how many of them a process takes."""

from threading import Barrier, get_ident

import joblib
import pytest

from gpugbdt import threads
from gpugbdt.threads import map_in_threads, share_work, thread_count


def test_results_keep_their_order_when_calls_nest():
    sums = map_in_threads(lambda size: sum(map_in_threads(abs, range(size), 3)), range(40), 3)
    assert sums == [size * (size - 1) // 2 for size in range(40)]


def test_as_many_threads_work_as_were_asked_for():
    def meet(barrier):
        barrier.wait()
        return get_ident()

    assert len(set(map_in_threads(meet, [Barrier(4, timeout=30)] * 12, 4))) == 4
    assert set(map_in_threads(meet, [Barrier(1)] * 12, 1)) == {get_ident()}


def test_a_helpers_error_reaches_the_caller():
    barrier = Barrier(2, timeout=30)
    with pytest.raises(ZeroDivisionError):
        share_work(lambda thread: (barrier.wait(), 1 / (thread - 1)), 2)


@pytest.mark.parametrize(
    ("share", "n_jobs", "expected"),
    [("", None, 8), ("", -2, 7), ("", -20, 1), ("3", None, 3), ("3", -1, 3), ("3", 5, 5), ("64", None, 8)],
)
def test_a_worker_keeps_to_its_share_of_the_cores(share, n_jobs, expected, monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 8)
    monkeypatch.setattr(threads, "_usable_cores", threads._usable_cores.__wrapped__)
    monkeypatch.setenv("OMP_NUM_THREADS", share)
    assert thread_count(n_jobs) == expected
