"""Compiles CUDA source with NVRTC and disassembles it. Neither needs a driver."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import pytest

from gpugbdt.backends.cuda.source import COMPILE_OPTIONS

nvrtc = pytest.importorskip("cuda.bindings.nvrtc")

CUPY_OPTIONS = ("-ftz=true",)


def _checked(result):
    status, *values = result
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        raise RuntimeError(status.name)
    return values[0] if values else None


def _fetch(program, get_size, get):
    buffer = bytearray(_checked(get_size(program)))
    _checked(get(program, buffer))
    return bytes(buffer)


@cache
def compile_cubin(source, architecture):
    """Raises RuntimeError, with the log, if it does not compile."""
    options = [*COMPILE_OPTIONS, *CUPY_OPTIONS, f"--gpu-architecture={architecture}"]
    program = _checked(nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], []))
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])
        log = _fetch(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog).decode().rstrip("\0")
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise RuntimeError(f"{status.name} for {architecture}:\n{log}")
        return _fetch(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _disassembler():
    """NVIDIA's wheel keeps nvdisasm beside its libraries; the CUDA toolkit puts it on PATH."""
    folders = [str(Path(site) / "nvidia" / "cu13" / "bin") for site in sys.path]
    return shutil.which("nvdisasm", path=os.pathsep.join(folders)) or "nvdisasm"


@cache
def opcodes(source, architecture):
    """For each kernel, its instructions' names with their modifiers, such as "LDG.E.128"."""
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(compile_cubin(source, architecture))
        file.flush()
        listing = subprocess.check_output([_disassembler(), "--print-code", file.name], text=True)
    _, *parts = re.split(r"^\.text\.(\w+):$", listing, flags=re.MULTILINE)
    instruction = re.compile(r"/\*[0-9a-f]{4,}\*/\s+(?:@!?\w+\s+)?([A-Z][\w.]*)")
    return {name: instruction.findall(code) for name, code in zip(parts[::2], parts[1::2], strict=True)}
