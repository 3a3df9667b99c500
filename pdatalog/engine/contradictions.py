"""Finds the observations that contradict each other, and where they were written."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.common.deadline import Call, now, within
from pdatalog.common.errors import Cell, Place
from pdatalog.common.values import Value
from pdatalog.ground.program import GroundProgram
from pdatalog.infer.problem import UNOBSERVED, ImpossibleEvidence, NegativeCycle, Problem, TooHard
from pdatalog.infer.settings import Settings
from pdatalog.infer.solver import solve
from pdatalog.language.analysis import CheckedProgram
from pdatalog.language.syntax import Constant, Predicate

# The time to find one contradiction, and then to look for a smaller one. An error must not keep its reader waiting.
_SECONDS, _SECONDS_FOR_A_SMALLER = 3.0, 0.5


def smallest_contradiction(program: GroundProgram, atoms: Array, truths: Array) -> list[int]:
    """The positions of observations that cannot all hold, though any fewer of them can. Empty if that is too hard."""
    deadline, best = now() + _SECONDS, list[int]()

    def is_impossible(chosen: Array) -> bool:
        if (seconds := deadline - now()) < 0:
            raise TooHard
        return _is_impossible(program, atoms[chosen], truths[chosen], seconds)

    # Any other contradiction lacks a member of this one: Reiter's tree of hitting sets.
    pending, seen = deque([frozenset[int]()]), set[frozenset[int]]()
    with suppress(TooHard, NegativeCycle):
        while pending and len(best) != 1:
            left_out = pending.popleft()
            rest = np.delete(np.arange(len(atoms)), list(left_out))
            if is_impossible(rest):
                found = _needed(rest[:0], rest, is_impossible).tolist()
                if not best:
                    deadline = min(deadline, now() + _SECONDS_FOR_A_SMALLER)
                best = min(best or found, found, key=len)
                pending += (fresh := [each for member in found if (each := left_out | {member}) not in seen])
                seen.update(fresh)
    return sorted(best)


def _is_impossible(program: GroundProgram, atoms: Array, truths: Array, seconds: float) -> bool:
    evidence = np.full(program.atom_count, UNOBSERVED, np.int8)
    evidence[atoms] = truths
    # The search has time of its own, however little the query has left.
    with suppress(ImpossibleEvidence), within(Call.of(seconds)):
        if (evidence[atoms] == truths).all():
            solve(Problem(program, atoms[:0], evidence), Settings("exact", seconds=seconds))
            return False
    return True


def _needed(given: Array, candidates: Array, is_impossible: Callable[[Array], bool]) -> Array:
    """Junker's QuickXplain. `given` is possible, but not together with all the candidates."""
    if len(candidates) == 1:
        return candidates
    first, second = np.array_split(candidates, 2)
    if is_impossible(with_first := np.append(given, first)):
        return _needed(given, first, is_impossible)
    second = _needed(with_first, second, is_impossible)
    if is_impossible(with_second := np.append(given, second)):
        return second
    return np.append(_needed(with_second, first, is_impossible), second)


def place_of_evidence(analysis: CheckedProgram, listing: Predicate, values: list[Value]) -> Place | Cell | None:
    """The statement that puts this row among the observed ones, unless several rules could."""
    for facts in (block for block in analysis.facts if block.predicate == listing):
        matches = np.ones(facts.size, bool)
        for column, value in zip(facts.columns, values):
            matches &= np.isin(column, [code for code, each in enumerate(facts.values) if each == value])
        if matches.any():
            return facts.locate(int(matches.argmax()), None) if facts.locate else facts.place
    rules = [
        rule
        for rule in analysis.rule_set.rules.get(listing, ())
        if all(term.value == value for term, value in zip(rule.head.arguments, values) if isinstance(term, Constant))
    ]
    places = [rule.place for rule in rules if not rule.body][:1] or list({rule.place for rule in rules})
    return places[0] if len(places) == 1 else None
