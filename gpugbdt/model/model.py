"""All that prediction needs."""

from dataclasses import dataclass

import numpy as np

from gpugbdt.arrays import Array
from gpugbdt.backends.interface import Backend
from gpugbdt.data.schema import Schema
from gpugbdt.data.table import Table
from gpugbdt.losses.base import Loss
from gpugbdt.model.forest import Forest


@dataclass(frozen=True, eq=False)
class Model:
    schema: Schema
    loss: Loss
    base_scores: np.ndarray
    """The raw score of each output before any tree."""
    forest: Forest
    classes: np.ndarray | None = None
    needs_offset: bool = False

    def add_rounds(self, first: int, end: int, table: Table, scores: Array, backend: Backend) -> None:
        """Add the trees of these rounds to raw scores of shape (rows, outputs)."""
        forest, row = self.forest, 0
        trees = range(first * forest.n_outputs, end * forest.n_outputs)
        for block in table.blocks():
            backend.add_trees(forest, trees, block, scores[row : row + block.shape[0], :])
            row += block.shape[0]


def starting_scores(base_scores: np.ndarray, n_rows: int, offsets: Array | None, backend: Backend) -> Array:
    """(rows, outputs). Offsets go in before any tree, so training and prediction round alike."""
    xp = backend.xp
    scores = xp.empty((n_rows, len(base_scores)), dtype=xp.float64, device=backend.device)
    scores[...] = backend.asarray(base_scores)
    if offsets is not None:
        scores += offsets
    return scores
