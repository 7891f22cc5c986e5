"""The steps of a round, with a list of rows for each node."""

import numpy as np

from gpugbdt.backends.cpu import assign_leaves, expand_nodes, quantize_gradients, update_scores
from gpugbdt.backends.cpu.draw_rows import Population
from gpugbdt.backends.cpu.helper_threads import LINE
from gpugbdt.backends.cpu.histograms import Histograms
from gpugbdt.backends.cpu.launching import launch
from gpugbdt.backends.cpu.partition_rows import Columns, partition_rows
from gpugbdt.backends.cpu.sum_leaves import sum_leaves
from gpugbdt.backends.cpu.views import Sample, Trees, frozen, sparse_view, structs
from gpugbdt.backends.histogram_pool import built_histograms
from gpugbdt.backends.interface import FusedLoss, TreePrimitives
from gpugbdt.backends.workspace import NODE_FIELDS, TREE_FIELDS, Workspace
from gpugbdt.compiling import FixedTypes
from gpugbdt.structures.bins import FEATURE_FIELDS, BinnedTable


class CpuTrees(TreePrimitives):
    """The number after `n_threads` in each launch is a rough count of its processor cycles."""

    def __init__(self, work: Workspace, n_threads: int) -> None:
        super().__init__(work)
        self.n_threads, self.n_scores = n_threads, work.scores.size
        self._expand, self._partition = FixedTypes(expand_nodes.expand_nodes), FixedTypes(partition_rows)
        self.targets = frozen(work.targets)
        self.weights = frozen(work.weights)
        zero_weights = self.weights[:0] if (self.weights > 0).all() else self.weights
        self.population = Population(
            work.rules.sample_below, zero_weights, frozen(work.row_numbers, np.int64)
        )
        self.monotone = frozen(
            np.zeros(work.table.shape[1]) if work.monotone is None else work.monotone, np.int64
        )

        self.sample = Sample(np.zeros((2, *work.scores.shape), np.int64), work.gradients, work.hessians)
        # The lists are dead from the end of one tree's growth to the start of the next.
        self.leaves = self.sample.lists.reshape(-1).view(np.int32)[: self.n_scores].reshape(work.scores.shape)
        self.n_sampled = np.zeros(work.n_trees, np.int64)
        self.columns, self.sparse = _columns(work.table), sparse_view(work.table.sparse, np.uint16)
        # The padding keeps the threads' tables out of each other's cache lines.
        self.side_tables = np.empty((n_threads, int(work.table.features["bins"].max()) + 8 * LINE), np.uint8)
        self.histograms = Histograms(work, self.sample, self.monotone, n_threads)
        self.max_width = self.histograms.n_slots // 2

        self.maxima = work.trees.span("max_gradient", "max_hessian")
        self.totals = work.trees.span("first_new", "wide_hessian")
        self.rankings = np.empty((work.n_trees, 0), np.int64)
        self._view_nodes()

    def _view_nodes(self) -> None:
        work = self.work
        self.nodes = work.nodes
        self._trees = Trees(
            structs(work.trees.integers, TREE_FIELDS.integers),
            structs(work.trees.reals, TREE_FIELDS.reals),
            structs(work.nodes.integers, NODE_FIELDS.integers),
            structs(work.nodes.reals, NODE_FIELDS.reals),
        )
        self.walk = assign_leaves.Walk(
            np.zeros((work.n_trees, work.capacity), assign_leaves.STEP),
            work.categories
            if work.categories.size
            else np.zeros((work.n_trees, work.capacity, 1), np.uint32),
            np.zeros(work.n_trees, np.int64),
            np.zeros(work.n_trees, bool),
        )
        ranked = min(work.rules.max_splits, work.capacity)
        self.rankings = np.pad(self.rankings, ((0, 0), (0, ranked - self.rankings.shape[1])))

    @property
    def trees(self) -> Trees:
        """The workspace replaces its node table as it grows."""
        if self.nodes is not self.work.nodes:
            self._view_nodes()
        return self._trees

    def update_scores(self, fused: FusedLoss) -> None:
        work, trees = self.work, self.trees
        self.maxima.fill(0.0)
        launch(
            update_scores.update_scores,
            self.n_threads,
            6 * self.n_scores,
            *(int(fused), trees.reals, self.leaves, work.scores, self.targets, self.weights),
            *(work.gradients, work.hessians, trees.scales),
        )

    def measure_gradients(self) -> None:
        derivatives = self.work.gradients, self.work.hessians
        self.maxima.fill(0.0)
        launch(
            update_scores.measure_gradients, self.n_threads, self.n_scores, *derivatives, self.trees.scales
        )

    def quantize_gradients(self) -> None:
        work = self.work
        self.n_sampled.fill(0)
        launch(
            quantize_gradients.quantize_gradients,
            self.n_threads,
            4 * self.n_scores,
            *(self.trees, work.rules, self.sample, self.population, work.wide_bits, self.n_sampled),
        )

    def plant_roots(self) -> None:
        work = self.work
        work.nodes.integers.fill(0)
        work.nodes.reals.fill(0.0)
        quantize_gradients.plant_roots(
            self.trees, work.rules, work.wide_bits, work.always_wide, self.n_sampled
        )
        self.totals.fill(0)
        self.maxima.fill(0.0)
        self.histograms.start_trees(self.trees)

    def rank_splits(self) -> None:
        expand_nodes.rank_splits(self.trees, self.work.rules.max_splits, self.rankings)

    def expand_nodes(self, width: int) -> None:
        self.moved_rows = self._expand(self.trees, self.work.rules, self.monotone, self.rankings, width)

    def partition_rows(self, width: int) -> None:
        work, trees, sparse = self.work, self.trees, self.sparse
        launch(
            self._partition,
            self.n_threads,
            (20 if sparse else 4) * self.moved_rows,
            *(trees, work.categories, work.rules.max_depth, self.sample.lists),
            *(self.columns, sparse, self.side_tables),
        )
        self.histograms.choose_built(trees)

    def build_histograms(self, width: int) -> None:
        self.histograms.sweep(self.trees, builds=True, scores=False)

    def built_histograms(self) -> list[np.ndarray]:
        return built_histograms(self.work, self.histograms.cells)

    def score_splits(self, width: int) -> None:
        self.histograms.sweep(self.trees, builds=False, scores=True)

    def find_splits(self, width: int) -> None:
        if self.work.reducer.is_distributed:
            super().find_splits(width)
        else:
            self.histograms.sweep(self.trees, builds=True, scores=True)

    def assign_leaves(self) -> np.ndarray:
        work = self.work
        self._walk(work.table, self.leaves)
        sums = np.zeros((self.n_threads, work.n_trees, work.capacity, 4), np.int64)
        launch(
            sum_leaves,
            self.n_threads,
            4 * self.n_scores,
            *(self.trees, self.sample, self.population, self.leaves, sums),
        )
        work.nodes.span("leaf_count", "leaf_hessian")[...] = sums.sum(axis=0)[..., :3]
        return self.leaves

    def find_leaves(self, table: BinnedTable) -> np.ndarray:
        leaves = np.empty((self.work.n_trees, table.shape[0]), np.int32)
        self._walk(table, leaves)
        return leaves

    def _walk(self, table: BinnedTable, leaves: np.ndarray) -> None:
        trees, columns = self.trees, self.columns if table is self.work.table else _columns(table)
        assign_leaves.write_steps(trees, columns, self.walk)
        launch(
            assign_leaves.find_leaves,
            self.n_threads,
            (3 + 3 * max(self.walk.most_walked.tolist())) * leaves.size,
            *(
                trees,
                self.walk,
                self.work.rules.max_depth,
                columns,
                sparse_view(table.sparse, np.uint16),
                leaves.view(np.uint32),
            ),
        )


def _columns(table: BinnedTable) -> Columns:
    return Columns(
        structs(table.features.integers, FEATURE_FIELDS.integers), table.columns, table.uint16_columns
    )
