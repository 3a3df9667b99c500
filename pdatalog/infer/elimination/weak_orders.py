"""Weak orders of levels, and the index maps between tables over them.

An order of k levels has classes 0 ("given"), 1 to m in between, and m + 1 ("false"). It comes from an order of
the first k - 1 levels by putting the last into one of 2m + 3 slots: slot 2c joins class c, and slot 2c + 1
opens a class in the gap above it. Orders are numbered by those slots, the last level varying fastest.
"""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from pdatalog.common.arrays import Array

# With more levels, each cached array would have millions of entries.
_MOST_CACHED_LEVELS = 7


@cache
def count(levels: int, middle: int = 0) -> int:
    """The ways to place this many more levels into an order with `middle` classes in between."""
    if levels == 0:
        return 1
    return (middle + 2) * count(levels - 1, middle) + (middle + 1) * count(levels - 1, middle + 1)


class Layer(NamedTuple):
    """The orders of k levels."""

    # For each order of k - 1 levels: how many orders it has, and the first one's number.
    widths: Array
    firsts: Array
    # For each order of k levels: the last level's slot and its sign in the sieve, and the classes in between.
    slots: Array
    signs: Array
    middle: Array


@cache
def layer(levels: int) -> Layer:
    middle = layer(levels - 1).middle if levels > 1 else np.zeros(1, np.int8)
    widths = 2 * middle.astype(np.intp) + 3
    firsts = widths.cumsum() - widths
    steps = np.ones(count(levels), np.int8)
    steps[0], steps[firsts[1:]] = 0, 1 - widths[:-1]
    slots = steps.cumsum(dtype=np.int8)
    gaps = slots & 1
    return Layer(widths, firsts, slots, 1 - 2 * gaps, middle.repeat(widths) + gaps)


@cache
def classes(levels: int) -> Array:
    """The class of each level (rows) in each order (columns)."""
    if levels == 0:
        return np.zeros((0, 1), np.int8)
    widths, _, slots, _, _ = layer(levels)
    earlier, last = classes(levels - 1).repeat(widths, axis=1), (slots + 1) >> 1
    return np.vstack([earlier + ((earlier >= last) & (slots & 1 == 1)), last])


def restriction(kept: tuple[bool, ...]) -> Array:
    """For each order of all the levels, the number of the order of just the kept ones."""
    return _cached_restriction(kept) if len(kept) <= _MOST_CACHED_LEVELS else _restriction(kept)


def _restriction(kept: tuple[bool, ...]) -> Array:
    if not any(kept):
        return np.zeros(count(len(kept)), np.intp)
    widths, _, slots, _, _ = layer(len(kept))
    earlier = restriction(kept[:-1])
    if not kept[-1]:
        return earlier.repeat(widths)
    one = np.uint16(1)
    occupied = one << (widths >> 1).astype(np.uint16)
    for level_classes in classes(len(kept) - 1)[list(kept[:-1])]:
        occupied |= one << level_classes.astype(np.uint16)
    occupied = (occupied | one).repeat(widths)
    # Each occupied class is two slots of the smaller order: its own, and the gap above it.
    at_or_above = one << ((slots + 1) >> 1).astype(np.uint16)
    below = np.bitwise_count(occupied & (at_or_above - one)).astype(np.int8)
    ties = (occupied & at_or_above != 0) & (slots & 1 == 0)
    return layer(sum(kept)).firsts.take(earlier).repeat(widths) + (2 * below - 1 + ties)


_cached_restriction = lru_cache(maxsize=None)(_restriction)
