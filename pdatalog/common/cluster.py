"""Tasks on a Dask cluster. Dask schedules them, and runs them again if a worker dies."""

import logging
import os
import pickle
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any
lazy import hashlib
lazy import subprocess
lazy import traceback
lazy from importlib import metadata

lazy from distributed import Client, KilledWorker, LocalCluster

from pdatalog.common.deadline import current_call
from pdatalog.common.errors import ClusterError, Error, UsageError, optional_module, within_limits
from pdatalog.common.tasks import PROCESSORS, Broadcast, as_task, sending_to

# Seconds that a scheduler may be silent, and that a cluster may be without workers; Dask would wait for ever.
_PATIENCE, _PATIENCE_FOR_WORKERS = 5.0, 15.0
# Enough to keep the workers busy, while few results wait in memory.
_TASKS_AHEAD_PER_THREAD = 4
# A worker is not told when a program is dropped, so it forgets the least recently used.
_MOST_SHIPMENTS_KEPT = 8
# Shipments for one task. Jobs that evict each other's data must not loop for ever.
_MOST_TRIES = 5


@contextmanager
def connect(address: str) -> Iterator[Any]:
    """A Dask client of the scheduler at this address or, for `local`, of a process per processor on loopback."""
    optional_module("distributed", "cluster", "a cluster")
    closing = ExitStack()
    try:
        try:
            client = _local_client(closing) if address == "local" else _client(address, closing)
        except (OSError, ValueError, RuntimeError) as fault:
            reason = "does not answer" if isinstance(fault, OSError) else f"cannot be used: {fault}"
            hint = "start one with `dask scheduler`, and give its address, as in tcp://127.0.0.1:8786; or use `local`"
            raise ClusterError(f"the scheduler at {address} {reason}", hint=hint) from None
        yield client
    finally:
        wait([_in_background(closing.close)], _PATIENCE)


def _client(address: str, closing: ExitStack) -> Any:
    # Dask's own timeout does not cover a scheduler that accepts the connection and then says nothing.
    reach = partial(Client, address, timeout=_PATIENCE, set_as_default=False)
    client = _in_background(reach).result(_PATIENCE + 1)
    closing.callback(client.close)
    return client


def _local_client(closing: ExitStack) -> Any:
    """The workers are a command of their own: those of `LocalCluster` would each run the user's script again."""
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    cluster = LocalCluster(**loopback, n_workers=0, silence_logs=logging.CRITICAL)
    closing.callback(cluster.close)
    command = [sys.executable, "-P", "-m", "dask", "worker", cluster.scheduler_address, f"--nworkers={PROCESSORS}"]
    command += ["--nthreads=1", "--memory-limit=0", f"--death-timeout={_PATIENCE_FOR_WORKERS}"]
    command += ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    silent = subprocess.DEVNULL
    workers = subprocess.Popen(command, stdin=silent, stdout=silent, stderr=silent, env=environment)
    closing.callback(workers.wait)
    closing.callback(workers.terminate)
    client = _client(cluster.scheduler_address, closing)
    while len(client.nthreads()) < PROCESSORS:
        if workers.poll() is not None:
            raise ClusterError("the local workers did not start", hint="run `dask worker` to see why")
        time.sleep(0.05)
    return client


def using(client: Any) -> AbstractContextManager[object]:
    """Within this, jobs are split among the client's workers."""
    if client is not None and not (hasattr(client, "submit") and hasattr(client, "scheduler")):
        raise UsageError("`client` must be a Dask client", hint='write `with pdatalog.connect("local") as client:`')
    return sending_to(None if client is None else _Cluster(client).run)


