"""The primitives in Numba."""

from collections.abc import Iterable

import array_api_compat.numpy
import numpy as np

from gpugbdt.arrays import Array, to_host
from gpugbdt.backends.cpu.add_vectors import add_vectors
from gpugbdt.backends.cpu.assign_bins import assign_bins
from gpugbdt.backends.cpu.background_shap import background_shap
from gpugbdt.backends.cpu.losses import CpuLosses
from gpugbdt.backends.cpu.shap_values import shap_values
from gpugbdt.backends.cpu.survey import survey
from gpugbdt.backends.cpu.trees import CpuTrees
from gpugbdt.backends.cpu.vector_leaves import CpuVectors
from gpugbdt.backends.cpu.walk_trees import walk_trees
from gpugbdt.backends.interface import Backend, Survey, TreePrimitives
from gpugbdt.backends.loss_interface import LossPrimitives
from gpugbdt.backends.vector_interface import VectorPrimitives, VectorWorkspace
from gpugbdt.backends.workspace import Workspace
from gpugbdt.structures.bins import BinnedTable
from gpugbdt.structures.forest import Forest
from gpugbdt.structures.table import SparseBlock


class CpuBackend(Backend):
    name = device = "cpu"
    xp = array_api_compat.numpy

    def __init__(self, n_threads: int) -> None:
        self.n_threads, self._losses = n_threads, CpuLosses(n_threads)

    def asarray(self, array: Array) -> np.ndarray:
        return array if type(array) is np.ndarray else to_host(array)

    def survey(self, blocks: Iterable[Array], n_features: int, max_distinct: int, finds_ends: bool) -> Survey:
        return survey(map(self.asarray, blocks), n_features, max_distinct, finds_ends, self.n_threads)

    def assign_bins(self, blocks: Iterable[Array], table: BinnedTable) -> None:
        assign_bins(map(self.asarray, blocks), table, self.n_threads)

    def tree_primitives(self, work: Workspace) -> TreePrimitives:
        return CpuTrees(work, self.n_threads)

    def vector_primitives(self, work: VectorWorkspace) -> VectorPrimitives:
        return CpuVectors(work, self.n_threads)

    def loss_primitives(self) -> LossPrimitives:
        return self._losses

    def add_trees(self, forest: Forest, trees: range, block: Array | SparseBlock, scores: Array) -> None:
        add = add_vectors if forest.has_vector_leaves else walk_trees
        add(
            forest, trees, block if type(block) is np.ndarray else self.asblock(block), self.n_threads, scores
        )

    def walk_trees(self, forest: Forest, block: Array | SparseBlock) -> Array:
        leaves = np.empty((block.shape[0], forest.n_trees), np.int32)
        walk_trees(forest, range(forest.n_trees), self.asblock(block), self.n_threads, leaves=leaves)
        return leaves

    def background_shap(self, forest: Forest, players: np.ndarray, block: Array, background: Array) -> Array:
        return background_shap(forest, players, self.asarray(block), self.asarray(background), self.n_threads)

    def shap_values(self, forest: Forest, block: Array, interactions: bool) -> Array:
        return shap_values(forest, self.asarray(block), interactions, self.n_threads)
