"""Listing the rows of a tile that a tree draws. Each loop does one thing, so that LLVM can vectorise it."""

from typing import NamedTuple

import numpy as np

from gpugbdt.arithmetic import formulas, hashing
from gpugbdt.backends.cpu.intrinsics import local_array
from gpugbdt.compiling import inlined, subroutine

TILE_ROWS = 1024


class Population(NamedTuple):
    """The rows that trees draw from."""

    sample_below: int
    weights: np.ndarray
    """Empty unless some are 0."""
    numbers: np.ndarray
    """Each row's number among all workers'. Empty on one machine."""


@inlined
def hash_rows(key: int, rows: np.ndarray, count: int, numbers: np.ndarray, hashes: np.ndarray) -> None:
    for place in range(count):
        hashes[place] = numbers[rows[place]] if len(numbers) else rows[place]
    for place in range(count):
        hashes[place] = hashing.row_hash(key, hashes[place])


@inlined
def as_drawn(gradient: float, hessian: float, chance_rates: tuple[float, float]) -> tuple[float, float]:
    """What a row that was drawn by its gradient adds to histograms."""
    squared = formulas.squared_chance(gradient, hessian, chance_rates[0], chance_rates[1])
    weight = formulas.drawn_weight(squared)
    return gradient * weight, hessian * weight


@subroutine
def draw_rows(
    population: Population,
    key: int,
    chance_rates: tuple[float, float],
    gradients: np.ndarray,
    hessians: np.ndarray,
    size: int,
    rows: np.ndarray,
    drawn: tuple[np.ndarray, np.ndarray],
) -> int:
    """Cut a tile's `rows` down to the drawn ones, write their derivatives to `drawn`, and count them.

    `gradients` and `hessians` start at the tile. `chance_rates` are 0 if all rows have the same chance.
    """
    first, is_by_gradient = rows[0], chance_rates[1] != 0
    hashes, is_kept = local_array(TILE_ROWS, np.uint32), local_array(TILE_ROWS, np.uint8)
    hash_rows(key, rows, size, population.numbers, hashes)
    for place in range(size if is_by_gradient else 0):
        squared = formulas.squared_chance(gradients[place], hessians[place], chance_rates[0], chance_rates[1])
        is_kept[place] = formulas.is_drawn(hashes[place], squared)
    for place in range(0 if is_by_gradient else size):
        is_kept[place] = hashes[place] < population.sample_below
    for place in range(size if len(population.weights) else 0):
        is_kept[place] &= population.weights[rows[place]] > 0

    count, (drawn_gradients, drawn_hessians) = 0, drawn
    for place in range(size):
        rows[np.uint64(count)] = first + place
        count += is_kept[place]
    for place in range(count):
        in_tile = np.uint32(rows[place] - first)
        drawn_gradients[place], drawn_hessians[place] = gradients[in_tile], hessians[in_tile]
    for place in range(count if is_by_gradient else 0):
        weighted = as_drawn(drawn_gradients[place], drawn_hessians[place], chance_rates)
        drawn_gradients[place], drawn_hessians[place] = weighted
    return count
