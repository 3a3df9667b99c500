"""The factors of a network. Each makes its table only once an order of elimination is known to fit."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.infer.elimination import weak_orders
from pdatalog.infer.elimination.conditionals import Entries
from pdatalog.infer.elimination.tables import Scope, Table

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
