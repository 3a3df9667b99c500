"""The ways in which tables spell numbers, and dates."""

import math
import re
from collections.abc import Collection, Iterable
from itertools import filterfalse

from pdatalog.common.values import Number, Value, canonical

_SPELLING = re.compile(r"\s*[-+\N{MINUS SIGN}]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?\s*")
_MAY_BE_GROUPED = re.compile(r"\s*[-+\N{MINUS SIGN}]?[1-9][0-9]{0,2},[0-9]{3}\s*")
# Leading zeros, as ids have.
is_padded = re.compile(r"\s*[-+]?0[0-9]").match
_CURRENCIES = "$€£¥₹"
_UNITS = "[km]?g|[kcm]?m|m?[sl]|h|min|lbs?|oz|[kKMGT]i?B|[kKM]|°[CF]?"
# A number but for its grouping, currency or unit.
is_dressed = re.compile(
    rf"[-+(]?[{_CURRENCIES}]?\s?-?[0-9]+(?:[,.'\u2019\s][0-9]{{3}}|,[0-9]{{2}}(?=,))*"
    rf"(?:[.,][0-9]+)?(?:\s?[%{_CURRENCIES})-]|\s[A-Za-z]{{1,3}}|\s?(?:{_UNITS}))?"
).fullmatch
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"[0-9]{1,2}:[0-9]{2}\b.*"
_DAY = (
    r"[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}|[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{4}|[0-9]{1,2}/[0-9]{1,2}/[0-9]{2}"
    rf"|(?:[0-9]{{1,2}}[- ]{_MONTH}|{_MONTH} [0-9]{{1,2}},?)[- ][0-9]{{2,4}}"
)
_MOMENT = re.compile(rf"(?:{_DAY})(?:[ T]{_TIME})?|{_TIME}", re.IGNORECASE)
_SORTABLE = re.compile(r"(?:[0-9]{4}[-/.][0-9]{2}[-/.][0-9]{2}(?:[ T]|$))?(?:[0-9]{2}:(?!.*[ap]m$).*)?", re.IGNORECASE)
# What a number, or an amount with its currency, can start with.
FIRST_CHARACTERS = frozenset(f"0123456789+-\N{MINUS SIGN}.,( {_CURRENCIES}")


def numbers_among(cells: Iterable[Value], are_probabilities: bool = False) -> dict[str, Number]:
    """The text cells of one column that spell a number.

    A comma is a decimal mark if no cell has a point, and if some cell's comma cannot be grouping.
    """
    cells = list(cells)
    spelled = [cell for cell in cells if isinstance(cell, str) and _SPELLING.fullmatch(cell)]
    commas = [cell for cell in spelled if "," in cell]
    if commas and not are_probabilities:
        has_point = float in map(type, cells) or any("." in cell for cell in spelled)
        if has_point or all(map(_MAY_BE_GROUPED.fullmatch, commas)):
            spelled = [cell for cell in spelled if "," not in cell]
    return {cell: number for cell in spelled if (number := _number(cell)) is not None}


def unsortable_moment(texts: Collection[str]) -> str | None:
    """If these are all dates or times, the first whose text does not sort by time, such as `5/1/2020` or `9:30`."""
    first = next(filterfalse(_SORTABLE.fullmatch, texts), None)
    return first if first and all(map(_MOMENT.fullmatch, texts)) else None


def why_not_a_number(cell: str) -> tuple[str, str]:
    """A message and a hint."""
    if _MAY_BE_GROUPED.fullmatch(cell):
        hint = f"write {cell.replace(',', '')} or {cell.replace(',', '.')}"
        return f"the comma in `{cell}` may be grouping or a decimal mark", hint
    if _SPELLING.fullmatch(cell) and _number(cell) is not None:
        if "," in cell:
            return f"`{cell[:60]}` has a decimal comma, and other cells have a point", "use one mark, and no grouping"
        if is_padded(cell):
            return f"`{cell[:60]}` has leading zeros, as an id does", "declare the column `: number` if it is none"
    return f"`{cell[:60]}` is not a number", "write numbers like 1234.5, without grouping, units or a percent sign"


def _number(cell: str) -> Number | None:
    text = cell.replace(",", ".").replace("\N{MINUS SIGN}", "-")
    number = float(text)
    if abs(number) < 2**53:
        return canonical(number)
    if not math.isfinite(number):
        return None
    whole, _, fraction = text.strip().partition(".")
    digits = whole.lstrip("+-0")
    if digits.isdigit() and not fraction.strip("0"):
        return int(digits) if number > 0 else -int(digits)
    return canonical(number)
