"""Queries in normal form, and the text of their answers."""

from typing import NamedTuple, TypeAlias

from pdatalog.errors import ProgramError
from pdatalog.language.normalise import Normaliser, exposed
from pdatalog.language.rules import Rule
from pdatalog.language.syntax import (
    Atom,
    Builtin,
    Constant,
    Expression,
    Goal,
    Junction,
    Not,
    Operation,
    Parameter,
    Predicate,
    Prob,
    Query,
    Variable,
    conjuncts,
    variables,
)
from pdatalog.values import spell

Pieces: TypeAlias = list[str | Variable]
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


def pieces(node: Goal | Expression, nested: bool = False) -> Pieces:
    """A goal as text around its variables, keeping the user's spelling of `not` and `&`."""
    if isinstance(node, Variable):
        return [node]
    if isinstance(node, (Constant, Parameter)):
        return [spell(node.value) if isinstance(node, Constant) else node.name]
    if isinstance(node, Atom):
        return _call(spell(node.predicate.name), node.arguments)
    if isinstance(node, Not):
        return ["\\+" if node.place.text.startswith("\\") else "not ", *pieces(node.goal, True)]
    if isinstance(node, Prob):
        return [*pieces(node.result), " = prob(", *pieces(node.goal), ")"]
    if isinstance(node, Junction):
        if not node.goals:
            return [node.place.text]
        inside = _joined({",": ", ", "&": " & ", ";": " ; "}[node.operator], node.goals)
        return ["(", *inside, ")"] if nested else inside
    assert isinstance(node, (Builtin, Operation))
    if node.operator.isalpha():
        return _call(node.operator, node.arguments)
    if isinstance(node, Builtin):
        return [*pieces(node.arguments[0]), f" {node.operator} ", *pieces(node.arguments[1])]
    inside = _joined(node.operator, node.arguments)
    return ["(", *inside, ")"] if nested else inside


def _call(name: str, arguments: tuple[Expression, ...]) -> Pieces:
    return [name + "(", *_joined(",", arguments, nested=False), ")"] if arguments else [name]


def _joined(separator: str, nodes: tuple[Goal | Expression, ...], nested: bool = True) -> Pieces:
    return [piece for node in nodes for piece in (separator, *pieces(node, nested))][1:]
