"""Errors and warnings, and the places in a text that they point to."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any, NamedTuple
lazy import difflib

from pdatalog.common.memory import address_space_left, memory_limit

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# Characters quoted on each side of a fault, since a line may be a whole file long.
_QUOTED_CONTEXT = 70
# Bytes of address space. With less left, a failed import or thread is taken for a lack of memory.
_ROOM_FOR_A_LIBRARY = 200e6


def printable(text: str) -> str:
    """Spell out the characters that a terminal would act on."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def suggestion(name: str, known: Iterable[str], cutoff: float = 0.7) -> str | None:
    """A hint that names the nearest known spelling, if one is near."""
    by_lower_case = {other.lower(): other for other in known if other != name}
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, 1, cutoff)
    return f"did you mean `{by_lower_case[nearest[0]]}`?" if nearest else None


class Source(NamedTuple):
    """A text and the name that messages give it."""

    name: str
    text: str

    def __repr__(self) -> str:
        return f"Source({self.name!r})"


class Place(NamedTuple):
    """The characters `start` to `end` of a source."""

    source: Source
    start: int
    end: int

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.source.text.rfind("\n", 0, self.start)

    @property
    def text(self) -> str:
        return self.source.text[self.start : self.end]

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"

    def quote(self) -> list[str]:
        """The source line, and under it a mark on this place."""
        text = self.source.text
        before = text[max(0, self.start - _QUOTED_CONTEXT) : self.start].rpartition("\n")[2]
        rest = text[self.start : self.start + 2 * _QUOTED_CONTEXT].partition("\n")[0].rstrip()
        before, rest = (printable(part.replace("\t", "    ")) for part in (before, rest))
        width = max(1, min(self.end - self.start, len(rest)))
        number = str(self.line)
        return [f" {number} | {before}{rest}", f" {' ' * len(number)} | {' ' * len(before)}{'^' * width}"]


class Cell(NamedTuple):
    """A place in a table of data."""

    table: str
    line: int | None = None
    column: str | None = None
    unit: str = "line"

    def __str__(self) -> str:
        line = "" if self.line is None else f", {self.unit} {self.line}"
        return self.table + line + ("" if self.column is None else f", column `{self.column}`")


class Error(Exception):
    """Every failure of pdatalog: what went wrong, where, and what to do about it."""

    label = "error"

    def __init__(self, message: str, place: Place | Cell | None = None, hint: str | None = None) -> None:
        super().__init__(message, place, hint)
        self.message = message
        self.place = place
        self.hint = hint

    def __str__(self) -> str:
        lines = [printable(self.message)]
        if self.place is not None:
            lines.append(f" --> {printable(str(self.place))}")
        if isinstance(self.place, Place):
            lines += self.place.quote()
        if self.hint:
            lines.append(f" hint: {printable(self.hint)}")
        return "\n".join(lines)


class ProgramError(Error):
    """A fault in a program or a query."""


class NotANumber(ProgramError):
    """Text where a number is needed. It keeps the text, so that the cell that holds it can be named."""

    text = ""

    def about(self, text: object) -> NotANumber:
        self.text = str(text)
        return self


class DataError(Error):
    """A file or table that cannot be read or written."""


class MissingColumn(DataError):
    column = ""


class UsageError(Error):
    """An option or argument that makes no sense."""


class BudgetError(Error):
    """Work that needs more time or memory than it may take."""


class ClusterError(Error):
    """A scheduler or its workers that cannot be used."""


class ProgramWarning(Error):
    """Something legal that is probably a mistake. It is reported, never raised."""

    label = "warning"


def raise_first(errors: Sequence[Error]) -> None:
    if errors:
        raise errors[0]


def out_of_memory() -> BudgetError:
    hint = "ask a narrower query, set `--min-probability`, or write the answers in parts with `--output FOLDER/`"
    return BudgetError(f"there is not enough memory: this process may have {memory_limit() / 2**30:.2g} GB", hint=hint)


@contextmanager
def within_limits() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise out_of_memory() from None
    except RecursionError:
        hint = "let fewer predicates in a row depend on their callers for their bindings"
        raise ProgramError("this program is nested too deeply", hint=hint) from None
    except ImportError, OSError, RuntimeError:
        # A library that cannot be mapped, or a thread that cannot start, does not say why.
        if address_space_left() < _ROOM_FOR_A_LIBRARY:
            raise out_of_memory() from None
        raise


def optional_module(name: str, extra: str, purpose: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        hint = f'in the folder of pdatalog\'s source, run: pip install ".[{extra}]"'
        raise UsageError(f"{purpose} needs `{name.partition('.')[0]}`, from the extra `{extra}`", hint=hint) from None
