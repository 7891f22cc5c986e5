"""Sending binned rows down the trees of this round, and summing the leaves.

Rows go in their stored order, a tile at a time and a level at a time, so that memory is read in sequence
and no row waits for another. The row lists are not needed, which frees them to hold the leaves.
"""

import numpy as np

from gpugbdt import hashing
from gpugbdt.backends.cpu.intrinsics import add_lanes, int64, local_array
from gpugbdt.backends.cpu.partition_rows import Columns, goes_left, sparse_bin
from gpugbdt.backends.cpu.quantize_gradients import is_sampled, number_of, wide_values
from gpugbdt.backends.cpu.tasks import is_mine
from gpugbdt.backends.cpu.views import Sample, Sparse, Trees
from gpugbdt.compiling import inlined, kernel
from gpugbdt.data.bins import NARROW

TILE_ROWS = 256
TASK_ROWS = 32 * TILE_ROWS

STEP = np.dtype(
    [("column", np.int64), ("left", np.uint32), ("first_right", np.uint16), ("n_right", np.uint16)],
    align=True,
)
"""A node, as the walk reads it. Of the narrow column at that offset, `n_right` bins from `first_right` on go
right. A leaf is its own left child and sends nothing right."""

IRREGULAR = 0
"""The `first_right` of a categorical, wide or sparse split. A second, slower loop moves its rows."""


@kernel
def write_steps(trees: Trees, columns: Columns, steps: np.ndarray) -> bool:
    """Returns whether any step is irregular."""
    has_irregular = False
    for output in range(len(trees.heads)):
        for number in range(trees.heads[output].size):
            node, step = trees.nodes[output, number], steps[output, number]
            step.column, step.left, step.first_right, step.n_right = 0, number, 1, 0
            if node.left < 0:
                continue
            feature = columns.features[node.feature]
            if feature.storage == NARROW and not feature.categorical:
                step.column, step.left = feature.place * columns.narrow.shape[1], node.left
                step.first_right, step.n_right = (
                    node.bin + 1,
                    feature.value_bins - node.bin - node.missing_left,
                )
            else:
                step.first_right, has_irregular = IRREGULAR, True
    return has_irregular


@kernel
def find_leaves(
    thread: int,
    turns: np.ndarray,
    nodes: np.ndarray,
    categories: np.ndarray,
    steps: np.ndarray,
    has_irregular: bool,
    max_depth: int,
    columns: Columns,
    narrow_cells: np.ndarray,
    sparse: Sparse | None,
    leaves: np.ndarray,
) -> None:
    """`narrow_cells` is the narrow columns, flattened."""
    n_outputs, n_rows = leaves.shape
    at, held = local_array(TILE_ROWS, np.uint32), local_array(TILE_ROWS, np.uint32)
    for task in range(0, n_rows, TASK_ROWS):
        for output in range(n_outputs):
            if not is_mine(thread, turns):
                continue
            tree_steps = steps[output]
            for first in range(task, min(task + TASK_ROWS, n_rows), TILE_ROWS):
                tile, cells = leaves[output, first : first + TILE_ROWS], narrow_cells[first:]
                for row in range(len(tile)):
                    at[row] = 0
                # A child comes after its parent, so the total stops growing once every row is at a leaf.
                total = 0
                for _ in range(max_depth):
                    total, before = 0, total
                    for row in range(len(tile) if len(cells) else 0):
                        step = tree_steps[at[row]]
                        past = np.uint32(cells[np.uint64(step.column + row)] - step.first_right)
                        at[row] = step.left + (past < step.n_right)
                    # Listing the held rows first spares a branch that could not be guessed.
                    n_held = 0
                    for row in range(len(tile) if has_irregular else 0):
                        held[np.uint64(n_held)] = row
                        n_held += tree_steps[at[row]].first_right == IRREGULAR
                    for index in range(n_held):
                        row = held[index]
                        node, words = nodes[output, at[row]], categories[output, at[row]]
                        row_bin = _stored_bin(columns, sparse, first + row, node.feature)
                        at[row] = (
                            node.left + 1 - goes_left(node, columns.features[node.feature], words, row_bin)
                        )
                    for row in range(len(tile)):
                        total += at[row]
                    if total == before:
                        break
                for row in range(len(tile)):
                    tile[row] = at[row]


@inlined
def _stored_bin(columns: Columns, sparse: Sparse | None, row: int, number: int) -> int:
    feature = columns.features[number]
    if sparse is not None:
        return sparse_bin(sparse, row, number, feature.zero_bin)
    if feature.storage == NARROW:
        return int64(columns.narrow[feature.place, row])
    return int64(columns.wide[feature.place, row])


@kernel
def sum_leaves(
    thread: int,
    turns: np.ndarray,
    trees: Trees,
    sample: Sample,
    sample_below: int,
    row_numbers: np.ndarray,
    weights: np.ndarray,
    leaves: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add to `sums`, int64 (threads, outputs, nodes, 4): count, gradient, hessian and a lane of padding."""
    for output in range(len(leaves)):
        scale, key = trees.scales[output], hashing.derive(trees.heads[output].key, hashing.SAMPLING)
        per_gradient, per_hessian = 1.0 / scale.wide_gradient_unit, 1.0 / scale.wide_hessian_unit
        for first in range(0, leaves.shape[1], TASK_ROWS):
            if not is_mine(thread, turns):
                continue
            leaf, weight, own = (
                leaves[output, first : first + TASK_ROWS],
                weights[first:],
                sums[thread, output],
            )
            gradients, hessians = sample.gradients[output, first:], sample.hessians[output, first:]
            numbers = row_numbers[first:]
            for row in range(len(leaf)):
                kept = -int64(is_sampled(key, sample_below, number_of(numbers, first, row), weight, row))
                gradient, hessian = wide_values(gradients[row], hessians[row], per_gradient, per_hessian)
                add_lanes(own, 4 * leaf[row], (-kept, gradient & kept, hessian & kept, 0))
