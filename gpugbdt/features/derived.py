"""What every derived column can do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol, Self, TypeAlias

import numpy as np

from gpugbdt.arrays import Array
from gpugbdt.structures.thresholds import shown_threshold

Upload: TypeAlias = Callable[[np.ndarray], Array]
"""Gives an array that a derived column keeps, on the device of the rows. Each is sent there once."""


class Filler(Protocol):
    """Compiled code that works out some derived columns on the host."""

    def fill(self, cells: np.ndarray, first: int, end: int, first_of_table: int) -> None:
        """Write them in rows `first` to `end` of a block, whose row 0 is `first_of_table` in its table."""


class Derived(ABC):
    """A column of numbers that follows from some of the user's. Each value is a float32 or NaN."""

    sources: tuple[int, ...]

    @abstractmethod
    def values(self, columns: Sequence[Array], rows: slice, upload: Upload) -> Array:
        """From the floats that `sources` have in these rows of the table, in any array namespace."""

    @classmethod
    @abstractmethod
    def fillers(cls, columns: Mapping[int, Self]) -> Sequence[Filler]:
        """What writes the `values` of these columns at their positions. Each call costs a microsecond."""

    @abstractmethod
    def name(self, sources: Sequence[str], signal_name: Callable[[int], str]) -> str:
        """For readers, from the names of its sources and of what a statistic can be of."""

    @property
    def has_gaps(self) -> bool:
        return True

    def threshold_text(self, threshold: float) -> str:
        return f"{shown_threshold(threshold):.10g}"

    def recoded(self, new_codes: Mapping[int, np.ndarray], level_counts: np.ndarray) -> Self:
        """With the same values after categories have gained levels, which count as gaps.

        `new_codes` has, for each such category, the new code of each earlier code.
        """
        return self
