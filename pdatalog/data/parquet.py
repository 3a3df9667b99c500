"""Facts from a Parquet file, or from a folder of parts."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import unquote

lazy import pyarrow
lazy import pyarrow.parquet

from pdatalog.common.errors import Cell, DataError
from pdatalog.common.files import is_clutter
from pdatalog.common.tasks import in_parallel
from pdatalog.data.columns import find_columns
from pdatalog.data.frames import read_frame, recorded_types
from pdatalog.data.headers import Header
from pdatalog.data.sheets import Sheet
from pdatalog.data.typed import as_text_column
from pdatalog.language.syntax import Facts, Input

_MISSING_KEY = "__HIVE_DEFAULT_PARTITION__"


def read_parquet(path: Path, table: Input) -> Facts | None:
    facts = read_frame(table.predicate.name, _folder(path) if path.is_dir() else _file(path), None, table, str(path))
    pyarrow.default_memory_pool().release_unused()
    return facts


def parquet_sheet(path: Path, names: Sequence[str], most: int | None) -> Sheet:
    arrow = pyarrow.table(_folder(path)) if path.is_dir() else _file(path, most)
    positions = find_columns(names, arrow.column_names, Cell(str(path)), "name columns that the file has")
    header = Header("", 0, arrow.column_names, positions)
    return Sheet(path, "parquet", header, list(range(1, len(arrow) + 1)), arrow.columns, arrow)


def _file(path: Path, most: int | None = None) -> Any:
    try:
        file = pyarrow.parquet.ParquetFile(path)
        return (
            pyarrow.Table.from_batches(islice(file.iter_batches(most), 1), file.schema_arrow) if most else file.read()
        )
    except MemoryError:
        raise
    except (OSError, pyarrow.ArrowException) as fault:
        raise DataError(f"this is not a readable Parquet file: {fault}", Cell(str(path))) from None


def _folder(folder: Path) -> Any:
    """Arrow's own reader would guess the types of the partitions' keys, and force the first part's on the others."""
    paths = []
    for parent, folders, files in folder.walk(on_error=_refuse, follow_symlinks=True):
        folders[:] = sorted(filter(_is_data, folders))
        paths += [parent / name for name in sorted(filter(_is_data, files))]
    parts = list(in_parallel(lambda path: _with_keys(_file(path), path.parent.relative_to(folder)), paths))
    if not parts:
        return {}
    if any(recorded_types(part) != recorded_types(parts[0]) for part in parts):
        raise DataError("these parts were not written together", Cell(str(folder)), "read each with its own `@input`")
    types: dict[str, Any] = {}
    mixed = {f.name for part in parts for f in part.schema if types.setdefault(f.name, f.type) != f.type}
    for number, part in enumerate(parts):
        for position, name in enumerate(part.column_names):
            if name in mixed:
                parts[number] = parts[number].set_column(position, name, as_text_column(part[position]))
    return pyarrow.concat_tables(parts, promote_options="default")


def _refuse(fault: OSError) -> None:
    raise DataError(f"this folder cannot be read: {fault.strerror}", Cell(fault.filename))


def _is_data(name: str) -> bool:
    """Writers keep their notes under names such as `_SUCCESS`."""
    return not is_clutter(name) and ("=" in name or not name.startswith("_"))


def _with_keys(part: Any, folders: Path) -> Any:
    """A folder named `key=value` gives its parts a column, whose text is read like any other cell."""
    for key, equals, value in (name.partition("=") for name in folders.parts):
        if equals and unquote(key) not in part.column_names:
            cell = pyarrow.scalar(None if value == _MISSING_KEY else unquote(value), pyarrow.string())
            part = part.append_column(unquote(key), pyarrow.repeat(cell, len(part)))
    return part
