"""Which new nodes are summed from their rows, and which keep their histogram for their children.

A kept histogram lies in a slot of its tree's pool. The smaller child is subtracted from it there, and the
larger one inherits the slot. A node of few rows keeps none: summing both of its children costs less than
moving its bins to memory and back.
"""

from typing import NamedTuple

import numpy as np

from gpugbdt.backends.cpu.score_splits import is_light
from gpugbdt.backends.cpu.views import Record, Trees
from gpugbdt.backends.workspace import Rules
from gpugbdt.compiling import inlined, kernel

NO_SLOT = -1


class SlotOwners(NamedTuple):
    owners: np.ndarray
    """(outputs, slots): the latest node to take each slot."""
    is_distributed: bool
    run_rows: int
    """A node of this many rows is summed in several runs, which meet in its slot."""
    kept_rows: int
    """A node of this many rows takes a slot if one is free."""


@kernel
def choose_built(trees: Trees, rules: Rules, slots: SlotOwners) -> tuple[int, int]:
    """Place the new nodes' rows, and mark the nodes to be summed. Returns their number and their rows."""
    n_built = n_rows = 0
    for output in range(len(trees.heads)):
        tree, scale, nodes = trees.heads[output], trees.scales[output], trees.nodes[output]
        owners, first_free = slots.owners[output], 0
        for number in range(tree.first_new, tree.size, 2):
            left, right, parent = nodes[number], nodes[number + 1], nodes[nodes[number].parent]
            left.start, right.start = parent.start, parent.start + left.local_count
            left.count, right.count = left.local_count, right.local_count
            is_small = max(left.count, right.count) < rules.min_samples_split and not slots.is_distributed
            are_light = is_light(left, scale, rules) and is_light(right, scale, rules)
            if left.depth >= rules.max_depth or is_small or are_light:
                continue
            # Workers must agree on the smaller child, and only its hessian is known to all of them.
            is_left_larger = (
                left.hessian > right.hessian if slots.is_distributed else left.count > right.count
            )
            for side in range(2):
                child = nodes[number + side]
                if parent.slot != NO_SLOT and side != is_left_larger:
                    child.slot, owners[parent.slot] = parent.slot, number + side
                    continue
                child.built, n_built, n_rows = 1, n_built + 1, n_rows + child.count
                needs_slot = slots.is_distributed or child.count >= slots.run_rows
                if not (needs_slot or (child.count >= slots.kept_rows and child.depth + 1 < rules.max_depth)):
                    continue
                while first_free < len(owners) and _is_held(tree, nodes, rules, owners, first_free):
                    first_free += 1
                if first_free < len(owners) or needs_slot:
                    child.slot = first_free if first_free < len(owners) else _evict(tree, nodes, owners)
                    owners[child.slot] = number + side
    return n_built, n_rows


@inlined
def _is_in_step(tree: Record, nodes: np.ndarray, number: int) -> bool:
    return max(number, nodes[number].left) >= tree.first_new


@inlined
def _is_held(tree: Record, nodes: np.ndarray, rules: Rules, owners: np.ndarray, slot: int) -> bool:
    """Whether the slot's histogram is still needed. An owner from an earlier round no longer names it."""
    owner = nodes[owners[slot]]
    is_waiting = owner.feature >= 0 and owner.left < 0 and (owner.rank >= 0 or not rules.max_splits)
    return (
        owners[slot] < tree.size
        and owner.slot == slot
        and (is_waiting or _is_in_step(tree, nodes, owners[slot]))
    )


@inlined
def _evict(tree: Record, nodes: np.ndarray, owners: np.ndarray) -> int:
    """Free a slot of an earlier step. One exists, as a step expands at most half as many nodes as slots."""
    slot = 0
    while _is_in_step(tree, nodes, owners[slot]):
        slot += 1
    nodes[owners[slot]].slot = NO_SLOT
    return slot
