"""The schema of an earlier model, widened by what the rows of a warm start add to it."""

from collections.abc import Container
from dataclasses import replace
from typing import Any

import numpy as np

from gpugbdt.arrays import Array
from gpugbdt.tables.batches import Batches
from gpugbdt.tables.cells import KINDS, NUMBER, Level, is_mark_of_missing, parse
from gpugbdt.tables.coding import Coder
from gpugbdt.tables.evidence import Evidence, gather_evidence, row_masses
from gpugbdt.tables.schema import ColumnType, Schema
from gpugbdt.tables.sources import Source
from gpugbdt.tables.spelling import as_texts, as_times, of_one_type, texts_of, tidied
from gpugbdt.tables.tally import Tally, level_order
from gpugbdt.tables.text import holding_warnings, warn_of_columns
from gpugbdt.workers.reducer import Reducer


def widen(
    schema: Schema,
    split_features: Container[int],
    source: Source | Batches,
    categorical_features: Any,
    weights: Array | None,
    reducer: Reducer,
) -> Schema:
    """Categories keep their levels and gain the new ones. A column that was empty gets its type.

    `split_features` are those that the model's trees split, which cannot have been empty.
    """
    header, listed = source.header, schema.listed(categorical_features)
    columns = list(map(schema.column, range(schema.n_features)))
    settled = {
        feature
        for feature, column in enumerate(columns)
        if column.levels is not None and (feature in split_features or not _was_empty(column.levels))
    }
    may_be_text = not (header.is_plain or header.is_sparse)
    examined = [
        feature
        for feature, column in enumerate(columns)
        if column.levels is not None or (may_be_text and feature not in split_features)
    ]
    masses, lightest = row_masses(weights if examined else None, reducer)
    evidence = gather_evidence(schema, source, examined, listed | settled, masses, reducer)
    with holding_warnings() as notes:
        for feature in examined:
            column, found = columns[feature], evidence.get(feature) or Evidence(typed_kinds={NUMBER})
            with schema.about(feature):
                if feature in settled:
                    columns[feature] = _with_new_levels(column, found, lightest)
                elif column.levels is not None or _is_foreign(column, found):
                    columns[feature] = found.conclude(schema.name_of(feature), feature in listed, lightest)
    warn_of_columns(notes)
    wider = Schema.of(schema.names, columns)
    return replace(wider, refuses_sparse=schema.refuses_sparse, offset_feature=schema.offset_feature)


def _was_empty(levels: tuple[Level, ...]) -> bool:
    """Whether a category has only marks of a gap, like "NA". A blank level is version 1's, which keeps it."""
    return all(isinstance(level, str) and level.strip() and is_mark_of_missing(level) for level in levels)


def _is_foreign(column: ColumnType, found: Evidence) -> bool:
    """Whether a numeric column cannot hold these values. pandas types an empty column as numbers."""
    if found.value_kinds - {column.kind}:
        return True
    try:
        for counted in found.tallies:
            for text in texts_of(counted):
                parse(text, column.kind)
    except ValueError:
        return True
    return False


def _with_new_levels(column: ColumnType, found: Evidence, lightest_row: int) -> ColumnType:
    """New levels are the values that prediction would not know, typed like the known levels."""
    known = column.levels or ()
    if not found.tallies:
        return column
    coder, counted = Coder(known, column.kind), Tally.join(found.tallies)
    for kind in found.value_kinds - ({column.kind} if None in found.kinds else set()):
        if len(counted.values):
            coder.check(kind, KINDS[kind])
    codes = (
        coder.code_of(value) if isinstance(value, str) else coder.codes.get(value, np.nan)
        for value in counted.values.tolist()
    )
    new = tidied(counted.where(np.isnan(np.fromiter(codes, np.float64))))
    if column.kind != NUMBER:
        new = as_times(new, column.kind)
    elif known and isinstance(known[0], str):
        new = as_texts(new)
    elif (typed := of_one_type(new, NUMBER))[0] == NUMBER:
        new = typed[1]
    added = new.kept(lightest_row, len(known), len(counted.values)).levels()
    return column._replace(levels=tuple(sorted({*known, *added}, key=level_order)))
