"""Every kernel compiles for every supported card, to machine code without the known slow patterns."""

import re

import pytest

from emulator.translation import kernel_names
from gpugbdt.backends.cuda.source import KERNEL_FOLDER, kernel_source
from tests.kernels.machine_code import compile_cubin, opcodes

FILES = sorted(path.stem for path in KERNEL_FOLDER.glob("*.cu"))
ARCHITECTURES = ["sm_75", "sm_80", "sm_90", "sm_120"]

LOCAL_MEMORY = r"(LDL|STL)\b"
SHARED_ADD = r"ATOMS\.(ADD|POPC\.INC)"
SHARED_COMPARE_AND_SWAP = r"ATOMS\.CAS"
LOAD_16_BYTES = r"LDG\b.*\.128"


def count(pattern, instructions):
    return sum(bool(re.match(pattern, instruction)) for instruction in instructions)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("file", FILES)
def test_kernels_compile(file, architecture):
    cubin = compile_cubin(kernel_source(file), architecture)
    names = kernel_names(kernel_source(file))
    assert names
    assert all(f".text.{name}\0".encode() in cubin for name in names)


@pytest.mark.parametrize("file", FILES)
def test_no_kernel_uses_local_memory(file):
    """Spilled registers go there, and so does a local array with a run-time index."""
    uses = {name: count(LOCAL_MEMORY, code) for name, code in opcodes(kernel_source(file), "sm_90").items()}
    assert uses == dict.fromkeys(kernel_names(kernel_source(file)), 0)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_histograms_use_native_shared_atomics_and_16_byte_loads(architecture):
    code = opcodes(kernel_source("build_histograms"), architecture)["build_histograms"]
    assert count(SHARED_ADD, code) > 0
    assert count(SHARED_COMPARE_AND_SWAP, code) == 0
    assert count(LOAD_16_BYTES, code) > 0


PLANTED = """
extern "C" __global__ void slow(const int* input, double* output) {
  __shared__ double total[8];
  int local[100];
  for (int place = 0; place < *input; ++place) local[input[place]] = place;
  atomicAdd(&total[input[threadIdx.x]], local[input[threadIdx.x]]);
  __syncthreads();
  *output = total[0];
}

extern "C" __global__ void fast(const int4* input, int* output) {
  __shared__ int total[8];
  int4 words = input[threadIdx.x];
  atomicAdd(&total[words.x], words.y + words.z + words.w);
  __syncthreads();
  *output = total[0];
}
"""


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_patterns_tell_a_slow_kernel_from_a_fast_one(architecture):
    patterns = [LOCAL_MEMORY, SHARED_COMPARE_AND_SWAP, SHARED_ADD, LOAD_16_BYTES]
    found = {
        name: [count(pattern, code) > 0 for pattern in patterns]
        for name, code in opcodes(PLANTED, architecture).items()
    }
    assert found == {"slow": [True, True, False, False], "fast": [False, False, True, True]}


def test_a_compile_error_carries_the_log():
    with pytest.raises(RuntimeError, match='"missing" is undefined'):
        compile_cubin("__global__ void broken() { missing(); }", "sm_90")
