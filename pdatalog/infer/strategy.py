"""Sends each core down the cheapest route that answers it."""

import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from pdatalog.common.probabilities import BOUNDS
from pdatalog.infer import bounds
from pdatalog.infer.diagrams import count_by_diagrams
from pdatalog.infer.elimination.plan import Elimination, Imprecise
from pdatalog.infer.problem import Marginals, Problem, TooHard
from pdatalog.infer.reduce.cores import Cores
from pdatalog.infer.reduce.cycles import structure_of
from pdatalog.infer.reduce.separation import by_label, copy_cones, relevant, separated
from pdatalog.infer.sampling import sample
from pdatalog.infer.settings import Accuracy, Budget, Settings

# Simplifies a part of a core afresh, and solves what is left by the given routes.
type Resolve = Callable[[Problem, Strategy], Marginals]

# The method of inner routes, which leave what they cannot answer exactly to their caller.
_GIVE_UP = "give up"
_CELLS_PER_BATCH = 4e6
_RULES_PER_FIRST_BATCH = 40_000
# A plan this slow is worth a short try of the other routes first.
_SLOW_SECONDS = 0.3
_SHARE_FOR_DIAGRAMS = 1 / 30
# Once this many attempts on cores of about one size have failed and taken this long, such cores are not attempted.
_FAILURES_TO_GIVE_UP = 3
_WASTED_SECONDS = 1.5
_COPIED_RULES_PER_SECOND = 2e6
_RULES_WORTH_REMEMBERING = 40
_CONES_PROBED = 8
_LEAST_SCALE = 0.25
_MOST_REMEMBERED = 4000


@dataclass
class CoreCache:
    """What the parts of one query learn from each other."""

    # The answers to cores, and the scale that any samples were drawn for, by a digest of the core.
    solved: dict[bytes, tuple[float, Marginals]] = field(default_factory=dict)
    # The rules, the seconds lost and the reason of each core that was too hard.
    failures: list[tuple[int, float, TooHard]] = field(default_factory=list)
    seconds_spent: float = 0


