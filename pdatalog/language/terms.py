"""What a parsed term means as a goal, an atom or an expression."""

from pathlib import Path
from typing import NamedTuple

from pdatalog.common import limits
from pdatalog.common.errors import Place, ProgramError, suggestion
from pdatalog.common.precision import lost_complement
from pdatalog.common.values import from_literal
from pdatalog.language import lookalikes
from pdatalog.language.builtins import FUNCTIONS, NAMED_TESTS, SYNONYMS, TESTS
from pdatalog.language.syntax import (
    Aggregate,
    Atom,
    Builtin,
    Constant,
    Expression,
    Goal,
    Junction,
    Not,
    Operation,
    Predicate,
    Prob,
    Variable,
)


class ParseTree(NamedTuple):
    """`kind` is token, call, operator, brackets or aggregate; `text` is the token, name or operator."""

    kind: str
    text: str
    arguments: tuple[ParseTree, ...]
    place: Place
    depth: int = 0

    def bare(self) -> ParseTree:
        return self.arguments[0].bare() if self.kind == "brackets" else self


GRAMMAR = Path(__file__).with_name("grammar.lark").read_text(encoding="utf-8")
_ARITIES = {name: function.arity for name, function in FUNCTIONS.items() if name.isidentifier()}
_AGGREGATE_FORMS = {"argmax": "argmax<Score, X>", "top": "top<K, Score, X>"}
_COLLECTORS = {"findall", "bagof", "setof", "aggregate_all", "forall"}
_TRUTHS = {"true": "&", "fail": ";", "false": ";"}


def as_goal(term: ParseTree) -> Goal:
    kind, text, arguments, place, _ = term = term.bare()
    if kind == "operator":
        if text in ("&", ",", ";"):
            if len(arguments) > limits.GOALS_IN_A_BODY:
                message = f"this body has {len(arguments)} goals; the limit is {limits.GOALS_IN_A_BODY}"
                raise ProgramError(message, place, "state the goals as facts and write one rule over them")
            return Junction(text, tuple([as_goal(argument) for argument in arguments]), place)
        if text in ("not", "\\+"):
            return Not(as_goal(arguments[0]), place)
        if SYNONYMS.get(text, text) in TESTS:
            return _comparison(term)
    if kind == "token" and text in _TRUTHS:
        return Junction(_TRUTHS[text], (), place)
    if kind == "call" and (text, len(arguments)) in NAMED_TESTS:
        return Builtin(text, tuple(map(as_expression, arguments)), place)
    if kind == "call" and text in _COLLECTORS:
        hint = "aggregate in the head, as in `size(G, count<X>) :- member(G, X).`, or negate a bracketed goal"
        raise ProgramError(f"`{text}` is Prolog, and this is Datalog", place, hint)
    return as_atom(term)


def as_atom(term: ParseTree, aggregates: bool = False) -> Atom:
    kind, text, arguments, place, _ = term
    if kind not in ("token", "call") or not (text[0].isalpha() or text[0] in "'\"") or _is_variable(text):
        hint = "a goal is an atom with a lower-case name, such as `edge(X, Y)`, or a comparison"
        raise ProgramError(f"`{place.text}` is not a goal", place, hint)
    if len(arguments) > limits.ARITY:
        hint = "split the relation into several that share a key"
        raise ProgramError(f"this atom has {len(arguments)} arguments; the limit is {limits.ARITY}", place, hint)
    for argument in arguments:
        if argument.kind == "operator":
            lookalikes.check_argument(argument.place)
    convert = _head_argument if aggregates else as_expression
    predicate = Predicate(str(from_literal(text)), len(arguments))
    return Atom(predicate, tuple([convert(argument) for argument in arguments]), place)


