"""Sums, products and ratios of numeric columns, which a tree can follow only as a staircase."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from array_api_compat import array_namespace

from gpugbdt.arithmetic.elementwise import where
from gpugbdt.arrays import Array, to_float64
from gpugbdt.compiling import formula, kernel
from gpugbdt.features.derived import Derived, Filler, Upload

OPERATIONS = ("sum", "product", "ratio")
SUM, PRODUCT, RATIO = range(len(OPERATIONS))
MAX_TERMS = 4


@dataclass(frozen=True)
class Combination(Derived):
    sources: tuple[int, ...]
    operation: str
    factors: tuple[float, ...]
    """What each source is first multiplied by. A difference is a sum with 1 and -1."""

    def values(self, columns: Sequence[Array], rows: slice, upload: Upload) -> Array:
        xp, operation = array_namespace(*columns), OPERATIONS.index(self.operation)
        with np.errstate(all="ignore"):
            total, *terms = (
                to_float64(own) * factor for own, factor in zip(columns, self.factors, strict=True)
            )
            for term in terms:
                total = combined(operation, total, term)
            return xp.astype(flushed(total), xp.float32)

    @classmethod
    def fillers(cls, columns: Mapping[int, Self]) -> Sequence[Filler]:
        steps, factors = (
            np.zeros((len(columns), 3 + MAX_TERMS), np.int64),
            np.zeros((len(columns), MAX_TERMS)),
        )
        for number, (position, own) in enumerate(columns.items()):
            size = len(own.sources)
            steps[number, : 3 + size] = position, OPERATIONS.index(own.operation), size, *own.sources
            factors[number, :size] = own.factors
        return [_Combinations(steps, factors)]

    def name(self, sources: Sequence[str], signal_name: Callable[[int], str]) -> str:
        if self.operation != "sum":
            return (" * " if self.operation == "product" else " / ").join(sources)
        terms = (
            f"{'-' if factor < 0 else '+'} {name if abs(factor) == 1 else f'{abs(factor):g} * {name}'}"
            for name, factor in zip(sources, self.factors, strict=True)
        )
        return " ".join(terms).removeprefix("+ ")


@formula
def combined(operation: int, total: Array, term: Array) -> Array:
    """Adding 0 turns -0.0 into 0.0, so that a ratio does not depend on how a zero is stored."""
    if operation == SUM:
        return total + term
    return total * term if operation == PRODUCT else total / (term + 0.0)


@formula
def flushed(value: Array) -> Array:
    """A GPU would round a float32 near this size to 0, and a CPU would not."""
    return where(abs(value) < 1e-37, 0.0, value)


class _Combinations(NamedTuple):
    steps: np.ndarray
    """int64 (columns, 3 + MAX_TERMS): position in a block, operation, number of sources, sources."""
    factors: np.ndarray

    def fill(self, cells: np.ndarray, first: int, end: int, first_of_table: int) -> None:
        _fill_combinations(cells, first, end, *self)


@kernel
def _fill_combinations(
    cells: np.ndarray, first: int, end: int, steps: np.ndarray, factors: np.ndarray
) -> None:
    for column in range(len(steps)):
        position, operation, size = steps[column, 0], steps[column, 1], steps[column, 2]
        for row in range(first, end):
            total = cells[row, steps[column, 3]] * factors[column, 0]
            for term in range(1, size):
                total = combined(
                    operation, total, cells[row, steps[column, 3 + term]] * factors[column, term]
                )
            cells[row, position] = np.float32(flushed(total))
