"""Tables over variables, and their products and sums.

A table has an axis for each discrete variable, in the order of elimination; then one over the weak orders of its
levels, of which the first to be eliminated is the last; then one over a batch of problems of the same shape.

An accumulator is a Boolean variable that means "one of the rules so far has fired". Along its axis tables
combine by `or`, until they meet the one table that reads the final value. The product of those is again a
reader: a function of whether one of the remaining rules fires.
"""

import math
import operator
from collections.abc import Collection, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.infer.elimination import weak_orders

LEVEL = 0
# Products within this factor of 1 can be summed as doubles.
_SAFE_PRODUCT = 1e295


class Scope(NamedTuple):
    discrete: tuple[int, ...]
    levels: tuple[int, ...]
    shape: tuple[int, ...]

    @property
    def cells(self) -> int:
        return math.prod(self.shape) * weak_orders.count(len(self.levels))


class Table(NamedTuple):
    """If `entries` is set the table is sparse: `values` has a row for each column of coordinates."""

    scope: Scope
    values: Array
    reads: frozenset[int] = frozenset()
    entries: Array | None = None


def scope_of(variables: Collection[int], sizes: Sequence[int]) -> Scope:
    """Variables are numbered in the order of elimination."""
    ordered = sorted(variables)
    discrete = tuple([variable for variable in ordered if sizes[variable]])
    levels = tuple([variable for variable in reversed(ordered) if not sizes[variable]])
    return Scope(discrete, levels, tuple([sizes[variable] for variable in discrete]))


def dense(table: Table) -> Table:
    if table.entries is None:
        return table
    values = np.zeros_like(table.values, order="C", shape=(*table.scope.shape, *table.values.shape[1:]))
    values[tuple(table.entries)] = table.values
    return Table(table.scope, values)


def aligned(table: Table, scope: Scope) -> Array:
    """The table's values, ready to broadcast over a wider scope."""
    held, values = table.scope, table.values
    if held.levels and held.levels != scope.levels:
        values = values.take(weak_orders.restriction(tuple([level in held.levels for level in scope.levels])), axis=-2)
    if held.discrete != scope.discrete:
        shape = [size if variable in held.discrete else 1 for variable, size in zip(scope.discrete, scope.shape)]
        values = values.reshape(*shape, *values.shape[-2:])
    return values


def product(tables: Sequence[Table], scope: Scope, accumulators: Collection[int]) -> Array:
    """`accumulators` are the axes to combine by `or`. With any, there are two tables."""
    values = (aligned(table, scope) for table in tables)
    if not accumulators or len(tables) == 1:
        return reduce(operator.mul, values)
    axes = [(scope.discrete.index(v), v in tables[0].reads, v in tables[1].reads) for v in accumulators]
    return _combine(next(values), next(values), axes)


def summed(values: Array, scope: Scope, kept: Scope) -> Array:
    """The plain sum onto a narrower scope; the transpose of `aligned`."""
    if kept.discrete != scope.discrete:
        values = _sum_axes(values, [variable not in kept.discrete for variable in scope.discrete])
    if kept.levels == scope.levels:
        return values
    if not kept.levels:
        return values.sum(axis=-2, keepdims=True)
    places = weak_orders.restriction(tuple([level in kept.levels for level in scope.levels]))
    shape = *kept.shape, weak_orders.count(len(kept.levels)), values.shape[-1]
    result = np.zeros_like(values, order="C", shape=shape)
    if len(places) < values.size:
        flat = np.arange(result.size).reshape(result.shape)
        places = flat.take(places, axis=-2)
    np.add.at(result.reshape(-1), places.reshape(-1), values.reshape(-1))
    return result


def contraction(left: Table, right: Table, kept: Scope) -> Array:
    """The sum of a product that is never built, for non-negative doubles without levels.

    The library of matrix products reports no underflow from its threads, so that is ruled out beforehand.
    """
    tables = left.values, right.values
    if math.prod(float(values.max()) for values in tables) > _SAFE_PRODUCT or (
        np.geterr()["under"] == "raise"
        and math.prod(float(values.min(where=values > 0, initial=1)) for values in tables) < 1 / _SAFE_PRODUCT
    ):
        raise FloatingPointError
    axis = {variable: number for number, variable in enumerate({*left.scope.discrete, *right.scope.discrete})}
    axes: list[Any] = [[*map(axis.get, scope.discrete), ...] for scope in (left.scope, right.scope, kept)]
    with np.errstate(all="ignore"):
        return np.ascontiguousarray(np.einsum(left.values, axes[0], right.values, *axes[1:], optimize=True))


def sparse_sum(sparse: Table, others: Sequence[Table], kept: Scope) -> Array:
    """The product of a sparse table and dense ones within its scope, summed onto `kept`."""
    assert sparse.entries is not None
    coordinates = dict(zip(sparse.scope.discrete, sparse.entries))
    terms = sparse.values
    for table in others:
        terms = terms * table.values[tuple([coordinates[variable] for variable in table.scope.discrete])]
    cells = np.zeros(len(terms), np.intp)
    for variable, size in zip(kept.discrete, kept.shape):
        cells *= size
        cells += coordinates[variable]
    batch = terms.shape[-1]
    result = np.zeros_like(terms, shape=kept.cells * batch)
    np.add.at(result, (cells[:, None] * batch + np.arange(batch)).reshape(-1), terms.reshape(-1))
    return result.reshape(*kept.shape, 1, batch)


def _sum_axes(values: Array, dropped: list[bool]) -> Array:
    if values.size < 4096:
        return values.sum(axis=tuple([axis for axis, drop in enumerate(dropped) if drop]))
    # Outermost first and one at a time, numpy adds long contiguous runs.
    axis = 0
    for drop in dropped:
        if not drop:
            axis += 1
        elif values.shape[axis] == 2:
            values = np.add(*np.moveaxis(values, axis, 0))
        else:
            values = values.sum(axis=axis)
    return values


def _combine(first: Array, second: Array, axes: list[tuple[int, bool, bool]]) -> Array:
    """Three products stand for the four cases of each `or`. Nothing is subtracted, so nothing cancels."""
    for axis, first_reads, second_reads in axes:
        first = _three_cases(first, axis, (0, 1, 1) if first_reads else (0, 1, 2) if second_reads else (0, 1, 0))
        second = _three_cases(second, axis, (0, 1, 1) if second_reads else (0, 1, 2) if first_reads else (0, 2, 1))
    values = first * second
    for axis, first_reads, second_reads in axes:
        cases = values.swapaxes(0, axis)
        if first_reads or second_reads:
            cases[1] += cases[0]
            values = cases[1:].swapaxes(0, axis)
        else:
            cases[1] += cases[2]
            values = cases[:2].swapaxes(0, axis)
    return values


def _three_cases(values: Array, axis: int, picks: tuple[int, int, int]) -> Array:
    """Picks 0 and 1 are the two values along the axis, and 2 is their sum."""
    parts = [values.swapaxes(0, axis)[value : value + 1].swapaxes(0, axis) for value in (0, 1)]
    return np.concatenate([parts[pick] if pick < 2 else parts[0] + parts[1] for pick in picks], axis)
