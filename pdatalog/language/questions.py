"""Queries in normal form, and the text of their answers."""

from typing import NamedTuple

from pdatalog.errors import Place, ProgramError
from pdatalog.language.normalise import Normaliser, exposed
from pdatalog.language.printing import Pieces, pieces
from pdatalog.language.rules import Rule
from pdatalog.language.syntax import Atom, Predicate, Query, Variable, conjuncts, open_atom, variables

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


def everything_in(predicate: Predicate, place: Place) -> Question:
    atom = open_atom(predicate, place)
    return Question(atom, variables(atom), None, (), [], [])


def question(query: Query, normaliser: Normaliser) -> Question:
    normaliser.take()
    goal = normaliser.resolve(query.goal)
    condition = normaliser.resolve(query.condition) if query.condition else None
    given = [variable for variable in variables(goal) if variable in variables(condition)]
    listed = variables(*[part for part in conjuncts(goal) if isinstance(part, Atom)])
    shown = tuple(v for v in exposed(goal, given) if v.shown != "_" or v in listed)
    asked = None
    if condition:
        asked = normaliser.helper(_OWNER, given, query.place)
        normaliser.define(asked, condition, query.place)
    evidence = normaliser.observations(normaliser.resolve(query.given), True) if query.given else []
    for variable in variables(*[atom for atom, _ in evidence]):
        hint = "write a constant, or `_` for `some value`"
        raise ProgramError(f"evidence cannot have the variable `{variable.shown}`", variable.place, hint)
    atom = normaliser.as_atom(goal, shown, _OWNER)
    text = [p.shown if isinstance(p, Variable) and p not in shown else p for p in pieces(goal)]
    return Question(atom, shown, asked, tuple(evidence), normaliser.take(), text)
