"""The islands of one run as tasks: their seeds, their share of the budget, and their end at the deadline."""

from collections.abc import Iterator
from dataclasses import dataclass

from pdatalog.common.arrays import Array
from pdatalog.common.tasks import parallel_map
from pdatalog.infer.annealing.circuit import Circuit
from pdatalog.infer.annealing.island import Course, Island, run_island
from pdatalog.infer.problem import OutOfTime
from pdatalog.infer.settings import Budget

# No island is so long that fewer would fit in the budget, unless it has the fewest steps that make a path.
FEWEST_ISLANDS, FEWEST_STEPS = 24, 8
TOO_LATE = "more annealing than the budget allows"


@dataclass
class Fleet:
    """Runs islands, each with a seed of its own. No result depends on the processors or the clock."""

    seed: int
    budget: Budget
    # The steps and counts that fit in the budget, and the counts for each step along the path.
    work: float
    counting: float
    launched: int = 0
    cancelled: bool = False

    @property
    def most_steps(self) -> int:
        return max(int(self.work / FEWEST_ISLANDS / (1 + self.counting)), FEWEST_STEPS)

    def next_seed(self) -> tuple[int, int]:
        self.launched += 1
        return self.seed, self.launched

    def run(self, circuit: Circuit, paths: list[Array], steps: int, counts: int) -> Iterator[Island]:
        """An island for each path. At the deadline it yields those that finished, and then raises."""
        courses = [Course(path, steps, counts, self.next_seed()) for path in paths]
        finished = 0
        for island in parallel_map(Fleet._run_one, courses, self, circuit):
            if island:
                finished += 1
                yield island
        if finished < len(courses):
            raise OutOfTime(TOO_LATE)

    def _run_one(self, circuit: Circuit, course: Course) -> Island | None:
        return None if self._is_over() else run_island(circuit, course, self._is_over)

    def _is_over(self) -> bool:
        return self.cancelled or self.budget.left < 0
