"""A thread pool for functions that release the GIL.

Numba's own `parallel=True` aborts on concurrent calls or kills forked children, depending on its layer.
"""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import joblib

Task = TypeVar("Task")
Result = TypeVar("Result")


def thread_count(n_jobs: int | None) -> int:
    """None means every core that the process may use; -2 means all but one, as in joblib."""
    cores = joblib.cpu_count()
    return cores if n_jobs is None else n_jobs if n_jobs > 0 else max(1, cores + 1 + n_jobs)


@cache
def _pool(n_threads: int, process: int) -> ThreadPoolExecutor:
    """Threads do not survive a fork, so each process has pools of its own."""
    return ThreadPoolExecutor(n_threads, thread_name_prefix="gpugbdt")


def map_in_threads(function: Callable[[Task], Result], tasks: Iterable[Task], n_threads: int) -> list[Result]:
    return list((map if n_threads == 1 else _pool(n_threads, os.getpid()).map)(function, tasks))
