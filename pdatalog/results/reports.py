"""Tables that are not answers to a query: classified documents, and measures."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.common.errors import UsageError, optional_module, suggestion
from pdatalog.common.values import Value, plain
from pdatalog.results.answers import Binding
from pdatalog.results.tables import rows_as_text, size_of
from pdatalog.results.writers import Destination, Lines, aligned, write_tables

type Columns = dict[str, Binding | Array]

# What fits a screen.
_ROWS_SHOWN = 20


class Report:
    """Named columns of constants or of floats. Iterating gives a dict for each row; NaN is `does not apply`."""

    def __init__(self, columns: Columns, written: Mapping[str, Mapping[Value, Any]] | None = None) -> None:
        """In Python a column has the objects that the user has `written` for its constants; a file has those."""
        self._columns = {name: _rows(column, slice(None)) for name, column in columns.items()}
        self._written = written or {}

    @property
    def names(self) -> list[str]:
        return list(self._columns)

    def column(self, name: str) -> Array:
        if name not in self._columns:
            hint = suggestion(name, self._columns) or f"the columns are {', '.join(self._columns)}"
            raise UsageError(f"there is no column `{name}`", hint=hint)
        column, written = self._columns[name], self._written.get(name, {})
        return column.mapped(lambda v: written.get(v, v))[column.codes] if isinstance(column, Binding) else column

    def to_pandas(self) -> Any:
        pandas = optional_module("pandas", "pandas", "`to_pandas`")
        return pandas.DataFrame({name: self.column(name) for name in self._columns}).infer_objects()

    def write(self, destination: Destination, format: str | None = None) -> None:
        """To a stream, or to a file that is replaced only once complete. Its name implies the format."""
        write_tables([self._columns], destination, format, self._for_people())

    def __len__(self) -> int:
        return size_of(self._columns)

    def __iter__(self) -> Iterator[dict[str, Value]]:
        return (dict(zip(self._columns, row)) for row in zip(*[self.column(name).tolist() for name in self._columns]))

    def __str__(self) -> str:
        return "\n".join(next(self._for_people()))

    def __repr__(self) -> str:
        first = {name: _rows(column, slice(_ROWS_SHOWN)) for name, column in self._columns.items()}
        return str(Report(first)) + f"\n... {len(self):,} rows" * (len(self) > _ROWS_SHOWN)

    def _for_people(self) -> Lines:
        blocks = rows_as_text(self._columns, plain, "{:.4g}".format)
        yield aligned(self.names, (row for rows in blocks for row in rows))


def _rows(column: Binding | Array, rows: slice) -> Binding | Array:
    return column.taken(rows) if isinstance(column, Binding) else column[rows]


def report_of(rows: list[dict[str, Any]]) -> Report:
    """A column that has no float holds constants."""
    columns: Columns = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        cells = [row.get(name, np.nan) for row in rows]
        is_number = name != "class" and any(isinstance(cell, float) for cell in cells)
        columns[name] = np.array(cells, float) if is_number else Binding(np.arange(len(cells)), cells)
    return Report(columns)
