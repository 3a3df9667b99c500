"""Compiled kernels in a process of their own, whatever has become of numba's cache."""

import math
import os
import subprocess
import sys

import psutil
import pytest

from pdatalog.common import memory

SCRIPT = """
import numpy
from pdatalog.common.kernels import Kernel

@Kernel
def total(numbers):
    result = 0
    for position in range(len(numbers)):
        result += numbers[position]
    return result

print(total(numpy.arange(100_000)), total(numpy.ones(3)))
"""


def compiles(folder, before="", **environment):
    """Whether the script, which must give the right sums, had to compile."""
    script = folder / "script.py"
    if not script.exists():
        script.write_text(before + SCRIPT)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache"), **environment}
    result = subprocess.run([sys.executable, script], capture_output=True, text=True, env=environment)
    assert result.stdout == "4999950000 3.0\n", result.stderr
    return "compiling" in result.stderr


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_truncated_cache_is_mended(tmp_path, suffix):
    assert compiles(tmp_path)
    for path in tmp_path.rglob(f"*.{suffix}"):
        path.write_bytes(path.read_bytes()[:40])
    assert compiles(tmp_path)
    assert not compiles(tmp_path)


@pytest.mark.skipif(sys.platform == "win32", reason="it limits the size of files")
def test_a_cache_that_cannot_be_written(tmp_path):
    assert compiles(tmp_path, "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))")
    assert not list(tmp_path.rglob("*.nbc"))


def test_numba_switched_off(tmp_path):
    assert not compiles(tmp_path, NUMBA_DISABLE_JIT="1")


def test_memory_is_limited_on_windows_too(monkeypatch):
    monkeypatch.setattr(memory, "_IS_UNIX", False)
    assert 0 < memory.memory_limit.__wrapped__() <= psutil.virtual_memory().total
    assert memory.address_space_left() == math.inf
