"""One writer for each format: a table for people, CSV, TSV, JSON lines, Parquet and xlsx."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO
lazy import json

from pdatalog.common.errors import UsageError, printable
from pdatalog.common.files import replacing
from pdatalog.common.log import notices
from pdatalog.common.values import Value, plain
from pdatalog.results.answers import Answers, blocks
from pdatalog.results.tables import MEASURES, NO_ANSWERS, Table, numbers_as_text, rows_as_text, table_of
lazy from pdatalog.results.parquet import write_file
lazy from pdatalog.results.workbooks import write_workbook

type Destination = str | os.PathLike[str] | IO[str]
# In blocks, without their line breaks.
type Lines = Iterator[list[str]]

FORMATS = ("table", "csv", "tsv", "jsonl", "parquet", "xlsx")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NEEDS_QUOTES = {"\t": re.compile(r'^"'), **{mark: re.compile(rf'["{mark}\n\r]') for mark in ",;|"}}
# Line breaks and tabs, which a CSV field holds and which do a terminal no harm.
_LAYOUT = re.compile(r"(\r?\n|\t)")
# Characters: one long text should not push every other row off the screen.
_WIDEST_PADDING = 100


def write_answers(answers: Answers | Sequence[Answers], destination: Destination, format: str | None = None) -> None:
    """Write to a stream, or to a file that is replaced only once complete. Its name implies the format."""
    queries = [answers] if isinstance(answers, Answers) else list(answers)
    variables = list(dict.fromkeys(name for each in queries for name in each.variables))
    # Without a query there is still a header.
    tables = [table_of(each, variables) for each in queries] or [NO_ANSWERS]
    write_tables(tables, destination, format, _listing(queries))


def write_tables(tables: Sequence[Table], destination: Destination, format: str | None, for_people: Lines) -> None:
    """The tables have the same columns. `for_people` is what the format `table` writes."""

    def write_text(stream: IO[str]) -> None:
        if format == "table":
            lines = for_people
        elif format == "jsonl":
            lines = (block for table in tables for block in _json_lines(table))
        else:
            lines = _delimited(tables, "," if format == "csv" else "\t", stream.isatty())
        stream.writelines("\n".join(block) + "\n" for block in lines)

    if not isinstance(destination, (str, os.PathLike)):
        format = format_for(None, format)
        write_text(destination)
        return
    format = format_for(destination, format)
    with replacing(Path(destination)) as path:
        if format in ("parquet", "xlsx"):
            (write_file if format == "parquet" else write_workbook)(tables, path)
        else:
            with path.open("w", encoding="utf-8", newline="") as stream:
                write_text(stream)


def format_for(path: str | os.PathLike[str] | None, format: str | None) -> str:
    if format is None:
        format = "table" if path is None else Path(path).suffix.lower().removeprefix(".").replace("txt", "table")
    if format not in FORMATS:
        hint = f"end the file's name in .csv, .tsv, .xlsx, .jsonl or .parquet, or give a format: {', '.join(FORMATS)}"
        raise UsageError(f"cannot tell how to write `{path or format}`", hint=hint)
    if format in ("parquet", "xlsx") and path is None:
        raise UsageError(
            f"{format.replace('parquet', 'Parquet')} can only be written to a file", hint="name one with `--output`"
        )
    return format


def aligned(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    lines = [list(map(printable, row)) for row in (header, *rows)]
    widths = [min(max(map(len, column)), _WIDEST_PADDING) for column in zip(*lines)]
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]


def _listing(queries: Sequence[Answers]) -> Lines:
    """Each answer beside its probability, without a header."""
    for number, answers in enumerate(queries):
        if number and (answers.variables or queries[number - 1].variables):
            yield [""]
        if not answers:
            yield [printable(f"no answers to {answers.query}")]
        width = 0
        for block, texts in zip(blocks(len(answers)), answers.texts()):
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


def _json_lines(table: Table) -> Lines:
    """Filling in a pattern converts each distinct value once, where `json.dumps` would do so in every row."""
    if isinstance(answers := table.get("answer"), Answers):
        table = table_of(answers)
    members = [f"{json.dumps(name).replace('%', '%%')}: %s" for name in table]
    if isinstance(answers, Answers):
        variables = slice(1, -len(MEASURES))
        members[variables] = ['"bindings": {' + ", ".join(members[variables]) + "}"]
    pattern, quoted = "{" + ", ".join(members) + "}", json.encoder.encode_basestring_ascii
    for rows in rows_as_text(table, lambda v: quoted(v) if isinstance(v, str) else json.dumps(v), missing="null"):
        yield list(map(pattern.__mod__, rows))


def _delimited(tables: Sequence[Table], separator: str, for_terminal: bool) -> Lines:
    """Quotes each distinct value once, where `csv.writer` would do so in every row."""
    with harmless_cells(separator, for_terminal) as cell:
        yield [separator.join(map(cell, tables[0]))]
        for table in tables:
            yield from (list(map(separator.join, rows)) for rows in rows_as_text(table, cell))


@contextmanager
def harmless_cells(separator: str, for_terminal: bool = False) -> Iterator[Callable[[Value], str]]:
    """Yields what makes a value a cell of CSV or TSV, and in the end says how it has changed any."""
    changes = set[str]()

    def cell(value: Value) -> str:
        if not isinstance(value, str):
            return plain(value)
        if _FORMULA.match(value):
            value = f"'{value}"
            changes.add("text that a spreadsheet would run as a formula got a leading '")
        if not value.isprintable():
            # Also in a file or a pipe, which may well end on a terminal.
            pieces = [value] if for_terminal or separator == "\t" else _LAYOUT.split(value)
            pieces[::2] = map(printable, pieces[::2])
            if (shown := "".join(pieces)) != value:
                value = shown
                changes.add("control characters are spelled out, as in \\t or \\x1b")
        return quoted_cell(value, separator)

    yield cell
    for change in sorted(changes, reverse=True):
        notices.warning("%s; jsonl and Parquet are exact", change)


def quoted_cell(text: str, separator: str) -> str:
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES[separator].search(text) else text
