"""Summing the wide derivatives of each leaf's rows."""

import numpy as np

from gpugbdt.arithmetic import hashing
from gpugbdt.backends.cpu.draw_rows import Population
from gpugbdt.backends.cpu.helper_threads import leads, this_call
from gpugbdt.backends.cpu.intrinsics import add_lanes, int64
from gpugbdt.backends.cpu.launching import is_mine
from gpugbdt.backends.cpu.quantize_gradients import PIECE_ROWS, wide_values
from gpugbdt.backends.cpu.views import Sample, Trees
from gpugbdt.compiling import kernel


@kernel
def sum_leaves(
    thread: int,
    turns: np.ndarray,
    trees: Trees,
    sample: Sample,
    population: Population,
    leaves: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add to `sums`, int64 (threads, outputs, nodes, 4): count, gradient, hessian and a lane of padding."""
    if leads(turns, this_call()):
        return
    sample_below, weights, numbers = population
    for output in range(len(leaves)):
        scale, key = trees.scales[output], hashing.derive(trees.heads[output].key, hashing.SAMPLING)
        per_gradient, per_hessian = 1.0 / scale.wide_gradient_unit, 1.0 / scale.wide_hessian_unit
        gradients, hessians = sample.gradients[output], sample.hessians[output]
        own, leaf = sums[thread, output], leaves[output]
        for first in range(0, len(leaf), PIECE_ROWS):
            if not is_mine(thread, turns):
                continue
            for number in range(first, min(first + PIECE_ROWS, len(leaf))):
                row, kept = np.uint64(number), -1
                if sample_below < hashing.HASH_RANGE:
                    kept = -int64(
                        hashing.row_hash(key, numbers[row] if len(numbers) else number) < sample_below
                    )
                if len(weights):
                    kept &= -int64(weights[row] > 0)
                gradient, hessian = wide_values(gradients[row], hessians[row], per_gradient, per_hessian)
                add_lanes(own, 4 * leaf[row], (-kept, gradient & kept, hessian & kept, 0))
