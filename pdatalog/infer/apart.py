"""Answers that are too wide together are often narrow apart, each with the evidence."""

from itertools import pairwise

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.common.probabilities import BOUNDS
from pdatalog.infer.method import Attempt, Batch, Plan, Solver
from pdatalog.infer.problem import Marginals, Problem, TooHard
from pdatalog.infer.reduce.cycles import structure_of
from pdatalog.infer.reduce.separation import by_label, copy_cones, separated

# So many groups of answers are measured, as measuring all would cost as much as copying them.
_CONES_PROBED = 8
# A cone with a larger share of the rules is hardly narrower than the whole.
_LARGEST_CONE_SHARE = 0.8
# A rough speed of copying and simplifying, to see whether the copies fit the budget.
_COPIED_RULES_PER_SECOND = 2e6
# Bounds the memory of the copies and, for each second left, the time between looks at the clock.
_RULES_COPIED_AT_ONCE, _RULES_AT_ONCE_PER_SECOND = 1e6, 40_000


def apart(batch: Batch, solver: Solver) -> Plan:
    """The answers of one cycle stay together, since they have one cone."""
    problem = batch.first()
    program, observed = problem.program, problem.observed
    order, groups = by_label(structure_of(program).component[problem.queries])
    if (count := len(groups) - 1) < 2:
        raise TooHard("answers that can be told apart")
    probes = problem.queries[order[groups[:-1][:: -(-count // _CONES_PROBED)]]]
    cones = [copy_cones(program, np.append(observed, atom), np.array([0, len(observed) + 1])) for atom in probes]
    rules = np.mean([cone.program.rule_count for cone in cones])
    if rules > _LARGEST_CONE_SHARE * program.rule_count:
        raise TooHard("answers that depend on less than nearly all rules")
    if count * rules > _COPIED_RULES_PER_SECOND * solver.budget.remaining:
        raise TooHard(f"more time, to copy {count * rules:,.0f} rules")
    at_once = min(_RULES_COPIED_AT_ONCE, _RULES_AT_ONCE_PER_SECOND * solver.budget.remaining)
    cuts = [*range(0, count, max(1, int(at_once // (rules + 1)))), count]

    def run() -> Marginals:
        zeros, nested = np.zeros(len(order)), solver.nested(solver.budget)
        answers = Marginals.estimated(zeros, zeros, zeros + 1, BOUNDS)
        for first, last in pairwise(cuts):
            rows = order[groups[first] : groups[last]]
            found = nested.marginals(_copies(problem, rows, groups[first : last + 1] - groups[first]))
            answers.put(rows, found)
            if solver.budget.is_late:
                break
        # Each group has a copy of the evidence.
        return answers._replace(log_evidence=found.log_evidence / (last - first))

    return Attempt(f"{count:,} groups of answers apart, of about {rules:,.0f} rules each", run)


def _copies(problem: Problem, rows: Array, starts: Array) -> Problem:
    """A copy of the cone of each group of these queries, and with each a copy of the evidence."""
    observed = problem.observed
    places = starts[1:].repeat(len(observed))
    seeds = np.insert(problem.queries[rows], places, np.tile(observed, len(starts) - 1))
    asked = np.insert(np.ones(len(rows), bool), places, False)
    return separated(problem, seeds, starts + len(observed) * np.arange(len(starts)), asked)[0]
