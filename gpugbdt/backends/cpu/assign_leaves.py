"""Sending binned rows down the trees of this round.

Rows go in their stored order, a tile at a time, so that memory is read in sequence and no row waits for
another. The row lists are not needed, which frees them to hold the leaves.
"""

from typing import Any, NamedTuple

import numpy as np

from gpugbdt.arithmetic.elementwise import where
from gpugbdt.backends.cpu.helper_threads import leads, this_call
from gpugbdt.backends.cpu.intrinsics import int64, prefetch, read_address
from gpugbdt.backends.cpu.launching import is_mine
from gpugbdt.backends.cpu.partition_rows import Columns, sparse_bin
from gpugbdt.backends.cpu.vectors import as_vector, load, store
from gpugbdt.backends.cpu.views import Record, Sparse, Trees
from gpugbdt.compiling import inlined, kernel
from gpugbdt.structures.bins import SPARSE, UINT8, UINT16

TILE_ROWS = 256
PIECE_ROWS = 32 * TILE_ROWS

SWEPT_NODES = 255
"""While a byte holds a row's node, trying each split on a whole tile beats following each row's path."""

STEP = np.dtype(
    [
        ("column", np.int64),
        *((name, np.uint32) for name in ("left", "first_right", "n_right", "n_levels", "walked")),
        *((name, np.uint16) for name in ("is_uint16", "is_swept")),
    ],
    align=True,
)
"""A node, as the walk reads it. `column` is an address, or a feature's number in a sparse table. `n_right`
bins from `first_right` on go right, unless they are left levels. A leaf is its own left child and sends
nothing right. `walked` counts the steps to the node that a sweep does not take."""


class Walk(NamedTuple):
    """The round's trees as `find_leaves` reads them. Each array has the tree as its first axis."""

    steps: np.ndarray
    left_levels: np.ndarray
    """`Workspace.categories`, or one word for each node if there are none."""
    most_walked: np.ndarray
    is_regular: np.ndarray
    """Whether every split is numeric and stored as uint8."""


@kernel
def write_steps(trees: Trees, columns: Columns, walk: Walk) -> None:
    for output in range(len(trees.heads)):
        nodes, steps = trees.nodes[output], walk.steps[output]
        walk.most_walked[output], walk.is_regular[output] = 0, True
        for number in range(trees.heads[output].size):
            node, step = nodes[number], steps[number]
            # A leaf reads a column too, so that its rows need no branch.
            feature = columns.features[max(node.feature, 0)]
            step.column, step.is_uint16 = max(node.feature, 0), feature.storage == UINT16
            if feature.storage == UINT8:
                step.column = columns.uint8[feature.place].ctypes.data
            elif feature.storage == UINT16:
                step.column = columns.uint16[feature.place].ctypes.data
            is_split, is_numeric = node.left >= 0, feature.storage != SPARSE and not feature.categorical
            step.left = node.left if is_split else number
            step.first_right = 0 if feature.categorical else node.bin + 1
            step.n_right = is_split * (
                min(feature.value_bins + 1 - node.missing_left, feature.bins) - step.first_right
            )
            step.n_levels = is_split * feature.categorical * feature.value_bins

            parent = steps[max(node.parent, 0)]
            step.walked = 0 if number == 0 or parent.is_swept else parent.walked + 1
            step.is_swept = is_split and is_numeric and node.left < SWEPT_NODES and step.walked == 0
            if is_split:
                walk.is_regular[output] &= is_numeric and not step.is_uint16
                walk.most_walked[output] = max(walk.most_walked[output], step.walked + 1 - step.is_swept)


