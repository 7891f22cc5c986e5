"""Building, subtracting and scoring, one band of features at a time while it is in the cache."""

from typing import NamedTuple

import numpy as np

from gpugbdt.arithmetic.formulas import CATEGORY_BUCKETS
from gpugbdt.backends.cpu.build_histograms import (
    BY_BYTE,
    BY_CELL,
    RowRun,
    clear_group,
    fill_zero_bins,
    flush_group,
    rounding_of,
    subtract,
    way_to_sum,
)
from gpugbdt.backends.cpu.cell_layout import LANES
from gpugbdt.backends.cpu.choose_built import NO_SLOT
from gpugbdt.backends.cpu.drawn_features import DrawnFeatures
from gpugbdt.backends.cpu.helper_threads import leads, this_call
from gpugbdt.backends.cpu.intrinsics import atomic_swap, call_address, int64, local_array
from gpugbdt.backends.cpu.launching import is_mine
from gpugbdt.backends.cpu.row_bands import RowBands
from gpugbdt.backends.cpu.score_categories import Buckets, fill_buckets, note_levels
from gpugbdt.backends.cpu.score_splits import (
    Constraints,
    SearchScratch,
    can_split,
    draw_features,
    least_hessian,
    may_meet,
    scan_group,
    start_search,
)
from gpugbdt.backends.cpu.screen_cuts import WIDE_SHIFT, Screen, screen_of
from gpugbdt.backends.cpu.views import Sample, Trees
from gpugbdt.backends.workspace import Rules
from gpugbdt.compiling import inlined, kernel
from gpugbdt.structures.bins import SPARSE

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
    """The sums of one band, which are all zeros between runs."""
    narrow_sums: np.ndarray
    """The same memory as int32."""
    group_cells: np.ndarray
    """The histogram of one group, for a node without a slot."""
    candidates: np.ndarray
    search: SearchScratch


class BucketScratch(NamedTuple):
    """Each array has the thread as its first axis. A table without categories has None, and compiles less."""

    sums: np.ndarray
    levels: np.ndarray


class Context(NamedTuple):
    """The arguments of `find_splits` that stay the same throughout a fit."""

    rules: Rules
    constraints: Constraints | None
    narrow_shift: int
    sample: Sample
    rows: RowBands
    tree_features: DrawnFeatures
    summers: np.ndarray
    """(2, ways): the address of the code that sums a band, for narrow values and for wide ones."""
    pool: Pool
    scratch: Scratch
    buckets: BucketScratch | None


