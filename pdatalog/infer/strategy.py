"""The order of the methods, and the loop that tries them in turn."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import groupby, takewhile
from operator import itemgetter
from typing import NamedTuple
lazy import hashlib

import numpy as np

from pdatalog.common.deadline import now, portion
from pdatalog.common.probabilities import BOUNDS
from pdatalog.common.tasks import has_cluster, parallel_map
from pdatalog.infer.annealing import annealing, sampling_or_annealing
from pdatalog.infer.apart import apart
from pdatalog.infer.bounds import bounds, vacuous
from pdatalog.infer.conditioning import conditioning
from pdatalog.infer.contenders import contenders
from pdatalog.infer.diagrams import diagrams
from pdatalog.infer.elimination import elimination
from pdatalog.infer.method import Batch, Method, Plan
from pdatalog.infer.problem import Imprecise, Marginals, OutOfTime, Problem, TooHard
from pdatalog.infer.rare import refined
from pdatalog.infer.reduce.cores import Cores
from pdatalog.infer.reduce.direct import find_direct
from pdatalog.infer.reduce.reduction import Reduction
from pdatalog.infer.reduce.rewrites import pruned, simplified
from pdatalog.infer.reduce.separation import relevant
from pdatalog.infer.sampling import sampling
from pdatalog.infer.settings import ABSOLUTE_ERROR, RELATIVE_ERROR, Accuracy, Budget, Settings
from pdatalog.infer.shortcuts import shortcuts
from pdatalog.infer.sieve import sieve


class Order(NamedTuple):
    """The methods to try: first the exact ones, and then those that estimate what is left."""

    exact: tuple[Method, ...]
    estimates: tuple[Method, ...] = ()
    # If set, the methods get the whole problem after this one rewrite, and not its cores.
    rewrite: Callable[[Problem], tuple[Problem, object]] | None = None
    # Whether its estimates cope with any evidence, so that tiny answers can be refined by observing them.
    refines: bool = False


EXACT = (elimination, shortcuts, apart, diagrams, conditioning)
ORDERS = {
    "exact": Order(EXACT),
    "auto": Order(EXACT, (sampling_or_annealing,), refines=True),
    "bounds": Order(EXACT, (bounds,)),
    "sample": Order((), (sampling,), simplified),
    "anneal": Order((), (annealing,), simplified),
    "sieve": Order((sieve,), (), pruned),
}
NESTED = Order((elimination, shortcuts, diagrams), (vacuous,))

# Enough to hide numpy's cost for each call; larger batches only take more memory.
_BYTES_PER_BATCH = 32e6
# More rules than this are not planned as one batch until one column has shown what it costs.
_RULES_PER_FIRST_BATCH = 40_000
# A plan this slow is worth a short try of the other exact methods first.
_SLOW_SECONDS = 0.3
# However unlikely the event that a core hangs on, it is sampled to within the tolerance over this factor.
_LEAST_SCALE = 0.25
# A core with fewer rules is solved sooner than it is sent.
_RULES_WORTH_A_WORKER = 100
# Enough to keep the workers busy, while the tasks are still batches.
_TASKS_PER_SHAPE = 16
# Cores with fewer rules are cheap to solve again, and the number of the others bounds the cache's memory.
_RULES_WORTH_REMEMBERING, _MOST_CORES_REMEMBERED = 40, 4000
# Once this many attempts on cores within this ratio of a size have failed and taken this long, no more are made.
_MOST_FAILURES, _SIMILAR_SIZE_RATIO, _WASTED_SECONDS = 3, 1.5, 1.5
# Once exact methods have had their time: the rules of a core that they still try, and the seconds that they may take.
_RULES_TRIED_WHEN_LATE, _SECONDS_WHEN_LATE = 300, 0.01
_LATE = OutOfTime("more time than the budget has left")


@dataclass
class CoreCache:
    """What the parts of one query learn from each other."""

    # The answers to cores, and the scale that any samples were drawn for, by a digest of the core.
    solved: dict[bytes, tuple[float, Marginals]] = field(default_factory=dict)
    # The rules, the seconds lost and the reason of each core that no exact method answered.
    failures: list[tuple[int, float, TooHard]] = field(default_factory=list)
    # The rules of the last core that a diagram answered, if elimination was slow to refuse it or an earlier one.
    diagram_rules: int = 0

    def foreseen_failure(self, rules: int, is_late: bool, are_related: bool) -> TooHard | None:
        """When time is short, or the cores are pieces of one, smaller failures count too."""
        least, most = 0 if is_late or are_related else rules / _SIMILAR_SIZE_RATIO, rules * _SIMILAR_SIZE_RATIO
        alike = [failure for failure in self.failures if least <= failure[0] <= most]
        is_wasteful = is_late or sum(seconds for _, seconds, _ in alike) > _WASTED_SECONDS
        return alike[0][2] if len(alike) >= _MOST_FAILURES and is_wasteful else None

    def likeliest_first(self, methods: tuple[Method, ...], batch: Batch) -> list[Method]:
        ratio = self.diagram_rules / (batch.problem.program.rule_count + 1)
        suits_a_diagram = batch.size == 1 and 1 / _SIMILAR_SIZE_RATIO <= ratio <= _SIMILAR_SIZE_RATIO
        return sorted(methods, key=lambda method: suits_a_diagram and method is not diagrams)


@dataclass
class Strategy:
    order: Order
    settings: Settings
    budget: Budget
    accuracy: Accuracy
    cache: CoreCache = field(default_factory=CoreCache)
    # Set when the answers are not wanted any more.
    cancelled: bool = False

    def nested(self, budget: Budget) -> Strategy:
        return Strategy(NESTED, self.settings._replace(method="exact", floor=0, top=None), budget, self.accuracy)

    def marginals(self, problem: Problem) -> Marginals:
        if self.order.rewrite:
            problem = relevant(self.order.rewrite(problem)[0])
            found = Marginals(*[column[:, 0] for column in self._in_batches(Batch.of(problem), self.order)])
            log_evidence = found.log_evidence if len(problem.observed) else np.zeros(3)
            return found._replace(log_evidence=log_evidence + problem.log_weight)
        problem, structure = simplified(problem)
        direct, kept = find_direct(problem, structure), np.arange(len(problem.queries))
        if len(direct.needs) and len(kept := contenders(problem, self.settings, self.budget)) < len(problem.queries):
            direct = find_direct(problem._replace(queries=problem.queries[kept]), structure)
        reduction = Reduction(direct)
        found = reduction.marginals(self._solve_all(reduction.cores))
        if self.settings.method == "bounds":
            slack = np.minimum(ABSOLUTE_ERROR, RELATIVE_ERROR * found.upper)
            found = Marginals.estimated(
                found.true, found.lower - slack, found.upper + slack, BOUNDS, found.log_evidence
            )
        if self.order.refines:
            found = refined(direct.problem, found, self)
        if len(kept) == len(problem.queries):
            return found
        answers = Marginals.zeros(len(problem.queries))
        answers.put(kept, found)
        return answers._replace(log_evidence=found.log_evidence)

    def _solve_all(self, all_cores: list[Cores]) -> Iterator[Marginals]:
        solved = self._on_workers(all_cores) if has_cluster() else {}
        to_do = sum(cores.fires.size + 1 for cores in all_cores)
        for number, cores in enumerate(takewhile(lambda _: not self.cancelled, all_cores)):
            with portion((work := cores.fires.size + 1) / to_do):
                found = solved.pop(number) if number in solved else self.solve(cores)
            to_do -= work
            yield found

    def _on_workers(self, all_cores: list[Cores]) -> dict[int, Marginals]:
        """The large cores. On one machine they take turns instead, as each may use all its processors and memory."""
        numbers, tasks = [], []
        for number, cores in enumerate(all_cores):
            if cores.problem.program.rule_count >= _RULES_WORTH_A_WORKER:
                count = cores.fires.shape[1]
                for columns in np.array_split(np.arange(count), min(count, _TASKS_PER_SHAPE)):
                    numbers.append(number)
                    tasks.append(cores._replace(fires=cores.fires[:, columns], fails=cores.fails[:, columns]))
        found = groupby(zip(numbers, parallel_map(Strategy.solve, tasks, self)), key=itemgetter(0))
        return {number: _side_by_side([answers for _, answers in parts]) for number, parts in found}

    def solve(self, cores: Cores) -> Marginals:
        """A row for each query, and a column for each distinct core."""
        scale, solved = max(float(cores.scales[0].max()), _LEAST_SCALE), self.cache.solved
        key = hashlib.sha256(cores.shape + cores.fires.tobytes() + cores.fails.tobytes()).digest()
        if (known := solved.get(key)) and (known[0] == scale or not known[1].method.any()):
            return known[1]
        # Evidence that no query shares an event with only has to be possible, which one world shows.
        is_served = len(cores.problem.queries) or self.order.refines
        order = self.order if is_served else self.order._replace(estimates=(sampling,))
        found = self._in_batches(Batch(cores.problem, cores.fires, cores.fails, scale), order)
        if cores.problem.program.rule_count >= _RULES_WORTH_REMEMBERING and len(solved) < _MOST_CORES_REMEMBERED:
            solved[key] = scale, found
        return found

    def _in_batches(self, whole: Batch, order: Order) -> Marginals:
        parts, done = [], 0
        size = whole.size if whole.size * whole.problem.program.rule_count < _RULES_PER_FIRST_BATCH else 1
        while done < whole.size:
            batch = whole.columns(done, size)
            with portion(batch.size / (whole.size - done)):
                found, size = self._in_turn(batch, order)
            if found:
                parts.append(found)
                done += batch.size
        return _side_by_side(parts)

    def _in_turn(self, batch: Batch, order: Order) -> tuple[Marginals | None, int]:
        """Each method gets the rows that are still open.

        Returns the answers, or None if the batch must be cut; and how many columns to try next.
        """
        started, rules, is_late = now(), batch.problem.program.rule_count, self.budget.is_late
        refusal = self.cache.foreseen_failure(rules, is_late, self.order is NESTED)
        refusal = _LATE if is_late and order.estimates and rules > _RULES_TRIED_WHEN_LATE else refusal
        exact, estimates = [] if refusal else self.cache.likeliest_first(order.exact, batch), list(order.estimates)
        solver = replace(self, budget=self.budget.for_batch(batch.size)) if is_late else self
        answers, rows = None, np.arange(len(batch.problem.queries))
        while waiting := exact or estimates:
            is_exact, method = waiting is exact, waiting.pop(0)
            try:
                plan = method(batch, solver)
                if batch.size > (size := max(1, int(_BYTES_PER_BATCH // plan.cost.bytes))):
                    return None, size
                found = self._sooner(plan, batch, exact) or plan.evaluate()
            except TooHard as fault:
                if batch.size > 1:
                    return None, 1
                # The first exact method tells best what exactness would need.
                refusal = refusal if is_exact and refusal and method is not order.exact[0] else fault
                if method is diagrams:
                    self.cache.diagram_rules = 0
            else:
                is_open, seconds = found.method.any(axis=1) & is_exact, (now() - started) / batch.size
                if is_exact and is_late and seconds > _SECONDS_WHEN_LATE:
                    self.cache.failures.append((rules, seconds, _LATE))
                if method is diagrams and (seconds > _SLOW_SECONDS or self.cache.diagram_rules):
                    self.cache.diagram_rules = rules
                if answers:
                    answers.put(rows, found)
                    narrower = min(answers.log_evidence, found.log_evidence, key=lambda logs: logs[2, 0] - logs[1, 0])
                    answers = answers._replace(log_evidence=narrower)
                if not is_open.any():
                    return answers or found, 1 if answers else size
                # An exact plan leaves open only what it has offered to the other exact methods itself.
                exact.clear()
                if not is_open.all():
                    answers, rows, problem = answers or found, rows[is_open], batch.first()
                    batch = Batch.of(relevant(problem._replace(queries=problem.queries[is_open])), batch.scale)
            if refusal and is_exact and not exact and not answers:
                self.cache.failures.append((rules, now() - started, _reason(refusal)))
                if isinstance(refusal, Imprecise) and estimates and len(rows):
                    return refusal.marginals, 1
        raise _reason(refusal or TooHard("another method for some of its answers"))

    def _sooner(self, plan: Plan, batch: Batch, others: list[Method]) -> Marginals | None:
        """The answers of other exact methods, if they have them all in the time that a slow plan would take."""
        if others and batch.size == 1 and plan.cost.seconds > _SLOW_SECONDS and self.budget.allows(plan.cost.seconds):
            budget = Budget(min(plan.cost.seconds, self.budget.remaining / 2))
            hurried = Strategy(Order(tuple(others)), self.settings, budget, self.accuracy)
            with suppress(TooHard):
                return hurried._in_batches(batch, hurried.order)
        return None


def _reason(refusal: TooHard) -> TooHard:
    """Without the traceback, which keeps tables alive."""
    reason = refusal.reason if isinstance(refusal, Imprecise) else refusal
    return type(reason)(*reason.args)


def _side_by_side(parts: list[Marginals]) -> Marginals:
    return Marginals(*map(np.hstack, zip(*parts)))
