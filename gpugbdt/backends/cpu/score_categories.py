"""A group's categorical features, whose levels are sorted into buckets that are then searched like bins."""

from typing import NamedTuple

import numpy as np

from gpugbdt.arithmetic import formulas
from gpugbdt.arithmetic.elementwise import maximum, minimum
from gpugbdt.arithmetic.formulas import CATEGORY_BUCKETS
from gpugbdt.backends.cpu.build_histograms import GRADIENT, HESSIAN
from gpugbdt.backends.cpu.cell_layout import LANES
from gpugbdt.backends.cpu.intrinsics import int64
from gpugbdt.backends.cpu.score_splits import Search, lock, unlock
from gpugbdt.backends.cpu.views import Record
from gpugbdt.compiling import inlined, subroutine

ABSENT = CATEGORY_BUCKETS
"""The bucket of the missing values, and of the levels that a node lacks."""


class Buckets(NamedTuple):
    sums: np.ndarray
    """Scratch for the cells of a group of buckets."""
    levels: np.ndarray
    """Scratch for each lane's levels that the node has, each with its bucket in the low byte."""
    ends: np.ndarray
    """Where each lane's part of `levels` ends."""
    smoothing: float
    level_cost: float


@subroutine
def fill_buckets(
    search: Search, candidates: np.ndarray, features: np.ndarray, cells: np.ndarray, buckets: Buckets
) -> None:
    """Sum each candidate's levels into buckets, and give the candidate its missing bucket and its cost."""
    (sums, levels, ends, smoothing, level_cost), channels = buckets, search.channels
    for index in range((ABSENT + 1) * LANES * channels):
        sums[index] = 0
    end = 0
    for lane in range(LANES):
        if candidates[lane].number >= 0:
            feature, own = features[lane], cells[lane * channels :]
            present = levels[end : end + _sort_levels(search, smoothing, feature, own, levels[end:])]
            _sum_buckets(search, present, feature.width, own, sums[lane * channels :])
            candidates[lane].missing_bin = ABSENT
            candidates[lane].cost = max(len(present) - 2, 0) * level_cost
            end += len(present)
        ends[lane] = end


@subroutine
def note_levels(
    node: Record, candidates: np.ndarray, features: np.ndarray, buckets: Buckets, words: np.ndarray
) -> None:
    """If the node has taken the split of a candidate, set the bits of the levels that go left."""
    lock(node)
    for lane in range(LANES):
        if node.feature < 0 or node.feature != candidates[lane].number:
            continue
        for word in range(len(words)):
            words[word] = node.missing_left * (
                (1 << min(max(features[lane].value_bins - 32 * word, 0), 32)) - 1
            )
        for level in buckets.levels[buckets.ends[lane - 1] if lane else 0 : buckets.ends[lane]]:
            differs = (level & 0xFF <= node.bin) ^ node.missing_left
            words[np.uint64(level >> 13)] ^= differs << (level >> 8 & 31)
    unlock(node)


@inlined
def _sort_levels(
    search: Search, smoothing: float, feature: Record, cells: np.ndarray, levels: np.ndarray
) -> int:
    """Write the levels that the node has, each with its bucket, and return how many they are."""
    stride, statistics, n_present = feature.width * search.channels, search.scratch.similarities, 0
    # Listing them first spares a branch that could not be guessed.
    for level in range(feature.value_bins):
        levels[np.uint64(n_present)] = level
        n_present += cells[np.uint64(level * stride + HESSIAN)] > 0
    mean = search.gradient * search.gradient_unit / (max(search.hessian, 1) * search.hessian_unit)
    lowest, highest = 1e300, -1e300
    for index in range(n_present):
        gradient = cells[np.uint64(levels[index] * stride + GRADIENT)] * search.gradient_unit
        hessian = cells[np.uint64(levels[index] * stride + HESSIAN)] * search.hessian_unit
        statistics[index] = statistic = formulas.level_statistic(gradient, hessian, mean, smoothing)
        lowest, highest = minimum(statistic, lowest), maximum(statistic, highest)
    for index in range(n_present):
        levels[index] = (
            levels[index] << 8 | int64(formulas.bucket_position(statistics[index], lowest, highest)) & 0xFF
        )
    return n_present


@inlined
def _sum_buckets(
    search: Search, present: np.ndarray, width: int, cells: np.ndarray, sums: np.ndarray
) -> None:
    channels, totals = search.channels, (search.hessian, search.gradient, search.rows)
    for channel in range(min(channels, len(totals))):
        absent = totals[channel]
        for level in present:
            value = cells[np.uint64((level >> 8) * width * channels + channel)]
            sums[np.uint64((level & 0xFF) * LANES * channels + channel)] += value
            absent -= value
        sums[ABSENT * LANES * channels + channel] = absent
