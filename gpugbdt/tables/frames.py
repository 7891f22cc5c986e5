"""The columns of pandas, polars, PyArrow and cuDF tables, through narwhals."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from gpugbdt.arrays import Array, library_of
from gpugbdt.lazy import cached_property
from gpugbdt.structures.table import float_type
from gpugbdt.tables.cells import DATETIME, DURATION, INSTANT
from gpugbdt.tables.columns import Column, Factorized, JointReader, Numbers, column_of_cells
from gpugbdt.tables.zones import UTC, zone_named, zone_of

PLAIN_TYPES = ("?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f4", "f8")

MIN_JOINT_COLUMNS = 4
"""Picking columns out of a frame takes as long as opening this many one by one."""

MAX_COPIED_CELLS, MAX_COPIED_ROWS = 2**22, 2**14
"""Picking columns out copies them once more, which costs more than opening each if both are exceeded."""

MAX_LISTED_ROWS = 1000
"""Up to here a polars column is quicker to read as a Python list than through an expression."""
_IMPORTING_PROCESS = os.getpid()


class _PolarsFrame:
    """Stands in for narwhals' frame, which takes longer to open than a few rows take to predict."""

    implementation = nw.Implementation.POLARS

    def __init__(self, native: Any) -> None:
        self.native, self.shape, self.columns = native, native.shape, native.columns

    def to_native(self) -> Any:
        return self.native

    @cached_property
    def _whole(self) -> Any:
        return nw.from_native(self.native, eager_only=True)

    def __getattr__(self, name: str) -> Any:
        """narwhals does the rest. Copying and pickling ask for private names before `native` is set."""
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._whole, name)


def open_frame(X: Any) -> Any:
    """A narwhals frame, or None if X is no frame."""
    if type(X).__name__ == "DataFrame" and library_of(X) == "polars":
        return _PolarsFrame(X)
    try:
        frame = nw.from_native(X, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise ValueError(f"Columns are matched by name, so each needs its own. {error}") from error
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("X is a lazy frame. Collect it first, so that its rows keep the order of y")
    return frame if isinstance(frame, nw.DataFrame) else None


def cells_by_row(frame: Any, has_times: bool) -> list[Any] | None:
    """The cells as objects, or None if that could lose nanoseconds or a time zone."""
    native, library = frame.to_native(), frame.implementation
    if library.is_pandas():
        # Each of NumPy's times becomes one of pandas', which is exact. Other libraries' columns need not be.
        is_exact = not has_times or not any(hasattr(dtype, "pyarrow_dtype") for dtype in native.dtypes)
        return native.to_numpy(object).tolist() if is_exact else None
    if not has_times:
        return native.rows() if library.is_polars() else frame.rows()
    if not library.is_polars():
        return None
    columns = []
    for column in native.get_columns():
        name = type(dtype := column.dtype).__name__
        if getattr(dtype, "time_zone", None):
            return None
        columns.append(column.to_numpy() if name in ("Date", "Datetime", "Duration") else column.to_list())
    return list(zip(*columns, strict=True))


def _dtypes(frame: Any) -> list[Any]:
    """For each column of a frame on the host, a key of `_sample_values`. narwhals' own dtypes are slower."""
    native, library = frame.to_native(), frame.implementation
    if library.is_pyarrow():
        return [dtype.id for dtype in native.schema.types]
    return list(map(type, native.dtypes))


@cache
def _sample_values(library: nw.Implementation) -> dict[Any, np.ndarray]:
    """For each of a library's dtypes of plain numbers, an empty NumPy array of that type."""
    module, samples = library.to_native_namespace(), [np.empty(0, name) for name in PLAIN_TYPES]
    if not (library.is_pandas() or library.is_polars() or library.is_pyarrow()):
        return {}
    if library.is_pyarrow():
        return {module.array(values).type.id: values for values in samples}
    return {type(module.Series(values).dtype): values for values in samples}


def plain_columns(frame: Any) -> set[int]:
    """The positions of the numeric columns whose dtype float64 holds exactly."""
    samples = _sample_values(frame.implementation)
    exact = {key for key, values in samples.items() if values.dtype not in (np.int64, np.uint64)}
    return {position for position, key in enumerate(_dtypes(frame)) if key in exact}


def read_jointly(frame: Any, features: Sequence[int], positions: Sequence[int]) -> JointReader | None:
    """A reader of the features that are plain numbers, or None if it is quicker to open each column."""
    native, library, (n_rows, n_columns) = frame.to_native(), frame.implementation, frame.shape
    samples, types = _sample_values(library), _dtypes(frame)
    features = [feature for feature in features if types[positions[feature]] in samples]
    places = [positions[feature] for feature in features]
    found, is_whole = {types[place] for place in places}, places == list(range(n_columns))
    is_long = n_rows > MAX_COPIED_ROWS and n_rows * len(places) > MAX_COPIED_CELLS
    if not is_whole and (len(places) < MIN_JOINT_COLUMNS or is_long):
        return None
    fits_float32 = all(float_type(samples[own]) is np.float32 for own in found)
    dtype = np.float32 if fits_float32 else np.float64

    def read_pandas(rows: slice) -> np.ndarray:
        part = native if rows.stop - rows.start == n_rows else native.iloc[rows]
        return (part if is_whole else part.take(places, axis=1)).to_numpy(dtype)

    def read_polars(rows: slice) -> np.ndarray:
        # The frame's own `to_numpy` waits for polars' threads, which a forked child lacks.
        columns, size = native.get_columns(), rows.stop - rows.start
        parts = [
            columns[place] if size == n_rows else columns[place].slice(rows.start, size) for place in places
        ]
        return np.array([part.to_numpy() for part in parts], dtype).T

    def read_arrow(rows: slice) -> np.ndarray:
        columns = (native if rows.stop - rows.start == n_rows else native[rows]).columns
        return np.array([columns[place].to_numpy() for place in places], dtype).T

    read = read_pandas if library.is_pandas() else read_polars if library.is_polars() else read_arrow
    return JointReader(features, read, fits_float32)


def read_vector(values: Any) -> Column:
    """The column that a list, or a series of any frame library, holds."""
    series = nw.from_native(values, series_only=True, pass_through=True)
    return read_column(series) if isinstance(series, nw.Series) else column_of_cells(values)


def read_column(series: Any) -> Column:
    dtype = series.dtype
    if dtype.is_nested():
        raise TypeError(f"its type is {dtype}. Give each of its parts a column")
    if dtype == nw.Date and not series.implementation.is_pandas_like():
        series = series.cast(nw.Datetime("ms"))
        dtype = series.dtype
    if dtype == nw.Datetime:
        return _ticks(series, DATETIME if dtype.time_zone is None else INSTANT)
    if dtype == nw.Duration:
        return _ticks(series, DURATION)
    if (
        dtype == nw.Boolean
        or dtype.is_float()
        or (dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128))
    ):
        return _numbers(series)
    column = _factorized(series)
    return replace(column, orders=partial(_orders, series)) if column.is_category else column


