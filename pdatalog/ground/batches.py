"""Partial bindings of a rule's variables, many at a time."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pdatalog.common import limits
from pdatalog.common.arrays import Array, concatenate, ranges, row_order, run_starts
from pdatalog.common.errors import BudgetError, Place

# Batches of this many rows stay in the cache, and leave room for Ctrl-C between them.
BATCH_ROWS = 1 << 16

# A variable's name, or the position of a goal in its rule: then the column holds the matching row numbers.
type Key = str | int


class Batch(NamedTuple):
    size: int
    columns: dict[Key, Array]

    def take(self, rows: Array, keys: Iterable[Key] | None = None) -> Batch:
        return Batch(len(rows), {key: self.columns[key].take(rows) for key in (self.columns if keys is None else keys)})

    def adding(self, key: Key, column: Array) -> Batch:
        return Batch(self.size, {**self.columns, key: column})

    def where(self, mask: Array) -> Batch:
        rows = mask.nonzero()[0]
        return self if len(rows) == self.size else self.take(rows)

    def grouped(self, keys: Iterable[Key | Array]) -> tuple[Batch, Array]:
        """In the order of these operands, and where each run of equal ones starts."""
        order = row_order(columns := self.operands(keys), self.size)
        return self.take(order), run_starts([column[order] for column in columns], self.size)

    def operands(self, operands: Iterable[Key | Array]) -> list[Array]:
        """A column for each operand: a key, or a constant's code in an array of one."""
        size, columns = self
        return [each.repeat(size) if isinstance(each, np.ndarray) else columns[each] for each in operands]


def joined(batches: Sequence[Batch], keys: Iterable[Key]) -> Batch:
    columns = {key: concatenate([batch.columns[key] for batch in batches]) for key in keys}
    return Batch(sum([batch.size for batch in batches]), columns)


def expansions(starts: Array, counts: Array, place: Place) -> Iterator[tuple[Array, Array]]:
    """Row `i` stands for `counts[i]` numbers from `starts[i]` on. Yields rows and numbers, in batches."""
    ends = counts.cumsum()
    total = int(ends[-1])
    if total <= BATCH_ROWS:
        if total:
            yield np.arange(len(counts)).repeat(counts), ranges(starts, counts)
        return
    if total > 10 * limits.TUPLES:
        hint = "check that the goal shares a variable with the others, and that its range is what you meant"
        raise BudgetError(f"this goal would make more than {10 * limits.TUPLES:,} rows", place, hint)
    for low in range(0, total, BATCH_ROWS):
        high = min(total, low + BATCH_ROWS)
        first, last = ends.searchsorted([low, high - 1], "right")
        batch_starts, batch_counts = starts[first : last + 1].copy(), counts[first : last + 1].copy()
        skipped = low - (ends[first] - counts[first])
        batch_starts[0] += skipped
        batch_counts[0] -= skipped
        batch_counts[-1] -= ends[last] - high
        yield np.arange(first, last + 1).repeat(batch_counts), ranges(batch_starts, batch_counts)
