"""What a proof takes to be true, namely events and negated goals, and how likely that is given the evidence."""

import math
from collections.abc import Sequence, Set
from contextlib import suppress
from itertools import chain

import numpy as np

from pdatalog.common.arrays import Array, mask_of, offsets
from pdatalog.common.graphs import reachable
from pdatalog.common.probabilities import Probabilities
from pdatalog.infer.gradient import events_of
from pdatalog.infer.problem import UNOBSERVED, Problem, TooHard
from pdatalog.infer.reduce.separation import independent_parts
from pdatalog.infer.settings import Settings
from pdatalog.infer.solver import solve
from pdatalog.infer.strategy import CoreCache


class Assumptions:
    """In `program` each negated goal is a fact of its own, so that an assumption is a rule that is `doubtful`.

    A cost is minus the logarithm of a probability. An assumption that is not `entangled` is independent of all
    others, so its cost `alone` adds to theirs. Together, the entangled ones cost at least the largest of their costs
    alone, and at least the sum of their `prior` costs less the `surprise` of the evidence that bears on them.
    """

    def __init__(self, problem: Problem, certain: Array, settings: Settings) -> None:
        """`certain` masks atoms that hold in every world. `settings` limits all exact inference here together."""
        self._problem, self._settings, self._core_cache = problem, settings._replace(method="exact"), CoreCache()
        original, self.goal = problem.program, int(problem.queries[0])
        negated = original.literals & 1 == 1
        self._denied, position = np.unique(original.reads[negated], return_inverse=True)
        literals, count = original.literals.copy(), len(self._denied)
        literals[negated] = 2 * (original.atom_count + position)
        self.program = program = original.changed(literals=literals).extended(
            np.ones(count, int), [], np.ones(count), np.full(count, -1)
        )
        needed = reachable(program.read_starts, program.reads, mask_of(problem.queries, program.atom_count))
        self.doubtful = np.append(original.fails > 0, np.diff(original.rule_starts)[self._denied] > 0)
        self.doubtful &= needed[program.heads]

        # Negation and evidence tie together all that they depend on.
        tied = tied_to(problem, self._denied)
        joins = tied & ~certain
        links = np.where(joins[original.reads], original.literals, -1)
        group = independent_parts(original.changed(literals=links).keeping(joins[original.heads]))
        subjects = np.append(original.heads, self._denied)
        self._is_tied = self.doubtful & tied[subjects]
        members = np.bincount(group[subjects[self._is_tied]], minlength=len(group))
        self.entangled = self._is_tied & (members[group[subjects]] > 1)

        chances, rules = program.fires.copy(), self._is_tied.nonzero()[0]
        informed = np.isin(group[subjects[rules]], group[problem.observed])
        rules = rules[informed | (rules >= original.rule_count)]
        try:
            chances[rules] = self._solved([{rule} for rule in rules.tolist()]).upper if len(rules) else 1
        except TooHard:
            chances[rules], self.entangled, self._core_cache = 1, self._is_tied, CoreCache()
        with np.errstate(divide="ignore"):
            self.alone, self.prior = -np.log(chances.clip(0, 1)), -np.log(program.fires)
        self.surprise = self._surprise(np.isin(group[problem.observed], group[subjects[self.entangled]]))

    def _surprise(self, selected: Array) -> float:
        """The cost of the selected observations."""
        problem, literals = self._problem, self._problem.observations[selected]
        if not len(literals):
            return 0.0
        unobserved = problem._replace(evidence=np.full_like(problem.evidence, UNOBSERVED))
        with suppress(TooHard):
            question = _asking(unobserved, [literals.tolist()])
            if chance := solve(question, self._settings).probability[0]:
                return -math.log(chance)
        return math.inf

    def weigh(self, sets: Sequence[Set[int]], settings: Settings | None = None) -> list[tuple[float, bool]]:
        """The cost of each set, and whether it is exact. It is, or TooHard is raised, unless `settings` differ."""
        program, costs = self.program, []
        tied = [{rule for rule in assumed if self._is_tied[rule]} for assumed in sets]
        found = self._solved(tied, settings) if any(tied) else None
        for number, assumed in enumerate(sets):
            choices = [choice for choice in program.choice[program.heads[list(assumed)]].tolist() if choice >= 0]
            chance = (found.probability[number] if found else 1.0) * (len(set(choices)) == len(choices))
            cost = math.fsum(self.prior[list(assumed - tied[number])]) - math.log(chance) if chance else math.inf
            costs.append((cost, not (found and found.method[number])))
        return costs

    def _solved(self, sets: Sequence[Set[int]], settings: Settings | None = None) -> Probabilities:
        first = self._problem.program.rule_count
        events = sorted({rule for assumed in sets for rule in assumed if rule < first})
        explicit = events_of(self._problem, np.array(events, np.intp)).problem
        literals = dict(zip(events, (2 * explicit.queries).tolist()))
        literals |= enumerate((2 * self._denied + 1).tolist(), first)
        question = _asking(explicit, [[literals[rule] for rule in assumed] for assumed in sets])
        return solve(question, settings) if settings else solve(question, self._settings, self._core_cache)


def tied_to(problem: Problem, atoms: Array) -> Array:
    """The mask of all that these atoms and the evidence depend on, with the rivals of its alternatives."""
    return problem._replace(evidence=np.where(mask_of(atoms, len(problem.evidence)), 1, problem.evidence)).informed()


def _asking(problem: Problem, conjunctions: list[list[int]]) -> Problem:
    """With a query for each list of literals."""
    program, count = problem.program, len(conjunctions)
    larger = program.extended(np.ones(count, int), [], np.ones(count), np.full(count, -1)).changed(
        body_starts=offsets(np.append(program.lengths, list(map(len, conjunctions)))),
        literals=np.append(program.literals, np.fromiter(chain(*conjunctions), np.int32)),
    )
    return problem.over(larger)._replace(queries=np.arange(program.atom_count, larger.atom_count, dtype=np.int32))
