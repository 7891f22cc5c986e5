"""A user's table, whatever holds it, as a shape, names and columns."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from array_api_compat import array_namespace, is_array_api_obj, is_cupy_array, is_jax_array, is_torch_array

from gpugbdt.arrays import HOST_LIBRARIES, gpu_number, library_of
from gpugbdt.lazy import cached_property
from gpugbdt.porting import advice
from gpugbdt.tables.columns import Column, Factorized, Numbers, column_of, column_of_cells
from gpugbdt.tables.frames import open_frame, plain_columns, read_column, read_vector
from gpugbdt.tables.origins import exact_array
from gpugbdt.tables.sparse import as_csr, dense_column, is_sparse


class Header(NamedTuple):
    """What is known of a table without reading its cells."""

    names: tuple[str, ...] | None
    n_features: int
    is_sparse: bool
    n_stored: int
    """How many cells a sparse table stores."""
    is_plain: bool
    """Whether its dtypes show that every column holds numbers that float64 tells apart."""

    @staticmethod
    def join(headers: Sequence["Header"]) -> "Header":
        """The header of a whole table, from those of its batches, whose named columns may be in any order."""
        first = headers[0]
        for other in headers[1:]:
            differing = sorted(set(first.names or ()) ^ set(other.names or ()))
            if differing or other.n_features != first.n_features:
                found = (
                    f"only some have {differing[0]!r}"
                    if differing
                    else f"they have {first.n_features} and {other.n_features}"
                )
                raise ValueError(f"Every batch must have the same columns, but {found}")
            if other.is_sparse != first.is_sparse:
                raise ValueError("The batches must be all sparse or all dense")
        return first._replace(
            n_stored=sum(header.n_stored for header in headers),
            is_plain=all(header.is_plain for header in headers),
        )


@dataclass(frozen=True, eq=False)
class Source:
    """An opened table, whose cells are read on demand. Each column of text is factorized only once."""

    shape: tuple[int, int]
    headers: Sequence[Any] | None
    open_column: Callable[[int], Column]
    matrix: Any = None
    """The whole table, if it is an array of numbers or a CSR matrix."""
    host_frame: Any = None
    """The narwhals frame, if it is one on the host. It can be read in more ways than by column."""
    is_unordered: bool = False
    """Whether the order of its columns means nothing, as in a JSON object."""
    _factorized: dict[int, Factorized] = field(default_factory=dict)

    @cached_property
    def names(self) -> tuple[str, ...] | None:
        """The columns' names, or None if they have no headers or just the positions 0, 1, 2 and so on."""
        if self.headers is None or list(self.headers) == list(range(self.shape[1])):
            return None
        names = tuple(map(str, self.headers))
        if len(set(names)) < len(names):
            repeated = Counter(names).most_common(1)[0][0]
            raise ValueError(f"Columns are matched by name, but X has more than one called {repeated!r}")
        return names

    @cached_property
    def plain_columns(self) -> set[int]:
        """The positions of a frame's columns whose dtype is one of numbers that float64 tells apart."""
        return set() if self.host_frame is None else plain_columns(self.host_frame)

    @property
    def header(self) -> Header:
        matrix = self.matrix
        values, n_stored = (matrix.data, int(matrix.nnz)) if is_sparse(matrix) else (matrix, 0)
        if values is None:
            is_plain = len(self.plain_columns) == self.shape[1]
        else:
            is_plain = values.dtype not in ((xp := array_namespace(values)).int64, xp.uint64)
        return Header(self.names, self.shape[1], is_sparse(matrix), n_stored, is_plain)

    def parts(self) -> Iterable["Source"]:
        """The table as its only batch, so that callers can treat it like `Batches`."""
        return [self]

    def column(self, position: int) -> Column:
        column = self._factorized.get(position) or self.open_column(position)
        if isinstance(column, Factorized):
            self._factorized[position] = column
        return column


def adopt(values: Any) -> Any:
    """A PyTorch or JAX array as NumPy's or CuPy's, sharing its memory. Anything else is left as it is."""
    if library_of(values) == "cudf" and values.ndim == 1:
        return values.to_cupy() if values.dtype.kind in "biuf" else values.to_pandas()
    if not (is_torch_array(values) or is_jax_array(values)):
        return values
    if "bfloat16" in str(values.dtype):
        values = values.float() if is_torch_array(values) else values.astype("float32")
    if is_torch_array(values):
        values = values.detach()
    if gpu_number(values) is None:
        return np.from_dlpack(values)
    import cupy

    with cupy.cuda.Device(gpu_number(values)):
        return cupy.from_dlpack(values)


def is_record(X: Any) -> bool:
    """Whether X is a dict that holds one row, rather than columns."""
    return isinstance(X, Mapping) and not all(map(_is_vector, X.values()))


