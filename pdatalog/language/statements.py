"""What a parsed clause or directive means."""

import re
from typing import Any, NamedTuple

from pdatalog.common import limits
from pdatalog.common.errors import Place, ProgramError, suggestion
from pdatalog.common.values import from_literal
from pdatalog.language.builtins import NAMED_TESTS
from pdatalog.language.syntax import (
    Atom,
    Column,
    Constant,
    Edges,
    Evidence,
    Exclusive,
    Expression,
    Feature,
    Goal,
    Input,
    Model,
    Operation,
    Output,
    Predicate,
    Query,
    Setting,
    Statement,
    UnknownFails,
    Variable,
)
from pdatalog.language.terms import ParseTree, as_atom, as_expression, as_goal
from pdatalog.language.tunables import weighted_clause

_BUILT_IN = {("true", 0), ("fail", 0), ("false", 0), *NAMED_TESTS}


class Alternative(NamedTuple):
    """One head of a clause, as parsed."""

    weight: ParseTree | None
    negated: bool
    atom: ParseTree


def clause(alternatives: tuple[Alternative, ...], body: Goal | None, place: Place) -> Statement:
    for weight, negated, term in alternatives:
        signature = (term.text, len(term.arguments))
        if signature in (("query", 1), ("evidence", 1), ("evidence", 2)):
            if weight or negated or len(alternatives) > 1:
                raise ProgramError(f"`{term.text}` must stand alone", term.place, "remove what surrounds it")
            goal = as_goal(term.arguments[0])
            if term.text == "query":
                return Query(goal, None, body, place)
            return Evidence(goal, _truth(term), body, place)
        if signature in _BUILT_IN:
            raise ProgramError(f"`{term.text}` is built in", term.place, "give the predicate another name")
        if weight is None and len(alternatives) > 1:
            hint = "write `0.3::a; 0.7::b.`"
            raise ProgramError("each head of a disjunction needs a weight", term.place, hint)
    heads = [(as_atom(term, aggregates=True), weight, negated) for weight, negated, term in alternatives]
    return weighted_clause(heads, body, place)


def _truth(evidence: ParseTree) -> bool:
    last = evidence.arguments[-1]
    if len(evidence.arguments) == 2 and last.place.text not in ("true", "false"):
        raise ProgramError("evidence is `true` or `false`", last.place, "write `evidence(rain, false).`")
    return len(evidence.arguments) == 1 or last.text == "true"


def pragma(term: ParseTree) -> Statement:
    if term.text == "unknown" and [argument.text for argument in term.arguments] == ["fail"]:
        return UnknownFails(term.place)
    if term.text in ("use_module", "consult", "include"):
        hint = 'Prolog libraries do not apply to Datalog; read a rule file with `@include "file".`'
    else:
        hint = "to rule out the worlds where a goal holds, write `evidence(goal, false).`"
    raise ProgramError("this rule has no head", term.place, hint)


def column(name: ParseTree, kind: ParseTree | None) -> Column:
    if kind and kind.text not in ("number", "text"):
        raise ProgramError(f"`{kind.text}` is not a column type", kind.place, "write `number` or `text`")
    return Column(_word(name), kind.text if kind else None)


def input(name: ParseTree, columns: tuple[Column, ...], options: list[ParseTree]) -> Input:
    if len(columns) > limits.ARITY:
        hint = "name only the columns that the program needs"
        raise ProgramError(f"a relation has at most {limits.ARITY} columns", name.place, hint)
    settings: dict[str, Any] = {}
    words = iter(options)
    for word in words:
        if word.text in ("optional", "headerless"):
            settings[word.text] = True
        elif word.text in ("from", "weight") and (value := next(words, None)):
            settings |= {"path": path(value)} if word.text == "from" else {"weight": _word(value)}
        else:
            forms = 'the options are `from "file"`, `weight column`, `headerless` and `optional`'
            hint = suggestion(word.text, ("from", "weight", "headerless", "optional")) or forms
            raise ProgramError(f"`@input` cannot use `{word.text}` here", word.place, hint)
    return Input(Predicate(_word(name), len(columns)), columns, name.place, **settings)


def path(term: ParseTree) -> str:
    """A backslash in a path is itself, unless each one is doubled or escapes a quote."""
    return term.text[1:-1] if "\\" in re.sub(r"""\\[\\'"]""", "", term.text) else _word(term)


def _word(term: ParseTree) -> str:
    return term.text if term.text[0] not in "'\"" else str(from_literal(term.text))


def exclusive(atom: Atom, key: ParseTree | None) -> Exclusive:
    hint = "write it like `@exclusive class(Doc, Class) per Doc.`"
    arguments = atom.arguments
    if len(set(arguments)) < len(arguments) or not all(isinstance(a, Variable) for a in arguments):
        raise ProgramError("the arguments must be distinct variables", atom.place, hint)
    key, positions = key and key.bare(), set()
    for term in () if key is None else key.arguments if key.text == "," else (key,):
        if as_expression(term) not in arguments:
            raise ProgramError(f"`{term.place.text}` is not one of the arguments", term.place, hint)
        positions.add(arguments.index(as_expression(term)))
    return Exclusive(atom.predicate, tuple(sorted(positions)), atom.place)


def model(atom: Atom, labels: ParseTree, settings: tuple[Setting, ...], place: Place) -> Model:
    _check_classes(atom)
    return Model(atom.predicate, Predicate(_word(labels), 2), settings, place)


def output(atom: Atom, place: Place) -> Output:
    _check_classes(atom)
    return Output(atom.predicate, place)


def _check_classes(atom: Atom) -> None:
    if atom.predicate.arity not in (2, 3) or not all(isinstance(term, Variable) for term in atom.arguments):
        hint = "write `topic(Doc, Class)`, or `topic(Doc, Class, Score)` for scores that are not probabilities"
        raise ProgramError("this needs two or three variables", atom.place, hint)


def feature(model: ParseTree, head: ParseTree, settings: tuple[Setting, ...], body: Goal, place: Place) -> Feature:
    factors: list[Expression] = []
    while head.kind == "operator" and head.text in ("*", "/"):
        factor = as_expression(head.arguments[1])
        factors.append(factor if head.text == "*" else Operation("/", (Constant(1), factor), head.place))
        head = head.arguments[0]
    atom = as_atom(head)
    if not atom.arguments or not isinstance(atom.arguments[0], Variable):
        hint = "write it like `@feature topic: words(D, T) * N :- term(D, T, N).`"
        raise ProgramError("a feature's first argument is a variable for the document", atom.place, hint)
    return Feature(_word(model), atom, tuple(factors), settings, body, place)


def edges(directive: str, head: Atom, body: Goal, place: Place) -> Edges:
    if head.predicate.arity != 2:
        ends = "Doc, Neighbour" if directive == "@spread" else "Parent, Child"
        raise ProgramError(f"`{directive}` relates two things", head.place, f"write `{head.predicate.name}({ends})`")
    return Edges(directive, head, body, place)
