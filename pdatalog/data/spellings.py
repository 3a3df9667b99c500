"""Whether cells such as `2.50` are numbers or text, decided for a group of columns by the use that is made of them."""

from collections.abc import Collection, Sequence
from functools import cached_property

from pdatalog.common.errors import DataError
from pdatalog.common.values import Number, Value, from_cell, plain, spell
from pdatalog.data import numerals
from pdatalog.data.usage import Use
from pdatalog.language.arithmetic import EXACT_IN_A_DOUBLE
from pdatalog.language.syntax import Column, Facts

_DECLARE = "declare the column `: number` if it holds numbers, or `: text` if it holds ids or names"


class TableColumn:
    """Its cells are one stretch of its table's values."""

    def __init__(self, table: Facts, position: int, declared: Column | None) -> None:
        self.table, self._codes = table, table.columns[position]
        self.name = declared.name if declared else None
        self.type = declared.type if declared else None

    @cached_property
    def span(self) -> slice:
        return slice(int(self._codes.min()), int(self._codes.max()) + 1)

    @property
    def cells(self) -> list[Value]:
        return self.table.values[self.span]

    @cached_property
    def texts(self) -> list[str]:
        return [cell for cell in self.cells if type(cell) is str]

    @cached_property
    def _numeric_texts(self) -> list[str]:
        return [text for text in self.texts if text[:1] in numerals.FIRST_CHARACTERS]

    @cached_property
    def spelled(self) -> dict[str, Number]:
        """The text cells that spell a number."""
        return numerals.numbers_among(self.cells) if self._numeric_texts else {}

    @cached_property
    def spelled_numbers(self) -> set[Number]:
        return set(self.spelled.values())

    @cached_property
    def dressed(self) -> list[str]:
        """The cells such as `$5` or `1,200`, if they are most of those that spell no number."""
        found = [text for text in self._numeric_texts if text not in self.spelled and numerals.is_dressed(text)]
        return found if 2 * len(found) >= len(self.texts) - len(self.spelled) else []

    def fault(self, cell: Value, message: str, hint: str) -> DataError:
        row = int((self._codes == self.span.start + self.cells.index(cell)).argmax())
        place = self.table.locate(row, self.name) if self.table.locate else None
        return DataError(message, place, hint)

    def not_a_number(self, cell: str, why: str) -> DataError:
        if self.type == "text":
            return self.fault(cell, f"`{cell[:60]}` is declared as text, {why}", "declare the column `: number`")
        message, hint = numerals.why_not_a_number(cell)
        return self.fault(cell, f"{message}, {why}", f"{hint}; if the column holds text, declare it `: text`")


# For each column that changes, the constants that its cells become.
type Changes = dict[TableColumn, dict[Value, Value]]


def decide(columns: Sequence[TableColumn], use: Use, constants: Collection[Value]) -> Changes:
    """Raises for a cell that could be read in two ways, or that would be taken for text in silence."""
    types = {column.type for column in columns}
    free = [column for column in columns if column.type is None]
    numbers = {constant for constant in constants if not isinstance(constant, str)}
    is_computed = Use.COMPUTED in use or (Use.JOINED in use and (Use.PRODUCED in use or "number" in types))
    if not is_computed:
        _refuse_numbers_for_text(columns, numbers)
    is_text = "text" in types and Use.JOINED in use
    if not is_computed and (is_text or (Use.ORDERED in use and not numbers and _are_ids_of_one_width(columns))):
        return _changes({c: {n: plain(n) for n in c.cells if type(n) is not str and n not in numbers} for c in free})
    is_whole = is_computed or Use.ORDERED in use
    for column in free if is_whole or numbers else ():
        for cell in column.dressed:
            raise column.not_a_number(cell, "and the program uses this column as numbers")
    for column in free if Use.ORDERED in use else ():
        if moment := numerals.unsortable_moment(column.texts):
            hint = "write dates like 2020-01-31 and times like 09:30, or declare the column `: text`"
            raise column.fault(moment, f"`{moment}` would be ordered as text, not by time", hint)
    changes = _changes({c: _all_numbers(c) if is_whole else _matched_numbers(c, numbers, free) for c in free})
    if not is_computed:
        for together in [free] if Use.JOINED in use else [[column] for column in free]:
            _refuse_merging(together, changes)
    texts = {constant for constant in constants if isinstance(constant, str)}
    for column, change in changes.items():
        for cell in sorted(texts.intersection(change)):
            message = f"`{cell}` is used as a number, and also matched with the text {spell(cell)}"
            raise column.fault(cell, message, f"write the number without quotes, or {_DECLARE}")
    quoted = {} if is_whole else {n: text for text in texts if (n := from_cell(text)) != text and n not in numbers}
    for column in free if quoted else ():
        cells = set(column.cells)
        changes[column] = changes.get(column, {}) | {n: t for n, t in quoted.items() if n in cells and t not in cells}
    return _changes(changes)


