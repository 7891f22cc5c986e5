"""Summing a node's rows by feature and bin.

A cell of a histogram is int64: hessian and gradient, then perhaps count and padding. A thread's sums of
narrow values have the same channels as int32, so that one 64-bit addition serves the first two.
"""

from typing import NamedTuple

import numpy as np

from gpugbdt.backends.cpu.cell_layout import BAND_GROUPS, GROUP_CELLS, LANES, UNROLLED
from gpugbdt.backends.cpu.draw_rows import as_drawn
from gpugbdt.backends.cpu.intrinsics import add_lanes, int64, local_array, prefetch, read_address
from gpugbdt.backends.cpu.quantize_gradients import entry_row, narrow_values, wide_values
from gpugbdt.backends.cpu.row_bands import RowBands
from gpugbdt.backends.cpu.vectors import as_vector, load, store
from gpugbdt.backends.cpu.views import Record, Sample
from gpugbdt.compiling import inlined, subroutine
from gpugbdt.structures.bins import SPARSE, UINT8, UINT16

HESSIAN, GRADIENT, COUNT = 0, 1, 2

PREFETCH_ROWS = 48

PAIRS, FOURS = 2 * LANES, 4 * LANES
"""The integers in one bin of a group, without counts and with them."""


class Rounding(NamedTuple):
    """Where a tree's addends come from."""

    is_wide: bool
    gradients: np.ndarray
    hessians: np.ndarray
    per_gradient: float
    per_hessian: float
    chance_rates: tuple[float, float]


@inlined
def rounding_of(tree: Record, scale: Record, sample: Sample, output: int) -> Rounding:
    reciprocals = 1.0 / scale.gradient_unit, 1.0 / scale.hessian_unit
    rates = scale.chance_per_gradient, scale.chance_per_hessian
    return Rounding(tree.wide != 0, sample.gradients[output], sample.hessians[output], *reciprocals, rates)


class RowRun(NamedTuple):
    entries: np.ndarray
    rounding: Rounding
    rows: RowBands
    drawn: np.ndarray
    """The band's features that the tree has drawn."""
    sums: np.ndarray


BY_BYTE, BY_FEATURE, BY_CELL = range(3)
"""A row is summed by each of its bytes, by the features that its tree has drawn, or by its listed cells."""


@inlined
def way_to_sum(band: Record, drawn: np.ndarray) -> int:
    if band.storage == SPARSE:
        return BY_CELL
    return BY_BYTE if band.storage == UINT8 and 2 * len(drawn) > band.n_features else BY_FEATURE


@subroutine
def sum_pairs_by_byte(band: Record, run: RowRun) -> None:
    """The usual case of `sum_band`. Constants settle its branches, and it has the registers to itself."""
    if run.rounding.is_wide:
        _sum_entries(BY_BYTE, True, 2, band, run)
    else:
        _sum_entries(BY_BYTE, False, 2, band, run)


@subroutine
def sum_band(band: Record, channels: int, run: RowRun) -> None:
    """Add at most `MAX_RUN` entries to one thread's sums."""
    _sum_entries(way_to_sum(band, run.drawn), run.rounding.is_wide, channels, band, run)


