"""Noticing that the table, vectors or files of a `Dataset` have changed, in one quick pass over them."""

import hashlib
import os
import pickle
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from array_api_compat import is_array_api_obj, is_cupy_array

from gpugbdt.arrays import library_of, to_host
from gpugbdt.tables.batches import Batch
from gpugbdt.tables.checksum import checksum
from gpugbdt.tables.sources import adopt
from gpugbdt.tables.sparse import is_sparse

FILE_BLOCK_BYTES = 2**22

_PICKLE_THEIR_CELLS = ("numpy", "pandas", "pyarrow")
"""Another library's array may pickle as no more than the path of its file."""


class Fingerprint:
    """Of rows as they were when it was made. A fit must read `self.rows` in their place."""

    def __init__(self, rows: Batch) -> None:
        self.batches = _DigestedBatches(rows.X) if callable(rows.X) else None
        self.rows = rows._replace(X=self.batches) if self.batches else rows
        self.digest = _Digest(by_address=True)
        self.digest.add((None if self.batches else _stored_content(rows.X), *rows[1:]))

    def matches(self, earlier: "Fingerprint") -> bool:
        if self.digest.value() != earlier.digest.value():
            return False
        return not (self.batches and earlier.batches) or self.batches.value() == earlier.batches.value()


class _DigestedBatches:
    """A function that yields batches, and digests them during the first pass that a fit makes anyway."""

    def __init__(self, function: Callable[[], Iterable[Any]]) -> None:
        self.function = function
        self.digest: _Digest | None = None

    def __call__(self) -> Iterable[Any]:
        return self.function() if self.digest else self._first_pass()

    def _first_pass(self) -> Iterator[Any]:
        digest = _Digest(by_address=False)
        for batch in self.function():
            digest.add(batch)
            yield batch
        self.digest = digest

    def value(self) -> bytes:
        for _ in () if self.digest else self._first_pass():
            pass
        assert self.digest
        return self.digest.value()


class _Digest:
    """A hash of the pickles of values, in which a checksum stands for each array."""

    def __init__(self, by_address: bool) -> None:
        """Arrays of strings are quickest to compare `by_address`, which keeps the strings alive."""
        self.hash = hashlib.blake2b()
        self.kept: list[np.ndarray] | None = [] if by_address else None

    def add(self, value: Any) -> None:
        try:
            _SummaryPickler(self.hash.update, self.kept).dump(value)
        except Exception:  # What cannot be pickled counts as changed. The fit reports what is wrong with it.
            self.hash.update(os.urandom(16))

    def value(self) -> bytes:
        return self.hash.digest()


class _SummaryPickler(pickle.Pickler):
    def __init__(self, write: Callable[[bytes], None], kept: list[np.ndarray] | None) -> None:
        def add_buffer(buffer: pickle.PickleBuffer) -> None:
            write(pickle.dumps(checksum(np.frombuffer(buffer.raw(), np.uint8))))

        super().__init__(SimpleNamespace(write=write), protocol=5, buffer_callback=add_buffer)
        # Without `fast`, a pickle would depend on which of its equal strings are one object.
        self.fast, self.kept = True, kept

    def reducer_override(self, value: Any) -> Any:
        summary = self._summary(value)
        return NotImplemented if summary is None else (tuple, (summary,))

    def _summary(self, value: Any) -> Iterable[Any] | None:
        """What is pickled in place of a value, or None to pickle the value itself."""
        library = library_of(value)
        if isinstance(value, np.ma.MaskedArray):
            return value.data, value.mask
        if isinstance(value, np.ndarray) and value.dtype.hasobject:
            if value.dtype != object or self.kept is None:
                return value.shape, value.tolist()
            # While the objects live, no others can take their addresses.
            self.kept.append(value.copy(order="K"))
        if isinstance(value, np.ndarray) or is_cupy_array(value):
            plain = np.asarray(value) if isinstance(value, np.ndarray) else value
            return plain.shape, plain.dtype, plain.flags.f_contiguous, checksum(plain)
        if isinstance(value, type | np.generic) or hasattr(type(value), "__dask_graph__"):
            return None
        if is_sparse(value) and hasattr(value, "indptr"):
            return value.format, value.shape, value.data, value.indices, value.indptr
        if library == "polars" and hasattr(value, "get_columns"):
            return value.get_columns()
        if library == "polars" and hasattr(value, "null_count"):
            is_plain = (value.dtype.is_float() or value.dtype.is_integer()) and not value.null_count()
            return value.name, repr(value.dtype), (value if is_plain else value.hash()).to_numpy()
        if library == "cudf":
            return list(getattr(value, "columns", ())), value.hash_values().to_cupy()
        if (adopted := adopt(value)) is not value:
            return [adopted]
        if library not in _PICKLE_THEIR_CELLS and hasattr(type(value), "__array__"):
            cells = to_host(value) if is_array_api_obj(value) else np.asarray(value)
            return list(getattr(value, "columns", ())), cells
        return None


def _stored_content(X: Any) -> Any:
    """What stands for the files of a path or of a PyArrow dataset. Any other table stands for itself."""
    if isinstance(X, str | os.PathLike):
        folders = os.walk(Path(X), followlinks=True)
        files = [Path(X), *(Path(folder, name) for folder, _, names in folders for name in names)]
        return {str(file): _file_checksums(file) for file in sorted(files) if file.is_file()}
    if not hasattr(type(X), "scanner"):
        return X
    if hasattr(X, "children"):
        return [_stored_content(child) for child in X.children]
    if hasattr(X, "files"):
        # These may be remote, and a filter may skip most of them, so they are not read.
        return [(file.path, file.size, file.mtime_ns) for file in X.filesystem.get_file_info(X.files)]
    return list(X.to_batches())


def _file_checksums(path: Path) -> list[Any]:
    with path.open("rb") as file:
        blocks = iter(partial(file.read, FILE_BLOCK_BYTES), b"")
        return [checksum(np.frombuffer(block, np.uint8)) for block in blocks]
