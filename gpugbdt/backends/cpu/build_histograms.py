"""Summing a node's rows by feature and bin, into the ring that `backends/pool.py` describes.

A histogram is int64 (channels, cells): gradient, hessian and perhaps count, for every bin of every feature.
"""

from typing import NamedTuple

import numpy as np

from gpugbdt.backends.cpu.intrinsics import add_lanes, atomic_swap, int64, prefetch
from gpugbdt.backends.cpu.quantize_gradients import entry_row, narrow_values, wide_values
from gpugbdt.backends.cpu.tasks import is_mine
from gpugbdt.backends.cpu.views import Record, Sample, Sparse, Trees
from gpugbdt.backends.workspace import Rules
from gpugbdt.compiling import inlined, kernel, subroutine
from gpugbdt.data.bins import MAX_NARROW_BINS

GRADIENT, HESSIAN, COUNT = 0, 1, 2

BLOCK_FEATURES = 32
"""A block's sums stay near the first-level cache. Narrower blocks would read the rows too often."""

UNROLLED = 4
FEATURE_CELLS = MAX_NARROW_BINS + 8
"""The padding keeps the same bin of neighbouring features out of the same cache set."""

MAX_LANES = 4
PREFETCH_ROWS = 32
LOCKED = -1


class Rounding(NamedTuple):
    """Where a tree's addends come from."""

    is_wide: bool
    gradients: np.ndarray
    hessians: np.ndarray
    per_gradient: float
    per_hessian: float


@inlined
def rounding_of(tree: Record, scale: Record, sample: Sample, output: int) -> Rounding:
    reciprocals = 1.0 / scale.gradient_unit, 1.0 / scale.hessian_unit
    return Rounding(tree.wide != 0, sample.gradients[output], sample.hessians[output], *reciprocals)


@inlined
def _addends(rounding: Rounding, entry: int) -> tuple[int, int]:
    if not rounding.is_wide:
        return narrow_values(entry)
    gradient, hessian = rounding.gradients[entry_row(entry)], rounding.hessians[entry_row(entry)]
    return wide_values(gradient, hessian, rounding.per_gradient, rounding.per_hessian)


@inlined
def sibling_of(number: int) -> int:
    """The root is its own."""
    return max(((number + 1) ^ 1) - 1, 0)


@inlined
def is_light(node: Record, scale: Record, rules: Rules) -> bool:
    """Whether even its best-balanced split would leave one side too little hessian."""
    return (node.hessian >> 1) * scale.hessian_unit < rules.min_child_weight


@kernel
def choose_built(trees: Trees, rules: Rules, n_slots: int, is_distributed: bool) -> tuple[int, int]:
    """Place the new nodes' rows, and mark the nodes to be summed. Returns their number and their rows."""
    n_built = n_rows = 0
    for output in range(len(trees.heads)):
        tree, scale, nodes = trees.heads[output], trees.scales[output], trees.nodes[output]
        for number in range(tree.first_new, tree.size, 2):
            left, right = nodes[number], nodes[number + 1]
            left.start = nodes[left.parent].start
            right.start = left.start + left.local_count
            left.count, right.count = left.local_count, right.local_count
            is_small = max(left.count, right.count) < rules.min_samples_split and not is_distributed
            are_light = is_light(left, scale, rules) and is_light(right, scale, rules)
            if left.depth >= rules.max_depth or is_small or are_light:
                continue
            is_evicted = tree.size - 1 - ((left.parent + 1) & ~1) >= n_slots
            # Workers must agree on the smaller child, and only its hessian is known to all of them.
            is_left_smaller = left.hessian <= right.hessian if is_distributed else left.count <= right.count
            left.built, right.built = is_evicted or is_left_smaller, is_evicted or not is_left_smaller
            pair = (number + 1) % n_slots
            left.slot, right.slot = pair + 1 - left.built, pair + left.built
            n_built += left.built + right.built
            n_rows += left.built * left.count + right.built * right.count
    return n_built, n_rows


@inlined
def lock_progress(progress: np.ndarray, index: int) -> int:
    """Wait for sole use of a histogram's part, and return how many runs have been added to it."""
    while True:
        n_added = atomic_swap(progress, index, LOCKED)
        if n_added != LOCKED:
            return n_added


@inlined
def unlock_progress(progress: np.ndarray, index: int, n_added: int, n_runs: int) -> bool:
    """Count one more run, and tell whether it was the last. The count then starts again."""
    atomic_swap(progress, index, (n_added + 1) % n_runs)
    return n_added + 1 == n_runs


@subroutine
def sum_block(
    entries: np.ndarray,
    rounding: Rounding,
    counts_rows: bool,
    rows: np.ndarray,
    first_place: int,
    n_features: int,
    sums: np.ndarray,
) -> None:
    """Add a run of at most `MAX_RUN` entries to one thread's sums, for a block of narrow features.

    A cell of the sums has one lane for each channel, except that narrow gradients and hessians share one.
    """
    row_bytes, n_groups = rows.shape[1], (n_features + UNROLLED - 1) // UNROLLED
    for index in range(len(entries)):
        ahead = int64(entry_row(entries[np.uint64(min(index + PREFETCH_ROWS, len(entries) - 1))]))
        prefetch(rows, ahead * row_bytes + first_place)
        prefetch(rows, ahead * row_bytes + first_place + n_features - 1)
        if rounding.is_wide:
            prefetch(rounding.gradients, ahead)
            prefetch(rounding.hessians, ahead)
        bins = rows[entry_row(entries[index])]
        gradient, hessian = _addends(rounding, entries[index])
        if not rounding.is_wide and not counts_rows:
            _add_row(sums, n_groups, bins, first_place, ((gradient << 32) + hessian,))
        elif not rounding.is_wide:
            _add_row(sums, n_groups, bins, first_place, ((gradient << 32) + hessian, 1))
        elif not counts_rows:
            _add_row(sums, n_groups, bins, first_place, (gradient, hessian))
        else:
            _add_row(sums, n_groups, bins, first_place, (gradient, hessian, 1, 0))


