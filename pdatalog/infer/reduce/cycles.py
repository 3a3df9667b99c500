"""The cycles of a ground program: finding them, refusing negative ones, and dropping idle ones."""

from typing import NamedTuple

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.common.graphs import strong_components
from pdatalog.common.kernels import Kernel
from pdatalog.ground.program import GroundProgram
from pdatalog.infer.problem import Arrays, NegativeCycle, Problem


class Structure(NamedTuple):
    """The atoms, with what they read first, and the number of each one's strongly connected component."""

    order: Array
    component: Array

    @property
    def has_components(self) -> bool:
        """Whether any cycle has more than one atom."""
        return bool(len(self.order) and self.component[self.order[-1]] + 1 < len(self.order))

    def groups(self, kept: Array | None = None) -> list[Array]:
        """The components in order; with a mask, only the atoms that it selects."""
        order = self.order if kept is None else self.order[kept[self.order]]
        return np.split(order, np.diff(self.component[order]).nonzero()[0] + 1)

    def inner(self, program: GroundProgram) -> Array:
        """The mask of the literals that are in their head's component."""
        return self.component.take(program.reads) == self.component.repeat(np.diff(program.read_starts))

    def strata(self, read_starts: Array, literals: Array) -> Array:
        """For each atom, the most negations on a path below it."""
        strata = np.zeros(len(self.order), np.int32)
        _stratify(self.order, self.component, read_starts, literals, strata)
        return strata[self.component]


def structure_of(program: GroundProgram) -> Structure:
    return Structure(*strong_components(program.read_starts, program.reads))


def refuse_negative_cycles(program: GroundProgram, names: Array) -> None:
    """`names` has the number by which to report each atom."""
    negated = (program.literals & 1).astype(bool)
    if not negated.any() or not (offending := negated & structure_of(program).inner(program)).any():
        return
    literal = offending.argmax()
    head, start = int(program.heads[program.readers[literal]]), int(program.reads[literal])
    came_from, queue = {start: start}, [start]
    for atom in queue:
        if head in came_from:
            break
        for read in program.reads[program.read_starts[atom] : program.read_starts[atom + 1]].tolist():
            if read not in came_from:
                came_from[read] = atom
                queue.append(read)
    backwards = [head]
    while backwards[-1] != start:
        backwards.append(came_from[backwards[-1]])
    raise NegativeCycle(names[[head, *backwards[:0:-1]]].tolist())


def drop_idle_rules(problem: Problem, structure: Structure, useful: Array) -> None:
    """Clear from the mask the rules of cycles that can never be the first to derive anything that matters."""
    program = problem.program
    inner = structure.inner(program)
    if len(problem.observed) or len(problem.queries) == 1:
        # An atom known to be false derives nothing, and the only query need not help to derive itself.
        inert = problem.evidence == 0
        inert[problem.queries] |= not len(problem.observed)
        useful[program.readers[inner & inert.take(program.reads)]] = False
    for_atoms, for_rules = np.zeros((4, program.atom_count + 2), np.int32), np.zeros((2, program.rule_count), np.int32)
    scratch = *for_atoms, *for_rules, *np.empty((2, len(program.reads) + 1), np.int32)
    _drop_dominated(useful, (program.rule_starts, program.body_starts, program.reads, program.heads), inner, scratch)


@Kernel
def _stratify(order: Array, component: Array, read_starts: Array, literals: Array, strata: Array) -> None:
    for atom in order:
        for at in range(read_starts[atom], read_starts[atom + 1]):
            below = strata[component[literals[at] >> 1]] + (literals[at] & 1)
            strata[component[atom]] = max(strata[component[atom]], below)


@Kernel
def _drop_dominated(useful: Array, rules: Arrays, inner: Array, scratch: Arrays) -> None:
    """The absorption law: a rule is idle if its body cannot be derived without its head.

    Atoms are named by the time of their first derivation, with 0 for whatever lies outside their cycle. Every
    proof by a rule passes through its `trigger`, the last of its atoms to be derived, so an atom's dominators
    in the graph of triggers stand in all its proofs.
    """
    rule_starts, body_starts, reads, heads = rules
    first_watch, time, derived, dominator, missing, trigger, next_watch, watcher = scratch
    watches = clock = 0
    for rule in range(len(useful)):
        for at in range(body_starts[rule], body_starts[rule + 1]):
            if inner[at] and useful[rule]:
                missing[rule] += 1
                watches += 1
                watcher[watches], next_watch[watches] = rule, first_watch[reads[at]]
                first_watch[reads[at]] = watches
    for rule in range(len(useful)):
        if useful[rule] and not missing[rule] and not time[heads[rule]] and first_watch[heads[rule]]:
            clock += 1
            time[heads[rule]], derived[clock] = clock, heads[rule]
    now = 0
    while now < clock:
        now += 1
        watch = first_watch[derived[now]]
        while watch:
            rule = watcher[watch]
            missing[rule] -= 1
            trigger[rule] = now
            if not missing[rule] and not time[heads[rule]]:
                clock += 1
                time[heads[rule]], derived[clock], dominator[clock] = clock, heads[rule], now
            watch = next_watch[watch]

    changed = True
    while changed:
        changed = False
        for now in range(1, clock + 1):
            common = dominator[now]
            for rule in range(rule_starts[derived[now]], rule_starts[derived[now] + 1]):
                other = trigger[rule] if useful[rule] and not missing[rule] else common
                while common and other != common:
                    if other > common:
                        other = dominator[other]
                    else:
                        common = dominator[common]
            if common != dominator[now]:
                dominator[now] = common
                changed = True

    for rule in range(len(useful)):
        if missing[rule]:
            useful[rule] = False
        for at in range(body_starts[rule], body_starts[rule + 1]):
            if inner[at] and useful[rule] and time[heads[rule]]:
                other = time[reads[at]]
                while other > time[heads[rule]]:
                    other = dominator[other]
                useful[rule] = other != time[heads[rule]]
