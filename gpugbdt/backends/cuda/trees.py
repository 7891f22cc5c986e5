"""Launches the kernels of a round. Every grid follows from the table and the width alone."""

import numpy as np

from gpugbdt.arithmetic.fixed_point import MAX_RUN
from gpugbdt.arithmetic.formulas import CATEGORY_BUCKETS
from gpugbdt.arrays import Array
from gpugbdt.backends.cuda.arguments import (
    GROUP,
    WARP,
    Packed,
    divide_up,
    ints,
    pack,
    pack_table,
    row_columns,
)
from gpugbdt.backends.cuda.runtime import Runtime
from gpugbdt.backends.cuda.source import struct_fields
from gpugbdt.backends.histogram_pool import built_histograms, count_slots
from gpugbdt.backends.interface import FusedLoss, TreePrimitives
from gpugbdt.backends.workspace import Workspace
from gpugbdt.structures.bins import UINT16, BinnedTable, count_slices

# The shapes that the kernels are written for.
ROW_THREADS, TILE_ROWS, PHASE_TILES = 256, 2048, 256
HISTOGRAM_THREADS, BIN_BYTES, MAX_SHARED_BINS = 1024, 256, 8192
SCORE_WARPS, LANE_BINS = 4, 8
LEAF_THREADS, CACHED_NODE_BYTES = 640, 28

MAX_WIDTH = 512
"""Bounds a step, since `choose_built` and `rank_splits` give each new node a thread of one thread block."""

MAX_POOL_BYTES = 2**31 + 2**28
MAX_CACHED_NODES = 2047

MIN_RUN = 512
"""The fewest rows in a run, which must be worth clearing and flushing a shared table for."""
SCATTER_BLOCKS_PER_RUN = 4


