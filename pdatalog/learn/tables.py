"""Examples from a table: a row for each, and a column for each goal. A goal's variables name other columns."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import repeat
from typing import Any

from pdatalog.common.errors import Cell, DataError, ProgramError
from pdatalog.common.values import canonical, from_cell, spell
from pdatalog.data.reading import Reading
from pdatalog.data.sheets import cells_of
from pdatalog.language.parser import parse_query
from pdatalog.language.printing import pieces
from pdatalog.language.syntax import Atom, Goal, Variable, variables, walk

_WORDS = {"": None, "true": True, "false": False, "yes": True, "no": False}

type Locate = Callable[[int, str | None], Cell]


def examples_of_table(
    names: Sequence[str], columns: Sequence[Any], locate: Locate, reading: Reading
) -> Iterator[dict[str, float | None]]:
    cells, goals = list(map(cells_of, columns)), dict[int, Goal]()
    if len(set(map(len, cells))) > 1:
        raise DataError("the columns of the examples differ in length")
    for position, name in enumerate(names):
        with suppress(ProgramError):
            goals[position] = parse_query(name).goal
    wanted = {variable.name.lower() for variable in variables(*goals.values())}
    keys = {name.lower(): position for position, name in enumerate(names) if name.lower() in wanted}
    observed = []
    for position, name in enumerate(names):
        if position in keys.values() or (not name and not any(cell != "" for cell in cells[position])):
            continue
        if position not in goals:
            hint = "name it like `rain`, or like `smokes(Person)` beside a column `person`"
            raise DataError(f"the column `{name}` is neither a goal nor a variable of one", locate(0, name), hint)
        labels, parts = _labels(cells[position], name, locate), list[Any]()
        for piece in pieces(goals[position]):
            if isinstance(piece, Variable) and (key := keys.get(piece.name.lower())) is not None:
                for row, (cell, label) in enumerate(zip(cells[key], labels)):
                    if cell == "" and label is not None:
                        raise DataError(f"`{name}` is observed, but this cell is empty", locate(row, names[key]))
                parts.append(_spelled(cells[key], piece, goals[position], reading))
            elif isinstance(piece, Variable) and piece.shown != "_":
                raise DataError(f"there is no column `{piece.name}` for `{name}`", hint="add it, or write a constant")
            else:
                parts.append(repeat(piece.shown if isinstance(piece, Variable) else piece))
        observed.append(zip(map("".join, zip(*parts)), labels))
    for row, pairs in enumerate(zip(*observed)):
        example: dict[str, float | None] = {}
        for goal, label in pairs:
            if label is not None and example.setdefault(goal, label) != label:
                raise DataError(f"this row says two things of `{goal}`", locate(row, None))
        yield example


def _labels(cells: list[Any], name: str, locate: Locate) -> list[float | None]:
    labels: dict[Any, float | None] = {}
    for cell in dict.fromkeys(cells):
        with suppress(ValueError, TypeError):
            if (word := str(cell).lower()) in _WORDS:
                labels[cell] = _WORDS[word]
            elif 0 <= (share := float(word.replace(",", "."))) <= 1:
                labels[cell] = share
        if cell not in labels:
            hint = "write true, false or a probability, or leave it empty"
            raise DataError(f"`{cell}` is not a truth value", locate(cells.index(cell), name), hint)
    return list(map(labels.__getitem__, cells))


def _spelled(cells: list[Any], variable: Variable, goal: Goal, reading: Reading) -> list[str]:
    """Each as the constant that it would be in a table of the first atom with this variable."""
    atom = next((node for node in walk(goal) if isinstance(node, Atom) and variable in node.arguments), None)
    texts = {}
    for cell in dict.fromkeys(cells):
        value = from_cell(cell) if isinstance(cell, str) else canonical(cell)
        texts[cell] = spell(
            reading.value_at((atom.predicate, atom.arguments.index(variable)), value) if atom else value
        )
    return list(map(texts.__getitem__, cells))
