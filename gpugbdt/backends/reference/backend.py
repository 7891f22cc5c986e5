"""The reference primitives on any array-API namespace."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import numpy as np

from gpugbdt.arrays import Array, Namespace, pick
from gpugbdt.backends.interface import Backend, Survey, TreePrimitives
from gpugbdt.backends.loss_interface import LossPrimitives
from gpugbdt.backends.reference.assign_bins import assign_bins
from gpugbdt.backends.reference.background_shap import background_shap
from gpugbdt.backends.reference.losses import ReferenceLosses
from gpugbdt.backends.reference.shap_values import shap_values
from gpugbdt.backends.reference.survey import survey
from gpugbdt.backends.reference.trees import ReferenceTrees
from gpugbdt.backends.reference.vector_leaves import ReferenceVectors
from gpugbdt.backends.reference.walk_trees import walk_trees
from gpugbdt.backends.vector_interface import VectorPrimitives, VectorWorkspace, in_groups
from gpugbdt.backends.workspace import Workspace
from gpugbdt.structures.bins import BinnedTable
from gpugbdt.structures.forest import Forest
from gpugbdt.structures.table import SparseBlock

MAX_WALK_CELLS = 2**22


@dataclass(eq=False)
class ReferenceBackend(Backend):
    name: str
    xp: Namespace
    device: object
    n_threads: int
    context: Callable[[], AbstractContextManager[object]] = nullcontext

    def activate(self) -> AbstractContextManager[object]:
        return self.context()

    def survey(self, blocks: Iterable[Array], n_features: int, max_distinct: int, finds_ends: bool) -> Survey:
        return survey(map(self.asarray, blocks), n_features, max_distinct, finds_ends)

    def assign_bins(self, blocks: Iterable[Array], table: BinnedTable) -> None:
        assign_bins(map(self.asarray, blocks), table)

    def tree_primitives(self, work: Workspace) -> TreePrimitives:
        return ReferenceTrees(work)

    def vector_primitives(self, work: VectorWorkspace) -> VectorPrimitives:
        return ReferenceVectors(work)

    def loss_primitives(self) -> LossPrimitives:
        return ReferenceLosses()

    def background_shap(self, forest: Forest, players: np.ndarray, block: Array, background: Array) -> Array:
        return background_shap(forest, players, self.asarray(block), self.asarray(background))

    def shap_values(self, forest: Forest, block: Array, interactions: bool) -> Array:
        return shap_values(forest, self.asarray(block), interactions)

    def add_trees(self, forest: Forest, trees: range, block: Array | SparseBlock, scores: Array) -> None:
        block, values = self.asblock(block), self.asarray(forest.value)
        if forest.has_vector_leaves:
            for group in in_groups(trees, block.shape[0]):
                nodes = walk_trees(forest, group, block)
                for tree in range(len(group)):
                    scores += self.xp.take(values, nodes[:, tree], axis=0)
            return
        step = forest.n_outputs * max(1, MAX_WALK_CELLS // (forest.n_outputs * block.shape[0]))
        for first in range(0, len(trees), step):
            added = pick(values, walk_trees(forest, trees[first : first + step], block))
            for tree in range(0, added.shape[1], forest.n_outputs):
                scores += added[:, tree : tree + forest.n_outputs]

    def walk_trees(self, forest: Forest, block: Array | SparseBlock) -> Array:
        nodes = walk_trees(forest, range(forest.n_trees), self.asblock(block))
        return self.xp.astype(nodes - self.asarray(forest.tree_starts[:-1]), self.xp.int32)
