"""The weights of a ground program as functions of the parameters."""

from collections import ChainMap, Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from pdatalog.common.arrays import Array, Numbering, concatenate, mask_of
from pdatalog.common.errors import Place, ProgramError
from pdatalog.common.values import Value
from pdatalog.engine.provenance import Provenance
from pdatalog.language.analysis import CheckedProgram
from pdatalog.language.questions import Question
from pdatalog.language.rules import Rule
from pdatalog.language.syntax import (
    Atom,
    Expression,
    Operation,
    Parameter,
    Predicate,
    Prob,
    Variable,
    substitute,
    variables,
    walk,
)
from pdatalog.learn.derivatives import Dual, differentiate

type Key = tuple[Value, ...]
# A number to learn: a parameter, with the values of its keys if it has any.
type Unknown = tuple[str, Key]


class Tuned(NamedTuple):
    """A `t(start, keys)` in the statement with this number."""

    statement: int
    head: Atom
    keys: tuple[Variable, ...]
    start: Expression | None
    place: Place


class Family(NamedTuple):
    """Instances of one weighted rule. The weight is in the free parameters and in the keys of `columns`."""

    rule: Rule
    weight: Expression
    columns: dict[Expression, Array]
    rules: Array
    # For each instance, if the weight has a `t(_, X)`.
    keys: Sequence[Key] = ()

    @property
    def parameters(self) -> set[str]:
        return {node.name for node in walk(self.weight) if isinstance(node, Parameter)}

    def at(self, values: Mapping[str, Any]) -> Dual:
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
    provenance: Provenance,
    tuned: Mapping[str, Tuned] = {},
    weight_of: Callable[[Rule], Expression | None] = lambda rule: rule.weight,
) -> list[Family]:
    """The ground rules whose weights name a parameter."""
    found = []
    for (source, bindings), rules, rows in provenance.weighted():
        if isinstance(source, Rule) and bindings and (weight := weight_of(source)) and _has_parameter(weight):
            taken = bindings.take(rows)
            columns: dict[Expression, Array] = {
                key: provenance.calculator.numbers(key, taken, source.place).astype(float) for key in variables(weight)
            }
            value_of = provenance.calculator.constants.values.__getitem__
            keys = zip(*[map(value_of, taken.columns[key.name].tolist()) for key in keys_of(weight, tuned)])
            found.append(Family(source, expanded(weight, provenance.analysis), columns, rules, list(keys)))
    return found


def keys_of(weight: Expression | None, tuned: Mapping[str, Tuned]) -> tuple[Variable, ...]:
    names = (node.name for node in walk(weight) if isinstance(node, Parameter))
    return next((tuned[name].keys for name in names if name in tuned), ())


def followed(provenance: Provenance, questions: Sequence[Question], tuned: Mapping[str, Tuned] = {}) -> list[Family]:
    """Prunes the provenance. Raises if the questions depend on a parameter other than through weights."""
    given = [atom.predicate for question in questions for atom, _ in question.evidence]
    _refuse_other_uses(provenance.analysis, [question.atom.predicate for question in questions], given)
    provenance.prune(rules_of(families_in(provenance)))
    return families_in(provenance, tuned)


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


class Unknowns:
    """Numbers the unknowns as they are met. A point has a value for each."""

    def __init__(self, analysis: CheckedProgram, free: Sequence[str], tuned: Mapping[str, Tuned]) -> None:
        self.parameters, self.values, self.tuned = analysis.parameters, free_values(analysis), tuned
        self.free, self._keyed = set(free), {name for name, each in tuned.items() if each.keys}
        self._numbering = Numbering[Unknown]()
        self._numbering((name, ()) for name in free if name not in self._keyed)

    @property
    def items(self) -> list[Unknown]:
        return self._numbering.items

    def moving(self, families: Sequence[Family]) -> list[Family]:
        return [family for family in families if not self.free.isdisjoint(family.parameters)]

    def slots(self, family: Family, name: str) -> Array:
        """For each instance, the number of the unknown that this parameter is."""
        if name in self._keyed:
            return self._numbering(zip(repeat(name), family.keys))
        return self._numbering([(name, ())]).repeat(len(family.rules))


class Weights:
    """Those of `rules_of(families)`. The one at each of `rules` depends on the unknown at the same place in `slots`."""

    def __init__(self, families: Sequence[Family], unknowns: Unknowns) -> None:
        self._values, self.size = unknowns.values, 0
        # A weight that is just an unknown needs no arithmetic, however many such families there are.
        self._formulas: list[tuple[Family, Array, dict[str, Array]]] = []
        bare = []
        for family in families:
            rules = np.arange(self.size, size := self.size + len(family.rules))
            slots = {name: unknowns.slots(family, name) for name in sorted(family.parameters & unknowns.free)}
            if isinstance(family.weight, Parameter):
                bare.append((rules, slots[family.weight.name]))
            else:
                self._formulas.append((family, rules, slots))
            self.size = size
        pairs = bare + [(rules, each) for _, rules, slots in self._formulas for each in slots.values()]
        self.rules, self.slots = (concatenate(list(column)) for column in zip(*pairs))
        self._bare = sum(len(rules) for rules, _ in bare)

    def at(self, point: Array) -> tuple[Array, Array]:
        """The weights, and the slope for each of `slots`; at a corner, the mean of its two."""
        weights, slopes = np.empty(self.size), [np.ones(self._bare)]
        weights[self.rules[: self._bare]] = point[self.slots[: self._bare]]
        for family, rules, slots in self._formulas:
            dual = family.at(ChainMap[str, Any]({name: point[each] for name, each in slots.items()}, self._values))
            weights[rules] = dual.value
            for name in slots:
                rising, falling = np.nan_to_num(dual.rates[name], posinf=0, neginf=0)
                slopes.append((rising - falling) / 2)
        return weights, np.concatenate(slopes)

    def plain(self, count: int) -> Array:
        """The mask of the unknowns that are a whole weight somewhere, and elsewhere at most a term of a sum."""
        mask = mask_of(self.slots[: self._bare], count)
        for family, _, slots in self._formulas:
            for each in () if _is_sum(family.weight) else slots.values():
                mask[each] = False
        return mask


def _is_sum(weight: Expression) -> bool:
    if isinstance(weight, Operation) and weight.operator == "+":
        return all(map(_is_sum, weight.arguments))
    return isinstance(weight, Parameter) or not _has_parameter(weight)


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
