"""One way to split a job into tasks."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from pdatalog.kernels import in_parallel

Result = TypeVar("Result")


def share_out(function: Callable[..., Result], tasks: Iterable[Any], *shared: Any) -> Iterator[Result]:
    """`function(*shared, task)` for each task, in order."""
    return iter(in_parallel(lambda task: function(*shared, task), tasks))
