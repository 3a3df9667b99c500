"""Calls whose arithmetic failed. Whether that is an error is for the other goals of each caller to say."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.common.errors import ProgramError
from pdatalog.ground.batches import Batch, Key
from pdatalog.ground.relation import Relation
from pdatalog.language.arithmetic import RowFault

# The error of a row, given its index. Few are ever asked for.
type Errors = Callable[[int], ProgramError]
# Takes the rows that failed, and that no goal ruled out.
type Report = Callable[[Batch, Errors], None]


def raise_at_once(_: Batch, errors: Errors) -> None:
    raise errors(0) from None


class FailedCalls:
    """The arguments, for one predicate and pattern, whose answers are incomplete."""

    def __init__(self, arity: int) -> None:
        self._arguments = Relation(arity)
        self._errors: list[tuple[Errors, int]] = []

    def add(self, arguments: Sequence[Key | Array], batch: Batch, errors: Errors) -> None:
        errors = cache(errors)
        rows, firsts = np.unique(self._arguments.insert(batch.operands(arguments), batch.size), return_index=True)
        self._errors += [(errors, first) for first in firsts[rows >= len(self._errors)].tolist()]

    def check(self, arguments: Sequence[Key | Array], batch: Batch) -> None:
        """Raises `RowFault` for the rows that make one of these calls."""
        if not self._errors:
            return
        rows = self._arguments.find(batch.operands(arguments), batch.size)
        if (failed := rows >= 0).any():
            errors, index = self._errors[rows[failed.argmax()]]
            raise RowFault(failed, errors(index))
