"""Helper threads for functions that release the GIL.

Numba's own `parallel=True` aborts on concurrent calls or kills forked children, depending on its layer.
Here the caller works too, and never waits for a helper that has not started. So calls may nest or overlap,
and all of them together use no more helpers than the widest one asks for. The same helpers run the
CPU's kernels (`backends/cpu/helper_threads.py`).
"""

import os
from collections.abc import Callable, Iterable
from functools import cache
from queue import SimpleQueue
from threading import Lock, Thread
from typing import TypeVar

import joblib

Task = TypeVar("Task")
Result = TypeVar("Result")


def thread_count(n_jobs: int | None) -> int:
    """The threads for `n_jobs`. None means every core that the process may use, and -2 all but one."""
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    return max(1, _usable_cores(os.getpid()) + 1 + (n_jobs or -1))


@cache
def _usable_cores(process: int) -> int:
    """joblib and Dask tell a worker process its share of the cores through OMP_NUM_THREADS."""
    share, cores = os.environ.get("OMP_NUM_THREADS", ""), joblib.cpu_count()
    return min(cores, int(share)) if share.isdecimal() else cores


class _Offer:
    """Work that waits for a helper thread. Either a helper accepts it, or the caller withdraws it first."""

    def __init__(self, work: Callable[[int], object], thread: int) -> None:
        self.work: Callable[[int], object] | None = work
        self.thread, self.lock = thread, Lock()
        self.error: BaseException | None = None

    def accept(self) -> None:
        if self.lock.acquire(blocking=False):
            try:
                if self.work is not None:
                    self.work(self.thread)
            except BaseException as error:
                self.error = error
            self.lock.release()

    def withdraw(self) -> None:
        with self.lock:
            self.work = None


class _Helpers:
    def __init__(self) -> None:
        self.offers: SimpleQueue[Callable[[], object]] = SimpleQueue()
        self.count, self.lock = 0, Lock()

    def hire(self, count: int) -> None:
        with self.lock:
            while self.count < count:
                Thread(target=self._serve, name="gpugbdt", daemon=True).start()
                self.count += 1

    def _serve(self) -> None:
        while True:
            self.offers.get()()


@cache
def _helpers(process: int) -> _Helpers:
    """Threads do not survive a fork, so each process has helpers of its own."""
    return _Helpers()


def start_on_helpers(work: Callable[[], object], n_calls: int, n_helpers: int) -> None:
    """Queue `n_calls` calls of `work` without waiting for them, with at least `n_helpers` threads running."""
    helpers = _helpers(os.getpid())
    helpers.hire(n_helpers)
    for _ in range(n_calls):
        helpers.offers.put(work)


def share_work(work: Callable[[int], object], n_threads: int) -> None:
    """Call `work(0)` here and `work(1)`, `work(2)`... on helpers. Any one call must be able to do it all."""
    helpers, offers = _helpers(os.getpid()), [_Offer(work, thread) for thread in range(1, n_threads)]
    helpers.hire(len(offers))
    try:
        for offer in offers:
            helpers.offers.put(offer.accept)
        work(0)
    finally:
        for offer in offers:
            offer.withdraw()
    for offer in offers:
        if offer.error is not None:
            raise offer.error


def map_in_threads(function: Callable[[Task], Result], tasks: Iterable[Task], n_threads: int) -> list[Result]:
    waiting = list(enumerate(tasks))[::-1]
    results: dict[int, Result] = {}
    lock = Lock()

    def work(thread: int) -> None:
        try:
            while True:
                with lock:
                    if not waiting:
                        return
                    position, task = waiting.pop()
                results[position] = function(task)
        finally:
            # After an error or an interrupt, the other threads stop too.
            with lock:
                waiting.clear()

    share_work(work, min(n_threads, len(waiting)))
    return [results[position] for position in range(len(results))]
