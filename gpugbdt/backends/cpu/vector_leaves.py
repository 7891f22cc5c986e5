"""Vector leaves, a tile of rows at a time. A fused loss's derivatives never leave the cache."""

from typing import NamedTuple

import numpy as np

from gpugbdt.arithmetic import formulas
from gpugbdt.arithmetic.elementwise import maximum
from gpugbdt.arithmetic.fixed_point import unit_for
from gpugbdt.backends.cpu.helper_threads import leads, this_call
from gpugbdt.backends.cpu.intrinsics import add_lanes, float_bits, int64, local_array
from gpugbdt.backends.cpu.launching import is_mine, launch
from gpugbdt.backends.cpu.update_scores import LOGISTIC, NONE, PIECE_ROWS, SOFTMAX, TILE_ROWS
from gpugbdt.backends.cpu.views import frozen
from gpugbdt.backends.vector_interface import VectorPrimitives, VectorWorkspace
from gpugbdt.backends.workspace import Workspace
from gpugbdt.compiling import kernel, subroutine

TILE_PAIRS = 2 * TILE_ROWS


class Source(NamedTuple):
    """What the derivatives are read or worked out from. An array that is not needed is empty."""

    loss: int
    scores: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    gradients: np.ndarray
    hessians: np.ndarray
    normalisers: np.ndarray
    """(2, rows), for softmax: the row's highest score, and 1 over the sum of its odds."""


class CpuVectors(VectorPrimitives):
    def __init__(self, work: VectorWorkspace, n_threads: int) -> None:
        super().__init__(work)
        self.n_threads = n_threads
        self.source = Source(
            *(int(work.fused), work.scores, frozen(work.targets), frozen(work.weights)),
            *(work.gradients, work.hessians, np.empty((2, work.n_rows * (work.fused == SOFTMAX)))),
        )

    def add_values(self, leaves: np.ndarray, scores: np.ndarray) -> None:
        launch(_add_values, self.n_threads, 2 * scores.size, self.work.values, leaves[0], scores)

    def project_derivatives(self, direction: np.ndarray, tree: Workspace) -> None:
        work, largest = self.work, np.zeros((self.n_threads, self.work.n_trees, 2), np.int64)
        arguments = self.source, direction, tree.gradients[0], tree.hessians[0], largest
        launch(_project_derivatives, self.n_threads, 6 * work.scores.size, *arguments)
        work.trees.span("max_gradient", "max_hessian")[...] = largest.max(axis=0).view(np.float64)

    def sum_vectors(self, leaves: np.ndarray) -> None:
        work = self.work
        units = unit_for(work.trees.span("max_gradient", "max_hessian"), work.wide_bits)
        work.trees.span("wide_gradient_unit", "wide_hessian_unit")[...] = units
        work.nodes.integers.fill(0)
        arguments = self.source, leaves[0], units, work.nodes.integers
        launch(_sum_vectors, self.n_threads, 6 * work.scores.size, *arguments)


@kernel
def _add_values(
    thread: int, turns: np.ndarray, values: np.ndarray, leaves: np.ndarray, scores: np.ndarray
) -> None:
    if leads(turns, this_call()):
        return
    for output in range(len(scores)):
        for first in range(0, len(leaves), PIECE_ROWS):
            if is_mine(thread, turns):
                score, leaf, value = (
                    scores[output, first : first + PIECE_ROWS],
                    leaves[first:],
                    values[output],
                )
                for row in range(len(score)):
                    score[row] += value[np.uint32(leaf[row])]


