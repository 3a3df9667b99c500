"""Facts from Python's tables: rows, dicts of arrays, numpy, pandas, polars and Arrow."""

import json
from collections.abc import Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from pdatalog import limits
from pdatalog.arrays import Array, Numbering, concatenate, factorised
from pdatalog.errors import Cell, DataError
from pdatalog.language.syntax import Column, Facts, Input
from pdatalog.tables.columns import SPELLED, Cells, find_columns, to_facts

# The key of the Arrow metadata in which our own files record their constants' types.
TYPES_KEY = b"pdatalog.types"


def read_frame(name: str, table: Any, weight: Any, declared: Input | None, origin: str) -> Facts | None:
    """`weight` is a column's name or position, or the weights themselves. None stands for no rows and no columns."""
    place = Cell(origin)
    try:
        header, arrays, types = _columns(table, place)
        if not arrays:
            return None
        labels = header or [str(position) for position in range(len(arrays))]
        if weight is None and declared and declared.weight:
            weight = declared.weight if header and not declared.headerless else len(declared.columns)
        positions = list(range(len(arrays)))
        weights: Cells | None
        if isinstance(weight, (str, int)):
            chosen = _position(weight, header, len(arrays), place)
            positions.remove(chosen)
            weights = _cells(labels[chosen], arrays[chosen])
        else:
            weights = None if weight is None else _cells("weight", weight)
        if declared and header and not declared.headerless:
            hint = f"the program declares them at {declared.place}"
            positions = find_columns([column.name for column in declared.columns], header, place, hint)
        elif declared and declared.headerless:
            positions = positions[: len(declared.columns)]
        columns = [_cells(labels[position], arrays[position], types.get(labels[position])) for position in positions]
    except (TypeError, ValueError, OverflowError, NotImplementedError) as fault:
        raise DataError(f"this is not a table of numbers and text: {fault}", place) from None
    if declared:
        if len(columns) != len(declared.columns):
            raise DataError(f"`{name}` is declared with {len(declared.columns)} columns, not {len(columns)}", place)
        columns = [_retyped(cells, column) for cells, column in zip(columns, declared.columns)]
    sizes = {len(cells.codes) for cells in (*columns, weights) if cells}
    if len(sizes) > 1 or len(columns) > limits.ARITY:
        raise DataError(f"a table has at most {limits.ARITY} columns, all of one length", place)
    any_amount = declared is not None and declared.weight_is_amount
    return to_facts(name, columns, weights, sizes.pop(), lambda row, at: Cell(origin, row + 1, at, "row"), any_amount)


def _retyped(cells: Cells, column: Column) -> Cells:
    kind = cells.type if column.type is None or cells.type == SPELLED else column.type
    return cells._replace(type=kind, may_be_empty=column.may_be_empty)


def _position(weight: str | int, header: list[str] | None, count: int, place: Cell) -> int:
    if isinstance(weight, str):
        return find_columns([weight], header or [], place, "for rows without names, give the weight's position")[0]
    if not -count <= weight < count:
        raise DataError(f"there is no column {weight} among {count}", place, "positions count from 0")
    return weight % count


def _columns(table: Any, place: Cell) -> tuple[list[str] | None, list[Any], dict[str, str]]:
    """The names if there are any, the columns, and the types that the table records."""
    if isinstance(table, np.ndarray) and table.dtype.names:
        table = {name: table[name] for name in table.dtype.names}
    if isinstance(table, np.ndarray):
        return None, list(table.T) if table.ndim > 1 else [table], {}
    if isinstance(table, Mapping) or (hasattr(table, "iloc") and table.ndim == 2):
        names, arrays = [name for name, _ in table.items()], [array for _, array in table.items()]
        return (names if all(isinstance(name, str) for name in names) else None), arrays, {}
    if hasattr(table, "__arrow_c_stream__") and hasattr(table, "schema"):
        import pyarrow

        arrow = table if isinstance(table, pyarrow.Table) else pyarrow.table(table)
        return (arrow.column_names, arrow.columns, json.loads((arrow.schema.metadata or {}).get(TYPES_KEY, "{}")))
    if hasattr(table, "__arrow_c_stream__") or hasattr(table, "__arrow_c_array__"):
        return None, [table], {}
    if isinstance(table, (str, bytes)) or not isinstance(table, Iterable):
        hint = "pass rows, a dict of arrays or a data frame; read a file with `@input`"
        raise DataError(f"a {type(table).__name__} object is not a table", place, hint)
    return *_transposed(list(table), place), {}


def _transposed(rows: list[Any], place: Cell) -> tuple[list[str] | None, list[Any]]:
    if not rows or not isinstance(rows[0], (tuple, list, Mapping, np.ndarray)):
        return None, [rows] if rows else []
    keys: Sequence[Any] = list(rows[0]) if isinstance(rows[0], Mapping) else range(len(rows[0]))
    if len(set(map(len, rows))) > 1 or str in set(map(type, rows)):
        number = next(i for i, row in enumerate(rows, 1) if len(row) != len(keys) or isinstance(row, str))
        raise DataError(f"this row does not have {len(keys)} cells", place._replace(line=number, unit="row"))
    try:
        arrays = [list(map(itemgetter(key), rows)) for key in keys]
    except KeyError as missing:
        raise DataError(f"some rows have no `{missing.args[0]}`", place) from None
    return (list(map(str, keys)) if isinstance(rows[0], Mapping) else None), arrays


def _cells(name: str, column: Any, kind: str | None = None) -> Cells:
    if hasattr(column, "iloc") and not hasattr(column.array, "__arrow_array__"):
        column = column.to_numpy() if column.dtype.kind in "iufb" else column.to_numpy(object, na_value=None)
    if hasattr(column, "__arrow_c_stream__") or hasattr(column, "__arrow_c_array__"):
        import pyarrow

        arrow = pyarrow.chunked_array(column if hasattr(column, "__arrow_c_stream__") else [column])
        is_numeric = pyarrow.types.is_integer(arrow.type) or pyarrow.types.is_floating(arrow.type)
        if not is_numeric or arrow.null_count:
            return Cells(name, *_encoded(arrow), kind)
        column = arrow.to_numpy()
    if isinstance(column, (str, bytes)) or getattr(column, "ndim", 1) != 1:
        raise TypeError(f"`{name}` is not a column")
    if isinstance(column, np.ndarray) and column.dtype.kind in "iufb":
        return Cells(name, *factorised(column), kind)
    if isinstance(column, np.ndarray):
        column = (column.astype("datetime64[us]") if column.dtype == "datetime64[ns]" else column).tolist()
    numbering = Numbering[Any]()
    codes = numbering(column)
    return Cells(name, numbering.items, codes, kind)


def _encoded(column: Any) -> tuple[list[Any], Array]:
    """An Arrow column's distinct cells, and each row's index there."""
    import pyarrow

    if pyarrow.types.is_dictionary(column.type):
        plain = pyarrow.large_string() if column.type.value_type == "string_view" else column.type.value_type
        column = pyarrow.chunked_array([own.dictionary.cast(plain).take(own.indices) for own in column.chunks], plain)
    chunks = column.dictionary_encode(null_encoding="encode").chunks
    # The chunks share the last one's dictionary.
    return chunks[-1].dictionary.to_pylist() if chunks else [], concatenate([own.indices.to_numpy() for own in chunks])
