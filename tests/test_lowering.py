"""Kernels index, loop and compare as Python does, though their LLVM code is not Numba's own."""

from itertools import product

import numpy as np
import pytest

from gpugbdt.compiling import compiled, inlined, kernel

TABLE = np.arange(60).reshape(3, 4, 5)


@inlined
def _digest(values):
    total = len(values)
    for value in values:
        total = 3 * total + value
    return total


@kernel
def _read(table, index, first, last):
    rows = table[index, first:last]
    spans = table[index, index, first:last], table[1, index][first:], table[np.uint32(2)][-1, :last]
    ends = _digest(rows[0]) + _digest(rows[-1]) if len(rows) else 0
    return table[index, 1, index], rows.size, ends, _digest(spans[0]), _digest(spans[1]), _digest(spans[2])


def test_indexes_and_slices_may_count_from_the_end_and_slices_may_overshoot():
    for arguments in product([-3, -1, 0, 2], range(-7, 8), range(-7, 8)):
        assert _read(TABLE, *arguments) == _read.py_func(TABLE, *arguments)


@kernel
def _write(table, index, value):
    table[index, 1][index] = table[0, index, 0] = value


@pytest.mark.parametrize("dtype", [np.bool_, np.uint8, np.float32])
def test_a_written_value_takes_the_type_of_the_array(dtype):
    written, expected = np.zeros((2, *TABLE.shape), dtype)
    _write(written, -1, 2)
    _write.py_func(expected, -1, 2)
    assert written.tobytes() == expected.tobytes()


@kernel
def _walk(start, stop, step):
    total = last = 0
    for last in range(start, stop, step):
        total = 3 * total + last
    return total, last


def test_a_range_may_fall_or_be_empty():
    for arguments in product(range(-4, 5), range(-4, 5), [-3, -1, 1, 2]):
        assert _walk(*arguments) == _walk.py_func(*arguments)


@kernel
def _extremes(first, second):
    return min(first, second), max(first, second)


@pytest.mark.parametrize("pair", [(1, 2.5), (np.uint8(200), -1), (np.nan, 1.0), (1.0, np.nan), (0.0, -0.0)])
def test_min_and_max_keep_the_first_value_unless_the_second_beats_it(pair):
    assert np.array(_extremes(*pair), float).tobytes() == np.array(_extremes.py_func(*pair), float).tobytes()


@inlined
def _rest(values):
    return values[0], values[1:]


@compiled
def _rest_of_new(size):
    return _rest(np.arange(size))[1]


def test_a_view_from_a_subroutine_keeps_its_array_alive():
    views = [_rest_of_new(size) for size in range(1, 50)]
    assert [view.tolist() for view in views] == [list(range(1, size)) for size in range(1, 50)]
