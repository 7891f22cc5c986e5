"""Each row's largest SHAP values, as a table."""

from typing import Any

import numpy as np

from gpugbdt.arrays import to_host
from gpugbdt.model import inspection
from gpugbdt.model.model import Model
from gpugbdt.structures.table import dense_blocks
from gpugbdt.tables.schema import Schema


def top_reasons(model: Model, X: Any, values: np.ndarray, n: int, sign: float) -> dict[str, np.ndarray]:
    """Of SHAP values (rows, features), only those of this sign are reasons. Ties go to the first feature."""
    order = np.argsort(-sign * values, axis=1, kind="stable")[:, :n]
    rows, ranks = np.nonzero(sign * np.take_along_axis(values, order, axis=1) > 0)
    features, cells, first = order[rows, ranks], np.empty(len(rows)), 0
    for block in map(to_host, dense_blocks(model.reader.read(X))):
        own = slice(*np.searchsorted(rows, [first, first + len(block)]))
        cells[own] = block[rows[own] - first, features[own]]
        first += len(block)
    shown = np.empty(len(rows), object)
    for feature in np.unique(features).tolist():
        column, is_own = Schema.of(None, [model.schema.column(feature)]), features == feature
        distinct, places = np.unique(cells[is_own], return_inverse=True)
        shown[is_own] = inspection.displayed_cells(column, distinct[:, None])[places, 0]
    return {
        "row": rows,
        "rank": ranks + 1,
        "feature": np.array(inspection.feature_names(model), object)[features],
        "value": shown,
        "shap_value": values[rows, features],
    }
