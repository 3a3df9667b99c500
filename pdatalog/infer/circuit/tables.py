"""Sparse tables whose entries are nodes of a circuit, and their products.

An entry has a value for some variables, and says which clauses the rules seen so far establish. A clause without a
body says that its head is derived. In a cycle the truth of each atom is a guess, and a clause says that its head is
derived once its body is. A guess stands only if it agrees with the clauses, so no atom supports itself.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from pdatalog.common.arrays import Array, ranges
from pdatalog.infer.circuit.tape import ONE, Recorder

# The values of a variable that stands for one atom.
TRUE, FALSE = 0, 1
# What numpy's calls take for a product of small tables, and for each of their columns.
_SECONDS_PER_PRODUCT, _SECONDS_PER_COLUMN = 1e-4, 1e-5

type Clause = tuple[int, frozenset[int]]


class Table(NamedTuple):
    # A row for each entry, and a column for each of several parts of one shape.
    nodes: Array
    values: dict[int, Array]
    clauses: dict[Clause, Array]
    # For each variable that is still being derived, how many of the rules whose clauses name it are in this table.
    seen: Counter[int]

    @property
    def variables(self) -> set[int]:
        return self.values.keys() | self.seen.keys()

    def take(self, rows: Array) -> Table:
        values = {variable: column[rows] for variable, column in self.values.items()}
        clauses = {clause: column[rows] for clause, column in self.clauses.items()}
        return Table(self.nodes[rows], values, clauses, self.seen)


def unit(parts: int) -> Table:
    return Table(np.full((1, parts), ONE, np.int32), {}, {}, Counter())


def product(left: Table, right: Table, dropped: int | None, rules: Mapping[int, int], recorder: Recorder) -> Table:
    """Sums out the variable `dropped`. `rules` has the count at which a variable's `seen` is complete."""
    size, shared = len(left.nodes), left.values.keys() & right.values.keys()
    keys = _keys([np.concatenate([left.values[v], right.values[v]]) for v in shared], size + len(right.nodes))
    order = keys[size:].argsort(kind="stable")
    firsts, ends = (keys[size:][order].searchsorted(keys[:size], side) for side in ("left", "right"))
    width = len(left.values) + len(left.clauses) + len(right.values) + len(right.clauses)
    work = int((ends - firsts).sum()) * max(left.nodes.shape[1], width / 20)
    recorder.spend(work, _SECONDS_PER_PRODUCT + width * _SECONDS_PER_COLUMN)
    left, right = left.take(np.arange(size).repeat(ends - firsts)), right.take(order[ranges(firsts, ends - firsts)])

    values, clauses, seen = left.values | right.values, left.clauses, left.seen + right.seen
    for clause, column in right.clauses.items():
        clauses[clause] = clauses[clause] | column if clause in clauses else column
    if left.seen and right.seen:
        clauses = _saturated(clauses, left.seen.keys() & right.seen.keys())
    stands = np.ones(len(left.nodes), bool)
    for variable in list(seen):
        derived = np.zeros(len(stands), bool)
        for (head, _), column in clauses.items():
            derived |= column if head == variable else False
        if seen[variable] == rules[variable]:
            stands &= derived == (values.setdefault(variable, (~derived).view(np.int8)) == TRUE)
            clauses = {c: column for c, column in clauses.items() if c[0] != variable and variable not in c[1]}
            del seen[variable]
        elif variable in values:
            stands &= ~derived | (values[variable] == TRUE)
    values.pop(dropped, None)  # type: ignore[arg-type]

    rows = stands.nonzero()[0]
    keys = _keys([*values.values(), *clauses.values()], len(stands))[rows]
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    nodes = recorder.sums(groups, len(firsts), left.nodes[rows], right.nodes[rows])
    return Table(left.nodes, values, clauses, seen).take(rows[firsts])._replace(nodes=nodes)


def _saturated(clauses: dict[Clause, Array], atoms: Collection[int]) -> dict[Clause, Array]:
    """With all that follows by resolution on these atoms, and nothing that a shorter clause implies.

    Equal knowledge then makes equal entries.
    """
    if not any(body for _, body in clauses):
        return clauses
    for atom in atoms:
        deriving = [(body, column) for (head, body), column in clauses.items() if head == atom]
        for (head, body), column in [item for item in clauses.items() if atom in item[0][1]]:
            for below, established in deriving:
                if head not in below and (both := column & established).any():
                    clause = head, body - {atom} | below
                    clauses[clause] = clauses[clause] | both if clause in clauses else both
    kept = {}
    for (head, body), column in clauses.items():
        for (other_head, shorter), implied in clauses.items():
            if (other_head == head and shorter < body) or (other_head in body and not shorter):
                column = column & ~implied
        if column.any():
            kept[head, body] = column
    return kept


def _keys(columns: list[Array], size: int) -> Array:
    """A number for each row, the same for equal rows."""
    keys, span = np.zeros(size, np.int64), 1
    for column in columns:
        radix = 2 if column.itemsize == 1 else int(column.max(initial=0)) + 1
        if span * radix >= 1 << 62:
            keys, span = np.unique(keys, return_inverse=True)[1], size
        keys *= radix
        keys += column
        span *= radix
    return keys
