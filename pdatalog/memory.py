"""How much memory this process may have, and how a command holds itself to that."""

import ctypes
import os
import platform
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

# glibc's names for them are M_TRIM_THRESHOLD, M_MMAP_MAX and M_ARENA_MAX.
_ALLOCATOR_SETTINGS = {-1: 1 << 30, -4: 0, -8: 1}
_WATCHED_SHARE, _WATCH_SECONDS = 0.9, 0.02


@cache
def memory_limit() -> float:
    """In bytes: the least of the machine's memory, the container's limit and `ulimit`."""
    limits = [float("inf")]
    with suppress(ImportError, AttributeError, ValueError):
        import resource

        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
        limits += [
            resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA, resource.RLIMIT_RSS)
        ]
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controller, group = line.split(":", 2)
            name = {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controller)
            for folder in (Path(group), *Path(group).parents) if name else ():
                with suppress(OSError, ValueError):
                    limits.append(int(Path(f"/sys/fs/cgroup/{controller}{folder}/{name}").read_text()))
    return min(limit for limit in limits if limit > 0)


def reuse_freed_memory() -> None:
    """glibc returns each large array to the system, and touching fresh pages can cost a third of a job's time."""
    if platform.libc_ver()[0] == "glibc":
        for setting, value in _ALLOCATOR_SETTINGS.items():
            ctypes.CDLL(None).mallopt(setting, value)


def watch_memory(refuse: Callable[[], None]) -> None:
    """A container kills a process at its limit without a word, so `refuse` is called shortly before."""
    usage = Path("/proc/self/statm")

    def watch() -> None:
        time.sleep(10 * _WATCH_SECONDS)
        while int(usage.read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") < _WATCHED_SHARE * memory_limit():
            time.sleep(_WATCH_SECONDS)
        refuse()

    if usage.exists():
        threading.Thread(target=watch, daemon=True).start()
