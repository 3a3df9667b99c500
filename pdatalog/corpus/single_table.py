"""One table as a corpus: each row is a document, some columns are its text, and one is its label."""

import os
import shlex
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from pdatalog.common.errors import Cell, DataError, MissingColumn, ProgramWarning, UsageError, suggestion
from pdatalog.common.log import notices
from pdatalog.common.values import Value, canonical, from_cell, plain
from pdatalog.corpus.arrays import Layout
from pdatalog.corpus.corpus import Corpus
from pdatalog.corpus.folder import and_more, slips
from pdatalog.corpus.lists import lists_in, parts_of, separator_of
from pdatalog.corpus.paths import path_key
from pdatalog.data.columns import find_column
from pdatalog.data.database import table_of_rows
from pdatalog.data.inputs import read_sheet
from pdatalog.data.sheets import Sheet
from pdatalog.data.typed import NO_CONSTANT


class TableCorpus(Corpus):
    """A document's id is the number of its row, unless it is given another. `read_table` makes one."""

    def __init__(
        self, sheet: Sheet, layout: Layout, texts: list[str], classes: list[list[Value]], first: int = 0
    ) -> None:
        """`classes` has the labels of each row. The ids count on from `first`."""
        self.sheet, self.layout, self.texts, self.classes = sheet, layout, texts, classes
        ids = [first + row for row in sheet.rows]
        labels: list[tuple[Value, ...]] = [(row, name) for row, names in zip(ids, classes) for name in names or [""]]
        documents = table_of_rows("document", 2, list(zip(ids, texts)))
        tables = {"document": documents, "label": table_of_rows("label", 2, labels)}
        super().__init__(tables, None, sheet.path.parent)

    def numbered_from(self, first: int) -> TableCorpus:
        return TableCorpus(self.sheet, self.layout, self.texts, self.classes, first)


def read_table(
    path: str | os.PathLike[str],
    *,
    text: str | Sequence[str] = (),
    label: str | None = None,
    sheet: str | None = None,
    separator: str | None = None,
    needs_labels: bool = True,
) -> TableCorpus:
    """The corpus in a workbook, or in a CSV, TSV or Parquet file. Unless it `needs_labels`, it may lack that column."""
    text = [text] if isinstance(text, str) else list(text)
    table = _with_columns(Path(path), text, label, sheet, needs_labels)
    place, names = Cell(os.fspath(path)), table.header.names
    positions = list(dict.fromkeys(table.header.positions[: len(text)]))
    labels = find_column(label or "", names, place, [*text, label or ""])
    if labels in positions:
        raise UsageError(f"`{label}` is both a text and the label", hint="leave it out of the texts")
    columns = [_cells(table, position) for position in positions]
    texts = [" ".join([plain(cell) for cell in row if cell != ""]) for row in zip(*columns)]
    classes, separator = _labels(table, labels, separator)
    if needs_labels and not any(classes):
        raise DataError(f"no row has a label in `{label}`", place, "fill in a few for each class")
    if not any(texts):
        raise DataError("no row has any text", place, "if these are formulas, save the workbook in a spreadsheet")
    for position in (position for position, cells in zip(positions, columns) if cells.count("") == len(cells)):
        notices.warning("the column `%s` is empty", names[position])
    if unread := table.unread_texts([*positions, labels]):
        notices.warning("there is text in %s too, which is not read; `--text` adds a column", unread)
    layout = Layout(None, [names[each] for each in positions], label if labels is None else names[labels], separator)
    corpus = TableCorpus(table, layout, texts, classes)
    for slip in slips(corpus.tables):
        notices.warning("%s", slip)
    return corpus


def _with_columns(path: Path, text: list[str], label: str | None, sheet: str | None, needs_labels: bool) -> Sheet:
    if not (text and label):
        table = read_sheet(path, [], [], sheet)
        found = ", ".join(f"`{name}`" for name in table.header.names if name) or "none"
        message = f"say which columns hold the text, and which the label; the columns found are {found}"
        raise UsageError(message, Cell(str(path)), _likely_command(table, text, label))
    warnings: list[ProgramWarning] = []
    try:
        table = read_sheet(path, [*text, *[label] * needs_labels], warnings, sheet)
    except MissingColumn as fault:
        whole = read_sheet(path, [], [], sheet)
        hint = suggestion(fault.column, whole.header.names) or _likely_command(whole, [], None)
        raise DataError(fault.message, fault.place, hint) from None
    for warning in warnings:
        notices.warning("%s: %s; %s", warning.place, warning.message, warning.hint)
    return table


def _likely_command(table: Sheet, text: list[str], label: str | None) -> str:
    """A label repeats itself, and is missing from some rows."""
    if not (names := table.header.names):
        return "put the names of the columns in its first row, and the documents below"
    columns = {name: table.cells(position) for position, name in enumerate(names) if name and name not in text}

    def promise(name: str) -> tuple[bool, ...]:
        values = [cell for cell in columns[name] if cell != ""]
        repeats = 1 < len(set(values)) < len(values)
        is_named = any(word in name.lower() for word in ("categor", "label", "class", "topic"))
        is_text = table.holds_text(names.index(name))
        return is_named, repeats and 2 * len(set(values)) <= len(values), "" in columns[name], is_text, repeats

    label = label or max(reversed(columns), key=promise, default="COLUMN")
    text = text or [name for name in columns if name != label and table.holds_text(names.index(name))] or ["COLUMN"]
    options = [word for name in text for word in ("--text", name)]
    output = f"filled.{table.format if table.format in ('csv', 'tsv', 'parquet', 'xlsm') else 'xlsx'}"
    return "try " + shlex.join(
        ["pdatalog", "classify", str(table.path), *options, "--label", label, "--output", output]
    )


def _cells(table: Sheet, position: int) -> list[Any]:
    cells = table.cells(position)
    if NO_CONSTANT in cells:
        place = table.locate(cells.index(NO_CONSTANT), table.header.names[position])
        raise DataError("this cell holds neither a number nor text", place, "convert lists and binary data to text")
    return list(map(canonical, cells))


def _labels(table: Sheet, position: int | None, separator: str | None) -> tuple[list[list[Value]], str]:
    """Those of each row, and what stands between them in a cell."""
    if position is None:
        return [[] for _ in table.rows], separator or ""
    if (lists := lists_in(table.columns[position])) is not None:
        return _classes(lists), separator or ""
    cells = _cells(table, position)
    if separator is None and (separator := separator_of(cells)):
        notices.warning("a cell lists several labels, with %r between them; `--separator ''` keeps it whole", separator)
    separator = separator or ""
    return _classes([parts_of(cell, separator) for cell in cells]), separator


def _classes(rows: list[list[Value]]) -> list[list[Value]]:
    """Labels that a spreadsheet's filter would show as one are one class, which has their commonest spelling."""
    spellings = defaultdict[str, list[Value]](list)
    for cell, _ in Counter(chain(*rows)).most_common():
        spellings[path_key(cell)].append(cell)
    if alike := [each for each in spellings.values() if len(set(map(plain, each))) > 1]:
        notices.warning("`%s` counts as `%s`%s", alike[0][-1], alike[0][0], and_more(len(alike)))
    names = {cell: from_cell(plain(each[0])) for each in spellings.values() for cell in each}
    return [list(dict.fromkeys(map(names.__getitem__, cells))) for cells in rows]
