"""Atoms that read at most one other atom: their probability is that atom's, through products and noisy-ors."""

from typing import NamedTuple

import numpy as np

from pdatalog.common.arrays import Array, mask_of
from pdatalog.common.kernels import Kernel
from pdatalog.infer.problem import OUTWARDS, Arrays, Marginals, Problem, rules_of
from pdatalog.infer.reduce.cycles import Structure

_NO_PARENT, _NOT_DIRECT = -1, -2


class Direct(NamedTuple):
    """How a problem's queries follow from the marginals of the atoms `needs`."""

    problem: Problem
    order: Array
    parents: Array
    needs: Array

    def evaluate(self, needed: Marginals) -> Marginals:
        program = self.problem.program
        marginals = Marginals.zeros(program.atom_count)
        marginals.put(self.needs, needed)
        _evaluate(self.order, self.parents, rules_of(program), marginals.columns)
        return marginals.take(self.problem.queries)


def find_direct(problem: Problem, structure: Structure) -> Direct:
    program = problem.program
    order, component = structure
    parents = np.full(program.atom_count, _NOT_DIRECT, np.int32)
    wanted = mask_of(problem.queries, program.atom_count)
    _find(order, program.read_starts, program.reads, component, problem.informed(), wanted, parents)
    needs = (wanted & (parents == _NOT_DIRECT)).nonzero()[0].astype(np.int32)
    return Direct(problem, order.compress((parents != _NOT_DIRECT).take(order)), parents, needs)


@Kernel
def _find(
    order: Array, read_starts: Array, reads: Array, component: Array, informed: Array, wanted: Array, parents: Array
) -> None:
    for position in range(len(order) - 1, -1, -1):
        atom = order[position]
        if not wanted[atom] or informed[atom]:
            continue
        parent = _NO_PARENT
        for at in range(read_starts[atom], read_starts[atom + 1]):
            if component[reads[at]] == component[atom] or (parent != _NO_PARENT and reads[at] != parent):
                parent = _NOT_DIRECT
                break
            parent = reads[at]
        parents[atom] = parent
        if parent >= 0:
            wanted[parent] = True


@Kernel
def _evaluate(order: Array, parents: Array, rules: Arrays, marginals: Arrays) -> None:
    rule_starts, body_starts, literals, fires, fails = rules
    true, false, lower, upper, method = marginals
    for atom in order:
        parent = parents[atom]
        true[atom] = false[atom] = if_true = if_false = 0.0
        for negated in range(2 if parent >= 0 else 1):
            holds, lacks = 0.0, 1.0
            for rule in range(rule_starts[atom], rule_starts[atom + 1]):
                applies = True
                for at in range(body_starts[rule], body_starts[rule + 1]):
                    applies &= literals[at] & 1 == negated
                if applies:
                    holds += lacks * fires[rule]
                    lacks = lacks - lacks * fires[rule] if fires[rule] < 0.5 else lacks * fails[rule]
            chance = 1.0 if parent < 0 else false[parent] if negated else true[parent]
            true[atom] += chance * holds
            false[atom] += chance * lacks
            if_true, if_false = (if_true, holds) if negated else (holds, if_false)
        lower[atom] = upper[atom] = true[atom]
        if parent >= 0 and method[parent]:
            down = lower[parent] * if_true + (1 - lower[parent]) * if_false
            up = upper[parent] * if_true + (1 - upper[parent]) * if_false
            rounding = OUTWARDS * (rule_starts[atom + 1] - rule_starts[atom] + 1)
            lower[atom] = min(down, up) * (1 - rounding)
            upper[atom] = min(max(down, up) * (1 + rounding), 1.0)
            method[atom] = method[parent]
