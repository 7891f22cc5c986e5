"""The step that each leaf takes."""

import numpy as np

from gpugbdt.arithmetic.formulas import bounded_step, newton_step
from gpugbdt.arrays import Array, pick
from gpugbdt.backends.workspace import Workspace
from gpugbdt.trees.grower import MAX_PLANNED_DEPTH


def is_grown(work: Workspace) -> Array:
    """Which nodes belong to this round. The rest of the table may hold those of an earlier one."""
    return work.xp.arange(work.capacity, device=work.device) < work.trees["size"][:, None]


def leaf_sums(work: Workspace) -> tuple[Array, Array]:
    """Each leaf's gradient and hessian, as float64 (outputs, nodes). It also records their cover."""
    xp, nodes = work.xp, work.nodes
    units = work.trees.span("wide_gradient_unit", "wide_hessian_unit")[:, None, :]
    sums = xp.astype(nodes.span("leaf_gradient", "leaf_hessian"), xp.float64) * units
    nodes["cover"] = sums[..., 1]
    # A node without rows has no gradient either, and one unit of hessian makes its step 0.
    return sums[..., 0], xp.maximum(sums[..., 1], units[..., 1])


def newton_steps(work: Workspace) -> Array:
    """float64 (outputs, nodes), from the leaves' wide sums."""
    (gradient, hessian), nodes, rules = leaf_sums(work), work.nodes, work.rules
    if work.is_bounded:
        return bounded_step(
            gradient, hessian, rules.reg_lambda, rules.reg_alpha, nodes["lower"], nodes["upper"]
        )
    return newton_step(gradient, hessian, rules.reg_lambda)


def monotone_steps(work: Workspace, steps: Array, directions: Array) -> Array:
    """The steps of a line search, moved within the bounds that make each tree monotone.

    The grower's bounds are in the units of the gradients, so they are drawn again in those of the steps:
    a split on a constrained feature puts one halfway between the mean steps of its two sides.
    """
    xp, nodes = work.xp, work.nodes
    height = work.rules.max_depth
    if height > MAX_PLANNED_DEPTH:
        height = int(xp.max(xp.where(is_grown(work), nodes["depth"], 0)))
    # Positions in the flattened table, whose gathers are cheaper than those along an axis.
    roots = xp.arange(work.n_trees, device=work.device)[:, None] * work.capacity
    ids, left, parent = (
        xp.reshape(roots + xp.minimum(xp.maximum(node, 0), work.capacity - 1), (-1,))
        for node in (xp.arange(work.capacity, device=work.device), nodes["left"], nodes["parent"])
    )
    right = xp.minimum(left + 1, ids.shape[0] - 1)
    is_split, cover = (
        xp.reshape(field, (-1,)) for field in (is_grown(work) & (nodes["left"] > 0), nodes["cover"])
    )

    sums = xp.stack([xp.reshape(steps, (-1,)) * cover, cover])
    for _ in range(height):
        sums = xp.where(is_split, xp.take(sums, left, axis=1) + xp.take(sums, right, axis=1), sums)
    means = sums[0, :] / xp.maximum(sums[1, :], 1e-200)

    first_sibling = xp.take(left, parent)
    siblings = xp.stack([xp.take(means, first_sibling), xp.take(means, xp.take(right, parent))])
    direction = xp.take(xp.reshape(pick(directions, nodes["feature"]), (-1,)), parent)
    direction = xp.where(ids == parent, 0.0, xp.where(ids == first_sibling, -direction, direction))
    is_above, is_below = direction > 0, direction < 0
    lower, upper = xp.full_like(means, -np.inf), xp.full_like(means, np.inf)
    for _ in range(height):
        lower, upper = xp.take(lower, parent), xp.take(upper, parent)
        sides = xp.minimum(xp.maximum(siblings, lower), upper)
        middle = 0.5 * (sides[0, :] + sides[1, :])
        lower, upper = xp.where(is_above, middle, lower), xp.where(is_below, middle, upper)
    return xp.minimum(xp.maximum(steps, xp.reshape(lower, steps.shape)), xp.reshape(upper, steps.shape))
