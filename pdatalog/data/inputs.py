"""Finding the file of an `@input`, and reading it."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from pdatalog.common.errors import DataError, ProgramWarning, UsageError, suggestion
from pdatalog.common.files import check_input
from pdatalog.language.syntax import Facts, Input
lazy from pdatalog.data.delimited import delimited_sheet, read_delimited
lazy from pdatalog.data.parquet import parquet_sheet, read_parquet
lazy from pdatalog.data.sheets import Sheet
lazy from pdatalog.data.workbooks import read_workbook, workbook_sheet

_SUFFIXES = (".tsv", ".csv", ".tsv.gz", ".csv.gz", ".parquet")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def find_file(table: Input, folder: Path | None) -> Path | None:
    if table.path is not None:
        return Path(table.path) if os.path.exists(table.path) else None
    found = sorted(path for path in _files(folder) if _reads(table, path))
    # A workbook beside the table is what that was exported from.
    found = [path for path in found if path.suffix.lower() not in _WORKBOOKS] or found
    if len(found) > 1:
        message = f"{' and '.join(path.name for path in found)} in {folder} could both be `{table.predicate.name}`"
        raise DataError(message, table.place, 'remove one, or name one with `from "file"`')
    return found[0] if found else None


def missing_file(table: Input, folder: Path | None) -> DataError:
    name = table.predicate.name
    if table.path is not None:
        return DataError(f"there is no file {table.path}", table.place, "the path is relative to the program")
    if folder is None:
        hint = f"name the folder that holds {name}.tsv with `--facts` or `facts=`, or call `add_facts`"
        hint += "; if there is no such table, any folder will do" * table.optional
        return DataError(f"there is no data for `{name}`", table.place, hint)
    message = f"{folder} has no {name}.tsv, {name}.csv, {name}.xlsx or {name}.parquet"
    nearest = suggestion(f"{name}.tsv", [path.name for path in _files(folder)])
    return DataError(message, table.place, nearest or "add it, or declare the input `optional`")


def misnamed_files(table: Input, folder: Path | None, tables: Sequence[Input]) -> Iterator[DataError]:
    """The files that are probably meant for an optional input which has none."""
    name = table.predicate.name
    for path in _files(None if table.path else folder):
        is_table = path.suffix.lower() in (".tsv", ".csv", ".gz", ".parquet", ".txt", *_WORKBOOKS)
        if is_table and _stem(path.name) == _stem(name) and not any(_reads(other, path) for other in tables):
            hint = f"save it as {name}.csv, or move it away"
            yield DataError(f"{path} is not read, so the optional `{name}` would be empty", table.place, hint)


def is_table(path: Path) -> bool:
    return path.name.lower().endswith(_SUFFIXES + _WORKBOOKS)


def _stem(name: str) -> str:
    return re.sub(r"[-_ ]|s?(\..*)?$", "", name.lower())


def _reads(table: Input, path: Path) -> bool:
    if table.path is not None:
        return Path(table.path).name == path.name
    return path.name.lower() in [(table.predicate.name + suffix).lower() for suffix in _SUFFIXES + _WORKBOOKS]


def read_file(path: Path, table: Input, warnings: list[ProgramWarning]) -> Facts | None:
    check_input(path)
    if path.suffix.lower() == ".parquet":
        return read_parquet(path, table)
    return (read_workbook if path.suffix.lower() in _WORKBOOKS else read_delimited)(path, table, warnings)


def read_sheet(
    path: Path, names: Sequence[str], warnings: list[ProgramWarning], sheet: str | None = None, most: int | None = None
) -> Sheet:
    """All columns of the table that has these. The `most` rows are enough, where reading fewer saves time."""
    check_input(path)
    if path.suffix.lower() in _WORKBOOKS:
        return workbook_sheet(path, names, warnings, sheet)
    if sheet is not None:
        raise UsageError(f"{path} is no workbook, so it has no sheet `{sheet}`")
    if path.suffix.lower() == ".parquet":
        return parquet_sheet(path, names, most)
    return delimited_sheet(path, names, warnings, most)


def _files(folder: Path | None) -> list[Path]:
    try:
        return list(folder.iterdir()) if folder else []
    except OSError as fault:
        hint = "name the folder that holds the tables"
        raise DataError(f"the folder {folder} cannot be read: {fault.strerror}", hint=hint) from None
