"""All that the code which launches kernels asks of a GPU."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Protocol

import numpy as np

from gpugbdt.arrays import Array, Namespace


class Runtime(Protocol):
    """CuPy implements this for a card, and the tests' emulator does on NumPy arrays."""

    xp: Namespace
    name: str
    multiprocessors: int
    max_shared_bytes: int
    """The most shared memory that one block may ask for."""

    def describe(self) -> str:
        """The card and the versions of its software, for a bug report."""

    def launch(
        self,
        kernel: str,
        grid: tuple[int, ...],
        threads: int,
        arguments: Sequence[Array | np.generic],
        shared_bytes: int = 0,
    ) -> None:
        """Queue `kernel`, named as "file" or "file.function", from `kernels/file.cu`.

        An argument is a C-contiguous array for a pointer, a NumPy scalar of the parameter's
        exact type, or an `np.void` for a struct passed by value.
        """

    def address(self, array: Array) -> int:
        """Where the array's first element lies, for a pointer inside a struct."""

    def upload(self, array: Array) -> Array:
        """The array on this device, copied only if it is elsewhere."""

    def free_bytes(self) -> int:
        """Device memory that can still be allocated, apart from what another library's pool holds free."""

    def can_allocate(self, n_bytes: int) -> bool:
        """Whether the allocator in use, whichever it is, grants this many bytes now."""

    def record(self, work: Callable[[], None]) -> Callable[[], None] | None:
        """Capture the launches of `work` without running them, and return their replay.

        `work` must not wait for the device, and its scalar arguments are frozen. The result is None if the
        capture failed through no fault of `work`: another thread spoiled it, or memory ran out.
        """

    def activate(self) -> AbstractContextManager[object]:
        """Make this device current. Memory that is free on exit goes back to the driver."""
