"""Tasks on a Dask cluster. Dask schedules them, and runs them again if a worker dies."""

import logging
import pickle
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, wait
from contextlib import contextmanager
from functools import partial
from typing import Any

from pdatalog.errors import ClusterError, Error, UsageError, within_limits
from pdatalog.extras import optional_module
from pdatalog.splitting import PROCESSORS, Lasting, as_task, sending_to, started_ahead

# How long a scheduler may be silent, and how long a cluster may be without workers.
_PATIENCE, _PATIENCE_FOR_WORKERS = 5.0, 15.0
_TASKS_AHEAD_PER_THREAD = 4
_MOST_SHIPMENTS_KEPT = 8
_MOST_TRIES = 5


@contextmanager
def connect(address: str) -> Iterator[Any]:
    """A Dask client of the scheduler at this address or, for `local`, of a process per processor on loopback."""
    distributed = optional_module("distributed", "cluster", "a cluster")
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        if address == "local":
            client = _local_client(distributed)
        else:
            # Dask's own timeout does not cover a scheduler that accepts the connection and then says nothing.
            reach = partial(distributed.Client, address, timeout=_PATIENCE, set_as_default=False)
            client = _in_background(reach).result(_PATIENCE + 1)
    except (OSError, ValueError, RuntimeError) as fault:
        reason = "does not answer" if isinstance(fault, OSError) else f"cannot be used: {fault}"
        hint = "start one with `dask scheduler`, and give its address, as in tcp://127.0.0.1:8786; or use `local`"
        raise ClusterError(f"the scheduler at {address} {reason}", hint=hint) from None
    try:
        yield client
    finally:
        wait([_in_background(lambda: [each.close() for each in (client, client.cluster) if each])], _PATIENCE)


def _local_client(distributed: Any) -> Any:
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    sizes = {"n_workers": PROCESSORS, "threads_per_worker": 1, "memory_limit": 0}
    cluster = distributed.LocalCluster(**loopback, **sizes, silence_logs=logging.CRITICAL)
    return distributed.Client(cluster, set_as_default=False)


@contextmanager
def using(client: Any) -> Iterator[None]:
    """Within this, jobs are split among the client's workers."""
    if client is not None and not (hasattr(client, "submit") and hasattr(client, "scheduler")):
        raise UsageError("`client` must be a Dask client", hint='write `with pdatalog.connect("local") as client:`')
    with sending_to(None if client is None else _Cluster(client)):
        yield


class _Cluster:
    def __init__(self, client: Any) -> None:
        self._client, self._idle_since = client, time.monotonic()

    def run[Result](
        self, function: Callable[..., Result], tasks: list[Any], shared: tuple[Any, ...]
    ) -> Iterator[Result]:
        from distributed import KilledWorker

        lasting = {position: each for position, each in enumerate(shared) if isinstance(each, Lasting)}
        job = Lasting((function, [None if position in lasting else each for position, each in enumerate(shared)]))
        keys, pending = (job.key, {position: each.key for position, each in lasting.items()}), set[Any]()

        def start(task: Any) -> tuple[Any, Any]:
            pending.add(future := self._client.submit(_work, _pickled((keys, task)), pure=False))
            return task, future

        try:
            threads = self._ship([*lasting.values(), job])
            for task, future in started_ahead(map(start, tasks), _TASKS_AHEAD_PER_THREAD * threads):
                for _ in range(_MOST_TRIES):
                    outcome = self._patiently(future.result)
                    pending.discard(future)
                    if outcome is not None:
                        break
                    # A worker that has joined, or been restarted, has not been sent what the tasks share.
                    self._ship([*lasting.values(), job])
                    future = start(task)[1]
                else:
                    raise ClusterError("the workers keep losing the job's data", hint="run fewer jobs at once")
                if isinstance(result := pickle.loads(outcome), Error):
                    raise result
                yield result
        except KilledWorker:
            hint = "they may need more memory: see `dask worker --memory-limit`"
            raise ClusterError("one task has killed every worker that tried it", hint=hint) from None
        except ImportError as fault:
            raise ClusterError(
                f"a worker cannot run pdatalog: {fault}", hint="install the same version on each"
            ) from None
        except (OSError, CancelledError, RuntimeError) as fault:
            raise self._lost(f"was lost ({type(fault).__name__})") from None
        finally:
            for future in pending:
                future.release()
            _in_background(partial(self._client.run, _forget, job.key, on_error="ignore"))

    def _ship(self, shipments: list[Lasting]) -> int:
        """To the workers that lack them. Returns the number of threads that all workers have."""
        self._patiently(partial(self._client.wait_for_workers, 1))
        held = self._patiently(partial(self._client.run, _holdings, on_error="return"))
        for fault in (each for each in held.values() if isinstance(each, ImportError)):
            raise fault
        for shipment in shipments:
            if lacking := [name for name, keys in held.items() if isinstance(keys, list) and shipment.key not in keys]:
                content = _pickled(shipment.content)
                self._patiently(
                    partial(self._client.run, _keep, shipment.key, content, workers=lacking, on_error="ignore")
                )
        return max(sum(self._patiently(self._client.nthreads).values()), 1)

    def _patiently[Result](self, call: Callable[[], Result]) -> Result:
        """Dask waits for ever on a scheduler that has stopped, so ask it now and then whether it is there."""
        outcome = _in_background(call)
        while not wait([outcome], 1).done:
            if not wait([workers := _in_background(self._client.nthreads)], _PATIENCE).done or workers.exception():
                raise self._lost("does not answer")
            self._idle_since = time.monotonic() if workers.result() else self._idle_since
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


# The rest runs on the workers. Each shipment is held as bytes until a task first needs it.
_shipments: dict[str, Any] = {}
_unpacking = threading.Lock()


def _holdings() -> list[str]:
    return list(_shipments)


def _keep(key: str, content: bytes) -> None:
    _shipments[key] = content
    for oldest in list(_shipments)[:-_MOST_SHIPMENTS_KEPT]:
        _forget(oldest)


def _forget(key: str) -> None:
    _shipments.pop(key, None)


def _unpacked(key: str) -> Any:
    with _unpacking:
        content = _shipments[key]
        if isinstance(content, bytes):
            content = pickle.loads(content)
        _forget(key)
        _shipments[key] = content
        return content


def _work(order: bytes) -> bytes | None:
    """The pickled result or error, or None if this worker lacks a shipment."""
    (job, lasting), task = pickle.loads(order)
    try:
        function, shared = _unpacked(job)
        shared = [_unpacked(lasting[position]) if position in lasting else each for position, each in enumerate(shared)]
    except KeyError:
        return None
    try:
        with within_limits():
            return _pickled(as_task(function, *shared, task))
    except Error as error:
        return _pickled(error)
