"""The primitives of trees with a vector in each leaf. `reference/vector_leaves.py` is the specification.

The grower sees one output: the derivatives of the loss along one direction among the raw scores. These
primitives make that projection, and then sum every output's own derivatives in the leaves that it found.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from gpugbdt.arrays import Array
from gpugbdt.backends.loss_interface import FusedLoss
from gpugbdt.backends.workspace import Workspace
from gpugbdt.structures.records import Fields, Records

LEAF_FIELDS = Fields(integers=("leaf_gradient", "leaf_hessian"), reals=("cover", "lower", "upper"))

MAX_LISTED_LEAVES, MIN_GROUP_TREES = 2**22, 8


def in_groups(trees: range, n_rows: int) -> list[range]:
    """A prediction lists the rows' leaves in a group of trees at a time, and then adds their vectors."""
    size = MIN_GROUP_TREES * max(1, MAX_LISTED_LEAVES // (MIN_GROUP_TREES * max(n_rows, 1)))
    return [trees[first : first + size] for first in range(0, len(trees), size)]


@dataclass(eq=False)
class VectorWorkspace(Workspace):
    """Every output's share of one tree. A loss reads it as if each output had a tree of that shape."""

    fused: FusedLoss = FusedLoss.NONE
    """A fused loss's derivatives are worked out wherever they are needed. They are 0 for a NaN target."""

    def _allocate_derivatives(self) -> None:
        shape = self.n_trees, self.n_rows if self.fused is FusedLoss.NONE else 0
        self.gradients, self.hessians = (
            self.xp.empty(shape, dtype=self.xp.float64, device=self.device) for _ in range(2)
        )

    def _allocate_nodes(self, capacity: int) -> None:
        self.capacity, shape = capacity, (self.n_trees, capacity)
        self.nodes = Records.zeros(LEAF_FIELDS, shape, self.xp, self.device)
        self.nodes["lower"], self.nodes["upper"] = -self.rules.max_step, self.rules.max_step
        self.values = self.xp.zeros(shape, dtype=self.xp.float64, device=self.device)
        """What each leaf of the latest tree adds to each output."""

    def reserve_nodes(self, capacity: int) -> None:
        """Make room for exactly the tree's nodes. It keeps nothing of an earlier round."""
        if capacity != self.capacity:
            self._allocate_nodes(capacity)


class VectorPrimitives(ABC):
    """`leaves` is int32 (1, rows), as the tree's primitives give it."""

    def __init__(self, work: VectorWorkspace) -> None:
        self.work = work

    @abstractmethod
    def add_values(self, leaves: Array, scores: Array) -> None:
        """Add each row's vector of `work.values` to these scores, of shape (outputs, rows)."""

    @abstractmethod
    def project_derivatives(self, direction: Array, tree: Workspace) -> None:
        """Write the tree's gradients Σ d g and hessians Σ d² h, summed in the order of the outputs.

        It also records each output's largest |gradient| and hessian.
        """

    @abstractmethod
    def sum_vectors(self, leaves: Array) -> None:
        """Choose each output's wide units, and sum its derivatives in each leaf, over every row."""
