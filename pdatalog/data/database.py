"""The facts that a program is evaluated over, besides those in its text, and operations on tables of them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import repeat

import numpy as np

from pdatalog.common.arrays import Array, factorised, mask_of
from pdatalog.common.matrix_relation import MatrixRelation
from pdatalog.common.values import Value
from pdatalog.language.facts import numbers_of
from pdatalog.language.syntax import Facts, Predicate


@dataclass(frozen=True)
class Database:
    tables: Sequence[Facts] = ()
    matrices: Mapping[Predicate, Callable[[], MatrixRelation]] = field(default_factory=dict)
    # These have the facts in `tables` alone, whatever the program says about them.
    replaced: frozenset[Predicate] = frozenset()


def table_of(name: str, *columns: tuple[Array, Sequence[Value]], amounts: Array | None = None) -> Facts:
    """Each column is given as positions in a list of values."""
    values, codes = list[Value](), []
    for positions, held in columns:
        codes.append(positions.astype(np.int32, copy=False) + np.int32(len(values)))
        values += held
    return Facts(Predicate(name, len(columns)), len(codes[0]) if codes else 0, values, tuple(codes), amounts)


def table_of_rows(name: str, arity: int, rows: Sequence[Sequence[Value]]) -> Facts:
    return table_of(name, *[(np.arange(len(rows)), [row[i] for row in rows]) for i in range(arity)])


def rows_of(table: Facts) -> list[tuple[Value, ...]]:
    return list(zip(*[[table.values[code] for code in column.tolist()] for column in table.columns]))


def distinct(table: Facts, position: int) -> list[Value]:
    used = mask_of(table.columns[position], len(table.values)).nonzero()[0]
    return list(map(table.values.__getitem__, used.tolist()))


def numbers_in(table: Facts, position: int, numbers: Mapping[Value, int]) -> Array:
    """For each row, the number of its value in this column, or -1."""
    found = np.full(len(table.values), -1, np.int32)
    used = mask_of(table.columns[position], len(found))
    found[used] = np.fromiter(map(numbers.get, distinct(table, position), repeat(-1)), np.int32)
    return found.take(table.columns[position])


def is_among(table: Facts, position: int, values: Collection[Value]) -> Array:
    found = mask_of(table.columns[position], len(table.values))
    found[found] = np.fromiter(map(values.__contains__, distinct(table, position)), bool)
    return found.take(table.columns[position])


def where(table: Facts, kept: Array) -> Facts:
    columns = tuple(column[kept] for column in table.columns)
    amounts = None if table.weights is None else table.weights[kept]
    return table._replace(size=len(columns[0]), columns=columns, weights=amounts, locate=None)


def compacted(table: Facts) -> Facts:
    """Without the values that no row has any more."""
    columns = [(factorised(codes)[1], distinct(table, i)) for i, codes in enumerate(table.columns)]
    return table_of(table.predicate.name, *columns, amounts=table.weights)._replace(size=table.size)


def detached(table: Facts) -> Facts:
    """Nothing is left of the table that it was cut from but the places of its rows."""
    return compacted(table)._replace(locate=numbers_of(table))


def appended(first: Facts, second: Facts) -> Facts:
    if not (first.size and second.size):
        return first if first.size else second
    columns = tuple(np.append(a, b + np.int32(len(first.values))) for a, b in zip(first.columns, second.columns))
    amounts = None
    if first.weights is not None or second.weights is not None:
        amounts = np.concatenate([np.full(t.size, np.nan) if t.weights is None else t.weights for t in (first, second)])
    return Facts(first.predicate, first.size + second.size, first.values + second.values, columns, amounts)
