"""What the command does to its own process."""

import ctypes
import os
import platform
import threading
import time
from collections.abc import Callable

lazy import psutil

from pdatalog.common.memory import memory_limit

# glibc's names for them are M_TRIM_THRESHOLD, M_MMAP_MAX and M_ARENA_MAX.
_ALLOCATOR_SETTINGS = {-1: 1 << 30, -4: 0, -8: 1}
_WATCHED_SHARE, _WATCH_SECONDS = 0.9, 0.02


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
        process = psutil.Process()
        while process.memory_info().rss < _WATCHED_SHARE * memory_limit():
            time.sleep(_WATCH_SECONDS)
        refuse()

    threading.Thread(target=watch, daemon=True).start()
