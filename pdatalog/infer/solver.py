"""Inference from end to end: simplify, answer directly what can be, and send each core down the cheapest route."""

import threading
import time
from typing import NamedTuple

import numpy as np

from pdatalog.arrays import Array
from pdatalog.infer import bounds
from pdatalog.infer.budget import DEFAULT_SECONDS, Budget
from pdatalog.infer.cores import Cores, cores_of
from pdatalog.infer.cycles import refuse_negative_cycles, structure_of
from pdatalog.infer.diagrams import count_by_diagrams
from pdatalog.infer.direct import Direct, find_direct
from pdatalog.infer.elimination import ABSOLUTE_ERROR, RELATIVE_ERROR, Accuracy, Elimination, Imprecise
from pdatalog.infer.problem import BOUNDS, EXACT, Marginals, Problem, TooHard
from pdatalog.infer.sampling import sample
from pdatalog.infer.separation import by_label, copy_cones, families, relevant, separated
from pdatalog.infer.sieve import Sieve
from pdatalog.infer.simplify import pruned, simplified
from pdatalog.kernels import in_parallel
from pdatalog.progress import progress

METHODS = ("auto", "exact", "sieve", "bounds", "sample")
DEFAULT_TOLERANCE = 0.005

# The method of an inner solver, which leaves what it cannot answer exactly to its caller.
_GIVE_UP = "give up"
_QUERIES_PER_CHUNK = 30_000
# With fewer queries than this share, most of the program may be beside the point.
_ATOMS_PER_SEED = 20
_PATIENT_PASSES = 6
_CELLS_PER_BATCH = 4e6
# A plan this slow is worth a short try of the other routes first.
_SLOW_SECONDS = 2.0
# Once failed attempts have taken this long, cores as large as those that failed are not attempted.
_WASTED_SECONDS = 1.5
_COPIED_RULES_PER_SECOND = 2e6
_RULES_WORTH_REMEMBERING = 40


class Settings(NamedTuple):
    method: str = "auto"
    tolerance: float = DEFAULT_TOLERANCE
    seed: int = 0
    seconds: float = DEFAULT_SECONDS
    # A query that is surely below this, or surely not among the `top` likeliest, may be answered with 0.
    floor: float = 0.0
    top: int | None = None


class Result(NamedTuple):
    """If every answer is exact, the three columns of numbers are one array."""

    probability: Array
    lower: Array
    upper: Array
    method: Array


