"""All that prediction needs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from gpugbdt.arrays import Array
from gpugbdt.backends.interface import Backend
from gpugbdt.features.derived import Derived
from gpugbdt.features.table import Derivation, DerivedTable
from gpugbdt.lazy import cached_property
from gpugbdt.losses.base import Link, Loss
from gpugbdt.model.intervals import Margins
from gpugbdt.structures.forest import Forest
from gpugbdt.structures.table import Table
from gpugbdt.tables.array_table import ArrayTable
from gpugbdt.tables.offset_column import offsets_in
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
    margins: tuple[Margins, ...] = ()
    """For each target, if the fit held rows out. They belong to exactly these trees."""

    @cached_property
    def reader(self) -> TableReader:
        return TableReader(self.schema, warns_of_unknown=True)

    @cached_property
    def _derivation(self) -> Derivation:
        return Derivation(self.schema.n_features, self.derived)

    @cached_property
    def _pruned(self) -> Self | None:
        """None in place of this model, which a reference to itself would keep alive."""
        pruned = self.without_unused(lambda _: False)
        return None if pruned is self else pruned

    @property
    def pruned(self) -> Self:
        """With only the derived columns that the trees split, which spares a prediction the others."""
        return self._pruned or self

    @cached_property
    def plain_row(self) -> tuple[int] | None:
        """The shape of a row, if the trees take an array of floats as it is: with no codes to find."""
        return (self.schema.n_features,) if self.reader.is_plain and not self.derived else None

    def scores_of_plain_rows(self, rows: np.ndarray, backend: Backend) -> np.ndarray:
        """`raw_scores` on the host, without the table and the blocks that would double a row's time."""
        if self.needs_offset:
            scores = self.starting_scores(ArrayTable(rows), None, backend)
        else:
            scores = self._base_row.repeat(len(rows), 0)
        backend.add_trees(self.forest, self._every_tree, rows, scores)
        return scores

    @cached_property
    def _base_row(self) -> np.ndarray:
        return np.array([self.base_scores], np.float64)

    @cached_property
    def _every_tree(self) -> range:
        return range(self.forest.n_trees)

    @property
    def n_columns(self) -> int:
        """The user's and the derived ones."""
        return self.schema.n_features + len(self.derived)

    def derived_at(self, column: int) -> Derived | None:
        """What a number in `forest.feature` stands for, unless it is one of the user's columns or a leaf."""
        return self.derived[column - self.schema.n_features] if column >= self.schema.n_features else None

    def as_trees_read(self, table: Table, backend: Backend) -> Table:
        """The user's columns and then the derived ones, which is what every method below takes."""
        return self._derivation.applied(table, backend)

    def with_trees(self, forest: Forest, derived: tuple[Derived, ...]) -> Self:
        """With the rounds of a forest that reads derived columns of its own."""
        joined = tuple(dict.fromkeys((*self.derived, *derived)))
        parts = self, replace(self, forest=forest, derived=derived)
        return replace(
            self,
            forest=Forest.join([own.reading(joined).forest for own in parts]),
            derived=joined,
            margins=(),
        )

    def without_unused(self, is_kept: Callable[[Derived], bool]) -> Self:
        """Without the derived columns that no tree splits, apart from those for which `is_kept` holds."""
        splits = np.bincount(self.forest.feature + 1, minlength=self.n_columns + 1)[
            self.schema.n_features + 1 :
        ]
        kept = tuple(own for own, count in zip(self.derived, splits, strict=True) if count or is_kept(own))
        return self if len(kept) == len(self.derived) else self.reading(kept)

    def reading(self, derived: tuple[Derived, ...]) -> Self:
        """The same trees for a table with these derived columns, among which are all that they split."""
        n_own = self.schema.n_features
        positions = {column: position for position, column in enumerate(derived, n_own)}
        numbers = np.array([*range(n_own), *(positions.get(own, -1) for own in self.derived), -1], np.int32)
        return replace(
            self, forest=replace(self.forest, feature=numbers[self.forest.feature]), derived=derived
        )

    def with_scalar_leaves(self) -> Self:
        """For the formats whose leaves hold one number."""
        return replace(self, forest=self.forest.with_scalar_leaves())

    def first_rounds(self, n_rounds: int) -> Self:
        return replace(self, forest=self.forest.first_rounds(n_rounds))

    def starting_scores(self, table: Table, offset: Any, backend: Backend) -> Array:
        """Raw scores of shape (rows, outputs) before any tree. A given offset replaces the table's own."""
        n_rows = table.shape[0]
        if offset is not None:
            offset = backend.asarray(as_offsets(offset, n_rows, self.loss.n_outputs))
        elif self.needs_offset:
            offset = self._offsets_in(table, backend)[:, None]
        if offset is not None:
            offset = self.loss.offsets_by_output(offset)
        return starting_scores(self.base_scores, n_rows, offset, backend)

    def _offsets_in(self, table: Table, backend: Backend) -> Array:
        if self.schema.offset_feature is None:
            raise ValueError(
                "This model was fitted with an offset, so it needs offset= to predict. Pass 0 for none. "
                "For scikit-learn's tools, which pass only X, put the offset in X and fit with offset_column="
            )
        return offsets_in(table.table if type(table) is DerivedTable else table, self.schema, backend.asarray)

    def add_rounds(self, first: int, end: int, table: Table, scores: Array, backend: Backend) -> None:
        """Add the trees of these rounds to raw scores of shape (rows, outputs)."""
        self._add_trees(self.forest.trees_of(first, end), table, scores, backend)

    def _add_trees(self, trees: range, table: Table, scores: Array, backend: Backend) -> None:
        row = 0
        for block in table.blocks():
            backend.add_trees(self.forest, trees, block, scores[row : (row := row + block.shape[0]), :])

    def raw_scores(self, table: Table, offset: Any, backend: Backend, n_rounds: int | None = None) -> Array:
        scores = self.starting_scores(table, offset, backend)
        trees = self.forest.trees_of(0, n_rounds) if n_rounds else self._every_tree
        self._add_trees(trees, table, scores, backend)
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
