"""What a model knows of its columns."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np

from gpugbdt.lazy import cached_property
from gpugbdt.tables.cells import NUMBER, Level
from gpugbdt.tables.sources import Source


class ColumnType(NamedTuple):
    """One column's entries in a `Schema`."""

    kind: str = NUMBER
    levels: tuple[Level, ...] | None = None
    origin: int = 0
    is_recurring: bool = False


@dataclass(frozen=True)
class Schema:
    names: tuple[str, ...] | None
    levels: tuple[tuple[Level, ...] | None, ...]
    """For each column, the levels in order of their codes, or None if it is numeric."""
    kinds: tuple[str, ...] | None = None
    """For each column, one of `cells.KINDS`. None if none holds dates, times or durations."""
    origins: tuple[int, ...] | None = None
    """For each column, what is subtracted from its values so that float64 tells them apart. None if all 0."""
    recurring: frozenset[int] = field(default=frozenset(), compare=False)
    """The categories whose training rows mostly shared their levels, so new rows should have them too."""
    refuses_sparse: bool = False
    """Whether the trees are XGBoost's, which takes an absent cell of a sparse matrix for missing, not 0."""
    offset_feature: int | None = None
    """The numeric column that is added to the raw score, and that no tree splits."""

    @classmethod
    def of(cls, names: tuple[str, ...] | None, columns: Sequence[ColumnType]) -> Self:
        kinds, levels, origins, are_recurring = zip(*columns, strict=True)
        recurring = frozenset(feature for feature, is_recurring in enumerate(are_recurring) if is_recurring)
        own_kinds = None if set(kinds) == {NUMBER} else kinds
        return cls(names, levels, own_kinds, origins if any(origins) else None, recurring)

    def column(self, feature: int) -> ColumnType:
        kind, origin = self.kind_of(feature), self.origin_of(feature)
        return ColumnType(kind, self.levels[feature], origin, feature in self.recurring)

    @property
    def n_features(self) -> int:
        return len(self.levels)

    @property
    def level_counts(self) -> np.ndarray:
        """For each column, the codes that its splits have room for: 0 if numeric, and else at least 1."""
        return np.array([0 if levels is None else max(1, len(levels)) for levels in self.levels])

    def name_of(self, feature: int) -> str:
        return self.names[feature] if self.names else f"x{feature}"

    def kind_of(self, feature: int) -> str:
        return self.kinds[feature] if self.kinds else NUMBER

    def origin_of(self, feature: int) -> int:
        return self.origins[feature] if self.origins else 0

    def position_of(self, feature: Any, parameter: str) -> int:
        """The column that a parameter gives by name or by position."""
        if isinstance(feature, str) and feature in self._positions:
            return self._positions[feature]
        if isinstance(feature, Integral) and not isinstance(feature, bool):
            position = int(feature)
            if self._positions.get(str(position), position) != position:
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
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names or ())}

    @cached_property
    def keys(self) -> tuple[str, ...]:
        """What each column is called in a dict."""
        return tuple(map(self.name_of, range(self.n_features)))

    def positions_in(self, source: Source) -> Sequence[int]:
        """Where each of the model's columns lies in a table: by name if both have names, else by position."""
        if source.names == self.keys:
            return range(self.n_features)
        headers = source.names or map(str, source.headers or ())
        places = {header: position for position, header in enumerate(headers)}
        if self.names is not None:
            absent = [repr(name) for name in self.names if name not in places]
            if not absent:
                return [places[name] for name in self.names]
            if source.names is not None:
                listed = ", ".join(absent[:10]) + (f" and {len(absent) - 10} more" if absent[10:] else "")
                if {name.replace(" ", "_") for name in places} >= set(self.names):
                    listed += ". LightGBM writes _ for a space, which import_model(source, X=X_train) undoes"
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

    def listed(self, features: Any) -> set[int]:
        """The columns that `categorical_features` gives."""
        features = [] if features is None else list(features)
        if not features or not all(isinstance(flag, bool | np.bool_) for flag in features):
            return {self.position_of(feature, "categorical_features") for feature in features}
        if len(features) != self.n_features:
            raise ValueError(
                f"categorical_features has {len(features)} flags, but X has {self.n_features} features"
            )
        return {feature for feature, flag in enumerate(features) if flag}

    @contextmanager
    def about(self, feature: int) -> Iterator[None]:
        """Names the column in an error about its cells."""
        try:
            yield
        except (TypeError, ValueError) as error:
            category = TypeError if isinstance(error, TypeError) else ValueError
            raise category(f"Column {self.name_of(feature)!r} cannot be read: {error}") from error
