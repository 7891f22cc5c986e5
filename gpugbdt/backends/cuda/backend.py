"""The primitives as CUDA kernels."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager

import numpy as np

from gpugbdt.arrays import Array
from gpugbdt.backends.cuda.assign_bins import assign_bins
from gpugbdt.backends.cuda.losses import CudaLosses
from gpugbdt.backends.cuda.runtime import Runtime
from gpugbdt.backends.cuda.shap_values import shap_values
from gpugbdt.backends.cuda.survey import survey
from gpugbdt.backends.cuda.trees import CudaTrees
from gpugbdt.backends.cuda.vector_leaves import CudaVectors
from gpugbdt.backends.cuda.walk_trees import add_vectors, walk_trees
from gpugbdt.backends.interface import Backend, Survey, TreePrimitives
from gpugbdt.backends.loss_interface import LossPrimitives
from gpugbdt.backends.reference.background_shap import background_shap
from gpugbdt.backends.vector_interface import VectorPrimitives, VectorWorkspace
from gpugbdt.backends.workspace import Workspace
from gpugbdt.structures.bins import BinnedTable
from gpugbdt.structures.forest import Forest
from gpugbdt.structures.table import SparseBlock

MAX_CAPTURES = 3
"""After this many failed captures, kernels are launched one by one, which only costs time."""


class CudaBackend(Backend):
    reads_rows = True

    def __init__(self, runtime: Runtime, n_threads: int) -> None:
        self.runtime, self.n_threads = runtime, n_threads
        self.name, self.xp, self.device = runtime.name, runtime.xp, None

    def activate(self) -> AbstractContextManager[object]:
        return self.runtime.activate()

    def free_bytes(self) -> int:
        return self.runtime.free_bytes()

    def require_memory(self, needed: int, rows: str) -> None:
        # The driver counts as used what a pool such as RMM's holds free, so the allocator has the last word.
        if needed > self.free_bytes() and not self.runtime.can_allocate(needed):
            super().require_memory(needed, rows)

    def asarray(self, array: Array) -> Array:
        return self.runtime.upload(array)

    def repeatable(self, work: Callable[[], None]) -> Callable[[], None]:
        """The first call compiles what it needs, which a capture could not. Later ones replay a graph."""
        calls, replay = 0, work

        def repeat() -> None:
            nonlocal calls, replay
            calls += 1
            if replay is work and 2 <= calls <= 1 + MAX_CAPTURES:
                replay = self.runtime.record(work) or work
            replay()

        return repeat

    def survey(self, blocks: Iterable[Array], n_features: int, max_distinct: int, finds_ends: bool) -> Survey:
        return survey(self.runtime, blocks, n_features, max_distinct, finds_ends)

    def assign_bins(self, blocks: Iterable[Array], table: BinnedTable) -> None:
        assign_bins(self.runtime, blocks, table)

    def tree_primitives(self, work: Workspace) -> TreePrimitives:
        return CudaTrees(work, self.runtime)

    def vector_primitives(self, work: VectorWorkspace) -> VectorPrimitives:
        return CudaVectors(work, self.runtime)

    def loss_primitives(self) -> LossPrimitives:
        return CudaLosses(self.runtime)

    def add_trees(self, forest: Forest, trees: range, block: Array | SparseBlock, scores: Array) -> None:
        add = add_vectors if forest.has_vector_leaves else walk_trees
        add(self.runtime, forest, trees, self.asblock(block), scores)

    def walk_trees(self, forest: Forest, block: Array | SparseBlock) -> Array:
        leaves = self.xp.empty((block.shape[0], forest.n_trees), dtype=self.xp.int32)
        walk_trees(self.runtime, forest, range(forest.n_trees), self.asblock(block), leaves=leaves)
        return leaves

    def background_shap(self, forest: Forest, players: np.ndarray, block: Array, background: Array) -> Array:
        return background_shap(forest, players, self.asarray(block), self.asarray(background))

    def shap_values(self, forest: Forest, block: Array, interactions: bool) -> Array:
        return shap_values(forest, self.asarray(block), interactions, self.runtime)
