"""Compiling with numba, whose cache may save time but never fails a query."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import numba
from numba.core.caching import FunctionCache

from pdatalog.common.deadline import compiling
from pdatalog.common.log import notices


def jit[Result](function: Callable[..., Result], **options: Any) -> Callable[..., Result]:
    if numba.config.DISABLE_JIT:
        return function
    compiled = numba.njit(function, nogil=True, error_model="numpy", **options)
    compiled.compile = compiling.running()(compiled.compile)
    with suppress(RuntimeError):  # no folder to cache in
        compiled._cache = _ForgivingCache(function)
    return compiled


class _ForgivingCache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            found = super().load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise anything
            found = None
            with suppress(OSError):
                self.flush()
        # Two processes that compile at once can give two signatures the same file.
        if found is None or found.signature.args != tuple(signature):
            _announce()
            return None
        return found

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, compiled)


@cache
def _announce() -> None:
    notices.warning("compiling kernels for large inputs; later runs reuse them")
