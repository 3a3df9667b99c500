"""Finding a table's header among its first rows, and its facts below that."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pdatalog.common.arrays import Array
from pdatalog.common.errors import Cell, DataError, ProgramWarning
from pdatalog.data.columns import (
    Cells,
    Locate,
    find_column,
    find_columns,
    possible_weights,
    refuse_forgotten_weight,
    to_facts,
)
from pdatalog.language.syntax import Column, Facts, Input

# Far more than a title and notes take, and soon searched.
LINES_BEFORE_A_HEADER = 100

# A row that may be the header: the line that it ends on, the way of reading that gives it, and its cells.
type Candidate = tuple[int, str, list[str]]
# A column's distinct cells, and each row's index there.
type Encoding = tuple[list[Any], Array]


class Header(NamedTuple):
    # The separator of a text, or the sheet of a workbook.
    way: str
    # The lines before the first row of data.
    skipped: int
    names: list[str]
    # Of the columns that were asked for.
    positions: list[int]


def find_header(candidates: Iterable[Candidate], names: Sequence[str], path: Path, warnings: list[Any]) -> Header:
    """The first row that has these names. Without names, the first of the fullest."""
    if not names:
        line, way, cells = max(candidates, key=lambda each: sum(map(bool, each[2])), default=(0, ",", []))
        return Header(way, line, cells, [])
    passed: list[tuple[int, int, str, list[str]]] = []
    for line, way, cells in candidates:
        found = [find_column(name, cells, Cell(str(path), line), names) for name in names]
        positions = [position for position in found if position is not None]
        if len(positions) == len(names):
            above = {each[1]: sum(map(bool, each[3])) for each in passed if each[2] == way}
            wide = [number for number, width in above.items() if width >= sum(map(bool, cells))]
            hint = "move data below the header, and remove the rest"
            if len(cells) > 1 and len(wide) > 1 and wide == list(range(1, line)):
                raise DataError(f"the header is on line {line}, below rows like its own", Cell(str(path), 1), hint)
            for number in wide[:1]:
                warnings.append(ProgramWarning("this line above the header is not read", Cell(str(path), number), hint))
            return Header(way, line, cells, positions)
        passed.append((len(positions), line, way, cells))
    _, line, _, cells = max(passed, key=lambda each: (each[0], -each[1], len(each[3])), default=(0, 1, "", []))
    find_columns(names, cells, Cell(str(path), line), "name them in the first row, or declare the input `headerless`")
    raise AssertionError("a column is missing")


def declared_columns(table: Input) -> list[Column]:
    return [*table.columns, *([Column(table.weight)] if table.weight else [])]


def facts_below(
    header: Header, table: Input, path: Path, read: Callable[[list[int]], list[Encoding]], locate: Locate
) -> Facts:
    """`read` gives the declared columns, and then those at some more positions."""
    unread = possible_weights(table, header.names, header.positions)
    columns = [*declared_columns(table), *(Column(header.names[position], may_be_empty=True) for position in unread)]
    cells = [Cells(column.name, *encoding, *column[1:]) for column, encoding in zip(columns, read(unread))]
    size = len(cells[0].codes)
    for _ in unread:
        refuse_forgotten_weight(table, cells.pop(), Cell(str(path)))
    for column in cells:
        if not column.may_be_empty and "" in column.distinct:
            place = column.place_of(list(column.distinct).index(""), locate)
            raise DataError("this cell is empty", place, "fill it in, or remove the row")
    weight = cells.pop() if table.weight else None
    return to_facts(table.predicate.name, cells, weight, size, locate, table.weight_is_amount)
