"""Runs the real `.cu` files on the CPU: g++ compiles them, and each CUDA thread is a fiber.

It checks logic, not speed. Blocks run one after another and a thread yields only at a barrier or a
warp operation, so it cannot see a missing fence or a plain update that should be atomic, and a
loop that spins on another thread's write never ends. Float32 denormals are not flushed to zero.

`tracer.py` does see such mistakes in shared memory, and counts traffic. `ledger.py` counts the host's work.
"""

from emulator.compiler import KernelError
from emulator.runtime import EmulatedRuntime
from emulator.sanitizers import run_sanitized

__all__ = ["EmulatedRuntime", "KernelError", "run_sanitized"]