def solve(problem: Problem, settings: Settings) -> Result:
    size, names = len(problem.queries), None
    seeds = np.concatenate([problem.queries, problem.observed])
    if len(seeds) * _ATOMS_PER_SEED < problem.program.atom_count:
        problem, copies = separated(problem, seeds, np.array([0, len(seeds)]), np.arange(size))
        seeds, names = copies.seeds, copies.originals
    order, groups = by_label(families(problem).take(seeds))
    cuts = np.unique(groups.searchsorted([*range(0, len(seeds), _QUERIES_PER_CHUNK), len(seeds)])).tolist()
    solver = Solver(
        settings, Budget(settings.seconds), Accuracy(false=bool(np.bitwise_or.reduce(problem.program.literals) & 1))
    )
    probability, method = np.zeros(size), np.zeros(size, np.int8)
    lower, upper = np.zeros(size), np.zeros(size)

    def solve_chunk(span: range) -> None:
        own = groups[span.start : span.stop + 1]
        positions = order[own[0] : own[-1]]
        chunk, copies = separated(problem, seeds[positions], own - own[0], positions < size)
        refuse_negative_cycles(chunk.program, copies.originals if names is None else names[copies.originals])
        found, rows = solver.solve(chunk), positions[positions < size]
        probability[rows] = found.true
        if (estimated := found.method != EXACT).any():
            rows, found = rows[estimated], found.take(estimated)
            lower[rows], upper[rows], method[rows] = found.lower, found.upper, found.method
        progress.info("inferring: %d%%", 100 * own[-1] // len(seeds))

    try:
        in_parallel(solve_chunk, map(range, cuts, cuts[1:]))
    finally:
        solver.stopped.set()
    if not method.any():
        return Result(probability, probability, probability, method)
    exact = method == EXACT
    return Result(probability, np.where(exact, probability, lower), np.where(exact, probability, upper), method)


class Solver:
    def __init__(self, settings: Settings, budget: Budget, accuracy: Accuracy, may_split: bool = True) -> None:
        self._settings, self._budget, self._accuracy, self._may_split = (
            settings,
            budget,
            accuracy,
            may_split,
        )
        self.stopped = threading.Event()
        self._solved: dict[tuple[bytes, bytes], tuple[float, Marginals]] = {}
        self._wasted = 0.0
        self._failures: list[tuple[int, str]] = []

    def solve(self, problem: Problem) -> Marginals:
        if self._settings.method == "sieve":
            return Sieve(relevant(pruned(problem)[0])).marginals()
        if self._settings.method == "sample":
            return self._sample(relevant(simplified(problem)[0]), 1)
        problem, structure = simplified(problem)
        direct = find_direct(problem, structure)
        answers, kept = Marginals.zeros(len(problem.queries)), np.arange(len(problem.queries))
        if len(direct.needs) and len(kept := self._promising(problem)) < len(problem.queries):
            direct = find_direct(problem._replace(queries=problem.queries[kept]), structure)
        found = self._finish(direct)
        if self._settings.method == "bounds":
            slack = np.minimum(ABSOLUTE_ERROR, RELATIVE_ERROR * found.upper)
            found = Marginals.estimated(found.true, found.lower - slack, found.upper + slack, BOUNDS)
        if len(kept) == len(problem.queries):
            return found
        answers.put(kept, found)
        return answers

    def _promising(self, problem: Problem) -> Array:
        """The queries that may pass the floor and be among the top."""
        floor, top = self._settings.floor, self._settings.top
        if len(problem.observed) or not (floor or top):
            return np.arange(len(problem.queries))
        lower, upper, _ = bounds.propagated(problem)
        if top and top <= len(problem.queries):
            floor = max(floor, np.partition(lower[problem.queries], -top)[-top])
        return (upper[problem.queries] >= floor).nonzero()[0]

    def _finish(self, direct: Direct) -> Marginals:
        """Each pass can enable the next: fewer queries leave more events with a single reader."""
        passes = [direct]
        while len(direct.needs) or len(direct.problem.observed):
            rest = relevant(direct.problem._replace(queries=direct.needs))
            before, after = _size(direct.problem), _size(rest)
            if len(passes) > 1 and after > before * (0.98 if len(passes) > _PATIENT_PASSES else 1 - 1e-4):
                found = self._solve_cores(rest)
                break
            passes.append(direct := find_direct(*simplified(rest)))
        else:
            found = Marginals.zeros(0)
        for direct in reversed(passes):
            found = direct.evaluate(found)
        return found

    def _solve_cores(self, problem: Problem) -> Marginals:
        whole, all_cores = cores_of(problem)
        marginals = Marginals.zeros(whole.program.atom_count)
        for cores in all_cores:
            if self.stopped.is_set():
                break
            true, false, lower, upper, method = (field[:, cores.columns].T for field in self._solve_batch(cores))
            given, missing = cores.scales[:, :, None]
            marginals.put(
                cores.atoms,
                Marginals(given * true, missing + given * false, given * lower, given * upper, method),
            )
        return marginals.take(whole.queries)

    def _solve_batch(self, cores: Cores) -> Marginals:
        """A row for each query, and a column for each distinct core."""
        count, rules = cores.fires.shape[1], cores.problem.program.rule_count
        scale = float(cores.scales[0].max())
        key = cores.shape, cores.fires.tobytes() + cores.fails.tobytes()
        if (known := self._solved.get(key)) and (known[0] >= scale or not known[1].method.any()):
            return known[1]
        parts, done, batch = [], 0, count if count * rules < _CELLS_PER_BATCH / 100 else 1
        while done < count:
            found, batch = self._solve_some(cores, range(done, min(done + batch, count)), scale)
            parts += found
            done = sum(part.true.shape[1] for part in parts)
        result = Marginals(*[np.hstack(field) for field in zip(*parts)])
        if rules >= _RULES_WORTH_REMEMBERING:
            self._solved[key] = scale, result
        return result

    def _solve_some(self, cores: Cores, columns: range, scale: float) -> tuple[list[Marginals], int]:
        """The answers of some of these columns, from the first on, and how many to try next."""
        problem, started = cores.single(columns[0]), time.monotonic()
        rules = problem.program.rule_count
        hopeless = [need for size, need in self._failures if size <= 1.5 * rules and self._wasted > _WASTED_SECONDS]
        try:
            if hopeless:
                raise TooHard(hopeless[0])
            return self._exactly(cores, columns, problem)
        except TooHard as fault:
            if not hopeless:
                self._failures.append((rules, str(fault)))
                self._wasted += time.monotonic() - started
            found = self._estimate(problem, fault, scale)
        return [_as_column(found)], 1

    def _exactly(self, cores: Cores, columns: range, problem: Problem) -> tuple[list[Marginals], int]:
        try:
            span = slice(columns.start, columns.stop)
            plan = Elimination(cores.problem, cores.fires[:, span], cores.fails[:, span], self._budget, self._accuracy)
            batch = max(1, int(_CELLS_PER_BATCH // plan.cells))
            if len(columns) > batch:
                return [], batch
            if _SLOW_SECONDS < plan.seconds <= self._budget.remaining and len(columns) == 1:
                found = self._otherwise(problem, plan.seconds / 20)
                if found and not found.method.any():
                    return [_as_column(found)], 1
            return [plan.run()], batch
        except TooHard as fault:
            if len(columns) > 1:
                return [], 1
            found = self._otherwise(problem, self._budget.remaining / 30)
            if found is None or found.method.all():
                raise
            if len(rest := found.method.nonzero()[0]):
                found.put(rest, self._estimate(relevant(problem._replace(queries=problem.queries[rest])), fault, 1))
            return [_as_column(found)], 1

    def _otherwise(self, problem: Problem, seconds: float) -> Marginals | None:
        """Exact answers by splitting the queries, or by diagrams within about these seconds."""
        for route in (self._apart, count_by_diagrams):
            try:
                return route(problem, seconds)
            except TooHard:
                continue
        return None

    def _apart(self, problem: Problem, _: float) -> Marginals:
        """Answers that are too wide together are often narrow apart, each with the evidence."""
        program, observed = problem.program, problem.observed
        order, groups = by_label(structure_of(program).component[problem.queries])
        count = len(groups) - 1
        if not self._may_split or count < 2:
            raise TooHard("no split")
        probes = problem.queries[order[groups[:-1][:: -(-count // 8)]]]
        rules = np.mean(
            [
                copy_cones(program, np.append(observed, atom), np.array([0, len(observed) + 1])).program.rule_count
                for atom in probes
            ]
        )
        if rules > 0.8 * program.rule_count:
            raise TooHard("no split")
        self._budget.require(count * rules / _COPIED_RULES_PER_SECOND)
        inner = Solver(Settings(_GIVE_UP), self._budget, self._accuracy, may_split=False)
        answers = Marginals.zeros(len(order))
        step = max(1, int(1e6 // (rules + 1)))
        for first in range(0, count, step):
            own = groups[first : first + step + 1]
            positions = order[own[0] : own[-1]]
            places = (own[1:] - own[0]).repeat(len(observed))
            seeds = np.insert(problem.queries[positions], places, np.tile(observed, len(own) - 1))
            asked = np.insert(np.ones(len(positions), bool), places, False)
            starts = own - own[0] + len(observed) * np.arange(len(own))
            answers.put(positions, inner.solve(separated(problem, seeds, starts, asked)[0]))
        return answers

    def _estimate(self, problem: Problem, fault: TooHard, scale: float) -> Marginals:
        method = self._settings.method
        if method == "exact":
            raise fault
        if method == _GIVE_UP:
            unknown = np.zeros(len(problem.queries))
            return Marginals.estimated(unknown, unknown.copy(), unknown + 1, BOUNDS)
        if isinstance(fault, Imprecise):
            return Marginals(*[field[:, 0] for field in fault.marginals])
        if method == "bounds":
            exact = Solver(Settings("exact"), Budget(self._budget.remaining / 10), self._accuracy, may_split=False)
            return bounds.bound(problem, self._settings.tolerance, lambda part: exact.solve(relevant(part)))
        return self._sample(problem, scale)

    def _sample(self, problem: Problem, scale: float) -> Marginals:
        """The answers will be multiplied by `scale`, and their errors with them."""
        _, tolerance, seed, seconds, *_ = self._settings
        return sample(problem, min(tolerance / max(scale, 1e-9), 4 * tolerance), seed, seconds)


def _size(problem: Problem) -> int:
    return problem.program.rule_count + len(problem.program.literals) + len(problem.observed)


def _as_column(marginals: Marginals) -> Marginals:
    return Marginals(*[field[:, None] for field in marginals])
