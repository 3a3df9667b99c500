"""Tables that are not answers to a query: classified documents, and measures."""

import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.common.errors import UsageError, optional_module, printable, suggestion
from pdatalog.common.values import Value, plain
from pdatalog.data.frames import TYPES_KEY
from pdatalog.results.answers import Binding
from pdatalog.results.parquet import arrow_values, stored_as
from pdatalog.results.writers import Delimited, format_for, numbers_as_text, write_to

_ROWS_PER_BLOCK = 50_000
_ROWS_SHOWN = 20


class Report:
    """Named columns of constants or of floats. Iterating gives a dict for each row; NaN is `does not apply`."""

    def __init__(self, columns: dict[str, Binding | Array]) -> None:
        self._columns = {name: own.compacted() if isinstance(own, Binding) else own for name, own in columns.items()}

    @property
    def names(self) -> list[str]:
        return list(self._columns)

    def column(self, name: str) -> Array:
        if name not in self._columns:
            hint = suggestion(name, self._columns) or f"the columns are {', '.join(self._columns)}"
            raise UsageError(f"there is no column `{name}`", hint=hint)
        own = self._columns[name]
        return own.mapped(lambda value: value)[own.codes] if isinstance(own, Binding) else own

    def to_pandas(self) -> Any:
        pandas = optional_module("pandas", "pandas", "`to_pandas`")
        return pandas.DataFrame({name: self.column(name) for name in self._columns}).infer_objects()

    def write(self, destination: str | os.PathLike[str] | IO[str], format: str | None = None) -> None:
        """To a stream, or to a file that is replaced only once complete. Its name implies the format."""
        is_file = isinstance(destination, (str, os.PathLike))
        write_to(destination, format_for(destination if is_file else None, format), self._lines, self._write_parquet)  # type: ignore[arg-type]

    def __len__(self) -> int:
        first = next(iter(self._columns.values()))
        return len(first.codes if isinstance(first, Binding) else first)

    def __iter__(self) -> Iterator[dict[str, Value]]:
        return (dict(zip(self._columns, row)) for row in zip(*[self.column(name).tolist() for name in self._columns]))

    def __str__(self) -> str:
        return "\n".join(line for lines in self._lines("table", True) for line in lines)

    def __repr__(self) -> str:
        first = {
            name: own._replace(codes=own.codes[:_ROWS_SHOWN]) if isinstance(own, Binding) else own[:_ROWS_SHOWN]
            for name, own in self._columns.items()
        }
        return str(Report(first)) + f"\n... {len(self):,} rows" * (len(self) > _ROWS_SHOWN)

    def _cells(
        self, value: Callable[[Value], str], number: Callable[[float], str], nan: str
    ) -> Iterator[list[list[str]]]:
        shown = {name: own.mapped(value) for name, own in self._columns.items() if isinstance(own, Binding)}
        for start in range(0, len(self), _ROWS_PER_BLOCK):
            block = slice(start, start + _ROWS_PER_BLOCK)
            yield [
                shown[name][own.codes[block]].tolist()
                if isinstance(own, Binding)
                else numbers_as_text(own[block], lambda each: number(each) if each == each else nan)
                for name, own in self._columns.items()
            ]

    def _lines(self, format: str, for_terminal: bool) -> Iterator[list[str]]:
        if format == "jsonl":
            line = "{" + ", ".join(f"{json.dumps(name)}: %s" for name in self._columns) + "}"
            yield from (list(map(line.__mod__, zip(*cells))) for cells in self._cells(json.dumps, repr, "null"))
        elif format == "table":
            blocks = [
                [[name] for name in self._columns],
                *self._cells(lambda v: printable(plain(v)), "{:.4g}".format, ""),
            ]
            widths = [max(len(cell) for cells in column for cell in cells) for column in zip(*blocks)]
            yield from (["  ".join(map(str.ljust, row, widths)).rstrip() for row in zip(*cells)] for cells in blocks)
        else:
            delimited = Delimited(format, for_terminal)
            yield [delimited.separator.join(self._columns)]
            yield from (
                list(map(delimited.separator.join, zip(*cells))) for cells in self._cells(delimited.cell, repr, "")
            )
            delimited.finish()

    def _write_parquet(self, path: Path) -> None:
        import pyarrow
        import pyarrow.parquet

        kinds, arrays = {}, {}
        for name, own in self._columns.items():
            if isinstance(own, Binding):
                kinds[name], arrow_type = stored_as(own.values)
                arrays[name] = arrow_values(own.values, kinds[name], arrow_type).take(own.codes)
            else:
                arrays[name] = pyarrow.array(own, from_pandas=True)
        pyarrow.parquet.write_table(pyarrow.table(arrays, metadata={TYPES_KEY: json.dumps(kinds)}), path)


def report_of(rows: list[dict[str, Any]]) -> Report:
    """A column that has no float holds constants."""
    columns: dict[str, Binding | Array] = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        cells = [row.get(name, np.nan) for row in rows]
        is_number = name != "class" and any(isinstance(cell, float) for cell in cells)
        columns[name] = np.array(cells, float) if is_number else Binding(np.arange(len(cells)), cells)
    return Report(columns)
