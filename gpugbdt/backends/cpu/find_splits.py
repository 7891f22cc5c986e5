"""Building, subtracting and scoring, one block of features at a time while it is in the cache."""

from typing import NamedTuple

import numpy as np

from gpugbdt.backends.cpu.build_histograms import (
    fill_zero_bins,
    flush_group,
    rounding_of,
    subtract,
    sum_block,
)
from gpugbdt.backends.cpu.choose_built import NO_SLOT
from gpugbdt.backends.cpu.intrinsics import atomic_swap
from gpugbdt.backends.cpu.row_blocks import LANES, RowBlocks
from gpugbdt.backends.cpu.score_categories import Buckets, score_categories
from gpugbdt.backends.cpu.score_splits import Limits, can_split, is_open, scan_group, start_search
from gpugbdt.backends.cpu.tasks import is_mine
from gpugbdt.backends.cpu.team import leads, this_call
from gpugbdt.backends.cpu.views import Sample, Trees
from gpugbdt.backends.workspace import Rules
from gpugbdt.compiling import inlined, kernel
from gpugbdt.data.bins import SPARSE

LOCKED = -1


class Pool(NamedTuple):
    cells: np.ndarray
    """int64 (outputs, slots, cells * channels)."""
    channels: int
    run_rows: int
    """A node with more rows is summed in several runs, which different threads may take."""
    progress: np.ndarray
    """(outputs, slots, groups): the runs added so far, or `LOCKED`."""


class Scratch(NamedTuple):
    """Each array has the thread as its first axis."""

    sums: np.ndarray
    """Of one block, and all zeros between runs."""
    narrow_sums: np.ndarray
    """The same memory as int32."""
    group_cells: np.ndarray
    """Of one group, for a node without a slot."""
    similarities: np.ndarray
    candidates: np.ndarray
    buckets: Buckets


@kernel
def sweep_blocks(
    thread: int,
    turns: np.ndarray,
    builds: bool,
    scores: bool,
    trees: Trees,
    categories: np.ndarray,
    rules: Rules,
    limits: Limits,
    sample: Sample,
    rows: RowBlocks,
    pool: Pool,
    scratch: Scratch,
) -> None:
    """Build the new nodes' histograms, or score them, or both.

    The thread that adds a group's last run goes on to score it, for the node and for its sibling.
    """
    if leads(turns, this_call()):
        return
    channels, sums = pool.channels, scratch.sums[thread]
    for output in range(len(trees.heads)):
        tree, scale, nodes = trees.heads[output], trees.scales[output], trees.nodes[output]
        rounding = rounding_of(tree, scale, sample, output)
        for number in range(tree.first_new, tree.size):
            node, sibling = nodes[number], max(((number + 1) ^ 1) - 1, 0)
            derives = not nodes[sibling].built and can_split(nodes[sibling], scale, rules)
            if not node.built or (scores and not derives and not can_split(node, scale, rules)):
                continue
            listed = sample.lists[node.depth & 1, output, node.start : node.start + node.local_count]
            n_runs = len(listed) // pool.run_rows + 1 if builds else 1
            for task in range(len(rows.blocks) * n_runs):
                if not is_mine(thread, turns):
                    continue
                block, run = rows.blocks[task // n_runs], task % n_runs
                if builds:
                    entries = listed[run * len(listed) // n_runs : (run + 1) * len(listed) // n_runs]
                    sum_block(entries, rounding, channels, rows, block, sums)
                for index in range(block.first_group, block.end_group):
                    group, features = rows.groups[index], rows.features[index]
                    cells = scratch.group_cells[thread]
                    if node.slot != NO_SLOT:
                        cells = pool.cells[output, node.slot, group.cell * channels :]
                    n_added = _lock(pool.progress[output, node.slot], index) if n_runs > 1 else 0
                    if builds:
                        flush_group(
                            sums,
                            scratch.narrow_sums[thread],
                            rounding.is_wide,
                            channels,
                            group,
                            n_added == 0,
                            cells,
                        )
                    if n_runs > 1:
                        atomic_swap(pool.progress[output, node.slot], index, (n_added + 1) % n_runs)
                    if n_added + 1 < n_runs or not scores:
                        continue
                    if block.storage == SPARSE:
                        fill_zero_bins(node, channels, group, features, cells)
                    for is_derived in range(1 + derives):
                        if is_derived:
                            built, cells = (
                                cells,
                                pool.cells[output, nodes[sibling].slot, group.cell * channels :],
                            )
                            subtract(cells, built, group.size * channels)
                        scored = sibling if is_derived else number
                        place = output, scored, group.bins, channels
                        _score_group(
                            thread, trees, categories, rules, limits, place, features, cells, scratch
                        )


@inlined
def _lock(progress: np.ndarray, index: int) -> int:
    """Wait for sole use of a group of a histogram, and return how many runs have been added to it."""
    while True:
        n_added = atomic_swap(progress, index, LOCKED)
        if n_added != LOCKED:
            return n_added


@inlined
def _score_group(
    thread: int,
    trees: Trees,
    categories: np.ndarray,
    rules: Rules,
    limits: Limits,
    place: tuple[int, int, int, int],
    features: np.ndarray,
    cells: np.ndarray,
    scratch: Scratch,
) -> None:
    """Search its numeric features, and then its categorical ones."""
    output, number, n_bins, channels = place
    tree, scale, nodes = trees.heads[output], trees.scales[output], trees.nodes[output]
    node, real = nodes[number], trees.reals[output, number]
    candidates, similarities = scratch.candidates[thread], scratch.similarities[thread]
    if not can_split(node, scale, rules):
        return
    search = start_search(node, real, scale, rules, limits.is_bounded)
    for categorical in range(2):
        has_candidates = False
        for lane in range(LANES):
            feature, candidate = features[lane], candidates[lane]
            candidate.number, candidate.missing_bin, candidate.direction, candidate.cost = -1, -1, 0.0, 0.0
            is_wanted = feature.bins > 0 and feature.categorical == categorical
            if is_wanted and is_open(feature.number, tree, nodes, number, rules, limits):
                candidate.number, candidate.direction = feature.number, limits.monotone[feature.number]
                candidate.missing_bin = feature.value_bins if feature.bins > feature.value_bins else -1
                has_candidates = True
        if has_candidates and not categorical:
            scan_group(search, candidates, n_bins, channels, cells, similarities, node, real)
        elif has_candidates:
            score_categories(
                search,
                rules.category_smoothing,
                scale.level_cost,
                candidates,
                features,
                channels,
                cells,
                scratch.buckets,
                thread,
                similarities,
                node,
                real,
                categories[output, number],
            )
