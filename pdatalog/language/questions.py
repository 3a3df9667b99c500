"""Queries in normal form, and the text of their answers."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import NamedTuple
lazy from hashlib import blake2b

from pdatalog.common.errors import Place, ProgramError
from pdatalog.common.values import Number, Value, spell
from pdatalog.language.normalise import Normaliser, exposed
from pdatalog.language.printing import Pieces, pieces
from pdatalog.language.rules import Rule, auxiliary_atom
from pdatalog.language.syntax import (
    Atom,
    Expression,
    Predicate,
    Query,
    Variable,
    conjuncts,
    filled,
    open_atom,
    variables,
)

_OWNER = Predicate("query", 1)


class Question(NamedTuple):
    """The answers are the instances of `atom`, for each row of `asked` if a rule gives the query."""

    atom: Atom
    variables: tuple[Variable, ...]
    asked: Atom | None
    evidence: tuple[tuple[Atom, bool], ...]
    rules: list[Rule]
    pieces: Pieces

    @property
    def is_ground(self) -> bool:
        return set(self.variables) <= set(variables(self.asked))

    @property
    def atoms(self) -> list[Atom]:
        """All that it, and its rules, read."""
        calls = [atom for rule in self.rules for _, atom in rule.calls()]
        return [self.atom, *([self.asked] if self.asked else []), *calls]

    def filled(self, values: Mapping[str, Value]) -> Question:
        """With values for the variables that its caller was to bind."""
        evidence = tuple((filled(atom, values), truth) for atom, truth in self.evidence)
        text = [spell(values[p.name]) if isinstance(p, Variable) and p.name in values else p for p in self.pieces]
        return self._replace(atom=filled(self.atom, values), evidence=evidence, pieces=text)


def everything_in(predicate: Predicate, place: Place) -> Question:
    atom = open_atom(predicate, place)
    return Question(atom, variables(atom), None, (), [], [])


class _QueryNormaliser(Normaliser):
    """Names auxiliaries by the query, so that those of two queries never clash, and no order of asking matters."""

    def __init__(self, query: object, parameters: Mapping[str, Number]) -> None:
        super().__init__(parameters, {}, {})
        self._query = query

    @cached_property
    def _digest(self) -> str:
        return blake2b(ascii(self._query).encode(), digest_size=12).hexdigest()

    def auxiliary(self, owner: Predicate, arguments: Collection[Expression], place: Place) -> Atom:
        return auxiliary_atom(super().auxiliary(owner, arguments, place).predicate, self._digest, arguments, place)


def question(query: Query, parameters: Mapping[str, Number], bound: tuple[Variable, ...] = ()) -> Question:
    """The variables `bound` stay arguments of its atoms, so that its rules serve whatever values they are given."""
    normaliser = _QueryNormaliser((query, query.place.text, bound), parameters)
    goal = normaliser.resolve(query.goal)
    condition = normaliser.resolve(query.condition) if query.condition else None
    given = [variable for variable in variables(goal) if variable in variables(condition)]
    listed = variables(*[part for part in conjuncts(goal) if isinstance(part, Atom)])
    shown = tuple(v for v in exposed(goal, given) if v not in bound and (v.shown != "_" or v in listed))
    asked = None
    if condition:
        asked = normaliser.auxiliary(_OWNER, given, query.place)
        normaliser.define(asked, condition, query.place)
    evidence = normaliser.observations(normaliser.resolve(query.given), True) if query.given else []
    for variable in (v for v in variables(*[atom for atom, _ in evidence]) if v not in bound):
        hint = "write a constant, or `_` for `some value`"
        raise ProgramError(f"evidence cannot have the variable `{variable.shown}`", variable.place, hint)
    atom = normaliser.as_atom(goal, (*(v for v in bound if v in variables(goal)), *shown), _OWNER)
    text = [p.shown if isinstance(p, Variable) and p not in shown + bound else p for p in pieces(goal)]
    return Question(atom, shown, asked, tuple(evidence), normaliser.rules, text)
