"""Constants as Python values, and their spellings."""

import re
import sys
import unicodedata
from collections.abc import Collection, Sequence

type Number = int | float
type Value = Number | str

LARGEST_NUMBER = sys.float_info.max
PLAIN_NAME = re.compile(r"[a-z][A-Za-z0-9_]*")
_PRINTED_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,307})(\.[0-9]+)?(e[-+][0-9]+)?")
_NEEDS_ESCAPE = re.compile(r"[\\'\x00-\x1f\x7f]")
_ESCAPE = re.compile(r"""\\(?:x([0-9a-fA-F]{1,5})\\|(.))|''|"\"""", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", "'": "'", '"': '"'}
_ESCAPES = {character: "\\" + letter for letter, character in _ESCAPED.items()}


def canonical(number: Number) -> Number:
    """The one value that stands for `2` and `2.0`."""
    return int(number) if isinstance(number, float) and number.is_integer() else number


def in_standard_order(values: Collection[Value]) -> list[Value]:
    """Numbers before text, as `@<` has it."""
    numbers = [value for value in values if not isinstance(value, str)]
    return [*sorted(numbers), *sorted([value for value in values if isinstance(value, str)])]


def composed(text: str) -> str:
    """The one value for the ways to write an accented letter."""
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def plain(value: Value) -> str:
    """A value as a table cell holds it."""
    if isinstance(value, int) and abs(value) >= 10**21 and float(value) == value:
        return repr(float(value))
    return str(value)


def spell(value: Value) -> str:
    """A value as a program writes it, quoted only where it must be."""
    if not isinstance(value, str) or PLAIN_NAME.fullmatch(value):
        return plain(value)
    escaped = _NEEDS_ESCAPE.sub(lambda match: _ESCAPES.get(match[0], f"\\x{ord(match[0]):x}\\"), value)
    return f"'{escaped}'"


def from_cell(text: str) -> Value:
    """The constant in a cell: a number only if that number prints back as the same text."""
    if text >= ":" and text.isascii():  # digits and the minus sort before a colon
        return text
    match = _PRINTED_NUMBER.fullmatch(text)
    if not match:
        return composed(text)
    number = canonical(float(text)) if match.lastindex else int(text)
    return number if plain(number) == text else text


def from_literal(text: str) -> Value:
    """The constant that a name, a quoted text or a number in a program stands for.

    Raises OverflowError for a number beyond `LARGEST_NUMBER`.
    """
    first = text[0]
    if first.isalpha():
        return text
    if first in "'\"":
        return _unquote(text)
    number: Number = int(text, 16) if "x" in text.lower() else float(text)
    if abs(number) > LARGEST_NUMBER:
        raise OverflowError(text)
    digits = text.lstrip("-")
    if abs(number) >= 2**53 and digits.isdigit():
        return int(digits.lstrip("0")) * (-1 if first == "-" else 1)
    return canonical(number)


def _unquote(text: str) -> str:
    def unescape(match: re.Match[str]) -> str:
        if match[1]:
            code = int(match[1], 16)
            return match[0] if 0xD800 <= code <= 0xDFFF else chr(code)
        if match[2]:
            return _ESCAPED.get(match[2], match[0])
        return text[0] if match[0][0] == text[0] else match[0]

    return _ESCAPE.sub(unescape, text[1:-1])


# Members. A longer cycle loses its middle, so that a message stays readable.
_LONGEST_CYCLE_SHOWN = 12


def spell_atom(name: str, values: Sequence[Value]) -> str:
    return spell(name) + (f"({','.join(map(spell, values))})" if values else "")


def spell_cycle(names: Sequence[str]) -> str:
    half = _LONGEST_CYCLE_SHOWN // 2
    shown = [*names[:half], "...", *names[-half:]] if len(names) > _LONGEST_CYCLE_SHOWN else names
    return " -> ".join([*shown, names[0]])


_OPENED = [rf"{quote}(?:[^{quote}\\\n]|\\x[0-9a-fA-F]+\\|\\.|{quote}{quote})*+" for quote in "'\""]

QUOTED = "(?:{}'|{}\")".format(*_OPENED)
# As far as it goes, without its closing quote.
UNCLOSED = "(?:{}|{})".format(*_OPENED)
