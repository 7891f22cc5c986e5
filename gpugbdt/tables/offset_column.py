"""An offset that travels as a column of X. The column keeps its place, but training sees only zeros there."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from array_api_compat import array_namespace, device

from gpugbdt.arrays import Array
from gpugbdt.structures.table import SparseBlock, Table, row_spans
from gpugbdt.tables.columns import ColumnTable
from gpugbdt.tables.schema import ColumnType, Schema
from gpugbdt.tables.vectors import as_reals


def with_offset_column(schema: Schema, column: Any) -> Schema:
    """`column` is a name or a position."""
    feature = schema.position_of(column, "offset_column")
    if schema.column(feature) != ColumnType():
        raise ValueError(
            f"offset_column must hold plain numbers, but {schema.name_of(feature)!r} is read as a category, "
            "a time or an identifier"
        )
    return replace(schema, offset_feature=feature)


def offsets_in(table: Table, schema: Schema, asarray: Callable[[Array], Array]) -> Array:
    """float64 (rows): the schema's offset column, on the device to which `asarray` moves arrays."""
    feature = schema.offset_feature
    assert feature is not None
    name = f"The offset in column {schema.name_of(feature)!r}"
    if isinstance(table, ColumnTable):
        table, feature = _with_fewest_columns(table, feature)
    parts = [asarray(_column(block, feature)) for block in table.blocks()] or [asarray(np.empty(0))]
    return as_reals(parts[0] if len(parts) == 1 else array_namespace(parts[0]).concat(parts), name)


def _with_fewest_columns(table: ColumnTable, feature: int) -> tuple[ColumnTable, int]:
    """The part of a frame that must be converted to read a feature, and the feature's place in it."""
    n_rows, joint = table.shape[0], table.joint
    if joint is None or feature in table.readers:
        return ColumnTable({0: table.readers[feature]}, None, (n_rows, 1)), 0
    return ColumnTable({}, joint, (n_rows, len(joint.features))), joint.features.index(feature)


def _column(block: Array | SparseBlock, feature: int) -> Array:
    """A copy, since a view would keep its whole block in memory."""
    if type(block) is np.ndarray:
        return block[:, feature].astype(np.float64)
    if not isinstance(block, SparseBlock):
        xp = array_namespace(block)
        return xp.astype(block[:, feature], xp.float64)
    xp = array_namespace(block.values)
    stored = xp.nonzero(block.features == feature)[0]
    column = xp.zeros(block.shape[0], dtype=xp.float64, device=device(block.values))
    column[xp.searchsorted(block.row_starts, stored, side="right") - 1] = block.values[stored]
    return column


@dataclass(frozen=True)
class WithZeroColumn:
    """A table in which one feature is 0 in every row, so that nothing can be learned from it."""

    table: Table
    feature: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.table.shape

    @property
    def is_sparse(self) -> bool:
        return self.table.is_sparse

    def blocks(self) -> Iterator[Array | SparseBlock]:
        for block in self.table.blocks():
            if isinstance(block, SparseBlock):
                xp = array_namespace(block.values)
                yield replace(block, values=xp.where(block.features == self.feature, 0.0, block.values))
                continue
            for rows in row_spans(block.shape):
                part = array_namespace(block).astype(block[rows, :], block.dtype)
                part[:, self.feature] = 0.0
                yield part