class CudaTrees(TreePrimitives):
    def __init__(self, work: Workspace, runtime: Runtime) -> None:
        super().__init__(work)
        self.runtime, xp, table = runtime, runtime.xp, work.table
        self.table = pack_table(runtime, table)
        self.other_tables: dict[BinnedTable, Packed] = {}
        n_trees, n_features, bins = work.n_trees, table.shape[1], table.features["bins"]

        cells = -(-bins // LANE_BINS) * LANE_BINS
        slot_words = int(cells.sum()) * (2 + work.counts_rows)
        entries = xp.zeros((2, n_trees, work.n_rows), dtype=xp.int64)
        slots = count_slots(work, 8 * slot_words, min(MAX_POOL_BYTES, runtime.free_bytes() // 2))
        self.max_width = min(slots // 2, MAX_WIDTH)
        self.leaves = (
            entries.reshape(-1).view(xp.int32)[: n_trees * work.n_rows].reshape(n_trees, work.n_rows)
        )
        self.histograms = xp.empty((n_trees, slots, slot_words), dtype=xp.int64)
        self.candidates = xp.empty((n_trees, 2 * self.max_width, n_features, 4), dtype=xp.int64)

        def uploaded(array: Array | None) -> Array | None:
            return None if array is None else xp.ascontiguousarray(runtime.upload(array))

        self.members = work.rules._asdict() | {
            "targets": uploaded(work.targets),
            "weights": uploaded(work.weights),
            "monotone": uploaded(work.monotone),
            "interaction_sets": uploaded(work.interaction_sets),
            "entries": entries,
            "leaves": self.leaves,
            "sampled": xp.zeros(n_trees, dtype=xp.uint64),
            "expansions": xp.zeros((n_trees, self.max_width + 1, 2), dtype=xp.int64),
            "ranking": xp.empty((n_trees, 2, work.rules.max_splits, 2), dtype=xp.int64),
            "first_runs": xp.empty((n_trees, 2 * self.max_width + 1), dtype=xp.int32),
            "histograms": self.histograms,
            "first_cells": uploaded(np.cumsum(cells) - cells),
            "n_cells": cells.sum(),
            "slot_words": slot_words,
            "target_stride": work.n_rows * (work.targets.shape[0] > 1),
            "interaction_words": 0 if work.interaction_sets is None else work.interaction_sets.shape[1],
            "is_distributed": work.reducer.is_distributed,
            "slots": slots,
            "max_width": self.max_width,
        }
        self.packed = self._pack_work()

        columns = row_columns(table)
        self.groups, self.group_bytes = -(-len(columns) // GROUP), BIN_BYTES * columns[:, 3].max(initial=0)
        unsliced = bins[(table.features["storage"] == UINT16) & (count_slices(table.features) == 0)]
        self.scattered_places = np.sum(unsliced > MAX_SHARED_BINS)
        self.shared_places = len(unsliced) - self.scattered_places
        self.uint16_bytes = 16 * -(-np.max(unsliced, where=unsliced <= MAX_SHARED_BINS, initial=0) // 2)
        self.scatters = bool(self.scattered_places or table.sparse)
        self.bucket_bytes = int(
            table.bins.categorical.any() * SCORE_WARPS * (CATEGORY_BUCKETS + 1) * 8 * (2 + work.counts_rows)
        )
        self.is_general = bool(
            work.is_bounded or work.counts_rows or table.sparse or self.bucket_bytes or work.rules.draws_cuts
        )

    def _pack_work(self) -> Packed:
        """The kernels' `Work`. A member that is not set here is the workspace's attribute of that name."""
        work = self.work
        members = self.members | {
            "nodes": work.nodes.integers,
            "node_reals": work.nodes.reals,
            "trees": work.trees.integers,
            "tree_reals": work.trees.reals,
            "category_words": work.categories.shape[-1],
        }
        shared = {name: getattr(work, name) for *_, name in struct_fields("Work") if name not in members}
        return pack(self.runtime, "Work", **members, **shared)

    def _work_struct(self) -> np.void:
        if self.packed.members["capacity"] != self.work.capacity:
            self.packed = self._pack_work()
        return self.packed.struct

    def _launch(
        self,
        kernel: str,
        grid_size: int,
        threads: int,
        *arguments: Array,
        shared_bytes: int = 0,
        layers: int = 1,
    ) -> None:
        grid = (int(grid_size), self.work.n_trees, layers)
        self.runtime.launch(kernel, grid, threads, (self._work_struct(), *arguments), int(shared_bytes))

    def _share(self, per_multiprocessor: int, others: int = 1) -> int:
        """Each tree's share of the thread blocks that fill the device, if it has `others` times as many."""
        return max(1, per_multiprocessor * self.runtime.multiprocessors // (self.work.n_trees * others))

    def _grid_over_rows(self, rows_per_block: int, per_multiprocessor: int) -> int:
        return min(divide_up(self.work.n_rows, rows_per_block), self._share(per_multiprocessor))

    def update_scores(self, fused: FusedLoss) -> None:
        if fused is FusedLoss.SOFTMAX:
            # One thread takes every class of its row, so the grid has no axis for them.
            grid = (divide_up(self.work.n_rows, ROW_THREADS),)
            self.runtime.launch("update_scores.update_softmax", grid, ROW_THREADS, (self._work_struct(),))
            self.measure_gradients()
        else:
            self._launch("update_scores", self._grid_over_rows(ROW_THREADS, 8), ROW_THREADS, np.int32(fused))

    def measure_gradients(self) -> None:
        self._launch("update_scores.measure_gradients", self._grid_over_rows(ROW_THREADS, 8), ROW_THREADS)

    def quantize_gradients(self) -> None:
        self._launch("quantize_gradients", self._grid_over_rows(TILE_ROWS, 6), ROW_THREADS)

    def plant_roots(self) -> None:
        self._launch("quantize_gradients.plant_roots", 1, WARP)

    def rank_splits(self) -> None:
        self._launch(
            "expand_nodes.rank_splits", 1, _whole_warps(2 * min(self.max_width, self.work.rules.max_splits))
        )

    def expand_nodes(self, width: int) -> None:
        self._launch(
            "expand_nodes", 1, min(256, _whole_warps(self.work.rules.max_splits or width)), np.int32(width)
        )

    def partition_rows(self, width: int) -> None:
        tiles = self.work.n_rows // TILE_ROWS + width
        grid_size = tiles if tiles < PHASE_TILES else divide_up(tiles, PHASE_TILES) * PHASE_TILES
        self._launch("partition_rows", grid_size, ROW_THREADS, self.table.struct)

    def build_histograms(self, width: int) -> None:
        work, n_new = self.work, max(1, 2 * width)
        # A small table is always wide, and has multiprocessors to spare for each pass.
        layers = 2 + work.counts_rows if work.always_wide else 1
        parts = max(1, self.groups, self.shared_places)
        # Each run ends in a costly flush, so a multiprocessor gets one large thread block. If the nodes make
        # more runs than that anyway, two of half the size let one's flush overlap the other's sums.
        halves = 2 if max(width, work.n_rows // MAX_RUN // 2) * parts * layers > self._share(1) else 1
        wanted_runs = self._share(halves, parts * layers)
        runs = n_new + min(wanted_runs + work.n_rows // MAX_RUN, work.n_rows // MIN_RUN) + 1
        threads = max(256, _whole_warps(n_new))
        clearing = min(self._share(2), divide_up(self.histograms.shape[2] * n_new, 8 * threads))
        self._launch("choose_built", clearing, threads, *ints(wanted_runs, MIN_RUN, self.scatters))
        table, places = self.table.struct, ints(self.scattered_places, self.shared_places)
        for kernel, parts, arguments, shared_bytes in (
            ("build_histograms", self.groups, (table,), self.group_bytes),
            (
                "build_histograms.build_uint16_histograms",
                self.shared_places,
                (table, *places),
                self.uint16_bytes,
            ),
        ):
            if parts:
                self._launch(
                    kernel,
                    runs * parts,
                    HISTOGRAM_THREADS // halves,
                    *arguments,
                    shared_bytes=shared_bytes,
                    layers=layers,
                )
        if self.scatters:
            kernel = "build_histograms.scatter_histograms"
            self._launch(kernel, runs, ROW_THREADS, table, places[0], layers=SCATTER_BLOCKS_PER_RUN)

    def built_histograms(self) -> list[Array]:
        return built_histograms(self.work, self.histograms)

    def score_splits(self, width: int) -> None:
        arguments = (self.table.struct, self.candidates)
        grid_size = divide_up(2 * max(1, width) * self.work.table.shape[1], SCORE_WARPS)
        kernel = "score_splits_general" if self.is_general else "score_splits"
        self._launch(kernel, grid_size, SCORE_WARPS * WARP, *arguments, shared_bytes=self.bucket_bytes)
        self._launch("choose_splits", max(1, 2 * width), WARP, *arguments)

    def assign_leaves(self) -> Array:
        return self._walk(self.table, self.leaves, sums_leaves=True)

    def find_leaves(self, table: BinnedTable) -> Array:
        leaves = self.runtime.xp.empty((self.work.n_trees, table.shape[0]), dtype=np.int32)
        if table not in self.other_tables:
            self.other_tables[table] = pack_table(self.runtime, table)
        return self._walk(self.other_tables[table], leaves, sums_leaves=False)

    def _walk(self, table: Packed, leaves: Array, sums_leaves: bool) -> Array:
        cached = min(self.work.capacity, MAX_CACHED_NODES)
        grid_size = min(divide_up(leaves.shape[1], LEAF_THREADS), self._share(2))
        arguments = (table.struct, leaves, *ints(cached, sums_leaves))
        self._launch(
            "assign_leaves", grid_size, LEAF_THREADS, *arguments, shared_bytes=cached * CACHED_NODE_BYTES
        )
        return leaves


def _whole_warps(threads: int) -> int:
    return divide_up(threads, WARP) * WARP
