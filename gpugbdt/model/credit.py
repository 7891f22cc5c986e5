"""Importances and SHAP values in the user's columns: a derived column's credit goes evenly to its sources."""

import numpy as np

from gpugbdt.arrays import Array
from gpugbdt.backends.interface import Backend
from gpugbdt.backends.shap_tours import each_output
from gpugbdt.model.absorbing import absorbed_sections
from gpugbdt.model.model import Model
from gpugbdt.structures.forest import Forest
from gpugbdt.structures.table import dense_blocks
from gpugbdt.tables.array_table import ArrayTable


def importances(model: Model, kind: str) -> np.ndarray:
    """For each feature, the total gain of its splits, their total cover, or their number."""
    forest = model.forest
    amounts = {"gain": forest.gain, "cover": forest.cover, "count": np.ones(len(forest.left))}
    if not isinstance(kind, str) or kind not in amounts:
        raise ValueError(f'kind must be "gain", "cover" or "count", not {kind!r}')
    splits = forest.left >= 0
    totals = np.bincount(forest.feature[splits], amounts[kind][splits], model.n_columns).astype(np.float64)
    _hand_to_sources(model, totals[None, :])
    return totals[: model.schema.n_features]


def feature_importances(model: Model) -> np.ndarray:
    """Each feature's share of the gain of all splits."""
    totals = importances(model, "gain")
    return totals / (totals.sum() or 1.0)


def shap_values(model: Model, block: Array, interactions: bool, backend: Backend) -> Array:
    """`Backend.shap_values` for a dense block of the user's columns. It leaves out the base scores.

    Absorbing makes a category and all its lookups one player, so its values are exact.
    """
    total = None
    for section in absorbed_sections(model):
        values = _shap_values_of_section(section, block, interactions, backend)
        total = values if total is None else total + values
    return total


def _shap_values_of_section(model: Model, block: Array, interactions: bool, backend: Backend) -> Array:
    if not model.derived:
        return _shap_values_of_forest(model.forest, block, interactions, backend)
    xp, n_own = backend.xp, model.schema.n_features
    whole = xp.concat(list(dense_blocks(model.as_trees_read(ArrayTable(block), backend))))
    values = _shap_values_of_forest(model.forest, whole, interactions, backend)
    for _ in range(1 + interactions):
        _hand_to_sources(model, values)
        values = xp.concat([values[:, :n_own, ...], values[:, -1:, ...]], axis=1)
        values = xp.permute_dims(values, (0, 2, 1, 3)) if interactions else values
    # The two sides of the diagonal were summed in different orders.
    return (values + xp.permute_dims(values, (0, 2, 1, 3))) / 2 if interactions else values


def _shap_values_of_forest(forest: Forest, block: Array, interactions: bool, backend: Backend) -> Array:
    """Vector leaves are toured for one output at a time, so that only one output's tours are in memory."""
    if not forest.has_vector_leaves:
        return backend.shap_values(forest, block, interactions)
    parts = each_output(forest)
    return backend.xp.concat([backend.shap_values(part, block, interactions) for part in parts], axis=-1)


def _hand_to_sources(model: Model, credits: Array) -> None:
    """Add each derived column's credit to that of its sources. The columns are the second axis."""
    for number, column in enumerate(model.derived, model.schema.n_features):
        for source in column.sources:
            credits[:, source, ...] += credits[:, number, ...] / len(column.sources)
