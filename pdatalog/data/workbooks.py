"""Excel's and OpenDocument's workbooks. The columns that are asked for find the sheet."""

import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CellError, PasswordError, SheetTypeEnum, SheetVisibleEnum, load_workbook

from pdatalog.common.errors import Cell, DataError, MissingColumn, ProgramWarning, suggestion
from pdatalog.common.values import canonical
from pdatalog.data.headers import LINES_BEFORE_A_HEADER, Candidate, Header, declared_columns, facts_below, find_header
from pdatalog.data.sheets import Sheet
from pdatalog.data.typed import encoded
from pdatalog.language.syntax import Facts, Input


def read_workbook(path: Path, table: Input, warnings: list[ProgramWarning]) -> Facts:
    names = [column.name for column in declared_columns(table)]
    sheet = workbook_sheet(path, names, warnings, preferred=table.predicate.name, headerless=table.headerless)

    def read(unread: list[int]) -> list[Any]:
        return [encoded(sheet.cells(position)) for position in (*sheet.header.positions, *unread)]

    # The facts keep what locates their cells, which must not keep the workbook.
    return facts_below(sheet.header, table, path, read, sheet._replace(columns=[], original=b"").locate)


def workbook_sheet(
    path: Path,
    names: Sequence[str],
    warnings: list[ProgramWarning],
    only: str | None = None,
    preferred: str = "",
    headerless: bool = False,
) -> Sheet:
    """The first sheet that has these columns. A formula gives the value that was saved with it."""
    try:
        original = path.read_bytes()
        sheets = _sheets(load_workbook(io.BytesIO(original)), path, only, preferred)
    except OSError as fault:
        raise DataError(f"this file cannot be read: {fault.strerror}", Cell(str(path))) from None
    except CalamineError as fault:
        message = "it has a password" if isinstance(fault, PasswordError) else str(fault)
        raise DataError(f"this is not a readable workbook: {message}", Cell(str(path)), "save it again") from None
    header = (
        _by_position(sheets, names, path) if headerless else find_header(_first_rows(sheets), names, path, warnings)
    )
    for other in sheets.keys() - {header.way} if names and header.way.lower() != (only or preferred).lower() else ():
        with suppress(MissingColumn):
            find_header(_first_rows({other: sheets[other]}), names, path, [])
            message = f"only the sheet `{header.way}` is read, although `{other}` has these columns too"
            hint = f"name the right one `{preferred}`" if preferred else "choose with `--sheet`"
            warnings.append(ProgramWarning(message, Cell(str(path)), hint))
    rows = _rows(sheets[header.way], header, path) if header.way in sheets else {}
    columns = list(map(list, zip(*rows.values()))) or [[] for _ in header.names]
    return Sheet(path, path.suffix.lower()[1:], header, list(rows), columns, original)


def _sheets(book: Any, path: Path, only: str | None, preferred: str) -> dict[str, Any]:
    """In the order in which they are searched."""
    found = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    found.sort(key=lambda each: (each.name.lower() != preferred.lower(), each.visible != SheetVisibleEnum.Visible))
    names = [each.name for each in found if only is None or each.name.lower() == only.lower()]
    if only is not None and not names:
        hint = suggestion(only, book.sheet_names) or f"its sheets are {', '.join(book.sheet_names)}"
        raise DataError(f"there is no sheet `{only}`", Cell(str(path)), hint)
    return {name: book.get_sheet_by_name(name, load_merged_cells=path.suffix.lower() != ".ods") for name in names}


def _first_rows(sheets: dict[str, Any]) -> Iterator[Candidate]:
    for name, sheet in sheets.items():
        for number, row in enumerate(sheet.to_python(skip_empty_area=False, nrows=LINES_BEFORE_A_HEADER), 1):
            if any(cells := [str(canonical(cell)).strip() for cell in row]):
                yield number, name, cells


def _by_position(sheets: dict[str, Any], names: Sequence[str], path: Path) -> Header:
    number, name, cells = next(_first_rows(sheets), (1, "", list(names)))
    if name and [cell.lower() for cell in cells] == [each.lower() for each in names]:
        raise DataError("this file has a header", Cell(str(path), number, unit="row"), "remove `headerless`")
    if len(cells) < len(names):
        raise DataError(f"this sheet does not have {len(names)} columns", Cell(str(path)), "start in column A")
    return Header(name, 0, ["?"] * len(cells), list(range(len(names))))


def _rows(sheet: Any, header: Header, path: Path) -> dict[int, list[Any]]:
    """Those below the header that are not blank, by their numbers."""
    grid = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    rows = {number: row for number, row in enumerate(grid, 1) if any(str(cell).strip() for cell in row)}
    # Cells that are merged downwards show their value beside each of their rows.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if path.suffix.lower() != ".ods" else ():
        for row in grid[top + 1 : bottom + 1] if top >= header.skipped and left < len(header.names) else ():
            row[left] = grid[top][left]
    rows = {number: row for number, row in rows.items() if number > header.skipped}
    for number, row in rows.items():
        place = Cell(f"{path}, sheet `{header.way}`", number, unit="row")
        if header.positions and all(str(row[each]).strip() == header.names[each] for each in header.positions):
            raise DataError("this row repeats the header", place, "remove it")
        for position, cell in enumerate(row) if CellError in map(type, row) else ():
            if isinstance(cell, CellError) and position in header.positions:
                place = place._replace(column=header.names[position])
                raise DataError(f"this cell holds the error {cell.value}", place, "mend its formula, or clear it")
            row[position] = cell.value if isinstance(cell, CellError) else cell
    return rows
