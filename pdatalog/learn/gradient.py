"""The derivatives of a probability at the present values of the parameters."""

import numpy as np

from pdatalog.common.errors import ProgramError
from pdatalog.engine.engine import Engine
from pdatalog.engine.provenance import Provenance
from pdatalog.infer.circuit.cases import Cases
from pdatalog.infer.problem import ImpossibleEvidence
from pdatalog.infer.settings import Settings
from pdatalog.language.questions import Question
from pdatalog.learn.weights import Family, fact_names, followed, free_values, rules_of

# Slopes on the two sides of a corner that differ by less than this share of their terms are equal.
_ROUNDING = 1e-12
# A circuit that takes longer to make is slower than solving the one case, unless some weight is 0 or 1.
_SECONDS, _SECONDS_PER_RULE, _SHARE_AT_THE_ENDS = 0.1, 2e-5, 0.2


def gradient(engine: Engine, question: Question, settings: Settings, facts: bool) -> dict[str, float]:
    provenance = Provenance(engine, [question], settings, as_written=False)
    families, values = followed(provenance, [question]), free_values(provenance.analysis)
    named = fact_names(provenance, families) if facts else {}
    rules = np.append(rules_of(families), np.array(list(named), np.intp))
    problem = provenance.problem
    by_rule = np.zeros(problem.program.rule_count)
    with provenance.explaining():
        weights, planning = problem.program.fires[rules, None], _SECONDS + _SECONDS_PER_RULE * len(by_rule)
        planning += _SHARE_AT_THE_ENDS * settings.seconds * np.isin(weights, (0, 1)).any()
        cases = Cases(problem, rules, rules[:0], settings.seconds, min(planning, settings.seconds))
        slopes, impossible = cases.gradient(weights, np.zeros((0, 1)), np.ones((1, 1)))
        if impossible.any():
            raise ImpossibleEvidence
    by_rule[rules] = slopes[:, 0]
    rates, sizes, corners = {name: np.zeros(2) for name in values}, dict.fromkeys(values, 0.0), {}
    for family in families:
        for name, sides in family.at(values).rates.items():
            if not np.isfinite(sides).all():
                raise _no_derivative(name, values[name], family, "this weight's slope is infinite or undefined")
            rates[name] += sides @ by_rule[family.rules]
            sizes[name] += abs(sides[0]) @ abs(by_rule[family.rules])
            if sides.sum(axis=0).any():
                corners[name] = family
    for name, family in corners.items():
        rising, falling = rates[name]
        if abs(rising + falling) > _ROUNDING * sizes[name]:
            reason = f"the answer's slope is {0 - falling:.6g} below it and {rising:.6g} above it"
            raise _no_derivative(name, values[name], family, reason)
    found = {name: float(sides[0]) for name, sides in rates.items()}
    return found | {name: float(by_rule[rule]) + 0.0 for rule, name in named.items()}


def _no_derivative(name: str, value: float, family: Family, reason: str) -> ProgramError:
    hint = f"ask at another value of `{name}`, or for the formula"
    return ProgramError(f"there is no derivative at {name} = {value:g}: {reason}", family.rule.place, hint)
