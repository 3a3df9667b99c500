"""Facts about all the proofs in a ground program, found from the bottom up."""

import heapq
import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from pdatalog.common.arrays import Array, mask_of
from pdatalog.common.graphs import grouped, reachable
from pdatalog.ground.program import GroundProgram

# The rule that derives each atom of a proof.
type Proof = dict[int, int]

# Readers are compared in pairs, each with the rules above it. Past these numbers an atom simply counts as shared.
_MOST_READERS_COMPARED, _MOST_LEVELS_COMPARED = 4, 4


class Trees:
    """A tree costs the sum of its rules' costs, however often it repeats one. Only the masked literals count."""

    def __init__(self, program: GroundProgram, counted: Array) -> None:
        starts, watchers = grouped(program.reads[counted], program.readers[counted], program.atom_count)
        needs = np.bincount(program.readers[counted], minlength=program.rule_count)
        self._starts, self._watchers, self._heads = starts.tolist(), watchers.tolist(), program.heads.tolist()
        self._needs, self._openers = needs.tolist(), (needs == 0).nonzero()[0].tolist()

    def cheapest(self, rule_costs: Sequence[float], until: int = -1) -> tuple[Proof, list[float]]:
        """Each derivable atom's best rule, and the cost of each rule with its body's best trees.

        Knuth's generalisation of Dijkstra's algorithm. It stops once it has derived the atom `until`.
        """
        needs, costs, best = self._needs.copy(), list(rule_costs), dict[int, int]()
        heap = sorted((costs[rule], rule) for rule in self._openers)
        while heap and heap[0][0] < math.inf and until not in best:
            cost, rule = heapq.heappop(heap)
            if best.setdefault(atom := self._heads[rule], rule) == rule:
                for watcher in self._watchers[self._starts[atom] : self._starts[atom + 1]]:
                    needs[watcher] -= 1
                    costs[watcher] += cost
                    if not needs[watcher]:
                        heapq.heappush(heap, (costs[watcher], watcher))
        return best, [math.inf if need else cost for need, cost in zip(needs, costs)]


def proof_of(program: GroundProgram, goal: int, rules: Proof) -> Proof:
    """The part of `rules` that the goal needs."""
    proof, pending = dict[int, int](), [goal]
    while pending:
        if (atom := pending.pop()) not in proof:
            proof[atom] = rules[atom]
            pending += [literal >> 1 for literal in program.body(rules[atom])]
    return proof


def shareable(program: GroundProgram, goal: int, is_main: Array) -> Array:
    """Masks at least the atoms that one proof can read twice. `is_main` masks any one literal of each body.

    Two ways down to an atom part in some body, so one of them passes a literal that is not the main one.
    """
    aside = reachable(program.read_starts, program.reads, mask_of(program.reads[~is_main], program.atom_count))
    starts, readers = (each.tolist() for each in grouped(program.reads, program.readers, program.atom_count))
    heads = program.heads.tolist()

    def implied(rule: int) -> list[int]:
        """Rules that every proof with this one has."""
        rules = [rule]
        while len(rules) < _MOST_LEVELS_COMPARED:
            if (head := heads[rules[-1]]) == goal or starts[head + 1] != starts[head] + 1:
                break
            rules.append(readers[starts[head]])
        return rules

    def clash(one: int, other: int) -> bool:
        """They derive the same atom or each other, as do the two directions of an edge."""
        return one != other and (
            heads[one] == heads[other]
            or (2 * heads[one] in program.body(other) and 2 * heads[other] in program.body(one))
        )

    shared = aside & (np.diff(starts) > 1)
    for atom in shared.nonzero()[0].tolist():
        reading = readers[starts[atom] : starts[atom + 1]]
        if len(set(reading)) == len(reading) and len({heads[rule] for rule in reading}) == 1:
            shared[atom] = False
        elif len(reading) <= _MOST_READERS_COMPARED:
            pairs = combinations(map(implied, reading), 2)
            shared[atom] = not all(any(clash(a, b) for a in ones for b in others) for ones, others in pairs)
    return shared
