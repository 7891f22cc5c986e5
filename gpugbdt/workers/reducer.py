"""The one seam through which totals over rows pass, so that rows can be spread over workers."""

from typing import TypeVar

from gpugbdt.arrays import Array

Part = TypeVar("Part")


class Reducer:
    """Combines the workers' shares of a total. This base class serves a single machine, and does nothing."""

    is_distributed = False
    rank = 0
    """This worker's place in `gather`."""

    def sum(self, *integers: Array) -> None:
        """Replace each array, in place, with its sum over the workers."""

    def max(self, *values: Array) -> None:
        """Replace each array, in place, with its maximum over the workers."""

    def gather(self, part: Part) -> list[Part]:
        """Every worker's host object, in order of rank."""
        return [part]


ALONE = Reducer()
