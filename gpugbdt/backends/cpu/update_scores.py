"""Adding the latest trees to the scores, and the derivatives of the fused losses."""

import numpy as np

from gpugbdt.arithmetic import formulas
from gpugbdt.arithmetic.elementwise import maximum
from gpugbdt.backends.cpu.helper_threads import leads, this_call
from gpugbdt.backends.cpu.intrinsics import atomic_max, float_bits, local_array
from gpugbdt.backends.cpu.launching import is_mine
from gpugbdt.backends.interface import FusedLoss
from gpugbdt.compiling import kernel, subroutine

TILE_ROWS = 512
"""Each pass over a tile is a loop simple enough to vectorise, and finds the tile in the cache."""

PIECE_ROWS = 16 * TILE_ROWS

NONE, SQUARED_ERROR = FusedLoss.NONE.value, FusedLoss.SQUARED_ERROR.value
LOGISTIC, SOFTMAX = FusedLoss.LOGISTIC.value, FusedLoss.SOFTMAX.value


@kernel
def update_scores(
    thread: int,
    turns: np.ndarray,
    loss: int,
    reals: np.ndarray,
    leaves: np.ndarray,
    scores: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    gradients: np.ndarray,
    hessians: np.ndarray,
    scales: np.ndarray,
) -> None:
    """Add each row's leaf value, and write a fused loss's derivatives. `weights` may be empty."""
    if leads(turns, this_call()):
        return
    n_outputs, n_rows = scores.shape
    for piece in range(0, n_rows, PIECE_ROWS):
        if not is_mine(thread, turns):
            continue
        end = min(piece + PIECE_ROWS, n_rows)
        for first in range(piece, end, TILE_ROWS):
            last = min(first + TILE_ROWS, end)
            for output in range(n_outputs):
                score, leaf, nodes = scores[output, first:last], leaves[output, first:], reals[output]
                for row in range(len(score)):
                    score[row] += nodes[np.uint32(leaf[row])].value
                target = targets[min(output, len(targets) - 1), first:]
                gradient, hessian = gradients[output, first:], hessians[output, first:]
                if loss == SQUARED_ERROR:
                    for row in range(len(score)):
                        gradient[row], hessian[row] = score[row] - target[row], 1.0
                elif loss == LOGISTIC:
                    for row in range(len(score)):
                        gradient[row], hessian[row] = formulas.logistic_derivatives(score[row], target[row])
            if loss == SOFTMAX:
                _softmax(scores, targets[0, first:last], first, gradients, hessians)
        for output in range(n_outputs if loss != NONE else 0):
            gradient, hessian = gradients[output, piece:end], hessians[output, piece:end]
            weight = weights[piece:end]
            for row in range(len(weight)):
                gradient[row] *= weight[row]
                hessian[row] *= weight[row]
            _measure(gradient, hessian, scales, output)


@subroutine
def _softmax(
    scores: np.ndarray, target: np.ndarray, first: int, gradients: np.ndarray, hessians: np.ndarray
) -> None:
    highest, total = local_array(TILE_ROWS, np.float64), local_array(TILE_ROWS, np.float64)
    for row in range(len(target)):
        highest[row], total[row] = -np.inf, 0.0
    for output in range(len(scores)):
        score = scores[output, first:]
        for row in range(len(target)):
            highest[row] = maximum(highest[row], score[row])
    for output in range(len(scores)):
        score, odds = scores[output, first:], gradients[output, first:]
        for row in range(len(target)):
            odds[row] = formulas.exp(score[row] - highest[row])
            total[row] += odds[row]
    for output in range(len(scores)):
        gradient, hessian = gradients[output, first:], hessians[output, first:]
        for row in range(len(target)):
            probability, is_target = gradient[row] * (1.0 / total[row]), np.float64(target[row] == output)
            gradient[row], hessian[row] = formulas.softmax_derivatives(probability, is_target)


@kernel
def measure_gradients(
    thread: int, turns: np.ndarray, gradients: np.ndarray, hessians: np.ndarray, scales: np.ndarray
) -> None:
    if leads(turns, this_call()):
        return
    for output in range(len(gradients)):
        for piece in range(0, gradients.shape[1], PIECE_ROWS):
            if is_mine(thread, turns):
                _measure(
                    gradients[output, piece : piece + PIECE_ROWS], hessians[output, piece:], scales, output
                )


@subroutine
def _measure(gradient: np.ndarray, hessian: np.ndarray, scales: np.ndarray, output: int) -> None:
    max_gradient = max_hessian = 0
    for row in range(len(gradient)):
        max_gradient = max(max_gradient, float_bits(abs(gradient[row])))
        max_hessian = max(max_hessian, float_bits(hessian[row]))
    atomic_max(scales[output], "max_gradient", max_gradient)
    atomic_max(scales[output], "max_hessian", max_hessian)