@kernel
def find_splits(
    thread: int,
    turns: np.ndarray,
    builds: bool,
    scores: bool,
    trees: Trees,
    categories: np.ndarray,
    context: Context,
) -> None:
    """Build the new nodes' histograms, or score them, or both.

    The thread that adds a group's last run goes on to score it, for the node and for its sibling.
    """
    if leads(turns, this_call()):
        return
    rules, constraints, narrow_shift, sample, rows, tree_features, summers, pool, scratch, buckets = context
    channels, sums, narrow_sums = pool.channels, scratch.sums[thread], scratch.narrow_sums[thread]
    for output in range(len(trees.heads)):
        tree, scale, nodes = trees.heads[output], trees.scales[output], trees.nodes[output]
        rounding, slots = rounding_of(tree, scale, sample, output), pool.cells[output]
        starts, shift = tree_features.starts[output], WIDE_SHIFT if rounding.is_wide else narrow_shift
        screen = screen_of(scale, shift, least_hessian(scale, rules), rules.reg_lambda)
        for number in range(tree.first_new, tree.size):
            node, sibling = nodes[number], nodes[_sibling_of(number)]
            derives = not sibling.built and can_split(sibling, scale, rules)
            if not node.built or (scores and not derives and not can_split(node, scale, rules)):
                continue
            listed = sample.lists[node.depth & 1, output, node.start : node.start + node.local_count]
            n_runs = len(listed) // pool.run_rows + 1 if builds else 1
            for piece in range(len(rows.bands) * n_runs):
                if not is_mine(thread, turns):
                    continue
                band, run = rows.bands[piece // n_runs], piece % n_runs
                drawn = tree_features.listed[output, starts[band.first_group] : starts[band.end_group]]
                if len(drawn) == 0:
                    continue
                way = way_to_sum(band.storage, band.n_features, len(drawn))
                if builds:
                    entries = listed[run * len(listed) // n_runs : (run + 1) * len(listed) // n_runs]
                    summer = summers[int64(rounding.is_wide), way]
                    call_address(summer, (band, RowRun(entries, rounding, rows, drawn, sums)))
                for index in range(band.first_group, band.end_group):
                    if starts[index] == starts[index + 1] and way != BY_BYTE and way != BY_CELL:
                        continue
                    group, first = rows.groups[index], rows.groups[index].cell * channels
                    cells = scratch.group_cells[thread] if node.slot == NO_SLOT else slots[node.slot, first:]
                    # Wide sums are already cells, so those that nothing keeps are scored where they lie.
                    is_in_place = rounding.is_wide and node.slot == NO_SLOT
                    n_added = _lock(pool.progress[output, node.slot], index) if n_runs > 1 else 0
                    if is_in_place:
                        cells = sums[group.sums_cell * channels :]
                    elif builds:
                        flush_group(sums, narrow_sums, rounding.is_wide, channels, group, n_added == 0, cells)
                    if n_runs > 1:
                        atomic_swap(pool.progress[output, node.slot], index, (n_added + 1) % n_runs)
                    if scores and n_added + 1 == n_runs:
                        _score_siblings(
                            thread,
                            trees,
                            categories,
                            context,
                            constraints,
                            buckets,
                            screen,
                            output,
                            number,
                            index,
                            cells,
                            derives,
                        )
                    if is_in_place:
                        clear_group(group.size * channels, cells)


@inlined
def _sibling_of(number: int) -> int:
    """A node's sibling. A left child's number is odd, and the root is its own sibling."""
    return max(number + 1 if number & 1 else number - 1, 0)


@inlined
def _lock(progress: np.ndarray, index: int) -> int:
    """Wait for sole use of a group of a histogram, and return how many runs have been added to it."""
    while True:
        n_added = atomic_swap(progress, index, LOCKED)
        if n_added != LOCKED:
            return n_added


@inlined
def _score_siblings(
    thread: int,
    trees: Trees,
    categories: np.ndarray,
    context: Context,
    constraints: Constraints | None,
    bucket_scratch: BucketScratch | None,
    screen: Screen,
    output: int,
    built: int,
    group: int,
    cells: np.ndarray,
    derives: bool,
) -> None:
    """Search a group of a node that has been summed, and then of the sibling that it `derives`."""
    rules, rows, pool, scratch = context.rules, context.rows, context.pool, context.scratch
    scale, nodes, channels = trees.scales[output], trees.nodes[output], pool.channels
    layout, features, candidates = rows.groups[group], rows.features[group], scratch.candidates[thread]
    counts = context.tree_features.listed.shape[1], rules.tree_features, rules.node_features
    similarities, estimates, merged, cuts = scratch.search
    own_scratch = SearchScratch(similarities[thread], estimates[thread], merged[thread], cuts[thread])
    drawn = local_array(LANES, np.int64)
    ends = local_array(LANES, np.int64)
    if rows.bands[features[0].band].storage == SPARSE:
        fill_zero_bins(nodes[built], channels, layout, features, cells)
    for is_derived in range(1 + derives):
        number = _sibling_of(built) if is_derived else built
        node, real = nodes[number], trees.reals[output, number]
        if is_derived:
            inherited = pool.cells[output, node.slot, layout.cell * channels :]
            subtract(inherited, cells, layout.size * channels)
            cells = inherited
        elif not can_split(node, scale, rules):
            continue
        search = start_search(node, real, scale, rules, constraints, channels, own_scratch, screen)
        draw_features(features, trees.heads[output].key, node.key, counts, drawn)
        if _list_candidates(features, drawn, False, nodes, number, constraints, candidates):
            scan_group(search, constraints, candidates, layout.bins, cells, node, real)
        if bucket_scratch is not None and _list_candidates(
            features, drawn, True, nodes, number, constraints, candidates
        ):
            sums, levels = bucket_scratch.sums[thread], bucket_scratch.levels[thread]
            buckets = Buckets(sums, levels, ends, rules.category_smoothing, scale.level_cost)
            fill_buckets(search, candidates, features, cells, buckets)
            scan_group(search, constraints, candidates, int64(CATEGORY_BUCKETS), sums, node, real)
            note_levels(node, candidates, features, buckets, categories[output, number])


@inlined
def _list_candidates(
    features: np.ndarray,
    drawn: np.ndarray,
    categorical: bool,
    nodes: np.ndarray,
    number: int,
    constraints: Constraints | None,
    candidates: np.ndarray,
) -> bool:
    """The group's numeric or categorical features that the node may split on. Tells whether there are any."""
    has_candidates = False
    for lane in range(LANES):
        feature, candidate = features[lane], candidates[lane]
        candidate.number, candidate.missing_bin, candidate.direction, candidate.cost = -1, -1, 0.0, 0.0
        if drawn[lane] < 0 or feature.categorical != categorical:
            continue
        if constraints is not None:
            if not may_meet(drawn[lane], nodes, number, constraints):
                continue
            candidate.direction = constraints.monotone[feature.number]
        candidate.number, has_candidates = feature.number, True
        candidate.missing_bin = feature.value_bins if feature.bins > feature.value_bins else -1
    return has_candidates
