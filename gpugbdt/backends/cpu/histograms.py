"""The histograms of one fit: their memory, and the kernels that use them."""

import numpy as np

from gpugbdt.arithmetic.fixed_point import MAX_RUN
from gpugbdt.backends.cpu.build_histograms import find_summers
from gpugbdt.backends.cpu.cell_layout import GROUP_CELLS, LANES, LISTED_CELL_COST, LISTED_ROW_COST
from gpugbdt.backends.cpu.choose_built import SlotOwners, choose_built
from gpugbdt.backends.cpu.drawn_features import all_features, list_drawn
from gpugbdt.backends.cpu.find_splits import BucketScratch, Context, Pool, Scratch, find_splits
from gpugbdt.backends.cpu.launching import launch
from gpugbdt.backends.cpu.row_bands import RowBands, row_bands
from gpugbdt.backends.cpu.score_splits import CANDIDATE, Constraints, SearchScratch
from gpugbdt.backends.cpu.screen_cuts import narrow_shift
from gpugbdt.backends.cpu.views import Sample, Trees, aligned_zeros, frozen
from gpugbdt.backends.histogram_pool import count_slots
from gpugbdt.backends.workspace import Workspace
from gpugbdt.compiling import FixedTypes
from gpugbdt.structures.bins import SPARSE

POOL_BYTES = 2**28

RUNS_PER_THREAD = 12
MIN_RUN = 4096
"""The fewest rows in a run. Shorter runs would spend much of their time on flushing their sums."""

CYCLES_PER_CELL = 3
"""The processor cycles to flush, subtract and score one cell of a histogram, for a pair of siblings."""

KEPT_CELL_COST = 4
"""The cost of keeping one cell of a histogram in memory, where summing a uint8 cell of the table costs 1."""


class Histograms:
    def __init__(self, work: Workspace, sample: Sample, monotone: np.ndarray, n_threads: int) -> None:
        self.work, self.n_threads = work, n_threads
        self._choose_built, self._find_splits = FixedTypes(choose_built), FixedTypes(find_splits)
        rows = row_bands(work.table, work.reducer, n_threads)
        n_features, groups, bands = work.table.shape[1], rows.groups, rows.bands
        self.draws_features = work.rules.tree_features < n_features

        self.n_cells, channels = int(groups["size"].sum()), 4 if work.counts_rows else 2
        sparse_cost = LISTED_CELL_COST * len(rows.sparse_cells) // max(work.n_rows, 1)
        self.row_cost = (
            int(np.where(bands["storage"] == SPARSE, LISTED_ROW_COST, bands["n_features"]).sum())
            + sparse_cost
        )
        kept_rows = KEPT_CELL_COST * self.n_cells // self.row_cost
        even_run = work.n_rows * work.n_trees * len(bands) // (RUNS_PER_THREAD * n_threads)
        run_rows = min(MAX_RUN, max(MIN_RUN, even_run, kept_rows) if n_threads > 1 else MAX_RUN)

        self.n_slots = count_slots(work, 8 * channels * self.n_cells, POOL_BYTES)
        shape = work.n_trees, self.n_slots
        self.slots = SlotOwners(
            np.zeros(shape, np.int64), bool(work.reducer.is_distributed), run_rows, kept_rows
        )
        self.cells = aligned_zeros(*shape, self.n_cells * channels)
        pool = Pool(self.cells, channels, run_rows, np.zeros((*shape, len(groups)), np.int64))
        tree_features = all_features(rows.features, work.n_trees)
        summers = find_summers(rows, tree_features.listed[0], self.draws_features, work.always_wide, channels)
        self.context = Context(
            *(work.rules, _constraints(work, monotone), narrow_shift(work.total_rows), sample, rows),
            *(tree_features, summers, pool, *_scratch(rows, channels, n_threads)),
        )

    def start_trees(self, trees: Trees) -> None:
        if self.draws_features:
            list_drawn(trees, self.work.rules, self.context.rows.features, self.context.tree_features)
        # Each root takes the first slot.
        self.slots.owners.fill(0)
        self.n_built, self.built_rows = self.work.n_trees, self.work.scores.size

    def choose_built(self, trees: Trees) -> None:
        self.n_built, self.built_rows = self._choose_built(trees, self.work.rules, self.slots)

    def sweep(self, trees: Trees, builds: bool, scores: bool) -> None:
        if self.n_built:
            launch(
                self._find_splits,
                self.n_threads,
                builds * self.built_rows * self.row_cost + self.n_built * self.n_cells * CYCLES_PER_CELL,
                *(builds, scores, trees, self.work.categories, self.context),
            )


def _constraints(work: Workspace, monotone: np.ndarray) -> Constraints | None:
    if not work.is_bounded and work.interaction_sets is None:
        return None
    sets = np.empty((len(monotone), 0)) if work.interaction_sets is None else work.interaction_sets
    return Constraints(bool(work.is_bounded), frozen(sets, np.int64), monotone)


def _scratch(rows: RowBands, channels: int, n_threads: int) -> tuple[Scratch, BucketScratch | None]:
    sums = aligned_zeros(n_threads, int(np.max(rows.groups["sums_cell"] + rows.groups["size"])) * channels)
    group_cells = max(int(rows.groups["size"].max()), GROUP_CELLS)
    search = SearchScratch(
        similarities=aligned_zeros(n_threads, group_cells).view(np.float64),
        estimates=aligned_zeros(n_threads, group_cells // 2).view(np.float32),
        merged=aligned_zeros(n_threads, 2 * group_cells),
        cuts=aligned_zeros(n_threads, group_cells // LANES),
    )
    scratch = Scratch(
        sums,
        narrow_sums=sums.view(np.int32),
        group_cells=aligned_zeros(n_threads, group_cells * channels),
        candidates=aligned_zeros(n_threads, LANES * CANDIDATE.itemsize // 8).view(CANDIDATE),
        search=search,
    )
    if not rows.features["categorical"].any():
        return scratch, None
    levels = aligned_zeros(n_threads, group_cells + LANES)
    return scratch, BucketScratch(aligned_zeros(n_threads, GROUP_CELLS * channels), levels)