class Strategy:
    """Without `resolve` no core is split."""

    def __init__(
        self,
        settings: Settings,
        budget: Budget,
        accuracy: Accuracy,
        resolve: Resolve | None,
        core_cache: CoreCache | None = None,
    ) -> None:
        self.settings, self._budget, self._accuracy, self._resolve = settings, budget, accuracy, resolve
        # Set when the answers are not wanted any more.
        self.cancelled = False
        core_cache = core_cache or CoreCache()
        self._solved, self._failures = core_cache.solved, core_cache.failures

    def solve(self, cores: Cores) -> Marginals:
        """A row for each query, and a column for each distinct core."""
        count, rules = cores.fires.shape[1], cores.problem.program.rule_count
        scale = max(float(cores.scales[0].max()), _LEAST_SCALE)
        key = hashlib.sha256(cores.shape + cores.fires.tobytes() + cores.fails.tobytes()).digest()
        if (known := self._solved.get(key)) and (known[0] == scale or not known[1].method.any()):
            return known[1]
        parts, done, batch = [], 0, count if count * rules < _RULES_PER_FIRST_BATCH else 1
        while done < count:
            found, batch = self._solve_some(cores, range(done, min(done + batch, count)), scale)
            if found:
                parts.append(found)
                done += found.true.shape[1]
        result = Marginals(*[np.hstack(column) for column in zip(*parts)])
        if rules >= _RULES_WORTH_REMEMBERING and len(self._solved) < _MOST_REMEMBERED:
            self._solved[key] = scale, result
        return result

    def sample(self, problem: Problem, scale: float = 1) -> Marginals:
        """The answers will be multiplied by `scale`, and their errors with them."""
        _, tolerance, seed, seconds, *_ = self.settings
        return sample(problem, tolerance / scale, seed, seconds)

    def _solve_some(self, cores: Cores, columns: range, scale: float) -> tuple[Marginals | None, int]:
        """The answers of these columns, or None if they are too many; and how many to try next."""
        problem, started = cores.single(columns[0]), time.monotonic()
        rules = problem.program.rule_count
        alike = [failure for failure in self._failures if 1 / 1.5 <= failure[0] / rules <= 1.5] if rules else []
        if len(alike) >= _FAILURES_TO_GIVE_UP and sum(seconds for _, seconds, _ in alike) > _WASTED_SECONDS:
            return _as_column(self._estimate(problem, alike[0][2], scale)), 1
        try:
            return self._eliminate(cores, columns, problem)
        except TooHard as fault:
            if len(columns) > 1:
                return None, 1
            found = self._otherwise(problem, self._budget)
            reason = fault.reason if isinstance(fault, Imprecise) else type(fault)(*fault.args)
            if found is None or (len(found.method) and found.method.all()):
                self._failures.append((rules, time.monotonic() - started, reason))
                found = self._estimate(problem, fault, scale)
            elif len(rest := found.method.nonzero()[0]):
                unanswered = relevant(problem._replace(queries=problem.queries[rest]))
                found.put(rest, self._estimate(unanswered, reason, scale))
            return _as_column(found), 1

    def _eliminate(self, cores: Cores, columns: range, first: Problem) -> tuple[Marginals | None, int]:
        span = slice(columns.start, columns.stop)
        plan = Elimination(cores.problem, cores.fires[:, span], cores.fails[:, span], self._budget, self._accuracy)
        batch = max(1, int(_CELLS_PER_BATCH // max(plan.cells, 1)))
        if len(columns) > batch:
            return None, batch
        if _SLOW_SECONDS < plan.seconds <= self._budget.remaining and len(columns) == 1:
            found = self._otherwise(first, Budget(plan.seconds))
            if found and not found.method.any():
                return _as_column(found), 1
        return plan.run(), batch

    def _otherwise(self, problem: Problem, budget: Budget) -> Marginals | None:
        """Exact answers by splitting the queries, or by a short try of diagrams."""
        try:
            return self._apart(problem, budget) or count_by_diagrams(problem, budget.remaining * _SHARE_FOR_DIAGRAMS)
        except TooHard:
            return None

    def _apart(self, problem: Problem, budget: Budget) -> Marginals | None:
        """Answers that are too wide together are often narrow apart, each with the evidence."""
        program, observed = problem.program, problem.observed
        order, groups = by_label(structure_of(program).component[problem.queries])
        count = len(groups) - 1
        if self._resolve is None or count < 2:
            return None
        probes = problem.queries[order[groups[:-1][:: -(-count // _CONES_PROBED)]]]
        cones = [copy_cones(program, np.append(observed, atom), np.array([0, len(observed) + 1])) for atom in probes]
        rules = np.mean([cone.program.rule_count for cone in cones])
        if rules > 0.8 * program.rule_count or count * rules > _COPIED_RULES_PER_SECOND * budget.remaining:
            return None
        inner = Strategy(Settings(_GIVE_UP), budget, self._accuracy, None)
        answers = Marginals.zeros(len(order))
        step = max(1, int(1e6 // (rules + 1)))
        for first in range(0, count, step):
            own = groups[first : first + step + 1]
            positions = order[own[0] : own[-1]]
            places = (own[1:] - own[0]).repeat(len(observed))
            seeds = np.insert(problem.queries[positions], places, np.tile(observed, len(own) - 1))
            asked = np.insert(np.ones(len(positions), bool), places, False)
            starts = own - own[0] + len(observed) * np.arange(len(own))
            answers.put(positions, self._resolve(separated(problem, seeds, starts, asked)[0], inner))
        return answers

    def _estimate(self, problem: Problem, fault: TooHard, scale: float) -> Marginals:
        method, resolve = self.settings.method, self._resolve
        if not len(problem.queries):
            # Evidence that no query shares an event with only has to be possible, which one world shows.
            return self.sample(problem)
        if method == "exact":
            raise fault.reason if isinstance(fault, Imprecise) else fault
        if method == _GIVE_UP:
            unknown = np.zeros(len(problem.queries))
            return Marginals.estimated(unknown, unknown.copy(), unknown + 1, BOUNDS)
        if isinstance(fault, Imprecise):
            return Marginals(*[column[:, 0] for column in fault.marginals])
        if method == "bounds" and resolve:
            exact = Strategy(Settings("exact"), Budget(self._budget.remaining / 10), self._accuracy, None)
            return bounds.bound(problem, self.settings.tolerance, lambda part: resolve(relevant(part), exact))
        return self.sample(problem, scale)


def _as_column(marginals: Marginals) -> Marginals:
    return Marginals(*[column[:, None] for column in marginals])
