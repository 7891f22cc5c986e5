"""A round of one tree with a vector in each leaf, after SketchBoost (arXiv 2211.12858).

The grower chooses the splits for a step along one direction among the raw scores, which is drawn anew each
round. Each output then takes its own step in each leaf.
"""

import math

from gpugbdt.arithmetic import hashing
from gpugbdt.arrays import Array
from gpugbdt.backends.interface import Backend, FusedLoss
from gpugbdt.backends.vector_interface import VectorWorkspace
from gpugbdt.backends.workspace import Workspace
from gpugbdt.boosting.booster import Booster
from gpugbdt.structures.bins import BinnedTable
from gpugbdt.trees.history import History
from gpugbdt.trees.leaf_values import leaf_sums

CANCELLED = 2.0**-26
"""Projected gradients that are all below this share of the outputs' largest are rounding error."""


class VectorBooster(Booster):
    """`work` is the grower's, with the one projected output, and `outputs` has them all."""

    def _grown_scores(self, scores: Array, backend: Backend) -> Array:
        return backend.xp.zeros_like(scores[:1, :])

    def _start(self, backend: Backend, scores: Array) -> None:
        work, outcomes = self.work, self.outcomes
        rules = work.rules._replace(sample_below=hashing.HASH_RANGE)
        self.outputs = outputs = VectorWorkspace(
            work.table, rules, outcomes.targets, outcomes.weights, scores, work.reducer, fused=self.fused
        )
        outputs.reserve_nodes(work.capacity)
        self.vectors = backend.vector_primitives(outputs)
        self.objective = self.loss.objective(outputs, outcomes)
        self.history = History(work, outputs)
        self._project()

    def add_latest(self, table: BinnedTable, scores: Array) -> None:
        self.vectors.add_values(self.primitives.find_leaves(table), scores)

    def _play_round(self) -> None:
        work, outputs = self.work, self.outputs
        work.reducer.max(outputs.trees.span("max_gradient", "max_hessian"))
        self._drop_rounding_error()
        leaves = self.grower.grow()
        leaf_sums(work)
        outputs.reserve_nodes(work.capacity)
        self.vectors.sum_vectors(leaves)
        work.reducer.sum(outputs.nodes.integers)
        # Only a search reads the rows again, and it needs each output's own list.
        repeated = work.xp.tile(leaves, (outputs.n_trees, 1)) if self.loss.searches_line else leaves
        outputs.values[...] = self._leaf_values(repeated)
        self.vectors.add_values(leaves, outputs.scores)
        self._project()

    def _drop_rounding_error(self) -> None:
        """Outputs can cancel along a direction, as all classes do when their signs agree.

        The grower would scale up what is left, and split on it.
        """
        work, xp = self.work, self.work.xp
        work.reducer.max(work.trees.span("max_gradient", "max_hessian"))
        is_real = work.trees["max_gradient"] > CANCELLED * xp.max(self.outputs.trees["max_gradient"])
        work.gradients *= xp.astype(is_real, work.gradients.dtype)[:, None]

    def _project(self) -> None:
        if self.fused is FusedLoss.NONE:
            self.objective.write_derivatives()
            self._clear_unmeasured(self.outputs)
        self.vectors.project_derivatives(drawn_direction(self.work, self.outputs.n_trees), self.work)
        self.primitives.measure_gradients()


def drawn_direction(work: Workspace, n_outputs: int) -> Array:
    """Of length 1, for the next tree: the same size for every output, with a random sign."""
    xp = work.xp
    keys = hashing.tree_key(work.rules.seed, work.trees["round"], xp.arange(n_outputs, device=work.device))
    return (xp.astype(keys & 2, xp.float64) - 1.0) * (1.0 / math.sqrt(n_outputs))
