"""Helper threads that join a running kernel, without Python or its lock.

A round is a dozen or more short launches, and waking a thread would cost more than most of them. So helpers
watch a board for a moment after each launch. The caller posts its own call there and offers some seats, and
each helper that gets one repeats that call under its own thread number.
"""

import ctypes
import sys
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from gpugbdt.backends.cpu.intrinsics import (
    INT32,
    INT64,
    atomic_add,
    atomic_read,
    atomic_swap,
    int64,
    intrinsic,
)
from gpugbdt.backends.cpu.views import aligned_zeros
from gpugbdt.compiling import inlined, kernel, subroutine
from gpugbdt.threads import start_on_helpers

LINE = 16
"""Counters that different threads write lie this far apart, so that they share no cache line."""

MAX_THREADS = 1024

CLAIMED = 0
SEATS, FUNCTION, ARGUMENTS, YIELD = range(LINE, LINE + 4)
WANTED, FINISHED, FAILED, RETIRED = range(2 * LINE, 2 * LINE + 4)
FIRST_THREAD = 3 * LINE
"""Places on the board. `CLAIMED` and a line for each thread belong to `is_mine`."""

PATIENCE = 1000
"""A helper goes back to sleep after offering its core to other threads this many times in a row."""


def new_board(n_threads: int) -> np.ndarray:
    return np.zeros(FIRST_THREAD + n_threads * LINE, np.int64)


class Team:
    """The helper threads of a process. One caller at a time leads them, if no other has a claim."""

    def __init__(self) -> None:
        self.claims: set[object] = set()
        self.board, self.n_called = aligned_zeros(len(new_board(MAX_THREADS))), 0
        if sys.platform == "win32":
            give_way = ctypes.windll.kernel32.SwitchToThread
        else:
            give_way = ctypes.CDLL(None).sched_yield
        self.board[YIELD] = ctypes.cast(give_way, ctypes.c_void_p).value or 0
        # A helper that compiled this during a fork would leave the child without its compiler.
        _watch(new_board(0), 0)

    def gather(self, n_helpers: int, n_woken: int) -> None:
        """Offer the next kernel `n_helpers` seats, and see that at least `n_woken` helpers are watching."""
        board = self.board
        board[WANTED] = n_helpers
        n_missing = n_woken - self.n_called + board[RETIRED]
        if n_missing > 0:
            start_on_helpers(lambda: _watch(board, PATIENCE), n_missing, n_woken)
            self.n_called += n_missing


@cache
def team_of(process: int) -> Team:
    return Team()


@kernel
def _watch(board: np.ndarray, patience: int) -> None:
    idle = 0
    # It stays longer for a kernel that is about to start.
    while idle < patience * (2 if idle >= patience and atomic_read(board, WANTED) else 1):
        seat = atomic_add(board, SEATS, -1) if atomic_read(board, SEATS) > 0 else 0
        if seat > 0:
            _take_seat(board, seat)
            atomic_add(board, FINISHED, 1)
            idle = 0
        else:
            _give_way(board[YIELD])
            idle += 1
    atomic_add(board, RETIRED, 1)


@subroutine
def leads(board: np.ndarray, call: tuple[int, int]) -> bool:
    """Run the call here and on helpers, if any are wanted. A kernel that has led has nothing left to do.

    The caller works too, and never waits for a helper that has not started.
    """
    n_seats = board[WANTED]
    if n_seats == 0:
        return False
    board[WANTED] = board[FINISHED] = board[FAILED] = board[CLAIMED] = 0
    for first in range(FIRST_THREAD, FIRST_THREAD + (n_seats + 1) * LINE, LINE):
        board[first] = board[first + 1] = 0
    board[FUNCTION], board[ARGUMENTS] = call
    atomic_swap(board, SEATS, n_seats)
    _take_seat(board, int64(0))
    n_seated = n_seats - max(atomic_swap(board, SEATS, 0), 0)
    while atomic_read(board, FINISHED) < n_seated:
        _give_way(board[YIELD])
    return True


@inlined
def _take_seat(board: np.ndarray, thread: int) -> None:
    if _call(board[FUNCTION], thread, board[ARGUMENTS]) > 0:
        atomic_add(board, FAILED, 1)


_REPEAT = ir.FunctionType(INT32, [INT64, INT64])
"""Takes a thread's number, and the address of the other arguments. Numba's status is above 0 on an error."""


@intrinsic
def this_call(typing: Any) -> Any:
    """The addresses of a function that repeats the running kernel, and of its arguments on the stack."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function = builder.function
        _, *others = context.call_conv.get_arguments(function)
        packed = cgutils.make_anonymous_struct(builder, others)

        repeat = ir.Function(builder.module, _REPEAT, f"{function.name}.repeat")
        repeat.linkage, inner = "internal", ir.IRBuilder(repeat.append_basic_block())
        unpacked = inner.load(inner.inttoptr(repeat.args[1], packed.type.as_pointer()))
        # Numba's functions take pointers to their result and their error first.
        outputs = [cgutils.alloca_once(inner, output.type.pointee) for output in function.args[:2]]
        arguments = [*outputs, repeat.args[0], *cgutils.unpack_tuple(inner, unpacked, len(others))]
        inner.ret(inner.call(function, arguments, attrs=("noinline",)))

        addresses = [
            builder.ptrtoint(each, INT64) for each in (repeat, cgutils.alloca_once_value(builder, packed))
        ]
        return context.make_tuple(builder, signature.return_type, addresses)

    return types.UniTuple(types.int64, 2)(), generate


def _caller(kind: ir.FunctionType) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), arguments[1:])

    return generate


@intrinsic
def _call(typing: Any, function: Any, thread: Any, arguments: Any) -> Any:
    return types.int32(types.int64, types.int64, types.int64), _caller(_REPEAT)


@intrinsic
def _give_way(typing: Any, function: Any) -> Any:
    return types.int32(types.int64), _caller(ir.FunctionType(INT32, []))
