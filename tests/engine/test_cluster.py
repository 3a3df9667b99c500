"""A real scheduler and two workers, each a process of its own on loopback."""

import json
import logging
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import corpora
import pytest
from places import ROOT
from workloads import generate

import pdatalog
from pdatalog.classify import experiment
from pdatalog.common import cluster, tasks
from pdatalog.corpus import words
from pdatalog.engine import partition
from pdatalog.infer import sampling, solver

pytestmark = pytest.mark.skipif(os.name != "posix", reason="it sends signals")


class Processes:
    def __init__(self, folder):
        self.folder, self.all = folder, []
        file = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--no-dashboard", "--scheduler-file", file)
        while not file.exists() or not file.read_text().endswith("}"):
            assert self.scheduler.poll() is None
            time.sleep(0.05)
        self.address = json.loads(file.read_text())["address"]

    def add_worker(self):
        """It imports pdatalog from `folder`, if that has a copy."""
        return self._start("worker", self.address, "--nthreads", "1", "--no-nanny", "--no-dashboard")

    def _start(self, kind, *arguments):
        command = [sys.executable, "-m", "dask", kind, "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"]
        self.all.append(subprocess.Popen([*command, *arguments], cwd=self.folder, stderr=subprocess.DEVNULL))
        return self.all[-1]


@contextmanager
def started(folder):
    processes = Processes(folder)
    try:
        yield processes
    finally:
        for process in processes.all:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def two_workers(tmp_path_factory):
    with started(tmp_path_factory.mktemp("cluster")) as processes, pdatalog.connect(processes.address) as client:
        processes.add_worker(), processes.add_worker()
        client.wait_for_workers(2)
        yield processes, client


USUAL_CHUNK, USUAL_CALL = solver._QUERIES_PER_CHUNK, sampling._WORK_PER_CALL


@pytest.fixture(autouse=True)
def small_tasks(monkeypatch):
    monkeypatch.setattr(partition, "_ROWS_PER_PART", 6000)
    monkeypatch.setattr(solver, "_QUERIES_PER_CHUNK", 500)
    monkeypatch.setattr(sampling, "_WORK_PER_CALL", 100_000)
    monkeypatch.setattr(words, "_CHARACTERS_PER_TASK", 3000)
    monkeypatch.setattr(experiment, "_BLOCKS_PER_TASK", 1)
    monkeypatch.setattr("pdatalog.common.matrix_relation._CELLS_PER_BLOCK", 1)


@pytest.fixture
def sent(monkeypatch):
    """What goes to the workers: each task's function, and the key of each shipment."""
    log, run, pickled = [], cluster._Cluster.run, cluster._pickled
    monkeypatch.setattr(cluster._Cluster, "run", lambda self, f, *rest: log.append(f.__name__) or run(self, f, *rest))
    monkeypatch.setattr(cluster, "_pickled", lambda content: log.append(content) or pickled(content))
    return log


def matrices(count):
    """Independent grids of different weights."""
    return "\n".join(
        generate(f"cycgrid_6_{seed}").replace("(n", f"(g{seed}n").replace(",n", f",g{seed}n") for seed in range(count)
    )


@pytest.mark.parametrize(
    ("text", "goals", "options", "function"),
    [
        (generate("crosslinks_300_5"), ["globalimply(A, B)"], {}, "_answer"),
        (generate("crosslinks_300_5"), ["globalimply(A, B)"], {"min_probability": 0.05, "top": 2000}, "_answer"),
        (generate("tree_100"), None, {}, "_solve_chunk"),
        (matrices(3), None, {}, "solve"),
        (generate("smokers_16"), None, {"method": "sample", "seed": 5}, "count"),
        (generate("diagnosis_20_4"), None, {"method": "anneal", "seed": 5}, "_run_one"),
        (generate("tree_300"), None, {"method": "sample", "seed": 2, "tolerance": 0.05}, "_answer"),
    ],
    ids=["parts", "pruned", "groups", "cores", "samples", "islands", "sampled parts"],
)
def test_the_answers_are_the_local_ones(two_workers, sent, monkeypatch, text, goals, options, function):
    if "tolerance" in options:
        # The workers cut their own chunks, at the usual size.
        monkeypatch.setattr(solver, "_QUERIES_PER_CHUNK", USUAL_CHUNK)
        monkeypatch.setattr(sampling, "_WORK_PER_CALL", USUAL_CALL)
        monkeypatch.setattr(partition, "_ROWS_PER_PART", 20_000)
    local, remote = (pdatalog.Program(text).run(goals, **options, client=client) for client in (None, two_workers[1]))
    assert function in sent
    for ours, theirs in zip(local, remote, strict=True):
        assert {a.answer: a.probability for a in theirs} == pytest.approx(
            {a.answer: a.probability for a in ours}, abs=1e-10
        )


def test_facts_are_shipped_once(two_workers, sent):
    program = pdatalog.Program(generate("tree_300"))
    for floor in (0.1, 0.01, 0):
        program.query("globalimply(A, B)", min_probability=floor, client=two_workers[1])
    assert sent.count("_answer") > 1
    assert sum(isinstance(each, tuple) and hasattr(each[-1], "tables") for each in sent) == 1


