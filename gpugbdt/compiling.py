"""How this package hands functions to Numba."""

import ast
import gc
import hashlib
import pickle
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import codegen, compiler
from numba.core.serialize import dumps
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

_njit: Any = numba.njit
"""The type stub of `njit` lacks the options that leave out unused wrappers and reference counts."""

JIT_IS_DISABLED = bool(cast(Any, numba.config).DISABLE_JIT)
"""With NUMBA_DISABLE_JIT=1, compiled functions run as Python, which the CPU's tuned kernels cannot."""

_loader: Any = sys.modules[__name__].__loader__
_PACKAGE = Path(__file__).parent
_DEFINITION = re.compile(r"\n\n\n(@|def |class )")


@cache
def _source(path: Path) -> str | None:
    """Read through this module's loader, which also reaches into a zip archive."""
    try:
        return _loader.get_data(str(path)).decode().replace("\r\n", "\n")
    except OSError:
        return None


@cache
def _file_of(module: str) -> Path | None:
    """The source file for a dotted name, if that names a module of this package."""
    stem = _PACKAGE.parent.joinpath(*module.split("."))
    files = (stem.with_suffix(".py"), stem / "__init__.py") if module.startswith(_PACKAGE.name) else ()
    return next((file for file in files if _source(file) is not None), None)


@cache
def _imported_files(path: Path) -> set[Path]:
    """The files of this package that a module imports from."""
    source, files = _source(path) or "", []
    # Parsing the definitions after the last import would add a tenth of a second to every start.
    rest = _DEFINITION.search(source, source.rfind("import "))
    for node in ast.walk(ast.parse(source[: rest.start()] if rest else source)):
        if isinstance(node, ast.Import):
            files += [_file_of(alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            start = path.parents[node.level - 1].relative_to(_PACKAGE.parent).parts if node.level else ()
            module = ".".join(filter(None, [*start, node.module]))
            files += [_file_of(f"{module}.{alias.name}") or _file_of(module) for alias in node.names]
    return set(filter(None, files))


@cache
def source_digest(path: Path) -> str:
    """Changes with a module and with all that it imports, directly or not, from this package."""
    reached, waiting = set(), {path}
    while waiting:
        reached |= waiting
        waiting = {imported for file in waiting for imported in _imported_files(file)} - reached
    return hashlib.sha256("".join(_source(file) or "" for file in sorted(reached)).encode()).hexdigest()[:8]


class _CheckedFiles:
    """Stands in for Numba's cache files, so that a damaged or unwritable one only costs a compilation."""

    def __init__(self, files: Any) -> None:
        self.files, self.flush = files, files.flush

    def load(self, key: Any) -> Any:
        try:
            checksum, pickled = self.files.load(key)
            # Damaged machine code would crash, and a half-written cache can hold another signature's.
            saved_key, code = pickle.loads(pickled) if zlib.crc32(pickled) == checksum else (None, None)
            return code if saved_key == key else None
        except Exception:  # Unpickling a damaged file can raise anything.
            return None

    def save(self, key: Any, code: Any) -> None:
        pickled = dumps((key, code))
        try:
            self.files._load_index()
        except Exception:  # The index is damaged, so start a new one.
            self.files.flush()
        self.files.save(key, (zlib.crc32(pickled), pickled))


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


class _CalleeLibrary(codegen.JITCodeLibrary):
    """The code of a function that Python never calls. Each caller links a copy, and compiles that."""

    def _finalize_specific(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # Keeps the copy for callers.
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"  # LLVM makes no machine code for these.
        super()._finalize_specific()


class _Compiler(compiler.Compiler):
    """Numba makes one of these for each function that it does not find in the cache."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        _announce()
        if self.state.flags.no_cpython_wrapper:
            self.state.library = _CalleeLibrary(self.state.targetctx.codegen(), "callee")


def is_watched() -> bool:
    """Whether errors go to a terminal or a notebook, and not to a log."""
    stream = sys.stderr
    return stream is not None and (type(stream).__module__.startswith("ipykernel") or stream.isatty())


@cache
def _announce() -> None:
    """Explain the wait, once in a process."""
    with suppress(AttributeError, OSError, ValueError):  # The stream is closed, or is not quite a file.
        if is_watched():
            print("gpugbdt: compiling for this machine. Later runs use a cache.", file=sys.stderr, flush=True)


_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "pipeline_class": _Compiler}


def _cached(function: Function, **options: bool) -> Function:
    if JIT_IS_DISABLED:
        return function
    path = Path(function.__code__.co_filename)
    # Numba names its cache files after the function, and watches only the function's own file.
    function.__qualname__ += f"_{source_digest(path)}"
    dispatcher = _njit(nogil=True, **_OPTIONS, **options)(function)
    dispatcher.compile = _collector_paused()(dispatcher.compile)
    # Without the source, nothing would show that the machine code is of an older version.
    if _source(path) is not None:
        with suppress(RuntimeError, ValueError):  # Numba found no folder for the cache.
            dispatcher.enable_caching()
            store = dispatcher._cache
            store._cache_file = _CheckedFiles(store._cache_file)
            store._guard_against_spurious_io_errors = partial(suppress, OSError)
    return cast(Function, dispatcher)


def compiled(function: Function) -> Function:
    """Compile on the first call, release the GIL, and keep the machine code where a folder is writable."""
    return _cached(function)


def kernel(function: Function) -> Function:
    """As `compiled`, for code that allocates nothing, so that threads need not count references to arrays."""
    return _cached(function, _nrt=False)


def subroutine(function: Function) -> Function:
    """Compile a function that only kernels call, without the wrapper that Python would need."""
    return cast(Function, _njit(_nrt=False, no_cpython_wrapper=True, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """A subroutine of a hot loop, where a call would cost more than its body."""
    return cast(Function, register_jitable(forceinline=True, _nrt=False, **_OPTIONS)(function))


def formula(function: Function) -> Function:
    """A function that Python runs on whole arrays and compiled code runs on single numbers."""
    return cast(Function, register_jitable(**_OPTIONS)(function))
