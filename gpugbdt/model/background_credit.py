"""SHAP values against background rows, in the user's columns."""

import numpy as np

from gpugbdt.arrays import Array
from gpugbdt.backends.interface import Backend
from gpugbdt.model.model import Model
from gpugbdt.structures.table import dense_blocks
from gpugbdt.tables.array_table import ArrayTable


class Background:
    """Explains blocks of rows against one table. Used within `backend.activate()`.

    A column that is derived from one source plays together with it, so its values are exact. One with
    several sources plays alone, and its credit goes evenly to them.
    """

    def __init__(self, model: Model, table: Array, backend: Backend) -> None:
        self.model, self.backend, xp = model.pruned, backend, backend.xp
        self.rows, forest = self._as_trees_read(table), self.model.forest
        scores = xp.zeros((self.rows.shape[0], forest.n_outputs), dtype=xp.float64, device=backend.device)
        self.model.add_rounds(0, forest.n_rounds, ArrayTable(self.rows), scores, backend)
        self.expected = xp.mean(scores, axis=0)
        self.players = np.arange(self.model.n_columns)
        for number, column in enumerate(self.model.derived, model.schema.n_features):
            if len(set(column.sources)) == 1:
                self.players[number] = column.sources[0]
        self.forests = [forest.trees_for(output) for output in range(forest.n_outputs)]

    def shap_values(self, block: Array) -> Array:
        """(rows, features + 1, outputs). It leaves out the base scores."""
        xp, n_own, rows = self.backend.xp, self.model.schema.n_features, self._as_trees_read(block)
        parts = [self.backend.background_shap(own, self.players, rows, self.rows) for own in self.forests]
        credits = xp.stack(parts, axis=-1)
        for number, column in enumerate(self.model.derived, n_own):
            for source in column.sources if self.players[number] == number else ():
                credits[:, source, :] += credits[:, number, :] / len(column.sources)
        expected = xp.broadcast_to(self.expected, (rows.shape[0], 1, len(parts)))
        return xp.concat([credits[:, :n_own, :], expected], axis=1)

    def _as_trees_read(self, block: Array) -> Array:
        blocks = dense_blocks(self.model.as_trees_read(ArrayTable(block), self.backend))
        return self.backend.xp.concat(list(map(self.backend.asarray, blocks)))
