"""The fits of `python -m gpugbdt check` made small, for a sanitizer to watch: on the GPU if there is one.

With --races they run in the emulator, which looks for races in shared memory.
"""

import re
import sys

from emulator import EmulatedRuntime
from emulator.tracer import TracingRuntime
from gpugbdt.arithmetic import fixed_point
from gpugbdt.backends import selection
from gpugbdt.backends.cuda.source import KERNEL_FOLDER
from gpugbdt.binning import passes
from gpugbdt.checking.checks import FEW_ROWS, checks
from gpugbdt.estimators import fitted


def main():
    if "--races" in sys.argv or selection.count_gpus() == 0:
        emulator = TracingRuntime() if "--races" in sys.argv else EmulatedRuntime()
        selection.open_gpu = lambda number: emulator
    runtime, launched = selection.open_gpu(None), set()
    launch = runtime.launch
    runtime.launch = lambda name, *rest: (launched.add(name.rpartition(".")[2]), launch(name, *rest))
    fitted.MIN_GPU_ROWS = 0
    # The survey finds the ends of columns only in a table that outgrows the sample.
    passes.MIN_SAMPLE_ROWS, passes.SAMPLE_ROWS_PER_BIN = 1024, 4
    fixed_point.MIN_NARROW_ROWS = n_rows = FEW_ROWS + 100
    for check in checks("cuda", runtime.upload, n_rows).values():
        check()
    text = "".join(path.read_text() for path in KERNEL_FOLDER.glob("*.cu"))
    unused = set(re.findall(r"__global__ void\s+(?:__launch_bounds__\(.*?\)\s+)?(\w+)", text)) - launched
    assert not unused, f"never launched: {sorted(unused)}"
    print("every kernel ran")


if __name__ == "__main__":
    main()
