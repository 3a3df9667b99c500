"""A probability as a formula in the parameters."""

import operator
import sys
from collections import defaultdict
from itertools import accumulate
from typing import Any

import sympy

from pdatalog.engine.engine import Engine
from pdatalog.engine.provenance import Provenance
from pdatalog.infer.diagrams import Diagram, build_diagram
from pdatalog.infer.problem import OutOfTime, TooHard
from pdatalog.infer.settings import Budget, Settings
from pdatalog.infer.solver import solve
from pdatalog.language.builtins import FUNCTIONS
from pdatalog.language.questions import Question
from pdatalog.language.syntax import Constant, Expression, Operation, Parameter
from pdatalog.learn.weights import Family, fact_names, followed

# A longer polynomial is slow to work with, and nobody can read it.
_MOST_TERMS = 20_000
# Python refuses to print or read an integer from this size on.
_TOO_LONG = 10**sys.int_info.default_max_str_digits
# The terms of a formula can be 1e450 times its value, which can be 1e-308.
_DIGITS_OF_A_DECIMAL = 1000


def formula(engine: Engine, question: Question, settings: Settings, facts: bool) -> Any:
    provenance = Provenance(engine, [question], settings, as_written=False)
    families = followed(provenance, [question])
    problem, program = provenance.problem, provenance.problem.program
    symbolic = {rule: _symbolic(f.weight, f, row) for f in families for row, rule in enumerate(f.rules.tolist())}
    if facts:
        symbolic |= {rule: sympy.Symbol(name) for rule, name in fact_names(provenance, families).items()}
    choice = program.choice[program.heads]
    uncertain = (program.fails > 0) | (choice >= 0)
    uncertain[list(symbolic)] = True
    weights = {
        rule: _rational(program.fires[rule]) if program.fires[rule] < 1 else 1 - _rational(program.fails[rule])
        for rule in uncertain.nonzero()[0].tolist()
    }
    with provenance.explaining():
        budget = Budget(settings.seconds)
        if len(problem.observed):
            # Evidence that the present values rule out is refused here as everywhere.
            solve(problem, settings)
        diagram = build_diagram(problem, uncertain, budget.remaining / 3)
        result = _count(diagram, weights | symbolic, choice.tolist(), budget)
    long = [number for number in result.atoms(sympy.Rational) if max(abs(number.p), number.q) >= _TOO_LONG]
    return result.xreplace({number: number.evalf(_DIGITS_OF_A_DECIMAL) for number in long})


def _rational(number: Any) -> Any:
    """The decimal that the user wrote, and not the double next to it."""
    return sympy.Rational(repr(number if isinstance(number, int) else float(number)))


def _symbolic(part: Expression, family: Family, row: int) -> Any:
    if isinstance(part, Operation):
        # Python's operators serve sympy too, and any other function goes by its name.
        name, exact = part.operator, FUNCTIONS[part.operator].on_integers
        known = getattr(sympy, name.title(), None) or getattr(sympy, name, None)
        function = operator.truediv if name == "/" else known or exact or sympy.Function(name)
        return function(*[_symbolic(argument, family, row) for argument in part.arguments])
    if isinstance(part, Parameter):
        return sympy.Symbol(part.name)
    return _rational(part.value if isinstance(part, Constant) else family.columns[part][row])


def _count(diagram: Diagram, weights: dict[int, Any], choice: list[int], budget: Budget) -> Any:
    """The chance of the query given the evidence. `choice` has each rule's, or -1."""
    fractions, one = max(choice, default=-1) >= 0, sympy.Dummy()
    convert = sympy.sfield if fractions else sympy.sring
    domain, (whole, *elements) = convert([one, *weights.values()], domain=sympy.QQ)
    chances, choices = dict(zip(weights, elements)), defaultdict(list)
    for rule in weights:
        if choice[rule] >= 0:
            choices[choice[rule]].append(rule)
    for rules in choices.values():
        # An alternative's event is that it is taken if no earlier one is. Where those leave it nothing, a
        # symbol stands for the total of 1 until the division has cancelled.
        taken = list(accumulate((chances[rule] for rule in rules[:-1]), initial=domain.zero))
        total = whole if domain.one in taken else domain.one
        chances |= {rule: chances[rule] / (total - before) for rule, before in zip(rules, taken)}
    values = [domain.zero] * diagram.size
    for node in diagram.true:
        values[node] = domain.one
    for rule, nodes, highs, lows in diagram.layers:
        for node, high, low in zip(nodes.tolist(), highs.tolist(), lows.tolist()):
            values[node] = value = values[low] + chances[rule] * (values[high] - values[low])
            if len(value.numer if fractions else value) > _MOST_TERMS:
                raise TooHard(f"a formula of more than {_MOST_TERMS:,} terms")
            if budget.left < 0:
                raise OutOfTime("more time for the formula")
    evidence, joint = (values[root].as_expr().xreplace({one: sympy.S.One}) for root in diagram.roots[:2])
    return joint if evidence == 1 and not fractions else sympy.cancel(joint / evidence)


_NAMES = dict(zip("\\$^~<>|", ["backslash", "dollar", "asciicircum", "asciitilde", "less", "greater", "bar"]))
_ESCAPES = {ord(special): f"\\{special}" for special in "{}&#_%"}
_ESCAPES |= {ord(special): f"\\text{name}{{}}" for special, name in _NAMES.items()}
# Two hyphens would be set as one dash.
_ESCAPES[ord("-")] = "-{}"


def latex(expression: Any) -> str:
    """A formula as LaTeX. Every name is set as text, as sympy would read `chat` as a `c` with a hat."""
    names = {symbol: f"\\text{{{symbol.name.translate(_ESCAPES)}}}" for symbol in expression.free_symbols}
    return sympy.latex(expression, symbol_names=names, mul_symbol="dot")
