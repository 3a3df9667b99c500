"""From the cells of any table to facts, by one set of rules."""

import math
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from pdatalog.arrays import Array
from pdatalog.errors import Cell, DataError, MissingColumn, suggestion
from pdatalog.language.syntax import Facts, Predicate
from pdatalog.values import LARGEST_NUMBER, Value, canonical, composed, from_cell, from_literal, plain

# The place of a row, by its number among the rows of data, and of a column in it.
type Locate = Callable[[int, str | None], Cell]
SPELLED = "spelled"

_WRITTEN_NUMBER = re.compile(r"\s*\+?(-?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)\s*")
_MOST_NAMES_SHOWN = 12


class Cells(NamedTuple):
    """A column: row `r` holds `distinct[codes[r]]`. `type` is None, number, text or `SPELLED`."""

    name: str
    distinct: Sequence[Any] | Array
    codes: Array
    type: str | None = None
    may_be_empty: bool = False


def find_column(name: str, header: Sequence[str], place: Cell) -> int | None:
    """Whatever its letter case or padding; an exact match settles a tie."""
    matches = [position for position, found in enumerate(header) if _folded(found) == _folded(name)]
    if len(matches) > 1:
        matches = [position for position in matches if header[position].strip() == name] or matches
    if len(matches) > 1:
        raise DataError(f"there are {len(matches)} columns named `{name}`", place, "rename all but one")
    return matches[0] if matches else None


def find_columns(names: Sequence[str], header: Sequence[str], place: Cell, hint: str) -> list[int]:
    positions = []
    for name in names:
        if (position := find_column(name, header, place)) is None:
            found = [each.strip()[:40] for each in header if each.strip()]
            shown = ", ".join(f"`{each}`" for each in found[:_MOST_NAMES_SHOWN]) or "none"
            message = f"there is no column `{name}`; the columns found are {shown}"
            error = MissingColumn(message, place, suggestion(name, found) or hint)
            error.column = name
            raise error
        positions.append(position)
    return positions


def to_facts(
    name: str, columns: Sequence[Cells], weight: Cells | None, size: int, locate: Locate, any_amount: bool
) -> Facts:
    values: list[Value] = []
    codes = []
    for column in columns:
        codes.append(column.codes + np.int32(len(values)))
        values += _constants(column, locate)
    weights = None if weight is None else _weights(weight, locate, any_amount)
    return Facts(Predicate(name, len(columns)), size, values, tuple(codes), weights, locate=locate)


def _folded(name: str) -> str:
    return " ".join(name.split()).casefold()


class _BadCell(Exception):
    """The arguments are the message and the hint."""


def _constants(column: Cells, locate: Locate) -> list[Value]:
    distinct = column.distinct
    if isinstance(distinct, np.ndarray):
        if distinct.dtype.kind in "iu" and column.type != "text":
            return distinct.tolist()
        # Printing first makes a single-precision 0.1 the number 0.1, and a date its usual text.
        narrow = distinct.dtype.kind == "f" and distinct.dtype.itemsize < 8
        distinct = distinct.astype(str).astype(float).tolist() if narrow else distinct.tolist()
    convert = {None: from_cell, "number": _number, "text": composed, SPELLED: from_literal}[column.type]
    values: list[Value] = []
    try:
        for cell in distinct:
            values.append(convert(cell if cell and type(cell) is str else _as_text(cell, column)))
    except _BadCell as fault:
        row = int((column.codes == len(values)).argmax())
        raise DataError(fault.args[0], locate(row, column.name), fault.args[1]) from None
    return values


def _as_text(cell: Any, column: Cells) -> str:
    if isinstance(cell, np.generic):
        cell = cell.item()
    if isinstance(cell, Decimal):
        cell = int(cell) if cell.is_finite() and cell == int(cell) else float(cell)
    if cell is None or (cell == "" and column.type != "text") or (isinstance(cell, float) and math.isnan(cell)):
        if column.may_be_empty:
            return ""
        raise _BadCell("this cell is empty", "fill it in, or remove the row")
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, (int, float)):
        if abs(cell) > LARGEST_NUMBER and isinstance(cell, int):
            raise _BadCell("this number is beyond the limit of ±1.8e308", "pass it as text")
        return plain(canonical(cell))
    if isinstance(cell, (bytes, list, tuple, dict, set)):
        raise _BadCell(f"this cell holds a {type(cell).__name__} object", "a constant is a number or text")
    return str(cell)


def _number(text: str) -> Value:
    if (match := _WRITTEN_NUMBER.fullmatch(text)) and math.isfinite(float(match[1])):
        return from_literal(match[1])
    hint = "write numbers like 1234.5: with a decimal point, and without grouping, units or a percent sign"
    raise _BadCell(f"`{text[:60]}` is not a number", hint)


def _weights(column: Cells, locate: Locate, any_amount: bool) -> Array:
    distinct = column.distinct
    if not (isinstance(distinct, np.ndarray) and distinct.dtype == float and np.isfinite(distinct).all()):
        distinct = np.array(_constants(column._replace(type="number"), locate), float)
    weights = distinct[column.codes]
    if not any_amount and (outside := ~((weights >= 0) & (weights <= 1))).any():
        row = int(outside.argmax())
        message = f"the weight {weights[row]:.12g} is not between 0 and 1"
        raise DataError(message, locate(row, column.name), "a weight is a probability")
    return weights
