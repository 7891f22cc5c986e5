"""The text of the CUDA kernels, and the members of the structs that they declare."""

import re
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

_PACKAGE: Any = files("gpugbdt")  # A path, which may lead into a zip archive.
# A wheel carries the kernels inside the package; a checkout has them beside it.
KERNEL_FOLDER = _PACKAGE / "kernels" if (_PACKAGE / "kernels").is_dir() else _PACKAGE.parent / "kernels"

# A fused multiply-add rounds once where the CPU rounds twice, which would change the model.
COMPILE_OPTIONS = ("--std=c++17", "--fmad=false")

SCALAR_TYPES = {
    "uint8": np.uint8,
    "uint16": np.uint16,
    "int": np.int32,
    "uint32": np.uint32,
    "int64": np.int64,
    "uint64": np.uint64,
    "float": np.float32,
    "double": np.float64,
}


@cache
def kernel_source(file: str) -> str:
    """`kernels/<file>.cu` with its headers inlined, since CuPy's cache misses an edited header."""
    included: set[str] = set()

    def inline(name: str) -> str:
        if name in included:
            return ""
        included.add(name)
        text = (KERNEL_FOLDER / name).read_text(encoding="utf-8").replace("#pragma once\n", "")
        return re.sub(r'^#include "(.+)"$', lambda match: inline(match[1]), text, flags=re.MULTILINE)

    return inline(f"{file}.cu")


@cache
def struct_fields(name: str) -> list[tuple[str, str, str]]:
    """(type, "*" or "", field) for each member of a struct that is declared one member to a line."""
    text = "".join(path.read_text(encoding="utf-8") for path in KERNEL_FOLDER.iterdir() if ".cu" in path.name)
    (body,) = re.findall(
        rf"^struct (?:__align__\(\d+\) )?{name} {{\n(.*?)^}};", text, re.MULTILINE | re.DOTALL
    )
    return re.findall(r"^  (?:const )?(\w+)(\*?) (\w+);", body, re.MULTILINE)
