"""The plans that inference would follow, without running them."""

from collections.abc import Iterator

import numpy as np

from pdatalog.infer.method import UNKNOWN_COST, Batch
from pdatalog.infer.problem import Problem, TooHard
from pdatalog.infer.reduce.direct import find_direct
from pdatalog.infer.reduce.reduction import Reduction
from pdatalog.infer.reduce.rewrites import simplified
from pdatalog.infer.reduce.separation import by_label, families, separated
from pdatalog.infer.settings import Accuracy, Budget, Settings
from pdatalog.infer.strategy import ORDERS, Strategy

# The largest shapes decide the time, and each takes a search to plan.
_MOST_SHAPES_SHOWN = 5


def outline(problem: Problem, seconds: float) -> list[str]:
    seeds = np.concatenate([problem.queries, problem.observed])
    order, groups = by_label(families(problem)[seeds])
    strategy = Strategy(ORDERS["auto"], Settings(seconds=seconds), Budget(seconds), Accuracy())
    copies = separated(problem, seeds[order], groups, order < len(problem.queries))[0]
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
