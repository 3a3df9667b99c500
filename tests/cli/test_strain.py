"""The command, as a process of its own, when memory, disk or the user's patience runs out."""

import signal
import subprocess
import sys
import time

import corpora
import pytest
from workloads import generate

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it relies on Linux's limits")
OUTPUTS = ["out.csv", "out.parquet", "out/"]


def start(folder, arguments, limit=None, **streams):
    return subprocess.Popen(
        [sys.executable, "-m", "pdatalog", *arguments],
        cwd=folder,
        text=True,
        stderr=subprocess.PIPE,
        preexec_fn=limit and (lambda: resource.setrlimit(limit[0], (limit[1], limit[1]))),
        **streams,
    )


def ending(process):
    error = process.communicate(timeout=100)[1]
    assert "Traceback" not in error and "unexpectedly" not in error
    return process.returncode, error


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.parametrize("kind", ["RLIMIT_AS", "RLIMIT_RSS"])
def test_a_cap_on_memory(tmp_path, kind):
    """Linux does not enforce the second; it stands for a container's limit, which the command watches."""
    (tmp_path / "p.pdl").write_text("n(X) :- between(1, 9000, X). 0.5 p(X, Y) :- n(X) & n(Y). q :- p(_, _). ?- q.")
    status, error = ending(start(tmp_path, ["run", "p.pdl", "--output", "out.csv"], (getattr(resource, kind), 1 << 30)))
    assert status == 3 and "not enough memory: this process may have 1 GB" in error and names(tmp_path) == ["p.pdl"]


def test_parts_fit_under_a_cap(tmp_path):
    (tmp_path / "p.pdl").write_text(generate("tree_2000"))
    assert ending(start(tmp_path, ["run", "p.pdl", "--output", "out/"], (resource.RLIMIT_RSS, 1 << 30)))[0] == 0
    assert len(names(tmp_path / "out")) > 10


@pytest.mark.parametrize(
    "arguments", [*(["run", "p.pdl", "--output", name] for name in OUTPUTS), ["classify", "c", "--save", "out.csv"]]
)
def test_a_full_disk(tmp_path, arguments):
    """A limit on the size of files makes writing fail in the same way."""
    (tmp_path / "p.pdl").write_text(generate("tree_30"))
    (tmp_path / "out.csv").write_text("before")
    corpora.write(tmp_path / "c", corpora.linked(0))
    status, error = ending(start(tmp_path, arguments, (resource.RLIMIT_FSIZE, 2000)))
    assert status == 1 and f"cannot write {arguments[-1].rstrip('/')}: File too large" in error
    assert names(tmp_path) == ["c", "out.csv", "p.pdl"] and (tmp_path / "out.csv").read_text() == "before"


def test_standard_output_is_full_or_closed(tmp_path):
    corpora.write(tmp_path, corpora.linked(0))
    with open("/dev/full", "w") as full:
        status, error = ending(start(tmp_path, ["classify", "."], stdout=full))
    assert status == 1 and error.endswith("error: No space left on device\n")
    process = start(tmp_path, ["classify", "."], stdout=subprocess.PIPE)
    process.stdout.close()
    assert ending(process)[0] == 141


@pytest.mark.parametrize(
    ("output", "how"), [("out.csv", signal.SIGINT), ("out/", signal.SIGINT), ("out.csv", signal.SIGTERM)]
)
def test_an_interrupt_while_writing(tmp_path, output, how):
    (tmp_path / "p.pdl").write_text(generate("tree_1500"))
    process = start(tmp_path, ["run", "p.pdl", "--output", output])
    while len(names(tmp_path)) == 1 and process.poll() is None:
        time.sleep(0.005)
    process.send_signal(how)
    assert ending(process)[0] == 128 + how and names(tmp_path) == ["p.pdl"]