def test_a_compound_query_after_the_rules_were_sent(two_workers, sent):
    text = "0.5::e(X, Y) :- n(X) & n(Y) & Y <= 30." + "".join(f" n({n})." for n in range(1, 1001))
    program, goals = pdatalog.Program(text), {"e(X, Y)": 30_000, "e(X, Y) & X != Y": 29_970}
    assert {goal: len(program.query(goal, client=two_workers[1])) for goal in goals} == goals
    assert sent.count("_answer") == 2


def test_a_tasks_failure_is_its_own(two_workers, tmp_path):
    with cluster.using(two_workers[1]), pytest.raises(pdatalog.ClusterError, match=r"a task failed.*FileNotFoundError"):
        list(tasks.parallel_map(os.stat, [tmp_path / "one", tmp_path / "two"]))


def test_a_worker_with_other_code_is_refused(tmp_path):
    def join_with_other_code():
        copy = shutil.copytree(Path(pdatalog.__file__).parent, tmp_path / "pdatalog")
        with (copy / "limits.py").open("a") as file:
            file.write("TUPLES = 5\n")
        first.kill(), processes.add_worker()

    text = generate("tree_500")
    with started(tmp_path) as processes, pdatalog.connect(processes.address) as client:
        first = processes.add_worker()
        refusal = r"the worker at tcp://\S+ has pdatalog .*, but this process has pdatalog"
        with in_mid_run(join_with_other_code), pytest.raises(pdatalog.ClusterError, match=refusal):
            pdatalog.Program(text).run(client=client)
        with pytest.raises(pdatalog.ClusterError, match=refusal):
            pdatalog.Program(text).run(client=client)


def test_an_adaptive_cluster_starts():
    from distributed import Client, LocalCluster

    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(n_workers=0, processes=False, protocol="tcp", **loopback) as elastic:
        elastic.adapt(minimum=0, maximum=2, interval="100ms")
        with Client(elastic, set_as_default=False) as client, cluster.using(client):
            assert list(tasks.parallel_map(abs, range(0, -20, -1))) == list(range(20))


def test_the_manuals_example_runs_as_a_script(tmp_path):
    page = (ROOT / "docs" / "cluster.md").read_text()
    (script := tmp_path / "example.py").write_text(re.search("```python\n(.*?)```", page, re.DOTALL)[1])
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120, check=False)
    assert (done.stdout, done.stderr) == ("820\n", "")


def test_an_error_on_a_worker_keeps_its_place(two_workers, sent):
    program = pdatalog.Program("p(X, Y) :- n(X) & n(Z) & Y = Z / (X - 299).")
    program.add_facts("n", range(300))
    with pytest.raises(pdatalog.ProgramError, match="Y = Z / ") as fault:
        program.query("p(X, Y)", client=two_workers[1])
    assert "_answer" in sent and fault.value.place.line == 1


@pytest.mark.parametrize("program", ["catalogue", "frommholz"])
def test_a_corpus(two_workers, cli, sent, tmp_path, program):
    folder = corpora.write(tmp_path, corpora.linked(0, 400, [f"t{n % 5}/c{n}x" for n in range(50)], links=0))
    local, remote = (
        cli("classify", folder, "--program", program, *more) for more in ([], ["--cluster", two_workers[0].address])
    )
    assert (
        local == remote and local[0] == 0 and {"_tokenise", "_each"} <= {each for each in sent if isinstance(each, str)}
    )


@contextmanager
def in_mid_run(action):
    class Listener(logging.Handler):
        def emit(self, record):
            if record.getMessage().startswith("answering: part 2 of"):
                done.append(action())

    logger, done, listener = logging.getLogger("pdatalog.progress"), [], Listener()
    logger.addHandler(listener), logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(listener), logger.setLevel(logging.NOTSET)
    assert done


def test_losing_workers_and_then_the_scheduler(tmp_path, monkeypatch):
    text = generate("tree_500")
    expected = pdatalog.Program(text).run()[0]
    with started(tmp_path) as processes, pdatalog.connect(processes.address) as client:
        workers = [processes.add_worker(), processes.add_worker()]
        client.wait_for_workers(2)
        # The second time, the only worker left is replaced by one that has never seen the facts.
        for action in (workers[0].kill, lambda: (workers[1].kill(), processes.add_worker())):
            with in_mid_run(action):
                found = pdatalog.Program(text).run(client=client)[0]
            assert (found.column("_2") == expected.column("_2")).all() and (
                found.probabilities == expected.probabilities
            ).all()
        monkeypatch.setattr(cluster, "_PATIENCE", 1)
        stop = in_mid_run(lambda: processes.scheduler.send_signal(signal.SIGSTOP))
        with stop, pytest.raises(pdatalog.ClusterError, match="does not answer"):
            pdatalog.Program(text).run(client=client)


@pytest.mark.parametrize("how", [signal.SIGSTOP, signal.SIGKILL])
def test_a_scheduler_that_does_not_answer(cli, tmp_path, monkeypatch, how):
    monkeypatch.setattr(cluster, "_PATIENCE", 1)
    with started(tmp_path) as processes:
        processes.scheduler.send_signal(how)
        status, output, error = cli("run", "implication", "--cluster", processes.address)
    assert (status, output) == (1, "") and error.startswith(
        f"error: the scheduler at {processes.address} does not answer"
    )


def test_the_local_cluster_listens_on_loopback_only():
    import psutil

    with pdatalog.connect("local") as client:
        assert len(pdatalog.Program(generate("tree_300")).run(client=client)[0]) == 90_000
        sockets = [
            each for own in (psutil.Process(), *psutil.Process().children(True)) for each in own.net_connections()
        ]
        assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
