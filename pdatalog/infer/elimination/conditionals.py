"""The table of a variable given its parents, from the rules that define it."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pdatalog.common.arrays import Array, ranges
from pdatalog.infer.reduce.rewrites import log_of_failing

# The cells of one factor, which bounds its memory; rules that would need more are split up.
MOST_CELLS = 1 << 23
# The value of an atom that the evidence or its rules leave no way to be true.
IMPOSSIBLE = -1


class Bodies(NamedTuple):
    """Bodies as tests of the parents' values, hashable. The last three fields have an item for each literal."""

    sizes: tuple[int, ...]
    # Arrays of `np.intp`, as bytes.
    lengths: bytes
    parents: bytes
    values: bytes
    negated: bytes


class Entries(NamedTuple):
    """The probabilities, for each problem of a batch, of some values in some cells of the parents."""

    values: Array
    cells: Array
    chances: Array


def covered(bodies: Bodies) -> tuple[Array, Array] | None:
    """Each pair of a body and a cell where it holds; None if there are too many."""
    return _cached_covered(bodies) if len(bodies.parents) < 4000 and math.prod(bodies.sizes) < 500 else _covered(bodies)


def any_fires(bodies: Bodies, fires: Array, fails: Array) -> Array:
    """For rules with events of their own: the chances that one fires and that none does, in each cell."""
    pairs = covered(bodies)
    assert pairs
    rules, cells = pairs
    logs = np.zeros((math.prod(bodies.sizes), fires.shape[1]))
    np.add.at(logs, cells, log_of_failing(fires, fails)[rules])
    return np.stack([-np.expm1(logs), np.exp(logs)])


def one_fires(bodies: Bodies, members: Array, rows: Array, fires: Array, leftovers: Array, none: int) -> Entries | None:
    """For rules that derive `members`: None unless at most one row applies in each cell.

    A row is one rule, or the rules of one disjunction; with the chance `leftovers` it derives nothing, which
    is the value `none`.
    """
    if (pairs := covered(bodies)) is None:
        return None
    rules, cells = pairs
    cell_count = math.prod(bodies.sizes)
    applies = np.full(cell_count, -1)
    applies[cells] = rules
    if (rows[applies[cells]] != rows[rules]).any():
        return None
    left = np.where(applies[:, None] < 0, 1.0, leftovers[applies])
    empty = np.flatnonzero(left.any(axis=1))
    values = np.concatenate([members[rules], np.full(len(empty), none)])
    return Entries(values, np.concatenate([cells, empty]), np.concatenate([fires[rules], left[empty]]))


def _covered(bodies: Bodies) -> tuple[Array, Array] | None:
    if math.prod(bodies.sizes) > MOST_CELLS:
        return None
    lengths, parents, values, negated = (np.frombuffer(field, np.intp) for field in bodies[1:])
    count = len(lengths)
    rule_of = np.arange(count).repeat(lengths)
    positive = negated == 0
    required = np.full((len(bodies.sizes), count), -1)
    required[parents[positive], rule_of[positive]] = values[positive]
    alive = np.ones(count, bool)
    alive[rule_of[positive & ((values == IMPOSSIBLE) | (required[parents, rule_of] != values))]] = False
    rules = alive.nonzero()[0]
    cells = np.zeros(len(rules), np.intp)
    for parent, size in enumerate(bodies.sizes):
        value = required[parent].take(rules)
        if (free := value < 0).any():
            counts = np.where(free, size, 1)
            if counts.sum() > 2 * MOST_CELLS:
                return None
            rules, cells, value = rules.repeat(counts), cells.repeat(counts), ranges(value.clip(0), counts)
        cells = cells * size + value
        if (barring := ~positive & (parents == parent) & (values != IMPOSSIBLE)).any():
            allowed = ~np.isin(rules * size + value, rule_of[barring] * size + values[barring])
            rules, cells = rules[allowed], cells[allowed]
    return rules, cells


_cached_covered = lru_cache(maxsize=4096)(_covered)