def _orders(series: Any) -> list[Sequence[Any]]:
    if series.dtype == nw.Enum:
        return [series.dtype.categories]
    if series.implementation.is_pyarrow() or hasattr(series.to_native().dtype, "pyarrow_dtype"):
        arrow = series.to_native() if series.implementation.is_pyarrow() else series.to_arrow()
        chunks = getattr(arrow, "chunks", [arrow])
        return [chunk.dictionary.to_pylist() for chunk in chunks if chunk.type.ordered]
    return []


def _time_zone(series: Any) -> str:
    named = zone_named(series.dtype.time_zone)
    if named or series.null_count() == len(series):
        return named or UTC
    return zone_of(series.drop_nulls().head(1).to_list()[0])


def _is_read_as_list(series: Any) -> bool:
    """polars' expressions cost more than a short list, and wait for threads that a forked child lacks."""
    is_forked = os.getpid() != _IMPORTING_PROCESS
    return series.implementation.is_polars() and (is_forked or len(series) <= MAX_LISTED_ROWS)


def _array(series: Any) -> Array:
    return series.to_native().to_cupy() if series.implementation.is_cudf() else series.to_numpy()


def _numbers(series: Any) -> Numbers:
    """A numeric column. Gaps go in a mask, since NaN in their place would turn integers into floats."""
    is_plain_pandas = series.implementation.is_pandas() and isinstance(series.to_native().dtype, np.dtype)
    if is_plain_pandas:
        return Numbers(series.to_native().to_numpy())
    if not series.null_count():
        return Numbers(_array(series))
    if _is_read_as_list(series):
        cells, dtype = series.to_list(), series.to_native().clear().to_numpy().dtype
        return Numbers(
            np.array([cell or 0 for cell in cells], dtype), np.array([cell is None for cell in cells])
        )
    return Numbers(
        _array(series.fill_null(False if series.dtype == nw.Boolean else 0)), _array(series.is_null())
    )


def _ticks(series: Any, kind: str) -> Numbers:
    unit = series.dtype.time_unit
    if series.implementation.is_pandas():
        ticks = Numbers.of(series.to_native().to_numpy(f"{'m' if kind == DURATION else 'M'}8[{unit}]"))
    else:
        ticks = _numbers(series.cast(nw.Int64))
    time_zone = partial(_time_zone, series) if kind == INSTANT else None
    return Numbers(ticks.values, ticks.is_missing, kind, unit, time_zone)


def _factorized(series: Any) -> Factorized:
    """Factorize a column with its library's hash table. The library's category codes are never used."""
    native, library = series.to_native(), series.implementation
    is_category = series.dtype in (nw.Categorical, nw.Enum)
    if library.is_pandas_like():
        try:
            places, distinct = native.factorize()
        except TypeError:
            return Factorized.of(native)  # Which names the cell that cannot be hashed.
        return Factorized(
            places, (distinct.to_pandas() if library.is_cudf() else distinct).tolist(), is_category
        )
    if library.is_pyarrow():
        values = native.cast(native.type.value_type) if is_category else native
        if values.null_count == len(values):
            return Factorized(np.full(len(values), -1, np.int32), [], is_category)
        encoded = values.dictionary_encode().combine_chunks()
        return Factorized(
            encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary.to_pylist(), is_category
        )
    if series.dtype == nw.Object or series.null_count() == len(series):
        return Factorized.of(series.to_list())
    # polars 1.20 cannot look decimals up.
    if _is_read_as_list(series) or series.dtype == nw.Decimal:
        return replace(Factorized.of(series.to_list()), is_category=is_category)
    distinct = native.drop_nulls().unique()
    places = native.replace_strict(distinct, np.arange(len(distinct), dtype=np.int32), default=-1)
    return Factorized(places.to_numpy(), distinct.to_list(), is_category)