def as_expression(term: ParseTree) -> Expression:
    kind, text, arguments, place, _ = term = term.bare()
    if kind == "token":
        return _leaf(text, place)
    is_arithmetic = kind == "operator" and SYNONYMS.get(text, text) in FUNCTIONS
    if is_arithmetic or (kind == "call" and _ARITIES.get(text) == len(arguments)):
        lookalikes.check_arithmetic(place)
        return _operation(text, tuple([as_expression(argument) for argument in arguments]), place)
    if kind == "aggregate":
        hint = "write it as a whole argument of a rule's head: `size(G, count<X>) :- member(G, X).`"
        raise ProgramError("an aggregate cannot stand here", place, hint)
    if kind == "call" and text == "prob":
        raise ProgramError("`prob` cannot stand here", place, "bind it first: `P = prob(goal) & P > 0.5`")
    if kind == "call" and text == "t" and len(arguments) == 1:
        hint = "`t(_)::a.` is a whole weight to learn; for a part of one, declare `@param p = 0.5.`"
        raise ProgramError("this is Datalog: `t(...)` is neither a number nor a constant", place, hint)
    if kind == "call" and text in _ARITIES:
        raise ProgramError(f"`{text}` takes {_ARITIES[text]} argument(s)", place, "add or remove arguments")
    hint = suggestion(text, _ARITIES) or (
        f"give each part an argument of its own, as in `owns(ann, book, dune)`; the functions are {', '.join(_ARITIES)}"
    )
    raise ProgramError("this is Datalog: an argument cannot be a compound term", place, hint)


def as_weight(term: ParseTree) -> Expression:
    """An expression. A numeral with more nines than a double holds becomes one minus its complement."""
    is_fraction = term.kind == "token" and term.text[0].isdigit() and "." in term.text
    expression = as_expression(term)
    if is_fraction and (rest := lost_complement(term.text)):
        return Operation("-", (Constant(1), Constant(rest)), term.place)
    return expression


def _is_variable(text: str) -> bool:
    return text[0] == "_" or text[0].isupper()


def _leaf(text: str, place: Place) -> Expression:
    if _is_variable(text):
        return Variable(f"_#{place.start}" if text == "_" else text, place)
    if text[0].isdigit():
        lookalikes.check_numeral(place)
    try:
        return Constant(from_literal(text), place if text[0].isalpha() else None)
    except OverflowError, ValueError:
        hint = "quote it if it is a name"
        raise ProgramError("this number is beyond the limit of ±1.8e308", place, hint) from None


def _operation(operator: str, arguments: tuple[Expression, ...], place: Place) -> Expression:
    first = arguments[0]
    if len(arguments) == 1 and operator in ("+", "-"):
        if isinstance(first, Constant) and not isinstance(first.value, str):
            return first if operator == "+" else Constant(-first.value)
        arguments = (Constant(0), first)
    return Operation(SYNONYMS.get(operator, operator), arguments, place)


def _comparison(term: ParseTree) -> Goal:
    operator = SYNONYMS.get(term.text, term.text)
    for call, other in (term.arguments, term.arguments[::-1]):
        if call.kind == "call" and call.text == "prob" and call.arguments and term.text in ("=", "=:=", "is"):
            goals = tuple(map(as_goal, call.arguments))
            goal = goals[0] if len(goals) == 1 else Junction(",", goals, call.place)
            return Prob(as_expression(other), goal, term.place)
    sides = tuple([as_expression(side) for side in term.arguments])
    if term.text == "is" and isinstance(sides[1], Operation):
        operator = "="
    return Builtin(operator, sides, term.place, only_compares=term.text == "==")


def _head_argument(term: ParseTree) -> Expression:
    if term.kind != "aggregate":
        return as_expression(term)
    form = _AGGREGATE_FORMS.get(term.text, f"{term.text}<X>")
    arguments = tuple(map(as_expression, term.arguments))
    if len(arguments) != form.count(",") + 1:
        raise ProgramError(f"`{term.text}` has the wrong number of arguments", term.place, f"write `{form}`")
    return Aggregate(term.text, arguments, term.place)
