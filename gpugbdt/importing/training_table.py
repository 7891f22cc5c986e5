"""What the training table says of the columns, where a library's model has not kept it."""

from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from gpugbdt.tables.sources import Source, open_source
from gpugbdt.tables.sparse import dense_column, is_sparse

ASK_FOR_TABLE = "Pass the table that it was trained on: import_model(source, X=X_train)"


class TrainingTable(NamedTuple):
    source: Source

    @classmethod
    def of(cls, X: Any, names: Any, n_features: int) -> "TrainingTable | None":
        """`names` are the model's, in which LightGBM has replaced spaces."""
        if X is None:
            return None
        source = open_source(X)
        if source.shape[1] != n_features:
            raise ValueError(f"it was trained on {n_features} columns, but X has {source.shape[1]}")
        for theirs, given in zip(names or (), source.names or (), strict=False):
            if theirs not in (given, given.replace(" ", "_")):
                raise ValueError(f"X must have the training columns in order: {given!r} is not {theirs!r}")
        return cls(source)

    def categories(self) -> dict[int, list[Any]]:
        """For each column of a categorical type, its levels in the order of their codes."""
        frame = self.source.host_frame
        return {
            feature: column.cat.get_categories().to_list()
            for feature, column in enumerate(() if frame is None else frame.iter_columns())
            if column.dtype in (nw.Categorical, nw.Enum)
        }

    def codes(self, feature: int) -> list[int]:
        """The distinct values of a column that was given to the library as codes."""
        matrix = self.source.matrix
        if matrix is None:
            frame = self.source.host_frame
            values = frame.get_column(frame.columns[feature]).drop_nulls().to_numpy()
        else:
            values = dense_column(matrix, feature) if is_sparse(matrix) else matrix[:, feature]
        values = np.asarray(values, np.float64)
        return np.unique(values[np.isfinite(values)]).astype(np.int64).tolist()
