"""The warning that most of a category's cells, in a table to predict, are levels that the model never saw."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from gpugbdt.arrays import to_host
from gpugbdt.structures.table import take_rows
from gpugbdt.tables.cells import describe_value, is_mark_of_missing, is_missing
from gpugbdt.tables.coding import Coder
from gpugbdt.tables.columns import Column, Factorized, Numbers
from gpugbdt.tables.sparse import is_sparse
from gpugbdt.tables.text import Note

MIN_UNKNOWN_ROWS = 5
"""Fewer are no sign of a mistake, since any table may bring a new level."""

PROBED_ROWS = 1024
_SCATTER = np.sort(np.arange(PROBED_ROWS) ** 2 * 0.6180339887498949 % 1)


def probed(values: Any) -> Any:
    """Up to `PROBED_ROWS` rows of an array or a CSR matrix. They are scattered, since rows often cycle."""
    if values.shape[0] <= PROBED_ROWS:
        return values
    rows = (_SCATTER * values.shape[0]).astype(np.int64)
    return values[rows] if is_sparse(values) else take_rows(values, rows)


def note_on_column(name: str, column: Column, coder: Coder) -> list[Note]:
    if isinstance(column, Factorized):
        places = to_host(probed(column.places))
        counts = Counter(places[places >= 0].tolist())
        return _note(name, [(column.distinct[place], count) for place, count in counts.items()], coder)
    values = Numbers(to_host(probed(column.values)), unit=column.unit).plain()
    values = values if column.is_missing is None else values[~to_host(probed(column.is_missing))]
    is_unknown = np.isnan(coder.encode(values))
    if np.count_nonzero(is_unknown) < MIN_UNKNOWN_ROWS:
        return []
    is_present = values == values
    unknown = values[is_unknown & is_present]
    return _note_of_counts(name, len(unknown), int(is_present.sum()), unknown[:1].tolist(), coder)


def note_on_cells(name: str, cells: Iterable[Any], coder: Coder) -> list[Note]:
    return _note(name, Counter(cell for cell in cells if not is_missing(cell)).items(), coder)


def _note(name: str, counts: Iterable[tuple[Any, int]], coder: Coder) -> list[Note]:
    n_known, n_unknown, unknown = 0, 0, []
    for cell, count in counts:
        if coder.code_of(cell) >= 0:
            n_known += count
        elif not (is_mark_of_missing(cell) if isinstance(cell, str) else is_missing(cell)):
            n_unknown += count
            unknown.append(cell)
    return _note_of_counts(name, n_unknown, n_known + n_unknown, unknown, coder)


def _note_of_counts(
    name: str, n_unknown: int, n_present: int, unknown: list[Any], coder: Coder
) -> list[Note]:
    if n_unknown < MIN_UNKNOWN_ROWS or 2 * n_unknown <= n_present:
        return []
    new, known = (
        describe_value(value, coder.kind) if isinstance(value, int | float) else str(value)
        for value in (unknown[0], coder.levels[0])
    )
    finding = (
        f"mostly holds levels that the model was not fitted on, such as {new!r:.60}, which count as missing. "
        f"Spell them like its own, such as {known!r:.60}, or fit on rows that have them."
    )
    return [(name, finding)]
