"""shap's explainer with background data, made exact in float64.

Given a background, shap rounds thresholds to float32, which sends the rows near them the wrong way. So it
gets ranks in place of thresholds and cells: a value's rank is the number of its column's thresholds below it.
"""

import copy
from typing import Any

import numpy as np
import shap

from gpugbdt.model.model import Model


class RankedExplainer(shap.TreeExplainer):
    """Takes what `shap.TreeExplainer` does, after the model that `description` describes."""

    def __init__(self, model: Model, description: dict[str, Any], data: Any, **options: Any) -> None:
        forest = model.forest
        self._thresholds = [
            np.unique(forest.threshold[forest.feature == feature]) for feature in range(model.n_columns)
        ]
        trees = [tree | {"thresholds": self._threshold_ranks(tree)} for tree in description["trees"]]
        if isinstance(getattr(data, "data", None), np.ndarray):
            # One of shap's maskers or summaries, which holds the rows.
            data = copy.copy(data)
            data.data = self._cell_ranks(data.data)
        else:
            data = self._cell_ranks(data)
        super().__init__(description | {"trees": trees}, data, **options)

    def shap_values(self, X: Any, *arguments: Any, **options: Any) -> Any:
        return super().shap_values(self._cell_ranks(X), *arguments, **options)

    def shap_interaction_values(self, X: Any, *arguments: Any, **options: Any) -> Any:
        return super().shap_interaction_values(self._cell_ranks(X), *arguments, **options)

    def _threshold_ranks(self, tree: dict[str, np.ndarray]) -> np.ndarray:
        nodes = zip(tree["features"], tree["thresholds"], strict=True)
        return np.array([self._thresholds[feature].searchsorted(value) for feature, value in nodes], float)

    def _cell_ranks(self, X: Any) -> np.ndarray:
        ranks = np.array(X, np.float64)
        if ranks.shape[-1:] != (len(self._thresholds),):
            raise ValueError(
                f"The model has {len(self._thresholds)} columns, but got the shape {ranks.shape}"
            )
        for feature, thresholds in enumerate(self._thresholds):
            cells = ranks[..., feature]
            cells[...] = np.where(np.isnan(cells), np.nan, thresholds.searchsorted(cells))
        return ranks
