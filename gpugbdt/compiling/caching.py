"""Keeping machine code on disk for as long as the source that it came from is unchanged."""

import ast
import hashlib
import pickle
import re
import sys
import zlib
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from numba.core.serialize import dumps

_loader: Any = sys.modules[__name__].__loader__
_PACKAGE = Path(__file__).parents[1]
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


def keep_machine_code(dispatcher: Any, path: Path) -> None:
    """Cache what Numba compiles of a function in the file at `path`, if a folder is writable."""
    # Without the source, nothing would show that the machine code is of an older version.
    if _source(path) is not None:
        with suppress(RuntimeError, ValueError):  # Numba found no folder for the cache.
            dispatcher.enable_caching()
            store = dispatcher._cache
            store._cache_file = _CheckedFiles(store._cache_file)
            store._guard_against_spurious_io_errors = partial(suppress, OSError)
