"""One way to split a job into tasks, which run on this machine's processors or on a cluster."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, Protocol
lazy from concurrent.futures import ThreadPoolExecutor

PROCESSORS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Broadcast:
    """What many jobs share, such as a program's facts. A worker is sent it once, and keeps it for the next job."""

    def __init__(self, content: Any) -> None:
        self.content, self.key = content, os.urandom(12).hex()


class Workers(Protocol):
    def run[Result](
        self, function: Callable[..., Result], tasks: list[Any], shared: tuple[Any, ...]
    ) -> Iterator[Result]: ...


_workers = ContextVar[Workers | None]("workers", default=None)
# A task is never split again: the processors are taken.
_in_a_task = ContextVar("in_a_task", default=False)


@contextmanager
def sending_to(workers: Workers | None) -> Iterator[None]:
    token = _workers.set(workers or _workers.get())
    try:
        yield
    finally:
        _workers.reset(token)


def has_cluster() -> bool:
    return _workers.get() is not None and not _in_a_task.get()


def parallel_map[Result](function: Callable[..., Result], tasks: Iterable[Any], *shared: Any) -> Iterator[Result]:
    """`function(*shared, task)` for each task, in order. Only a few results are ever waiting to be taken."""
    tasks, workers = list(tasks), _workers.get()
    if workers and has_cluster() and len(tasks) > 1:
        return workers.run(function, tasks, shared)
    return in_threads(
        partial(function, *[each.content if isinstance(each, Broadcast) else each for each in shared]), tasks
    )


def in_parallel[Task, Result](function: Callable[[Task], Result], tasks: Iterable[Task]) -> list[Result]:
    """For tasks that have to share this process's memory."""
    return list(in_threads(function, list(tasks)))


def in_threads[Task, Result](function: Callable[[Task], Result], tasks: list[Task]) -> Iterator[Result]:
    """A failure or Ctrl-C cancels the tasks that have not begun."""
    if len(tasks) < 2 or PROCESSORS < 2 or _in_a_task.get():
        yield from map(function, tasks)
        return
    pool = ThreadPoolExecutor(PROCESSORS, "pdatalog")
    try:
        futures = (pool.submit(as_task, function, task) for task in tasks)
        yield from (future.result() for future in started_ahead(futures, 3 * PROCESSORS))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def started_ahead[Task](started: Iterable[Task], count: int) -> Iterator[Task]:
    """The items of a lazy sequence, each once `count` more have been taken from it."""
    waiting = deque[Task]()
    for each in started:
        waiting.append(each)
        if len(waiting) > count:
            yield waiting.popleft()
    while waiting:
        yield waiting.popleft()


def as_task[Result](function: Callable[..., Result], *arguments: Any) -> Result:
    token = _in_a_task.set(True)
    try:
        return function(*arguments)
    finally:
        _in_a_task.reset(token)
