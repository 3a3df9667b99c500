"""The weights of a ground program as functions of the parameters, by way of sympy."""

import operator
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import sympy

from pdatalog.arrays import Array, concatenate
from pdatalog.errors import ProgramError
from pdatalog.language.analysis import Analysis
from pdatalog.language.rules import Rule
from pdatalog.language.syntax import (
    Constant,
    Expression,
    Operation,
    Parameter,
    Predicate,
    Prob,
    Variable,
    variables,
    walk,
)
from pdatalog.why.trace import Trace

_OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": operator.pow,
    "//": operator.floordiv,
    "mod": sympy.Mod,
    "abs": sympy.Abs,
    "min": sympy.Min,
    "max": sympy.Max,
    "sqrt": sympy.sqrt,
    "exp": sympy.exp,
    "log": sympy.log,
}


def rational(number: float) -> Any:
    """The decimal that the user wrote, and not the double next to it."""
    return sympy.Rational(repr(number if isinstance(number, int) else float(number)))


class _Family(NamedTuple):
    """The instances of one weighted rule. The formula is in the parameters and in the keys of `columns`."""

    rule: Rule
    formula: Any
    columns: dict[Any, Array]
    rules: Array


class Weights:
    """The free parameters are those that no other defines. `rules` lists the ground rules that depend on them."""

    def __init__(self, trace: Trace, roots: list[Predicate]) -> None:
        """Prunes the trace. Raises if the goals of `roots` depend on a parameter other than through weights."""
        analysis = self._analysis = trace.analysis
        _refuse_other_uses(analysis, roots)
        self.values = {name: float(v) for name, v in analysis.parameters.items() if name not in analysis.derived}
        self._symbols = [sympy.Symbol(name) for name in self.values]
        trace.prune(concatenate([family.rules for family in self._find(trace)]))
        self._families = list(self._find(trace))
        rules = concatenate([family.rules for family in self._families])
        self._order = rules.argsort()
        self.rules = rules[self._order]
        self.used = {symbol.name for family in self._families for symbol in family.formula.free_symbols}
        self._functions: list[Callable[..., Any]] = []

    def formulas(self) -> dict[int, Any]:
        """The weight of each of `rules`, in the parameters alone."""
        return {
            rule: family.formula.xreplace({symbol: rational(column[row]) for symbol, column in family.columns.items()})
            for family in self._families
            for row, rule in enumerate(family.rules.tolist())
        }

    def at(self, values: Mapping[str, float]) -> tuple[Array, Array]:
        """The weight of each of `rules`, and its derivatives, with a row for each parameter."""
        self._functions = self._functions or list(map(self._compile, self._families))
        blocks = [np.zeros((1 + len(self.values), 0))]
        for family, function in zip(self._families, self._functions):
            results = function(*[np.float64(values[name]) for name in self.values], *family.columns.values())
            blocks.append(np.array([np.broadcast_to(result, len(family.rules)) for result in results], float))
        table = np.hstack(blocks)[:, self._order]
        return table[0], table[1:]

    def _compile(self, family: _Family) -> Callable[..., Any]:
        # Nameless real symbols keep the user's text out of the generated code, and `abs` differentiable.
        symbols = {symbol: sympy.Dummy(real=True) for symbol in (*self._symbols, *family.columns)}
        formula = family.formula.xreplace(symbols)
        derivatives = [formula.diff(symbols[symbol]) for symbol in self._symbols]
        if any(derivative.has(sympy.Derivative) for derivative in derivatives):
            raise ProgramError("this weight has no derivative", family.rule.place, "avoid `//` and `mod` on parameters")
        return sympy.lambdify(list(symbols.values()), [formula, *derivatives], "numpy")

    def _find(self, trace: Trace) -> Iterator[_Family]:
        for (source, bindings), rules, rows in trace.weighted():
            if isinstance(source, Rule) and source.weight and bindings and _has_parameter(source.weight):
                symbols = {variable: sympy.Dummy() for variable in variables(source.weight)}
                numbers = partial(trace.calculator.numbers, batch=bindings.take(rows), place=source.place)
                columns = {symbol: numbers(variable).astype(float) for variable, symbol in symbols.items()}
                yield _Family(source, self._formula(source.weight, symbols), columns, rules)

    def _formula(self, expression: Expression, symbols: Mapping[Variable, Any]) -> Any:
        if isinstance(expression, Variable):
            return symbols[expression]
        if isinstance(expression, Parameter):
            derived = self._analysis.derived.get(expression.name)
            return self._formula(derived, symbols) if derived else sympy.Symbol(expression.name)
        if isinstance(expression, Constant):
            assert not isinstance(expression.value, str)
            return rational(expression.value)
        assert isinstance(expression, Operation)
        return _OPERATIONS[expression.operator](*[self._formula(part, symbols) for part in expression.arguments])


def _has_parameter(*nodes: Any) -> bool:
    return any(isinstance(node, Parameter) for node in walk(*nodes))


def _rules_below(analysis: Analysis, roots: list[Predicate]) -> list[Rule]:
    below = analysis.models.below(roots, analysis.book)
    return [rule for predicate, own in analysis.book.rules.items() if predicate in below for rule in own]


def _refuse_other_uses(analysis: Analysis, roots: list[Predicate]) -> None:
    evidence, models = analysis.observed(), analysis.models
    for predicate in models.below([*roots, *evidence], analysis.book) & models.by_predicate.keys():
        model, below = models.by_predicate[predicate], _rules_below(analysis, [predicate])
        if model.has_parameter or any(_has_parameter(rule.weight, rule.head, *rule.body) for rule in below):
            hint = "give the model numbers; `classify --learn` searches for its parameters"
            raise ProgramError("a parameter cannot be followed through a model", model.place, hint)
    for rule in _rules_below(analysis, [*roots, *evidence]):
        if _has_parameter(rule.head, *rule.body):
            hint = "write the parameter in the weight itself, as in `down / N :: p(X) :- size(X, N).`, or use a number"
            raise ProgramError("a parameter outside a weight cannot be followed symbolically", rule.place, hint)
        for goal, atom in rule.calls():
            below = _rules_below(analysis, [atom.predicate, *evidence]) if isinstance(goal, Prob) else []
            if any(_has_parameter(other.weight) for other in below):
                hint = "use the uncertain goal itself, or give the weights beneath `prob` as numbers"
                raise ProgramError("a parameter cannot be followed through `prob`", goal.place, hint)
