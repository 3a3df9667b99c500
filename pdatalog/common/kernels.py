"""Hot loops, written once: interpreted while the inputs are small, compiled when that pays."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from pdatalog.common.deadline import compiling
from pdatalog.common.memory import address_space_left
lazy from pdatalog.common.jit import jit

# Array elements that can be interpreted in the time that it takes to load numba, or one more kernel.
_WORTH_LOADING_NUMBA = 300_000
_WORTH_LOADING_A_KERNEL = 3_000
# Elements. A call this large is never alone, so waiting for the total would only waste time.
_LARGE_CALL = 40_000
# Bytes of address space to have left before compiling, since LLVM aborts when it runs out.
_ROOM_FOR_NUMBA, _ROOM_FOR_A_KERNEL = 400e6, 50e6


class Kernel[**Arguments, Result]:
    """A function over numbers, flat arrays and tuples of them, which it may only index and measure with `len`.

    The length of its first array stands for the work of a call.
    """

    _lock = threading.Lock()
    _interpreted_in_all = 0
    _numba_loaded = False

    def __init__(self, function: Callable[Arguments, Result]) -> None:
        self.interpreted: Callable[..., Result] = function
        self._compiled: Any = None
        self._work = 0

    def __call__(self, *arguments: Arguments.args, **_: Arguments.kwargs) -> Result:
        if self._compiled is None:
            work = next(argument.size for argument in arguments if isinstance(argument, np.ndarray))
            self._work += work
            Kernel._interpreted_in_all += work
            if Kernel._numba_loaded:
                pays = self._work > _WORTH_LOADING_A_KERNEL
            else:
                pays = work > _LARGE_CALL or Kernel._interpreted_in_all > _WORTH_LOADING_NUMBA
            if pays:
                self._compile()
        if self._compiled is None or self._compiled is self.interpreted:
            return self.interpreted(*map(_viewed, arguments))
        return self._compiled(*arguments)

    @property
    def is_compiled(self) -> bool:
        return self._compiled is not None

    def compiled(self, *arguments: Any) -> Result:
        """Run the compiled form, whatever the size of the input."""
        return (self._compiled or self._compile())(*arguments)

    def _compile(self) -> Any:
        with compiling.running(), Kernel._lock:
            if address_space_left() < (_ROOM_FOR_A_KERNEL if Kernel._numba_loaded else _ROOM_FOR_NUMBA):
                raise MemoryError
            self._compiled = self._compiled or jit(self.interpreted)
            Kernel._numba_loaded = True
            return self._compiled


def _viewed(argument: Any) -> Any:
    """A memoryview yields Python numbers, which are much faster than numpy's scalars."""
    if isinstance(argument, np.ndarray):
        return argument.data
    return tuple(map(_viewed, argument)) if isinstance(argument, tuple) else argument