@inlined
def _add_row(sums: np.ndarray, n_groups: int, bins: np.ndarray, place: int, addends: tuple[int, ...]) -> None:
    """Rows are padded with zeros, so the last group may run past the features."""
    for group in range(n_groups):
        for member in range(UNROLLED):
            feature = group * UNROLLED + member
            add_lanes(
                sums, (feature * FEATURE_CELLS + bins[np.uint64(place + feature)]) * len(addends), addends
            )


@subroutine
def flush_block(
    sums: np.ndarray, is_wide: bool, features: np.ndarray, is_first: bool, histogram: np.ndarray
) -> None:
    """Move a thread's sums into a histogram, over what it held if they are the first, and zero them."""
    counts_rows = len(histogram) > COUNT
    lanes = 1 << (is_wide + counts_rows)
    for index in range(len(features)):
        cells, first, n_bins = (
            sums[index * FEATURE_CELLS * lanes :],
            features[index].cell,
            features[index].bins,
        )
        gradients, hessians = histogram[GRADIENT, first:], histogram[HESSIAN, first:]
        if lanes == 1:
            for cell in range(n_bins):
                gradients[cell] = (cells[cell] >> 32) + (0 if is_first else gradients[cell])
                hessians[cell] = (cells[cell] & 0xFFFFFFFF) + (0 if is_first else hessians[cell])
        elif not counts_rows:
            for cell in range(n_bins):
                gradients[cell] = cells[np.uint64(2 * cell)] + (0 if is_first else gradients[cell])
                hessians[cell] = cells[np.uint64(2 * cell + 1)] + (0 if is_first else hessians[cell])
        else:
            counts = histogram[COUNT, first:]
            for cell in range(n_bins):
                head, second = cells[np.uint64(lanes * cell)], cells[np.uint64(lanes * cell + 1)]
                gradients[cell] = (head if is_wide else head >> 32) + (0 if is_first else gradients[cell])
                hessians[cell] = (second if is_wide else head & 0xFFFFFFFF) + (
                    0 if is_first else hessians[cell]
                )
                counts[cell] = cells[np.uint64(lanes * cell + lanes // 2)] + (0 if is_first else counts[cell])
        for cell in range(n_bins * lanes):
            cells[cell] = 0
    for index in range(len(features), (len(features) + UNROLLED - 1) // UNROLLED * UNROLLED):
        for lane in range(lanes):
            sums[index * FEATURE_CELLS * lanes + lane] = 0


@kernel
def sum_other_features(
    thread: int,
    turns: np.ndarray,
    trees: Trees,
    sample: Sample,
    wide_columns: np.ndarray,
    sparse: Sparse | None,
    first_cells: np.ndarray,
    run_rows: int,
    scratch: np.ndarray,
    progress: np.ndarray,
    pool: np.ndarray,
) -> None:
    """Sum the wide or sparse features, which lie first in a histogram, except for absent sparse cells.

    `first_cells` is by wide column or by sparse feature. `scratch` is (threads, channels, their cells).
    """
    n_channels, n_cells = scratch.shape[1:]
    for output in range(len(trees.heads)):
        tree, nodes = trees.heads[output], trees.nodes[output]
        rounding = rounding_of(tree, trees.scales[output], sample, output)
        for number in range(tree.first_new, tree.size):
            node = nodes[number]
            listed = sample.lists[node.depth & 1, output, node.start : node.start + node.local_count]
            n_runs = node.built * (len(listed) // run_rows + 1)
            for run in range(n_runs):
                if not is_mine(thread, turns):
                    continue
                histogram = pool[output, node.slot]
                sums = histogram if n_runs == 1 else scratch[thread]
                for channel in range(n_channels):
                    sums[channel, :n_cells] = 0
                entries = listed[run * len(listed) // n_runs : (run + 1) * len(listed) // n_runs]
                for index in range(len(entries)):
                    row, addends = int64(entry_row(entries[index])), _addends(rounding, entries[index])
                    if sparse is None:
                        for place in range(len(wide_columns)):
                            _add_cell(sums, first_cells[place] + wide_columns[place, row], addends)
                    else:
                        for stored in range(sparse.row_starts[row], sparse.row_starts[row + 1]):
                            first = first_cells[np.uint32(sparse.features[np.uint64(stored)])]
                            _add_cell(sums, first + sparse.values[np.uint64(stored)], addends)
                if n_runs > 1:
                    n_added = lock_progress(progress[output, node.slot], 0)
                    for channel in range(n_channels):
                        cells, own = histogram[channel], sums[channel]
                        for cell in range(n_cells):
                            cells[cell] = own[cell] + (cells[cell] if n_added else 0)
                    unlock_progress(progress[output, node.slot], 0, n_added, n_runs)


@inlined
def _add_cell(sums: np.ndarray, cell: int, addends: tuple[int, int]) -> None:
    sums[GRADIENT, np.uint64(cell)] += addends[GRADIENT]
    sums[HESSIAN, np.uint64(cell)] += addends[HESSIAN]
    if len(sums) > COUNT:
        sums[COUNT, np.uint64(cell)] += 1
