"""Where one column is cut into bins. This runs on the host, so every device gets the same edges.

Bin b holds the values in (edges[b - 1], edges[b]], and the last edge is +inf.
"""

import numpy as np

from gpugbdt.backends.interface import END_VALUES
from gpugbdt.compiling import formula, kernel, subroutine
from gpugbdt.structures.thresholds import FLOAT32_MAX, threshold_between

GAP_SHARE = 8
"""Isolated values get at most one bin in this many."""

NEXT_VALUES = END_VALUES // 2
"""So many gaps at each end are compared with the span of as many values, all of which a survey keeps."""
DWARFING_RATIO = 4.0
"""A gap dwarfs what is this many times smaller. That befalls about one end in a hundred of normal columns."""


def choose_edges(ordered: np.ndarray, masses: np.ndarray, max_bins: int) -> np.ndarray:
    """The edges of a column's ascending float64 values.

    `masses` are their weights as int64. If it is empty, all weigh the same.
    """
    size = len(ordered) + 1
    values, mass, cut_after = np.empty(size), np.zeros(size), np.zeros(size, np.bool_)
    far_gaps = np.empty(max_bins // GAP_SHARE, np.int64)
    return values[: _choose_edges(ordered, masses, max_bins, values, mass, cut_after, far_gaps)].copy()


@kernel
def _choose_edges(
    ordered: np.ndarray,
    masses: np.ndarray,
    max_bins: int,
    values: np.ndarray,
    mass: np.ndarray,
    cut_after: np.ndarray,
    far_gaps: np.ndarray,
) -> int:
    """List the distinct values, then write the edges over them, and count the edges."""
    n_values = total_mass = 0
    for index in range(len(ordered)):
        if index == 0 or ordered[index] != ordered[index - 1]:
            values[n_values] = ordered[index]
            n_values += 1
        own_mass = masses[index] if len(masses) else 1
        mass[n_values - 1] += own_mass
        total_mass += own_mass

    if n_values > max_bins:
        n_values = _join_within_float32(values[:n_values], mass, np.float64(total_mass), max_bins)
    if n_values > max_bins:
        gaps = _cut_at_gaps(values[:n_values], cut_after, far_gaps)
        _cut_by_mass(mass[:n_values], np.float64(total_mass), cut_after, max_bins - gaps)

    n_edges = 0
    for index in range(n_values - 1):
        if n_values <= max_bins or cut_after[index]:
            values[n_edges] = threshold_between(values[index], values[index + 1])
            n_edges += 1
    values[n_edges] = np.inf
    return n_edges + 1


@subroutine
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


@formula
def is_dwarfing(values: np.ndarray, gap: int) -> bool:
    """Whether a gap between distinct values is near an end and dwarfs the span of the next few.

    Such a gap parts a marker of -1 from values that crowd above 0, though it is small beside their spread.
    """
    n_near, below, above = min(NEXT_VALUES, len(values) - NEXT_VALUES), values[gap], values[gap + 1]
    if gap < n_near and above - below > DWARFING_RATIO * (values[gap + NEXT_VALUES] - above):
        return True
    is_near_top = len(values) - 2 - gap < n_near
    return is_near_top and above - below > DWARFING_RATIO * (below - values[gap + 1 - NEXT_VALUES])


@subroutine
def _cut_at_gaps(values: np.ndarray, cut_after: np.ndarray, far_gaps: np.ndarray) -> int:
    """Set outliers apart from the rest and then, while cuts remain, from each other. Count the cuts.

    An outlier lies beyond a gap that is wider than its distance from the median, or that dwarfs the next few.
    `far_gaps` is scratch, with a place for each cut that may be made.
    """
    middle, n_gaps = len(values) // 2, len(values) - 1
    slack = (values[3 * len(values) // 4] - values[len(values) // 4]) / 2
    max_cuts, n_far = len(far_gaps), 0
    # From the outside in, so that the farthest values are set apart first.
    for distance in range(middle, -1, -1):
        for index in (middle - 1 - distance, middle + distance):
            if 0 <= index < n_gaps and n_far < max_cuts:
                nearer = values[index + 1] if index < middle else values[index]
                is_wide = values[index + 1] - values[index] > abs(nearer - values[middle]) + slack
                if is_wide or is_dwarfing(values, index):
                    cut_after[index], far_gaps[n_far] = True, index
                    n_far += 1

    cuts = n_far
    for far in range(n_far):
        cuts += _cut_beyond(far_gaps[far], values, cut_after, max_cuts - cuts)
    return cuts


@subroutine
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
    for index in range(min(first, last), max(first, last)):
        cut_after[index] = True
    return abs(last - first)


@subroutine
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
    for side in range(2):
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
