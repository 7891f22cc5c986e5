"""What a model knows of its columns, and the reading of a user's table by it."""

from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from array_api_compat import array_namespace, device

from gpugbdt.arrays import Array, any_true
from gpugbdt.data.batches import Batches, BatchTable
from gpugbdt.data.cells import NUMBER, Level, as_number
from gpugbdt.data.coding import Coder
from gpugbdt.data.columns import ColumnTable
from gpugbdt.data.findings import Findings
from gpugbdt.data.frames import cells_by_row, read_jointly
from gpugbdt.data.origins import far_integers, merged_features
from gpugbdt.data.sources import Source, open_source
from gpugbdt.data.sparse import SparseTable, as_csr, is_sparse
from gpugbdt.data.table import FEW_ROWS, VERY_FEW_ROWS, ArrayTable, Table
from gpugbdt.data.tally import as_masses
from gpugbdt.data.text import holding_warnings, warn_of_columns
from gpugbdt.lazy import cached_property
from gpugbdt.reduce import ALONE, Reducer

MAX_QUICK_RECORDS = 1024
"""Up to this many dicts are read cell by cell, and more by column."""


@dataclass(frozen=True)
class Schema:
    names: tuple[str, ...] | None
    levels: tuple[tuple[Level, ...] | None, ...]
    """For each column, the levels in order of their codes, or None if it is numeric."""
    kinds: tuple[str, ...] | None = None
    """For each column, one of `cells.KINDS`. None if none holds dates, times or durations."""
    origins: tuple[int, ...] | None = None
    """For each column, what is subtracted from its values so that float64 tells them apart. None if all 0."""

    @classmethod
    def infer(
        cls, X: Any, categorical_features: Any = None, weights: Array | None = None, reducer: Reducer = ALONE
    ) -> Self:
        """`weights` has one for each row of X. Rows of weight 0 have no say."""
        source = X if isinstance(X, Batches) else open_source(X)
        header = source.header
        levels: list[tuple[Level, ...] | None] = [None] * header.n_features
        kinds, origins = [NUMBER] * header.n_features, [0] * header.n_features
        blank = cls(header.names, tuple(levels))
        listed = blank._listed(categorical_features)

        masses, lightest, has_every_row = None, 1, True
        if weights is not None and (listed or not header.is_plain):
            masses, lightest = _row_masses(weights, reducer)
            has_every_row = not any_true(masses == 0)
        # To open every column of a sparse table would take as long as if it were dense.
        merged = (
            _merged_features(source, masses, reducer) if header.is_sparse and not header.is_plain else set()
        )
        examined = (
            sorted(listed | merged) if header.is_plain or header.is_sparse else range(header.n_features)
        )
        findings = blank._examine(source, examined, listed, masses, reducer)
        mixed = [f for f in examined if f not in listed and findings[f].needs_every_count]
        findings |= blank._examine(source, mixed, mixed, masses, reducer)
        notes = []
        for feature in examined:
            name = blank.name_of(feature)
            with blank._about(feature), holding_warnings() as held:
                kinds[feature], counted = findings[feature].conclude(name, feature in listed)
                if counted is None:
                    origins[feature] = findings[feature].origin(name, kinds[feature])
            notes += held
            if counted is not None:
                levels[feature] = found = counted.levels(lightest)
                if (
                    isinstance(source, Source)
                    and has_every_row
                    and found == tuple(range(len(counted.values)))
                ):
                    source.coded[feature] = found
        warn_of_columns(notes)
        return cls.of(header.names, levels, kinds, origins)

    @classmethod
    def of(
        cls,
        names: tuple[str, ...] | None,
        levels: Sequence[Any],
        kinds: Sequence[str],
        origins: Sequence[int],
    ) -> Self:
        own_kinds = None if set(kinds) == {NUMBER} else tuple(kinds)
        return cls(names, tuple(levels), own_kinds, tuple(origins) if any(origins) else None)

    def _examine(
        self,
        source: Source | Batches,
        features: Sequence[int],
        counted: Container[int],
        masses: Array | None,
        reducer: Reducer,
    ) -> dict[int, Findings]:
        """One pass over these columns, on every worker."""
        if not features:
            return {}
        findings = {feature: Findings() for feature in features}
        for part, own_masses in _weighed_parts(source, masses):
            positions = self._positions_in(part)
            for feature, found in findings.items():
                with self._about(feature):
                    found.examine(part.column(positions[feature]), feature in counted, own_masses)
        workers = reducer.gather(findings)
        return {feature: Findings.join([own[feature] for own in workers]) for feature in features}

    @property
    def n_features(self) -> int:
        return len(self.levels)

    @property
    def level_counts(self) -> np.ndarray:
        """0 for a numeric column."""
        return np.array([0 if levels is None else max(1, len(levels)) for levels in self.levels])

    def name_of(self, feature: int) -> str:
        return self.names[feature] if self.names else f"x{feature}"

    def kind_of(self, feature: int) -> str:
        return self.kinds[feature] if self.kinds else NUMBER

    def origin_of(self, feature: int) -> int:
        return self.origins[feature] if self.origins else 0

    def position_of(self, feature: Any, parameter: str) -> int:
        """The column that a parameter gives by name or by position."""
        names = self.names or ()
        if isinstance(feature, str) and feature in names:
            return names.index(feature)
        if isinstance(feature, Integral) and not isinstance(feature, bool):
            position = int(feature)
            if str(position) in names and names.index(str(position)) != position:
                raise ValueError(
                    f"{parameter} lists {position}, which could be a position or the column of that name. "
                    f"Give names as text, such as '{position}'"
                )
            if 0 <= position < self.n_features:
                return position
        raise ValueError(
            f"{parameter} lists {feature!r}, which is neither the name nor the position of a column"
        )

    @cached_property
    def _has_fine_integers(self) -> bool:
        """Whether it tells apart some that float64 does not. If not, its levels may be rounded ones."""
        return bool(self.origins) or any(coder.has_fine_integers for coder in self._coders.values())

    def read(self, X: Any) -> Table:
        if type(X) is np.ndarray and X.dtype.kind in "biuf" and self._takes_numbers(X.shape):
            return ArrayTable(X, self._coders)
        if is_sparse(X) and self._takes_numbers(X.shape):
            return SparseTable(as_csr(X), self._coders, {})
        if type(X) is dict or (type(X) is list and 0 < len(X) <= MAX_QUICK_RECORDS and type(X[0]) is dict):
            block = self._read_cells([X] if type(X) is dict else X, self._keys)
            if block is not None:
                return ArrayTable(block)
        if isinstance(X, Batches):
            return BatchTable(X, self.read, (X.shape[0], self.n_features), X.header.is_sparse)
        source = open_source(X, self._has_fine_integers)
        positions = self._positions_in(source)
        if source.matrix is None or (self.origins and not is_sparse(source.matrix)):
            return self._read_columns(source, positions)
        for feature in self._not_numbers:
            with self._about(feature):
                source.column(feature).reader(self.kind_of(feature), self._coders.get(feature))
        coders = {f: coder for f, coder in self._coders.items() if source.coded.get(f) != coder.levels}
        if not is_sparse(source.matrix):
            return ArrayTable(source.matrix, coders)
        return SparseTable(source.matrix, coders, {f: o for f, o in enumerate(self.origins or ()) if o})

    def _read_columns(self, source: Source, positions: Sequence[int]) -> Table:
        frame, shape = source.host_frame, (source.shape[0], self.n_features)
        # Python's own dates and times would lose nanoseconds.
        is_few = frame is not None and 0 < shape[0] <= FEW_ROWS and self.kinds is None
        joint = None
        if frame is not None and not (is_few and (self._coders or shape[0] <= VERY_FEW_ROWS)):
            joint = read_jointly(frame, self._plain_features, positions)
        if joint and len(joint.features) == self.n_features:
            return ColumnTable({}, joint, shape)
        if is_few and (block := self._read_cells(cells_by_row(frame), positions)) is not None:
            return ArrayTable(block)
        readers = {}
        for feature in sorted(set(range(self.n_features)).difference(joint.features if joint else ())):
            with self._about(feature):
                column, coder = source.column(positions[feature]), self._coders.get(feature)
                readers[feature] = column.reader(self.kind_of(feature), coder, self.origin_of(feature))
        return ColumnTable(readers, joint, shape)

    def __reduce__(self) -> tuple[Any, ...]:
        """Without the caches."""
        return type(self), (self.names, self.levels, self.kinds, self.origins)

    @cached_property
    def _coders(self) -> dict[int, Coder]:
        return {
            f: Coder(levels, self.kind_of(f)) for f, levels in enumerate(self.levels) if levels is not None
        }

    @cached_property
    def _not_numbers(self) -> list[int]:
        """The columns that a plain number cannot fill."""
        texts = [f for f, coder in self._coders.items() if coder.levels and not coder.has_numbers]
        return texts + [feature for feature, kind in enumerate(self.kinds or ()) if kind != NUMBER]

    @cached_property
    def _plain_features(self) -> list[int]:
        """Those whose numbers are taken as they are."""
        numeric = (feature for feature, levels in enumerate(self.levels) if levels is None)
        return [f for f in numeric if self.kind_of(f) == NUMBER and not self.origin_of(f)]

    def _takes_numbers(self, shape: tuple[int, ...]) -> bool:
        return shape[1:] == (len(self.levels),) and not self._not_numbers and not self.origins

    @cached_property
    def _keys(self) -> tuple[str, ...]:
        return tuple(map(self.name_of, range(self.n_features)))

    @cached_property
    def _cell_readers(self) -> list[tuple[tuple[type, ...], Callable[[Any], float]]]:
        """For each column, the types that are taken as they are, and what reads the rest."""
        return [
            ((), self._coders[feature].code_of)
            if feature in self._coders
            else (
                (float, int) if kind == NUMBER and not self.origin_of(feature) else (),
                partial(as_number, kind=kind, origin=self.origin_of(feature)),
            )
            for feature, kind in enumerate(map(self.kind_of, range(self.n_features)))
        ]

    def _read_cells(self, rows: Any, keys: Sequence[Any]) -> np.ndarray | None:
        """The quick way for serving. None leaves them to the general way, which also words any error."""
        try:
            cells = [
                cell if type(cell := row[key]) in plain else read(cell)
                for row in rows
                for key, (plain, read) in zip(keys, self._cell_readers, strict=True)
            ]
            return np.array(cells, np.float64).reshape(len(rows), -1)
        except (KeyError, TypeError, ValueError, OverflowError):
            return None

    def _positions_in(self, source: Source) -> Sequence[int]:
        """By name where both sides have names, and otherwise by position."""
        if source.names == self._keys:
            return range(self.n_features)
        labels = source.names or map(str, source.labels or ())
        places = {label: position for position, label in enumerate(labels)}
        if self.names is not None:
            absent = [repr(name) for name in self.names if name not in places]
            if not absent:
                return [places[name] for name in self.names]
            if source.names is not None:
                listed = ", ".join(absent[:10]) + (f" and {len(absent) - 10} more" if absent[10:] else "")
                raise ValueError(f"X lacks columns that the model was fitted on: {listed}")
        elif source.names is not None:
            for prefix in ("", "x"):
                numbered = [f"{prefix}{feature}" for feature in range(self.n_features)]
                if set(numbered) == set(places):
                    return [places[name] for name in numbered]
            if source.is_unordered:
                raise ValueError(
                    "The model was fitted without column names, so the keys of X must be x0, x1, ..."
                )
        if source.shape[1] != self.n_features:
            expected = f"gpugbdt is expecting {self.n_features} features as input"
            raise ValueError(f"X has {source.shape[1]} features, but {expected}")
        return range(self.n_features)

    def _listed(self, features: Any) -> set[int]:
        features = [] if features is None else list(features)
        if not features or not all(isinstance(flag, bool | np.bool_) for flag in features):
            return {self.position_of(feature, "categorical_features") for feature in features}
        if len(features) != self.n_features:
            raise ValueError(
                f"categorical_features has {len(features)} flags, but X has {self.n_features} features"
            )
        return {feature for feature, flag in enumerate(features) if flag}

    @contextmanager
    def _about(self, feature: int) -> Iterator[None]:
        """Names the column in an error about its cells."""
        try:
            yield
        except (TypeError, ValueError) as error:
            category = TypeError if isinstance(error, TypeError) else ValueError
            raise category(f"Column {self.name_of(feature)!r} cannot be read: {error}") from error


def _weighed_parts(source: Source | Batches, masses: Array | None) -> Iterator[tuple[Source, Array | None]]:
    first = 0
    for part in source.parts():
        yield part, None if masses is None else masses[first : first + part.shape[0]]
        first += part.shape[0]


def _merged_features(source: Source | Batches, masses: Array | None, reducer: Reducer) -> set[int]:
    """Of a sparse table, over all workers."""
    found = [far_integers(part.matrix, own_masses) for part, own_masses in _weighed_parts(source, masses)]
    return merged_features(part for parts in reducer.gather(found) for part in parts)


def _row_masses(weights: Array, reducer: Reducer) -> tuple[Array, int]:
    """In one unit for all workers, with the least above 0."""
    xp = array_namespace(weights)
    largest = max(reducer.gather(float(xp.max(weights)) if weights.shape[0] else 0.0))
    masses = as_masses(weights, xp.asarray(largest, device=device(weights)))
    positive = masses[masses > 0]
    return masses, min(reducer.gather(int(xp.min(positive)) if positive.shape[0] else 2**63))
