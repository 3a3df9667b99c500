"""How a process of ours gets its memory."""

import ctypes
import platform

# glibc's names for them are M_TRIM_THRESHOLD, M_MMAP_MAX and M_ARENA_MAX.
_ALLOCATOR_SETTINGS = {-1: 1 << 30, -4: 0, -8: 1}


def reuse_freed_memory() -> None:
    """glibc returns each large array to the system, and touching fresh pages can cost a third of a job's time."""
    if platform.libc_ver()[0] == "glibc":
        for setting, value in _ALLOCATOR_SETTINGS.items():
            ctypes.CDLL(None).mallopt(setting, value)
