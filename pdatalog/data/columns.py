"""From the cells of any table to facts, by one set of rules."""

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.common.errors import Cell, DataError, MissingColumn, suggestion
from pdatalog.common.precision import lost_complement
from pdatalog.common.values import LARGEST_NUMBER, Value, canonical, composed, from_cell, from_literal, plain, spell
from pdatalog.data.database import table_of
from pdatalog.data.numerals import numbers_among, why_not_a_number
from pdatalog.language.syntax import Facts, Input

# The place of a row, by its number among the rows of data, and of a column in it.
type Locate = Callable[[int, str | None], Cell]
SPELLED = "spelled"

_WEIGHT_NAMES = ("probability", "probabilities", "prob", "proba", "p", "weight", "chance", "confidence")
_CONVERSIONS: dict[str | None, Callable[[str], Value]] = {"number": str, "text": composed, SPELLED: from_literal}
_DIGITS_OF_A_DOUBLE = 17
_MOST_NAMES_SHOWN = 12


class Cells(NamedTuple):
    """A column: row `r` holds `distinct[codes[r]]`. `type` is None, number, text or `SPELLED`."""

    name: str
    distinct: Sequence[Any] | Array
    codes: Array
    type: str | None = None
    may_be_empty: bool = False

    def place_of(self, code: int, locate: Locate) -> Cell:
        """Of the first row that holds `distinct[code]`."""
        return locate(int((self.codes == code).argmax()), self.name)


def find_column(name: str, header: Sequence[str], place: Cell, declared: Collection[str] = ()) -> int | None:
    """Whatever its letter case or padding. An exact match settles a tie only among names that are all `declared`."""
    matches = [position for position, found in enumerate(header) if _folded(found) == _folded(name)]
    spellings = [header[position].strip() for position in matches]
    if len(matches) > 1 and spellings.count(name) == 1 and set(spellings) <= set(declared):
        return matches[spellings.index(name)]
    if len(matches) > 1:
        shown = ", ".join(f"`{each}`" for each in spellings)
        raise DataError(f"there are {len(matches)} columns named `{name}`: {shown}", place, "rename all but one")
    return matches[0] if matches else None


def find_columns(
    names: Sequence[str], header: Sequence[str], place: Cell, hint: str, declared: Collection[str] = ()
) -> list[int]:
    positions = []
    for name in names:
        if (position := find_column(name, header, place, [*names, *declared])) is None:
            found = [each.strip()[:40] for each in header if each.strip()]
            shown = ", ".join(f"`{each}`" for each in found[:_MOST_NAMES_SHOWN]) or "none"
            message = f"there is no column `{name}`; the columns found are {shown}"
            error = MissingColumn(message, place, suggestion(name, found) or hint)
            error.column = name
            raise error
        positions.append(position)
    return positions


def possible_weights(table: Input, header: Sequence[str], used: Collection[int]) -> list[int]:
    """The unread columns that may be meant as weights, by their name or, without a header, by their position."""
    if table.weight or table.weight_is_amount:
        return []
    if table.headerless:
        return [len(used)] if len(header) == len(used) + 1 else []
    return [position for position, name in enumerate(header) if position not in used and _folded(name) in _WEIGHT_NAMES]


def refuse_forgotten_weight(table: Input, column: Cells, place: Cell) -> None:
    """Raises if one of the `possible_weights` holds probabilities, and would have changed something."""
    cells = [text for cell in column.distinct if (text := str(cell)) not in ("", "None", "nan")]
    numbers = numbers_among(cells, are_probabilities=True)
    harmless = {0, 1} if table.headerless else {1}
    if all(0 <= numbers.get(cell, -1) <= 1 for cell in cells) and not harmless.issuperset(numbers.values()):
        which, name = ("last column", "p") if table.headerless else (f"column `{column.name}`", spell(column.name))
        message = f"the {which} holds probabilities, but every row of `{table.predicate.name}` would be certain"
        hint = f"add `weight {name}` to the `@input`; if these are no weights, declare them as one more column"
        raise DataError(message, place, hint)


def to_facts(
    name: str, columns: Sequence[Cells], weight: Cells | None, size: int, locate: Locate, any_amount: bool
) -> Facts:
    facts = table_of(name, *[(column.codes, _constants(column, locate)) for column in columns])
    weights = None if weight is None else _weights(weight, locate, any_amount)
    return facts._replace(size=size, weights=weights, locate=locate)


def _folded(name: str) -> str:
    return " ".join(name.split()).casefold()


def _constants(column: Cells, locate: Locate, are_probabilities: bool = False) -> list[Value]:
    distinct = column.distinct
    if isinstance(distinct, np.ndarray):
        if distinct.dtype.kind in "iu" and column.type != "text":
            return distinct.tolist()
        distinct = distinct.tolist()
    convert = _CONVERSIONS.get(column.type, from_cell)
    values: list[Value] = []
    try:
        for cell in distinct:
            values.append(convert(cell if cell and type(cell) is str else _as_text(cell, column)))
    except DataError as fault:
        raise DataError(fault.message, column.place_of(len(values), locate), fault.hint) from None
    if column.type != "number":
        return values
    numbers = numbers_among(values, are_probabilities)
    try:
        return [numbers[str(text)] for text in values]
    except KeyError as fault:
        message, hint = why_not_a_number(fault.args[0])
        raise DataError(message, column.place_of(values.index(fault.args[0]), locate), hint) from None


def _as_text(cell: Any, column: Cells) -> str:
    if cell is None or (cell == "" and column.type != "text") or (isinstance(cell, float) and math.isnan(cell)):
        if column.may_be_empty:
            return ""
        raise DataError("this cell is empty", hint="fill it in, or remove the row")
    if isinstance(cell, (int, float)):
        if abs(cell) > LARGEST_NUMBER and isinstance(cell, int):
            raise DataError("this number is beyond the limit of ±1.8e308", hint="pass it as text")
        return plain(canonical(cell))
    if not isinstance(cell, str):
        hint = "convert lists, periods and binary data to text"
        raise DataError("this cell holds neither a number nor text", hint=hint)
    return str(cell)


def _weights(column: Cells, locate: Locate, any_amount: bool) -> Array:
    distinct = column.distinct
    if not (isinstance(distinct, np.ndarray) and distinct.dtype == float and np.isfinite(distinct).all()):
        distinct = np.array(_constants(column._replace(type="number"), locate, not any_amount), float)
        for code in () if any_amount else np.flatnonzero((distinct > 0.99) & (distinct <= 1)).tolist():
            text = str(column.distinct[code]).strip().replace(",", ".")
            if len(text) > _DIGITS_OF_A_DOUBLE and "." in text and lost_complement(text) is not None:
                place = column.place_of(code, locate)
                hint = "store the chance of failing as a column Q, and write `(1 - Q)::`"
                raise DataError(f"the weight {text} is closer to 1 than 16 digits can say", place, hint)
    weights = distinct[column.codes]
    if not any_amount and (outside := ~((weights >= 0) & (weights <= 1))).any():
        row = int(outside.argmax())
        message = f"the weight {weights[row]:.12g} is not between 0 and 1"
        raise DataError(message, locate(row, column.name), "a weight is a probability")
    return weights
