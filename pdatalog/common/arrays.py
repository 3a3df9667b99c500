"""Small operations on columns that every stage shares."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import count
from typing import Any

import numpy as np

type Array = np.ndarray[Any, np.dtype[Any]]


def offsets(lengths: Array) -> Array:
    """Where each of these consecutive segments starts, and where the last one ends."""
    starts = np.zeros(len(lengths) + 1, np.int32)
    np.cumsum(lengths, out=starts[1:])
    return starts


def owners(starts: Array) -> Array:
    """For each element of the segments that `starts` delimits, its segment."""
    return np.arange(len(starts) - 1, dtype=np.int32).repeat(starts[1:] - starts[:-1])


def ranges(starts: Array, lengths: Array) -> Array:
    """The concatenation of `arange(start, start + length)` for each pair."""
    ends = lengths.cumsum()
    shifts = (starts - ends + lengths).repeat(lengths)
    shifts += np.arange(len(shifts))
    return shifts


def stable_order(keys: Array) -> Array:
    """A stable argsort of non-negative integers."""
    position_bits = max(1, len(keys) - 1).bit_length()
    if len(keys) < 512 or int(keys.max()).bit_length() + position_bits > 63:
        return keys.argsort(kind="stable")
    # Sorting values is several times faster than sorting indices.
    packed = keys.astype(np.int64)
    packed <<= position_bits
    packed |= np.arange(len(keys), dtype=np.int32)
    packed.sort()
    packed &= (1 << position_bits) - 1
    return packed


def row_order(columns: Sequence[Array], size: int) -> Array:
    """The stable order of rows of non-negative integers, first column first."""
    key, span = np.zeros(size, np.int64), 1
    for column in columns:
        radix = int(column.max(initial=0)) + 1
        if span * radix >= 1 << 62:
            key, span = np.unique(key, return_inverse=True)[1], size
        key *= radix
        key += column
        span *= radix
    return stable_order(key)


def sorted_rows(columns: Sequence[Array], radices: Sequence[int], limit: int | None) -> list[Array]:
    """The first rows in order; it may overwrite the columns. Rows that fit in a word are sorted as words."""
    widths = [max(radix - 1, 0).bit_length() for radix in radices]
    if sum(widths) > 63:
        order = row_order(columns, len(columns[0]))[:limit]
        return [column.take(order) for column in columns]
    words: Array = columns[0].astype(np.int32 if sum(widths) < 32 else np.int64)
    for column, width in zip(columns[1:], widths[1:]):
        words <<= width
        words |= column
    words.sort()
    words = words[:limit]
    unpacked = [column[: len(words)] for column in columns[1:]]
    for column, width in zip(reversed(unpacked), reversed(widths)):
        np.bitwise_and(words, (1 << width) - 1, out=column, casting="unsafe")
        words >>= width
    return [words, *unpacked]


def run_starts(sorted_columns: Sequence[Array], size: int) -> Array:
    """Where each run of equal rows starts, and where the last one ends."""
    differs = np.zeros(size + 1, bool)
    differs[[0, size]] = True
    for column in sorted_columns:
        differs[1:size] |= column[1:] != column[:-1]
    return differs.nonzero()[0]


def mask_of(members: Array, size: int) -> Array:
    mask = np.zeros(size, bool)
    mask[members] = True
    return mask


def factorised(column: Array) -> tuple[Array, Array]:
    """The distinct numbers in order, and each one's index there. Small whole numbers need no sort."""
    if len(column) > 1000 and column.dtype.kind != "b" and 0 <= column.min() <= column.max() < 4 * len(column):
        whole = column.astype(np.int32)
        if (whole == column).all():
            present = mask_of(whole, int(whole.max()) + 1)
            return present.nonzero()[0].astype(column.dtype), (present.cumsum(dtype=np.int32) - 1).take(whole)
    distinct, codes = np.unique(column, return_inverse=True)
    return distinct, codes.astype(np.int32)


def concatenate(parts: Sequence[Array], dtype: type = np.int32) -> Array:
    """`np.concatenate`, also of no parts, and without copying a single one."""
    if len(parts) == 1:
        return parts[0]
    return np.concatenate(parts) if parts else np.zeros(0, dtype)


def with_room(array: Array, size: int) -> Array:
    """The array itself, or a zero-padded copy with room to spare if it is shorter than `size`."""
    if size <= len(array):
        return array
    # Spare room is free until it is touched, while each copy is not.
    larger = np.zeros(max(size, 4 * len(array)), array.dtype)
    larger[: len(array)] = array
    return larger


class Numbering[Item: Hashable]:
    """Gives each distinct item the next free number."""

    def __init__(self) -> None:
        self._numbers: defaultdict[Item, int] = defaultdict(count().__next__)

    def __call__(self, items: Iterable[Item]) -> Array:
        return np.fromiter(map(self._numbers.__getitem__, items), np.int32)

    @property
    def items(self) -> list[Item]:
        return list(self._numbers)
