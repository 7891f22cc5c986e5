"""The integer sums of losses and metrics, each in one or two passes."""

import math

import numpy as np

from gpugbdt.arithmetic.fixed_point import MIN_EXPONENT
from gpugbdt.backends.cpu.intrinsics import bits_float, float_bits, int64
from gpugbdt.compiling import compiled, kernel

MAGNITUDE_BITS = 2**63 - 1


@kernel
def find_largest(series: np.ndarray, largest: np.ndarray) -> None:
    """The size of each series' largest value. Sizes order as their bits do, with NaN on top."""
    for number in range(len(series)):
        values, highest = series[number], 0
        for place in range(len(values)):
            highest = max(highest, float_bits(values[place]) & MAGNITUDE_BITS)
        largest[number] = bits_float(highest)


@kernel
def sum_units(
    series: np.ndarray, largest: np.ndarray, bits: int, units: np.ndarray, totals: np.ndarray
) -> None:
    """Write each series' `fixed_point.unit_for`, and its total in those units."""
    for number in range(len(series)):
        above = min(max((float_bits(largest[number]) >> 52) - 1022, MIN_EXPONENT), 1023)
        units[number] = math.ldexp(1.0, above - bits)
        values, scale, total = series[number], 1.0 / units[number], 0
        for place in range(len(values)):
            total += int64(np.rint(values[place] * scale))
        totals[number] = total


@compiled
def running_sums(values: np.ndarray, base: float) -> np.ndarray:
    """With the three `RUNNING_WORDS` written out."""
    sums, largest, worth = np.empty(len(values) + 1), 1e-200, 1.0 / base
    find_largest(values.reshape(1, len(values)), sums)
    largest = max(largest, sums[0])
    sums[0], high, middle, low = 0.0, 0, 0, 0
    for place in range(len(values)):
        rest = values[place] / largest * base
        high += int(np.floor(rest))
        rest = (rest - np.floor(rest)) * base
        middle += int(np.floor(rest))
        low += int(np.ceil((rest - np.floor(rest)) * base))
        sums[place + 1] = (high * worth + middle * (worth * worth) + low * (worth * worth * worth)) * largest
    return sums


@compiled
def later_masses(
    ranks: np.ndarray, masses: np.ndarray, starts: np.ndarray, probes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """From the last row back, each joins a Fenwick tree of the masses by rank."""
    tree, by_rank = np.zeros(len(ranks) + 1, np.int64), np.zeros(len(ranks), np.int64)
    below, equal, row = np.zeros_like(probes), np.empty_like(probes), len(ranks)
    for place in range(len(probes) - 1, -1, -1):
        while row > starts[place]:
            row -= 1
            by_rank[ranks[row]] += masses[row]
            node = ranks[row] + 1
            while node < len(tree):
                tree[node] += masses[row]
                node += node & -node
        node, equal[place] = probes[place], by_rank[probes[place]]
        while node:
            below[place] += tree[node]
            node &= node - 1
    return below, equal
