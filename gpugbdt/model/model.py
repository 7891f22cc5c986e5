"""All that prediction needs."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from gpugbdt.arrays import Array
from gpugbdt.backends.interface import Backend
from gpugbdt.features.table import Derived, with_derived
from gpugbdt.lazy import cached_property
from gpugbdt.losses.base import Link, Loss
from gpugbdt.structures.forest import Forest
from gpugbdt.structures.table import Table, numbered_blocks
from gpugbdt.tables.reader import TableReader
from gpugbdt.tables.schema import Schema
from gpugbdt.tables.vectors import as_offsets


@dataclass(frozen=True, eq=False)
class Model:
    schema: Schema
    loss: Loss
    base_scores: np.ndarray
    """The raw score of each output before any tree."""
    forest: Forest
    classes: np.ndarray | None = None
    needs_offset: bool = False
    derived: tuple[Derived, ...] = ()
    """The forest numbers these columns after the user's."""

    @cached_property
    def reader(self) -> TableReader:
        return TableReader(self.schema, warns_of_unknown=True)

    def as_trees_read(self, table: Table, backend: Backend) -> Table:
        """The user's columns and then the derived ones, which is what every method below takes."""
        return with_derived(table, self.derived, backend)

    def with_trees(self, forest: Forest, derived: tuple[Derived, ...]) -> Self:
        """With the rounds of a forest that reads derived columns of its own."""
        joined = tuple(dict.fromkeys((*self.derived, *derived)))
        n_own = self.schema.n_features
        numbers = np.array(
            [*range(n_own), *(n_own + joined.index(column) for column in derived), -1], np.int32
        )
        added = replace(forest, feature=numbers[forest.feature])
        return replace(self, forest=Forest.join([self.forest, added]), derived=joined)

    def first_rounds(self, n_rounds: int) -> Self:
        return replace(self, forest=self.forest.first_rounds(n_rounds))

    def starting_scores(self, n_rows: int, offset: Any, backend: Backend) -> Array:
        """Raw scores of shape (rows, outputs) before any tree, with the offset as the user gives it."""
        if offset is not None:
            offset = backend.asarray(as_offsets(offset, n_rows, self.loss.n_outputs))
        elif self.needs_offset:
            raise ValueError(
                "This model was fitted with an offset, so it needs offset= to predict. Pass 0 for none"
            )
        return starting_scores(self.base_scores, n_rows, offset, backend)

    def add_rounds(self, first: int, end: int, table: Table, scores: Array, backend: Backend) -> None:
        """Add the trees of these rounds to raw scores of shape (rows, outputs)."""
        trees = self.forest.trees_of(first, end)
        for rows, block in numbered_blocks(table):
            backend.add_trees(self.forest, trees, block, scores[rows, :])

    def raw_scores(self, table: Table, offset: Any, backend: Backend, n_rounds: int | None = None) -> Array:
        scores = self.starting_scores(table.shape[0], offset, backend)
        self.add_rounds(0, n_rounds or self.forest.n_rounds, table, scores, backend)
        return scores

    def linked(self, scores: Array, backend: Backend) -> Array:
        """The predictions for raw scores of shape (rows, outputs)."""
        if self.loss.link is Link.IDENTITY:
            return scores
        return self.loss.prediction(scores.T, backend.loss_primitives()).T


def starting_scores(base_scores: np.ndarray, n_rows: int, offsets: Array | None, backend: Backend) -> Array:
    """(rows, outputs). Offsets go in before any tree, so training and prediction round alike."""
    xp = backend.xp
    scores = xp.empty((n_rows, len(base_scores)), dtype=xp.float64, device=backend.device)
    scores[...] = backend.asarray(base_scores)
    if offsets is not None:
        scores += offsets
    return scores
