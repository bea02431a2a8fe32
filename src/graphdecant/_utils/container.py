"""The memory and the cores that this process may use, which a container's cgroups can limit."""

import math
from collections.abc import Iterator
from functools import cache
from pathlib import Path

MEMBERSHIP, ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_MEMORY_FILES = (
    ("memory.max", "anon"),  # version 2
    ("memory.limit_in_bytes", "total_rss"),
)


def available_memory() -> float:
    """The page cache counts as free, since it gives way."""
    import psutil

    left = (limit - used for limit, used in _memory_limits())
    return min([psutil.virtual_memory().available, *left])


@cache
def cpu_quota() -> float:
    """Whole cores, or infinity."""
    quotas = [math.inf]
    for group in _groups("cpu"):
        words = _words(group / "cpu.max")
        words = words or _words(group / "cpu.cfs_quota_us") + _words(group / "cpu.cfs_period_us")
        if words and words[0].isdecimal():
            quotas.append(math.ceil(int(words[0]) / int(words[1])))
    return min(quotas)


def _memory_limits() -> Iterator[tuple[int, int]]:
    for group in _groups("memory"):
        for name, counter in _MEMORY_FILES:
            if (words := _words(group / name)) and words[0].isdecimal():
                stat = _words(group / "memory.stat")
                yield int(words[0]), int(stat[stat.index(counter) + 1]) if counter in stat else 0


def _groups(controller: str) -> Iterator[Path]:
    """This process's cgroup and those above it, whose limits hold too."""
    for line in _words(MEMBERSHIP):
        controllers, _, name = line.partition(":")[2].partition(":")
        if not controllers or controller in controllers.split(","):
            own = Path(name.lstrip("/"))
            yield from (ROOT / controllers / folder for folder in (own, *own.parents))


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []
