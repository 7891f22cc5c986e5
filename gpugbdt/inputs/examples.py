"""The first step of a fit: from the user's rows to checked examples on the backend."""

from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from gpugbdt.arrays import Array, any_true, to_host
from gpugbdt.backends.interface import Backend
from gpugbdt.boosting.training import transposed
from gpugbdt.inputs.dataset import Input
from gpugbdt.inputs.dataset_cache import DatasetCache, NoCache
from gpugbdt.inputs.footprint import Footprint
from gpugbdt.inputs.tasks import Goal, Task
from gpugbdt.losses.outcomes import Outcomes
from gpugbdt.structures.table import BLOCK_CELLS, RowSubset, Table, TableCopy, take_rows
from gpugbdt.tables.batches import Batches, BatchTable
from gpugbdt.tables.inference import Inference, infer
from gpugbdt.tables.offset_column import WithZeroColumn, offsets_in, with_offset_column
from gpugbdt.tables.reader import TableReader
from gpugbdt.tables.schema import Schema
from gpugbdt.tables.vectors import MAX_WEIGHT, MIN_WEIGHT, as_groups, as_offsets, as_query_ids, holds_numbers
from gpugbdt.workers.numbering import Numbering
from gpugbdt.workers.reducer import Reducer


@dataclass(frozen=True, eq=False)
class Examples:
    """This worker's rows of positive weight, read by a schema, with their outcomes on the backend."""

    backend: Backend
    inference: Inference
    goal: Goal
    outcomes: Outcomes
    numbering: Numbering
    whole_table: Table
    """With every row that the user gave."""
    kept_rows: np.ndarray | None
    """The rows of `whole_table` that are examples, or None for all."""
    whole_numbering: Numbering
    n_stored: int
    """The cells of a sparse table."""
    cache: DatasetCache
    class_weights: tuple[float, ...] | None = None
    """The factors that the weights already include."""
    groups: Array | None = None
    """int64 (rows), numbered alike on every worker: rows with the same one are never parted."""

    @property
    def schema(self) -> Schema:
        return self.inference.schema

    @property
    def units(self) -> Array:
        """int64 (rows), equal for the rows of one group or query, and else each row's number."""
        outcomes, xp = self.outcomes, self.backend.xp
        if self.groups is not None:
            return self.groups
        if outcomes.query_ids is not None:
            return xp.take(outcomes.queries.query_at, xp.argsort(outcomes.queries.rows))
        numbers = outcomes.row_numbers
        return xp.arange(outcomes.n_rows, device=outcomes.device) if numbers is None else numbers

    @property
    def table(self) -> Table:
        """What is learned from."""
        table, offset_feature = self.whole_table, self.schema.offset_feature
        table = table if self.kept_rows is None else RowSubset(table, self.kept_rows)
        return table if offset_feature is None else WithZeroColumn(table, offset_feature)

    @property
    def footprint(self) -> Footprint:
        return Footprint(self.schema, self.table, self.n_stored, self.cache.has_table(self.backend))

    def in_memory(self) -> Self:
        """With a copy of the table if it comes in batches and is small, since folds read it many times."""
        table = self.whole_table
        n_cells = self.n_stored if table.is_sparse else table.shape[0] * table.shape[1]
        is_copied = isinstance(table, BatchTable) and n_cells <= BLOCK_CELLS
        # A batch function may fill the same buffer again.
        return replace(self, whole_table=TableCopy(table, deepcopy)) if is_copied else self

    def kept(self, values: Array) -> Array:
        """Of values for every row that the user gave, those of the examples."""
        return values if self.kept_rows is None else take_rows(values, self.kept_rows)

    def subset(self, rows: np.ndarray) -> Self:
        """These ascending examples, as if the user had given no others."""
        numbering = self.numbering.of_subset(rows)
        outcomes = replace(self.outcomes, row_numbers=None).subset(self.backend.asarray(rows))
        return replace(
            self,
            outcomes=replace(outcomes, row_numbers=_row_numbers(numbering, self.backend)),
            numbering=numbering,
            kept_rows=rows if self.kept_rows is None else self.kept_rows[rows],
            n_stored=self.n_stored * len(rows) // max(1, self.outcomes.n_rows),
            cache=NoCache(),
            groups=None if self.groups is None else take_rows(self.groups, rows),
        )

    def share(self, shares: Array) -> Self:
        """The examples that a mask has, or each with that share of its weight."""
        part, xp = self, self.backend.xp
        if shares.dtype != xp.bool:
            part, shares = (
                replace(self, outcomes=replace(self.outcomes, weights=self.outcomes.weights * shares)),
                shares > 0,
            )
        return part.subset(np.flatnonzero(to_host(shares)))

    def weighted(self, class_weights: tuple[float, ...] | None) -> Self:
        """With each row's weight multiplied by the factor of its class."""
        if class_weights is None:
            return self
        outcomes, xp, reducer = self.outcomes, self.backend.xp, self.outcomes.reducer
        weights = xp.take(outcomes.asarray(class_weights), xp.astype(outcomes.targets[0, :], xp.int64))
        weights = weights if outcomes.weights is None else outcomes.weights * weights
        if any_true((weights > MAX_WEIGHT) | ((weights < MIN_WEIGHT) & (weights > 0))):
            raise ValueError(
                f"The weight with class_weight must be 0 or between {MIN_WEIGHT:g} and {MAX_WEIGHT:g}"
            )
        if not any(reducer.gather(any_true(weights > 0))):
            raise ValueError(
                "The weight with class_weight is zero for every row, so there is nothing to learn from"
            )
        weighted = replace(self, outcomes=replace(outcomes, weights=weights), class_weights=class_weights)
        if any(reducer.gather(any_true(weights == 0))):
            return replace(weighted.subset(np.flatnonzero(to_host(weights > 0))), cache=self.cache)
        return weighted


