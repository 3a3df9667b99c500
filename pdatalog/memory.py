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
_USAGE = Path("/proc/self/statm")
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


def address_space_left() -> float:
    """Under `ulimit -v` or `-d`, libraries that are not written in Python may abort when they cannot reserve more."""
    with suppress(ImportError, OSError):
        import resource

        size, *_, data = _usage()[:6]
        limits = [
            (resource.getrlimit(resource.RLIMIT_AS)[0], size),
            (resource.getrlimit(resource.RLIMIT_DATA)[0], data),
        ]
        return min((limit - used for limit, used in limits if limit > 0), default=float("inf"))
    return float("inf")


def require_address_space(size: float) -> None:
    if address_space_left() < size:
        raise MemoryError


def _usage() -> list[int]:
    """In bytes: the address space, what is resident, and so on."""
    return [int(pages) * os.sysconf("SC_PAGE_SIZE") for pages in _USAGE.read_text().split()]


def reuse_freed_memory() -> None:
    """glibc returns each large array to the system, and touching fresh pages can cost a third of a job's time."""
    # Arrow's own allocator would reserve a gigabyte, and keep what it frees from numpy.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if platform.libc_ver()[0] == "glibc":
        for setting, value in _ALLOCATOR_SETTINGS.items():
            ctypes.CDLL(None).mallopt(setting, value)


def watch_memory(refuse: Callable[[], None]) -> None:
    """A container kills a process at its limit without a word, so `refuse` is called shortly before."""

    def watch() -> None:
        time.sleep(10 * _WATCH_SECONDS)
        while _usage()[1] < _WATCHED_SHARE * memory_limit():
            time.sleep(_WATCH_SECONDS)
        refuse()

    if _USAGE.exists():
        threading.Thread(target=watch, daemon=True).start()
