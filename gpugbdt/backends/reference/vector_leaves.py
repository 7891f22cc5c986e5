"""Vector leaves in array code, from stored derivatives."""

from gpugbdt.arithmetic.fixed_point import to_units, unit_for
from gpugbdt.arrays import Array, sum_in_order
from gpugbdt.backends.reference.sum_by_key import sum_by_key
from gpugbdt.backends.vector_interface import VectorPrimitives
from gpugbdt.backends.workspace import Workspace


class ReferenceVectors(VectorPrimitives):
    def add_values(self, leaves: Array, scores: Array) -> None:
        scores += self.work.xp.take(self.work.values, leaves[0, :], axis=1)

    def project_derivatives(self, direction: Array, tree: Workspace) -> None:
        work, xp = self.work, self.work.xp
        tree.gradients[0, :] = sum_in_order(direction[:, None] * work.gradients)
        tree.hessians[0, :] = sum_in_order((direction * direction)[:, None] * work.hessians)
        work.trees.reals[...] = 0.0
        if work.n_rows:
            work.trees["max_gradient"] = xp.max(xp.abs(work.gradients), axis=1)
            work.trees["max_hessian"] = xp.max(work.hessians, axis=1)

    def sum_vectors(self, leaves: Array) -> None:
        work, xp = self.work, self.work.xp
        units = unit_for(work.trees.span("max_gradient", "max_hessian"), work.wide_bits)
        work.trees.span("wide_gradient_unit", "wide_hessian_unit")[...] = units
        channels = [to_units(work.gradients, units[:, :1]), to_units(work.hessians, units[:, 1:])]
        keys = xp.arange(work.n_trees, device=work.device)[:, None] * work.capacity + leaves
        sums = sum_by_key(keys, channels, work.n_trees * work.capacity)
        work.nodes.integers[...] = xp.reshape(sums.T, work.nodes.integers.shape)
