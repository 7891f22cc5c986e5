"""How this package hands functions to Numba."""

import ast
import gc
import hashlib
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

_njit: Any = numba.njit
"""Its stub lacks the options that leave out unused wrappers and reference counts."""

_jitable = partial(register_jitable, error_model="numpy", no_cfunc_wrapper=True)

_PACKAGE = Path(__file__).parent
_DEFINITION = re.compile(r"\n\n\n(@|def |class )")


@cache
def _modules() -> dict[str, Path]:
    """The file of each module of this package, by its dotted name."""
    names = {file: file.relative_to(_PACKAGE.parent).with_suffix("").parts for file in _PACKAGE.rglob("*.py")}
    return {".".join(parts).removesuffix(".__init__"): file for file, parts in names.items()}


@cache
def _read(path: Path) -> tuple[str, set[Path]]:
    """A module's source, and the files of this package that it imports from."""
    source, names = path.read_text(encoding="utf-8"), []
    # Parsing the definitions after the last import would add a tenth of a second to every start.
    rest = _DEFINITION.search(source, source.rfind("import "))
    for node in ast.walk(ast.parse(source[: rest.start()] if rest else source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            start = path.parents[node.level - 1].relative_to(_PACKAGE.parent).parts if node.level else ()
            module = ".".join(filter(None, [*start, node.module]))
            members = (f"{module}.{alias.name}" for alias in node.names)
            names += [member if member in _modules() else module for member in members]
    return source, {_modules()[name] for name in names if name in _modules()}


@cache
def source_digest(path: Path) -> str:
    """Changes with a module and with all that it imports, directly or not, from this package."""
    reached, waiting = set(), {path}
    while waiting:
        reached |= waiting
        waiting = {imported for file in waiting for imported in _read(file)[1]} - reached
    return hashlib.sha256("".join(_read(file)[0] for file in sorted(reached)).encode()).hexdigest()[:8]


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
    # Numba names its cache files after the function, and watches only the function's own file.
    function.__qualname__ += f"_{source_digest(Path(function.__code__.co_filename))}"
    dispatcher = _njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    dispatcher.compile = _collector_paused()(dispatcher.compile)
    with suppress(RuntimeError):
        dispatcher.enable_caching()
    return cast(Function, dispatcher)


def compiled(function: Function) -> Function:
    """Compile on the first call, release the GIL, and keep the machine code where a folder is writable."""
    return _cached(function)


def kernel(function: Function) -> Function:
    """As `compiled`, for code that allocates nothing, so that threads need not count references to arrays."""
    return _cached(function, _nrt=False)


def subroutine(function: Function) -> Function:
    """A part of a kernel, which Python never calls."""
    options = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, _njit(error_model="numpy", **options)(function))


def inlined(function: Function) -> Function:
    """A subroutine of a hot loop, where a call would cost more than its body."""
    return cast(Function, _jitable(forceinline=True, _nrt=False)(function))


def formula(function: Function) -> Function:
    """A function that Python runs on whole arrays and compiled code runs on single numbers."""
    return cast(Function, _jitable()(function))
