"""The histograms of one fit: where their cells lie, their memory, and the kernels that use them."""

import numpy as np

from gpugbdt.backends.cpu import build_histograms
from gpugbdt.backends.cpu.build_histograms import BLOCK_FEATURES, FEATURE_CELLS, MAX_LANES
from gpugbdt.backends.cpu.find_splits import Layout, sweep_blocks
from gpugbdt.backends.cpu.score_categories import score_categories
from gpugbdt.backends.cpu.score_splits import GAIN, Limits
from gpugbdt.backends.cpu.tasks import launch
from gpugbdt.backends.cpu.views import Sample, Trees, aligned_zeros, frozen, sparse_view, structs
from gpugbdt.backends.pool import ring_slots
from gpugbdt.backends.workspace import Workspace
from gpugbdt.data.bins import FEATURE_FIELDS, NARROW
from gpugbdt.fixed_point import MAX_RUN
from gpugbdt.formulas import CATEGORY_BUCKETS

POOL_BYTES = 2**28

RUNS_PER_THREAD = 12
MIN_RUN = 4096
"""Shorter runs would spend much of their time on flushing their sums."""

CYCLES_PER_BIN = 8
"""To flush, subtract and score one bin, for a pair of siblings."""


class Histograms:
    def __init__(self, work: Workspace, sample: Sample, monotone: np.ndarray, n_threads: int) -> None:
        self.work, self.sample, self.n_threads = work, sample, n_threads
        table, features = work.table, _in_cell_order(work, monotone)
        n_features, n_others = len(features), int(np.sum(features["storage"] != NARROW))
        starts = np.r_[0:n_others:BLOCK_FEATURES, n_others:n_features:BLOCK_FEATURES, n_features]
        even_run = work.n_rows * work.n_outputs * (len(starts) - 1) // (RUNS_PER_THREAD * n_threads)
        self.layout = Layout(
            features, starts, min(MAX_RUN, max(MIN_RUN, even_run) if n_threads > 1 else MAX_RUN)
        )
        sets = np.empty((n_features, 0)) if work.interaction_sets is None else work.interaction_sets
        self.limits = Limits(bool(work.is_bounded), n_features, frozen(sets, np.int64))

        n_channels, self.n_cells = 2 + work.counts_rows, int(features["bins"].sum())
        self.n_slots = ring_slots(work, 8 * n_channels * self.n_cells, POOL_BYTES)
        self.pool = np.empty((work.n_outputs, self.n_slots, n_channels, self.n_cells), np.int64)
        self.progress = np.zeros((work.n_outputs, self.n_slots, len(starts)), np.int64)
        self.sums = aligned_zeros(n_threads, BLOCK_FEATURES * FEATURE_CELLS * MAX_LANES)
        most_bins = -(-max(int(features["bins"].max()), CATEGORY_BUCKETS) // 8) * 8 + 8
        self.scratches = aligned_zeros(n_threads, GAIN + 1, most_bins)

        others = features[:n_others]
        self.sparse = sparse_view(table.sparse, np.uint16)
        self.first_cells = others["cell"][np.argsort(others["number" if self.sparse else "place"])]
        self.other_sums = np.empty((n_threads, n_channels, others["bins"].sum()), np.int64)
        self.other_cost = 3 * (len(self.sparse.values) / max(work.n_rows, 1) if self.sparse else n_others)
        self.other_run = max(MIN_RUN, work.n_rows * work.n_outputs // n_threads + 1)

        self.categorical = features[features["categorical"] != 0]
        # Categories are scored from the pool, after the sweep.
        n_spares = 0 if len(self.categorical) else n_threads
        self.spares = np.empty((n_spares, 2, n_channels, self.n_cells), np.int64)
        self.bucketed = self.categorical.copy()
        self.bucketed["cell"], self.bucketed["value_bins"] = 0, CATEGORY_BUCKETS
        self.bucket_sums = aligned_zeros(n_threads, n_channels, CATEGORY_BUCKETS + 1)
        self.level_buckets = np.empty((n_threads, most_bins), np.uint8)

    def sweep(self, trees: Trees, n_built: int, n_rows: int, builds: bool, scores: bool) -> None:
        """Build or score the new nodes, of which `n_built` are summed from `n_rows` rows in all."""
        work, table, n_threads = self.work, self.work.table, self.n_threads
        if builds and len(self.first_cells):
            launch(
                build_histograms.sum_other_features,
                n_threads,
                n_rows * self.other_cost + n_built * self.other_sums[0].size,
                *(trees, self.sample, table.wide_columns, self.sparse, self.first_cells, self.other_run),
                *(self.other_sums, self.progress, self.pool),
            )
        launch(
            sweep_blocks,
            n_threads,
            n_rows * len(table.columns) + n_built * self.n_cells * CYCLES_PER_BIN,
            *(builds, scores, trees, work.rules, self.limits, self.layout, self.sample, table.rows),
            *(self.pool, self.progress, self.spares, self.sums, self.scratches),
        )
        if scores and len(self.categorical):
            launch(
                score_categories,
                n_threads,
                n_built * len(self.categorical) * CATEGORY_BUCKETS * CYCLES_PER_BIN,
                *(
                    trees,
                    work.rules,
                    self.limits,
                    self.categorical,
                    self.bucketed,
                    self.pool,
                    work.categories,
                ),
                *(self.scratches, self.bucket_sums, self.level_buckets),
            )

    def built(self, trees: Trees) -> list[np.ndarray]:
        new = [
            nodes[tree["first_new"] : tree["size"]]
            for tree, nodes in zip(trees.heads, trees.nodes, strict=True)
        ]
        return [
            self.pool[output, slot]
            for output, nodes in enumerate(new)
            for slot in nodes["slot"][nodes["built"] != 0]
        ]


def _in_cell_order(work: Workspace, monotone: np.ndarray) -> np.ndarray:
    """The table's features with their number, first cell and monotone direction. Narrow ones come last."""
    described = work.table.features
    order = np.lexsort((described["place"], described["storage"] == NARROW))
    bins = described["bins"][order]
    fields = np.column_stack([described.integers[order], order, np.cumsum(bins) - bins, monotone[order]])
    return structs(np.ascontiguousarray(fields), (*FEATURE_FIELDS.integers, "number", "cell", "direction"))
