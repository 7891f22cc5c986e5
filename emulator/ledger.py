"""An emulator whose arrays know that they are on the device, so that it can count what array code does there.

It counts array calls, waits for the device, uploads and memory. As on a card, a recorded round may neither
wait nor upload. Sorts and searches whose result has an unknown size count as waits, as they are in CuPy.
"""

import weakref
from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from unittest import mock

import numpy as np

from emulator.compiler import KernelError
from emulator.runtime import EmulatedRuntime
from gpugbdt import arrays
from gpugbdt.backends import selection
from gpugbdt.structures import table
from gpugbdt.tables import sources, vectors

ALLOCATION_BYTES = 512
CREATING = ("empty", "zeros", "ones", "full", "arange")
WAITING = ("sort", "argsort", "nonzero", "flatnonzero", "unique", "unique_values")


@dataclass
class Segment:
    """What CuPy's pool has taken from the driver. It can be shared out, and goes back only when unused."""

    size: int
    used: int = 0


class DeviceArray(np.ndarray):
    ledger = None

    def __array_ufunc__(self, ufunc, method, *inputs, **keywords):
        return self.ledger.call(getattr(ufunc, method), *inputs, **keywords)

    def __array_function__(self, function, types, arguments, keywords):
        if function.__name__ in WAITING:
            self.ledger.note("waits")
        return self.ledger.call(function, *arguments, **keywords)

    def __getitem__(self, key):
        return self.ledger.call(np.ndarray.__getitem__, self, key)

    def __setitem__(self, key, values):
        self.ledger.call(np.ndarray.__setitem__, self, key, values)


def _counted(name, is_wait):
    def method(self, *arguments, **keywords):
        if not is_wait:
            return self.ledger.call(getattr(np.ndarray, name), self, *arguments, **keywords)
        self.ledger.note("waits")
        return getattr(np.asarray(self), name)(*arguments)

    return method


for _name in ("astype", "copy", "reshape", "take"):
    setattr(DeviceArray, _name, _counted(_name, is_wait=False))
for _name in ("__bool__", "__int__", "__float__", "__index__", "item", "tolist"):
    setattr(DeviceArray, _name, _counted(_name, is_wait=True))


def _plain(value):
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    return np.asarray(value) if isinstance(value, DeviceArray) else value


class LedgerRuntime(EmulatedRuntime):
    """`counts` has what the host does, and under "recorded ..." what a graph does for it."""

    def __init__(self, **settings):
        super().__init__(**settings)
        self.counts, self.peak_bytes = Counter(), 0
        self._segments, self._owners, self._is_replaying = [], set(), False

    def note(self, event):
        if self._is_replaying and event in ("waits", "uploads"):
            raise KernelError(f"a graph cannot capture {event}")
        self.counts[f"recorded {event}" if self._is_replaying else event] += 1

    def call(self, function, /, *arguments, **keywords):
        """Run it on plain arrays. Unless it gives a view, it is one call on the device."""
        result = function(*_plain(arguments), **{name: _plain(value) for name, value in keywords.items()})
        is_view = isinstance(result, np.ndarray) and id(_owner(result)) in self._owners
        if (
            result is None
            or "out" in keywords
            or (isinstance(result, np.ndarray | np.generic) and not is_view)
        ):
            self.note("array calls")
        return self._on_device(result)

    def _on_device(self, result):
        if type(result) in (list, tuple):
            return type(result)(map(self._on_device, result))
        if not isinstance(result, np.ndarray | np.generic):
            return result
        result = np.asarray(result)
        if id(owner := _owner(result)) not in self._owners:
            self._allocate(owner)
        return result.view(DeviceArray)

    def _allocate(self, owner):
        size = -(-owner.nbytes // ALLOCATION_BYTES) * ALLOCATION_BYTES
        fitting = [segment for segment in self._segments if segment.size - segment.used >= size]
        if not fitting:
            self._segments += (fitting := [Segment(size)])
            self.peak_bytes = max(self.peak_bytes, self.held_bytes)
        segment = min(fitting, key=lambda segment: segment.size - segment.used)
        segment.used += size
        self._owners.add(id(owner))
        weakref.finalize(owner, self._free, id(owner), segment, size)

    def _free(self, owner, segment, size):
        self._owners.remove(owner)
        segment.used -= size

    @property
    def held_bytes(self):
        return sum(segment.size for segment in self._segments)

    def launch(self, kernel, grid, threads, arguments, shared_bytes=0):
        self.note("launches")
        super().launch(kernel, grid, threads, _plain(arguments), shared_bytes)

    def upload(self, array, dtype=None, device=None, copy=None):
        if isinstance(array, DeviceArray):
            return self.call(np.asarray, array, dtype, copy=copy)
        self.note("uploads")
        return self._on_device(np.array(array, dtype))

    def record(self, work):
        play = super().record(work)

        def replay():
            self.note("graphs")
            self._is_replaying = True
            try:
                play()
            finally:
                self._is_replaying = False

        return replay

    @contextmanager
    def activate(self):
        try:
            yield
        finally:
            self._segments = [segment for segment in self._segments if segment.used]

    def _download(self, array):
        self.note("waits")
        return np.array(array)

    @contextmanager
    def installed(self):
        """Makes it the GPU. `xp` is the namespace of every NumPy array, so it is patched in place."""
        patches = [(self.xp, name, partial(self.call, getattr(self.xp, name))) for name in CREATING]
        open_array, as_array = sources._open_array, vectors.as_array
        patches += [
            # These two would take a user's DeviceArray for one on the host.
            (sources, "_open_array", lambda X: replace(open_array(X), matrix=X)),
            (vectors, "as_array", lambda values: values if _is_on_device(values) else as_array(values)),
            (self.xp, "asarray", self.upload),
            (selection, "open_gpu", lambda number: self),
            (DeviceArray, "ledger", self),
            (DeviceArray, "get", lambda array: self._download(array)),
            (arrays, "is_numpy_array", lambda array: not isinstance(array, DeviceArray)),
            *((module, "is_cupy_array", _is_on_device) for module in (arrays, table)),
        ]
        with ExitStack() as stack:
            for patch in patches:
                stack.enter_context(mock.patch.object(*patch, create=True))
            yield self


def _owner(array):
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def _is_on_device(array):
    return isinstance(array, DeviceArray)