def _changes(changes: Changes) -> Changes:
    return {column: change for column, change in changes.items() if change}


def _all_numbers(column: TableColumn) -> dict[Value, Value]:
    """Words stay, as another goal may rule them out; if none does, grounding meets them and fails."""
    change: dict[Value, Value] = {cell: n for cell, n in column.spelled.items() if not numerals.is_padded(cell)}
    if len(change) < len(column.spelled) == len(column.texts):
        padded = next(filter(numerals.is_padded, column.spelled))
        raise column.not_a_number(padded, "and the program uses this column as numbers")
    return change


def _matched_numbers(column: TableColumn, numbers: set[Number], group: Sequence[TableColumn]) -> dict[Value, Value]:
    """Only the cells that a number is matched with change, so the other ids of a column keep their spelling."""
    change: dict[Value, Value] = {}
    for cell, number in column.spelled.items() if numbers and not numbers.isdisjoint(column.spelled_numbers) else ():
        if number not in numbers or from_cell(cell) != cell:
            continue
        if not numerals.is_padded(cell):
            change[cell] = number
        elif not any(number in other.cells for other in group):
            message = f"`{cell}` has leading zeros, as an id does, and the program looks for the number {plain(number)}"
            raise column.fault(cell, message, f"write {spell(cell)}, or declare the column `: number`")
    return change


def _are_ids_of_one_width(columns: Sequence[TableColumn]) -> bool:
    """As text, these keep their leading zeros and are in the order of their numbers."""
    if not any(any(map(numerals.is_padded, column.spelled)) and column.type is None for column in columns):
        return False
    without_digits = str.maketrans("123456789", "000000000")
    shapes = {plain(cell).translate(without_digits) for column in columns for cell in column.cells}
    return shapes <= {min(shapes)} and set(min(shapes)) <= {"0", "."} and all(c.type != "number" for c in columns)


def _refuse_numbers_for_text(columns: Sequence[TableColumn], numbers: set[Number]) -> None:
    for column in columns:
        if column.type == "text" and numbers and not numbers.isdisjoint(column.spelled_numbers):
            cell, number = next(each for each in column.spelled.items() if each[1] in numbers)
            message = f"`{cell}` is declared as text, and the program looks for the number {plain(number)}"
            raise column.fault(cell, message, f"write {spell(cell)}")


def _refuse_merging(columns: Sequence[TableColumn], changes: Changes) -> None:
    """`3.1` and `3.10` may be two ids or versions, while `3` and `3.0` are taken for one number."""
    if changes.keys().isdisjoint(columns):
        return
    first: dict[Value, Value] = {cell: cell for column in columns for cell in column.cells if type(cell) is float}
    for column in columns:
        for cell, number in changes.get(column, {}).items():
            other = first.setdefault(number, cell)
            is_small_whole = type(number) is int and abs(number) < EXACT_IN_A_DOUBLE
            if not is_small_whole and plain(other).replace(",", ".") != plain(cell).replace(",", "."):
                raise column.fault(cell, f"`{cell}` and `{other}` are one number, but may be two ids", _DECLARE)
