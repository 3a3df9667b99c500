"""Best-first search over partial proofs, with a bound that never overstates what a proof will cost."""

import heapq
import math
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from pdatalog.common.arrays import mask_of
from pdatalog.explain.assumptions import Assumptions
from pdatalog.explain.derivations import Proof, Trees, shareable

# Costs are whole numbers, so that equal ones stay equal in whichever order they are added.
_UNITS = 1e15
# A line of a proof costs more than rounding does, and less than any difference in probability that is shown.
LINE = 1000


def in_units(cost: float) -> float:
    return round(cost * _UNITS) if cost < math.inf else cost


class _Goal(NamedTuple):
    """An atom that is still to be derived, in a stack of them."""

    atom: int
    needed_by: _Goal | None
    next: _Goal | None
    # Hashes of the shareable atoms that wait for this one, and of the stack.
    lineage: int
    mark: int


class _Partial(NamedTuple):
    """The proof `parent` with one more rule."""

    parent: _Partial | None
    depth: int
    rule: int
    goals: _Goal | None
    # The costs that add up, with the least that the goals will add.
    total: float
    # Those of its lines and independent assumptions, and that of its dearest entangled one.
    spent: float
    dearest: float
    # A hash of its assumptions and shareable atoms.
    mark: int


class ProofSearch:
    """A goal adds the cost of its cheapest tree to the bound. One that the proof may share adds it only when derived.

    Where nothing is shared or entangled that bound is exact, and the search goes straight to each proof.
    """

    def __init__(self, assumptions: Assumptions, lines: Sequence[int], steps: float) -> None:
        """`lines` has what each rule adds to a proof's length. After so many `steps` the search gives up."""
        self._program = program = assumptions.program
        self.steps_left, self._surprise = steps, in_units(assumptions.surprise)
        self._doubtful, self._entangled = assumptions.doubtful.tolist(), assumptions.entangled.tolist()
        self._heads, self._choices = program.heads.tolist(), program.choice[program.heads].tolist()
        self._alone, self._lines = list(map(in_units, assumptions.alone.tolist())), lines
        adding = np.where(assumptions.entangled & (assumptions.alone < np.inf), assumptions.prior, assumptions.alone)
        costs = [in_units(cost) + LINE * length for cost, length in zip(adding.tolist(), lines)]

        # The recursive or longest goal of a body comes last, so that proofs which differ only above it meet there.
        whole = Trees(program, np.ones(len(program.reads), bool))
        shortest, lengths = whole.cheapest([1.0 if cost < math.inf else cost for cost in costs])
        size = np.zeros(program.atom_count)
        size[list(shortest)] = [lengths[rule] for rule in shortest.values()]
        recursive = program.kind[program.reads] == program.kind[program.heads[program.readers]]
        order = np.lexsort([size[program.reads], recursive, program.readers])
        self._reads, self._body_starts = program.reads[order].tolist(), program.body_starts.tolist()
        is_last = mask_of(order[program.body_starts[1:][program.lengths > 0] - 1], len(order))
        shared = shareable(program, assumptions.goal, is_last)
        self._shared = shared.tolist()

        underivable = program.readers[~mask_of(np.array(list(shortest), np.intp), program.atom_count)[program.reads]]
        for rule in underivable.tolist():
            costs[rule] = math.inf
        self._best, self._estimates = Trees(program, ~shared[program.reads]).cheapest(costs)
        self._options: dict[int, list[int]] = {}
        self._marks = np.random.default_rng(0).integers(2**63, size=program.rule_count + program.atom_count).tolist()

        goal = assumptions.goal
        self._shared[goal] = True
        # The partial proof at hand, and its rules by atom, its assumptions and its choices.
        self._current = _Partial(None, 0, -1, _Goal(goal, None, None, 1, 0), 0, 0, 0, 0)
        self._rules, self._assumed, self._taken = dict[int, int](), set[int](), set[int]()
        self._seen: dict[tuple[int, int], float] = {}
        # An entry is a partial proof, and which of the options for its first goal is to be tried.
        self._heap: list[tuple[float, int, int, _Partial, int]] = []
        self._numbers = count()
        self._offer(self._current, 0)

    def below(self, limit: float, known: Sequence[frozenset[int]]) -> Iterator[tuple[float, Proof]]:
        """The next proofs whose bounds are below the limit, but for those that assume all of a `known` set."""
        while self._heap and self._heap[0][0] < limit:
            self.steps_left -= 1
            if self.steps_left < 0:
                return
            bound, _, _, partial, option = heapq.heappop(self._heap)
            self._move_to(partial)
            if any(assumptions <= self._assumed for assumptions in known):
                continue
            if partial.goals is None:
                yield bound, self._rules.copy()
                continue
            self._offer(partial, option + 1)
            if larger := self._extended(partial, partial.goals, self._options[partial.goals.atom][option]):
                key = larger.mark, larger.goals.mark if larger.goals else 0
                if larger.total < self._seen.get(key, math.inf):
                    self._seen[key] = larger.total
                    self._offer(larger, 0)

    def _offer(self, partial: _Partial, option: int) -> None:
        total = partial.total
        if partial.goals:
            if (atom := partial.goals.atom) not in self._options:
                rules = range(self._program.rule_starts[atom], self._program.rule_starts[atom + 1])
                possible = (rule for rule in rules if self._estimates[rule] < math.inf)
                self._options[atom] = sorted(possible, key=self._estimates.__getitem__)
            if option == len(self._options[atom]):
                return
            total += self._rise(atom, self._options[atom][option])
        bound = max(total - self._surprise, partial.spent + partial.dearest)
        heapq.heappush(self._heap, (bound, -partial.depth, next(self._numbers), partial, option))

    def _rise(self, atom: int, rule: int) -> float:
        return self._estimates[rule] - (0 if self._shared[atom] else self._estimates[self._best[atom]])

    def _extended(self, partial: _Partial, goal: _Goal, rule: int) -> _Partial | None:
        """None if the rule closes a circle, or takes a second alternative of a choice."""
        if self._choices[rule] in self._taken:
            return None
        atom, goals, lineage, marks = goal.atom, goal.next, goal.lineage, self._marks
        mark = partial.mark + marks[rule] * self._doubtful[rule]
        if self._shared[atom]:
            mark, lineage = mark + marks[~atom], lineage + marks[~atom]
        for read in reversed(self._reads[self._body_starts[rule] : self._body_starts[rule + 1]]):
            if not self._shared[read] and (read == atom or read in self._rules):
                return None
            goals = _Goal(read, goal, goals, lineage, (goals.mark if goals else 0) + marks[~read] * lineage)
        while goals and (goals.atom == atom or goals.atom in self._rules):
            if not self._shared[goals.atom] or self._is_circular(goals):
                return None
            goals = goals.next
        spent, dearest = partial.spent + LINE * self._lines[rule], partial.dearest
        if self._entangled[rule]:
            dearest = max(dearest, self._alone[rule])
        else:
            spent += self._alone[rule]
        total = partial.total + self._rise(atom, rule)
        return _Partial(partial, partial.depth + 1, rule, goals, total, spent, dearest, mark)

    def _is_circular(self, goal: _Goal) -> bool:
        rule = self._rules.get(goal.atom)
        if rule is not None and self._body_starts[rule] == self._body_starts[rule + 1]:
            return False
        above = goal.needed_by
        while above and above.atom != goal.atom:
            above, self.steps_left = above.needed_by, self.steps_left - 0.01
        return above is not None

    def _move_to(self, target: _Partial) -> None:
        """Takes back rules as far as what the two proofs have in common, and adds the target's."""
        old, new, added = self._current, target, []
        while old is not new:
            self.steps_left -= 0.05
            if old.depth >= new.depth:
                assert old.parent
                del self._rules[self._heads[old.rule]]
                self._assumed.discard(old.rule)
                self._taken.discard(self._choices[old.rule])
                old = old.parent
            else:
                assert new.parent
                added.append(new.rule)
                new = new.parent
        for rule in added:
            self._rules[self._heads[rule]] = rule
            if self._doubtful[rule]:
                self._assumed.add(rule)
            if self._choices[rule] >= 0:
                self._taken.add(self._choices[rule])
        self._current = target
