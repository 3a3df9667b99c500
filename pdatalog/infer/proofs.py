"""The most probable proofs of an atom."""

import heapq
import math
from collections.abc import Iterator, Set
from itertools import count

import numpy as np

from pdatalog.arrays import Array
from pdatalog.graphs import grouped
from pdatalog.ground.program import GroundProgram

# The rule that derives each atom of a proof.
type Proof = dict[int, int]

# Among equally probable proofs, the smaller wins.
_COST_OF_A_STEP = 1e-9
_MOST_SEARCHES = 400


class ProofSearch:
    """A proof scores the product of its rules' `chances`. Negated goals are taken to hold."""

    def __init__(self, program: GroundProgram, goal: int, chances: Array) -> None:
        self._program, self._goal = program, goal
        positive = program.literals & 1 == 0
        starts, watchers = grouped(program.reads[positive], program.readers[positive], program.atom_count)
        self._starts, self._watchers, self._heads = starts.tolist(), watchers.tolist(), program.heads.tolist()
        needs = np.bincount(program.readers[positive], minlength=program.rule_count)
        with np.errstate(divide="ignore"):
            costs = _COST_OF_A_STEP - np.log(chances)
        self._needs, self._costs = needs.tolist(), costs.tolist()
        self._openers = sorted((self._costs[rule], rule) for rule in (needs == 0).nonzero()[0].tolist())
        negating = np.bincount(program.readers[~positive], minlength=program.rule_count) > 0
        self._doubtful = ((program.fails > 0) | negating).tolist()

    def assumptions(self, proof: Proof) -> frozenset[int]:
        """The proof's rules that can fail: those with an event or a negated goal."""
        return frozenset(rule for rule in proof.values() if self._doubtful[rule])

    def best(self, banned: Set[int] = frozenset()) -> tuple[float, Proof] | None:
        """Knuth's generalisation of Dijkstra's algorithm."""
        needs, costs, heap, chosen = self._needs.copy(), self._costs.copy(), self._openers.copy(), dict[int, int]()
        while heap and heap[0][0] < math.inf:
            cost, rule = heapq.heappop(heap)
            if (atom := self._heads[rule]) in chosen or rule in banned:
                continue
            chosen[atom] = rule
            if atom == self._goal:
                return cost, self._used(chosen)
            for watcher in self._watchers[self._starts[atom] : self._starts[atom + 1]]:
                needs[watcher] -= 1
                costs[watcher] += cost
                if not needs[watcher]:
                    heapq.heappush(heap, (costs[watcher], watcher))
        return None

    def within(self, events: Set[int]) -> Proof | None:
        """The best proof that uses no event but these."""
        found = self.best(set((self._program.fails > 0).nonzero()[0].tolist()) - events)
        return found[1] if found else None

    def ranked(self) -> Iterator[Proof]:
        """Best first. Every other proof lacks one of a proof's assumptions, so each is banned in turn."""
        numbers, seen, tried = count(), set[frozenset[int]](), set[frozenset[int]]()
        # An entry without a proof has not been searched yet, and carries its parent's cost.
        heap: list[tuple[float, bool, int, frozenset[int], Proof | None]] = [(0.0, True, -1, frozenset(), None)]
        while heap:
            cost, _, _, banned, proof = heapq.heappop(heap)
            if proof is None:
                if banned not in tried and len(tried) < _MOST_SEARCHES:
                    tried.add(banned)
                    if found := self.best(banned):
                        heapq.heappush(heap, (found[0], False, next(numbers), banned, found[1]))
                continue
            if (assumed := self.assumptions(proof)) not in seen:
                seen.add(assumed)
                yield proof
            for rule in sorted(assumed):
                heapq.heappush(heap, (cost, True, next(numbers), banned | {rule}, None))

    def _used(self, chosen: Proof) -> Proof:
        program, proof, pending = self._program, dict[int, int](), [self._goal]
        while pending:
            if (atom := pending.pop()) not in proof:
                rule = proof[atom] = chosen[atom]
                body = program.body(rule)
                pending += [literal >> 1 for literal in body if not literal & 1]
        return proof
