"""A run from end to end: split the worlds into strata that have one mode each, then add islands until they suffice."""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from pdatalog.common.log import report_progress
from pdatalog.common.tasks import PROCESSORS
from pdatalog.infer.annealing.circuit import Circuit, circuit_of
from pdatalog.infer.annealing.estimate import Estimate, pooled
from pdatalog.infer.annealing.fleet import TOO_LATE, Fleet
from pdatalog.infer.annealing.island import island_bytes, step_seconds
from pdatalog.infer.annealing.modes import examine
from pdatalog.infer.annealing.stratum import COUNTING, Stratum
from pdatalog.infer.annealing.vectors import IS_AVAILABLE
from pdatalog.infer.problem import ImpossibleEvidence, OutOfTime, Problem, TooHard
from pdatalog.infer.settings import Budget

# The islands are sized for so many processors, however many there are.
_USUAL_PROCESSORS = 2
# Each needs islands of its own.
_MOST_STRATA = 16
# Modes that are found are followed unless they weigh less than this share of the goal, or of the loosest one.
_NEGLIGIBLE, _LOOSEST_GOAL = 0.3, 0.1
# A run that ended on the scatter of fewer islands would too often end on a lucky one.
_WORTH_TO_FINISH = 14
# Islands are added so many at a time, or this share of those that there are.
_LEAST_BATCH, _BATCH_SHARE = 4, 0.2


class Goal(NamedTuple):
    """The half-widths wanted: of each marginal, and of the evidence's probability relative to it."""

    absolute: float
    relative: float


def anneal(problem: Problem, goal: Goal, seed: int, seconds: float, budget: Budget) -> Estimate:
    """At the deadline the estimate may fall short of the goal. Raises TooHard if it cannot be trusted."""
    if not IS_AVAILABLE:
        raise TooHard("compiled kernels for annealing, which NUMBA_DISABLE_JIT forbids")
    if budget.left < 0:
        raise OutOfTime(TOO_LATE)
    circuit, log_observed = circuit_of(problem)
    budget.require(0, PROCESSORS * island_bytes(circuit))
    work = _USUAL_PROCESSORS * seconds / step_seconds(circuit)
    fleet = Fleet(seed, budget, work, 1.0 if len(problem.queries) else COUNTING[0])
    try:
        strata, missed = _stratified(circuit, fleet, _NEGLIGIBLE * min(*goal, _LOOSEST_GOAL))
        is_met = _add_islands(strata, missed, goal, fleet)
    finally:
        fleet.cancelled = True
    estimate = pooled(strata, missed)
    if not estimate or not estimate.is_credible:
        raise OutOfTime("more annealing than the budget allows, as its runs disagree on how likely the evidence is")
    if not is_met and min(goal) < math.inf:
        budget.cut_short()
    return estimate._replace(log_evidence=estimate.log_evidence + log_observed)


def _add_islands(strata: list[Stratum], missed: float, goal: Goal, fleet: Fleet) -> bool:
    """Until the goal is met or the time is up; returns which."""
    whole_budget = fleet.budget
    with suppress(OutOfTime):
        while neediest := _neediest(strata, estimate := pooled(strata, missed), goal):
            # Once it has something to show, it makes way for other work.
            fleet.budget = Budget(whole_budget.share_left) if estimate and estimate.is_credible else whole_budget
            neediest.grow(max(_LEAST_BATCH, 2 * int(_BATCH_SHARE * len(neediest.logs) / 2)))
        return True
    return False


def _stratified(circuit: Circuit, fleet: Fleet, negligible: float) -> tuple[list[Stratum], float]:
    """Also the share of the weight that their islands are known to miss."""
    strata: list[Stratum] = []
    waiting, missed = [Stratum(circuit, np.zeros(0, int), fleet)], 0.0
    while waiting:
        stratum = waiting.pop()
        stratum.scout()
        log_others = np.logaddexp.reduce([np.median(each.logs) for each in strata], initial=-math.inf)
        verdict = examine(stratum, circuit, fleet, log_others, negligible)
        if verdict.split is None:
            strata.append(stratum)
            missed += verdict.missed
            continue
        if len(strata) + len(waiting) + 2 > _MOST_STRATA:
            raise TooHard("another method, as the evidence has more separate explanations than annealing can weigh")
        for literal in (verdict.split, verdict.split ^ 1):
            with suppress(ImpossibleEvidence):
                waiting.append(Stratum(circuit, np.append(stratum.given, literal), fleet))
    return strata, missed


def _neediest(strata: list[Stratum], estimate: Estimate | None, goal: Goal) -> Stratum | None:
    """The stratum in which more islands would help most; None if the goal is met."""
    if not estimate:
        return min(strata, key=lambda stratum: max(stratum.logs, default=-math.inf))
    excess = max(estimate.half_widths.max(initial=0) / goal.absolute, estimate.spread / goal.relative)
    report_progress("annealing", int(100 / max(excess, 1) ** 2), 100)
    if not estimate.is_credible or estimate.worths.min() < _WORTH_TO_FINISH:
        return strata[estimate.worths.argmin()]
    if excess <= 1:
        return None
    gains = (estimate.doubts / np.square(goal)).max(axis=1) / [sum(stratum.lengths) for stratum in strata]
    return strata[gains.argmax()]
