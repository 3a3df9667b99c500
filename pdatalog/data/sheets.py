"""A table with all its columns, and with what it takes to write it again."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from pdatalog.common.errors import Cell
from pdatalog.data.headers import Header
from pdatalog.data.typed import encoded

_WORD, _FLAG = re.compile(r"[^\W\d_]{2}"), re.compile("true|false", re.IGNORECASE)


class Sheet(NamedTuple):
    path: Path
    # csv, tsv, parquet, or the suffix of a workbook.
    format: str
    header: Header
    # The number that a spreadsheet shows beside each row. Blank rows are left out.
    rows: list[int]
    # Lists, or Arrow's columns.
    columns: list[Any]
    # A text's rows as they are written, a workbook's bytes, or an Arrow table.
    original: Any

    def cells(self, position: int) -> list[Any]:
        return cells_of(self.columns[position])

    def holds_text(self, position: int) -> bool:
        """Whether most of its cells that are not blank have a word."""
        cells = [cell for cell in self.cells(position) if cell != ""]
        worded = [cell for cell in cells if isinstance(cell, str) and _WORD.search(cell) and not _FLAG.fullmatch(cell)]
        return 2 * len(worded) > len(cells)

    def unread_texts(self, read: Collection[int | None]) -> str:
        """The names of the other columns that hold text."""
        names = {
            position: f"`{name}`" if name else "a column without a name"
            for position, name in enumerate(self.header.names)
        }
        return ", ".join(name for position, name in names.items() if position not in read and self.holds_text(position))

    def locate(self, index: int, column: str | None) -> Cell:
        table = f"{self.path}, sheet `{self.header.way}`" if isinstance(self.original, bytes) else str(self.path)
        return Cell(table, self.rows[index], column, "row")


def cells_of(column: Any) -> list[Any]:
    """Numbers, and texts without the space around them. What is missing is the empty text."""
    distinct, codes = encoded(column)
    cells = distinct.tolist() if hasattr(distinct, "tolist") else distinct
    cells = [each.strip() if isinstance(each, str) else "" if each is None or each != each else each for each in cells]
    return list(map(cells.__getitem__, codes.tolist()))
