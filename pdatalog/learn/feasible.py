"""The values of some parameters under which a program is valid, also where no example looks."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.sparse import block_array, coo_array, csr_array, eye_array, vstack
from scipy.sparse.csgraph import connected_components

from pdatalog.common import limits
from pdatalog.common.arrays import Array, owners
from pdatalog.common.errors import ProgramError
from pdatalog.engine.engine import Engine
from pdatalog.engine.provenance import Provenance
from pdatalog.language.questions import Question, everything_in
from pdatalog.language.rules import Rule
from pdatalog.language.syntax import Constant, Expression, Operation, filled, variables
from pdatalog.learn.shares import Groups
from pdatalog.learn.weights import Family, Key, Unknowns, Weights, expanded, families_in, keys_of, rules_of


class Feasible:
    """Each weight is between 0 and 1, and those of a disjunction or of an exclusive key sum to at most 1."""

    def __init__(self, engine: Engine, examples: Provenance, unknowns: Unknowns) -> None:
        """After this, all the unknowns have been met."""
        self._analysis, self._unknowns, tuned = engine.analysis, unknowns, unknowns.tuned
        # What needs no grounding is taken from the text, and the sum of a disjunction is one more weight.
        written, grounded = list[Family](), list[Rule]()
        disjunctions: defaultdict[object, list[Rule]] = defaultdict(list)
        for rule in self._analysis.rules:
            if rule.choice and not rule.choice.family.name and not rule.choice.weights:
                disjunctions[rule.choice].append(rule)
            if rule.weight and unknowns.moving([family := self._written(rule, rule.weight)]):
                has_rivals = rule.choice and (rule.choice.family.name or rule.choice.weights)
                if variables(rule.weight) or has_rivals or keys_of(rule.weight, tuned):
                    grounded.append(rule)
                if not variables(rule.weight):
                    written.append(family)
        for heads in disjunctions.values():
            written.append(self._written(heads[0], _sum([rule.weight or Constant(1) for rule in heads], heads[0])))

        questions = list({question.atom: question for question in self._questions(grounded, examples)}.values())
        whole = Provenance(engine, questions, examples.settings, as_written=False) if questions else examples
        in_whole = unknowns.moving(families_in(whole, tuned))
        others = [
            each for one in dict.fromkeys([whole, examples]) for each in families_in(one, tuned, _disjunction_total)
        ]
        others += families_in(examples, tuned) if questions else []
        keys: defaultdict[object, dict[Key, None]] = defaultdict(dict)
        for family in in_whole + others:
            keys[id(family.rule.place)].update(dict.fromkeys(family.keys))
        for index, family in enumerate(written):
            if keys_of(family.weight, tuned):
                met = list(keys[id(family.rule.place)])
                written[index] = family._replace(rules=np.arange(len(met)), keys=met)
        self._weights = weights = Weights(in_whole + unknowns.moving(written + others), unknowns)
        self.limited = np.unique(weights.slots)

        program, rules = whole.problem.program, rules_of(in_whole)
        choice, fixed = program.choice[program.heads], program.fires.copy()
        fixed[rules] = 0
        members = (choice[rules] >= 0).nonzero()[0]
        choices, key = np.unique(choice[rules[members]], return_inverse=True)
        totals = coo_array((np.ones(len(members)), (key, members)), (len(choices), weights.size))
        # Each limit's slack is its constant, plus its row times the weights.
        self._rows = vstack([eye_array(weights.size), -eye_array(weights.size), -totals], format="csr")
        rooms = 1 - np.bincount(choice + 1, fixed)[choices + 1]
        self._constants = np.concatenate([np.zeros(weights.size), np.ones(weights.size), rooms])

    def allows(self, point: Array) -> bool:
        return bool(self._slack(point).min() >= -limits.ROUNDING)

    def started(self, declared: Array) -> Array:
        """What is NaN gets an equal share of the room that is left. No `t(_)` gets more than a half."""
        unset, point, items = np.isnan(declared), np.nan_to_num(declared), self._unknowns.items
        is_tuned, slack = np.array([name in self._unknowns.tuned for name, _ in items]), self._slack(point)
        takes = self._slopes(self._weights.at(point)[1], len(point)).minimum(0)
        for slot in takes[slack < -limits.ROUNDING].indices:
            if is_tuned[slot]:
                place, hint = self._unknowns.tuned[items[slot][0]].place, "lower them, or write `t(_)`"
                raise ProgramError("the alternatives start from weights that sum to more than 1", place, hint)
        sharers = -(takes @ unset) + (takes @ is_tuned == -1)
        shares = np.full(len(point), np.inf)
        np.minimum.at(shares, takes.indices, (slack.clip(0) / sharers.clip(1))[owners(takes.indptr)])
        return np.where(unset, shares.clip(max=0.5), point)

    def groups(self, wanted: Array, point: Array) -> Groups:
        """Those of the `wanted` unknowns whose only limits are 0 and one sum, with all their rivals."""
        count, touched = len(point), abs(self._rows) @ self._pattern(np.ones(len(self._weights.slots)), len(point))
        total, labels = connected_components(block_array([[None, touched.T], [touched, None]]), directed=False)
        group, of_row = labels[:count], labels[count:]
        slopes = self._slopes(self._weights.at(point)[1], count)
        rooms, sums = self._slack(point) - slopes @ point, slopes.sum(axis=1)
        room, of_all = np.full((2, total), np.inf)
        np.minimum.at(room, of_row[sums < 0], rooms[sums < 0])
        has_all = -sums == np.bincount(group, minlength=total)[of_row]
        np.minimum.at(of_all, of_row[has_all], rooms[has_all])
        is_simple = of_all <= room + limits.ROUNDING
        is_simple[group[~(wanted & self._weights.plain(count))]] = False
        is_simple[of_row[(abs(sums) != np.diff(touched.indptr)) | (rooms < -limits.ROUNDING)]] = False
        members = is_simple[group].nonzero()[0]
        simple, numbers = np.unique(group[members], return_inverse=True)
        return Groups(members, numbers, room[simple].round(14).clip(0))

    def limits(self, around: Array, chosen: Array) -> Callable[[Array], tuple[Array, Array]]:
        """For values of the `chosen` unknowns: how far each limit is from being broken, and its slope for each."""
        weights, column = self._weights, np.full(len(around), -1)
        column[chosen] = np.arange(len(chosen))
        used = column[weights.slots] >= 0

        def placed(values: Array) -> Array:
            point = around.copy()
            point[chosen] = values
            return point

        def slack(values: Array) -> tuple[Array, Array]:
            found, rates = weights.at(placed(values))
            slopes = np.zeros((weights.size, len(chosen)))
            slopes[weights.rules[used], column[weights.slots[used]]] = rates[used]
            return constants + rows @ found, rows @ slopes

        # One is kept of each set of limits that agree wherever they are tried.
        start, random = around[chosen], np.random.default_rng(0)
        shifts = [0, *(scale * random.uniform(0.5, 1, len(start)) for scale in (0.1, -0.1, 2, -2))]
        moved = (abs(self._rows) @ np.bincount(weights.rules[used], minlength=weights.size)).nonzero()[0]
        with np.errstate(all="ignore"):
            tried = [self._slack(placed(start + shift * np.where(start, start, 1)))[moved] for shift in shifts]
        kept = moved[np.unique(np.nan_to_num(np.column_stack(tried)), axis=0, return_index=True)[1]]
        constants, rows = self._constants[kept], self._rows[kept]
        return slack

    def _slack(self, point: Array) -> Array:
        return self._constants + self._rows @ self._weights.at(point)[0]

    def _pattern(self, rates: Array, count: int) -> csr_array:
        return csr_array((rates, (self._weights.rules, self._weights.slots)), (self._weights.size, count))

    def _slopes(self, rates: Array, count: int) -> csr_array:
        return self._rows @ self._pattern(rates, count)

    def _written(self, rule: Rule, weight: Expression) -> Family:
        return Family(rule, expanded(weight, self._analysis), {}, np.zeros(1, np.intp))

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
