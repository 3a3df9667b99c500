"""Goals and statements as text."""

from collections.abc import Mapping

from pdatalog.common.values import Number, spell
from pdatalog.language.syntax import (
    Aggregate,
    Atom,
    Builtin,
    ClassifierDirective,
    Clause,
    Constant,
    Evidence,
    Exclusive,
    Expression,
    FactRun,
    Goal,
    Input,
    Junction,
    Not,
    Param,
    Parameter,
    Prob,
    Query,
    Statement,
    UnknownFails,
    Variable,
)

type Pieces = list[str | Variable]


def text_of(node: Goal | Expression) -> str:
    return "".join(piece.shown or "_" if isinstance(piece, Variable) else piece for piece in pieces(node))


def statement_text(statement: Statement, parameters: Mapping[str, Number]) -> str:
    """As it was written; a directive is spelled out, with the value that it has in `parameters` if any."""
    if isinstance(statement, Clause | FactRun | Query | Evidence | ClassifierDirective):
        return statement.place.text.strip()
    if isinstance(statement, Param):
        name = statement.name
        return f"@param {name} = {spell(parameters[name]) if name in parameters else text_of(statement.value)}."
    if isinstance(statement, Exclusive):
        arguments = [f"X{position + 1}" for position in range(statement.predicate.arity)]
        key = f" per {', '.join(arguments[position] for position in statement.key)}" if statement.key else ""
        return f"@exclusive {spell(statement.predicate.name)}({', '.join(arguments)}){key}."
    if isinstance(statement, Input):
        columns = ", ".join(spell(name) + (f": {kind}" if kind else "") for name, kind, _ in statement.columns)
        options = {"from": statement.path, "weight": statement.weight}
        words = [f"{word} {spell(value)}" for word, value in options.items() if value]
        words += ["headerless"] * statement.headerless + ["optional"] * statement.optional
        return " ".join([f"@input {spell(statement.predicate.name)}({columns})", *words]) + "."
    assert isinstance(statement, UnknownFails)
    return ":- unknown(fail)."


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
    if isinstance(node, Aggregate):
        return [f"{node.function}<", *_joined(",", node.arguments, nested=False), ">"]
    if node.operator.isalpha():
        return _call(node.operator, node.arguments)
    if isinstance(node, Builtin):
        operator = "==" if node.only_compares else node.operator
        return [*pieces(node.arguments[0]), f" {operator} ", *pieces(node.arguments[1])]
    inside = _joined(node.operator, node.arguments)
    return ["(", *inside, ")"] if nested else inside


def _call(name: str, arguments: tuple[Expression, ...]) -> Pieces:
    return [name + "(", *_joined(",", arguments, nested=False), ")"] if arguments else [name]


def _joined(separator: str, nodes: tuple[Goal | Expression, ...], nested: bool = True) -> Pieces:
    return [piece for node in nodes for piece in (separator, *pieces(node, nested))][1:]
