"""The table that turns constants into small integer codes and back."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from pdatalog.common import limits
from pdatalog.common.arrays import Array, mask_of, with_room
from pdatalog.common.errors import BudgetError, Place
from pdatalog.common.values import Value, canonical, in_standard_order
from pdatalog.language.arithmetic import EXACT_IN_A_DOUBLE

# Numbers; fewer are quicker to look up one by one than to sort.
_WORTH_DEDUPLICATING = 200


def too_many_constants(place: Place | None) -> BudgetError:
    return BudgetError(f"this needs more than {limits.CONSTANTS:,} distinct constants", place, "narrow the ranges")


class Constants:
    def __init__(self) -> None:
        self.values: list[Value] = []
        self._codes: dict[Value, int] = {}
        self._lists: dict[int, tuple[Sequence[Value], Array]] = {}
        self._doubles = np.zeros(16)
        self._converted = 0
        self._has_large_integers = False

    def __len__(self) -> int:
        return len(self.values)

    def encode(self, values: Sequence[Value]) -> Array:
        """The codes of values in canonical form."""
        codes = self._codes
        fresh = dict.fromkeys([value for value in values if value not in codes])
        if fresh:
            if len(codes) + len(fresh) > limits.CONSTANTS:
                raise too_many_constants(None)
            codes.update(zip(fresh, range(len(codes), len(codes) + len(fresh))))
            self.values += fresh
        return np.fromiter(map(codes.__getitem__, values), np.int32, len(values))

    def encode_once(self, values: Sequence[Value]) -> Array:
        """For a list that several tables share."""
        if id(values) not in self._lists:
            self._lists[id(values)] = values, self.encode(values)
        return self._lists[id(values)][1]

    def remember_only(self, lists: Iterable[Sequence[Value]]) -> None:
        """Let go of the other lists that `encode_once` has seen."""
        self._lists = {id(each): self._lists[id(each)] for each in lists if id(each) in self._lists}

    def encode_numbers(self, numbers: Array) -> Array:
        if len(numbers) < _WORTH_DEDUPLICATING or numbers.dtype == object:
            return self.encode(list(map(canonical, numbers.tolist())))
        distinct, positions = np.unique(numbers, return_inverse=True)
        return self.encode(list(map(canonical, distinct.tolist())))[positions]

    def doubles(self, codes: Array) -> Array:
        """The nearest doubles, with NaN for text."""
        if self._converted < len(self.values):
            fresh = [math.nan if isinstance(v, str) else float(v) for v in self.values[self._converted :]]
            self._doubles = with_room(self._doubles, len(self.values))
            self._doubles[self._converted : len(self.values)] = fresh
            self._has_large_integers |= any(abs(number) >= EXACT_IN_A_DOUBLE for number in fresh)
            self._converted = len(self.values)
        return self._doubles.take(codes)

    def numbers(self, codes: Array) -> Array:
        """A column for arithmetic. Text is in it as something that equals no number."""
        doubles = self.doubles(codes)
        if self._has_large_integers and (np.abs(doubles) >= EXACT_IN_A_DOUBLE).any():
            return np.array([self.values[code] for code in codes.tolist()], object)
        return doubles

    def in_order(self, codes: Array) -> list[Value]:
        """The distinct values in the standard order, numbers before text."""
        dense = len(codes) * 8 > len(self.values)
        distinct = mask_of(codes, len(self.values)).nonzero()[0] if dense else np.unique(codes)
        return in_standard_order([self.values[code] for code in distinct.tolist()])

    def ranks(self, codes: Array) -> tuple[Array, list[Value]]:
        """Each code's index among the values in order, and those."""
        ordered = self.in_order(codes)
        rank_of = np.empty(len(self.values), np.int32)
        rank_of[self.encode(ordered)] = np.arange(len(ordered))
        # Indexing converts its indices in small pieces, where `take` would copy them all.
        return rank_of[codes], ordered
