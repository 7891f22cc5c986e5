"""How much more of the host's memory this process may take."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

MIN_CHECKED_BYTES = 2**25
"""Asking the system takes half a millisecond, which a small fit would notice."""

OWN_CGROUPS, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def require_host_memory(needed: int, subject: str, advice: str) -> None:
    if needed >= MIN_CHECKED_BYTES and needed > (free := free_host_bytes()):
        raise MemoryError(
            f"{subject} needs about {needed:,} more bytes, but this process may take only {free:,}. {advice}"
        )


def free_host_bytes() -> int:
    """Under the tightest limit. What other processes hold counts as free, since they may release it."""
    process = psutil.Process()
    used = process.memory_info()
    # The system can drop the pages of a mapped file, which Linux counts as shared.
    resident = used.rss - getattr(used, "shared", 0)
    room = [min([psutil.virtual_memory().total, *_cgroup_limits()]) + psutil.swap_memory().total - resident]
    if psutil.LINUX:
        for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                room.append(limit - taken)
    return max(0, min(room))


def _cgroup_limits() -> Iterator[int]:
    """The limits that a container or a batch job sets on this process's control group and its parents."""
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controller, path = line.split(":", 2)
        if controller in ("", "memory"):
            group, file = Path(path.lstrip("/")), "memory.limit_in_bytes" if controller else "memory.max"
            for folder in (group, *group.parents):
                # A group without a limit has no such file, or one that says "max".
                with suppress(OSError, ValueError):
                    yield int((CGROUPS / controller / folder / file).read_text())
