"""The variables of a network while it is built, and the variable and value that each atom stands for."""

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from pdatalog.common.arrays import Array, with_room
from pdatalog.infer.elimination.factors import IMPOSSIBLE, Bodies


class Variables:
    def __init__(self, atom_count: int, provide: Callable[[int], None]) -> None:
        """`provide` gives a variable to an atom that is read before it has one."""
        self.sizes: list[int] = []
        self._provide = provide
        self._atom_count = atom_count
        # A variable's number plus one, so that 0 means none yet.
        self._variable, self._value = np.zeros((2, atom_count), np.intp)

    def new(self, size: int, atoms: Sequence[int] = (), values: Sequence[int] = ()) -> int:
        self.sizes.append(size)
        for atom, value in zip(atoms, values):
            self._variable[atom], self._value[atom] = len(self.sizes), value
        return len(self.sizes) - 1

    def new_atom(self) -> int:
        self._atom_count += 1
        self._variable = with_room(self._variable, self._atom_count)
        self._value = with_room(self._value, self._atom_count)
        return self._atom_count - 1

    def of(self, atom: int) -> tuple[int, int]:
        if not self._variable[atom]:
            self._provide(atom)
        return int(self._variable[atom]) - 1, int(self._value[atom])

    def known(self, atom: int) -> tuple[int, int]:
        """As `of`, but the value is `IMPOSSIBLE` for an atom that needs no variable."""
        return self.of(atom) if self._variable[atom] else (-1, IMPOSSIBLE)

    def parents(self, literals: Array) -> tuple[int, ...]:
        found = set(self._variable.take(literals >> 1).tolist())
        if 0 in found:
            found = {self.of(literal >> 1)[0] + 1 for literal in literals.tolist()}
        return tuple([number - 1 for number in sorted(found)])

    def varying(self, variables: Iterable[int]) -> tuple[int, ...]:
        return tuple([variable for variable in variables if self.sizes[variable] > 1])

    def cells(self, variables: Iterable[int]) -> int:
        return math.prod([self.sizes[variable] for variable in variables])

    def bodies(self, parents: Sequence[int], literals: Array, lengths: Array) -> Bodies:
        atoms = literals >> 1
        positions = np.array(parents, np.intp).searchsorted(self._variable.take(atoms)) - 1
        columns = lengths, positions, self._value.take(atoms), literals & 1
        return Bodies(tuple([self.sizes[parent] for parent in parents]), *[column.tobytes() for column in columns])
