"""Compile the kernels, compare the GPU with the CPU if there is one, and print versions and times."""

import argparse
import platform
import time
from collections.abc import Callable, Sequence
from functools import partial
from importlib import metadata

import numpy as np

from gpugbdt.arrays import Array, to_host
from gpugbdt.backends import selection
from gpugbdt.checking.checks import Outcome, checks
from gpugbdt.threads import thread_count

LIBRARIES = ("numpy", "numba", "llvmlite", "scikit-learn", "narwhals")


def main(arguments: Sequence[str], version: str) -> int:
    """The exit status is 1 if a GPU is unusable or disagrees with the CPU."""
    parser = argparse.ArgumentParser(prog="python -m gpugbdt", description=__doc__)
    parser.add_argument("command", choices=["check"])
    parser.parse_args(arguments)
    print(f"gpugbdt {version}, Python {platform.python_version()}, {platform.platform()}")
    print(", ".join(f"{name} {metadata.version(name)}" for name in LIBRARIES))
    print(f"cpu: {platform.machine()}, {thread_count(None)} threads")
    devices, is_right = ["cpu"], True
    try:
        for number in range(selection.count_gpus()):
            print(f"cuda:{number}: {selection.open_gpu(number).describe()}")
            devices.append(f"cuda:{number}")
    except selection.UnusableGpuError as error:
        print(error)
        is_right = False
    is_right &= _compare(devices)
    if not is_right:
        print("The check FAILED.")
    else:
        print(
            "Every GPU gives the CPU's models."
            if devices[1:]
            else "No GPU was found. The CPU's kernels work."
        )
    return 0 if is_right else 1


def _compare(devices: list[str]) -> bool:
    """Print a line for each check and device. The first run includes compiling, or loading from the cache."""
    print(f"\n{'check':22}{'device':9}{'first s':>9}{'again s':>9}")
    expected: dict[str, Outcome] = {}
    is_right = True
    for device in devices:
        for name, check in checks(device, partial(_upload, device)).items():
            (first, seconds), (second, seconds_again) = _timed(check), _timed(check)
            on_cpu = expected.setdefault(name, first)
            is_same = _agree(on_cpu, first) and _agree(on_cpu, second)
            verdict = "DIFFERENT" if not is_same else "" if device == "cpu" else "identical"
            print(f"{name:22}{device:9}{seconds:9.2f}{seconds_again:9.3f}  {verdict}".rstrip(), flush=True)
            is_right &= is_same
    return is_right


def _upload(device: str, array: Array) -> Array:
    backend = selection.select_backend(device, "tuned", 1)
    with backend.activate():
        return backend.asarray(array)


def _timed(check: Callable[[], Outcome]) -> tuple[Outcome, float]:
    start = time.perf_counter()
    return check(), time.perf_counter() - start


def _agree(expected: Outcome, actual: Outcome) -> bool:
    close = zip(expected.close, actual.close, strict=True)
    return _bits(expected) == _bits(actual) and all(
        np.allclose(to_host(one), to_host(other), rtol=1e-9, atol=1e-12) for one, other in close
    )


def _bits(outcome: Outcome) -> list[str]:
    """As text, in which NaN equals itself and every float keeps all of its digits."""
    model = outcome.model.model_
    arrays = (model.base_scores, model.forest.value, *outcome.model.trees_table().values(), *outcome.exact)
    return [repr(to_host(array).tolist()) for array in arrays]
