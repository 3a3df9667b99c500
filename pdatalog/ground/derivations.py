"""Blocks of ground rules, and their assembly into one ground program."""

from collections.abc import Callable, Iterator, Mapping
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from pdatalog.common.arrays import Array, concatenate
from pdatalog.common.kernels import Kernel
from pdatalog.common.precision import complement
from pdatalog.ground.batches import Batch
from pdatalog.ground.program import GroundProgram
from pdatalog.language.rules import Rule
from pdatalog.language.syntax import Facts, Predicate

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

    def where(self, kept: Array) -> Block:
        """For a block of facts."""
        weights, choices = (None if column is None else column[kept] for column in (self.weights, self.choices))
        return self._replace(heads=self.heads[kept], weights=weights, choices=choices)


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

    def has(self, predicate: Predicate) -> bool:
        return predicate in self.first_atoms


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
