"""An answer as a formula in the parameters, and its derivatives."""

import time
from collections import Counter
from typing import Any

import numpy as np
import sympy

from pdatalog.arrays import Array, concatenate
from pdatalog.engine import Engine
from pdatalog.infer.diagrams import Diagram, build_diagram
from pdatalog.infer.events import slopes
from pdatalog.infer.problem import ImpossibleEvidence, TooHard
from pdatalog.infer.settings import Settings
from pdatalog.infer.solver import solve
from pdatalog.language.questions import Question
from pdatalog.why.trace import Trace
from pdatalog.why.weights import Weights, rational

_MOST_TERMS = 20_000
# With more events than this, a few more forward passes are cheaper than one atom for each.
_MOST_EXPLICIT_EVENTS = 20_000
_STEP = 1e-4


def _prepared(engine: Engine, question: Question, settings: Settings) -> tuple[Trace, Weights]:
    trace = Trace(engine, [question], settings, as_written=False)
    return trace, Weights(trace, [question.atom.predicate, *(atom.predicate for atom, _ in question.evidence)])


def _facts(trace: Trace, weights: Weights) -> dict[int, str]:
    """A name for each event whose weight is a number. Events of one atom are numbered."""
    rules = np.setdiff1d(concatenate([rules for _, rules, _ in trace.weighted()]), weights.rules)
    names, seen = {}, Counter(weights.values.keys())
    for rule in rules[trace.problem.program.fails[rules] > 0].tolist():
        seen[head := trace.head(trace.instance(rule))] += 1
        names[rule] = head if seen[head] == 1 else f"{head}#{seen[head]}"
    return names


def formula(engine: Engine, question: Question, settings: Settings, facts: bool) -> Any:
    trace, weights = _prepared(engine, question, settings)
    program = trace.problem.program
    symbolic = weights.formulas()
    if facts:
        symbolic |= {rule: sympy.Symbol(name) for rule, name in _facts(trace, weights).items()}
    uncertain = (program.fails > 0) | (program.choice[program.heads] >= 0)
    uncertain[list(symbolic)] = True
    with trace.explaining():
        diagram = build_diagram(trace.problem, uncertain, settings.seconds / 3)
        chances, left = {}, dict[int, Any]()
        for rule in uncertain.nonzero()[0].tolist():
            chances[rule] = weight = symbolic.get(rule, rational(program.fires[rule]))
            if (choice := program.choice[program.heads[rule]]) >= 0:
                rest = left.get(choice, sympy.S.One)
                chances[rule], left[choice] = weight / rest if rest != 0 else rest, rest - weight
        evidence, joint = _count(diagram, chances, bool(left), time.monotonic() + settings.seconds)
        if not evidence:
            raise ImpossibleEvidence
    return joint.as_expr() if evidence == 1 and not left else sympy.cancel(joint.as_expr() / evidence.as_expr())


def _count(diagram: Diagram, chances: dict[int, Any], fractions: bool, deadline: float) -> tuple[Any, Any]:
    """The chances of the evidence, and of the query with it, as polynomials or their ratios."""
    convert = sympy.sfield if fractions else sympy.sring
    domain, (_, *elements) = convert([sympy.Dummy(), *chances.values()], domain=sympy.QQ)
    element_of = dict(zip(chances, elements))
    values = [domain.zero] * diagram.size
    for node in diagram.true:
        values[node] = domain.one
    for rule, nodes, highs, lows in diagram.layers:
        for node, high, low in zip(nodes.tolist(), highs.tolist(), lows.tolist()):
            values[node] = value = values[low] + element_of[rule] * (values[high] - values[low])
            if len(value.numer if fractions else value) > _MOST_TERMS or time.monotonic() > deadline:
                raise TooHard(f"a formula of more than {_MOST_TERMS:,} terms, or more time")
    return values[diagram.roots[0]], values[diagram.roots[1]]


def gradient(engine: Engine, question: Question, settings: Settings, facts: bool) -> dict[str, float]:
    trace, weights = _prepared(engine, question, settings)
    named = _facts(trace, weights) if facts else {}
    rules = np.union1d(weights.rules, np.array(list(named), np.intp))
    with trace.explaining():
        try:
            if len(rules) > _MOST_EXPLICIT_EVENTS and not facts:
                raise TooHard
            by_rule = slopes(trace.problem, rules, settings.seconds)
        except TooHard:
            if facts:
                raise
            return {name: _difference(trace, weights, name) for name in weights.values}
    by_parameter = weights.at(weights.values)[1] @ by_rule[rules.searchsorted(weights.rules)]
    found = dict(zip(weights.values, by_parameter.tolist()))
    return found | {name: float(by_rule[rules.searchsorted(rule)]) for rule, name in named.items()}


def _difference(trace: Trace, weights: Weights, name: str) -> float:
    """A difference of exact answers, of second order, on the side where the weights stay within their range."""

    def shifted(step: float) -> Array:
        return weights.at(weights.values | {name: weights.values[name] + step})[0]

    def probability(step: float) -> float:
        program = trace.problem.program
        fires, fails = program.fires.copy(), program.fails.copy()
        fires[weights.rules], fails[weights.rules] = shifted(step), 1 - shifted(step)
        problem = trace.problem._replace(program=program.changed(fires=fires, fails=fails))
        return float(solve(problem, trace.settings).probability[0])

    step = _STEP * (abs(weights.values[name]) or _STEP)
    if np.array_equal(shifted(step), shifted(0)):
        return 0.0
    room = [sign for sign in (1, -1) if (abs(shifted(2 * sign * step) - 0.5) <= 0.5).all()]
    if len(room) != 1:
        return (probability(step) - probability(-step)) / (2 * step)
    step *= room[0]
    return (4 * probability(step) - 3 * probability(0) - probability(2 * step)) / (2 * step)
