"""Excel's workbooks: a new one, or the user's own with some cells set."""

import io
import posixpath
import re
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import xlsxwriter
from lxml import etree
from xlsxwriter.utility import xl_cell_to_rowcol, xl_rowcol_to_cell

from pdatalog.common.errors import Cell, DataError
from pdatalog.common.values import canonical, plain
from pdatalog.data.sheets import Sheet
from pdatalog.results.tables import Table, rows_as_text, size_of

# What Excel has room for: rows, columns, the characters of a cell, and a whole number that it does not round.
_MOST_ROWS, _MOST_COLUMNS, _LONGEST_CELL, _LARGEST_WHOLE = 1 << 20, 1 << 14, 32_767, 10**15
# What XML cannot hold is written as `_x001b_`, and so is an underscore that would look like that.
_NEEDS_ESCAPE = re.compile("[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9a-fA-F]{4}_)")


def write_workbook(tables: Sequence[Table], path: Path) -> None:
    if sum(map(size_of, tables)) >= _MOST_ROWS or len(tables[0]) > _MOST_COLUMNS:
        raise DataError(f"a sheet has room for {_MOST_ROWS:,} rows of {_MOST_COLUMNS:,} cells", hint="write CSV")
    as_it_is: Any = _stored
    rows = (row for table in tables for block in rows_as_text(table, as_it_is, as_it_is) for row in block)
    options = {"strings_to_formulas": False, "strings_to_urls": False, "in_memory": True, "nan_inf_to_errors": True}
    with xlsxwriter.Workbook(content := io.BytesIO(), options) as book:
        sheet = book.add_worksheet()
        # Without this, `{=A1}` would still become a formula.
        sheet.add_write_handler(str, lambda _, *cell: sheet.write_string(*cell) if cell[2] else 0)
        sheet.write_row(0, 0, list(tables[0]), book.add_format({"bold": True}))
        sheet.freeze_panes(1, 0)
        for number, row in enumerate(rows, 1):
            sheet.write_row(number, 0, row)
    path.write_bytes(content.getvalue())


def _stored(value: Any) -> Any:
    if isinstance(value, str) and len(value) > _LONGEST_CELL:
        raise DataError(f"a cell has room for {_LONGEST_CELL:,} characters, not `{value[:40]}...`", hint="write CSV")
    return plain(value) if isinstance(value, int) and abs(value) >= _LARGEST_WHOLE else value


def edit_workbook(sheet: Sheet, cells: Mapping[int, Mapping[int, Any]], path: Path) -> None:
    """Sets cells, given by row number and column position. The other sheets' XML is not touched.

    A library that loads the whole workbook would drop the values of formulas, and whatever it has no model of.
    """
    with zipfile.ZipFile(io.BytesIO(sheet.original)) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        book_part = _related(old, "", "Type", "officeDocument")
        book = _parsed(old, book_part)
        entry = next(each for each in book.iterfind("{*}sheets/{*}sheet") if each.get("name") == sheet.header.way)
        name = _related(old, book_part, "Id", next(value for key, value in entry.items() if key.endswith("}id")))
        root, number = _parsed(old, name), 0
        for row in root.iterfind("{*}sheetData/{*}row"):
            number = int(row.get("r", number + 1))
            if number in cells:
                _set_cells(row, number, cells[number], sheet)
        # Some readers trust the size that a sheet states.
        for dimension in root.iterfind("{*}dimension"):
            bottom, right = xl_cell_to_rowcol(dimension.get("ref").rpartition(":")[2])
            right = max(right, len(sheet.header.names) - 1, *cells.get(sheet.header.skipped, ()))
            dimension.set("ref", f"A1:{xl_rowcol_to_cell(max(bottom, number - 1), right)}")
        # Formulas may read the new cells.
        for calculation in book.iterfind("{*}calcPr"):
            calculation.set("fullCalcOnLoad", "1")
        edited = {
            part: etree.tostring(tree, encoding="UTF-8", standalone=True)
            for part, tree in ((name, root), (book_part, book))
        }
        for part in old.namelist():
            new.writestr(part, edited.get(part) or old.read(part))


def _parsed(archive: zipfile.ZipFile, name: str) -> Any:
    return etree.fromstring(archive.read(name), etree.XMLParser(resolve_entities=False))


def _related(archive: zipfile.ZipFile, part: str, attribute: str, ending: str) -> str:
    """The name of the file that one of a part's relationships leads to."""
    folder, name = posixpath.split(part)
    relations = _parsed(archive, posixpath.join(folder, "_rels", f"{name}.rels"))
    target = next(each.get("Target") for each in relations if f"/{each.get(attribute)}".endswith(f"/{ending}"))
    return posixpath.normpath(posixpath.join("/", folder, target)).lstrip("/")


def _set_cells(row: Any, number: int, values: Mapping[int, Any], sheet: Sheet) -> None:
    space, present, position = row.tag.removesuffix("row"), dict[int, Any](), -1
    for cell in row.iterfind("{*}c"):
        position = xl_cell_to_rowcol(cell.get("r"))[1] if "r" in cell.attrib else position + 1
        cell.set("r", xl_rowcol_to_cell(number - 1, position))
        present[position] = cell
    row.attrib.pop("spans", None)
    for position, value in values.items():
        before = [each for each in present if each < position]
        if position not in present:
            present[position] = etree.Element(f"{space}c", r=xl_rowcol_to_cell(number - 1, position))
            row.insert(len(before), present[position])
            # A new heading looks like the one beside it.
            if number == sheet.header.skipped and before and (style := present[max(before)].get("s")):
                present[position].set("s", style)
        cell = present[position]
        if cell.find("{*}f") is not None:
            place = Cell(f"{sheet.path}, sheet `{sheet.header.way}`, cell {cell.get('r')}")
            raise DataError("filling this cell would destroy its formula", place, "clear it, or write another format")
        del cell[:]
        if isinstance(value := _stored(value), (int, float)):
            cell.set("t", "b" if isinstance(value, bool) else "n")
            etree.SubElement(cell, f"{space}v").text = repr(canonical(value + 0))
        else:
            cell.set("t", "inlineStr")
            text = etree.SubElement(etree.SubElement(cell, f"{space}is"), f"{space}t")
            text.text = _NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", str(value))
