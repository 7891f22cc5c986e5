"""How this package hands functions to Numba."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba's cache notices an edit to a function's own file only. These hold what compiled code calls.
_CALLEES = ("elementwise.py", "formulas.py", "hashing.py")
_CALLEE_DIGEST = hashlib.sha256(
    b"".join((Path(__file__).parent / name).read_bytes() for name in _CALLEES)
).hexdigest()[:8]


def compiled(function: Function) -> Function:
    """Compile on the first call, release the GIL, and keep the machine code where a folder is writable."""
    function.__qualname__ += f"_{_CALLEE_DIGEST}"
    dispatcher = numba.njit(nogil=True, error_model="numpy")(function)
    with suppress(RuntimeError):
        dispatcher.enable_caching()
    return cast(Function, dispatcher)


def formula(function: Function) -> Function:
    """A function that Python runs on whole arrays and compiled code runs on single numbers."""
    return cast(Function, register_jitable(error_model="numpy")(function))
