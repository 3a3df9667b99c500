"""The entry to inference: cuts a problem into chunks of independent queries, and gives each to the strategy."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.common.deadline import current_call, one_call
from pdatalog.common.log import report_progress
from pdatalog.common.probabilities import EXACT, Probabilities
from pdatalog.common.tasks import parallel_map
from pdatalog.infer.method import UNKNOWN_COST, Batch
from pdatalog.infer.problem import Marginals, Problem, TooHard
from pdatalog.infer.reduce.cycles import refuse_negative_cycles
from pdatalog.infer.reduce.direct import find_direct
from pdatalog.infer.reduce.reduction import Reduction
from pdatalog.infer.reduce.rewrites import simplified
from pdatalog.infer.reduce.separation import by_label, cone, end_to_end, families, separated
from pdatalog.infer.settings import SHARE_FOR_ESTIMATES, Accuracy, Budget, Settings
from pdatalog.infer.strategy import ORDERS, CoreCache, Strategy

# Enough to hide numpy's cost for each call, and few enough to bound the copies and share out the work.
_QUERIES_PER_CHUNK = 30_000
# With fewer queries than this share, most of the program may be beside the point.
_ATOMS_PER_SEED = 20


def solve(problem: Problem, settings: Settings, core_cache: CoreCache | None = None) -> Probabilities:
    return posterior(problem, settings, core_cache)[0]


def posterior(problem: Problem, settings: Settings, core_cache: CoreCache | None = None) -> tuple[Probabilities, Array]:
    """The answers, and `Marginals.log_evidence`."""
    with one_call(settings.seconds), current_call().stopwatch.running():
        return _solve(problem, settings, core_cache or CoreCache())


def _solve(problem: Problem, settings: Settings, core_cache: CoreCache) -> tuple[Probabilities, Array]:
    size, names = len(problem.queries), None
    if len(seeds := problem.seeds) * _ATOMS_PER_SEED < problem.program.atom_count:
        problem, copies = cone(problem)
        seeds, names = copies.seeds, copies.originals
    order, groups = by_label(families(problem).take(seeds))
    cuts = np.unique(groups.searchsorted([*range(0, len(seeds), _QUERIES_PER_CHUNK), len(seeds)])).tolist()
    negates = bool(np.bitwise_or.reduce(problem.program.literals) & 1)
    budget = Budget(settings.seconds, reserved=SHARE_FOR_ESTIMATES if ORDERS[settings.method].estimates else 0)
    strategy = Strategy(ORDERS[settings.method], settings, budget, Accuracy(false=negates), core_cache)
    probability, method = np.zeros(size), np.zeros(size, np.int8)
    lower, upper, log_evidence = np.zeros(size), np.zeros(size), np.zeros(3)

    tasks = [(order[groups[a] : groups[b]], groups[a : b + 1] - groups[a]) for a, b in pairwise(cuts)]
    try:
        for number, found in enumerate(parallel_map(_solve_chunk, tasks, problem, seeds, names, strategy)):
            rows = tasks[number][0][tasks[number][0] < size]
            probability[rows] = found.true
            log_evidence += found.log_evidence
            if (estimated := found.method != EXACT).any():
                rows, found = rows[estimated], found.take(estimated)
                lower[rows], upper[rows], method[rows] = found.lower, found.upper, found.method
            if len(tasks) > 1:
                report_progress("inferring", number + 1, len(tasks))
    finally:
        strategy.cancelled = True
    ends = [np.where(method, end, probability) if method.any() else probability for end in (lower, upper)]
    return Probabilities(probability, ends[0], ends[1], method), log_evidence.clip(max=0)


def _solve_chunk(
    problem: Problem, seeds: Array, names: Array | None, strategy: Strategy, task: tuple[Array, Array]
) -> Marginals:
    """The task has the positions of some seeds, and where each family starts among them."""
    positions, groups = task
    chunk, copies = separated(problem, seeds[positions], groups, positions < len(problem.queries))
    refuse_negative_cycles(chunk.program, copies.originals if names is None else names[copies.originals])
    return strategy.marginals(chunk)


# The largest shapes decide the time, and each takes a search to plan.
_MOST_SHAPES_SHOWN = 5


def outline(problem: Problem, seconds: float) -> list[str]:
    strategy = Strategy(
        ORDERS["auto"], Settings(seconds=seconds), Budget(seconds, reserved=SHARE_FOR_ESTIMATES), Accuracy()
    )
    copies = end_to_end(problem, families(problem))[0]
    all_cores = Reduction(find_direct(*simplified(copies))).cores
    lines = [f"ground: {problem.program.rule_count:,} rules for {len(problem.queries):,} candidate answers"]
    if not all_cores:
        return [*lines, "direct: products and noisy-ors answer everything"]
    for cores in all_cores[: -_MOST_SHAPES_SHOWN - 1 : -1]:
        plans = "; then ".join(_plans(Batch(cores.problem, cores.fires, cores.fails).columns(0, 1), strategy))
        lines.append(f"{len(cores.columns):,} core(s) of {cores.problem.program.rule_count:,} rules: {plans}")
    hidden = len(all_cores) - _MOST_SHAPES_SHOWN
    return lines + [f"and smaller cores of {hidden:,} other shapes"] * (hidden > 0)


def _plans(batch: Batch, strategy: Strategy) -> Iterator[str]:
    """Up to the first that is known to fit the budget. Only the first method's refusal is worth telling."""
    for position, method in enumerate(strategy.order.exact + strategy.order.estimates):
        try:
            plan = method(batch, strategy)
            if plan.cost != UNKNOWN_COST:
                strategy.budget.require(*plan.cost)
                yield plan.description
                return
            yield plan.description
        except TooHard as fault:
            if not position:
                yield f"{method.__name__} would need {fault}"
