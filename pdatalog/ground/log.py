"""The ground rules found so far."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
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
from pdatalog.language.syntax import Auxiliary, Constant, Expression, Facts, Not, Predicate, Variable, variables
from pdatalog.language.weights import is_delicate, may_cancel
lazy from pdatalog.ground.rule_index import Cone, RuleIndex

# A computed weight may miss the range by this much through rounding.
_SLACK = 1e-12


class DerivationLog:
    def __init__(self, calculator: Calculator, relation: Callable[[Predicate], Relation], traced: bool) -> None:
        self._calculator, self._relation, self._traced = calculator, relation, traced
        self._instances: defaultdict[Predicate, list[Instances]] = defaultdict(list)
        self._blocks: defaultdict[Predicate, list[Block]] = defaultdict(list)
        # The bindings of each weighted rule that have their event, by the rule's identity.
        self._events: defaultdict[Predicate, dict[int, Relation]] = defaultdict(dict)
        # For each block of facts that has lost some, by its identity, the mask of the others.
        self._kept: dict[int, Array] = {}
        self._families: dict[Predicate, Relation] = {}
        self._totals: dict[Predicate, Array] = {}
        self._assembly: Assembly | None = None
        self._index: RuleIndex | None = None

    def record(self, instances: Instances) -> None:
        self._instances[instances.rule.head.predicate].append(instances)

    def add_facts(self, facts: Facts, rows: Array, key: list[Array] | None, counted: bool = True) -> Block:
        """`key` holds the columns of an exclusive key. Unless they are `counted` now, `recount` must follow."""
        predicate = facts.predicate
        block = Block(rows, (), facts.weights, origin=Origin(facts, None) if self._traced else None)
        if key is not None:
            block = self._choose(block, predicate.auxiliary("key", len(key)), key)
        if counted:
            self._count(block, facts.place)
        self._add(predicate, block)
        return block

    def keep_facts(self, block: Block, kept: Array | None) -> None:
        """From now on the block has the facts that the mask selects, or all of them."""
        self._kept.pop(id(block), None)
        self._kept |= {} if kept is None else {id(block): kept}
        self.forget_assembly()
        if self._index:
            self._index.keep(block, True if kept is None else kept)

    def remove(self, predicate: Predicate, blocks: Sequence[Block]) -> None:
        gone = set(map(id, blocks))
        for block in blocks:
            self._kept.pop(id(block), None)
            if self._index:
                self._index.remove(block)
        self._blocks[predicate] = [block for block in self._blocks[predicate] if id(block) not in gone]
        self.forget_assembly()

    def recount(self, predicate: Predicate) -> None:
        """Sum and check the weights of its alternatives anew."""
        for family in self._keys_of(predicate):
            self._totals.pop(family, None)
            for block in self._kept_blocks(predicate):
                self._count(block, None)

    def forget(self, predicate: Predicate) -> None:
        """Drop all its ground rules. Whatever reads it must go too."""
        self.remove(predicate, self._blocks[predicate])
        for each in (predicate, *self._keys_of(predicate)):
            for held in (self._blocks, self._instances, self._events, self._families, self._totals):
                held.pop(each, None)
            if self._index:
                self._index.forget(each)

    def assembly(self, roots: Iterable[Predicate]) -> Assembly:
        """The ground rules of these predicates and of all that they read. Their evaluation must be at rest."""
        reached = self._flush_below(roots)
        if self._assembly is None or not reached <= self._assembly.first_atoms.keys():
            self.forget_assembly()
            sizes = {predicate: self._size_of(predicate) for predicate in (*reached, *self._families)}
            self._assembly = assemble({predicate: self._kept_blocks(predicate) for predicate in sorted(reached)}, sizes)
        return self._assembly

    def cone(self, wanted: Sequence[tuple[Predicate, Array]]) -> Cone:
        """The ground rules of these rows and of all that they read. Only the first costs as much as an assembly."""
        self.forget_assembly()
        self._flush_below(predicate for predicate, _ in wanted)
        if self._index is None or self._index.is_wasteful:
            self._index = RuleIndex(self._size_of)
            for predicate, blocks in self._blocks.items():
                for block in blocks:
                    self._index.enter(predicate, block)
                    self._index.keep(block, self._kept.get(id(block), True))
        return self._index.cone(wanted)

    def forget_assembly(self) -> None:
        self._assembly = None

    def _size_of(self, predicate: Predicate) -> int:
        return (self._families.get(predicate) or self._relation(predicate)).size

    def _keys_of(self, predicate: Predicate) -> list[Predicate]:
        return [family for family in self._families if family.role == Auxiliary(predicate, "key")]

    def _kept_blocks(self, predicate: Predicate) -> list[Block]:
        return [b.where(self._kept[id(b)]) if id(b) in self._kept else b for b in self._blocks[predicate]]

    def _add(self, predicate: Predicate, block: Block) -> None:
        self._blocks[predicate].append(block)
        self.forget_assembly()
        if self._index:
            self._index.enter(predicate, block)

    def _flush_below(self, roots: Iterable[Predicate]) -> set[Predicate]:
        """Returns these predicates and all that they read."""
        reached = list(dict.fromkeys(roots))
        seen = set(reached)
        for predicate in reached:
            self._relation(predicate)
            for instances in self._instances[predicate]:
                for block in self._flush(instances) if instances.batches else ():
                    self._add(predicate, block)
                reached += set(instances.predicates.values()) - seen
                seen.update(instances.predicates.values())
        return seen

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
        block = self._choose(block, family, batch.operands(calculator.operands(key_terms)))
        self._count(block, rule.place)
        return block

    def _new_events(self, rule: Rule, batch: Batch) -> Batch:
        """Callers that bind different arguments can find the same instance, which has only one event."""
        keys: list[Key] = [variable.name for variable in variables(rule.head, *rule.body)]
        events = self._events[rule.head.predicate].get(id(rule))
        if events is None:
            events = self._events[rule.head.predicate][id(rule)] = Relation(len(keys))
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

    def _choose(self, block: Block, family: Predicate, key: list[Array]) -> Block:
        keys = self._families.setdefault(family, Relation(len(key)))
        return block._replace(family=family, choices=keys.insert(key, len(block.heads)))

    def _count(self, block: Block, place: Place | None) -> None:
        """Add the weights to the totals of their exclusive keys."""
        family, choices = block.family, block.choices
        if family and family.name and choices is not None and len(choices):
            keys, values = self._families[family], self._calculator.constants.values
            totals = self._totals[family] = with_room(self._totals.get(family, np.zeros(0)), keys.size)
            np.add.at(totals, choices, 1.0 if block.weights is None else block.weights)
            worst = choices[totals[choices].argmax()]
            shown = ", ".join(spell(values[keys.column(position)[worst]]) for position in range(family.arity))
            check_total(totals[worst], f"`{family.name}`" + (f" for {shown}" if shown else ""), place)
