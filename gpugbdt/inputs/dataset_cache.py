"""What a `Dataset` keeps from one fit to the next."""

from collections.abc import Callable, Hashable
from functools import partial
from threading import RLock
from typing import Any, TypeVar

from gpugbdt.backends.interface import Backend
from gpugbdt.inputs.fingerprint import Fingerprint
from gpugbdt.structures.bins import BinnedTable
from gpugbdt.tables.batches import Batch

Value = TypeVar("Value")

MAX_TABLES = 4
"""A search over `max_bin` or `class_weight` would otherwise keep a table for every value that it tries."""


def storage_of(backend: Backend) -> Hashable:
    """A key that is equal for backends that can read each other's bins."""
    return type(backend), backend.name, backend.xp.__name__, str(backend.device)


class DatasetCache:
    def __init__(self) -> None:
        self.lock = RLock()
        self.values: dict[Hashable, Any] = {}
        self.tables: dict[tuple[Hashable, Hashable], BinnedTable] = {}
        self.backends: dict[Hashable, Backend] = {}
        self.fingerprint: Fingerprint | None = None

    def opened(self, rows: Batch, open_rows: Callable[[Batch], Batch]) -> Batch:
        """Every fit starts here. If the rows have changed, all that was kept of them is dropped."""
        with self.lock:
            now = Fingerprint(rows)
            if "opened" not in self.values or not self.fingerprint or not now.matches(self.fingerprint):
                self.release()
                self.fingerprint = now
            return self.value("opened", partial(open_rows, now.rows))

    def value(self, key: Hashable, make: Callable[[], Value]) -> Value:
        with self.lock:
            if key not in self.values:
                self.values[key] = make()
            return self.values[key]

    def table(self, backend: Backend, key: Hashable, make: Callable[[], BinnedTable]) -> BinnedTable:
        with self.lock:
            storage = storage_of(backend)
            table = self.tables.pop((storage, key), None)
            if len(self.tables) == MAX_TABLES:
                del self.tables[next(iter(self.tables))]
            self.backends[storage] = backend
            self.tables[storage, key] = table = table or make()
            return table

    def has_table(self, backend: Backend) -> bool:
        with self.lock:
            return any(storage == storage_of(backend) for storage, _ in self.tables)

    def release(self) -> None:
        with self.lock:
            self.fingerprint = None
            self.values.clear()
            self.tables.clear()
            while self.backends:
                self.backends.popitem()[1].return_memory()


class NoCache(DatasetCache):
    """For rows that serve one fit, which should hold only what it still needs."""

    def opened(self, rows: Batch, open_rows: Callable[[Batch], Batch]) -> Batch:
        return open_rows(rows)

    def value(self, key: Hashable, make: Callable[[], Value]) -> Value:
        return make()

    def table(self, backend: Backend, key: Hashable, make: Callable[[], BinnedTable]) -> BinnedTable:
        return make()
