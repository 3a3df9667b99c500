"""What the command does to its own process."""

import ctypes
import gc
import os
import platform
import signal
import sys
import threading
import time
from contextlib import suppress
from enum import IntEnum

lazy import psutil

from pdatalog.common.errors import out_of_memory
from pdatalog.common.files import remove_unfinished
from pdatalog.common.memory import memory_limit

# glibc's names for them are M_TRIM_THRESHOLD, M_MMAP_MAX and M_ARENA_MAX.
_ALLOCATOR_SETTINGS = {-1: 1 << 30, -4: 0, -8: 1}
# The share of the limit at which we stop, and a pause too short for the rest to fill.
_WATCHED_SHARE, _WATCH_SECONDS = 0.9, 0.02
# A small program ends before this, and so never loads psutil.
_UNWATCHED_SECONDS = 0.2
# Our many small objects live to the end, so frequent collections would only walk them again and again.
_OBJECTS_PER_COLLECTION = 1_000_000


class Status(IntEnum):
    FAULT = 1
    USAGE = 2
    OVER_BUDGET = 3
    INTERRUPTED = 130
    PIPE_CLOSED = 141
    TERMINATED = 143


def prepare() -> None:
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    signal.signal(signal.SIGTERM, lambda *_: leave(Status.TERMINATED))
    # We report a cluster's faults ourselves. Dask reads this setting when it is imported.
    os.environ.setdefault("DASK_LOGGING__DISTRIBUTED", "critical")
    _reuse_freed_memory()
    threading.Thread(target=_watch_memory, daemon=True).start()


def leave(status: int, message: str | None = None) -> None:
    """Without waiting for worker threads, or freeing a large heap object by object."""
    remove_unfinished()
    with suppress(OSError):
        print(message or "", end="\n" * bool(message), file=sys.stderr, flush=True)
    os._exit(status)


def _reuse_freed_memory() -> None:
    """glibc returns each large array to the system, and touching fresh pages can cost a third of a job's time."""
    # Arrow's own allocator would reserve a gigabyte, and keep what it frees from numpy.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if platform.libc_ver()[0] == "glibc":
        for setting, value in _ALLOCATOR_SETTINGS.items():
            ctypes.CDLL(None).mallopt(setting, value)


def _watch_memory() -> None:
    """A container kills a process at its limit without a word, so we leave shortly before."""
    time.sleep(_UNWATCHED_SECONDS)
    process = psutil.Process()
    while process.memory_info().rss < _WATCHED_SHARE * memory_limit():
        time.sleep(_WATCH_SECONDS)
    leave(Status.OVER_BUDGET, f"error: {out_of_memory()}")
