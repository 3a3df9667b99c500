"""Facts from Python's tables: rows, dicts of arrays, numpy, pandas, polars, and any Arrow stream."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import Any
lazy import json

import numpy as np
lazy import pyarrow

from pdatalog.common import limits
from pdatalog.common.errors import Cell, DataError
from pdatalog.data.columns import SPELLED, Cells, find_columns, possible_weights, refuse_forgotten_weight, to_facts
from pdatalog.language.syntax import Facts, Input
lazy from pdatalog.data.typed import NO_CONSTANT, encoded

# The key of the Arrow metadata in which our own files record their constants' types.
TYPES_KEY = b"pdatalog.types"


def read_frame(name: str, table: Any, weight: Any, declared: Input | None, origin: str) -> Facts | None:
    """`weight` is a column's name or position, or the weights themselves. None stands for no rows and no columns."""
    place = Cell(origin)
    try:
        header, arrays, types = columns_of(table, place, declared is not None and not declared.headerless)
        if not arrays:
            return None
        labels = header or [str(position) for position in range(len(arrays))]
        if weight is None and declared and declared.weight:
            weight = declared.weight if header and not declared.headerless else len(declared.columns)
        positions = list(range(len(arrays)))
        # In our own files, a variable may differ from another column by its letter case alone.
        exact = labels if types else []
        weights: Cells | None
        if isinstance(weight, (str, int)):
            chosen = _position(weight, header, len(arrays), place, exact)
            positions.remove(chosen)
            weights = _cells(labels[chosen], arrays[chosen])
        else:
            weights = None if weight is None else _cells("weight", weight)
        if declared and header and not declared.headerless:
            hint = f"the program declares them at {declared.place}"
            positions = find_columns([column.name for column in declared.columns], header, place, hint, exact)
        elif declared and declared.headerless:
            positions = positions[: len(declared.columns)]
        if declared and weight is None and (header or declared.headerless):
            for unread in possible_weights(declared, labels, positions):
                refuse_forgotten_weight(declared, _cells(labels[unread], arrays[unread]), place)
        columns = [_cells(labels[position], arrays[position], types.get(labels[position])) for position in positions]
    except (TypeError, ValueError, OverflowError, NotImplementedError) as fault:
        raise DataError(f"this is not a table of numbers and text: {fault}", place) from None
    if declared:
        if len(columns) != len(declared.columns):
            raise DataError(f"`{name}` is declared with {len(declared.columns)} columns, not {len(columns)}", place)
        for number, (cells, (_, kind, may_be_empty)) in enumerate(zip(columns, declared.columns)):
            kind = cells.type if kind is None or cells.type == SPELLED else kind
            columns[number] = cells._replace(type=kind, may_be_empty=may_be_empty)
    sizes = {len(cells.codes) for cells in (*columns, weights) if cells}
    if len(sizes) > 1 or len(columns) > limits.ARITY:
        raise DataError(f"a table has at most {limits.ARITY} columns, all of one length", place)
    any_amount = declared is not None and declared.weight_is_amount
    return to_facts(name, columns, weights, sizes.pop(), partial(_place, origin), any_amount)


def _place(origin: str, row: int, column: str | None) -> Cell:
    return Cell(origin, row + 1, column, "row")


def _position(weight: str | int, header: list[str] | None, count: int, place: Cell, exact: list[str]) -> int:
    if isinstance(weight, str):
        hint = "for rows without names, give the weight's position"
        return find_columns([weight], header or [], place, hint, exact)[0]
    if not -count <= weight < count:
        raise DataError(f"there is no column {weight} among {count}", place, "positions count from 0")
    return weight % count


def recorded_types(arrow: Any) -> dict[str, str]:
    return json.loads((arrow.schema.metadata or {}).get(TYPES_KEY, "{}"))


def columns_of(table: Any, place: Cell, by_name: bool) -> tuple[list[str] | None, list[Any], dict[str, str]]:
    """The names if there are any, the columns, and the types that the table records."""
    # Asking the class, since a frame's columns are attributes too, and some lazy frames compute to answer.
    has = partial(hasattr, type(table))
    if has("collect_schema") and has("collect"):
        return columns_of(table.collect(), place, by_name)
    if has("__dask_graph__"):
        return columns_of(table.compute(), place, by_name)
    if isinstance(table, np.ndarray) and table.dtype.names:
        table = {name: table[name] for name in table.dtype.names}
    if isinstance(table, np.ndarray):
        table = np.asarray(table) if isinstance(table, np.matrix) else table
        return None, list(table.T) if table.ndim > 1 else [table], {}
    if has("iloc") and by_name and any(table.index.names):
        table = table.to_frame() if table.ndim == 1 else table
        levels = [name for name in table.index.names if name and name not in table.columns]
        table = table.reset_index(levels) if levels else table
    if isinstance(table, Mapping) or (has("iloc") and table.ndim == 2):
        names, arrays = [name for name, _ in table.items()], [array for _, array in table.items()]
        is_named = (any if by_name else all)(isinstance(name, str) for name in names)
        return (list(map(str, names)) if is_named else None), arrays, {}
    if has("get_columns"):
        return table.columns, table.get_columns(), {}
    if has("__arrow_c_stream__") or has("__arrow_c_array__"):
        if has("dtype") or (has("null_count") and not pyarrow.types.is_struct(table.type)):
            return None, [table], {}
        arrow = table if isinstance(table, pyarrow.Table) else pyarrow.table(table)
        return arrow.column_names, list(map(_unless_periods, arrow.schema, arrow.columns)), recorded_types(arrow)
    if isinstance(table, (str, bytes)) or not isinstance(table, Iterable):
        hint = "pass rows, a dict of arrays or a data frame; read a file with `@input`"
        raise DataError(f"a {type(table).__name__} object is not a table", place, hint)
    return *_transposed(list(table), place), {}


def _unless_periods(field: Any, column: Any) -> Any:
    """Arrow holds pandas' periods as counts that only pandas can read, and without pandas calls them integers."""
    names = getattr(field.type, "extension_name", "").encode(), (field.metadata or {}).get(b"ARROW:extension:name")
    return [NO_CONSTANT] * len(column) if b"pandas.period" in names else column


def _transposed(rows: list[Any], place: Cell) -> tuple[list[str] | None, list[Any]]:
    if not rows or not isinstance(rows[0], (tuple, list, Mapping, np.ndarray, np.void)):
        return None, [rows] if rows else []
    first: Any = rows[0]
    keys: Sequence[Any] = list(first) if isinstance(first, Mapping) else range(len(first))
    if len(set(map(len, rows))) > 1 or str in set(map(type, rows)):
        number = next(i for i, row in enumerate(rows, 1) if len(row) != len(keys) or isinstance(row, str))
        raise DataError(f"this row does not have {len(keys)} cells", place._replace(line=number, unit="row"))
    try:
        arrays = [list(map(itemgetter(key), rows)) for key in keys]
    except KeyError as missing:
        raise DataError(f"some rows have no `{missing.args[0]}`", place) from None
    return (list(map(str, keys)) if isinstance(rows[0], Mapping) else None), arrays


def _cells(name: str, column: Any, kind: str | None = None) -> Cells:
    if isinstance(column, (str, bytes, Mapping)) or getattr(column, "ndim", 1) != 1:
        raise TypeError(f"`{name}` is not a column")
    return Cells(name, *encoded(column), kind)
