"""Finding and reading program files, and following their `@include`s."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import IO

from pdatalog.common.errors import Error, Place, ProgramError, Source, suggestion
from pdatalog.common.files import check_input
from pdatalog.common.values import composed
from pdatalog.language.checks import collecting
from pdatalog.language.parser import parse
from pdatalog.language.syntax import Include, Input, Statement

# A path, the name of a shipped program, or an open binary file.
type ProgramFile = str | os.PathLike[str] | IO[bytes]

_SUFFIXES = ("", ".pdl", ".pl")
# A library user may load one short program for each of many small jobs.
_MOST_CHARACTERS_CACHED = 10_000
_parse_again = lru_cache(16)(parse)


def shipped_programs() -> dict[str, Path]:
    """Their paths by name. They lie inside the installed package, and beside it in a checkout."""
    package = Path(__file__).parents[1]
    folder = package / "programs" if (package / "programs").is_dir() else package.parent / "programs"
    return {path.stem: path for path in sorted(folder.glob("*.pdl"))}


def locate(name: str, folder: Path, place: Place | None = None, unless: Path | None = None) -> Path:
    """The file of that name, or else the shipped program. A file does not include itself."""
    try:
        for path in (folder / (name + suffix) for suffix in _SUFFIXES):
            if path.exists() and not path.is_dir() and path.resolve() != unless:
                return path
    except OSError, ValueError:
        pass
    shipped = shipped_programs()
    if found := shipped.get(name.removesuffix(".pdl")):
        return found
    hint = suggestion(name, shipped) or f"check the path; the shipped programs are: {', '.join(shipped)}"
    raise ProgramError(f"there is no program `{name}`", place, hint)


def _portable(name: str, folder: Path) -> str:
    """A path that was written on Windows finds its file on other systems too."""
    return name if "\\" not in name or os.path.lexists(folder / name) else name.replace("\\", "/")


def decode(content: bytes, name: str) -> Source:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as fault:
        line = content.count(b"\n", 0, fault.start) + 1
        raise ProgramError(f"{name} is not UTF-8 text (line {line})", hint="save it as UTF-8") from None
    if "\0" in text:
        raise ProgramError(f"{name} is not UTF-8 text: it has NUL bytes", hint="save it as UTF-8")
    return source_of(text, name)


def source_of(text: str, name: str) -> Source:
    return Source(name, composed(text).removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))


def read_source(path: Path) -> Source:
    check_input(path)
    try:
        return decode(path.read_bytes(), str(path))
    except OSError as fault:
        raise ProgramError(f"cannot read {path}: {fault.strerror}") from None


class Reader:
    """Gathers the statements of several texts, reading each file once."""

    def __init__(self, programs: Sequence[Source | ProgramFile], already_read: frozenset[Path] = frozenset()) -> None:
        self.statements: list[Statement] = []
        self.errors: list[Error] = []
        self.files = set(already_read)
        pending = list(reversed(programs))
        while pending:
            with collecting(self.errors):
                pending += reversed(self._read_one(pending.pop()))

    def _read_one(self, program: Source | ProgramFile) -> list[Path]:
        """Returns the files that it includes."""
        folder, this_file = Path(), None
        if isinstance(program, (str, os.PathLike)):
            program = locate(os.fspath(program), folder)
            folder, this_file = program.parent, program.resolve()
            if this_file in self.files:
                return []
            self.files.add(this_file)
            program = read_source(program)
        elif not isinstance(program, Source):
            program = decode(program.read(), str(getattr(program, "name", "<program>")))
        statements, errors = (_parse_again if len(program.text) < _MOST_CHARACTERS_CACHED else parse)(program)
        self.errors += errors
        included = []
        for statement in statements:
            if isinstance(statement, Include):
                with collecting(self.errors):
                    included.append(locate(_portable(statement.name, folder), folder, statement.place, this_file))
                continue
            if isinstance(statement, Input) and statement.path is not None:
                statement = replace(statement, path=str(folder.absolute() / _portable(statement.path, folder)))
            self.statements.append(statement)
        return included
