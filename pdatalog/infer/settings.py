"""How inference is to answer, and the time and memory that it may take."""

import math
import time
from typing import NamedTuple

from pdatalog.common.memory import address_space_left, memory_limit
from pdatalog.infer.problem import OutOfTime, TooHard

METHODS = ("auto", "exact", "sieve", "bounds", "sample")
ABSOLUTE_ERROR = 1e-10
RELATIVE_ERROR = 1e-6
# With the ground program and the interpreter, a run stays within about 4 GB.
_TABLE_BYTES = 3e9
_TABLE_SHARE = 0.4
# However late it is, work this small is done exactly.
_ALWAYS_ALLOWED = 0.02


class Settings(NamedTuple):
    method: str = "auto"
    tolerance: float = 0.005
    seed: int = 0
    seconds: float = 30.0
    # A query that is surely below this, or surely not among the `top` likeliest, may be answered with 0.
    floor: float = 0.0
    top: int | None = None


class Accuracy(NamedTuple):
    """The absolute error allowed, and whether the chances of true, and of false, must be precise relatively too."""

    absolute: float = ABSOLUTE_ERROR
    true: bool = True
    false: bool = False


class Budget:
    def __init__(self, seconds: float, spent: float = 0) -> None:
        self._seconds, self._deadline = seconds, time.monotonic() + seconds - spent

    def __reduce__(self) -> tuple[type[Budget], tuple[float, float]]:
        """Another machine has another clock."""
        return Budget, (self._seconds, self._seconds - self.remaining)

    @property
    def remaining(self) -> float:
        return max(self._deadline - time.monotonic(), _ALWAYS_ALLOWED)

    def require(self, seconds: float, memory: float = 0) -> None:
        room = min(_TABLE_BYTES, _TABLE_SHARE * memory_limit(), address_space_left() / 2 if memory > 1e7 else math.inf)
        if memory > room:
            needed, allowed = told_apart(memory / 1e9, room / 1e9)
            raise TooHard(f"about {needed} GB for its tables, and the limit on memory leaves them {allowed} GB")
        if seconds > (remaining := self.remaining):
            needed, allowed = told_apart(seconds, min(remaining, self._seconds))
            left = "" if float(needed) > self._seconds else f"the {allowed} s left of "
            raise OutOfTime(f"about {needed} s, which is over {left}the budget of {self._seconds:g} s")


def told_apart(needed: float, allowed: float) -> tuple[str, str]:
    """Both with two digits, or as many more as show their difference."""
    shown = ((f"{float(f'{needed:.{digits}g}'):g}", f"{float(f'{allowed:.{digits}g}'):g}") for digits in range(2, 7))
    return next((pair for pair in shown if pair[0] != pair[1]), (repr(needed), repr(allowed)))
