"""The pool in which the tuned backends keep histograms, each in a slot of its tree.

On a GPU the slots form a ring. Nodes 2i + 1 and 2i + 2 are siblings, and share the slots (2i + 2) % slots and
the next. The one whose histogram is summed from rows takes the even slot, and the other, its parent's minus
that, the odd one. The root counts as a summed node of i = -1. A parent whose slot has been overwritten is
evicted: both of its children are summed, each into the slot (node + 1) % slots.
`cpu/choose_built.py` hands out the CPU's slots.
"""

from gpugbdt.arrays import Array, to_host
from gpugbdt.backends.workspace import Workspace

MIN_SLOTS = 4


def count_slots(work: Workspace, slot_bytes: int, budget_bytes: int) -> int:
    """An even number of slots a tree, the same on every worker. A step expands at most half as many nodes."""
    rules = work.rules
    # Batches expand about twice as many nodes as best-first growth keeps.
    useful = min(2 ** min(rules.max_depth, 30), 2 * work.total_rows, 4 * rules.max_splits or 2**30)
    affordable = budget_bytes // (work.n_trees * slot_bytes)
    return min(work.reducer.gather(max(MIN_SLOTS, min(useful, affordable) // 2 * 2)))


def built_histograms(work: Workspace, pool: Array) -> list[Array]:
    """Views into a pool of shape (trees, slots, ...), for the new nodes that were summed from their rows."""
    built, slots = to_host(work.nodes["built"]), to_host(work.nodes["slot"])
    new = zip(to_host(work.trees["first_new"]), to_host(work.trees["size"]), strict=True)
    return [
        pool[tree, slots[tree, node]]
        for tree, span in enumerate(new)
        for node in range(*span)
        if built[tree, node]
    ]
