"""Handing the entries of expanded nodes to their children.

The children take over their parent's span, in the other list. A thread sorts a chunk of entries into two
piles, and reserves room for the left pile from the span's front and for the right pile from its back:

    parent    | a B c d E | F g H i J |
    children  | a c d | g i | J H F | E B |

Reversing the right pile keeps each child's rows near their stored order, or its opposite.
"""

from typing import NamedTuple

import numpy as np

from gpugbdt.backends.cpu.helper_threads import leads, this_call
from gpugbdt.backends.cpu.intrinsics import atomic_add, int64, local_array
from gpugbdt.backends.cpu.launching import is_mine
from gpugbdt.backends.cpu.quantize_gradients import entry_row
from gpugbdt.backends.cpu.vectors import can_permute, count_true, load, permute, store, to_bits
from gpugbdt.backends.cpu.views import Record, Sparse, Trees
from gpugbdt.compiling import inlined, kernel, subroutine
from gpugbdt.structures.bins import UINT8, UINT16

CHUNK = 2048
PIECE_ROWS = 8 * CHUNK

STEP = 4
"""So many entries are sorted at once."""
STEP_WORDS = 2 * STEP


def _sorting_order(sides: int) -> list[int]:
    """Of a step's 32-bit words: the entries whose bit is set, then the others reversed."""
    entries = sorted(range(STEP), key=lambda entry: entry if sides >> entry & 1 else 2 * STEP - entry)
    return [2 * entry + word for entry in entries for word in range(2)]


ORDERS = np.array([_sorting_order(sides) for sides in range(2**STEP)], np.int32)


class Columns(NamedTuple):
    """A dense `BinnedTable`, as splits read it."""

    features: np.ndarray
    uint8: np.ndarray
    uint16: np.ndarray


@inlined
def goes_left(node: Record, feature: Record, words: np.ndarray, row_bin: int) -> bool:
    if row_bin == feature.value_bins:
        return node.missing_left != 0
    if feature.categorical:
        return (words[row_bin >> 5] >> (row_bin & 31)) & 1 != 0
    return row_bin <= node.bin


@inlined
def sparse_bin(sparse: Sparse, row: int, feature: int, zero_bin: int) -> int:
    first, span = sparse.row_starts[row], sparse.row_starts[row + 1] - sparse.row_starts[row]
    if span == 0:
        return zero_bin
    while span > 1:
        half = span >> 1
        first += half * (sparse.features[np.uint64(first + half)] <= feature)
        span -= half
    return int64(sparse.values[first]) if sparse.features[first] == feature else zero_bin


@kernel
def partition_rows(
    thread: int,
    turns: np.ndarray,
    trees: Trees,
    categories: np.ndarray,
    max_depth: int,
    lists: np.ndarray,
    columns: Columns,
    sparse: Sparse | None,
    side_tables: np.ndarray,
) -> None:
    """Move and count the children's rows. `side_tables` is uint8 scratch of shape (threads, most bins)."""
    if leads(turns, this_call()):
        return
    is_left, sides = side_tables[thread], local_array(CHUNK, np.uint8)
    for output in range(len(trees.heads)):
        nodes = trees.nodes[output]
        for left in range(trees.heads[output].first_new, trees.heads[output].size, 2):
            number = nodes[left].parent
            parent = nodes[number]
            feature, span = columns.features[parent.feature], parent.local_count
            source = lists[parent.depth & 1, output, parent.start : parent.start + span]
            target = lists[~parent.depth & 1, output, parent.start : parent.start + span]
            for piece in range(0, span if parent.depth + 1 < max_depth else 0, PIECE_ROWS):
                if not is_mine(thread, turns):
                    continue
                for row_bin in range(feature.bins):
                    is_left[row_bin] = goes_left(parent, feature, categories[output, number], row_bin)
                for first in range(piece, min(piece + PIECE_ROWS, span), CHUNK):
                    entries = source[first : first + CHUNK]
                    if sparse is not None:
                        for index in range(len(entries)):
                            row = int64(entry_row(entries[index]))
                            sides[index] = is_left[sparse_bin(sparse, row, parent.feature, feature.zero_bin)]
                    elif feature.storage == UINT8:
                        _look_up(entries, columns.uint8[feature.place], is_left, sides)
                    elif feature.storage == UINT16:
                        _look_up(entries, columns.uint16[feature.place], is_left, sides)
                    _hand_down(entries, sides, nodes[left], nodes[left + 1], target)


@inlined
def _look_up(entries: np.ndarray, column: np.ndarray, is_left: np.ndarray, sides: np.ndarray) -> None:
    """Write the side of each entry, in a loop of its own so that many cache misses overlap."""
    for index in range(len(entries)):
        sides[index] = is_left[column[entry_row(entries[index])]]


@subroutine
def _hand_down(
    entries: np.ndarray, sides: np.ndarray, left: Record, right: Record, target: np.ndarray
) -> None:
    left_pile, right_pile = local_array(CHUNK, np.int64), local_array(CHUNK, np.int64)
    n_left, whole = 0, len(entries) - len(entries) % STEP if can_permute() else 0
    # Writing to both piles costs less than guessing a branch. The right one grows down from its end.
    for index in range(0, whole, STEP):
        are_left = load(sides, index, STEP) != 0
        in_order = permute(
            load(entries, index, STEP), load(ORDERS, to_bits(are_left) * STEP_WORDS, STEP_WORDS)
        )
        store(left_pile, n_left, in_order)
        store(right_pile, CHUNK - STEP - index + n_left, in_order)
        n_left += count_true(are_left)
    for index in range(whole, len(entries)):
        entry = entries[np.uint64(index)]
        left_pile[np.uint64(n_left)] = right_pile[np.uint64(CHUNK - 1 - index + n_left)] = entry
        n_left += sides[np.uint64(index)]
    n_right = len(entries) - n_left
    room = target[atomic_add(left, "local_count", n_left) :]
    for index in range(n_left):
        room[index] = left_pile[index]
    room, pile = (
        target[len(target) - atomic_add(right, "local_count", n_right) - n_right :],
        right_pile[CHUNK - n_right :],
    )
    for index in range(n_right):
        room[index] = pile[index]
