"""The machine code that finds leaves, for a processor without AVX-512."""

import os
import pickle
import platform
import subprocess
import sys

import numpy as np
import pytest

from gpugbdt import GBDTRegressor
from gpugbdt.backends.cpu.assign_leaves import find_leaves

PRINT_ASSEMBLY = """
import pickle, sys
from gpugbdt.backends.cpu.assign_leaves import find_leaves

signature = pickle.load(sys.stdin.buffer)
find_leaves.compile(signature)
print(find_leaves.inspect_asm(signature))
"""


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="AVX2 is x86's")
def test_the_sweep_moves_no_single_lanes_with_avx2(tmp_path):
    """Moving a mask one lane at a time made the search for leaves ten times as slow."""
    X = np.random.default_rng(0).normal(size=(300, 2))
    GBDTRegressor(n_estimators=1, max_depth=2, device="cpu").fit(X, X[:, 0])
    target = {"NUMBA_CPU_NAME": "znver3", "NUMBA_CPU_FEATURES": "+avx2", "NUMBA_CACHE_DIR": str(tmp_path)}
    assembly = subprocess.check_output(
        [sys.executable, "-c", PRINT_ASSEMBLY],
        input=pickle.dumps(find_leaves.signatures[0]),
        env=os.environ | target,
    )
    assert b"vpcmpeqb" in assembly
    assert b"vpextrb" not in assembly
