"""Runs a benchmark that wants a GPU with the emulator in its place, to find mistakes. Its times mean nothing.

python -m bench.rehearse bench.shap --device cuda --rows 50 --training-rows 300 --trees 2
"""

import runpy
import sys
from functools import partial

from bench import machines

if __name__ == "__main__":
    machines.Gpu = partial(machines.open_machine, "emulator")
    runpy.run_module(sys.argv.pop(1), run_name="__main__")
