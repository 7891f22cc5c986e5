"""The one grower: expand a batch of nodes, hand their rows down, find the new nodes' splits, repeat."""

from collections.abc import Iterator

from gpugbdt.arrays import Array, any_true
from gpugbdt.backends.interface import TreePrimitives
from gpugbdt.trees.gradient_sampling import GradientSampling
from gpugbdt.trees.pruning import prune

MAX_PLANNED_DEPTH = 12
"""Deeper trees are mostly absent nodes, so it is cheaper to ask the device when they are finished."""

STEPS_PER_CHECK = 4
MAX_OPEN_WIDTH = 1024


class Grower:
    def __init__(self, primitives: TreePrimitives, gamma: float) -> None:
        self.primitives, self.work, self.gamma = primitives, primitives.work, gamma
        rules = self.work.rules
        self.sampling = GradientSampling(self.work) if rules.gradient_share else None
        self.is_planned = rules.max_depth <= MAX_PLANNED_DEPTH and not rules.max_splits
        """Whether every round takes the same steps, so that the host never waits for the device."""
        if self.is_planned:
            self.work.reserve_nodes(min(2 ** (rules.max_depth + 1), 2 * self.work.total_rows) - 1)

    def grow(self) -> Array:
        """Grow a tree for each output from the current gradients, and return each row's leaf."""
        primitives, work = self.primitives, self.work
        work.reducer.max(work.trees.span("max_gradient", "max_hessian"))
        if self.sampling:
            self.sampling.set_chances()
        primitives.quantize_gradients()
        work.reducer.sum(work.trees.span("rows", "wide_hessian"))
        primitives.plant_roots()
        primitives.find_splits(0)

        steps = 0
        for width in self._planned_widths() if self.is_planned else self._open_widths():
            if work.rules.max_splits:
                primitives.rank_splits()
            primitives.expand_nodes(width)
            primitives.partition_rows(width)
            primitives.find_splits(width)
            steps += 1
        if self.is_planned:
            # The last level's children are leaves, and need neither rows nor splits.
            primitives.expand_nodes(2 ** (work.rules.max_depth - 1))

        prune(work, self.gamma, max_height=min(steps + 1, work.rules.max_depth))
        leaves = primitives.assign_leaves()
        work.reducer.sum(work.nodes.span("leaf_count", "leaf_hessian"))
        return leaves

    def _planned_widths(self) -> Iterator[int]:
        for depth in range(self.work.rules.max_depth - 1):
            width = min(2**depth, self.primitives.max_width)
            yield from [width] * -(-(2**depth) // width)

    def _open_widths(self) -> Iterator[int]:
        """Steps until no tree has a node left to expand. The node table grows as they go."""
        work, trees, xp = self.work, self.work.trees, self.work.xp
        limit = min(self.primitives.max_width, work.rules.max_splits or MAX_OPEN_WIDTH, MAX_OPEN_WIDTH)
        size = most_leaves = 1
        while True:
            widths = [min(limit, most_leaves << step) for step in range(STEPS_PER_CHECK)]
            work.reserve_nodes(size + 2 * sum(widths))
            yield from widths
            if not any_true(trees["size"] > trees["first_new" if work.rules.max_splits else "cursor"]):
                return
            size = int(xp.max(trees["size"]))
            most_leaves = (size + 1) // 2
