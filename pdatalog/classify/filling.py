"""A table again, with predictions in the place of its blank labels."""

import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

from pdatalog.common.errors import Cell
from pdatalog.common.log import notices
from pdatalog.common.values import Value, canonical, plain
from pdatalog.corpus.folder import and_more
from pdatalog.corpus.lists import lists_in, parts_of
from pdatalog.corpus.paths import path_key
from pdatalog.corpus.single_table import TableCorpus
from pdatalog.data.columns import find_column
from pdatalog.data.numerals import numbers_among
from pdatalog.data.sheets import Sheet
from pdatalog.results.reports import Report
from pdatalog.results.sheets import format_of_copy, write_sheet
from pdatalog.results.writers import Destination


def write_filled(
    table: TableCorpus, found: Report, destination: Destination, format: str | None, separator: str
) -> None:
    """`found` has the best classes of the rows, by their numbers.

    A second best goes into columns of its own, or into the same cells if there is a `separator`.
    """
    sheet, label = table.sheet, str(table.layout.label)
    position = find_column(label, sheet.header.names, Cell(str(sheet.path)), sheet.header.names)
    blank = {row: index for index, (row, names) in enumerate(zip(sheet.rows, table.classes)) if not names}
    if silent := [row for row, index in blank.items() if not table.texts[index]]:
        notices.warning("row %s has no text, so it gets no label%s", silent[0], and_more(len(silent)))
        blank = {row: index for row, index in blank.items() if table.texts[index]}
    holds_lists = position is not None and lists_in(sheet.columns[position]) is not None
    spellings = {} if position is None or holds_lists else _spellings(table, position)
    # There is a column for the probabilities even if no label is missing.
    columns, ranks = defaultdict[str, dict[int, Any]](dict), Counter[Any]()
    columns |= {name: {} for name in found.names[1:]}
    for row in found:
        if (index := blank.get(document := row.pop("doc"))) is not None and row["class"] != "":  # type: ignore[arg-type]
            ranks[document] += 1
            row["class"] = spellings.get(path_key(row["class"]), row["class"])
            for name, value in row.items():
                shown = float(f"{value:.4g}") if isinstance(value, float) and name != "class" else value
                if separator:
                    columns[name].setdefault(index, []).append(shown)
                else:
                    columns[name if ranks[document] == 1 else f"{name} {ranks[document]}"][index] = shown
    path = destination if isinstance(destination, (str, os.PathLike)) else None
    keeps_lists = holds_lists and format_of_copy(sheet, path, format) == "parquet"
    for name, cells in columns.items():
        if name == "class" and keeps_lists:
            cells |= {index: cell if separator else [cell] for index, cell in cells.items()}
        elif separator:
            mark = separator if name == "class" else " | " if name == "reasons" else "; "
            cells |= {index: mark.join(map(plain, cell)) for index, cell in cells.items()}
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
    alone = [(index, names[0]) for index, names in enumerate(table.classes) if len(names) == 1]
    alone = [(index, name) for index, name in alone if path_key(name) == path_key(canonical(cells[index]))]
    examples = {name: index for index, name in alone}
    examples |= {name: index for index, name in alone if plain(name) == cells[index]}
    typed = {name: column[i] if isinstance(column, list) else column[i].as_py() for name, i in examples.items()}
    return {path_key(name): cell.strip() if isinstance(cell, str) else cell for name, cell in typed.items()}


def _with_free_names[Cells](columns: Mapping[str, Cells], sheet: Sheet, blank: Sequence[int]) -> dict[str, Cells]:
    """The columns of an earlier run go on where they are blank. Any other that has such a name is the user's own."""

    def is_free(name: str, holds_probabilities: bool) -> bool:
        cells: list[Value] = [] if (position := _position(name, sheet)) is None else sheet.cells(position)
        if cells and any(cells[index] != "" for index in blank):
            return False
        texts = {plain(part) for cell in cells for part in parts_of(cell, ";")} if holds_probabilities else ()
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
