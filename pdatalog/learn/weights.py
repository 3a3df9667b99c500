"""The weights of a ground program as functions of the parameters."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from pdatalog.common.arrays import Array, concatenate
from pdatalog.common.errors import ProgramError
from pdatalog.engine.provenance import Provenance
from pdatalog.language.analysis import CheckedProgram
from pdatalog.language.questions import Question
from pdatalog.language.rules import Rule
from pdatalog.language.syntax import Expression, Parameter, Predicate, Prob, substitute, variables, walk
from pdatalog.learn.derivatives import Dual, differentiate


class Family(NamedTuple):
    """Instances of one weighted rule. The weight is in the free parameters and in the keys of `columns`."""

    rule: Rule
    weight: Expression
    columns: dict[Expression, Array]
    rules: Array

    @property
    def parameters(self) -> set[str]:
        return {node.name for node in walk(self.weight) if isinstance(node, Parameter)}

    def at(self, values: Mapping[str, float]) -> Dual:
        value, rates, constant = differentiate(self.weight, self.columns, values)
        size = len(self.rules)
        rates = {name: np.broadcast_to(rate, (2, size)) for name, rate in rates.items()}
        return Dual(np.broadcast_to(value, size), rates, np.broadcast_to(constant, size))


def free_values(analysis: CheckedProgram) -> dict[str, float]:
    """The free parameters are those that no other defines."""
    return {name: float(value) for name, value in analysis.parameters.items() if name not in analysis.derived}


def expanded(weight: Expression, analysis: CheckedProgram) -> Expression:
    """In the free parameters."""
    derived = {Parameter(name): definition for name, definition in analysis.derived.items()}
    return substitute(weight, lambda term: expanded(derived[term], analysis) if term in derived else term)


def families_in(
    provenance: Provenance, weight_of: Callable[[Rule], Expression | None] = lambda rule: rule.weight
) -> list[Family]:
    """The ground rules whose weights name a parameter."""
    found = []
    for (source, bindings), rules, rows in provenance.weighted():
        if isinstance(source, Rule) and bindings and (weight := weight_of(source)) and _has_parameter(weight):
            taken = bindings.take(rows)
            columns: dict[Expression, Array] = {
                key: provenance.calculator.numbers(key, taken, source.place).astype(float) for key in variables(weight)
            }
            found.append(Family(source, expanded(weight, provenance.analysis), columns, rules))
    return found


def followed(provenance: Provenance, questions: Sequence[Question]) -> list[Family]:
    """Prunes the provenance. Raises if the questions depend on a parameter other than through weights."""
    given = [atom.predicate for question in questions for atom, _ in question.evidence]
    _refuse_other_uses(provenance.analysis, [question.atom.predicate for question in questions], given)
    provenance.prune(rules_of(families_in(provenance)))
    return families_in(provenance)


def fact_names(provenance: Provenance, families: list[Family]) -> dict[int, str]:
    """A name for each event whose weight is a number. Events of one atom are numbered."""
    rules = np.setdiff1d(concatenate([rules for _, rules, _ in provenance.weighted()]), rules_of(families))
    names, seen = {}, Counter(provenance.analysis.parameters.keys())
    for rule in rules[provenance.problem.program.fails[rules] > 0].tolist():
        seen[head := provenance.head(provenance.instance(rule))] += 1
        names[rule] = head if seen[head] == 1 else f"{head}#{seen[head]}"
    return names


def rules_of(families: Sequence[Family]) -> Array:
    return concatenate([family.rules for family in families])


def weights_at(families: Sequence[Family], values: Mapping[str, float], names: Sequence[str]) -> tuple[Array, Array]:
    """The weight of each of `rules_of(families)`, and its slopes with a row for each name; at a corner, their mean."""
    size, rows = sum(len(family.rules) for family in families), dict(zip(names, count()))
    weights, slopes, done = np.zeros(size), np.zeros((len(names), size)), 0
    for family in families:
        span, dual = slice(done, done := done + len(family.rules)), family.at(values)
        weights[span] = dual.value
        for name in dual.rates.keys() & rows.keys():
            rising, falling = np.nan_to_num(dual.rates[name], posinf=0, neginf=0)
            slopes[rows[name], span] = (rising - falling) / 2
    return weights, slopes


def _has_parameter(*nodes: Any) -> bool:
    return any(isinstance(node, Parameter) for node in walk(*nodes))


def _rules_below(analysis: CheckedProgram, roots: list[Predicate]) -> list[Rule]:
    below = analysis.models.below(roots, analysis.rule_set)
    return [rule for predicate, rules in analysis.rule_set.rules.items() if predicate in below for rule in rules]


def _refuse_other_uses(analysis: CheckedProgram, roots: list[Predicate], given: list[Predicate]) -> None:
    evidence, models = [*analysis.observed(), *given], analysis.models
    for predicate in models.below([*roots, *evidence], analysis.rule_set) & models.by_predicate.keys():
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
