"""The factors of a network. Each makes its table only once an order of elimination is known to fit."""

import math
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from pdatalog.common.arrays import Array, ranges
from pdatalog.infer.elimination import weak_orders
from pdatalog.infer.elimination.tables import Scope, Table
from pdatalog.infer.reduce.rewrites import log_of_failing

# Converts doubles to the number type of a run.
type Cast = Callable[[Array], Array]

# A table is sparse if it has more cells than this, and this many for each entry, as an entry costs more than a cell.
_LARGEST_DENSE_BY_DEFAULT = 1 << 15
_CELLS_PER_ENTRY = 4


class Factor(NamedTuple):
    """`make` gets the variables' numbers in the order of elimination, the scope that they form, and the cast."""

    variables: tuple[int, ...]
    make: Callable[[Sequence[int], Scope, Cast], Table]
    entries: int | None = None


class Sparse(NamedTuple):
    coordinates: Array
    chances: Array


def conditional(entries: Entries, shape: Sequence[int]) -> Array | Sparse:
    """The table over a variable and its parents, without the axes of size 1, and with the batch last."""
    values, cells, chances = entries
    places = values * math.prod(shape[1:]) + cells
    kept = [size for size in shape if size > 1]
    if math.prod(shape) > max(_LARGEST_DENSE_BY_DEFAULT, _CELLS_PER_ENTRY * len(places)):
        places, repeats = np.unique(places, return_inverse=True)
        totals = np.zeros((len(places), chances.shape[1]))
        np.add.at(totals, repeats, chances)
        return Sparse(np.array(np.unravel_index(places, kept)), totals)
    table = np.zeros((math.prod(shape), chances.shape[1]))
    np.add.at(table, places, chances)
    return table.reshape(*kept, -1)


def discrete(variables: Sequence[int], table: Array | Sparse | Callable[[], Array], reads: bool = False) -> Factor:
    """With `reads`, the first variable is an accumulator whose final value this factor reads."""

    def make(numbers: Sequence[int], scope: Scope, cast: Cast) -> Table:
        axes = [numbers.index(variable) for variable in scope.discrete]
        if isinstance(table, Sparse):
            return Table(scope, cast(table.chances)[:, None], entries=table.coordinates[axes])
        values = (table() if callable(table) else table).transpose(*axes, -1)
        return Table(scope, cast(values)[..., None, :], frozenset(numbers[:reads]))

    return Factor(tuple(variables), make, len(table.chances) if isinstance(table, Sparse) else None)


def cyclic_rule(
    levels: Sequence[int], conditions: Sequence[int], holds: Callable[[], Array], fires: Array, fails: Array
) -> Factor:
    """A rule must fail wherever its head's level, `levels[0]`, is above those of its body, and `holds` is true."""

    def make(numbers: Sequence[int], scope: Scope, cast: Cast) -> Table:
        head, *body = [scope.levels.index(level) for level in numbers[: len(levels)]]
        violated = _above(len(levels), head, tuple(body))
        if conditions:
            axes = [numbers.index(variable) - len(levels) for variable in scope.discrete]
            violated = (holds()[..., 0] > 0).transpose(axes)[..., None, None] & violated
        # The sieve reads `fires` as 1 - `fails`, so the smaller of the two must decide both.
        one = cast(np.ones(1))
        return Table(scope, np.where(violated, np.where(fires < 0.5, one - cast(fires), cast(fails)), one))

    return Factor((*levels, *conditions), make)


def truth_of_level(level: int, boolean: int | None, truth: bool = True) -> Factor:
    """Ties a Boolean variable (true first) to a level, or without one, fixes the level's truth."""
    table = np.array([[1.0, 1, 0], [0, 0, 1]])[..., None]

    def make(_: Any, scope: Scope, cast: Cast) -> Table:
        return Table(scope, cast(table[int(not truth)] if boolean is None else table))

    return Factor((level,) if boolean is None else (level, boolean), make)


@cache
def _above(levels: int, head: int, body: tuple[int, ...]) -> Array:
    classes = weak_orders.classes(levels)
    return (classes[head] > classes[list(body)].max(axis=0, initial=0))[:, None]


# The cells of one factor, which bounds its memory; rules that would need more are split up.
MOST_CELLS = 1 << 23
# Tables this small are quick to list, and often the same.
_FEW_CELLS = 500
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
    is_small = len(bodies.parents) < 4000 and math.prod(bodies.sizes) < _FEW_CELLS
    return _cached_covered(bodies) if is_small else _covered(bodies)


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
    cell_count = math.prod(bodies.sizes)
    if (cell_count > _FEW_CELLS and _overlap_in_first_cell(bodies, rows)) or (pairs := covered(bodies)) is None:
        return None
    rules, cells = pairs
    applies = np.full(cell_count, -1)
    applies[cells] = rules
    if (rows[applies[cells]] != rows[rules]).any():
        return None
    left = np.where(applies[:, None] < 0, 1.0, leftovers[applies])
    empty = np.flatnonzero(left.any(axis=1))
    values = np.concatenate([members[rules], np.full(len(empty), none)])
    return Entries(values, np.concatenate([cells, empty]), np.concatenate([fires[rules], left[empty]]))


def _overlap_in_first_cell(bodies: Bodies, rows: Array) -> bool:
    """This shows most noisy-ors for what they are, without listing their cells."""
    lengths, _, values, negated = (np.frombuffer(field, np.intp) for field in bodies[1:])
    applying = np.delete(rows, np.arange(len(lengths)).repeat(lengths)[(values == 0) == negated])
    return bool((applying != applying[:1]).any())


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