def read(
    given: Input,
    task: Task,
    backend: Backend,
    reducer: Reducer,
    schema: Schema | None = None,
    goal: Goal | None = None,
) -> Examples:
    """Read opened rows by the given schema and goal, or else settle those from the rows.

    Vectors are checked before rows of weight 0 leave, so that an error can name the user's row.
    """
    (source, y, weights, offsets, query_ids, groups), cache = given
    n_rows, n_stored, listed = source.shape[0], source.header.n_stored, task.categorical_features
    query_ids = None if query_ids is None else as_query_ids(query_ids, n_rows)
    inference = (
        Inference(schema)
        if schema
        else cache.value(("schema", repr(listed)), partial(infer, source, listed, weights, reducer))
    )
    if goal is None:
        inference = replace(inference, schema=_with_offset(inference.schema, task, offsets, bool(schema)))
    schema = inference.schema
    table = cache.value(
        ("table", schema),
        partial(TableReader(schema, warns_of_unknown=goal is not None).read, source, inference.own_codes),
    )

    places, sizes = (source.places, source.sizes) if isinstance(source, Batches) else ([0], [n_rows])
    numbering = whole_numbering = Numbering.agree(places, sizes, reducer)
    kept_rows = None
    if weights is not None and any(reducer.gather(any_true(weights == 0))):
        kept_rows = np.flatnonzero(to_host(weights > 0))
        numbering = numbering.of_subset(kept_rows)

    def kept(values: Array) -> Array:
        return values if kept_rows is None else take_rows(values, kept_rows)

    # The least that any fit needs, before the targets go to the device.
    own = Footprint(
        schema,
        table if kept_rows is None else RowSubset(table, kept_rows),
        n_stored,
        cache.has_table(backend),
    )
    backend.require_memory(own.least_bytes(backend.reads_rows), own.describe())
    y = task.checked(backend.asarray(y) if holds_numbers(y) else y)
    is_trained_on, goal = goal is None, goal or task.goal(kept(y), reducer)
    targets = transposed(kept(task.targets(y, goal, weights, backend)), backend)
    if weights is not None:
        weights = transposed(kept(weights)[:, None], backend)[0, :]
    if offsets is None and schema.offset_feature is not None:
        offsets = offsets_in(table, schema, backend.asarray)
    if offsets is not None:
        offsets = as_offsets(offsets, n_rows, goal.loss.n_outputs)
        goal.loss.check_offsets(offsets)
        offsets = transposed(kept(goal.loss.offsets_by_output(offsets)), backend)
    if query_ids is not None:
        query_ids = backend.asarray(kept(query_ids))
    numbers = _row_numbers(numbering, backend)
    outcomes = Outcomes(targets, weights, offsets, query_ids, backend.loss_primitives(), reducer, numbers)
    task.check_queries(outcomes)
    require_measurements(outcomes, is_trained_on)
    if groups is not None:
        groups = backend.asarray(_group_numbers(kept(as_groups(groups, n_rows)), numbering, query_ids))
    return Examples(
        backend,
        inference,
        goal,
        outcomes,
        numbering,
        table,
        kept_rows,
        whole_numbering,
        n_stored,
        cache,
        None,
        groups,
    )


def _with_offset(schema: Schema, task: Task, offsets: Array | None, is_earlier: bool) -> Schema:
    """The schema of the training rows, with the column that `offset_column` gives."""
    column = task.given.get("offset_column")
    if column is not None and offsets is not None:
        raise ValueError(f"The offset is given twice: in the column {column!r} of X, and as offset=")
    own = replace(schema, offset_feature=None) if column is None else with_offset_column(schema, column)
    if is_earlier and own != schema:
        raise ValueError("warm_start cannot change offset_column: the model keeps the columns it has")
    return own


def require_measurements(outcomes: Outcomes, is_trained_on: bool) -> None:
    """Training needs every target. Rows that are only watched need any."""
    if outcomes.measured is not None:
        is_empty = to_host(outcomes.measured_shares) == 0
        if is_empty.any() if is_trained_on else is_empty.all():
            raise ValueError(f"Column {is_empty.argmax()} of y is NaN in every row of positive weight")


def _row_numbers(numbering: Numbering, backend: Backend) -> Array | None:
    return backend.asarray(numbering.numbers()) if numbering.reducer.is_distributed else None


def _group_numbers(groups: np.ndarray, numbering: Numbering, query_ids: Array | None) -> np.ndarray:
    try:
        numbers = np.unique(numbering.everywhere(groups), return_inverse=True)[1][numbering.numbers()]
    except TypeError as error:
        raise ValueError(f"groups mixes values that cannot be ordered: {error}") from error
    if query_ids is not None:
        distinct, queries = np.unique(to_host(query_ids), return_inverse=True)
        if len(np.unique(queries * len(numbers) + numbers)) > len(distinct):
            raise ValueError("groups cuts a query in two: the rows of a query must be in one group")
    return numbers.astype(np.int64)
