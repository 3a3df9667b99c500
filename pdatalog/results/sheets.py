"""The user's own table, written again with some cells set and some columns added."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from itertools import count
from pathlib import Path
from typing import Any
lazy import json

import numpy as np
lazy import pyarrow
lazy import pyarrow.parquet

from pdatalog.common.arrays import Array
from pdatalog.common.files import replacing
from pdatalog.common.log import notices
from pdatalog.common.values import canonical, from_cell, plain
from pdatalog.data.sheets import Sheet
from pdatalog.data.typed import NO_CONSTANT
from pdatalog.results.answers import Binding
from pdatalog.results.reports import Report
from pdatalog.results.writers import Destination, format_for, harmless_cells, quoted_cell
lazy from pdatalog.results.workbooks import edit_workbook

# By a column's position, and by a row's index in `Sheet.rows`.
type Changes = Mapping[int, Mapping[int, Any]]


def format_of_copy(sheet: Sheet, destination: str | os.PathLike[str] | None, format: str | None) -> str:
    """Its own, unless the destination's name says otherwise. A stream takes text."""
    if format is None and destination is None:
        return "csv" if sheet.format == "csv" else "tsv"
    suffix = Path(destination or "").suffix.lower()
    if format is None and suffix == sheet.path.suffix.lower() != ".gz" and sheet.format in ("csv", "tsv", "xlsm"):
        return sheet.format
    return format_for(destination, format)


def write_sheet(sheet: Sheet, added: list[str], changes: Changes, destination: Destination, format: str | None) -> None:
    """In its own format all else stays as it is written. In another, the header and the values do."""
    path = destination if isinstance(destination, (str, os.PathLike)) else None
    format = format_of_copy(sheet, path, format)
    if format != sheet.format or (hasattr(destination, "isatty") and destination.isatty()):
        if path and isinstance(sheet.original, bytes):
            notices.warning("in this format, only the values of the sheet `%s` are kept", sheet.header.way)
        return _as_report(sheet, added, changes, format).write(destination, format)
    if not isinstance(destination, (str, os.PathLike)):
        return destination.writelines(_lines(sheet, added, changes))
    with replacing(Path(destination)) as partial:
        if format == "parquet":
            pyarrow.parquet.write_table(_arrow_table(sheet, added, changes), partial)
        elif format in ("csv", "tsv"):
            partial.write_text("".join(_lines(sheet, added, changes)), encoding="utf-8", newline="")
        else:
            headings = dict(zip(count(len(sheet.columns)), added))
            edit_workbook(sheet, {sheet.header.skipped: headings, **_by_row(sheet, changes)}, partial)
    return None


def unused_name(name: str, names: Collection[str]) -> str:
    taken = {each.strip().casefold() for each in names}
    return next(each for n in count(1) if (each := name if n == 1 else f"{name} ({n})").casefold() not in taken)


def _by_row(sheet: Sheet, changes: Changes) -> dict[int, dict[int, Any]]:
    rows: dict[int, dict[int, Any]] = {}
    for position, values in changes.items():
        for index, value in values.items():
            rows.setdefault(sheet.rows[index], {})[position] = value
    return rows


def _lines(sheet: Sheet, added: list[str], changes: Changes) -> Iterator[str]:
    (separator, skipped, names, _), rows = sheet.header, _by_row(sheet, changes)
    quoted = "" if separator == "\t" else r' *"(?:[^"]|"")*+"|'
    field = re.compile(rf"[{separator}]({quoted}[^{separator}]*)")
    # What the user has written in a column may stand there again.
    present = {position: set(sheet.columns[position]) for position in changes if position < len(names)}
    with harmless_cells(separator) as harmless:
        for number, written in enumerate(sheet.original, skipped):
            text = written.removesuffix("\n").removesuffix("\r")
            if number == skipped:
                cells = [text, *map(harmless, added)]
            elif text.strip(" "):
                cells = field.findall(separator + text)
                cells += [""] * (len(names) + len(added) - len(cells))
            else:
                cells = [text]
            for position, value in rows.get(number, {}).items():
                is_present = value in present.get(position, ())
                cells[position] = quoted_cell(value, separator) if is_present else harmless(value)
            yield separator.join(cells) + written[len(text) :]


def _arrow_table(sheet: Sheet, added: list[str], changes: Changes) -> Any:
    """A column keeps its type if the new values have it."""
    table = sheet.original
    for name in added:
        table = table.append_column(name, pyarrow.nulls(len(table)))
    for position, values in changes.items():
        field = table.field(position)
        cells = [values.get(index, cell) for index, cell in enumerate(table[position].to_pylist())]
        column = _arrow_column(cells, field.type)
        table = table.set_column(position, field.with_type(column.type), column)
        if column.type != field.type and (notes := table.schema.pandas_metadata):
            # pandas would convert the column back to the type that it has noted.
            notes["columns"] = [each for each in notes["columns"] if each.get("field_name") != field.name]
            table = table.replace_schema_metadata(table.schema.metadata | {b"pandas": json.dumps(notes)})
    return table


def _arrow_column(cells: list[Any], kind: Any) -> Any:
    for each in (kind, None):
        try:
            return pyarrow.array(cells, each, from_pandas=True)
        except pyarrow.ArrowException, TypeError:
            continue
    return pyarrow.array([None if cell is None or cell != cell else plain(cell) for cell in cells], pyarrow.string())


def _as_report(sheet: Sheet, added: list[str], changes: Changes, format: str) -> Report:
    columns: dict[str, Binding | Array] = {}
    for position, name in enumerate([*sheet.header.names, *added]):
        cells = sheet.cells(position) if position < len(sheet.columns) else [""] * len(sheet.rows)
        if NO_CONSTANT in cells:
            cells = ["" if cell is None else str(cell) for cell in sheet.columns[position].to_pylist()]
        for index, value in changes.get(position, {}).items():
            cells[index] = value if type(value) in (int, float, str) else str(value).lower()
        if name or any(cell != "" for cell in cells):
            name = unused_name(name or f"column {position + 1}", columns)
            columns[name] = _column(cells, sheet.format in ("csv", "tsv"), format in ("parquet", "jsonl"))
    return Report(columns)


def _column(cells: list[Any], was_text: bool, has_types: bool) -> Binding | Array:
    """Numbers if all its cells are."""
    values = [from_cell(cell) if was_text and isinstance(cell, str) else canonical(cell) for cell in cells]
    numbers = [value for value in values if value != ""]
    if not numbers or any(isinstance(value, str) for value in numbers):
        values = [plain(canonical(cell)) for cell in cells]
    elif has_types and len(numbers) < len(values):
        if max(map(abs, numbers)) < 2**53:  # type: ignore[arg-type]
            return np.array([np.nan if value == "" else value for value in values], float)
        values = list(map(plain, values))
    return Binding(np.arange(len(values)), values)
