"""The state of one fit that the grower shares with the primitives.

A round grows its `n_trees` trees all at once, and every array has them as its first axis.
`kernels/workspace.cuh` declares the same records as structs.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from array_api_compat import array_namespace, device

from gpugbdt.arithmetic import fixed_point
from gpugbdt.arrays import Array
from gpugbdt.structures.bins import BinnedTable
from gpugbdt.structures.records import Fields, Records
from gpugbdt.workers.reducer import Reducer

NO_LIMIT = 2**31 - 1

NODE_FIELDS = Fields(
    integers=(
        "left",  # -1 until the node is expanded. The right child is the next node.
        "feature",  # Of the node's best split, or -1 if it has none.
        "bin",  # Value bins up to this one go left. For categories, the last bucket that does.
        "missing_left",
        "leaf_count",  # This and the next two are a leaf's sums over its rows, in wide units.
        "leaf_gradient",
        "leaf_hessian",
        "parent",
        "depth",
        "key",  # A hash of the path from the root.
        "rank",  # Place in best-first order, or -1 if outside the budget of splits.
        "count",  # Sampled rows, on all workers.
        "gradient",  # This and the next three are in the tree's histogram units.
        "hessian",
        "left_gradient",
        "left_hessian",
        "local_count",  # Sampled rows on this worker. The rest is for backends that keep row lists.
        "start",  # Of the node's rows in its list.
        "built",  # Whether its histogram is summed from rows, and not found by subtraction.
        "lock",  # For threads that offer it splits.
        "slot",  # Of its histogram in the pool.
    ),
    reals=("gain", "value", "cover", "lower", "upper"),  # The node's step lies between the last two.
)

TREE_FIELDS = Fields(
    integers=(
        "round",  # Of the next tree to be planted.
        "key",
        "wide",  # Whether histograms sum wide values.
        "size",  # Nodes so far.
        "first_new",  # The nodes from here on were made by the latest step.
        "cursor",  # Level-wise growth has considered the nodes before this one.
        "ranked",  # The length of the best-first ranking.
        "rows",  # This and the rest are totals over the sample, which `plant_roots` consumes.
        "narrow_gradient",
        "narrow_hessian",
        "narrow_magnitude",  # Of |gradient|.
        "narrow_square",  # Of gradient squared.
        "wide_gradient",
        "wide_hessian",
    ),
    reals=(
        "max_gradient",  # Of |gradient| over all rows. `plant_roots` consumes this and the next.
        "max_hessian",
        "gradient_unit",  # The value of 1 in a histogram's gradient sums.
        "hessian_unit",
        "wide_gradient_unit",
        "wide_hessian_unit",
        "level_cost",  # What each level beyond two takes off a categorical split's gain.
        "chance_per_gradient",  # This and the next are for `formulas.squared_chance`, or else 0.
        "chance_per_hessian",
    ),
)


class Rules(NamedTuple):
    """The numbers that steer the growth of a tree."""

    max_depth: int
    max_splits: int
    """The budget of splits for best-first growth, or 0 for level-wise growth."""
    min_samples_split: int
    min_samples_leaf: int
    reg_lambda: float
    reg_alpha: float
    min_child_weight: float
    max_step: float
    """Bounds the size of a leaf's step, before the learning rate."""
    category_smoothing: float
    category_penalty: float
    """The cost of a level, as a multiple of the gain that one level of pure noise brings."""
    sample_below: int
    """A row is sampled if its 32-bit hash is below this."""
    gradient_share: float
    """The share of the rows that is drawn by their gradients, or 0. These choose the splits, but all rows
    set the leaves."""
    tree_features: int
    node_features: int
    draws_cuts: bool
    """Whether a node tries one drawn cut of each feature, and not all of them."""
    seed: int


@dataclass(eq=False)
class Workspace:
    table: BinnedTable
    rules: Rules
    targets: Array
    """float64 (1 or outputs, rows)."""
    weights: Array | None
    """float64 (rows). A row of weight 0 is never sampled, but its score is kept."""
    scores: Array
    """float64 (outputs, rows)."""
    reducer: Reducer
    monotone: np.ndarray | None = None
    """int64 (features): 1 for increasing, -1 for decreasing, 0 for free."""
    interaction_sets: np.ndarray | None = None
    """int64 (features, words), a bit for each set that holds the feature. A path stays within one set."""
    first_round: int = 0
    row_numbers: Array | None = None
    """int64 (rows): each row's place among those of all workers. None if they count from 0."""

    def __post_init__(self) -> None:
        self.xp, self.device = array_namespace(self.scores), device(self.scores)
        self.n_trees, self.n_rows = self.scores.shape
        self.total_rows = sum(self.reducer.gather(self.n_rows))
        self.wide_bits = fixed_point.wide_bits(self.total_rows)
        self.always_wide = self.total_rows < fixed_point.MIN_NARROW_ROWS
        self.is_bounded = (
            self.monotone is not None or self.rules.reg_alpha > 0 or self.rules.max_step < np.inf
        )
        """Whether gains need `step_similarity`, which costs a second division."""
        self.counts_rows = self.rules.min_samples_leaf > 1
        """Whether histograms count rows, beside summing gradients and hessians."""

        self._allocate_derivatives()
        self.trees = Records.zeros(TREE_FIELDS, (self.n_trees,), self.xp, self.device)
        self.trees["round"] = self.first_round
        self._allocate_nodes(1)

    def write_weighted(self, gradients: Array, hessians: Array) -> None:
        self.gradients[...] = gradients if self.weights is None else gradients * self.weights
        self.hessians[...] = hessians if self.weights is None else hessians * self.weights

    def numbered_rows(self) -> Array:
        """Each row's number among the rows of all workers, from which its hashes are drawn."""
        numbers = self.row_numbers
        return self.xp.arange(self.n_rows, device=self.device) if numbers is None else numbers

    def _allocate_derivatives(self) -> None:
        self.gradients = self.xp.empty_like(self.scores)
        self.hessians = self.xp.empty_like(self.scores)

    def _allocate_nodes(self, capacity: int) -> None:
        bins = self.table.bins
        words = -(-int(np.max(bins.value_bins, where=bins.categorical, initial=0)) // 32)
        self.capacity = capacity
        self.nodes = Records.zeros(NODE_FIELDS, (self.n_trees, capacity), self.xp, self.device)
        self.categories = self.xp.zeros(
            (self.n_trees, capacity, words), dtype=self.xp.uint32, device=self.device
        )
        """A bit for each level that a node's categorical split sends left, and 0 past its levels."""

    def reserve_nodes(self, capacity: int) -> None:
        """Make room for this many nodes a tree. It may replace `nodes` and `categories`."""
        if capacity > self.capacity:
            old, old_arrays = self.capacity, (self.nodes.integers, self.nodes.reals, self.categories)
            self._allocate_nodes(max(capacity, 2 * old))
            for new, array in zip(
                (self.nodes.integers, self.nodes.reals, self.categories), old_arrays, strict=True
            ):
                new[:, :old, :] = array