@kernel
def find_leaves(
    thread: int,
    turns: np.ndarray,
    trees: Trees,
    walk: Walk,
    max_depth: int,
    columns: Columns,
    sparse: Sparse | None,
    leaves: np.ndarray,
) -> None:
    """Write each row's leaf in each tree to `leaves`, which is uint32 (trees, rows)."""
    if leads(turns, this_call()):
        return
    n_trees, n_rows = leaves.shape
    for piece in range(0, n_rows, PIECE_ROWS):
        for output in range(n_trees):
            if not is_mine(thread, turns):
                continue
            steps, left_levels = walk.steps[output, : trees.heads[output].size], walk.left_levels[output]
            for first in range(piece, min(piece + PIECE_ROWS, n_rows), TILE_ROWS):
                at = leaves[output, first : first + TILE_ROWS]
                is_whole = len(at) == TILE_ROWS
                if is_whole:
                    store(at, 0, _sweep(steps[:SWEPT_NODES], columns, first))
                for row in range(0 if is_whole else len(at)):
                    at[row] = 0
                # A child comes after its parent, so the total stops growing once every row is at a leaf.
                total = 0
                for _ in range(walk.most_walked[output] if is_whole else max_depth):
                    if sparse is not None:
                        for row in range(len(at)):
                            step = steps[at[row]]
                            row_bin = sparse_bin(
                                sparse, first + row, step.column, columns.features[step.column].zero_bin
                            )
                            at[row] = _child(step, left_levels[at[row]], row_bin)
                    elif walk.is_regular[output]:
                        for row in range(len(at)):
                            step = steps[at[row]]
                            row_bin = read_address(step.column + first + row, np.uint8)
                            at[row] = step.left + (np.uint32(row_bin - step.first_right) < step.n_right)
                    else:
                        for row in range(len(at)):
                            step = steps[at[row]]
                            at[row] = _child(step, left_levels[at[row]], _stored_bin(step, first + row))
                    total, before = 0, total
                    for row in range(len(at)):
                        total += at[row]
                    if total == before:
                        break


@inlined
def _sweep(steps: np.ndarray, columns: Columns, first: int) -> Any:
    at = as_vector(0, TILE_ROWS, np.uint8)
    for number in range(len(steps)):
        step = steps[number]
        if not step.is_swept:
            continue
        # The branches meet with bytes. If they met with masks, AVX2 would move those one lane at a time.
        if step.is_uint16:
            is_right = _tile_of(step, columns.uint16, first) - step.first_right < step.n_right
            bins, first_right, n_right = as_vector(is_right, TILE_ROWS, np.uint8), 1, 1
        else:
            bins, first_right, n_right = _tile_of(step, columns.uint8, first), step.first_right, step.n_right
        right = as_vector(bins - first_right < n_right, TILE_ROWS, np.uint8)
        at = where(at == number, right + step.left, at)
    return at


@inlined
def _tile_of(step: Record, columns: np.ndarray, first: int) -> Any:
    """The bins of a tile of rows, in the column that a step splits on."""
    cell = ((step.column - int64(columns.ctypes.data)) >> step.is_uint16) + first
    # A tile takes less time than a read from memory does, so this fetches the one after the next.
    for line in range(2 * TILE_ROWS, 3 * TILE_ROWS, 64):
        prefetch(columns, cell + line)
    return load(columns, cell, TILE_ROWS)


@inlined
def _stored_bin(step: Record, row: int) -> int:
    """A row's bin in a uint8 or a uint16 column, read without a branch."""
    address = step.column + (row << step.is_uint16)
    return int64(
        read_address(address, np.uint8)
        + (read_address(address + step.is_uint16, np.uint8) << 8) * step.is_uint16
    )


@inlined
def _child(step: Record, left_levels: np.ndarray, row_bin: int) -> int:
    # Shifts and a difference, since LLVM would turn conditions into branches that cannot be guessed.
    is_level = np.uint32(row_bin - step.n_levels) >> 31
    word = left_levels[np.uint64(row_bin >> (21 - 16 * is_level))]
    is_right = np.uint32(row_bin - step.first_right) < step.n_right
    return step.left + is_right - (word >> (row_bin & 31) & is_level)
