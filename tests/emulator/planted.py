"""An emulator that launches the kernels of planted.cu."""

from pathlib import Path

from emulator import EmulatedRuntime
from gpugbdt.backends.cuda.source import KERNEL_FOLDER

SOURCE = "".join(
    path.read_text(encoding="utf-8").replace("#pragma once", "")
    for path in (KERNEL_FOLDER / "common.cuh", Path(__file__).with_suffix(".cu"))
)


def planted_runtime(kind=EmulatedRuntime, **settings):
    return kind(source={"planted": SOURCE}.get, **settings)
