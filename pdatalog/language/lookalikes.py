"""Unquoted text that the grammar would read as a number: ids, dates, phone numbers."""

import re

from pdatalog.common.errors import Place, ProgramError

_PADDED = re.compile(r"(?<![\w.])(?<![eE][-+])0[0-9]")
_JOINED_DIGITS = re.compile(r"\+?[0-9]+(?:[-/][0-9]+)*")
_YEAR = r"(?:1[5-9]|20)[0-9]{2}"
_DATE_OR_PHONE = re.compile(
    rf"{_YEAR}([-/])[0-9]{{1,2}}\1[0-9]{{1,2}}|[0-9]{{1,2}}([-/])[0-9]{{1,2}}\2{_YEAR}"
    r"|(?:\+?[0-9]+-)?[0-9]{3}-[0-9]{3}-[0-9]{4}"
)
# As a whole argument, these are text far more often than sums: 1-2-24, 2019-20, 555-1234, 12/2020, +4930123456.
_CODE = re.compile(
    r"(?=.*(?:[0-9]{3}|[0-9]{2}\Z))\+?[0-9]+([-/])[0-9]+(?:\1[0-9]+)+|[0-9]{4,}-[0-9]{2,}|[0-9]{2,}-[0-9]{4,}"
    rf"|1[0-2]/{_YEAR}|{_YEAR}/(?:[0-9]{{2}}|{_YEAR})|\+[0-9][-/0-9]{{6,}}"
)


def check_argument(place: Place) -> None:
    """Refuse a whole argument that was probably meant as text."""
    if _CODE.fullmatch(place.text):
        raise _not_arithmetic(place)


def check_arithmetic(place: Place) -> None:
    """Refuse what was probably meant as text, wherever it stands."""
    if _JOINED_DIGITS.fullmatch(text := place.text) and (_DATE_OR_PHONE.fullmatch(text) or _PADDED.search(text)):
        raise _not_arithmetic(place)


def check_numeral(place: Place) -> None:
    text = place.text
    if _PADDED.match(text):
        hint = f"if it is text, quote it: `'{text}'`; if it is a number, drop the leading zeros"
        if re.search(r"[0-9],\Z", place.source.text[max(0, place.start - 2) : place.start]):
            hint += "; a number has no commas: `1000`, `2.05`"
        raise ProgramError(f"`{text}` is a number with a leading zero", place, hint)
    if re.fullmatch(r"[0.]*[1-9][0-9.]*[eE]-[0-9]+", text) and not float(text):
        raise ProgramError("this number is nearer to 0 than the limit of 5e-324", place, "quote it if it is a name")


def check_bare_weight(place: Place) -> None:
    if place.source.text.startswith("%", place.end):
        hint = "write a weight as a fraction of 1, as in `0.05 leak.`"
        raise ProgramError("`%` starts a comment, and is no percent sign", place._replace(end=place.end + 1), hint)


def _not_arithmetic(place: Place) -> ProgramError:
    spaced = re.sub(r"\b0+\B", "", re.sub("[-/]", r" \g<0> ", place.text.removeprefix("+")))
    hint = f"if it is text, such as a date, quote it: `'{place.text}'`; if it is a number, write `{spaced}`"
    return ProgramError(f"`{place.text}` would be read as arithmetic", place, hint)
