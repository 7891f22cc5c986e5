"""Summing a node's rows by feature and bin.

A cell of a histogram is int64: hessian and gradient, then perhaps count and padding. A thread's sums of
narrow values have the same channels as int32, so that one 64-bit addition serves the first two.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpugbdt.backends.cpu.cell_layout import BAND_GROUPS, GROUP_CELLS, LANES, UNROLLED
from gpugbdt.backends.cpu.draw_rows import as_drawn
from gpugbdt.backends.cpu.intrinsics import add_lanes, int64, local_array, prefetch, read_address
from gpugbdt.backends.cpu.quantize_gradients import entry_row, narrow_values, wide_values
from gpugbdt.backends.cpu.row_bands import RowBands
from gpugbdt.backends.cpu.vectors import as_vector, load, store
from gpugbdt.backends.cpu.views import Record, Sample
from gpugbdt.compiling import compile_to_address, inlined, subroutine
from gpugbdt.structures.bins import SPARSE, UINT8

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


BY_BYTE, BY_CELL, BY_UINT8_FEATURE, BY_UINT16_FEATURE = WAYS = range(4)
"""A row is summed by each of its bytes, by its listed cells, or by the features that its tree has drawn."""


@inlined
def way_to_sum(storage: int, n_features: int, n_drawn: int) -> int:
    if storage != UINT8:
        return BY_CELL if storage == SPARSE else BY_UINT16_FEATURE
    return BY_BYTE if 2 * n_drawn > n_features else BY_UINT8_FEATURE


_summers: dict[tuple[int, bool, int], int] = {}


def find_summers(
    rows: RowBands, drawn: np.ndarray, draws_features: bool, always_wide: bool, channels: int
) -> np.ndarray:
    """`Context.summers`. Each case has code of its own, and only those that the fit may meet are compiled."""
    addresses = np.zeros((2, len(WAYS)), np.int64)
    integers, reals = np.empty(0, np.int64), np.empty(0)
    example = RowRun(integers, Rounding(True, reals, reals, 0.0, 0.0, (0.0, 0.0)), rows, drawn, integers)
    for storage in set(rows.bands["storage"].tolist()):
        for way in {way_to_sum(storage, 1, 1), way_to_sum(storage, 1, 1 - draws_features)}:
            for is_wide in {True, always_wide}:
                case = way, is_wide, channels
                if case not in _summers:
                    _summers[case] = compile_to_address(_summer(*case), case, rows.bands[0], example)
                addresses[int(is_wide), way] = _summers[case]
    return addresses


def _summer(way: int, is_wide: bool, channels: int) -> Callable[[Record, RowRun], None]:
    """Numba drops the branches that these constants settle."""

    def sum_band(band: Record, run: RowRun) -> None:
        """Add at most `MAX_RUN` entries to one thread's sums."""
        entries, rounding, rows, drawn, sums = run
        # Held in registers, since any addition might change the record for all that LLVM knows.
        start, row_bytes, n_features = band.start, band.row_bytes, band.n_features
        if way != BY_CELL:
            for index in range(min(PREFETCH_ROWS, len(entries))):
                prefetch(rows.dense, start + _row_at(entries, index) * row_bytes)
        for index in range(len(entries)):
            row, ahead = _row_at(entries, index), _row_at(entries, index + PREFETCH_ROWS)
            if is_wide:
                gradient, hessian = _wide_addends(rounding, row, ahead)
                addends: Any = (hessian, gradient) if channels == 2 else (hessian, gradient, 1, 0)
            else:
                gradient, hessian = narrow_values(entries[index])
                both = (gradient << 32) + hessian
                addends = (both,) if channels == 2 else (both, 1)
            if way == BY_CELL:
                prefetch(rows.row_starts, start + ahead)
                nearer = _row_at(entries, index + PREFETCH_ROWS // 2)
                prefetch(rows.sparse_cells, rows.row_starts[np.uint64(start + nearer)])
                _add_cells(sums, rows, start + row, addends)
                continue
            prefetch(rows.dense, start + ahead * row_bytes)
            address = int64(rows.dense.ctypes.data) + start + row * row_bytes
            if way == BY_BYTE:
                _add_bytes(sums, address, n_features, addends)
            else:
                _add_features(sums, address, drawn, way == BY_UINT16_FEATURE, addends)

    return sum_band


@inlined
def _row_at(entries: np.ndarray, index: int) -> int:
    return int64(entry_row(entries[np.uint64(min(index, len(entries) - 1))]))


@inlined
def _wide_addends(rounding: Rounding, row: int, ahead: int) -> tuple[int, int]:
    prefetch(rounding.gradients, ahead)
    prefetch(rounding.hessians, ahead)
    reals = rounding.gradients[np.uint64(row)], rounding.hessians[np.uint64(row)]
    if rounding.chance_rates[1]:
        reals = as_drawn(reals[0], reals[1], rounding.chance_rates)
    return wide_values(reals[0], reals[1], rounding.per_gradient, rounding.per_hessian)


@inlined
def _add_bytes(sums: np.ndarray, address: int, n_features: int, addends: tuple[int, ...]) -> None:
    # Rows are padded with zeros, so the last few additions may go to lanes without a feature.
    for first in range(0, BAND_GROUPS * LANES, UNROLLED):
        if first >= n_features:
            break
        for feature in range(first, first + UNROLLED):
            row_bin = read_address(address + feature, np.uint8)
            cell = feature // LANES * GROUP_CELLS + row_bin * LANES + feature % LANES
            add_lanes(sums, cell * len(addends), addends)


@inlined
def _add_cells(sums: np.ndarray, rows: RowBands, row: int, addends: tuple[int, ...]) -> None:
    for stored in range(rows.row_starts[np.uint64(row)], rows.row_starts[np.uint64(row + 1)]):
        add_lanes(sums, rows.sparse_cells[np.uint64(stored)] * len(addends), addends)


@inlined
def _add_features(
    sums: np.ndarray, address: int, drawn: np.ndarray, has_two_bytes: bool, addends: tuple[int, ...]
) -> None:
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


@inlined
def clear_group(size: int, sums: np.ndarray) -> None:
    for index in range(size):
        sums[index] = 0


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