@kernel
def _project_derivatives(
    thread: int,
    turns: np.ndarray,
    source: Source,
    direction: np.ndarray,
    gradients: np.ndarray,
    hessians: np.ndarray,
    largest: np.ndarray,
) -> None:
    """`largest` is (threads, outputs, 2), and holds the bits of floats."""
    if leads(turns, this_call()):
        return
    gradient, hessian = local_array(TILE_ROWS, np.float64), local_array(TILE_ROWS, np.float64)
    for first in range(0, len(gradients), TILE_ROWS):
        if not is_mine(thread, turns):
            continue
        slope, curvature = gradients[first : first + TILE_ROWS], hessians[first:]
        if source.loss == SOFTMAX:
            _normalise(source.scores, first, source.normalisers)
        for row in range(len(slope)):
            slope[row] = curvature[row] = 0.0
        for output in range(len(direction)):
            _derivatives(source, output, first, gradient, hessian)
            share, own = direction[output], largest[thread, output]
            max_gradient, max_hessian = own[0], own[1]
            for row in range(len(slope)):
                slope[row] += share * gradient[row]
                curvature[row] += share * share * hessian[row]
                max_gradient = max(max_gradient, float_bits(abs(gradient[row])))
                max_hessian = max(max_hessian, float_bits(abs(hessian[row])))
            own[0], own[1] = max_gradient, max_hessian


@kernel
def _sum_vectors(
    thread: int, turns: np.ndarray, source: Source, leaves: np.ndarray, units: np.ndarray, sums: np.ndarray
) -> None:
    """A thread takes whole outputs, so that the sums need no copy for each thread."""
    if leads(turns, this_call()):
        return
    gradient, hessian = local_array(TILE_ROWS, np.float64), local_array(TILE_ROWS, np.float64)
    pairs = local_array(TILE_PAIRS, np.int64)
    for output in range(len(sums)):
        if not is_mine(thread, turns):
            continue
        per_gradient, per_hessian, own = 1.0 / units[output, 0], 1.0 / units[output, 1], sums[output]
        for first in range(0, len(leaves), TILE_ROWS):
            leaf = leaves[first : first + TILE_ROWS]
            _derivatives(source, output, first, gradient, hessian)
            for row in range(len(leaf)):
                pairs[2 * row] = int64(np.rint(gradient[row] * per_gradient))
                pairs[2 * row + 1] = int64(np.rint(hessian[row] * per_hessian))
            for row in range(len(leaf)):
                add_lanes(own, 2 * leaf[row], (pairs[2 * row], pairs[2 * row + 1]))


@subroutine
def _normalise(scores: np.ndarray, first: int, normalisers: np.ndarray) -> None:
    highest, share = normalisers[0, first : first + TILE_ROWS], normalisers[1, first:]
    for row in range(len(highest)):
        highest[row], share[row] = -np.inf, 0.0
    for output in range(len(scores)):
        score = scores[output, first:]
        for row in range(len(highest)):
            highest[row] = maximum(highest[row], score[row])
    for output in range(len(scores)):
        score = scores[output, first:]
        for row in range(len(highest)):
            share[row] += formulas.exp(score[row] - highest[row])
    for row in range(len(highest)):
        share[row] = 1.0 / share[row]


@subroutine
def _derivatives(source: Source, output: int, first: int, gradient: np.ndarray, hessian: np.ndarray) -> None:
    """One output's weighted derivatives, for the tile from the row `first` on."""
    score = source.scores[output, first : first + TILE_ROWS]
    target = source.targets[min(output, len(source.targets) - 1), first:]
    if source.loss == NONE:
        gradients, hessians = source.gradients[output, first:], source.hessians[output, first:]
        for row in range(len(score)):
            gradient[row], hessian[row] = gradients[row], hessians[row]
        return
    if source.loss == SOFTMAX:
        highest, share = source.normalisers[0, first:], source.normalisers[1, first:]
        for row in range(len(score)):
            probability = formulas.exp(score[row] - highest[row]) * share[row]
            is_target = np.float64(target[row] == output)
            gradient[row], hessian[row] = formulas.softmax_derivatives(probability, is_target)
    elif source.loss == LOGISTIC:
        for row in range(len(score)):
            gradient[row], hessian[row] = formulas.logistic_derivatives(score[row], target[row])
    else:
        for row in range(len(score)):
            gradient[row], hessian[row] = score[row] - target[row], 1.0
    for row in range(len(score) if len(source.targets) > 1 else 0):
        is_measured = target[row] == target[row]
        gradient[row], hessian[row] = gradient[row] if is_measured else 0.0, hessian[row] * is_measured
    weight = source.weights[first : first + TILE_ROWS]
    for row in range(len(weight)):
        gradient[row] *= weight[row]
        hessian[row] *= weight[row]