@inlined
def _sum_entries(way: int, is_wide: bool, channels: int, band: Record, run: RowRun) -> None:
    entries, rounding, rows, drawn, sums = run
    # Held in registers, since any addition might change the record for all that LLVM knows.
    start, row_bytes = band.start, band.row_bytes
    place = way, start, row_bytes, band.n_features, int64(band.storage == UINT16)
    for index in range(min(PREFETCH_ROWS, len(entries)) if way != BY_CELL else 0):
        prefetch(rows.dense, start + _row_at(entries, index) * row_bytes)
    for index in range(len(entries)):
        row, ahead = entry_row(entries[index]), _row_at(entries, index + PREFETCH_ROWS)
        if way == BY_CELL:
            prefetch(rows.row_starts, start + ahead)
            nearer = _row_at(entries, index + PREFETCH_ROWS // 2)
            prefetch(rows.sparse_cells, rows.row_starts[np.uint64(start + nearer)])
        else:
            prefetch(rows.dense, start + ahead * row_bytes)
        if is_wide:
            prefetch(rounding.gradients, ahead)
            prefetch(rounding.hessians, ahead)
            reals = rounding.gradients[row], rounding.hessians[row]
            if rounding.chance_rates[1]:
                reals = as_drawn(reals[0], reals[1], rounding.chance_rates)
            gradient, hessian = wide_values(reals[0], reals[1], rounding.per_gradient, rounding.per_hessian)
        else:
            gradient, hessian = narrow_values(entries[index])
        if not is_wide and channels == 2:
            _add_row(sums, rows, drawn, place, int64(row), ((gradient << 32) + hessian,))
        elif not is_wide or channels == 2:
            pair = (hessian, gradient) if is_wide else ((gradient << 32) + hessian, int64(1))
            _add_row(sums, rows, drawn, place, int64(row), pair)
        else:
            _add_row(sums, rows, drawn, place, int64(row), (hessian, gradient, 1, 0))


@inlined
def _row_at(entries: np.ndarray, index: int) -> int:
    return int64(entry_row(entries[np.uint64(min(index, len(entries) - 1))]))


@inlined
def _add_row(
    sums: np.ndarray,
    rows: RowBands,
    drawn: np.ndarray,
    place: tuple[int, int, int, int, int],
    row: int,
    addends: tuple[int, ...],
) -> None:
    way, start, row_bytes, n_features, has_two_bytes = place
    if way == BY_BYTE:
        # Rows are padded with zeros, so the last few additions may go to lanes without a feature.
        for first in range(0, BAND_GROUPS * LANES, UNROLLED):
            if first >= n_features:
                break
            for feature in range(first, first + UNROLLED):
                row_bin = rows.dense[np.uint64(start + row * row_bytes + feature)]
                cell = feature // LANES * GROUP_CELLS + row_bin * LANES + feature % LANES
                add_lanes(sums, cell * len(addends), addends)
    elif way == BY_CELL:
        for stored in range(
            rows.row_starts[np.uint64(start + row)], rows.row_starts[np.uint64(start + row + 1)]
        ):
            add_lanes(sums, rows.sparse_cells[np.uint64(stored)] * len(addends), addends)
    else:
        address = int64(rows.dense.ctypes.data) + start + row * row_bytes
        for index in range(len(drawn)):
            cell, listed = address + drawn[index].byte, drawn[index]
            stored_bin = read_address(cell, np.uint16) if has_two_bytes else read_address(cell, np.uint8)
            add_lanes(sums, (listed.sums_cell + stored_bin * listed.width) * len(addends), addends)


@subroutine
def flush_group(
    sums: np.ndarray,
    narrow_sums: np.ndarray,
    is_wide: bool,
    channels: int,
    group: Record,
    is_first: bool,
    cells: np.ndarray,
) -> None:
    """Move a group from a thread's sums to its cells, over what they held if it is the first, and zero it."""
    first = group.sums_cell * channels
    for index in range(0, group.size * channels, PAIRS):
        if is_wide:
            chunk = load(sums, first + index, PAIRS)
            store(sums, first + index, as_vector(0, PAIRS, np.int64))
        else:
            chunk = as_vector(load(narrow_sums, first + index, PAIRS), PAIRS, np.int64)
            store(narrow_sums, first + index, as_vector(0, PAIRS, np.int32))
        store(cells, index, chunk if is_first else chunk + load(cells, index, PAIRS))


@subroutine
def fill_zero_bins(
    node: Record, channels: int, group: Record, features: np.ndarray, cells: np.ndarray
) -> None:
    """Add what a sparse group lacks of the node's totals."""
    stored, totals = local_array(FOURS, np.int64), (node.hessian, node.gradient, node.count)
    for part in range(0, LANES * channels, PAIRS):
        total = as_vector(0, PAIRS, np.int64)
        for index in range(part, group.size * channels, LANES * channels):
            total = total + load(cells, index, PAIRS)
        store(stored, part, total)
    for lane in range(LANES):
        # A group of one feature spreads it over all lanes.
        own = lane if group.width > 1 else 0
        zero_cell = cells[(features[own].zero_bin * group.width + own) * channels :]
        for channel in range(min(channels, len(totals))):
            zero_cell[channel] += totals[channel] * (own == lane) - stored[lane * channels + channel]


@subroutine
def subtract(parent: np.ndarray, built: np.ndarray, size: int) -> None:
    for index in range(0, size, PAIRS):
        store(parent, index, load(parent, index, PAIRS) - load(built, index, PAIRS))
