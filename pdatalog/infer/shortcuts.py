"""A web of sure rules, such as "whatever needs a failed part fails", only tells which causes lead to which ends.

The *ends* are the derived atoms that are asked or observed. Rules that lead straight from causes to ends replace the
web, and then the width grows with the number of ends alone.
"""

import numpy as np

from pdatalog.common.arrays import Array, mask_of
from pdatalog.common.kernels import Kernel
from pdatalog.infer.method import Attempt, Batch, Plan, Solver
from pdatalog.infer.problem import Arrays, Marginals, Problem, TooHard, rules_of
from pdatalog.infer.reduce.cycles import structure_of
from pdatalog.infer.reduce.rewrites import with_heads
from pdatalog.infer.settings import poll

# A set of ends is the bits of one integer.
_MOST_ENDS = 63
# If a smaller share of the rules can go, the rest is hardly narrower.
_LEAST_SHARE_BYPASSED = 0.1


def shortcuts(batch: Batch, solver: Solver) -> Plan:
    with solver.budget.enforced():
        problem, bypassed = _bypassed(batch.first())

    def run() -> Marginals:
        return solver.nested(solver.budget).marginals(problem).if_exact()

    return Attempt(f"shortcuts past {bypassed:,} rules", run)


def _bypassed(problem: Problem) -> tuple[Problem, int]:
    """A rule adds nothing if one of its goals surely derives every end that its head bears on."""
    program = problem.program
    ends = (mask_of(problem.seeds, program.atom_count) & (np.diff(program.read_starts) > 0)).nonzero()[0]
    if len(ends) > _MOST_ENDS or not ((program.lengths == 1) & (program.fails == 0)).any():
        raise TooHard("sure rules that lead to a few atoms")
    bears_on, derives = np.zeros((2, program.atom_count), np.int64)
    bears_on[ends] = derives[ends] = bits = 1 << np.arange(len(ends))
    readers_first = structure_of(program).order[::-1].copy()
    while _pass_down(readers_first, rules_of(program), bears_on, derives):
        poll()
    heads = program.heads[program.readers]
    suffices = (program.literals & 1 == 0) & (bears_on[heads] & ~derives[program.reads] == 0)
    idle = mask_of(program.readers[suffices], program.rule_count)
    bypassed = np.count_nonzero(idle & ~mask_of(ends, program.atom_count)[program.heads])
    if bypassed <= _LEAST_SHARE_BYPASSED * program.rule_count:
        raise TooHard("more sure rules with one goal")
    program = program.keeping(~idle)
    derives[np.diff(program.rule_starts) == 0] = 0
    causes, positions = (derives[:, None] & bits).nonzero()
    larger = program.extended(np.array([len(causes)]), [2 * causes], np.ones(len(causes)), np.array([-1]))
    return problem.over(with_heads(larger, np.append(program.heads, ends[positions]))), int(bypassed)


@Kernel
def _pass_down(order: Array, rules: Arrays, bears_on: Array, derives: Array) -> bool:
    """Each goal gets the ends of its rule's head. Returns whether any was new to it."""
    rule_starts, body_starts, literals, _, fails = rules
    changed = False
    for atom in order:
        for rule in range(rule_starts[atom], rule_starts[atom + 1]):
            is_implication = fails[rule] == 0 and body_starts[rule + 1] == body_starts[rule] + 1
            for at in range(body_starts[rule], body_starts[rule + 1]):
                goal = literals[at] >> 1
                derived = derives[atom] if is_implication and not literals[at] & 1 else 0
                changed |= (bears_on[atom] & ~bears_on[goal] | derived & ~derives[goal]) != 0
                bears_on[goal] |= bears_on[atom]
                derives[goal] |= derived
    return changed
