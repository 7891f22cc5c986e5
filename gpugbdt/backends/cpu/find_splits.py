"""Building, subtracting and scoring, one block of features at a time while it is in the cache."""

from typing import NamedTuple

import numpy as np

from gpugbdt.backends.cpu.build_histograms import (
    COUNT,
    flush_block,
    lock_progress,
    rounding_of,
    sibling_of,
    sum_block,
    unlock_progress,
)
from gpugbdt.backends.cpu.score_splits import Limits, can_split, score_features
from gpugbdt.backends.cpu.tasks import is_mine
from gpugbdt.backends.cpu.views import Record, Sample, Trees
from gpugbdt.backends.workspace import Rules
from gpugbdt.compiling import inlined, kernel
from gpugbdt.data.bins import NARROW, SPARSE


class Layout(NamedTuple):
    features: np.ndarray
    """In the order of their cells in a histogram."""
    block_starts: np.ndarray
    """Among those features, with their number last. A block has one kind of storage."""
    run_rows: int
    """A node with more rows is summed in several runs, which different threads may take."""


@kernel
def sweep_blocks(
    thread: int,
    turns: np.ndarray,
    builds: bool,
    scores: bool,
    trees: Trees,
    rules: Rules,
    limits: Limits,
    layout: Layout,
    sample: Sample,
    rows: np.ndarray,
    pool: np.ndarray,
    progress: np.ndarray,
    spares: np.ndarray,
    sums: np.ndarray,
    scratches: np.ndarray,
) -> None:
    """Build the narrow features' histograms, or score all numeric features, or both.

    The thread that adds a block's last run goes on to score it, for the node and for its sibling.
    No later level reads the last one's sums, so they pass through the thread's `spares`, which stay cached.
    """
    counts_rows = pool.shape[2] > COUNT
    for output in range(len(trees.heads)):
        tree, nodes = trees.heads[output], trees.nodes[output]
        rounding = rounding_of(tree, trees.scales[output], sample, output)
        for number in range(tree.first_new, tree.size):
            node, sibling = nodes[number], sibling_of(number)
            if not node.built:
                continue
            slot = node.slot
            listed = sample.lists[node.depth & 1, output, node.start : node.start + node.local_count]
            for block in range(len(layout.block_starts) - 1):
                features = layout.features[layout.block_starts[block] : layout.block_starts[block + 1]]
                is_summed = builds and features[0].storage == NARROW
                n_runs = len(listed) // layout.run_rows + 1 if is_summed else 1
                is_last = is_summed and scores and n_runs == 1 and node.depth + 1 == rules.max_depth
                pair = spares[thread] if is_last and len(spares) else pool[output, slot:]
                for run in range(n_runs):
                    if not is_mine(thread, turns):
                        continue
                    is_complete = True
                    if is_summed:
                        entries = listed[run * len(listed) // n_runs : (run + 1) * len(listed) // n_runs]
                        first_place = features[0].place
                        sum_block(
                            entries, rounding, counts_rows, rows, first_place, len(features), sums[thread]
                        )
                        n_added = lock_progress(progress[output, slot], block)
                        flush_block(sums[thread], rounding.is_wide, features, n_added == 0, pair[0])
                        is_complete = unlock_progress(progress[output, slot], block, n_added, n_runs)
                    if not (is_complete and scores):
                        continue
                    if features[0].storage == SPARSE:
                        _fill_zero_bins(node, features, pool[output, slot])
                    for is_derived in range(2 - nodes[sibling].built):
                        histogram, scored = pair[is_derived], sibling if is_derived else number
                        if not can_split(nodes[scored], trees.scales[output], rules):
                            continue
                        if is_derived:
                            parent = pool[output, nodes[node.parent].slot]
                            _subtract(parent, pair[0], features, histogram)
                        score_features(
                            trees, rules, limits, output, scored, features, histogram, scratches[thread]
                        )


@inlined
def _fill_zero_bins(node: Record, features: np.ndarray, histogram: np.ndarray) -> None:
    totals = node.gradient, node.hessian, node.count
    for channel in range(len(histogram)):
        for index in range(len(features)):
            feature, absent = features[index], totals[channel]
            cells = histogram[channel, feature.cell :]
            for cell in range(feature.bins):
                absent -= cells[cell]
            cells[feature.zero_bin] += absent


@inlined
def _subtract(parent: np.ndarray, built: np.ndarray, features: np.ndarray, derived: np.ndarray) -> None:
    first, last = features[0].cell, features[-1].cell + features[-1].bins
    for channel in range(len(parent)):
        whole, part, rest = parent[channel, first:last], built[channel, first:], derived[channel, first:]
        for cell in range(len(whole)):
            rest[cell] = whole[cell] - part[cell]
