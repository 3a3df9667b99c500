"""Inference from end to end: simplify, answer directly what can be, and hand the cores to the routes."""

import time
from itertools import groupby, pairwise
from operator import itemgetter

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.common.log import progress
from pdatalog.common.probabilities import BOUNDS, EXACT, Probabilities
from pdatalog.common.tasks import has_cluster, parallel_map
from pdatalog.infer import bounds
from pdatalog.infer.problem import Marginals, Problem
from pdatalog.infer.reduce.cores import Cores, cores_of
from pdatalog.infer.reduce.cycles import refuse_negative_cycles
from pdatalog.infer.reduce.direct import Direct, find_direct
from pdatalog.infer.reduce.rewrites import pruned, simplified
from pdatalog.infer.reduce.separation import by_label, cone, families, relevant, separated
from pdatalog.infer.settings import ABSOLUTE_ERROR, RELATIVE_ERROR, Accuracy, Budget, Settings
from pdatalog.infer.sieve import Sieve
from pdatalog.infer.strategy import CoreCache, Strategy

_QUERIES_PER_CHUNK = 30_000
# With fewer queries than this share, most of the program may be beside the point.
_ATOMS_PER_SEED = 20
_PATIENT_PASSES = 6
_RULES_WORTH_A_WORKER, _TASKS_PER_SHAPE = 100, 16


