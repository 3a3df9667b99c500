"""The time and memory that inference may take."""

import time

from pdatalog.infer.problem import TooHard

DEFAULT_SECONDS = 30.0
# With the ground program and the interpreter, a run stays within about 4 GB.
_TABLE_BYTES = 3e9
# However late it is, work this small is done exactly.
_ALWAYS_ALLOWED = 0.02


class Budget:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.bytes = _TABLE_BYTES
        self._deadline = time.monotonic() + seconds

    @property
    def remaining(self) -> float:
        return max(self._deadline - time.monotonic(), _ALWAYS_ALLOWED)

    def require(self, seconds: float, memory: float = 0) -> None:
        if seconds > self.remaining or memory > self.bytes:
            space = f" and {memory / 1e9:.2g} GB" if memory >= 1e8 else ""
            raise TooHard(f"about {seconds:.2g} s{space}")
