"""The ground rules found so far, and their assembly into one ground program."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from pdatalog.arrays import Array, concatenate, offsets
from pdatalog.ground.program import GroundProgram
from pdatalog.kernels import Kernel
from pdatalog.language.syntax import Predicate

# Atom 0 has no rule. It stands for every atom that nothing derives.
UNDERIVED = 0


class Literals(NamedTuple):
    """One goal of a block of rules: row numbers in its relation, or -1."""

    predicate: Predicate
    rows: Array
    negated: bool


class Block(NamedTuple):
    """Ground rules of one shape. If `family` is set, `choices` holds each rule's row in it."""

    heads: Array
    body: tuple[Literals, ...] = ()
    weights: Array | None = None
    family: Predicate | None = None
    choices: Array | None = None


class Assembly(NamedTuple):
    """A ground program, and the number there of each predicate's first atom."""

    program: GroundProgram
    first_atoms: dict[Predicate, int]

    def atoms(self, predicate: Predicate, rows: Array) -> Array:
        return _atoms(self.first_atoms[predicate], rows)

    def locate(self, atom: int) -> tuple[Predicate, int]:
        predicate = list(self.first_atoms)[self.program.kind[atom]]
        return predicate, atom - self.first_atoms[predicate]


def assemble(blocks: Mapping[Predicate, list[Block]], sizes: Mapping[Predicate, int]) -> Assembly:
    """`sizes` has the number of rows of each predicate in `blocks`, and of each family of choices."""
    atom_counts = [sizes[predicate] for predicate in blocks]
    first_atoms = _numbered(blocks, sizes, UNDERIVED + 1)
    placed = [(first_atoms[predicate], block) for predicate, own in blocks.items() for block in own]
    families = dict.fromkeys(block.family for _, block in placed if block.family)
    first_choices = _numbered(families, sizes, 0)
    choices = [first_choices[b.family] + b.choices for _, b in placed if b.family and b.choices is not None]
    plain_atoms = 1 + sum(atom_counts)
    choice = np.concatenate([np.full(plain_atoms, -1, np.int32), *choices])
    kinds = np.array([-1, *range(len(blocks)), -1], np.int32)
    kind = kinds.repeat([1, *atom_counts, len(choice) - plain_atoms])

    # The weight of an alternative moves to an atom of its own, which its rule reads.
    parts: list[tuple[Array, list[Array], Array | None]] = []
    next_atom = plain_atoms
    for first, block in placed:
        body = [2 * _atoms(first_atoms[goal.predicate], goal.rows) + goal.negated for goal in block.body]
        if block.family:
            alternatives = np.arange(next_atom, next_atom + len(block.heads), dtype=np.int32)
            next_atom += len(alternatives)
            parts += [
                (block.heads + first, [*body, 2 * alternatives], None),
                (alternatives, [], block.weights),
            ]
        else:
            parts.append((block.heads + first, body, block.weights))
    return Assembly(_sorted_by_head(parts, choice, kind), first_atoms)


def _numbered(predicates: Iterable[Predicate], sizes: Mapping[Predicate, int], start: int) -> dict[Predicate, int]:
    firsts = {}
    for predicate in predicates:
        firsts[predicate], start = start, start + sizes[predicate]
    return firsts


def _atoms(first: int, rows: Array) -> Array:
    return rows + first if rows.min(initial=0) >= 0 else np.where(rows < 0, UNDERIVED, rows + first)


def _sorted_by_head(parts: list[tuple[Array, list[Array], Array | None]], choice: Array, kind: Array) -> GroundProgram:
    positions = concatenate([heads for heads, _, _ in parts])
    rule_starts = np.zeros(len(choice) + 2, np.int32)
    _count_and_place(positions, rule_starts)
    bounds = offsets(np.array([len(heads) for heads, _, _ in parts], np.int32)).tolist()
    places = [positions[start:end] for start, end in zip(bounds, bounds[1:])]
    lengths = np.zeros(len(positions), np.int16)
    fires, fails = np.ones(len(positions)), np.zeros(len(positions))
    for rules, (_, body, weights) in zip(places, parts):
        lengths[rules] = len(body)
        if weights is not None:
            fires[rules], fails[rules] = weights, 1 - weights
    body_starts = offsets(lengths)
    literals = np.empty(body_starts[-1], np.int32)
    for rules in reversed(places):
        starts = body_starts.take(rules).astype(np.intp)
        for column in parts.pop()[1]:
            literals[starts] = column
            starts += 1
    return GroundProgram(rule_starts[:-1], body_starts, literals, fires, fails, choice, kind)


@Kernel
def _count_and_place(heads: Array, starts: Array) -> None:
    """A counting sort: replaces each rule's head by the rule's position."""
    for rule in range(len(heads)):
        starts[heads[rule] + 2] += 1
    for atom in range(2, len(starts)):
        starts[atom] += starts[atom - 1]
    for rule in range(len(heads)):
        cursor = heads[rule] + 1
        heads[rule] = starts[cursor]
        starts[cursor] += 1
