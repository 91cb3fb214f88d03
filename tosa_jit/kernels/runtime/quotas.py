"""The cores and memory that this process may use: the machine's, or less where a cgroup says so."""

import contextlib
import functools
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's cgroup and of all those above it, since the limits of each apply."""
    with contextlib.suppress(OSError):
        for line in os.fsdecode(_MEMBERSHIP.read_bytes()).splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):  # version 2 has one tree for all
                root, group = _CGROUPS / (controller if controllers else ""), PurePosixPath(name.lstrip("/"))
                yield from (root / part for part in (group, *group.parents))


def _limits(folder: Path, *files: str) -> list[int]:
    """The numbers in these files; none if a file is missing or says that there is no limit."""
    try:
        numbers = [int(word) for file in files for word in (folder / file).read_text().split()]
    except (OSError, ValueError):
        return []
    return numbers if all(number > 0 for number in numbers) else []


def _physical_memory() -> int:
    if sys.platform != "win32":
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    import ctypes

    status = (ctypes.c_uint64 * 8)(64)  # a MEMORYSTATUSEX, which starts with its own size; the total is its next word
    ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
    return int(status[1])


@functools.cache
def total_memory() -> int:
    """In bytes."""
    sizes = [_physical_memory()]
    for group in _groups("memory"):
        sizes += _limits(group, "memory.max") + _limits(group, "memory.limit_in_bytes")
    return min(sizes)


@functools.cache
def _quota_in_cores() -> float:
    shares = [math.inf]
    for group in _groups("cpu"):
        if limits := _limits(group, "cpu.max") or _limits(group, "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            quota, period = limits
            shares.append(quota / period)
    return min(shares)


def usable_cores() -> int:
    """A fraction of a core is left out: threads that spin would use the quota up, and then all be paused."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(int(min(cores, _quota_in_cores())), 1)
