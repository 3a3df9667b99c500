"""Turns recorded instances and weighted facts into blocks of ground rules, and checks their weights."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial

import numpy as np

from pdatalog.common.arrays import Array, with_room
from pdatalog.common.errors import Place
from pdatalog.common.precision import complement
from pdatalog.common.values import spell
from pdatalog.ground.batches import BATCH_ROWS, Batch, Key, joined
from pdatalog.ground.builtins import Calculator
from pdatalog.ground.derivations import Assembly, Block, Literals, Origin, assemble
from pdatalog.ground.relation import Relation
from pdatalog.ground.seminaive import HEAD, Instances
from pdatalog.language.arithmetic import check_total, evaluate_weight, no_rescue, weight_error
from pdatalog.language.rules import Rule, atom_of
from pdatalog.language.syntax import Constant, Expression, Facts, Not, Predicate, Variable, variables
from pdatalog.language.weights import is_delicate, may_cancel

# A computed weight may miss the range by this much through rounding.
_SLACK = 1e-12


class DerivationLog:
    def __init__(self, calculator: Calculator, relation: Callable[[Predicate], Relation], traced: bool) -> None:
        self._calculator, self._relation, self._traced = calculator, relation, traced
        self._instances: defaultdict[Predicate, list[Instances]] = defaultdict(list)
        self._blocks: defaultdict[Predicate, list[Block]] = defaultdict(list)
        # The bindings of each weighted rule that have their event, by the rule's identity.
        self._events: dict[int, Relation] = {}
        self._families: dict[Predicate, Relation] = {}
        self._totals: dict[Predicate, Array] = {}
        self._assembly: Assembly | None = None

    def record(self, instances: Instances) -> None:
        self._instances[instances.rule.head.predicate].append(instances)

    def add_facts(self, facts: Facts, rows: Array, key: list[Array] | None) -> None:
        """`key` holds the columns of an exclusive key."""
        predicate = facts.predicate
        block = Block(rows, (), facts.weights, origin=Origin(facts, None) if self._traced else None)
        if key is not None:
            block = self._choose(block, predicate.auxiliary("key", len(key)), key, facts.place)
        self._blocks[predicate].append(block)
        self.forget_assembly()

    def assembly(self, roots: Iterable[Predicate]) -> Assembly:
        """The ground rules of these predicates and of all that they read. Their evaluation must be at rest."""
        reached = list(dict.fromkeys(roots))
        seen, changed = set(reached), False
        for predicate in reached:
            self._relation(predicate)
            for instances in self._instances[predicate]:
                if instances.batches:
                    changed = True
                    self._blocks[predicate] += self._flush(instances)
                reached += set(instances.predicates.values()) - seen
                seen.update(instances.predicates.values())
        if changed or self._assembly is None or not seen <= self._assembly.first_atoms.keys():
            self.forget_assembly()
            sizes = {predicate: self._relation(predicate).size for predicate in reached}
            sizes |= {family: keys.size for family, keys in self._families.items()}
            self._assembly = assemble({predicate: self._blocks[predicate] for predicate in sorted(seen)}, sizes)
        return self._assembly

    def forget_assembly(self) -> None:
        self._assembly = None

    def _flush(self, instances: Instances) -> Iterator[Block]:
        pending: list[Batch] = []
        rows = 0
        instances.batches.reverse()
        while instances.batches:
            pending.append(instances.batches.pop())
            rows += pending[-1].size
            if rows >= BATCH_ROWS // 2 or not instances.batches:
                yield self._block(instances.rule, instances.predicates, joined(pending, [HEAD, *instances.keys]))
                pending, rows = [], 0

    @no_rescue()
    def _block(self, rule: Rule, predicates: Mapping[int, Predicate], batch: Batch) -> Block:
        calculator = self._calculator
        if rule.is_random:
            batch = self._new_events(rule, batch)
        body = []
        for position, predicate in predicates.items():
            goal = rule.body[position]
            if isinstance(goal, Not) and (atom := atom_of(goal)):
                key = batch.operands(calculator.operands(atom.arguments))
                body.append(Literals(predicate, self._relation(predicate).find(key, batch.size), True))
            else:
                body.append(Literals(predicate, batch.columns[position], False))
        weights = None if rule.weight is None else self._weights(rule.weight, batch, rule.place)
        block = Block(batch.columns[HEAD], tuple(body), weights, origin=Origin(rule, batch) if self._traced else None)
        if not isinstance(rule.weight, Constant | Variable | None):
            block = self._refined(block, rule, batch)
        if rule.choice is None:
            return block
        family, key_terms, siblings = rule.choice
        if siblings:
            totals = np.sum([self._weights(weight, batch, rule.place) for weight in siblings], axis=0)
            check_total(totals.max(initial=0), "this disjunction", rule.place)
        if family.name:
            family = family.auxiliary("key", len(key_terms))
        return self._choose(block, family, batch.operands(calculator.operands(key_terms)), rule.place)

    def _new_events(self, rule: Rule, batch: Batch) -> Batch:
        """Callers that bind different arguments can find the same instance, which has only one event."""
        keys: list[Key] = [variable.name for variable in variables(rule.head, *rule.body)]
        events = self._events.setdefault(id(rule), Relation(len(keys)))
        before = events.size
        rows = events.insert(batch.operands(keys), batch.size)
        if events.size - before == batch.size:
            return batch
        distinct, firsts = np.unique(rows, return_index=True)
        return batch.take(firsts[distinct >= before])

    def _weights(self, weight: Expression, batch: Batch, place: Place) -> Array:
        weights = self._calculator.numbers(weight, batch, place).astype(float)
        if (outside := (weights < -_SLACK) | (weights > 1 + _SLACK)).any():
            raise weight_error(weights[outside.argmax()], place)
        return weights.clip(0, 1)

    def _refined(self, block: Block, rule: Rule, batch: Batch) -> Block:
        """With computed weights evaluated again, more precisely, where that may matter."""
        weight, weights, calculator = rule.weight, block.weights, self._calculator
        assert weight is not None and weights is not None
        # The last digit of any alternative counts in what its choice leaves over.
        rows = (is_delicate(weight, weights) | (rule.choice is not None and may_cancel(weight))).nonzero()[0]
        if not len(rows):
            return block
        delicate, complements = batch.take(rows), complement(weights)
        column_of = partial(calculator.numbers, batch=delicate, place=rule.place)
        chances = evaluate_weight(weight, column_of, calculator.parameters, rule.place, weights[rows])
        weights[rows], complements[rows] = np.clip(chances, 0, 1)
        return block._replace(complements=complements)

    def _choose(self, block: Block, family: Predicate, key: list[Array], place: Place | None) -> Block:
        keys = self._families.setdefault(family, Relation(len(key)))
        choices = keys.insert(key, len(block.heads))
        if family.name and len(choices):
            totals = self._totals[family] = with_room(self._totals.get(family, np.zeros(0)), keys.size)
            np.add.at(totals, choices, 1.0 if block.weights is None else block.weights)
            worst = totals[choices].argmax()
            shown = ", ".join(spell(self._calculator.constants.values[column[worst]]) for column in key)
            check_total(totals[choices[worst]], f"`{family.name}`" + (f" for {shown}" if key else ""), place)
        return block._replace(family=family, choices=choices)
