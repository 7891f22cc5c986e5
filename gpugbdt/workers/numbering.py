"""Where one worker's rows lie among those of all. Every hash of a row is drawn from that place."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from gpugbdt.workers.reducer import Reducer


@dataclass(frozen=True, eq=False)
class Numbering:
    """A worker holds runs of consecutive rows, in ascending order."""

    places: Sequence[int]
    firsts: np.ndarray
    counts: np.ndarray
    total: int
    reducer: Reducer

    @classmethod
    def agree(cls, places: Sequence[int], counts: Sequence[int] | np.ndarray, reducer: Reducer) -> Self:
        """Number the runs of every worker, in order of their places and then of their workers' ranks."""
        runs = reducer.gather((np.array(places, np.int64), np.array(counts, np.int64)))
        every_place, every_count = (np.concatenate(column) for column in zip(*runs, strict=True))
        order, firsts = np.argsort(every_place, kind="stable"), np.empty_like(every_count)
        firsts[order] = np.cumsum(every_count[order]) - every_count[order]
        own = firsts[sum(len(run) for run, _ in runs[: reducer.rank]) :][: len(places)]
        return cls(places, own, runs[reducer.rank][1], int(every_count.sum()), reducer)

    def of_subset(self, rows: np.ndarray) -> Self:
        """The numbering of a table that has only these ascending rows of this worker."""
        counts = np.diff(np.searchsorted(rows, np.cumsum(self.counts)), prepend=0)
        return self.agree(self.places, counts, self.reducer)

    @property
    def _shifts(self) -> np.ndarray:
        return self.firsts - (np.cumsum(self.counts) - self.counts)

    def numbers(self) -> np.ndarray:
        """The number of each of this worker's rows, counted over all workers."""
        return np.arange(self.counts.sum()) + np.repeat(self._shifts, self.counts)

    def everywhere(self, values: np.ndarray) -> np.ndarray:
        """Every worker's values on the host, in the order of their rows' numbers."""
        if not self.reducer.is_distributed:
            return values
        numbers, parts = zip(*self.reducer.gather((self.numbers(), values)), strict=True)
        return np.concatenate([part for part in parts if len(part)])[np.argsort(np.concatenate(numbers))]

    def own_rows(self, numbers: np.ndarray) -> np.ndarray:
        """This worker's rows that have one of these ascending numbers."""
        starts, ends = np.searchsorted(numbers, [self.firsts, self.firsts + self.counts])
        runs = [
            numbers[start:end] - shift for start, end, shift in zip(starts, ends, self._shifts, strict=True)
        ]
        return np.concatenate([numbers[:0], *runs])