def _is_vector(values: Any) -> bool:
    return (
        hasattr(values, "__len__") and not isinstance(values, str | bytes) and getattr(values, "ndim", 1) > 0
    )


def open_source(X: Any, keeps_integers: bool = True) -> Source:
    """Open any table. Without `keeps_integers`, a list of rows may round its integers to float64."""
    if isinstance(X, Source):
        return X
    source = _open(X if library_of(X) in HOST_LIBRARIES else adopt(X), keeps_integers)
    if source.shape[1] == 0:
        raise ValueError(f"X has 0 feature(s) (shape={source.shape}) while a minimum of 1 is required.")
    return source


def _open(X: Any, keeps_integers: bool) -> Source:
    library = library_of(X)
    if library in HOST_LIBRARIES and type(X).__name__ == "DataFrame":
        return _open_frame(open_frame(X))
    if library in ("dask", "dask_cudf"):
        raise TypeError("X is a Dask collection. Compute it first, or fit and predict with gpugbdt.dask")
    if library in advice.PACKAGES:
        raise TypeError(f"X is a {advice.on_data(X)}")
    if is_sparse(X):
        _check_shape(X.shape)
        matrix = as_csr(X)
        return Source(matrix.shape, None, lambda position: Numbers(dense_column(matrix, position)), matrix)
    if is_record(X):
        return _open_records([X])
    if isinstance(X, Mapping):
        return _open_vectors(X)
    if isinstance(X, list | tuple) and X and isinstance(X[0], Mapping):
        return _open_records(X)
    if is_array_api_obj(X):
        return _open_array(X)
    if (frame := open_frame(X)) is not None:
        return _open_frame(frame)
    try:
        array = exact_array(X) if keeps_integers else np.asarray(X)
    except ValueError as error:
        raise ValueError(f"X must have the same number of cells in every row: {error}") from error
    if array.ndim == 0 and array.dtype.kind in "OUS":
        hint = ". Pass its X" if type(X).__name__ == "Dataset" else ""
        raise ValueError(f"X must be a table, not {type(X).__name__}{hint}")
    # NumPy would turn the numbers that stand beside text into text.
    return _open_array(np.asarray(X, dtype=object) if array.dtype.kind in "US" else array)


def _open_frame(frame: Any) -> Source:
    headers = frame.columns
    return Source(
        frame.shape,
        headers,
        lambda position: read_column(frame.get_column(headers[position])),
        host_frame=None if frame.implementation.is_cudf() else frame,
    )


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"X must be a table with rows and columns, but its shape is {tuple(shape)}. Reshape your data: "
            "X.reshape(1, -1) is one row, and X.reshape(-1, 1) is one column"
        )


def _open_array(X: Any) -> Source:
    if isinstance(X, np.ndarray) and X.dtype.names and X.ndim == 1:
        return _open_vectors({name: X[name] for name in X.dtype.names})
    _check_shape(X.shape)
    if isinstance(X, np.ndarray):
        if X.dtype.kind not in "biufc" or np.ma.is_masked(X):
            cells = X if isinstance(X, np.ma.MaskedArray) else np.asarray(X)
            return Source((X.shape[0], X.shape[1]), None, lambda position: column_of(cells[:, position]))
        X = np.asarray(X)
    if array_namespace(X).isdtype(X.dtype, "complex floating"):
        raise ValueError(f"Complex data not supported, but the dtype of X is {X.dtype}")
    return Source(tuple(X.shape), None, lambda position: Numbers(X[:, position]), X)


def _open_vectors(vectors: Mapping[Any, Any]) -> Source:
    headers = list(vectors)
    n_rows = len(vectors[headers[0]]) if headers else 0
    for header in headers:
        if len(vectors[header]) != n_rows or getattr(vectors[header], "ndim", 1) != 1:
            raise ValueError(f"Column {header!r} must be a vector of {n_rows} values, like the first")

    def open_column(position: int) -> Column:
        values = adopt(vectors[headers[position]])
        if is_cupy_array(values):
            raise TypeError("a dict must hold columns on the host. On a GPU, pass a matrix or a cuDF frame")
        if isinstance(values, np.ndarray):
            return column_of(values)
        return read_vector(values)

    return Source((n_rows, len(headers)), headers, open_column)


def _open_records(records: Sequence[Any]) -> Source:
    headers = list(records[0])

    def open_column(position: int) -> Column:
        for row, record in enumerate(records):
            if not isinstance(record, Mapping) or headers[position] not in record:
                raise ValueError(f"row {row} lacks it. Give None for a missing value")
        return column_of_cells(record[headers[position]] for record in records)

    return Source((len(records), len(headers)), headers, open_column, is_unordered=True)
