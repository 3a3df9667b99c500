"""Ground rules linked by their heads, so that a question costs what it reads, however much else has been grounded."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pdatalog.common.arrays import Array, concatenate, offsets, ranges, with_room
from pdatalog.common.kernels import Kernel
from pdatalog.common.precision import complement
from pdatalog.ground.derivations import UNDERIVED, Block
from pdatalog.ground.program import GroundProgram
from pdatalog.language.syntax import Predicate

# Less waste is not worth building an index anew.
_WASTE_TOLERATED = 50_000


class Cone(NamedTuple):
    """A ground program of all that some atoms depend on. It stands in for an `Assembly` until the index changes."""

    program: GroundProgram
    rule_index: RuleIndex
    # The number of each atom in the index.
    originals: Array

    def atoms(self, predicate: Predicate, rows: Array) -> Array:
        order = self.originals.argsort().astype(np.int32)
        return order.take(self.originals.searchsorted(self.rule_index.atoms(predicate, rows), sorter=order))

    def locate(self, atom: int) -> tuple[Predicate, int]:
        return self.rule_index.locate(self.originals[atom])

    def has(self, predicate: Predicate) -> bool:
        return True


class RuleIndex:
    def __init__(self, size_of: Callable[[Predicate], int]) -> None:
        """`size_of` gives the rows of a predicate, or of a family of choices."""
        self._size_of = size_of
        self._kinds: dict[Predicate, int] = {}
        # The rows of each predicate that have atoms, and those. A spare entry at the end makes row -1 `UNDERIVED`.
        self._numbered: dict[Predicate, tuple[int, Array]] = {}
        # The rules of each block, by its identity.
        self._entered: dict[int, slice] = {}
        self._atom_count, self._rule_count, self._waste = 0, 1, 0
        # For each atom. Its rules are a list from the newest on, which rule 0 ends.
        self._newest, self._kind, self._row, self._choice, self._copies = np.zeros((5, 0), np.int32)
        # For each rule.
        self._older, self._body_starts, self._literals = np.zeros((3, 2), np.int32)
        self._fires, self._fails, self._is_kept = np.zeros(0), np.zeros(0), np.zeros(0, bool)
        self._new_atoms(1, -1, -1)

    @property
    def is_wasteful(self) -> bool:
        return self._waste > max(_WASTE_TOLERATED, (self._atom_count + self._rule_count) / 2)

    def atoms(self, predicate: Predicate, rows: Array) -> Array:
        known, atoms = self._numbered.get(predicate) or (0, np.full(1, UNDERIVED, np.int32))
        if (size := self._size_of(predicate)) > known:
            atoms = with_room(atoms, size + 1)
            atoms[known:size] = self._new_atoms(size - known, self._kinds.setdefault(predicate, len(self._kinds)), -1)
            self._row[atoms[known] : self._atom_count] = np.arange(known, size)
            self._numbered[predicate] = size, atoms
        return atoms.take(rows)

    def locate(self, atom: int) -> tuple[Predicate, int]:
        return list(self._kinds)[self._kind[atom]], int(self._row[atom])

    def enter(self, predicate: Predicate, block: Block) -> None:
        heads = self.atoms(predicate, block.heads)
        body = [2 * self.atoms(goal.predicate, goal.rows) + goal.negated for goal in block.body]
        if block.family and block.choices is not None:
            # The weight of an alternative moves to an atom of its own, which its rule reads.
            alternatives = self._new_atoms(len(heads), -1, self.atoms(block.family, block.choices))
            weighted, rules = self._link(alternatives, []), self._link(heads, [*body, 2 * alternatives])
        else:
            weighted = rules = self._link(heads, body)
        if block.weights is not None:
            self._fires[weighted] = block.weights
            self._fails[weighted] = complement(block.weights) if block.complements is None else block.complements
        self._entered[id(block)] = rules

    def keep(self, block: Block, kept: Array | bool) -> None:
        """From now on the block has the rules that the mask selects."""
        self._is_kept[self._entered[id(block)]] = kept

    def remove(self, block: Block) -> None:
        self._is_kept[self._entered.pop(id(block))] = False
        self._waste += len(block.heads)

    def forget(self, predicate: Predicate) -> None:
        """Its rows are going to be numbered anew."""
        self._waste += self._numbered.pop(predicate, (0,))[0]

    def cone(self, wanted: Sequence[tuple[Predicate, Array]]) -> Cone:
        seeds = np.concatenate([np.full(1, UNDERIVED, np.int32), *(self.atoms(*each) for each in wanted)])
        # Memory that is not touched costs nothing.
        atoms, rule_starts, rules = np.empty((3, max(self._atom_count + 1, self._rule_count)), np.int32)
        source = self._older, self._is_kept, self._body_starts, self._literals
        count = _reach(self._newest[: self._atom_count], source, seeds, self._copies, atoms, rule_starts, rules)
        atoms, rule_starts, rules = atoms[:count].copy(), rule_starts[: count + 1].copy(), rules[: rule_starts[count]]
        starts = self._body_starts.take(rules)
        lengths = self._body_starts[1:].take(rules) - starts
        read = self._literals.take(ranges(starts, lengths))
        literals = 2 * self._copies.take(read >> 1) - 2 + (read & 1)
        self._copies[atoms] = 0
        if (is_alternative := (choice := self._choice.take(atoms)) >= 0).any():
            choice[is_alternative] = np.unique(choice[is_alternative], return_inverse=True)[1]
        fires, fails, kind = self._fires.take(rules), self._fails.take(rules), self._kind.take(atoms)
        return Cone(GroundProgram(rule_starts, offsets(lengths), literals, fires, fails, choice, kind), self, atoms)

    def _new_atoms(self, count: int, kind: int, choice: Array | int) -> Array:
        start, self._atom_count = self._atom_count, self._atom_count + count
        if self._atom_count > len(self._newest):
            columns = self._newest, self._kind, self._row, self._choice, self._copies
            larger = [with_room(column, self._atom_count) for column in columns]
            self._newest, self._kind, self._row, self._choice, self._copies = larger
        self._kind[start : self._atom_count], self._choice[start : self._atom_count] = kind, choice
        return np.arange(start, self._atom_count, dtype=np.int32)

    def _link(self, heads: Array, body: list[Array]) -> slice:
        rules = slice(self._rule_count, end := self._rule_count + len(heads))
        if end >= len(self._fires):
            columns = self._older, self._body_starts, self._fires, self._fails, self._is_kept
            larger = [with_room(column, max(end + 1, 4 * len(self._fires))) for column in columns]
            self._older, self._body_starts, self._fires, self._fails, self._is_kept = larger
        self._literals = with_room(self._literals, int(self._body_starts[rules.start]) + len(heads) * len(body))
        _link(heads, concatenate(body), rules.start, self._newest, self._older, self._body_starts, self._literals)
        self._fires[rules], self._is_kept[rules], self._rule_count = 1, True, end
        return rules


@Kernel
def _link(
    heads: Array, goals: Array, first: int, newest: Array, older: Array, body_starts: Array, literals: Array
) -> None:
    """`goals` has the first literal of each rule, then the second, and so on."""
    for index in range(len(heads)):
        rule = first + index
        older[rule], newest[heads[index]] = newest[heads[index]], rule
        end = body_starts[rule]
        for at in range(index, len(goals), len(heads)):
            literals[end] = goals[at]
            end += 1
        body_starts[rule + 1] = end


@Kernel
def _reach(
    newest: Array, source: tuple[Array, ...], seeds: Array, copies: Array, atoms: Array, starts: Array, rules: Array
) -> int:
    """Lists the atoms breadth first, and their rules. `copies` gets each one's number plus one. Returns how many."""
    older, is_kept, body_starts, literals = source
    count = done = rule_count = 0
    for seed in seeds:
        if not copies[seed]:
            atoms[count] = seed
            count += 1
            copies[seed] = count
    while done < count:
        starts[done], rule = rule_count, newest[atoms[done]]
        while rule:
            if is_kept[rule]:
                rules[rule_count] = rule
                rule_count += 1
                for at in range(body_starts[rule], body_starts[rule + 1]):
                    if not copies[literals[at] >> 1]:
                        atoms[count] = literals[at] >> 1
                        count += 1
                        copies[literals[at] >> 1] = count
            rule = older[rule]
        done += 1
    starts[count] = rule_count
    return count
