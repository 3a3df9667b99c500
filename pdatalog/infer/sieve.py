"""The sieve formula over an answer's minimal event expression: equation 4 of Frommholz (2001)."""

import math
import sys
from collections.abc import Iterable
from functools import cache
lazy from decimal import MIN_EMIN, Context, Decimal, localcontext

import numpy as np

from pdatalog.infer.choices import Choices
from pdatalog.infer.method import Attempt, Batch, Plan, Solver
from pdatalog.infer.problem import ImpossibleEvidence, Marginals, Problem, TooHard
from pdatalog.infer.reduce.cycles import structure_of

# Twice the number of a rule stands for its event, and one more for the event's failing.
type Conjunction = frozenset[int]
type Expression = set[Conjunction]

# Each conjunction doubles the number of terms.
MOST_CONJUNCTIONS = 16
# Absorption may still shrink a longer expression, but takes quadratic time.
_MOST_CONJUNCTIONS_ON_THE_WAY = 200


def sieve(batch: Batch, _: Solver) -> Plan:
    return Attempt("the sieve formula", lambda: Sieve(batch.first()).marginals())


class Sieve:
    def __init__(self, problem: Problem) -> None:
        self._problem, program = problem, problem.program
        self._choice_of = program.choice[program.heads].tolist()
        self._choices = Choices(program)
        self._holds: list[Expression] = [set() for _ in range(program.atom_count)]
        for members in structure_of(program).groups():
            while any([self._update(atom) for atom in members.tolist()]) and len(members) > 1:  # noqa: C419
                pass
        self.evidence = self._all(map(self._literal, problem.observations.tolist()))

    def expression(self, atom: int) -> list[Conjunction]:
        """That of the atom together with the evidence."""
        return self._in_order(self._all([self._holds[atom], self.evidence]))

    def terms(self, conjunctions: list[Conjunction]) -> list[float]:
        """The signed probability of each set of conjunctions that can hold together, smaller sets first."""
        return list(map(float, self._terms(conjunctions)))

    def _terms(self, conjunctions: list[Conjunction]) -> list[Decimal]:
        """As decimals, which do not underflow: evidence can scale the smallest of them back up."""
        if len(conjunctions) > MOST_CONJUNCTIONS:
            raise TooHard(f"2^{len(conjunctions)} terms, and it stops at 2^{MOST_CONJUNCTIONS}")
        subsets = [(0, frozenset[int]())]
        for conjunction in conjunctions:
            subsets += [(size + 1, union | conjunction) for size, union in subsets]
        decimal = cache(Decimal)
        with localcontext(Context(Emin=MIN_EMIN)):
            terms = [
                math.prod(map(decimal, self._factors(union)), start=Decimal(1 if size % 2 else -1))
                for size, union in sorted(subsets[1:], key=lambda subset: subset[0])
            ]
        return [term for term in terms if term]

    def evidence_chance(self) -> float:
        if (chance := self._total(self._in_order(self.evidence))) < sys.float_info.min:
            raise TooHard("smaller numbers than a double holds") if chance else ImpossibleEvidence
        return float(chance)

    def _total(self, conjunctions: list[Conjunction]) -> Decimal:
        with localcontext(Context(Emin=MIN_EMIN)):
            return sum(self._terms(conjunctions), Decimal(0))

    def marginals(self) -> Marginals:
        if not (evidence := self._total(self._in_order(self.evidence))):
            raise ImpossibleEvidence
        joint = [self._total(self.expression(atom)) for atom in self._problem.queries.tolist()]
        true = np.array([float(Context().divide(chance, evidence)) for chance in joint])
        return Marginals.exact(true, 1 - true, float(Context().ln(evidence)))

    def chance(self, conjunction: Conjunction) -> float:
        return math.prod(self._factors(conjunction))

    def _factors(self, conjunction: Conjunction) -> Iterable[float]:
        program = self._problem.program
        by_choice: dict[int, list[int]] = {}
        for event in conjunction:
            if event ^ 1 in conjunction:
                yield 0.0
            elif self._choice_of[event >> 1] < 0:
                yield float((program.fails if event & 1 else program.fires)[event >> 1])
            else:
                by_choice.setdefault(self._choice_of[event >> 1], []).append(event)
        for events in by_choice.values():
            atoms, chances = self._choices.distribution(program.heads[events[0] >> 1])
            outcomes = zip([*program.rule_starts[atoms].tolist(), -1], chances[:, 0].tolist())
            yield sum(chance for rule, chance in outcomes if all((rule == e >> 1) != e & 1 for e in events))

    def _in_order(self, expression: Expression) -> list[Conjunction]:
        return sorted(expression, key=lambda conjunction: (self.chance(conjunction), sorted(conjunction)))

    def _update(self, atom: int) -> bool:
        program, found = self._problem.program, list[Conjunction]()
        for rule in range(program.rule_starts[atom], program.rule_starts[atom + 1]):
            event = frozenset([2 * rule] if program.fails[rule] else [])
            found += self._all([{event}, *map(self._literal, program.body(rule))])
        before, self._holds[atom] = self._holds[atom], self._minimal(found)
        return before != self._holds[atom]

    def _literal(self, literal: int) -> Expression:
        holds = self._holds[literal >> 1]
        return self._all({frozenset([e ^ 1]) for e in conjunction} for conjunction in holds) if literal & 1 else holds

    def _all(self, expressions: Iterable[Expression]) -> Expression:
        result: Expression = {frozenset()}
        for expression in expressions:
            result = self._minimal([left | right for left in result for right in expression])
        return result

    def _minimal(self, conjunctions: list[Conjunction]) -> Expression:
        """The absorption law: a conjunction that contains another adds nothing."""
        kept: list[Conjunction] = []
        for conjunction in sorted(set(conjunctions), key=len):
            if not any(map(conjunction.issuperset, kept)) and all(self._factors(conjunction)):
                kept.append(conjunction)
                if len(kept) > _MOST_CONJUNCTIONS_ON_THE_WAY:
                    raise TooHard(f"more than 2^{MOST_CONJUNCTIONS} terms")
        return set(kept)
