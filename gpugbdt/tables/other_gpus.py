"""Tables and vectors that lie on another GPU than the one that is to read them."""

import sys
from typing import Any

from gpugbdt.arrays import gpu_number
from gpugbdt.tables.sources import adopt


def within_reach(values: Any) -> Any:
    """CuPy refuses an operand that is not on the current GPU, so such a one is copied to the host."""
    if values is None or (number := gpu_number(values)) is None:
        return values
    adopted = adopt(values)
    return values if number == sys.modules["cupy"].cuda.Device().id else adopted.get()
