"""The order that a container declares for the levels of a category."""

from collections.abc import Iterable, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise


def common_order(orders: Iterable[Sequence[int]], n_levels: int) -> tuple[int, ...] | None:
    """The one order of all codes that agrees with each batch's, or None if there are none or several."""
    sorter: TopologicalSorter[int] = TopologicalSorter(dict.fromkeys(range(n_levels), ()))
    steps = {step for order in orders for step in pairwise(order)}
    for lower, higher in steps:
        sorter.add(higher, lower)
    try:
        codes = tuple(sorter.static_order())
    except CycleError:
        return None
    return codes if codes and steps.issuperset(pairwise(codes)) else None
