"""Finding rows in tables of facts, and leaving some out."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.common.errors import Cell, Place
from pdatalog.common.values import Value
from pdatalog.language.syntax import Facts

type Row = tuple[Value, ...]


@dataclass(frozen=True, eq=False)
class Cut:
    """The `locate` of a table that has only these `rows` of `whole`. What is known of the whole need not be redone."""

    whole: Facts
    rows: Array

    def __call__(self, row: int, column: str | None) -> Cell | Place:
        assert self.whole.locate
        return self.whole.locate(int(self.rows[row]), column)


@dataclass(frozen=True, eq=False)
class Renumbered:
    """The `locate` of a table whose rows had these numbers in a table that is gone."""

    locate: Callable[[int, str | None], Cell | Place]
    rows: Array

    def __call__(self, row: int, column: str | None) -> Cell | Place:
        return self.locate(int(self.rows[row]), column)


def numbers_of(facts: Facts) -> Renumbered | None:
    """Its places, without the table that it was cut from."""
    if isinstance(cut := facts.locate, Cut):
        first = numbers_of(cut.whole)
        return first and Renumbered(first.locate, first.rows[cut.rows])
    return cut if isinstance(cut, Renumbered | None) else Renumbered(cut, np.arange(facts.size))


def whole_of(facts: Facts) -> Facts:
    return facts.locate.whole if isinstance(facts.locate, Cut) else facts


def without(facts: Facts, rows: Array) -> Facts:
    """The other rows keep their places, and share the values of the whole."""
    if not len(rows):
        return facts
    is_kept = np.ones(facts.size, bool)
    is_kept[rows] = False
    kept = facts.locate.rows[is_kept] if isinstance(facts.locate, Cut) else is_kept.nonzero()[0]
    columns = tuple(column[is_kept] for column in facts.columns)
    weights = None if facts.weights is None else facts.weights[is_kept]
    return facts._replace(size=len(kept), columns=columns, weights=weights, locate=Cut(whole_of(facts), kept))


def cells_in(facts: Facts, rows: Array | slice = slice(None)) -> list[Row]:
    return list(zip(*[map(facts.values.__getitem__, column[rows].tolist()) for column in facts.columns]))


class Finder:
    """Finds rows by their cells. It hashes each list of values once, so that later searches run in numpy."""

    def __init__(self, earlier: Finder | None = None, kept: Iterable[list[Value]] = ()) -> None:
        """It takes over what `earlier` knows of the lists that are `kept`."""
        known = earlier._hashes if earlier else {}
        self._hashes: dict[int, tuple[list[Value], Array]] = {key: known[key] for key in map(id, kept) if key in known}

    def among(self, facts: Facts, wanted: Sequence[Collection[Value] | None]) -> Array:
        """The rows whose cells are each among the values that are wanted of their column. None stands for any."""
        values, rows = facts.values, None
        if id(values) not in self._hashes:
            self._hashes[id(values)] = values, np.fromiter(map(hash, values), np.int64, len(values))
        for column, cells in zip(facts.columns, wanted):
            if cells is not None:
                alike = np.isin(self._hashes[id(values)][1], list(map(hash, cells)), kind="sort").nonzero()[0]
                codes = [code for code in alike.tolist() if values[code] in cells]
                passed = np.isin(column if rows is None else column.take(rows), codes, kind="sort").nonzero()[0]
                rows = passed if rows is None else rows.take(passed)
        return np.arange(facts.size) if rows is None else rows

    def equal(self, facts: Facts, wanted: Collection[Row]) -> Array:
        """The rows that are among these."""
        rows = self.among(facts, list(map(set, zip(*wanted)))) if wanted else np.arange(0)
        return rows[[cells in wanted for cells in cells_in(facts, rows)]] if len(rows) and facts.columns else rows