def solve(problem: Problem, settings: Settings, core_cache: CoreCache | None = None) -> Probabilities:
    core_cache, started = core_cache or CoreCache(), time.monotonic()
    size, names = len(problem.queries), None
    seeds = np.concatenate([problem.queries, problem.observed])
    if len(seeds) * _ATOMS_PER_SEED < problem.program.atom_count:
        problem, copies = cone(problem)
        seeds, names = copies.seeds, copies.originals
    order, groups = by_label(families(problem).take(seeds))
    cuts = np.unique(groups.searchsorted([*range(0, len(seeds), _QUERIES_PER_CHUNK), len(seeds)])).tolist()
    negates = bool(np.bitwise_or.reduce(problem.program.literals) & 1)
    strategy = Strategy(
        settings, Budget(settings.seconds, core_cache.seconds_spent), Accuracy(false=negates), marginals, core_cache
    )
    probability, method = np.zeros(size), np.zeros(size, np.int8)
    lower, upper = np.zeros(size), np.zeros(size)

    tasks = [(order[groups[a] : groups[b]], groups[a : b + 1] - groups[a]) for a, b in pairwise(cuts)]
    try:
        for number, found in enumerate(parallel_map(_solve_chunk, tasks, problem, seeds, names, strategy)):
            rows = tasks[number][0][tasks[number][0] < size]
            probability[rows] = found.true
            if (estimated := found.method != EXACT).any():
                rows, found = rows[estimated], found.take(estimated)
                lower[rows], upper[rows], method[rows] = found.lower, found.upper, found.method
            if len(tasks) > 1:
                progress.info("inferring: %d%%", 100 * (number + 1) // len(tasks))
    finally:
        strategy.cancelled = True
        core_cache.seconds_spent += time.monotonic() - started
    if not method.any():
        return Probabilities(probability, probability, probability, method)
    exact = method == EXACT
    return Probabilities(probability, np.where(exact, probability, lower), np.where(exact, probability, upper), method)


def _solve_chunk(
    problem: Problem, seeds: Array, names: Array | None, strategy: Strategy, task: tuple[Array, Array]
) -> Marginals:
    """The task has the positions of some seeds, and where each family starts among them."""
    positions, groups = task
    chunk, copies = separated(problem, seeds[positions], groups, positions < len(problem.queries))
    refuse_negative_cycles(chunk.program, copies.originals if names is None else names[copies.originals])
    return marginals(chunk, strategy)


def marginals(problem: Problem, strategy: Strategy) -> Marginals:
    settings = strategy.settings
    if settings.method == "sieve":
        return Sieve(relevant(pruned(problem)[0])).marginals()
    problem, structure = simplified(problem)
    if settings.method == "sample":
        return strategy.sample(relevant(problem))
    direct, kept = find_direct(problem, structure), np.arange(len(problem.queries))
    if len(direct.needs) and len(kept := _promising(problem, settings)) < len(problem.queries):
        direct = find_direct(problem._replace(queries=problem.queries[kept]), structure)
    found = _finish(direct, strategy)
    if settings.method == "bounds":
        slack = np.minimum(ABSOLUTE_ERROR, RELATIVE_ERROR * found.upper)
        found = Marginals.estimated(found.true, found.lower - slack, found.upper + slack, BOUNDS)
    if len(kept) == len(problem.queries):
        return found
    answers = Marginals.zeros(len(problem.queries))
    answers.put(kept, found)
    return answers


def _promising(problem: Problem, settings: Settings) -> Array:
    """The queries that may pass the floor and be among the top."""
    floor, top = settings.floor, settings.top
    if len(problem.observed) or not (floor or top):
        return np.arange(len(problem.queries))
    lower, upper, _ = bounds.propagated(problem)
    if top and top <= len(problem.queries):
        floor = max(floor, np.partition(lower[problem.queries], -top)[-top])
    return (upper[problem.queries] >= floor).nonzero()[0]


def _finish(direct: Direct, strategy: Strategy) -> Marginals:
    """Each pass can enable the next: fewer queries leave more events with a single reader."""
    passes, found = [direct], Marginals.zeros(0)
    while len(direct.needs) or len(direct.problem.observed):
        rest = relevant(direct.problem._replace(queries=direct.needs))
        enough = 0.98 if len(passes) > _PATIENT_PASSES else 1 - 1e-4
        if len(passes) > 1 and _size(rest) > enough * _size(direct.problem):
            found = _solve_cores(rest, strategy)
            break
        passes.append(direct := find_direct(*simplified(rest)))
    for direct in reversed(passes):
        found = direct.evaluate(found)
    return found


def _solve_cores(problem: Problem, strategy: Strategy) -> Marginals:
    whole, all_cores = cores_of(problem)
    found = Marginals.zeros(whole.program.atom_count)
    solved = _on_workers(all_cores, strategy) if has_cluster() else {}
    for number, cores in enumerate(all_cores):
        if strategy.cancelled:
            break
        own = solved.pop(number) if number in solved else strategy.solve(cores)
        true, false, lower, upper, method = (field[:, cores.columns].T for field in own)
        given, missing = cores.scales[:, :, None]
        lower, upper = given * lower, given * upper
        if method.any():
            widened = Marginals.estimated(true, lower, upper, BOUNDS)
            lower, upper = np.where(method, widened.lower, lower), np.where(method, widened.upper, upper)
        found.put(cores.atoms, Marginals(given * true, missing + given * false, lower, upper, method))
    return found.take(whole.queries)


def _on_workers(all_cores: list[Cores], strategy: Strategy) -> dict[int, Marginals]:
    """The large cores. On one machine they take turns instead, as each may use all of its processors and memory."""
    numbers, tasks = [], []
    for number, cores in enumerate(all_cores):
        if cores.problem.program.rule_count >= _RULES_WORTH_A_WORKER:
            for columns in np.array_split(np.arange(cores.fires.shape[1]), min(cores.fires.shape[1], _TASKS_PER_SHAPE)):
                numbers.append(number)
                tasks.append(cores._replace(fires=cores.fires[:, columns], fails=cores.fails[:, columns]))
    found = groupby(zip(numbers, parallel_map(Strategy.solve, tasks, strategy)), key=itemgetter(0))
    return {number: Marginals(*map(np.hstack, zip(*[own for _, own in parts]))) for number, parts in found}


def _size(problem: Problem) -> int:
    return problem.program.rule_count + len(problem.program.literals) + len(problem.observed)
