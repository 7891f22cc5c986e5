"""The mode in which kernels are built with the address, alignment, array-bound and shift sanitizers.

The address sanitizer must own `malloc` from the start to guard NumPy's arrays, so the mode
belongs to a process: every `EmulatedRuntime` under `run_sanitized` is in it.
"""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]

SANITIZED = "libasan" in os.environ.get("LD_PRELOAD", "")

SANITIZER_FLAGS = (
    "-O1",
    "-g1",
    "-fsanitize=address,alignment,bounds,shift-exponent",
    "-fno-sanitize-recover=all",
    # Fibers switch stacks behind the sanitizer's back; `bounds` watches local arrays instead.
    "--param=asan-stack=0",
)


def run_sanitized(*arguments, capture_output=True):
    """Run `python *arguments` from the checkout's root. A finding ends it, with a report on stderr."""
    # The sanitizer wraps C++'s throw, so it must find libstdc++ when it loads.
    libraries = [
        subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    environment = os.environ | {
        "LD_PRELOAD": " ".join(libraries),
        "ASAN_OPTIONS": "detect_leaks=0:redzone=128:malloc_context_size=0",
        "PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")])),
    }
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=capture_output, text=True)
