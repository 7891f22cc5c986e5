"""The step that each leaf takes."""

from gpugbdt.arrays import Array
from gpugbdt.backends.workspace import Workspace
from gpugbdt.formulas import bounded_step, newton_step


def newton_steps(work: Workspace) -> Array:
    """float64 (outputs, nodes), from the leaves' wide sums. It also records their cover."""
    xp, nodes, rules = work.xp, work.nodes, work.rules
    units = work.trees.span("wide_gradient_unit", "wide_hessian_unit")[:, None, :]
    sums = xp.astype(nodes.span("leaf_gradient", "leaf_hessian"), xp.float64) * units
    nodes["cover"] = sums[..., 1]
    # A node without rows has no gradient either, and one unit of hessian makes its step 0.
    gradient, hessian = sums[..., 0], xp.maximum(sums[..., 1], units[..., 1])
    if work.is_bounded:
        return bounded_step(
            gradient, hessian, rules.reg_lambda, rules.reg_alpha, nodes["lower"], nodes["upper"]
        )
    return newton_step(gradient, hessian, rules.reg_lambda)
