"""Where one column is cut into bins. This runs on the host, so every device gets the same edges.

Bin b holds the values in (edges[b - 1], edges[b]], and the last edge is +inf.
"""

import numpy as np

from gpugbdt.backends.interface import END_VALUES
from gpugbdt.compiling import compiled
from gpugbdt.structures.thresholds import FLOAT32_MAX, threshold_between

GAP_SHARE = 8
"""Isolated values get at most one bin in this many."""

NEXT_VALUES = END_VALUES // 2
"""So many gaps at each end are compared with the span of as many values, all of which a survey keeps."""
DWARFING_RATIO = 4.0
"""A gap dwarfs what is this many times smaller. That befalls about one end in a hundred of normal columns."""


@compiled
def choose_edges(ordered: np.ndarray, masses: np.ndarray, max_bins: int) -> np.ndarray:
    """The edges of a column's ascending float64 values.

    `masses` are their weights as int64. If it is empty, all weigh the same.
    """
    values = np.empty(len(ordered))
    mass = np.zeros(len(ordered))
    n_values = 0
    total_mass = float(masses.sum() if len(masses) else len(ordered))
    for index in range(len(ordered)):
        if index == 0 or ordered[index] != ordered[index - 1]:
            values[n_values] = ordered[index]
            n_values += 1
        mass[n_values - 1] += masses[index] if len(masses) else 1

    if n_values > max_bins:
        n_values = _join_within_float32(values[:n_values], mass[:n_values], total_mass, max_bins)
    cut_after = np.ones(n_values, np.bool_)
    if n_values > max_bins:
        cut_after[:] = False
        gaps = _cut_at_gaps(values[:n_values], cut_after, max_bins // GAP_SHARE)
        _cut_by_mass(mass[:n_values], total_mass, cut_after, max_bins - gaps)

    edges = np.empty(max_bins)
    n_edges = 0
    for index in range(n_values - 1):
        if cut_after[index]:
            edges[n_edges] = threshold_between(values[index], values[index + 1])
            n_edges += 1
    edges[n_edges] = np.inf
    return edges[: n_edges + 1].copy()


@compiled
def _join_within_float32(values: np.ndarray, mass: np.ndarray, total_mass: float, max_bins: int) -> int:
    """Join, in place, each run of values that round to one float32, and return how many values are left.

    No float32-safe edge could part such a run. One that would fill several bins, or that lies beyond
    the range of float32, is left as it is.
    """
    max_length, max_mass = -(-len(values) // max_bins), 2 * total_mass / max_bins
    n_kept = index = 0
    while index < len(values):
        value, run_mass, end = values[index], mass[index], index + 1
        while end < len(values) and np.float32(values[end]) == np.float32(value):
            run_mass += mass[end]
            end += 1
        if end == index + 1 or (
            end - index <= max_length and run_mass <= max_mass and abs(value) < FLOAT32_MAX
        ):
            values[n_kept], mass[n_kept] = value, run_mass
            n_kept += 1
        else:
            for member in range(index, end):
                values[n_kept], mass[n_kept] = values[member], mass[member]
                n_kept += 1
        index = end
    return n_kept


@compiled
def dwarfing_gaps(values: np.ndarray) -> np.ndarray:
    """For each gap between distinct values, whether it is near an end and dwarfs the span of the next few.

    Such a gap parts a marker of -1 from values that crowd above 0, though it is small beside their spread.
    """
    last = len(values) - 1
    dwarfs = np.zeros(max(last, 0), np.bool_)
    for low in range(min(NEXT_VALUES, len(values) - NEXT_VALUES)):
        high = last - low
        if values[low + 1] - values[low] > DWARFING_RATIO * (values[low + NEXT_VALUES] - values[low + 1]):
            dwarfs[low] = True
        if values[high] - values[high - 1] > DWARFING_RATIO * (values[high - 1] - values[high - NEXT_VALUES]):
            dwarfs[high - 1] = True
    return dwarfs


@compiled
def _cut_at_gaps(values: np.ndarray, cut_after: np.ndarray, max_cuts: int) -> int:
    """Set outliers apart from the rest and then, while cuts remain, from each other. Count the cuts.

    An outlier lies beyond a gap that is wider than its distance from the median, or that dwarfs the next few.
    """
    middle, n_gaps = len(values) // 2, len(values) - 1
    slack = (values[3 * len(values) // 4] - values[len(values) // 4]) / 2
    dwarfs, far_gaps, n_far = dwarfing_gaps(values), np.empty(max_cuts, np.int64), 0
    # From the outside in, so that the farthest values are set apart first.
    for distance in range(middle, -1, -1):
        for index in (middle - 1 - distance, middle + distance):
            if 0 <= index < n_gaps and n_far < max_cuts:
                nearer = values[index + 1] if index < middle else values[index]
                if dwarfs[index] or values[index + 1] - values[index] > abs(nearer - values[middle]) + slack:
                    cut_after[index], far_gaps[n_far] = True, index
                    n_far += 1

    cuts = n_far
    for gap in far_gaps[:n_far]:
        cuts += _cut_beyond(gap, values, cut_after, max_cuts - cuts)
    return cuts


@compiled
def _cut_beyond(gap: int, values: np.ndarray, cut_after: np.ndarray, max_cuts: int) -> int:
    """Part all the values from a gap out to the next cut, such as 9998 and 9999, or none. Count the cuts."""
    middle = len(values) // 2
    outward, inner, first = (-1, gap + 1, gap) if gap < middle else (1, gap, gap + 1)
    last = first
    while 0 < last < len(values) - 1 and not cut_after[min(last, last + outward)]:
        last += outward
    # A gap that dwarfs neither what lies beyond it nor its distance from the median is usual in a heavy tail.
    scale = min(abs(values[last] - values[first]), abs(values[inner] - values[middle]))
    if abs(last - first) > max_cuts or values[gap + 1] - values[gap] <= DWARFING_RATIO * scale:
        return 0
    cut_after[min(first, last) : max(first, last)] = True
    return abs(last - first)


@compiled
def _cut_by_mass(mass: np.ndarray, total_mass: float, cut_after: np.ndarray, n_bins: int) -> None:
    """A value heavier than a bin's fair share gets one bin, and the others share the rest equally."""
    share, n_heavy, light_mass = total_mass / n_bins, 0, total_mass
    while True:
        counted = 0
        for value_mass in mass:
            counted += value_mass > share
        if counted == n_heavy:
            break
        n_heavy, light_mass = counted, 0.0
        for value_mass in mass:
            light_mass += 0.0 if value_mass > share else value_mass
        share = light_mass / (n_bins - n_heavy)

    spare = n_bins - 1
    for side in (0, 1):
        for index in range(len(mass) - 1):
            if mass[index + side] > share and spare > 0 and not cut_after[index]:
                cut_after[index] = True
                spare -= 1

    passed, previous_bin = 0.0, 0
    for index in range(len(mass)):
        if mass[index] <= share:
            this_bin = min(int((passed + mass[index] / 2) * (spare + 1) / light_mass), spare)
            if this_bin != previous_bin and index > 0:
                cut_after[index - 1] = True
            passed, previous_bin = passed + mass[index], this_bin
