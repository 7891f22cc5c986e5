"""An emulator that counts each launch's memory traffic, and refuses a race in shared memory."""

import ctypes
import weakref
from collections import Counter
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from emulator.compiler import HEADERS, KernelError, build
from emulator.runtime import EmulatedRuntime

SECTOR_BYTES = 32


class SharedCounts(NamedTuple):
    requests: int
    wavefronts: int
    conflicts: int
    """The wavefronts beyond those that requests of their width must take."""


class Traffic(NamedTuple):
    """Of one launch. An array is named by the struct member that points to it, or by its argument's place."""

    kernel: str
    requested: Counter
    """By array, the bytes of the sectors of every request: the traffic if there were no cache."""
    distinct: Counter
    """By array, those of the sectors read plus those written: the traffic behind a perfect, cold cache."""
    plain: SharedCounts
    atomic: SharedCounts


@cache
def _library():
    source = (HEADERS / "tracer.cpp").read_text(encoding="utf-8")
    path = build("tracer", source, ("-O2", "-fno-semantic-interposition"), lambda text, _: text)
    return ctypes.PyDLL(path.with_suffix(".so"), ctypes.RTLD_GLOBAL)


class TracingRuntime(EmulatedRuntime):
    """Logs each launch in `traffic`. Every array is taken to start a sector, as CuPy's do."""

    # -Og keeps a vector's load whole, and copies no instruction into the branches before it.
    flags = ("-Og", "-g1", "-fsanitize=thread", "--param=tsan-instrument-func-entry-exit=0", "-nodefaultlibs")

    def __init__(self, **settings):
        super().__init__(**settings)
        self.traffic = []
        self._tracer, self._pointed_to = _library(), weakref.WeakValueDictionary()

    def address(self, array):
        address = super().address(array)
        self._pointed_to[address, id(array)] = array
        return address

    def _regions(self, arguments):
        """(start, end, name), ascending. Of arrays that start together, the longest stands for all."""
        named = []
        for place, argument in enumerate(arguments):
            if isinstance(argument, np.ndarray):
                named.append((argument, place))
            elif argument.dtype.names:
                members = {argument[name].item(): name for name in reversed(argument.dtype.names)}
                named += [
                    (array, members[at]) for (at, _), array in self._pointed_to.items() if at in members
                ]
        spans = sorted(((*byte_bounds(array), name) for array, name in named), key=lambda span: span[:2])
        return list({span[0]: span for span in spans}.values())

    def _run(self, kernel, grid, threads, arguments, shared_bytes):
        spans = self._regions(arguments)
        regions = np.array([(start, end - start, 0, 0) for start, end, _ in spans], np.uint64)
        findings = np.zeros(8, np.uint64)
        self._tracer.trace_launch(regions.ctypes, len(regions), findings.ctypes)
        try:
            super()._run(kernel, grid, threads, arguments, shared_bytes)
        finally:
            # A race explains a fault that follows it. A site is where the tracer's call returns to.
            if findings[6]:
                first, second = (kernel.line_at(site - 1) for site in findings[6:].tolist())
                raise KernelError(f"{kernel.name}: a race in shared memory between `{first}` and `{second}`")
        counts = findings[:6].tolist()
        requested, distinct = Counter(), Counter()
        for (*_, name), region in zip(spans, regions.tolist(), strict=True):
            requested[name] += SECTOR_BYTES * region[2]
            distinct[name] += SECTOR_BYTES * region[3]
        shared = SharedCounts(*counts[:3]), SharedCounts(*counts[3:])
        self.traffic.append(Traffic(kernel.name, +requested, +distinct, *shared))
