"""How this package hands functions to Numba."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba import _dispatcher  # type: ignore[attr-defined]

from gpugbdt.compiling.caching import keep_machine_code, source_digest
from gpugbdt.compiling.pipeline import Compiler, define_callee
from gpugbdt.compiling.pipeline import is_watched as is_watched

Function = TypeVar("Function", bound=Callable[..., Any])

_njit: Any = numba.njit
"""The type stub of `njit` lacks the options that leave out unused wrappers and reference counts."""

JIT_IS_DISABLED = bool(cast(Any, numba.config).DISABLE_JIT)
"""With NUMBA_DISABLE_JIT=1, compiled functions run as Python, which the CPU's tuned kernels cannot."""

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "pipeline_class": Compiler}

_entry_points: dict[tuple[Any, bytes], Any] = {}
_kept: list[object] = []
"""The owners of code that is known only by its address."""


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Compiling makes so many objects that searching them for cycles would take a tenth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _cached(function: Function, **options: bool) -> Function:
    if JIT_IS_DISABLED:
        return function
    path = Path(function.__code__.co_filename)
    # Numba names its cache files after the function, and watches only the function's own file.
    function.__qualname__ += f"_{source_digest(path)}"
    dispatcher = _njit(**_OPTIONS, **options)(function)
    dispatcher.compile = _collector_paused()(dispatcher.compile)
    keep_machine_code(dispatcher, path)
    return cast(Function, dispatcher)


def compiled(function: Function) -> Function:
    """Compile on the first call, release the GIL, and keep the machine code where a folder is writable."""
    return _cached(function)


def kernel(function: Function) -> Function:
    """As `compiled`, for code that allocates nothing. It compiles sooner, and counts no references."""
    return _cached(function, _nrt=False)


def compile_to_address(function: Callable[..., None], constants: tuple[int, ...], *examples: object) -> int:
    """Compile a closure over `constants` now, for kernels to call by its address. It may not raise.

    A kernel can then use whichever closures a fit needs, without being compiled again for each choice.
    """
    function.__qualname__ += "".join(f"_{constant}" for constant in constants)
    dispatcher: Any = _cached(function, _nrt=False, no_cpython_wrapper=True)
    dispatcher.compile(tuple(map(numba.typeof, examples)))
    (result,) = dispatcher.overloads.values()
    _kept.append(result)
    return result.library.get_pointer_to_function(result.fndesc.llvm_func_name)


class FixedTypes:
    """Calls a kernel whose arguments keep the types of the first call, and does not check that they do.

    Numba takes microseconds to find the type of a named tuple, which is much beside a step of a small fit.
    """

    def __init__(self, kernel: Any) -> None:
        self.kernel, self.__name__ = kernel, kernel.__name__
        self.code: Any = None

    def __call__(self, *arguments: Any) -> Any:
        if self.code is None:
            key = self.kernel, _dispatcher.compute_fingerprint(arguments)
            if key not in _entry_points:
                _entry_points[key] = self.kernel.compile(tuple(map(numba.typeof, arguments)))
            self.code = _entry_points[key]
        return self.code(*arguments)


def subroutine(function: Function) -> Function:
    """A function that compiled code calls, with every argument by position. It allocates nothing."""
    define_callee(function, function, is_inlined=False)
    return function


def inlined(function: Function) -> Function:
    """A subroutine of a hot loop, where a call would cost more than its body."""
    define_callee(function, function, is_inlined=True)
    return function


def formula(function: Function) -> Function:
    """A function that Python runs on whole arrays and compiled code runs on single numbers."""
    return inlined(function)
