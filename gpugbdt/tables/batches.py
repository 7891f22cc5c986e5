"""A table that comes a batch at a time, and is read again for each pass over it."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gpugbdt.arrays import Array, to_host
from gpugbdt.structures.table import SparseBlock, Table
from gpugbdt.tables.checksum import checksum
from gpugbdt.tables.frames import open_frame
from gpugbdt.tables.other_gpus import within_reach
from gpugbdt.tables.parquet import arrow_tables, open_parquet
from gpugbdt.tables.sources import Header, Source, open_source
from gpugbdt.tables.vectors import as_array, per_row
from gpugbdt.workers.reducer import Reducer

VECTORS = ("y", "sample_weight", "offset", "qid", "groups")

PROBED_TARGETS = 64
CHANGED = (
    "The batches differ from one pass to the next. Each call of the function must yield the same rows in the "
    "same order, and files must not change during a fit"
)


class Batch(NamedTuple):
    X: Any
    y: Any = None
    sample_weight: Any = None
    offset: Any = None
    qid: Any = None
    groups: Any = None


class Partitions(NamedTuple):
    """One worker's batches, by their places among those of all workers."""

    by_place: dict[int, Batch]

    def __call__(self) -> Iterable[Batch]:
        return (self.by_place[place] for place in sorted(self.by_place))


def comes_in_batches(given: Batch) -> bool:
    """Whether X is read in batches. A frame counts as one if y or another vector names a column of it."""
    X = given.X
    if isinstance(X, Iterator):
        raise TypeError("X is an iterator, which can be read only once. Pass a function that makes it anew")
    is_stored = isinstance(X, str | os.PathLike) or _is_arrow_dataset(X)
    return is_stored or callable(X) or (bool(named_columns(given)) and open_frame(X) is not None)


def _is_arrow_dataset(X: Any) -> bool:
    """This looks at the type, since a pandas frame with a column "scanner" has that attribute too."""
    return hasattr(type(X), "scanner")


def named_columns(given: Batch) -> dict[str, str]:
    """The vectors that are given as the name of a column."""
    return {name: column for name in VECTORS if isinstance(column := getattr(given, name), str)}


def _entries(X: Any) -> Iterable[Any]:
    if callable(X):
        return X()
    if isinstance(X, str | os.PathLike):
        return (table for file in open_parquet(Path(X)) for table in arrow_tables(file))
    return arrow_tables(X) if _is_arrow_dataset(X) else [X]


def _batches(given: Batch) -> Iterator[Batch]:
    named = named_columns(given)
    for entry in _entries(given.X):
        if isinstance(entry, Batch):
            batch = entry
        elif hasattr(type(entry), "_as_batch"):
            batch = entry._as_batch()
        elif isinstance(entry, tuple) and len(entry) != 2:
            raise ValueError(f"A batch must be a table, an (X, y) pair or a Dataset, not {len(entry)} things")
        else:
            batch = Batch(*entry) if isinstance(entry, tuple) else Batch(entry)
        for name in VECTORS:
            if getattr(batch, name) is not None and getattr(given, name) is not None:
                raise ValueError(f"{name} is given twice: in the batches, and beside them")
        if named:
            frame = open_frame(batch.X)
            for name, column in named.items():
                if frame is None or column not in frame.columns:
                    raise ValueError(f"{name} names the column {column!r}, but the table has no such column")
            vectors = {name: frame.get_column(column).to_native() for name, column in named.items()}
            batch = batch._replace(X=frame.drop(*set(named.values())).to_native(), **vectors)
        yield batch._replace(X=within_reach(batch.X))


def _mark(batch: Batch, source: Source) -> tuple[int, str]:
    """A batch's size and first targets, by which a later pass checks that it has met the same batch."""
    first_targets = None if batch.y is None else to_host(as_array(batch.y)[:PROBED_TARGETS]).tolist()
    return source.shape[0], repr(first_targets)


@dataclass(eq=False)
class Batches:
    """A source of batches after its first pass, which noted the size of each batch that has rows."""

    given: Batch
    header: Header
    places: Sequence[int]
    marks: list[tuple[int, str]]

    @property
    def sizes(self) -> list[int]:
        return [size for size, _ in self.marks]

    @property
    def shape(self) -> tuple[int, int]:
        return sum(self.sizes), self.header.n_features

    def parts(self) -> Iterator[Source]:
        marks = iter(self.marks)
        for batch in _batches(self.given):
            if (source := open_source(batch.X)).shape[0]:
                if _mark(batch, source) != next(marks, None):
                    raise ValueError(CHANGED)
                yield source
        if next(marks, None):
            raise ValueError(CHANGED)


def open_batches(given: Batch, reducer: Reducer) -> Batch:
    """The first pass. It gives `Batches` for X, and the whole of each vector."""
    headers: list[Header] = []
    marks, positions = [], []
    pieces: dict[str, list[np.ndarray]] = {name: [] for name in VECTORS}
    for position, batch in enumerate(_batches(given)):
        source = open_source(batch.X)
        if not (n_rows := source.shape[0]):
            continue
        for name in VECTORS:
            if (values := getattr(batch, name)) is not None:
                # A copy, since a view would keep its whole batch in memory.
                values = np.array(to_host(as_array(values)))
                values = np.full(n_rows, values) if name == "offset" and values.ndim == 0 else values
                pieces[name].append(per_row(values, f"In batch {position}, {name}", n_rows, max_dimensions=2))
        headers = [Header.join([*headers, source.header])]
        marks.append(_mark(batch, source))
        positions.append(position)

    found = [header for own in reducer.gather(headers) for header in own]
    if not found:
        raise ValueError("X must have at least 1 row, but no batch has any")
    header = Header.join(found)._replace(n_stored=sum(header.n_stored for header in headers))
    places = sorted(given.X.by_place) if isinstance(given.X, Partitions) else None
    batches = Batches(given, header, [places[position] if places else 0 for position in positions], marks)
    vectors = {name: _joined(name, pieces.pop(name), len(marks), reducer) for name in VECTORS}
    return given._replace(X=batches, **{name: whole for name, whole in vectors.items() if whole is not None})


def _joined(name: str, pieces: list[np.ndarray], n_batches: int, reducer: Reducer) -> np.ndarray | None:
    """The batches' pieces of one vector, joined. Every worker gets one dtype, even a worker without rows."""
    blanks = [blank for own in reducer.gather([piece[:0] for piece in pieces]) for blank in own]
    if not blanks:
        return None
    if len(pieces) < n_batches:
        raise ValueError(f"Some batches have {name} and some have none")
    if len({blank.shape for blank in blanks}) > 1:
        raise ValueError(f"{name} must have the same number of columns in every batch")
    # NumPy would turn the numbers that stand beside text into text.
    is_mixed = len({blank.dtype.kind in "US" for blank in blanks}) > 1
    return np.concatenate([*blanks, *pieces], dtype=object if is_mixed else None)


@dataclass(frozen=True, eq=False)
class BatchTable:
    batches: Batches
    read: Callable[[Source], Table]
    shape: tuple[int, int]
    is_sparse: bool
    checksums: dict[int, list[bytes | int]] = field(default_factory=dict)

    def blocks(self) -> Iterator[Array | SparseBlock]:
        blocks = (block for part in self.batches.parts() for block in self.read(part).blocks())
        for number, block in enumerate(blocks):
            # A gap that the survey did not meet would have no bin, and a moved row another row's target.
            values = block.values if isinstance(block, SparseBlock) else block
            found = checksum(values)
            if self.checksums.setdefault(number, found) != found:
                raise ValueError(CHANGED)
            yield block
