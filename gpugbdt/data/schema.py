"""What a model knows of its columns, and the reading of a user's table by it."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from array_api_compat import array_namespace, is_array_api_obj

from gpugbdt.arrays import Array
from gpugbdt.data.table import ArrayTable, Table


@dataclass(frozen=True)
class Schema:
    names: tuple[str, ...] | None
    levels: tuple[tuple[Any, ...] | None, ...]
    """For each column, the levels in order of their codes, or None if it is numeric."""

    @classmethod
    def infer(cls, X: Any, categorical_features: Any = None) -> Self:
        return cls(None, (None,) * _as_matrix(X).shape[1])

    @property
    def n_features(self) -> int:
        return len(self.levels)

    @property
    def level_counts(self) -> np.ndarray:
        """0 for a numeric column."""
        return np.array([0 if levels is None else max(1, len(levels)) for levels in self.levels])

    def name_of(self, feature: int) -> str:
        return self.names[feature] if self.names else f"x{feature}"

    def read(self, X: Any) -> Table:
        matrix = _as_matrix(X)
        if matrix.shape[1] != self.n_features:
            raise ValueError(f"X has {matrix.shape[1]} features, but the model expects {self.n_features}")
        return ArrayTable(matrix)


def _as_matrix(X: Any) -> Array:
    matrix = X if is_array_api_obj(X) else np.asarray(X)
    if matrix.ndim != 2 or matrix.shape[1] == 0:
        raise ValueError(f"X must have rows and at least one column, but its shape is {matrix.shape}")
    if not array_namespace(matrix).isdtype(matrix.dtype, ("bool", "integral", "real floating")):
        raise ValueError(f"X must hold real numbers, but its dtype is {matrix.dtype}")
    return matrix
