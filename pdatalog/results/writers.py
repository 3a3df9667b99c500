"""Writing answers as a table for the terminal, CSV, TSV, JSON lines or Parquet."""

import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import IO

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.common.errors import UsageError, printable
from pdatalog.common.files import replacing
from pdatalog.common.log import notices
from pdatalog.common.values import Value, plain
from pdatalog.results.answers import Answers
from pdatalog.results.parquet import MEASURES, write_file

FORMATS = ("table", "csv", "tsv", "jsonl", "parquet")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NEEDS_QUOTES = {",": re.compile(r'[",\n\r]'), "\t": re.compile(r'^"')}
# Line breaks and tabs, which a CSV field holds and which do a terminal no harm.
_LAYOUT = re.compile(r"(\r?\n|\t)")
_WIDEST_PADDING = 100


def write_answers(
    answers: Answers | Sequence[Answers], destination: str | os.PathLike[str] | IO[str], format: str | None = None
) -> None:
    """Write to a stream, or to a file that is replaced only once complete. Its name implies the format."""
    tables = [answers] if isinstance(answers, Answers) else list(answers)
    format = format_for(destination if isinstance(destination, (str, os.PathLike)) else None, format)
    write_to(destination, format, partial(_lines, tables), partial(write_file, tables))


def write_to(
    destination: str | os.PathLike[str] | IO[str],
    format: str,
    lines: Callable[[str, bool], Iterator[list[str]]],
    write_parquet: Callable[[Path], object],
) -> None:
    """`lines` gives them in blocks, for a format and for a terminal or not."""
    if not isinstance(destination, (str, os.PathLike)):
        destination.writelines("\n".join(block) + "\n" for block in lines(format, destination.isatty()))
        return
    with replacing(Path(destination)) as path:
        if format == "parquet":
            write_parquet(path)
        else:
            with path.open("w", encoding="utf-8", newline="") as stream:
                write_to(stream, format, lines, write_parquet)


def format_for(path: str | os.PathLike[str] | None, format: str | None) -> str:
    if format is None:
        format = "table" if path is None else Path(path).suffix.lower().removeprefix(".").replace("txt", "table")
    if format not in FORMATS:
        hint = f"end the file's name in .csv, .tsv, .jsonl or .parquet, or give a format: {', '.join(FORMATS)}"
        raise UsageError(f"cannot tell how to write `{path or format}`", hint=hint)
    if format == "parquet" and path is None:
        raise UsageError("Parquet can only be written to a file", hint="name one with `--output`")
    return format


def _lines(tables: list[Answers], format: str, for_terminal: bool) -> Iterator[list[str]]:
    if format == "table":
        return (block for number, table in enumerate(tables) for block in _table(table, number, tables))
    if format == "jsonl":
        return (block for table in tables for block in _jsonl(table))
    return _delimited(tables, Delimited(format, for_terminal))


def numbers_as_text(column: Array, show: Callable[[float], str] = repr) -> list[str]:
    distinct, positions = np.unique(column, return_inverse=True)
    return np.array(list(map(show, distinct.tolist())), object).take(positions).tolist()


def _columns(answers: Answers, show: Callable[[Value], str]) -> Iterator[tuple[list[str], dict[str, list[str]]]]:
    """In blocks: the answers' texts, and the other columns by name."""
    shown = {name: binding.mapped(show) for name, binding in answers.bindings.items()}
    methods, exact = answers.methods, answers.is_exact
    for block, texts in zip(answers.blocks(), answers.texts()):
        columns = {name: shown[name].take(binding.codes[block]).tolist() for name, binding in answers.bindings.items()}
        columns["probability"] = columns["lower"] = columns["upper"] = numbers_as_text(answers.probabilities[block])
        if not exact:
            columns["lower"], columns["upper"] = (
                numbers_as_text(answers.lower[block]),
                numbers_as_text(answers.upper[block]),
            )
        columns["method"] = methods[block].tolist()
        yield texts, columns


def _table(answers: Answers, number: int, tables: list[Answers]) -> Iterator[list[str]]:
    if number and (answers.variables or tables[number - 1].variables):
        yield [""]
    if not answers:
        yield [printable(f"no answers to {answers.query}")]
    width = 0
    for block, texts in zip(answers.blocks(), answers.texts()):
        if not "".join(texts).isprintable():
            texts = list(map(printable, texts))
        width = width or min(max(map(len, texts)), _WIDEST_PADDING)
        chances = numbers_as_text(answers.probabilities[block], "{:.10g}".format)
        if not answers.is_exact:
            chances = [
                chance if method == "exact" else f"{estimate:.4g}  [{lower:.4g}, {upper:.4g}] {method}"
                for chance, (_, _, estimate, lower, upper, method) in zip(chances, answers[block])
            ]
        yield list(map(f"%-{width}s  %s".__mod__, zip(texts, chances)))


def _jsonl(answers: Answers) -> Iterator[list[str]]:
    bindings = ", ".join(f"{json.dumps(name)}: %s" for name in answers.variables)
    line = f'{{"answer": %s, "bindings": {{{bindings}}}, "probability": %s, "lower": %s, "upper": %s, "method": "%s"}}'
    for texts, columns in _columns(answers, json.dumps):
        yield list(map(line.__mod__, zip(map(json.encoder.encode_basestring_ascii, texts), *columns.values())))


def _delimited(tables: list[Answers], delimited: Delimited) -> Iterator[list[str]]:
    names, joined = [*_variables(tables), *MEASURES], delimited.separator.join
    yield [joined(["answer", *names])]
    for answers in tables:
        for texts, columns in _columns(answers, delimited.cell):
            cells = [columns.get(name) or repeat("") for name in names]
            yield list(map(joined, zip(map(delimited.cell, texts), *cells)))
    delimited.finish()


class Delimited:
    def __init__(self, format: str, for_terminal: bool) -> None:
        self.separator, self._for_terminal = "," if format == "csv" else "\t", for_terminal
        self._defused = self._spelled_out = False

    def finish(self) -> None:
        if self._defused:
            notices.warning(
                "text that a spreadsheet would run as a formula got a leading '; jsonl and Parquet are exact"
            )
        if self._spelled_out:
            notices.warning("control characters are spelled out, as in \\t or \\x1b; jsonl and Parquet are exact")

    def cell(self, value: Value) -> str:
        if not isinstance(value, str):
            return plain(value)
        if _FORMULA.match(value):
            value, self._defused = f"'{value}", True
        if not value.isprintable():
            # Also in a file or a pipe, which may well end on a terminal.
            pieces = [value] if self._for_terminal or self.separator == "\t" else _LAYOUT.split(value)
            pieces[::2] = map(printable, pieces[::2])
            if (shown := "".join(pieces)) != value:
                value, self._spelled_out = shown, True
        return '"' + value.replace('"', '""') + '"' if _NEEDS_QUOTES[self.separator].search(value) else value


def _variables(tables: list[Answers]) -> list[str]:
    return list(dict.fromkeys(name for answers in tables for name in answers.variables))
