"""Builds CUDA source with g++, and calls the kernels in the result."""

import ctypes
import hashlib
import os
import re
import subprocess
from functools import cache
from pathlib import Path

from emulator.arguments import Parameter, pack_arguments
from emulator.sanitizers import ROOT, SANITIZED, SANITIZER_FLAGS
from emulator.translation import kernel_names, translate

HEADERS = Path(__file__).parent
BUILDS = ROOT / "build" / "emulator"

FLAGS = (
    "-std=c++17",
    "-shared",
    "-fPIC",
    "-ffp-contract=off",
    "-fno-strict-aliasing",
    "-fwrapv",
    "-fno-exceptions",
    "-Werror=return-type",
)
PLAIN_FLAGS = SANITIZER_FLAGS if SANITIZED else ("-O2",)

_Report = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_uint64)


class KernelError(RuntimeError):
    """A kernel, or its launch, did something that a card would refuse or get wrong."""


class _Launch(ctypes.Structure):
    _fields_ = (
        ("grid", ctypes.c_uint * 3),
        ("threads", ctypes.c_uint),
        ("dynamic_bytes", ctypes.c_uint64),
        ("max_shared_bytes", ctypes.c_uint64),
        ("seed", ctypes.c_uint64),
        ("arguments", ctypes.c_void_p),
    )


class Kernel:
    def __init__(self, library, name, source_path):
        self.name = name
        self.source_path = source_path
        self.parameters = []
        self.max_threads = library[f"describe_{name}"](_Report(self._add_parameter))
        self._launch = library[f"launch_{name}"]
        self._launch.restype = ctypes.c_char_p

    def line_at(self, address):
        """The line of the source that an instruction came from, in a build with debugging information."""
        library = self.source_path.with_suffix(".so")
        with open("/proc/self/maps") as maps:
            base = min(int(line.partition("-")[0], 16) for line in maps if str(library.resolve()) in line)
        places = subprocess.check_output(["addr2line", "-i", "-e", library, hex(address - base)], text=True)
        number = int(re.search(r"\.cu:(\d+)", places)[1])
        return self.source_path.read_text(encoding="utf-8").splitlines()[number - 1].strip()

    def _add_parameter(self, description, size):
        kind = re.search(r"with T = ([^;\]]+)", description.decode())[1]
        self.parameters.append(Parameter(kind.replace("{anonymous}::cuda::", ""), size))

    def run(self, grid, threads, arguments, dynamic_bytes, max_shared_bytes, seed):
        if threads > self.max_threads:
            raise KernelError(f"{self.name}: {threads} threads exceed __launch_bounds__({self.max_threads})")
        values = pack_arguments(self.name, self.parameters, arguments)
        buffers = [ctypes.create_string_buffer(value, len(value) + 16) for value in values]
        pointers = (ctypes.c_void_p * len(buffers))(*map(ctypes.addressof, buffers))
        launch = _Launch(grid, threads, dynamic_bytes, max_shared_bytes, seed, ctypes.addressof(pointers))
        if error := self._launch(ctypes.byref(launch)):
            raise KernelError(f"{self.name}, {error.decode()} (source: {self.source_path})")


def build(file, source, flags, as_cpp=translate):
    """The path of a copy of `source`, with its library beside it, under a hash of all that goes into them."""
    import fcntl  # Windows has none, and its CPU tests import this module.

    flags = FLAGS + flags
    headers = [header.read_bytes() for header in sorted(HEADERS.glob("*.h"))]
    digest = hashlib.sha256(repr((source, as_cpp(source, file), headers, flags)).encode()).hexdigest()
    path = BUILDS / f"{file}-{digest[:16]}.cu"
    library = path.with_suffix(".so")
    BUILDS.mkdir(parents=True, exist_ok=True)
    with path.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not library.exists():
            path.write_text(source, encoding="utf-8")
            unfinished = path.with_suffix(".part")
            result = subprocess.run(
                ["g++", *flags, "-I", HEADERS, "-o", unfinished, "-x", "c++", "-"],
                input=as_cpp(source, path),
                env=os.environ | {"LD_PRELOAD": ""},
                capture_output=True,
                encoding="utf-8",
            )
            if result.returncode:
                raise KernelError(f"g++ could not compile {path}:\n{result.stderr}")
            unfinished.replace(library)
    return path


@cache
def compile_kernels(file, source, flags=PLAIN_FLAGS):
    """The kernels of `source` by name."""
    path = build(file, source, flags)
    # PyDLL keeps the GIL, so two threads never share the library's fibers.
    library = ctypes.PyDLL(path.with_suffix(".so"))
    return {name: Kernel(library, name, path) for name in kernel_names(source)}
