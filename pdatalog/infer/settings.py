"""How inference is to answer, and the time and memory that it may take."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from copy import copy
from typing import NamedTuple

from pdatalog.common.deadline import UNHURRIED, current_call, now
from pdatalog.common.memory import address_space_left, memory_limit
from pdatalog.infer.problem import OutOfTime, TooHard

METHODS = ("auto", "exact", "sieve", "bounds", "sample", "anneal")
ABSOLUTE_ERROR = 1e-10
RELATIVE_ERROR = 1e-6
# With the ground program and the interpreter, a run stays within about 4 GB.
_TABLE_BYTES = 3e9
_TABLE_SHARE = 0.4
# However late it is, work this small is done exactly, as sampling would take no less.
_ALWAYS_ALLOWED, _ALWAYS_ALLOWED_PER_COLUMN = 0.02, 0.001
# The share of the budget that exact methods leave for estimates, where those may follow.
SHARE_FOR_ESTIMATES = 1 - UNHURRIED
# A forecast can be this many times too high, so where nothing else would answer, such work gets a trial.
_WORST_FORECAST = 5
# Work is judged by its pace after this share of its time, and never sooner than these seconds.
_TRIAL_SHARE, _SHORTEST_TRIAL = 0.15, 0.1
# It is given up if at that pace it would take this many times its time: before the deadline, and after it.
_WORST_PACE, _SLIGHTLY_LATE = 2, 1.1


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
    """At most these seconds from now, and none after the call's deadline. Exact methods leave the share `reserved`."""

    def __init__(self, seconds: float, *, reserved: float = 0) -> None:
        call = current_call()
        left, is_all = min(seconds, call.left), seconds >= call.left
        self._end, self._whole = now() + left, call.seconds if is_all else seconds
        self._reserve, self._is_last_resort = reserved * self._whole, is_all and not reserved
        self._least = _ALWAYS_ALLOWED

    def __getstate__(self) -> dict[str, float]:
        """Another machine has another clock."""
        return vars(self) | {"_end": self._end - now()}

    def __setstate__(self, state: dict[str, float]) -> None:
        vars(self).update(state, _end=now() + state["_end"])

    @property
    def remaining(self) -> float:
        """For exact methods."""
        return max(self._end - self._reserve - now(), self._least)

    @property
    def is_late(self) -> bool:
        """Whether exact methods have had their time."""
        return self.remaining <= self._least

    @property
    def left(self) -> float:
        """Until the deadline itself, and negative after it."""
        return self._end - now()

    @property
    def share_left(self) -> float:
        """An estimate that is of any use stops when this is negative, as other work may be waiting."""
        return min(self.left, current_call().share_left)

    def for_batch(self, columns: int) -> Budget:
        wider = copy(self)
        wider._least = max(_ALWAYS_ALLOWED, _ALWAYS_ALLOWED_PER_COLUMN * columns)
        return wider

    def cut_short(self) -> None:
        """An estimate calls this when it stops before it has reached the tolerance."""
        current_call().shortfalls.add("some intervals are wider than the tolerance")

    def allows(self, seconds: float) -> bool:
        """Whether to begin work with this forecast."""
        return seconds <= self.remaining * (_WORST_FORECAST if self._is_last_resort and not self.is_late else 1)

    def require(self, seconds: float, memory: float = 0) -> None:
        room = min(_TABLE_BYTES, _TABLE_SHARE * memory_limit(), address_space_left() / 2 if memory > 1e7 else math.inf)
        if memory > room:
            needed, allowed = told_apart(memory / 1e9, room / 1e9)
            raise TooHard(f"about {needed} GB for its tables, and the limit on memory leaves them {allowed} GB")
        if not self.allows(seconds):
            raise self._too_slow(seconds, self.remaining)

    def enforced(self) -> AbstractContextManager[object]:
        """For exact work that starts now: within this, `poll` raises once it cannot end in time."""
        started, allowed = now(), self.remaining
        trial = max(_TRIAL_SHARE * allowed, _SHORTEST_TRIAL)

        def check(done: float) -> None:
            if (elapsed := now() - started) < trial:
                return
            if done and elapsed / done > allowed * (_SLIGHTLY_LATE if elapsed > allowed else _WORST_PACE):
                raise self._too_slow(elapsed / done, allowed)
            if not done and elapsed > allowed:
                raise OutOfTime(f"more time than the budget of {self._whole:g} s")

        return _check.set(check)

    def _too_slow(self, seconds: float, remaining: float) -> OutOfTime:
        needed, allowed = told_apart(seconds, min(remaining, self._whole))
        left = "" if float(needed) > self._whole else f"the {allowed} s left of "
        return OutOfTime(f"about {needed} s, which is over {left}the budget of {self._whole:g} s")


_check = ContextVar[Callable[[float], None] | None]("check", default=None)


def poll(done: float = 0) -> None:
    """A long loop calls this often, with the share of its work that is done if it knows that. It may raise."""
    if check := _check.get():
        check(done)


def told_apart(needed: float, allowed: float) -> tuple[str, str]:
    """Both with two digits, or as many more as show their difference."""
    shown = ((f"{float(f'{needed:.{digits}g}'):g}", f"{float(f'{allowed:.{digits}g}'):g}") for digits in range(2, 7))
    return next((pair for pair in shown if pair[0] != pair[1]), (repr(needed), repr(allowed)))
