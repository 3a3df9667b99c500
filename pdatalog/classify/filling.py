"""A table again, with predictions in the place of its blank labels."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

from pdatalog.common.errors import Cell
from pdatalog.common.log import notices
from pdatalog.common.values import Value, plain
from pdatalog.corpus.folder import and_more
from pdatalog.corpus.paths import path_key
from pdatalog.corpus.single_table import TableCorpus
from pdatalog.data.columns import find_column
from pdatalog.data.numerals import numbers_among
from pdatalog.data.sheets import Sheet
from pdatalog.results.reports import Report
from pdatalog.results.sheets import write_sheet
from pdatalog.results.writers import Destination


def write_filled(table: TableCorpus, found: Report, destination: Destination, format: str | None) -> None:
    """`found` has the best classes of the rows, by their numbers. A second best goes into columns of its own."""
    sheet, label = table.sheet, str(table.layout.label)
    position = find_column(label, sheet.header.names, Cell(str(sheet.path)), sheet.header.names)
    blank = {row: index for index, (row, name) in enumerate(zip(sheet.rows, table.classes)) if name == ""}
    if silent := [row for row, index in blank.items() if not table.texts[index]]:
        notices.warning("row %s has no text, so it gets no label%s", silent[0], and_more(len(silent)))
        blank = {row: index for row, index in blank.items() if table.texts[index]}
    spellings = {} if position is None else _spellings(table, position)
    # There is a column for the probabilities even if no label is missing.
    columns, ranks = defaultdict[str, dict[int, Any]](dict), Counter[Any]()
    columns |= {name: {} for name in found.names[1:]}
    for row in found:
        if (index := blank.get(document := row.pop("doc"))) is not None and row["class"] != "":  # type: ignore[arg-type]
            ranks[document] += 1
            row["class"] = spellings.get(path_key(row["class"]), row["class"])
            for name, value in row.items():
                shown = float(f"{value:.4g}") if isinstance(value, float) and name != "class" else value
                columns[name if ranks[document] == 1 else f"{name} {ranks[document]}"][index] = shown
    labels, added = columns.pop("class"), [label] * (position is None)
    changes = {len(sheet.columns) if position is None else position: labels}
    wanted = {label + name[5:] if name.startswith("class ") else name: cells for name, cells in columns.items()}
    for name, cells in _with_free_names(wanted, sheet, list(blank.values())).items():
        place = _position(name, sheet)
        changes[len(sheet.columns) + len(added) if place is None else place] = cells
        added += [name] * (place is None)
    write_sheet(sheet, added, changes, destination, format)


def _spellings(table: TableCorpus, position: int) -> dict[str, Any]:
    """Each class's cell as the user has it, with its type."""
    column, cells = table.sheet.columns[position], table.sheet.cells(position)
    examples = {name: index for index, name in enumerate(table.classes) if name != ""}
    examples |= {name: index for index, name in enumerate(table.classes) if name != "" and plain(name) == cells[index]}
    typed = {name: column[i] if isinstance(column, list) else column[i].as_py() for name, i in examples.items()}
    return {path_key(name): cell.strip() if isinstance(cell, str) else cell for name, cell in typed.items()}


def _with_free_names[Cells](columns: Mapping[str, Cells], sheet: Sheet, blank: Sequence[int]) -> dict[str, Cells]:
    """The columns of an earlier run go on where they are blank. Any other that has such a name is the user's own."""

    def is_free(name: str, holds_probabilities: bool) -> bool:
        cells: list[Value] = [] if (position := _position(name, sheet)) is None else sheet.cells(position)
        if cells and any(cells[index] != "" for index in blank):
            return False
        texts = {plain(cell) for cell in cells if cell != ""} if holds_probabilities else ()
        numbers = numbers_among(texts, are_probabilities=True)
        return all(0 <= numbers.get(text, -1) <= 1 for text in texts)

    suffixes = ("" if number == 1 else f" ({number})" for number in count(1))
    suffix = next(each for each in suffixes if all(is_free(name + each, name == "probability") for name in columns))
    if suffix:
        notices.warning(
            "the table's own columns stay as they are, so the names of the new ones end in `%s`", suffix[1:]
        )
    return {name + suffix: cells for name, cells in columns.items()}


def _position(name: str, sheet: Sheet) -> int | None:
    return next((i for i, each in enumerate(sheet.header.names) if each.strip().casefold() == name.casefold()), None)
