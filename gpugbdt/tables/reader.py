"""Reading a user's table by a schema."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np

from gpugbdt.arrays import library_of
from gpugbdt.lazy import cached_property
from gpugbdt.structures.table import Table, TableCopy
from gpugbdt.tables.array_table import FEW_ROWS, VERY_FEW_ROWS, ArrayTable
from gpugbdt.tables.batches import Batches, BatchTable
from gpugbdt.tables.cells import NUMBER, as_number
from gpugbdt.tables.coding import Coder
from gpugbdt.tables.columns import ColumnTable, Numbers
from gpugbdt.tables.frames import cells_by_row, read_jointly
from gpugbdt.tables.schema import Schema
from gpugbdt.tables.sources import Source, open_source
from gpugbdt.tables.sparse import SparseTable, as_csr, dense_column, is_sparse
from gpugbdt.tables.text import warn_of_columns
from gpugbdt.tables.unknown import MIN_UNKNOWN_ROWS, note_on_cells, note_on_column, probed

MAX_QUICK_RECORDS = 1024
"""Up to this many dicts are read cell by cell, and more by column."""

MAX_EAGER_CELLS = 2**17
"""In a larger array, it costs little to encode a sample a second time in search of unknown levels."""


@dataclass(frozen=True, eq=False)
class TableReader:
    """Turns any container into blocks of floats: codes for categories, and seconds for times."""

    schema: Schema
    warns_of_unknown: bool = False
    """Whether to warn when most of a category's cells are new levels. Training rows have no need of it."""

    @cached_property
    def _has_fine_integers(self) -> bool:
        """Whether the schema tells apart integers that float64 does not."""
        return bool(self.schema.origins) or any(coder.has_fine_integers for coder in self._coders.values())

    @property
    def is_plain(self) -> bool:
        """Whether an array of floats with the right columns is already a block."""
        return not (self._coders or self._not_numbers or self.schema.origins)

    def read(self, X: Any, own_codes: Container[int] = ()) -> Table:
        """`own_codes` are the columns whose values are known to equal their levels' codes."""
        if type(X) is np.ndarray and X.dtype.kind in "biuf" and self._takes_numbers(X.shape):
            table = ArrayTable(X, self._coders)
            return self._checked_array(table) if len(X) >= MIN_UNKNOWN_ROWS and self._watched else table
        if type(X) is np.ndarray and self._is_probe(X):
            return self.read(
                dict.fromkeys(self.schema.keys, 0.0) | {self.schema.keys[f]: None for f in self._not_numbers}
            )
        if self.schema.refuses_sparse and (is_sparse(X) or (isinstance(X, Source) and is_sparse(X.matrix))):
            raise ValueError(
                "This model is from XGBoost, which takes an absent cell of a sparse matrix for missing, "
                "where it is 0 here. Pass a dense table, with NaN in those cells"
            )
        if is_sparse(X) and self._takes_numbers(X.shape):
            stored = SparseTable(as_csr(X), self._coders, {})
            return (
                self._checked_sparse(stored) if X.shape[0] >= MIN_UNKNOWN_ROWS and self._watched else stored
            )
        if type(X) is dict or (type(X) is list and 0 < len(X) <= MAX_QUICK_RECORDS and type(X[0]) is dict):
            block = self._read_cells([X] if type(X) is dict else X, self.schema.keys)
            if block is not None:
                return ArrayTable(block)
        if type(X).__name__ == "Series" and library_of(X) == "pandas" and (record := self._as_record(X)):
            return self.read(record)
        if isinstance(X, Batches):
            return BatchTable(X, self.read, (X.shape[0], self.schema.n_features), X.header.is_sparse)
        source = open_source(X, self._has_fine_integers)
        positions = self.schema.positions_in(source)
        if source.matrix is None or (self.schema.origins and not is_sparse(source.matrix)):
            return self._read_columns(source, positions)
        for feature in self._not_numbers:
            with self.schema.about(feature):
                source.column(feature).reader(self.schema.kind_of(feature), self._coders.get(feature))
        self._check_matrix_levels(source.matrix)
        coders = {f: coder for f, coder in self._coders.items() if f not in own_codes}
        if not is_sparse(source.matrix):
            return ArrayTable(source.matrix, coders)
        return SparseTable(
            source.matrix, coders, {f: o for f, o in enumerate(self.schema.origins or ()) if o}
        )

    def _is_probe(self, array: np.ndarray) -> bool:
        """One row of zeros, which tools like MAPIE predict to learn whether a model is fitted."""
        return array.shape == (1, self.schema.n_features) and array.dtype == np.float64 and not array.any()

    def _as_record(self, series: Any) -> dict[str, Any] | None:
        """A pandas Series that is one row, as `frame.iloc[0]` gives it. None if it looks like a column."""
        names, n_features = self.schema.names, self.schema.n_features
        if names is None:
            return dict(zip(self.schema.keys, series, strict=True)) if len(series) == n_features else None
        record = dict(zip(map(str, series.index.tolist()), series.tolist(), strict=True))
        is_row = record.keys() >= set(names) or not set(series.index).isdisjoint(names)
        return record if is_row and len(record) == len(series) else None

    def _read_columns(self, source: Source, positions: Sequence[int]) -> Table:
        frame, shape = source.host_frame, (source.shape[0], self.schema.n_features)
        is_few = frame is not None and 0 < shape[0] <= FEW_ROWS
        joint = None
        if frame is not None and not (is_few and (self._coders or shape[0] <= VERY_FEW_ROWS)):
            joint = read_jointly(frame, self._plain_features, positions)
        if joint and len(joint.features) == self.schema.n_features:
            return ColumnTable({}, joint, shape)
        cells = cells_by_row(frame, self.schema.kinds is not None) if is_few else None
        if cells and (block := self._read_cells(cells, positions)) is not None:
            return ArrayTable(block)
        readers, notes = {}, []
        for feature in sorted(set(range(self.schema.n_features)).difference(joint.features if joint else ())):
            with self.schema.about(feature):
                column, coder = source.column(positions[feature]), self._coders.get(feature)
                readers[feature] = column.reader(
                    self.schema.kind_of(feature), coder, self.schema.origin_of(feature)
                )
            if coder and shape[0] >= MIN_UNKNOWN_ROWS and feature in self._watched:
                notes += note_on_column(self.schema.name_of(feature), column, coder)
        if notes:
            warn_of_columns(notes)
        return ColumnTable(readers, joint, shape)

    @cached_property
    def _watched(self) -> dict[int, Coder]:
        """The categories in which many unknown levels are worth a warning."""
        recurring = sorted(self.schema.recurring) if self.warns_of_unknown else []
        return {feature: self._coders[feature] for feature in recurring}

    def _with_many_gaps(self, block: np.ndarray) -> list[int]:
        """The watched categories that have enough NaN in an encoded block to be worth a closer look."""
        is_gap = np.isnan(block)
        if np.count_nonzero(is_gap) < MIN_UNKNOWN_ROWS:
            return []
        return [f for f in self._watched if np.count_nonzero(is_gap[:, f]) >= MIN_UNKNOWN_ROWS]

    def _checked_array(self, table: ArrayTable) -> ArrayTable:
        """Warn of unknown levels in a NumPy array. A small one is encoded now, so as not to do it twice."""
        array = table.array
        if array.size <= MAX_EAGER_CELLS:
            first, *others = table.blocks()
            table = ArrayTable(np.concatenate([first, *others]) if others else first)
            if not self._with_many_gaps(table.array):
                return table
        self._check_matrix_levels(array)
        return table

    def _checked_sparse(self, table: SparseTable) -> Table:
        """As `_checked_array`, for a CSR matrix. Its gaps are all among the stored values."""
        matrix, checked = table.matrix, cast(Table, table)
        if type(matrix.data) is np.ndarray and len(matrix.data) + len(matrix.indptr) <= MAX_EAGER_CELLS:
            checked = TableCopy(table, lambda block: block)
            if sum(np.count_nonzero(np.isnan(block.values)) for block in checked.blocks()) < MIN_UNKNOWN_ROWS:
                return checked
        self._check_matrix_levels(matrix)
        return checked

    def _check_matrix_levels(self, matrix: Any) -> None:
        """Warn of unknown levels in an array or a CSR matrix."""
        if matrix.shape[0] < MIN_UNKNOWN_ROWS or not self._watched:
            return
        probe, notes = probed(matrix), []
        for feature, coder in self._watched.items():
            values = dense_column(probe, feature) if is_sparse(probe) else probe[:, feature]
            notes += note_on_column(self.schema.name_of(feature), Numbers(values), coder)
        if notes:
            warn_of_columns(notes)

    @cached_property
    def _coders(self) -> dict[int, Coder]:
        return {
            f: Coder(levels, self.schema.kind_of(f))
            for f, levels in enumerate(self.schema.levels)
            if levels is not None
        }

    @cached_property
    def _not_numbers(self) -> list[int]:
        """The columns that a plain number cannot fill."""
        texts = [f for f, coder in self._coders.items() if not coder.takes_numbers]
        return texts + [feature for feature, kind in enumerate(self.schema.kinds or ()) if kind != NUMBER]

    @cached_property
    def _plain_features(self) -> list[int]:
        """The numeric columns that need no conversion but to float."""
        numeric = (feature for feature, levels in enumerate(self.schema.levels) if levels is None)
        return [f for f in numeric if self.schema.kind_of(f) == NUMBER and not self.schema.origin_of(f)]

    def _takes_numbers(self, shape: tuple[int, ...]) -> bool:
        return shape[1:] == (len(self.schema.levels),) and not self._not_numbers and not self.schema.origins

    @cached_property
    def _cell_readers(self) -> list[tuple[tuple[type, ...], Callable[[Any], float]]]:
        """For each column, the types that are taken as they are, and what reads the rest."""
        return [
            ((), self._coders[feature].code_of)
            if feature in self._coders
            else (
                (float, int) if kind == NUMBER and not self.schema.origin_of(feature) else (),
                partial(as_number, kind=kind, origin=self.schema.origin_of(feature)),
            )
            for feature, kind in enumerate(map(self.schema.kind_of, range(self.schema.n_features)))
        ]

    def _read_cells(self, rows: Any, keys: Sequence[Any]) -> np.ndarray | None:
        """Read a few rows cell by cell. On any fault this gives None, so that reading by column names it."""
        try:
            cells = [
                cell if type(cell := row[key]) in plain else read(cell)
                for row in rows
                for key, (plain, read) in zip(keys, self._cell_readers, strict=True)
            ]
            block = np.array(cells, np.float64).reshape(len(rows), -1)
        except (KeyError, TypeError, ValueError, OverflowError):
            return None
        if len(rows) >= MIN_UNKNOWN_ROWS and self._watched:
            notes = []
            for feature in self._with_many_gaps(block):
                own = (row[keys[feature]] for row in rows)
                notes += note_on_cells(self.schema.name_of(feature), own, self._watched[feature])
            warn_of_columns(notes)
        return block

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles leave out the cached coders."""
        return type(self), (self.schema, self.warns_of_unknown)
