"""The one deadline that all the inference of a call shares. Grounding and compiling do not count towards it."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from pdatalog.common import limits
from pdatalog.common.errors import BudgetError
from pdatalog.common.log import notices

# Shares are only guesses, so the pieces of a call share out only what follows this much of its budget.
UNHURRIED = 0.7


class Stopwatch:
    """It runs while any thread is within `running`."""

    def __init__(self, clock: Callable[[], float], spent: float = 0, runners: int = 0) -> None:
        self._clock, self._lock = clock, threading.RLock()
        self._spent, self._runners, self._since = spent, runners, clock()

    def __reduce__(self) -> tuple[type[Stopwatch], tuple[object, ...]]:
        """Another machine has another clock."""
        return Stopwatch, (self._clock, self.spent, self._runners)

    @property
    def spent(self) -> float:
        with self._lock:
            return self._spent + (self._clock() - self._since if self._runners else 0)

    @contextmanager
    def running(self) -> Iterator[None]:
        self._join(1)
        try:
            yield
        finally:
            self._join(-1)

    def _join(self, runners: int) -> None:
        with self._lock:
            self._spent, self._since = self.spent, self._clock()
            self._runners += runners


compiling = Stopwatch(time.monotonic)


def now() -> float:
    """Seconds on a clock that stands still while kernels are compiled or loaded."""
    return time.monotonic() - compiling.spent


class Call(NamedTuple):
    seconds: float
    stopwatch: Stopwatch
    # The reading of the stopwatch at which the present piece of work has had its share.
    share_ends: float
    # What the deadline has cut short, as ends of sentences.
    shortfalls: set[str]

    @classmethod
    def of(cls, seconds: float) -> Call:
        return cls(seconds, Stopwatch(now), seconds, set())

    @property
    def left(self) -> float:
        return self.seconds - self.stopwatch.spent

    @property
    def share_left(self) -> float:
        """The seconds until the present piece of work should make way for the others."""
        return self.share_ends - self.stopwatch.spent


_call = ContextVar[Call | None]("call", default=None)


def current_call() -> Call:
    return _call.get() or Call.of(math.inf)


def within(call: Call, fraction: float = 1) -> AbstractContextManager[object]:
    """For a piece of work that is this fraction of what remains to be done in the call's present share."""
    if fraction < 1 and call.seconds < math.inf:
        start = max(call.stopwatch.spent, UNHURRIED * call.seconds)
        call = call._replace(share_ends=start + fraction * (call.share_ends - start))
    return _call.set(call)


def portion(fraction: float) -> AbstractContextManager[object]:
    return within(current_call(), fraction)


@contextmanager
def one_call(seconds: float) -> Iterator[None]:
    """A call within a call shares its deadline. The outer one ends by saying what was cut short."""
    if current_call().seconds < math.inf:
        yield
        return
    with within(call := Call.of(seconds)):
        yield
    for shortfall in sorted(call.shortfalls):
        notices.warning("the budget of %g s ran out, so %s", seconds, shortfall)


class EndlessGrounding(BudgetError):
    """The rule that was being joined catches this, to add its name and place."""


# The call, the seconds that the present grounding may take, and when they end if no inference comes between.
_grounding = ContextVar[tuple[Call, float, float] | None]("grounding", default=None)


@contextmanager
def grounding() -> Iterator[None]:
    """Each grounding has a limit of its own, so that a job in parts may take as long as it needs."""
    call = current_call()
    seconds = max(limits.GROUNDING_SECONDS, limits.GROUNDING_BUDGETS * call.seconds)
    with _grounding.set(_grounding.get() or (call, seconds, now() + seconds - call.stopwatch.spent)):
        yield


def poll_grounding() -> None:
    if (limit := _grounding.get()) and time.monotonic() > limit[2] and now() - limit[0].stopwatch.spent > limit[2]:
        hint = "check that the goals share the variables that they should, or raise `--budget`"
        raise EndlessGrounding(f"grounding has taken over {limit[1]:g} s", hint=hint)
