"""What exact inference would do, without doing it."""

import numpy as np

from pdatalog.infer.elimination.plan import Elimination
from pdatalog.infer.problem import Marginals, Problem, TooHard
from pdatalog.infer.reduce.cores import Cores
from pdatalog.infer.reduce.separation import by_label, families, separated
from pdatalog.infer.settings import Accuracy, Budget, Settings
from pdatalog.infer.solver import marginals
from pdatalog.infer.strategy import Strategy

_MOST_SHAPES_SHOWN = 5


class _Collector(Strategy):
    def __init__(self, budget: Budget) -> None:
        super().__init__(Settings(), budget, Accuracy(), None)
        self.cores: list[Cores] = []

    def solve(self, cores: Cores) -> Marginals:
        self.cores.append(cores)
        return Marginals.exact(*np.zeros((2, len(cores.problem.queries), cores.fires.shape[1])))


def outline(problem: Problem, seconds: float) -> list[str]:
    seeds = np.concatenate([problem.queries, problem.observed])
    order, groups = by_label(families(problem)[seeds])
    collector = _Collector(budget := Budget(seconds))
    marginals(separated(problem, seeds[order], groups, order < len(problem.queries))[0], collector)
    lines = [f"ground: {problem.program.rule_count:,} rules for {len(problem.queries):,} candidate answers"]
    if not collector.cores:
        return [*lines, "direct: products and noisy-ors answer everything"]
    for cores in collector.cores[: -_MOST_SHAPES_SHOWN - 1 : -1]:
        try:
            plan = Elimination(cores.problem, cores.fires[:, :1], cores.fails[:, :1], budget, Accuracy())
            budget.require(plan.seconds, 8 * plan.cells)
            route = f"elimination, about {plan.seconds:.2g} s and {plan.cells:,.0f} cells"
        except TooHard as fault:
            route = f"elimination would need {fault}; next come answers apart, diagrams, and sampling"
        lines.append(f"{len(cores.columns):,} core(s) of {cores.problem.program.rule_count:,} rules: {route}")
    hidden = len(collector.cores) - _MOST_SHAPES_SHOWN
    return lines + [f"and smaller cores of {hidden:,} other shapes"] * (hidden > 0)
