"""The values of some parameters under which a program is valid, also where no example looks."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array

from pdatalog.common.arrays import Array
from pdatalog.engine.engine import Engine
from pdatalog.engine.provenance import Provenance
from pdatalog.language.questions import Question, everything_in
from pdatalog.language.rules import Rule
from pdatalog.language.syntax import Constant, Expression, Operation, filled, variables
from pdatalog.learn.weights import Family, expanded, families_in, rules_of, weights_at


class Feasible:
    """Each weight is between 0 and 1, and those of a disjunction or of an exclusive key sum to at most 1."""

    def __init__(self, engine: Engine, examples: Provenance, values: Mapping[str, float], free: Sequence[str]) -> None:
        self._analysis, self._values, self._free = engine.analysis, dict(values), free
        # What needs no grounding is taken from the text, and the sum of a disjunction is one more weight.
        written, grounded = list[Family](), list[Rule]()
        disjunctions: defaultdict[object, list[Rule]] = defaultdict(list)
        for rule in self._analysis.rules:
            if rule.choice and not rule.choice.family.name and not rule.choice.weights:
                disjunctions[rule.choice].append(rule)
            if self._moving([self._written(rule, rule.weight or Constant(1))]):
                if variables(rule.weight) or (rule.choice and (rule.choice.family.name or rule.choice.weights)):
                    grounded.append(rule)
                if rule.weight and not variables(rule.weight):
                    written.append(self._written(rule, rule.weight))
        for heads in disjunctions.values():
            written.append(self._written(heads[0], _sum([rule.weight or Constant(1) for rule in heads], heads[0])))

        questions = list({question.atom: question for question in self._questions(grounded, examples)}.values())
        whole = Provenance(engine, questions, examples.settings, as_written=False) if questions else examples
        provenances = dict.fromkeys([whole, examples])
        in_whole = self._moving(families_in(whole))
        others = [family for provenance in provenances for family in families_in(provenance, _disjunction_total)]
        self._families = in_whole + self._moving(written + others + (families_in(examples) if questions else []))

        program, rules = whole.problem.program, rules_of(in_whole)
        choice, fixed = program.choice[program.heads], program.fires.copy()
        fixed[rules] = 0
        members = (choice[rules] >= 0).nonzero()[0]
        keys, key = np.unique(choice[rules[members]], return_inverse=True)
        self._room = 1 - np.bincount(choice + 1, fixed)[keys + 1]
        shape = len(keys), len(rules_of(self._families))
        self._totals = coo_array((np.ones(len(members)), (key, members)), shape).tocsr()
        self._kept = self._distinct(np.array([values[name] for name in free]))

    def slack(self, point: Array) -> tuple[Array, Array]:
        """How far each limit is from being broken, and its slopes with a column for each parameter."""
        slack, slopes = self._every_slack(point)
        return slack[self._kept], slopes[self._kept]

    def _every_slack(self, point: Array) -> tuple[Array, Array]:
        weights, slopes = weights_at(self._families, self._values | dict(zip(self._free, point)), self._free)
        slack = np.concatenate([weights, 1 - weights, self._room - self._totals @ weights])
        return slack, np.vstack([slopes.T, -slopes.T, -(self._totals @ slopes.T)])

    def _distinct(self, start: Array) -> Array:
        """One of each set of limits that agree wherever they are tried."""
        random = np.random.default_rng(0)
        shifts = [0, *(scale * random.uniform(0.5, 1, len(start)) for scale in (0.1, -0.1, 2, -2))]
        with np.errstate(all="ignore"):
            tried = [self._every_slack(start + shift * np.where(start, start, 1))[0] for shift in shifts]
        return np.unique(np.nan_to_num(np.column_stack(tried)), axis=0, return_index=True)[1]

    def _written(self, rule: Rule, weight: Expression) -> Family:
        return Family(rule, expanded(weight, self._analysis), {}, np.zeros(1, np.intp))

    def _moving(self, families: list[Family]) -> list[Family]:
        return [family for family in families if family.parameters.intersection(self._free)]

    def _questions(self, rules: list[Rule], examples: Provenance) -> Iterator[Question]:
        """For every instance of these rules; or, if they hold for any argument, for the examples' exclusive keys."""
        modes, unlisted = self._analysis.rule_set.modes, set()
        for rule in rules:
            if modes.is_ready((question := everything_in(rule.head.predicate, rule.place)).atom, set()):
                yield question
            else:
                unlisted.add(rule.head.predicate)
        for family in families_in(examples) if unlisted else []:
            head, choice = family.rule.head, family.rule.choice
            if head.predicate in unlisted and choice and choice.family.name:
                question = everything_in(head.predicate, family.rule.place)
                for rule in family.rules.tolist():
                    ground = filled(head, examples.bindings(examples.instance(rule)))
                    terms = zip(head.arguments, ground.arguments, question.atom.arguments)
                    arguments = tuple(value if term in choice.key else anything for term, value, anything in terms)
                    if modes.is_ready(atom := replace(question.atom, arguments=arguments), set()):
                        yield question._replace(atom=atom, variables=variables(atom))


def _sum(weights: Sequence[Expression], rule: Rule) -> Expression:
    if len(weights) == 1:
        return weights[0]
    half = len(weights) // 2
    return Operation("+", (_sum(weights[:half], rule), _sum(weights[half:], rule)), rule.place)


def _disjunction_total(rule: Rule) -> Expression | None:
    return _sum(rule.choice.weights, rule) if rule.choice and rule.choice.weights else None
