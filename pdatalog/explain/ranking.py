"""The likeliest proofs of an atom, the shortest first among equals."""

import heapq
import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import count, islice
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from pdatalog.common.arrays import Array, mask_of
from pdatalog.explain.assumptions import Assumptions
from pdatalog.explain.derivations import Proof, Trees, proof_of
from pdatalog.explain.search import LINE, ProofSearch, in_units
from pdatalog.infer.problem import Problem, TooHard
from pdatalog.infer.settings import Settings

# For each second of the budget: the seconds of exact inference, the steps of search, and the proofs weighed.
_SECONDS, _STEPS, _WEIGHINGS = 0.1, 4000, 100
# Enough to go straight to a proof, however large the program is.
_STEPS_PER_RULE = 2
# A certain proof can be exponentially long, and its length must not outweigh a probability.
_MOST_LINES_COUNTED = 100_000
# Each ban is one search over all rules, so both the searches and the rules that they visit are limited.
_MOST_BANS, _MOST_RULES_FOR_BANS = 400, 2_000_000
# Weighing may reorder the guesses, so more are weighed than wanted.
_GUESSES_PER_PROOF = 3
# The relative error of a rank.
_ROUNDING = 1e-15


class Weighed(NamedTuple):
    rank: float
    number: int
    probability: float
    is_exact: bool
    assumed: frozenset[int]
    proof: Proof


class Ranking:
    """A proof that assumes all that an earlier one does adds nothing, and is left out."""

    def __init__(self, problem: Problem, lines: Array, settings: Settings) -> None:
        """`lines` has what each rule adds to a proof's length."""
        self._settings, self._numbers, original = settings, count(), problem.program
        negated = original.literals & 1 == 1

        # What holds in every world has one proof worth showing, so the search takes it for a fact.
        doubtful = (original.fails > 0) | mask_of(original.readers[negated], original.rule_count)
        self._certain, lengths = Trees(original, ~negated).cheapest(np.where(doubtful, np.inf, lines).tolist())
        certain = mask_of(np.array(list(self._certain), np.intp), original.atom_count)
        below = np.zeros(original.atom_count)
        below[list(self._certain)] = [min(lengths[rule], _MOST_LINES_COUNTED) for rule in self._certain.values()]
        lines = lines + np.bincount(original.readers, below[original.reads] * ~negated, original.rule_count)
        kept = ~certain[original.heads] | mask_of(np.array(list(self._certain.values()), np.intp), original.rule_count)
        literals = np.where(certain[original.reads] & ~negated, -1, original.literals)
        self._originals, reduced = kept.nonzero()[0].tolist(), original.changed(literals=literals).keeping(kept)

        allowance = settings._replace(seconds=settings.seconds * _SECONDS)
        self._assumptions = Assumptions(problem._replace(program=reduced), certain, allowance)
        self._lines = lines[kept].astype(int).tolist()
        self._lines += [0] * (self._assumptions.program.rule_count - len(self._lines))
        self._waiting: list[Weighed] = []
        self._accepted: list[Weighed] = []

    def likeliest(self, wanted: int) -> tuple[list[Weighed], int]:
        """The proofs, and how many of them are surely in their place: `wanted` if none is missing either."""
        proved = wanted
        if not self._search(wanted):
            proved, guesses, is_all = len(self._accepted), *self._guesses(wanted)
            self._weigh([(0, proof) for proof in guesses], self._settings)
            if is_all and all(each.is_exact for each in self._waiting):
                proved = wanted
            while self._waiting and len(self._accepted) < wanted:
                self._accept()
        return [each._replace(proof=self._in_full(each.proof)) for each in self._accepted], proved

    def _search(self, wanted: int) -> bool:
        """Accepts a proof once no other one's bound is below its cost. False if that is too much work."""
        seconds, rules = self._settings.seconds, self._assumptions.program.rule_count
        search = ProofSearch(self._assumptions, self._lines, _STEPS * seconds + _STEPS_PER_RULE * rules * wanted)
        weighed, batch = 0, 1
        with suppress(TooHard):
            while len(self._accepted) < wanted and weighed < _WEIGHINGS * seconds + wanted:
                limit = self._waiting[0].rank if self._waiting else math.inf
                if found := list(islice(search.below(limit, [each.assumed for each in self._accepted]), batch)):
                    # While the bounds prove loose, weighing many proofs at once is cheaper.
                    weighed, batch = weighed + len(found), 1 if self._weigh(found) else 2 * batch
                elif search.steps_left < 0:
                    return False
                elif not self._waiting:
                    return True
                else:
                    self._accept()
        return len(self._accepted) == wanted

    def _weigh(self, found: list[tuple[float, Proof]], settings: Settings | None = None) -> bool:
        """Makes the possible ones wait for their turn. True if one costs no more than its bound."""
        sets, is_tight = [self._assumed(proof) for _, proof in found], False
        for (bound, proof), assumed, (cost, is_exact) in zip(found, sets, self._assumptions.weigh(sets, settings)):
            rank = in_units(cost) + LINE * sum(self._lines[rule] for rule in proof.values())
            if rank - bound < LINE / 2 + _ROUNDING * rank:
                rank, is_tight = bound, True
            if cost < math.inf or not is_exact:
                weighed = Weighed(rank, next(self._numbers), math.exp(-cost), is_exact, assumed, proof)
                heapq.heappush(self._waiting, weighed)
        return is_tight

    def _accept(self) -> None:
        best = heapq.heappop(self._waiting)
        if not any(earlier.assumed <= best.assumed for earlier in self._accepted):
            self._accepted.append(best)

    def _guesses(self, wanted: int) -> tuple[list[Proof], bool]:
        """Proofs that would be best if nothing were shared or entangled, and whether there is no other."""
        most = min(_MOST_BANS, _MOST_RULES_FOR_BANS // self._assumptions.program.rule_count) + wanted
        searches = list(islice(self._banning(), most))
        distinct = {self._assumed(proof): proof for _, proof in sorted(searches, key=itemgetter(0)) if proof}
        is_all = len(searches) < most
        return list(distinct.values())[: None if is_all else wanted * _GUESSES_PER_PROOF], is_all

    def _banning(self) -> Iterator[tuple[float, Proof]]:
        """Every other proof lacks one of a proof's assumptions, so each is banned in turn. Yields for each search."""
        program, goal = self._assumptions.program, self._assumptions.goal
        trees = Trees(program, np.ones(len(program.reads), bool))
        costs = [in_units(cost) + LINE * lines for cost, lines in zip(self._assumptions.alone.tolist(), self._lines)]
        heap, tried = [(0.0, 0, frozenset[int]())], set[frozenset[int]]()
        while heap:
            _, _, banned = heapq.heappop(heap)
            allowed = costs.copy()
            for rule in banned:
                allowed[rule] = math.inf
            best, totals = trees.cheapest(allowed, goal)
            total, proof = (totals[best[goal]], proof_of(program, goal, best)) if goal in best else (math.inf, {})
            yield total, proof
            for more in (banned | {rule} for rule in sorted(self._assumed(proof))):
                if more not in tried:
                    tried.add(more)
                    heapq.heappush(heap, (total, next(self._numbers), more))

    def _assumed(self, proof: Proof) -> frozenset[int]:
        return frozenset(rule for rule in proof.values() if self._assumptions.doubtful[rule])

    def _in_full(self, proof: Proof) -> Proof:
        """By the rules' own numbers, and with those of all certain atoms."""
        originals = self._originals
        return self._certain | {atom: originals[rule] for atom, rule in proof.items() if rule < len(originals)}
