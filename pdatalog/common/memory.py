"""How much memory this process may have, and how a command holds itself to that."""

import math
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
lazy import resource

lazy import psutil

_IS_UNIX = os.name == "posix"


@cache
def memory_limit() -> float:
    """In bytes: the least of the machine's memory, the container's limit and `ulimit`."""
    # psutil takes a tenth of a small program's time to load, so only Windows asks it for this.
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if _IS_UNIX else psutil.virtual_memory().total]
    limits += map(_ulimit, ("RLIMIT_AS", "RLIMIT_DATA", "RLIMIT_RSS"))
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
    limits = {"vms": _ulimit("RLIMIT_AS"), "data": _ulimit("RLIMIT_DATA")}
    if min(limits.values()) == math.inf:
        return math.inf
    usage = psutil.Process().memory_info()
    return min(limit - getattr(usage, kind, 0) for kind, limit in limits.items())


def _ulimit(name: str) -> float:
    limit = resource.getrlimit(getattr(resource, name))[0] if _IS_UNIX else 0
    return limit if 0 < limit < sys.maxsize else math.inf
