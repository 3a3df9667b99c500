"""How inference is to answer, and the time and memory that it may take."""

import time
from typing import NamedTuple

from pdatalog.infer.problem import TooHard
from pdatalog.memory import address_space_left, memory_limit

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
    def __init__(self, seconds: float) -> None:
        self._deadline = time.monotonic() + seconds

    def __reduce__(self) -> tuple[type[Budget], tuple[float]]:
        """Another machine has another clock."""
        return Budget, (self.remaining,)

    @property
    def remaining(self) -> float:
        return max(self._deadline - time.monotonic(), _ALWAYS_ALLOWED)

    def require(self, seconds: float, memory: float = 0) -> None:
        if (
            seconds > self.remaining
            or memory > min(_TABLE_BYTES, _TABLE_SHARE * memory_limit())
            or (memory > 1e7 and memory > address_space_left() / 2)
        ):
            space = f" and {memory / 1e9:.2g} GB" if memory >= 1e8 else ""
            raise TooHard(f"about {seconds:.2g} s{space}")