class _Cluster:
    def __init__(self, client: Any) -> None:
        self._client, self._idle_since = client, time.monotonic()

    def run(self, function: Callable[..., Any], tasks: list[Any], shared: tuple[Any, ...]) -> Iterator[Any]:
        broadcasts = {position: each for position, each in enumerate(shared) if isinstance(each, Broadcast)}
        others = [None if position in broadcasts else each for position, each in enumerate(shared)]
        job = Broadcast((call := current_call(), function, others))
        keys = job.key, {position: each.key for position, each in broadcasts.items()}
        shipments, unstarted, pending = [*broadcasts.values(), job], enumerate(tasks), deque[tuple[Any, Any]]()

        def start(task: tuple[int, Any]) -> tuple[Any, Any]:
            fraction = threads / (len(tasks) - task[0])
            return task, self._client.submit(_work, _pickled((keys, fraction, task[1])), pure=False)

        try:
            threads = self._ship(shipments)
            for _ in tasks:
                pending += map(start, islice(unstarted, max(_TASKS_AHEAD_PER_THREAD * threads - len(pending), 0)))
                for _ in range(_MOST_TRIES):
                    if (outcome := self._outcome(pending[0][1])) is not None:
                        break
                    # A worker that has joined, or been restarted, has not been sent what the tasks share.
                    threads = self._ship(shipments)
                    for position, (task, future) in enumerate(list(pending)):
                        if future.status == "finished" and future.type is type(None):
                            pending[position] = start(task)
                else:
                    raise ClusterError("the workers keep losing the job's data", hint="run fewer jobs at once")
                pending.popleft()
                if isinstance(result := pickle.loads(outcome), Error):
                    raise result
                call.shortfalls.update(result[1])
                yield result[0]
        except KilledWorker:
            hint = "they may need more memory: see `dask worker --memory-limit`"
            raise ClusterError("one task has killed every worker that tried it", hint=hint) from None
        except (OSError, CancelledError) as fault:
            raise self._lost(f"was lost ({type(fault).__name__})") from None
        except RuntimeError as fault:
            raise self._lost(f"cannot run the job: {' '.join(str(fault).split())}") from fault
        finally:
            for _, future in pending:
                future.release()
            _in_background(partial(self._client.run, _forget, job.key, on_error="ignore"))

    def _outcome(self, future: Any) -> bytes | None:
        try:
            return self._patiently(future.result)
        except Exception:
            # A task reports its own failures, so a worker that raises one may have other code.
            if future.status == "error":
                self._holdings()
            raise

    def _holdings(self) -> dict[str, list[str]]:
        """The shipments that each worker has. Only a worker with this very code is ever sent one."""
        held = {}
        for worker, reply in self._patiently(partial(self._client.run, _holdings, on_error="return")).items():
            if isinstance(reply, OSError):  # It has just left.
                continue
            if not isinstance(reply, tuple) or reply[0] != _build():
                has = reply[0] if isinstance(reply, tuple) else "another version of pdatalog"
                problem = f"cannot run pdatalog ({reply})" if isinstance(reply, Exception) else f"has {has}"
                message = f"the worker at {worker} {problem}, but this process has {_build()}"
                raise ClusterError(message, hint="install the same version everywhere, and restart the workers")
            held[worker] = reply[1]
        return held

    def _ship(self, shipments: list[Broadcast]) -> int:
        """To the workers that lack them. Returns the number of threads that all workers have."""
        if not self._patiently(self._client.nthreads):
            # An adaptive cluster starts a worker only once a task waits for it.
            self._patiently(self._client.submit(int, pure=False).result)
        held = self._holdings()
        for shipment in shipments:
            if lacking := [name for name, keys in held.items() if shipment.key not in keys]:
                to_those = partial(self._client.run, workers=lacking, on_error="ignore")
                self._patiently(partial(to_those, _keep, shipment.key, _pickled(shipment.content)))
        return max(sum(self._patiently(self._client.nthreads).values()), 1)

    def _patiently[Result](self, call: Callable[[], Result]) -> Result:
        """Dask waits for ever on a scheduler that has stopped, so ask it now and then whether it is there."""
        outcome = _in_background(call)
        while not wait([outcome], 1).done:
            if not wait([workers := _in_background(self._client.nthreads)], _PATIENCE).done or workers.exception():
                raise self._lost("does not answer")
            # A cluster's `plan` has the workers that it has asked for, which may wait long in a queue.
            if workers.result() or getattr(self._client.cluster, "plan", None):
                self._idle_since = time.monotonic()
            if time.monotonic() - self._idle_since > _PATIENCE_FOR_WORKERS:
                raise ClusterError("the cluster has no workers", hint="start some with `dask worker ADDRESS`")
        self._idle_since = time.monotonic()
        return outcome.result()

    def _lost(self, how: str) -> ClusterError:
        address = getattr(self._client.scheduler, "address", None)
        return ClusterError(f"the scheduler{f' at {address}' * bool(address)} {how}", hint="restart it, and run again")


def _in_background[Result](call: Callable[[], Result]) -> Future[Result]:
    """On a thread that never keeps the process from ending."""
    outcome = Future[Result]()

    def run() -> None:
        try:
            outcome.set_result(call())
        except BaseException as fault:
            outcome.set_exception(fault if isinstance(fault, Exception) else CancelledError())

    threading.Thread(target=run, daemon=True).start()
    return outcome


def _pickled(content: Any) -> bytes:
    """Bytes keep Dask from searching a user's tuples and text for its own keys and calls."""
    return optional_module("cloudpickle", "cluster", "a cluster").dumps(content, pickle.HIGHEST_PROTOCOL)


@cache
def _build() -> str:
    """A version number does not tell two states of the source apart."""
    package, digest = Path(__file__).parents[1], hashlib.sha256()
    for name in sorted(path.relative_to(package).as_posix() for path in package.rglob("*.py")):
        digest.update(f"{name}\0{(package / name).read_text('utf-8')}\0".encode())
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    return f"pdatalog {metadata.version('pdatalog')} (source {digest.hexdigest()[:12]}) on Python {python}"


# The rest runs on the workers. Each shipment is held as bytes until a task first needs it.
_shipments: dict[str, Any] = {}
_unpacking = threading.Lock()


def _holdings() -> tuple[str, list[str]]:
    return _build(), list(_shipments)


def _keep(key: str, content: bytes) -> None:
    _shipments[key] = content
    for oldest in list(_shipments)[:-_MOST_SHIPMENTS_KEPT]:
        _forget(oldest)


def _forget(key: str) -> None:
    _shipments.pop(key, None)


def _unpacked(key: str) -> Any:
    with _unpacking:
        if isinstance(content := _shipments[key], bytes):
            content = pickle.loads(content)
        _forget(key)
        _shipments[key] = content
        return content


def _work(order: bytes) -> bytes | None:
    """The pickled error, or result and shortfalls; or None if this worker lacks a shipment."""
    (job, broadcasts), fraction, task = pickle.loads(order)
    try:
        with within_limits():
            try:
                call, function, shared = _unpacked(job)
                shared = [_unpacked(broadcasts[at]) if at in broadcasts else each for at, each in enumerate(shared)]
            except KeyError:
                return None
            return _pickled((as_task(call, function, fraction, *shared, task), call.shortfalls.copy()))
    except Error as error:
        return _pickled(error)
    except Exception as fault:
        message = f"a task failed on a worker: {type(fault).__name__}: {fault}"
        failure = ClusterError(message, hint="check that worker's disk and libraries, or run without the cluster")
        failure.add_note(traceback.format_exc())
        return _pickled(failure)
