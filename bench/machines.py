"""Clocks and memory gauges, for the host and for a GPU."""

import gc
import platform
import statistics
import threading
import time
from pathlib import Path

import numpy as np
from numba.core.registry import cpu_target

from gpugbdt.backends import selection
from gpugbdt.threads import thread_count

COPY_BYTES = 2**28


class Host:
    xp = np

    @property
    def name(self):
        info = Path("/proc/cpuinfo")
        lines = info.read_text().splitlines() if info.exists() else []
        fields = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
        processor = fields.get("model name", platform.machine())
        if "cpu family" in fields:
            processor += f" (family {fields['cpu family']}, model {fields['model']})"
        _, target, features = cpu_target.target_context.codegen().magic_tuple()
        vectors = "with" if "+avx512f" in features.split(",") else "without"
        return f"{processor}, {thread_count(None)} cores, Numba compiling for {target} {vectors} AVX-512"

    def wait(self):
        """For queued work to finish."""

    def release(self):
        gc.collect()

    def used_bytes(self):
        import psutil

        return psutil.Process().memory_info().rss

    def mark(self):
        """A moment in the queue of work, for `between`."""
        return time.perf_counter()

    def between(self, start, stop):
        return stop - start

    def stall(self):
        """Hold the queue up, so that the marks that follow do not count the host's time."""

    def timed(self, work):
        """The seconds that `work` takes, and its result."""
        self.wait()
        start = time.perf_counter()
        result = work()
        self.wait()
        return time.perf_counter() - start, result

    def median_seconds(self, work, repeats):
        """After one call that is not counted."""
        work()
        return statistics.median(self.timed(work)[0] for _ in range(repeats))

    def peak_bytes(self, work):
        """The most memory in use during `work`, beyond that before it, sampled about every millisecond."""
        self.release()
        samples, finished = [self.used_bytes()], threading.Event()

        def sample():
            while not finished.wait(0.001):
                samples.append(self.used_bytes())

        sampler = threading.Thread(target=sample)
        sampler.start()
        try:
            work()
        finally:
            finished.set()
            sampler.join()
        return max(samples) - samples[0]

    def bandwidth(self):
        """Bytes read and written in a second by a large copy."""
        source, target = (self.xp.ones(COPY_BYTES // 8) for _ in range(2))
        return (
            20
            * COPY_BYTES
            / self.median_seconds(lambda: [self.xp.copyto(target, source) for _ in range(10)], 3)
        )


class Gpu(Host):
    STALL = """extern "C" __global__ void stall(long long cycles) {
        for (long long start = clock64(); clock64() - start < cycles;) {}
    }"""
    STALL_CYCLES = 30_000_000
    """About 15 ms, in which the host can queue a whole round."""

    def __init__(self):
        import cupy

        self.xp, self.driver = cupy, cupy.cuda.runtime
        self.stall_kernel = cupy.RawKernel(self.STALL, "stall")

    @property
    def name(self):
        return self.driver.getDeviceProperties(self.driver.getDevice())["name"].decode()

    def wait(self):
        self.driver.deviceSynchronize()

    def release(self):
        super().release()
        self.wait()
        self.xp.get_default_memory_pool().free_all_blocks()

    def used_bytes(self):
        free, total = self.driver.memGetInfo()
        return total - free

    def mark(self):
        event = self.xp.cuda.Event()
        event.record()
        return event

    def between(self, start, stop):
        return self.xp.cuda.get_elapsed_time(start, stop) / 1000

    def stall(self):
        self.stall_kernel((1,), (1,), (np.int64(self.STALL_CYCLES),))


def open_machine(name):
    if name == "emulator":
        from emulator import EmulatedRuntime

        runtime = EmulatedRuntime()
        selection.open_gpu = lambda number: runtime
    return Gpu() if name == "cuda" else Host()
