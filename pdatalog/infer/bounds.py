"""Intervals that always hold: from the best proofs below, and from message passing above."""

import numpy as np

from pdatalog.common.arrays import Array, run_starts
from pdatalog.common.kernels import Kernel
from pdatalog.common.probabilities import BOUNDS
from pdatalog.infer.choices import Choices
from pdatalog.infer.method import Attempt, Batch, Plan, Solver
from pdatalog.infer.problem import OUTWARDS, Arrays, ImpossibleEvidence, Marginals, Problem
from pdatalog.infer.reduce.cycles import structure_of
from pdatalog.infer.reduce.separation import relevant
from pdatalog.infer.settings import RELATIVE_ERROR, Budget

# The bounds hold after every sweep over a cycle, so sweeps stop at this number, or when no probability moves this far.
_MOST_SWEEPS, _SETTLED = 60, 1e-7
# A relative margin for the rounding of the weights.
_ROUNDING = 1e-9
# An upper bound of 0 means impossible, so it must not come from underflow.
_SMALLEST = 1e-305
# Beyond the best proofs' own rules; the number doubles, so it may start small.
_FIRST_EXTRA_RULES = 4
# For exact lower bounds, which gain less with each doubling.
_SHARE_OF_THE_BUDGET = 0.1


def bounds(batch: Batch, solver: Solver) -> Plan:
    return Attempt("bounds", lambda: _bounded(batch.first(), solver))


def vacuous(batch: Batch, _: Solver) -> Plan:
    """The bounds that need no work, for a caller that has other means."""
    zeros = np.zeros(len(batch.problem.queries))
    return Attempt("no answer", lambda: Marginals.estimated(zeros, zeros, zeros + 1, BOUNDS))


def propagated(problem: Problem) -> tuple[Array, Array, bool]:
    """Bounds on every atom without the evidence, and whether more events can only make atoms truer."""
    program = problem.program
    order, component = structure_of(program)
    lower, upper = np.zeros(program.atom_count), np.ones(program.atom_count)
    monotone = program.choice < 0
    starts = run_starts([component.take(order)], len(order))
    fires = program.fires
    if not monotone.all():
        fires, choices = fires.copy(), Choices(program)
        fires[program.rule_starts[choices.atoms]] = choices.weights[:, 0]
    rules = program.rule_starts, program.body_starts, program.literals, fires
    _propagate(order, starts, rules, monotone, lower, upper)
    return lower * (1 - _ROUNDING), np.minimum(upper * (1 + _ROUNDING), 1), bool(monotone.all())


def _bounded(problem: Problem, solver: Solver) -> Marginals:
    lowers, uppers, monotone = propagated(problem)
    lower, upper = lowers[problem.queries], uppers[problem.queries]
    if len(observed := problem.observed):
        is_true = problem.evidence[observed] == 1
        most = np.where(is_true, uppers[observed], 1 - lowers[observed]).min()
        least = 1 - np.where(is_true, 1 - lowers[observed], uppers[observed]).sum() - OUTWARDS * len(observed)
        if most <= 0:
            raise ImpossibleEvidence
        if least <= 0:
            return Marginals.estimated(0 * lower + 0.5, 0 * lower, 0 * lower + 1, BOUNDS)
        lower, upper = (1 - (1 - lower + OUTWARDS) / least).clip(0, 1), (upper / least).clip(0, 1)
    elif monotone:
        nested = solver.nested(Budget(solver.budget.remaining * _SHARE_OF_THE_BUDGET))
        lower = _from_best_proofs(problem, lowers, upper - solver.settings.tolerance, nested)
    return Marginals.estimated((lower + upper) / 2, lower, upper, BOUNDS)


def _from_best_proofs(problem: Problem, best: Array, goal: Array, solver: Solver) -> Array:
    """The exact answers of the rules of the best proofs and ever more of the next best, while that is cheap."""
    program, lower = problem.program, best[problem.queries]
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.log(program.fires) + np.bincount(program.readers, np.log(best)[program.reads], program.rule_count)
        shortfall = np.nan_to_num(np.log(best)[program.heads] - logs, nan=np.inf)
    ranking = shortfall.argsort(kind="stable")
    needed, extra = int((shortfall < 1e-6).sum()), _FIRST_EXTRA_RULES
    while (lower < goal).any() and needed + extra < program.rule_count:
        kept = np.zeros(program.rule_count, bool)
        kept[ranking[: needed + extra]] = True
        found = solver.marginals(relevant(problem._replace(program=program.keeping(kept))))
        lower, extra = np.maximum(lower, found.lower * (1 - RELATIVE_ERROR)), 2 * extra
        if found.method.any():
            break
    return lower


@Kernel
def _propagate(order: Array, starts: Array, rules: Arrays, monotone: Array, lower: Array, upper: Array) -> None:
    """Monotone atoms are positively correlated (Harris); of the others nothing is assumed (Fréchet).

    In a cycle the lower bounds rise from 0 and the upper ones fall from 1, so both hold after every sweep.
    """
    rule_starts, body_starts, literals, fires = rules
    for component in range(len(starts) - 1):
        first, end = starts[component], starts[component + 1]
        correlated = True
        for position in range(first, end):
            atom = order[position]
            correlated &= monotone[atom]
            for at in range(body_starts[rule_starts[atom]], body_starts[rule_starts[atom + 1]]):
                correlated &= monotone[literals[at] >> 1] and not literals[at] & 1
        for _ in range(_MOST_SWEEPS if end > first + 1 else 1):
            moving = False
            for position in range(first, end):
                atom = order[position]
                monotone[atom] = correlated
                least = most = 0.0
                for rule in range(rule_starts[atom], rule_starts[atom + 1]):
                    low = high = 1.0
                    for at in range(body_starts[rule], body_starts[rule + 1]):
                        read = literals[at] >> 1
                        read_low, read_high = lower[read], upper[read]
                        if literals[at] & 1:
                            read_low, read_high = 1 - read_high, 1 - read_low
                        multiplies = correlated or at == body_starts[rule]
                        low = low * read_low if multiplies else max(low + read_low - 1 - OUTWARDS, 0.0)
                        high = min(high, read_high)
                    least = max(least, low * fires[rule])
                    if high and fires[rule]:
                        most += max((1 - most if correlated else 1.0) * high * fires[rule], _SMALLEST)
                steps = rule_starts[atom + 1] - rule_starts[atom]
                steps += body_starts[rule_starts[atom + 1]] - body_starts[rule_starts[atom]]
                least, most = least * (1 - OUTWARDS * steps), min(most * (1 + OUTWARDS * steps), 1.0)
                moving |= least > lower[atom] or most < upper[atom] - _SETTLED
                lower[atom], upper[atom] = least, most
            if not moving:
                break
