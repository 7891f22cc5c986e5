"""Choosing the nodes that get children next."""

import numpy as np

from gpugbdt.arithmetic import hashing
from gpugbdt.arithmetic.formulas import bounded_step
from gpugbdt.backends.cpu.views import Trees
from gpugbdt.backends.workspace import Rules
from gpugbdt.compiling import kernel, subroutine


@kernel
def rank_splits(trees: Trees, max_splits: int, rankings: np.ndarray) -> None:
    """Insert each new split before the first split after its parent's that it beats.

    `rankings` lists each tree's ranked nodes in order.
    """
    for output in range(len(trees.heads)):
        tree, nodes, reals = trees.heads[output], trees.nodes[output], trees.reals[output]
        ranking = rankings[output]
        for new in range(tree.first_new, tree.size):
            place = nodes[nodes[new].parent].rank + 1 if new else 0
            if nodes[new].feature < 0 or (new and place == 0):
                continue
            gain, key = reals[new].gain, nodes[new].key
            while place < tree.ranked:
                other = ranking[place]
                if gain > reals[other].gain or (gain == reals[other].gain and key < nodes[other].key):
                    break
                place += 1
            moved = new
            for rank in range(place, tree.ranked):
                nodes[moved].rank = rank
                ranking[rank], moved = moved, ranking[rank]
            if tree.ranked < max_splits:
                nodes[moved].rank, ranking[tree.ranked] = tree.ranked, moved
                tree.ranked += 1
            else:
                nodes[moved].rank = -1


@kernel
def expand_nodes(trees: Trees, rules: Rules, monotone: np.ndarray, rankings: np.ndarray, width: int) -> int:
    """Give children to up to `width` nodes of each tree, and return the number of rows in those nodes."""
    n_rows = 0
    for output in range(len(trees.heads)):
        tree, nodes = trees.heads[output], trees.nodes[output]
        tree.first_new = tree.size
        first, last = 0, tree.ranked
        if not rules.max_splits:
            first, last = tree.cursor, min(tree.cursor + width, tree.size)
            tree.cursor = last
        for turn in range(first, last):
            number = rankings[output, turn] if rules.max_splits else turn
            node = nodes[number]
            if node.feature >= 0 and node.left < 0 and tree.size - tree.first_new < 2 * width:
                node.left = tree.size
                tree.size += 2
                n_rows += node.local_count
                _write_children(trees, rules, output, number, monotone[node.feature])
    return n_rows


@subroutine
def _write_children(trees: Trees, rules: Rules, output: int, number: int, direction: int) -> None:
    parent, bounds, scale = trees.nodes[output, number], trees.reals[output, number], trees.scales[output]
    steps = 0.0
    for side in range(2):
        child, real = trees.nodes[output, parent.left + side], trees.reals[output, parent.left + side]
        child.parent, child.depth = number, parent.depth + 1
        child.key = hashing.derive(parent.key, hashing.CHILD + side)
        child.left = child.feature = child.rank = child.slot = -1
        child.gradient = parent.gradient - parent.left_gradient if side else parent.left_gradient
        child.hessian = parent.hessian - parent.left_hessian if side else parent.left_hessian
        real.lower, real.upper = bounds.lower, bounds.upper
        gradient, hessian = child.gradient * scale.gradient_unit, max(child.hessian, 1) * scale.hessian_unit
        step = bounded_step(gradient, hessian, rules.reg_lambda, rules.reg_alpha, real.lower, real.upper)
        steps = steps + step if side else step
    if direction:
        trees.reals[output, parent.left + (direction < 0)].upper = 0.5 * steps
        trees.reals[output, parent.left + (direction > 0)].lower = 0.5 * steps
