"""The ground rules found so far, and their assembly into one ground program."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from pdatalog.common.arrays import Array, concatenate, with_room
from pdatalog.common.errors import Place
from pdatalog.common.kernels import Kernel
from pdatalog.common.precision import complement
from pdatalog.common.values import spell
from pdatalog.ground.batches import BATCH_ROWS, Batch, Key, joined
from pdatalog.ground.builtins import Calculator
from pdatalog.ground.program import GroundProgram
from pdatalog.ground.relation import Relation
from pdatalog.ground.seminaive import HEAD, Instances
from pdatalog.language.arithmetic import check_total, evaluate_weight, no_rescue, weight_error
from pdatalog.language.rules import Rule, atom_of
from pdatalog.language.syntax import Constant, Expression, Facts, Not, Predicate, Variable, variables
from pdatalog.language.weights import is_delicate, may_cancel

# Atom 0 has no rule. It stands for every atom that nothing derives.
UNDERIVED = 0
# Heads, a column for each literal, their block, and whether its weights apply.
_Part = tuple[Array, list[Array], "Block", bool]


class Literals(NamedTuple):
    """One goal of a block of rules: row numbers in its relation, or -1."""

    predicate: Predicate
    rows: Array
    negated: bool


class Origin(NamedTuple):
    """The rule that a block instantiates, with the bindings; or its facts."""

    source: Rule | Facts
    bindings: Batch | None


class Block(NamedTuple):
    """Ground rules of one shape. If `family` is set, `choices` holds each rule's row in it."""

    heads: Array
    body: tuple[Literals, ...] = ()
    weights: Array | None = None
    family: Predicate | None = None
    choices: Array | None = None
    origin: Origin | None = None
    # One minus each weight, if the weights alone do not tell.
    complements: Array | None = None


class Assembly(NamedTuple):
    """A ground program, and the number there of each predicate's first atom."""

    program: GroundProgram
    first_atoms: dict[Predicate, int]
    # For each block that has an origin: where its rules went, and whether they are those with its weights.
    placed: list[tuple[Block, Array, bool]]

    def atoms(self, predicate: Predicate, rows: Array) -> Array:
        return _atoms(self.first_atoms[predicate], rows)

    def locate(self, atom: int) -> tuple[Predicate, int]:
        predicate = list(self.first_atoms)[self.program.kind[atom]]
        return predicate, atom - self.first_atoms[predicate]


def assemble(blocks: Mapping[Predicate, list[Block]], sizes: Mapping[Predicate, int]) -> Assembly:
    """`sizes` has the number of rows of each predicate in `blocks`, and of each family of choices."""
    atom_counts = [sizes[predicate] for predicate in blocks]
    first_atoms = dict(zip(blocks, accumulate(atom_counts, initial=UNDERIVED + 1)))
    placed = [(first_atoms[predicate], block) for predicate, group in blocks.items() for block in group]
    families = dict.fromkeys(block.family for _, block in placed if block.family)
    first_choices = dict(zip(families, accumulate([sizes[family] for family in families], initial=0)))
    choices = [first_choices[b.family] + b.choices for _, b in placed if b.family and b.choices is not None]
    plain_atoms = 1 + sum(atom_counts)
    choice = np.concatenate([np.full(plain_atoms, -1, np.int32), *choices])
    kinds = np.array([-1, *range(len(blocks)), -1], np.int32)
    kind = kinds.repeat([1, *atom_counts, len(choice) - plain_atoms])

    def parts() -> Iterator[_Part]:
        # The weight of an alternative moves to an atom of its own, which its rule reads.
        next_atom = plain_atoms
        for first, block in placed:
            body = [2 * _atoms(first_atoms[goal.predicate], goal.rows) + goal.negated for goal in block.body]
            if block.family:
                alternatives = np.arange(next_atom, next_atom + len(block.heads), dtype=np.int32)
                next_atom += len(alternatives)
                yield block.heads + first, [*body, 2 * alternatives], block, False
                yield alternatives, [], block, True
            else:
                yield block.heads + first, body, block, True

    return _sorted_by_head(parts, choice, kind, first_atoms)


def _atoms(first: int, rows: Array) -> Array:
    return rows + first if rows.min(initial=0) >= 0 else np.where(rows < 0, UNDERIVED, rows + first)


def _sorted_by_head(
    parts: Callable[[], Iterator[_Part]], choice: Array, kind: Array, first_atoms: dict[Predicate, int]
) -> Assembly:
    """A counting sort that reads the parts twice, so that they never exist all at once."""
    # Counted two places on and then filled one place on, each atom's cursor ends as the next one's start.
    rule_starts, read_starts = np.zeros((2, len(choice) + 2), np.int32)
    for heads, body, _, _ in parts():
        np.add.at(rule_starts[2:], heads, np.int32(1))
        np.add.at(read_starts[2:], heads, np.int32(len(body)))
    rule_count, literal_count = rule_starts.cumsum(out=rule_starts)[-1], read_starts.cumsum(out=read_starts)[-1]
    body_starts, literals = np.zeros(rule_count + 1, np.int32), np.empty(literal_count, np.int32)
    fires, fails = np.ones(rule_count), np.zeros(rule_count)
    placed = []
    for heads, body, block, weighted in parts():
        rules = np.empty(len(heads), np.int32)
        _place(heads, concatenate(body), rule_starts[1:], read_starts[1:], rules, body_starts, literals)
        if weighted and block.weights is not None:
            fires[rules] = block.weights
            fails[rules] = complement(block.weights) if block.complements is None else block.complements
        if block.origin:
            placed.append((block, rules, weighted))
    program = GroundProgram(rule_starts[:-1], body_starts, literals, fires, fails, choice, kind)
    return Assembly(program, first_atoms, placed)


@Kernel
def _place(
    heads: Array, goals: Array, next_rule: Array, next_read: Array, rules: Array, body_starts: Array, literals: Array
) -> None:
    """`goals` has the first literal of each rule, then the second, and so on."""
    for index in range(len(heads)):
        head = heads[index]
        for at in range(index, len(goals), len(heads)):
            literals[next_read[head]] = goals[at]
            next_read[head] += 1
        rules[index] = next_rule[head]
        next_rule[head] += 1
        body_starts[next_rule[head]] = next_read[head]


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
