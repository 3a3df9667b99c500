"""An answer as a formula in the parameters, and its derivatives."""

import sys
import time
from collections import Counter, defaultdict
from itertools import accumulate
from typing import Any

import numpy as np
import sympy

from pdatalog.common.arrays import concatenate
from pdatalog.common.errors import ProgramError
from pdatalog.engine.engine import Engine
from pdatalog.engine.provenance import Provenance
from pdatalog.infer.diagrams import Diagram, build_diagram
from pdatalog.infer.gradient import slopes
from pdatalog.infer.problem import TooHard
from pdatalog.infer.settings import Settings
from pdatalog.infer.solver import solve
from pdatalog.language.questions import Question
from pdatalog.learn.weights import Family, followed, free_values, rational, rules_of

_MOST_TERMS = 20_000
# Python refuses to print or read an integer from this size on.
_TOO_LONG = 10**sys.int_info.default_max_str_digits
# The terms of a formula can be 1e450 times its value, which can be 1e-308.
_DIGITS_OF_A_DECIMAL = 1000
_ROUNDING = 1e-12


def _facts(provenance: Provenance, families: list[Family]) -> dict[int, str]:
    """A name for each event whose weight is a number. Events of one atom are numbered."""
    rules = np.setdiff1d(concatenate([rules for _, rules, _ in provenance.weighted()]), rules_of(families))
    names, seen = {}, Counter(provenance.analysis.parameters.keys())
    for rule in rules[provenance.problem.program.fails[rules] > 0].tolist():
        seen[head := provenance.head(provenance.instance(rule))] += 1
        names[rule] = head if seen[head] == 1 else f"{head}#{seen[head]}"
    return names


def formula(engine: Engine, question: Question, settings: Settings, facts: bool) -> Any:
    provenance = Provenance(engine, [question], settings, as_written=False)
    families = followed(provenance, [question])
    problem, program = provenance.problem, provenance.problem.program
    symbolic = dict(pair for family in families for pair in family.formulas())
    if facts:
        symbolic |= {rule: sympy.Symbol(name) for rule, name in _facts(provenance, families).items()}
    choice = program.choice[program.heads]
    uncertain = (program.fails > 0) | (choice >= 0)
    uncertain[list(symbolic)] = True
    weights = {
        rule: rational(program.fires[rule]) if program.fires[rule] < 1 else 1 - rational(program.fails[rule])
        for rule in uncertain.nonzero()[0].tolist()
    }
    with provenance.explaining():
        if len(problem.observed):
            # Evidence that the present values rule out is refused here as everywhere.
            solve(problem, settings)
        diagram = build_diagram(problem, uncertain, settings.seconds / 3)
        result = _count(diagram, weights | symbolic, choice.tolist(), time.monotonic() + settings.seconds)
    long = [number for number in result.atoms(sympy.Rational) if max(abs(number.p), number.q) >= _TOO_LONG]
    return result.xreplace({number: number.evalf(_DIGITS_OF_A_DECIMAL) for number in long})


def _count(diagram: Diagram, weights: dict[int, Any], choice: list[int], deadline: float) -> Any:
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
            if len(value.numer if fractions else value) > _MOST_TERMS or time.monotonic() > deadline:
                raise TooHard(f"a formula of more than {_MOST_TERMS:,} terms, or more time")
    evidence, joint = (values[root].as_expr().xreplace({one: sympy.S.One}) for root in diagram.roots[:2])
    return joint if evidence == 1 and not fractions else sympy.cancel(joint / evidence)


def gradient(engine: Engine, question: Question, settings: Settings, facts: bool) -> dict[str, float]:
    provenance = Provenance(engine, [question], settings, as_written=False)
    families, values = followed(provenance, [question]), free_values(provenance.analysis)
    named = _facts(provenance, families) if facts else {}
    rules = np.union1d(rules_of(families), np.array(list(named), np.intp))
    by_rule = np.zeros(provenance.problem.program.rule_count)
    with provenance.explaining():
        by_rule[rules] = slopes(provenance.problem, rules, settings.seconds)
    rates, sizes, corners = {name: np.zeros(2) for name in values}, dict.fromkeys(values, 0.0), {}
    for family in families:
        for name, own in family.at(values).rates.items():
            if not np.isfinite(own).all():
                raise _no_derivative(name, values[name], family, "this weight's slope is infinite or undefined")
            rates[name] += own @ by_rule[family.rules]
            sizes[name] += abs(own[0]) @ abs(by_rule[family.rules])
            if own.sum(axis=0).any():
                corners[name] = family
    for name, family in corners.items():
        rising, falling = rates[name]
        if abs(rising + falling) > _ROUNDING * sizes[name]:
            reason = f"the answer's slope is {0 - falling:.6g} below it and {rising:.6g} above it"
            raise _no_derivative(name, values[name], family, reason)
    found = {name: float(own[0]) for name, own in rates.items()}
    return found | {name: float(by_rule[rule]) + 0.0 for rule, name in named.items()}


def _no_derivative(name: str, value: float, family: Family, reason: str) -> ProgramError:
    hint = f"ask at another value of `{name}`, or for the formula"
    return ProgramError(f"there is no derivative at {name} = {value:g}: {reason}", family.rule.place, hint)
