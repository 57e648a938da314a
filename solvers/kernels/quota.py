"""The cores and memory that this process may use: the machine's, or less inside a container."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def cores(root: Path = Path("/")) -> int:
    """A quota of 1.5 cores counts as 2."""
    most = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [*_limits(root, "", "cpu.max"), *_limits(root, "cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min([most, *(math.ceil(quota / period) for quota, period in quotas)])


def memory(root: Path = Path("/")) -> int | None:
    """In bytes, or None where the system does not tell."""
    machine = [[os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]] if hasattr(os, "sysconf") else []
    quotas = [*_limits(root, "", "memory.max"), *_limits(root, "memory", "memory.limit_in_bytes")]
    return min((size for (size,) in machine + quotas), default=None)


def _limits(root: Path, controller: str, *files: str) -> Iterator[list[int]]:
    """The numbers in these files, for each of the process's control groups that sets a limit there.

    Version 2 names no controller. No limit is written as "max" or -1.
    """
    listing = root / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else []:
        _, controllers, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        for each in [group, *group.parents] if controller in controllers.split(",") else []:
            folder = root / "sys/fs/cgroup" / controller / each
            with suppress(OSError, ValueError):
                numbers = [int(word) for file in files for word in (folder / file).read_text().split()]
                if numbers[0] > 0:
                    yield numbers
