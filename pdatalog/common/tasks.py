"""One way to split a job into tasks, which run on this machine's processors or on a cluster."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import partial
from typing import Any
lazy from concurrent.futures import ThreadPoolExecutor

from pdatalog.common.deadline import Call, current_call, within

PROCESSORS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Broadcast:
    """What many jobs share, such as a program's facts. A worker is sent it once, and keeps it for the next job."""

    def __init__(self, content: Any) -> None:
        self.content, self.key = content, os.urandom(12).hex()


# Another way to run `parallel_map`.
type Workers = Callable[[Callable[..., Any], list[Any], tuple[Any, ...]], Iterator[Any]]

_workers = ContextVar[Workers | None]("workers", default=None)
# A task is never split again: the processors are taken.
_in_a_task = ContextVar("in_a_task", default=False)


def sending_to(workers: Workers | None) -> AbstractContextManager[object]:
    return _workers.set(workers or _workers.get())


def has_cluster() -> bool:
    return _workers.get() is not None and not _in_a_task.get()


def parallel_map[Result](function: Callable[..., Result], tasks: Iterable[Any], *shared: Any) -> Iterator[Result]:
    """`function(*shared, task)` for each task, in order. Only a few results are ever waiting to be taken."""
    tasks, workers = list(tasks), _workers.get()
    if workers and has_cluster() and len(tasks) > 1:
        return workers(function, tasks, shared)
    contents = [each.content if isinstance(each, Broadcast) else each for each in shared]
    return in_threads(partial(function, *contents), tasks)


def in_parallel[Task, Result](function: Callable[[Task], Result], tasks: Iterable[Task]) -> list[Result]:
    """For tasks that have to share this process's memory."""
    return list(in_threads(function, list(tasks)))


def in_threads[Task, Result](function: Callable[[Task], Result], tasks: list[Task]) -> Iterator[Result]:
    """A failure or Ctrl-C cancels the tasks that have not begun."""
    call, to_do = current_call(), range(len(tasks), 0, -1)
    if len(tasks) < 2 or PROCESSORS < 2 or _in_a_task.get():
        for task, count in zip(tasks, to_do):
            with within(call, 1 / count):
                result = function(task)
            yield result
        return
    pool = ThreadPoolExecutor(PROCESSORS, "pdatalog")
    try:
        fractions = (PROCESSORS / count for count in to_do)
        yield from pool.map(partial(as_task, call, function), fractions, tasks, buffersize=3 * PROCESSORS)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def as_task[Result](call: Call, function: Callable[..., Result], fraction: float, *arguments: Any) -> Result:
    """It may take this fraction of the time that the call has left for all its tasks."""
    with _in_a_task.set(True), within(call, fraction):
        return function(*arguments)
