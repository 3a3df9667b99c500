"""What every method of inference looks like: it makes a plan, which has a cost and can be evaluated."""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

from pdatalog.common.arrays import Array
from pdatalog.infer.problem import Marginals, Problem
from pdatalog.infer.settings import Accuracy, Budget, Settings

# Both a method and its plan may raise TooHard.
type Method = Callable[[Batch, Solver], Plan]


class Batch(NamedTuple):
    """Problems that differ only in their rules' weights, which have a column each."""

    problem: Problem
    fires: Array
    fails: Array
    # The answers will be multiplied by at most this, and their errors with them.
    scale: float = 1

    @classmethod
    def of(cls, problem: Problem, scale: float = 1) -> Batch:
        return cls(problem, problem.program.fires[:, None], problem.program.fails[:, None], scale)

    @property
    def size(self) -> int:
        return self.fires.shape[1]

    def columns(self, start: int, count: int) -> Batch:
        return self._replace(fires=self.fires[:, start : start + count], fails=self.fails[:, start : start + count])

    def first(self) -> Problem:
        program = self.problem.program.changed(fires=self.fires[:, 0].copy(), fails=self.fails[:, 0].copy())
        return self.problem._replace(program=program)


class Cost(NamedTuple):
    """The seconds for the whole batch, and the bytes for each of its columns."""

    seconds: float
    bytes: float


# Such a plan is worth a try at once, but only on one column.
UNKNOWN_COST = Cost(0, math.inf)


class Plan(Protocol):
    @property
    def cost(self) -> Cost: ...

    @property
    def description(self) -> str: ...

    def evaluate(self) -> Marginals:
        """A row for each query and a column for each problem. An exact method marks the rows that it leaves open."""


class Attempt(NamedTuple):
    """A plan for one problem, whose cost only running it tells."""

    description: str
    run: Callable[[], Marginals]
    cost: Cost = UNKNOWN_COST

    def evaluate(self) -> Marginals:
        return Marginals(*[field[:, None] for field in self.run()])


class Solver(Protocol):
    """What a method may ask of the strategy that runs it."""

    settings: Settings
    budget: Budget
    accuracy: Accuracy

    def marginals(self, problem: Problem) -> Marginals: ...

    def nested(self, budget: Budget) -> Solver:
        """For parts of a problem. It splits nothing further, and marks as bounds what it cannot answer exactly."""
