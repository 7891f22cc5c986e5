"""The text of the CUDA kernels, and the structs that they take by value."""

import re
from functools import cache
from pathlib import Path

import numpy as np

from gpugbdt.arrays import Array
from gpugbdt.backends.cuda.runtime import Runtime

_PACKAGE = Path(__file__).parents[2]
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
    text = "".join(path.read_text(encoding="utf-8") for path in KERNEL_FOLDER.glob("*.cu*"))
    (body,) = re.findall(
        rf"^struct (?:__align__\(\d+\) )?{name} {{\n(.*?)^}};", text, re.MULTILINE | re.DOTALL
    )
    return re.findall(r"^  (?:const )?(\w+)(\*?) (\w+);", body, re.MULTILINE)


def pack_struct(runtime: Runtime, name: str, /, **values: Array) -> np.void:
    """A kernel argument of struct type. The caller keeps its arrays alive; None is a null pointer."""
    layout, members = [], []
    for kind, pointer, field in struct_fields(name):
        value = values.pop(field)
        if pointer and value is not None and kind in SCALAR_TYPES and value.dtype != SCALAR_TYPES[kind]:
            raise TypeError(f"{name}.{field} points to {kind}, but the array holds {value.dtype}")
        if pointer and value is not None and kind != "void" and not value.flags.c_contiguous:
            raise TypeError(f"{name}.{field} must point to a C-contiguous array")
        layout.append((field, np.uint64 if pointer else SCALAR_TYPES[kind]))
        members.append(value if not pointer else 0 if value is None else runtime.address(value))
    if values:
        raise TypeError(f"{name} has no member {', '.join(values)}")
    return np.void(tuple(members), dtype=np.dtype(layout, align=True))
