"""Sums a level out of a bag too large to build, by a compiled walk over its weak orders."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from pdatalog.common.arrays import Array, offsets
from pdatalog.common.kernels import Kernel
from pdatalog.common.tasks import PROCESSORS, in_parallel
from pdatalog.infer.elimination import weak_orders
from pdatalog.infer.elimination.tables import Scope, Table
from pdatalog.infer.problem import Arrays
from pdatalog.infer.settings import poll

# The size of the walk's fixed arrays; no budget allows a bag with more levels.
_MOST_LEVELS = 12
_SLOTS = 2 * _MOST_LEVELS + 4
# Orders per call, which keeps Ctrl-C quick, and the fewest that are worth sharing out.
_ORDERS_PER_CALL = 2_000_000
_ORDERS_WORTH_A_THREAD = 15_000


def forward(tables: Sequence[Table], scope: Scope, batch: int) -> Array:
    walk = _Walk(tables, scope, batch)
    result = np.empty((len(walk.starts), walk.orders))
    walk.run(result, [False] * len(tables))
    return np.moveaxis(result.reshape(*scope.shape, batch, -1), -2, -1)


def backward(
    tables: Sequence[Table], scope: Scope, adjoint: Array, wanted: Sequence[bool]
) -> tuple[list[Array | None], Array]:
    """The adjoints of the wanted tables, and for each problem the sums of the terms: true, false, in magnitude."""
    batch = adjoint.shape[-1]
    walk = _Walk(tables, scope, batch)
    outer = np.ascontiguousarray(np.moveaxis(adjoint, -1, -2)).reshape(len(walk.starts), -1)
    flat, sums = walk.run(outer, wanted, is_backward=True)
    adjoints = [
        np.moveaxis(flat[start:end].reshape(*table.scope.shape, batch, -1), -2, -1) if want else None
        for table, want, start, end in zip(tables, wanted, walk.bounds, walk.bounds[1:])
    ]
    return adjoints, sums.reshape(-1, batch, 3).sum(axis=0).T


class _Walk:
    """The tables end to end, and where each one's orders start for each cell of the discrete axes and the batch."""

    def __init__(self, tables: Sequence[Table], scope: Scope, batch: int) -> None:
        blocks = [np.broadcast_to(table.values, (*table.values.shape[:-1], batch)) for table in tables]
        self.values = np.concatenate([np.moveaxis(block, -1, -2).reshape(-1) for block in blocks])
        self.bounds = offsets(np.array([block.size for block in blocks])).tolist()
        self.orders = weak_orders.count(len(scope.levels) - 1)
        self.has = np.array([[level in table.scope.levels for table in tables] for level in scope.levels], np.int64)
        starts = []
        for table, block, first in zip(tables, blocks, self.bounds):
            shape = [size if v in table.scope.discrete else 1 for v, size in zip(scope.discrete, scope.shape)]
            origins = first + block.shape[-2] * np.arange(math.prod(shape) * batch).reshape(*shape, batch)
            starts.append(np.broadcast_to(origins, (*scope.shape, batch)).reshape(-1))
        self.starts = np.stack(starts, axis=1)

    def run(self, outer: Array, wanted: Sequence[bool], is_backward: bool = False) -> tuple[Array, Array]:
        shares = PROCESSORS if self.orders >= _ORDERS_WORTH_A_THREAD else 1
        adjoints = [np.zeros(len(self.values) if is_backward else 0) for _ in range(shares)]
        sums = np.zeros((shares, len(self.starts), 3))
        length = min(_ORDERS_PER_CALL, -(-self.orders // shares))
        calls = [(cell, first) for cell in range(len(self.starts)) for first in range(0, self.orders, length)]
        flags = np.array(wanted)

        def call(task: tuple[int, tuple[int, int]]) -> None:
            share, (cell, first) = task
            tables, results = (self.has, self.starts[cell], self.values, flags), (adjoints[share], sums[share, cell])
            end = min(first + length, self.orders)
            _walk.compiled(tables, _completions(), first, end, outer[cell], is_backward, results)

        for done in range(0, len(calls), shares):
            poll()
            in_parallel(call, enumerate(calls[done : done + shares]))
        for other in adjoints[1:]:
            adjoints[0] += other
        return adjoints[0], sums.sum(axis=0)


@cache
def _completions() -> Array:
    span = range(_MOST_LEVELS + 2)
    return np.array([[weak_orders.count(k, m) if k + m <= _MOST_LEVELS + 1 else 0 for m in span] for k in span])


@Kernel
def _walk(
    inputs: Arrays, completions: Array, first: int, end: int, outer: Array, is_backward: bool, results: Arrays
) -> None:
    """Visits the orders `first:end` of all levels but the last, depth first, and sums over the last one's slots.

    At each depth it knows, for each table, the number of its first matching order, its classes in between, and
    as bits the classes of the whole order that hold one of its levels.
    """
    has, starts, values, wanted = inputs
    adjoints, sums = results
    levels, tables = has.shape
    index, middle, occupied, remaining = np.zeros((4, levels, tables), np.int64)
    index[0] = starts
    for depth in range(levels - 2, -1, -1):
        remaining[depth] = remaining[depth + 1] + has[depth + 1]
    ones = np.zeros(1 << _MOST_LEVELS + 1, np.int8)
    for bits in range(1, 1 << levels + 1):
        ones[bits] = ones[bits >> 1] + (bits & 1)
    classes, slot = np.zeros(levels, np.int64), np.full(levels, -1)
    before, terms, running = np.empty((tables, _SLOTS)), np.empty((tables, _SLOTS)), np.empty(_SLOTS)
    lost, magnitude = np.zeros(2), 0.0
    depth = order = 0
    while depth >= 0 and order < end:
        between = classes[depth]
        slot[depth] += 1
        if slot[depth] > 2 * between + 2:
            slot[depth] = -1
            depth -= 1
            continue
        at, gap = slot[depth] >> 1, slot[depth] & 1
        if order < first and order + completions[levels - 2 - depth, between + gap] <= first:
            order += completions[levels - 2 - depth, between + gap]
            continue
        for table in range(tables):
            bits, inner_classes, position = occupied[depth, table], middle[depth, table], index[depth, table]
            low = bits & ((2 << at) - 1)
            shifted = low | ((bits - low) << gap)
            if has[depth, table]:
                if slot[depth] == 0:
                    table_slot = 0
                elif at > between:
                    table_slot = 2 * inner_classes + 2
                else:
                    table_slot = 2 * ones[low] + 1 - ((bits >> at) & (1 - gap))
                    shifted |= 1 << (at + gap)
                rest = remaining[depth, table]
                position += (table_slot + 1 >> 1) * completions[rest, inner_classes]
                position += (table_slot >> 1) * completions[rest, inner_classes + 1]
                inner_classes += table_slot & 1
            occupied[depth + 1, table], middle[depth + 1, table] = shifted, inner_classes
            index[depth + 1, table] = position
        between += gap
        if depth < levels - 2:
            depth += 1
            classes[depth] = between
            continue

        # Unsigned indices spare numba its check for negative ones.
        one, width = np.uint64(1), np.uint64(2 * between + 3)
        scale = outer[order] if is_backward else 1.0
        for place in range(width):
            running[place] = -scale if place & one else scale
        for table in range(tables):
            cell, ties = (np.uint64(index[levels - 1, table]), np.uint64(occupied[levels - 1, table] | (2 << between)))
            if is_backward:
                for place in range(width):
                    before[table, place] = running[place]
            terms[table, 0] = values[cell]
            running[0] *= values[cell]
            cell += one
            for place in range(one, width, np.uint64(2)):
                ties >>= one
                tie = ties & one
                in_gap, on_class = values[cell], values[cell + tie]
                terms[table, place], terms[table, place + one] = in_gap, on_class
                running[place] *= in_gap
                running[place + one] *= on_class
                cell += tie + tie
        total = running[0]
        for place in range(one, width - np.uint64(2), np.uint64(2)):
            total += running[place] + running[place + one]
        total += running[width - np.uint64(2)]
        order += 1
        if not is_backward:
            outer[order - 1] = total + running[width - one]
            continue
        for side, term in ((0, total), (1, running[width - one])):
            # Kahan's summation: millions of signed terms would otherwise be the largest error of all.
            corrected = term - lost[side]
            added = sums[side] + corrected
            lost[side], sums[side] = (added - sums[side]) - corrected, added
        size = 0.0
        for place in range(width):
            size += abs(running[place])
            running[place] = 1.0
        magnitude += size
        for table in range(tables - 1, -1, -1):
            if wanted[table]:
                cell = np.uint64(index[levels - 1, table])
                ties = np.uint64(occupied[levels - 1, table] | (2 << between))
                adjoints[cell] += before[table, 0] * running[0]
                cell += one
                for place in range(one, width, np.uint64(2)):
                    ties >>= one
                    tie = ties & one
                    adjoints[cell] += before[table, place] * running[place]
                    adjoints[cell + tie] += before[table, place + one] * running[place + one]
                    cell += tie + tie
            if table:
                for place in range(width):
                    running[place] *= terms[table, place]
    sums[2] += magnitude
