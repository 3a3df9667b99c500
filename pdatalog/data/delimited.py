"""CSV and TSV files. The declared columns find the header and the separator, so nothing is guessed."""

import csv
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice, tee
from operator import itemgetter
from pathlib import Path
from typing import Any
lazy import gzip

lazy import pyarrow
lazy import pyarrow.csv

from pdatalog.common.arrays import Array, Numbering, concatenate
from pdatalog.common.errors import Cell, DataError, ProgramWarning
from pdatalog.common.log import progress, report_progress
from pdatalog.data.headers import (
    LINES_BEFORE_A_HEADER,
    Candidate,
    Encoding,
    Header,
    declared_columns,
    facts_below,
    find_header,
)
from pdatalog.language.syntax import Facts, Input
lazy from pdatalog.data.sheets import Sheet
lazy from pdatalog.data.typed import encoded

_SEPARATORS = "\t,;|"
# Few enough to stay in the cache while each column is taken from them.
_ROWS_PER_CHUNK = 256
# About half a million rows.
_CHUNKS_PER_REPORT = 2048
# Characters: a cell may hold a whole document.
_LONGEST_FIELD = 1 << 30
# A smaller file does not repay the loading of Arrow.
_BYTES_FOR_ARROW = 1 << 24
_WHOLLY_QUOTED = re.compile(r'"((?:[^"]|"")*+)"')


def read_delimited(path: Path, table: Input, warnings: list[ProgramWarning]) -> Facts:
    names = [column.name for column in declared_columns(table)]
    layout = _by_position(path, names) if table.headerless else header_of(path, names, warnings)

    def read(unread: list[int]) -> list[Encoding]:
        encodings = _plain_columns(path, layout, unread) or _any_columns(path, layout, unread)
        return [(_tidied(distinct, layout.way), codes) for distinct, codes in encodings]

    return facts_below(layout, table, path, read, partial(_locate, path, layout))


def header_of(path: Path, names: Sequence[str], warnings: list[ProgramWarning]) -> Header:
    return find_header(_readings(path, has_header=True), names, path, warnings)


def delimited_sheet(path: Path, names: Sequence[str], warnings: list[ProgramWarning], most: int | None) -> Sheet:
    """The first of its `original` rows is all that stands above the data."""
    layout = separator, skipped, header, _ = header_of(path, names, warnings)
    with _lines(path, "utf-8") as stream, _rows(path, separator, skipped) as reader:
        written, rows, taken = ["".join(islice(stream, skipped))], {}, 0
        for number, cells in enumerate(islice(reader, most), skipped + 1):
            written.append("".join(islice(stream, reader.line_num - taken)))
            taken = reader.line_num
            if not _is_blank(cells):
                if names and (fault := _fault(cells, layout)):
                    raise DataError(fault[0], Cell(str(path), skipped + taken), fault[1])
                rows[number] = cells + [""] * (len(header) - len(cells))
    columns = [_tidied([cells[position] for cells in rows.values()], separator) for position in range(len(header))]
    return Sheet(path, "tsv" if separator == "\t" else "csv", layout, list(rows), columns, written)


def _locate(path: Path, layout: Header, row: int, column: str | None) -> Cell:
    # A program may outlive its files, or be unpickled where they never were.
    if not path.is_file():
        return Cell(str(path), row + 1, column, "row")
    with _rows(path, layout.way, layout.skipped) as reader:
        lines = (reader.line_num for cells in reader if not _is_blank(cells))
        return Cell(str(path), layout.skipped + next(islice(lines, row, None), 0), column)


def _any_columns(path: Path, layout: Header, unread: list[int]) -> list[Encoding]:
    """The declared columns, and then the `unread` ones, of which only the distinct cells matter."""
    numberings = [Numbering[str]() for _ in (*layout.positions, *unread)]
    parts: list[list[Array]] = [[] for _ in numberings]
    for rows in _checked_chunks(path, layout):
        for position, numbering, codes in zip(layout.positions, numberings, parts):
            codes.append(numbering(map(itemgetter(position), rows)))
        for position, numbering in zip(unread, numberings[len(layout.positions) :]):
            numbering(row[position] for row in rows if position < len(row))
    return [(numbering.items, concatenate(codes)) for numbering, codes in zip(numberings, parts)]


def _plain_columns(path: Path, layout: Header, unread: list[int]) -> list[Encoding] | None:
    """The same through Arrow, for a large file of full rows. Arrow knows no line of a fault, and quotes differently."""
    separator, skipped, header, positions = layout
    if path.stat().st_size < _BYTES_FOR_ARROW or path.suffix.lower() == ".gz" or not header[-1]:
        return None
    with path.open(encoding="latin-1", newline="") as lines:
        start = sum(map(len, islice(lines, skipped)))
    names = list(map(str, range(len(header))))
    batches = []
    try:
        with pyarrow.OSFile(str(path)) as stream:
            # From the header's line break, as Arrow would drop a byte order mark from the first row.
            stream.seek(max(start - 1, 0))
            for batch in pyarrow.csv.open_csv(
                stream,
                pyarrow.csv.ReadOptions(column_names=names, use_threads=False),
                pyarrow.csv.ParseOptions(delimiter=separator, quote_char=False),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pyarrow.string())),
            ):
                if separator != "\t" and any(b'"' in bytes(column.buffers()[-1]) for column in batch.columns):
                    return None
                batches.append(batch.select([*positions, *unread]))
                report_progress(f"reading {path.name}", stream.tell(), stream.size())
    except pyarrow.ArrowInvalid:
        return None
    if not batches:
        return None
    encodings = [(list(cells), codes) for cells, codes in map(encoded, pyarrow.Table.from_batches(batches).columns)]
    return None if _may_be_unusual(encodings[0][0], layout) else encodings


def _may_be_unusual(first_cells: Iterable[str], layout: Header) -> bool:
    """Whether a row with one of these cells in its first declared column could be blank, or the header again."""
    return not {"", '""', layout.names[layout.positions[0]]}.isdisjoint(map(str.strip, first_cells))


@contextmanager
def _lines(path: Path, encoding: str = "utf-8-sig") -> Iterator[Iterator[str]]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=encoding, newline="") as lines:
            yield lines
    except UnicodeDecodeError:
        raise _not_utf8(path) from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as fault:
        hint = "fetch or compress it again"
        raise DataError(f"this gzip file is damaged or cut short: {fault}", Cell(str(path)), hint) from None
    except OSError as fault:
        raise DataError(f"this file cannot be read: {fault.strerror}", Cell(str(path))) from None


def _not_utf8(path: Path) -> DataError:
    return DataError("this file is not UTF-8 text", Cell(str(path)), "save it as `CSV UTF-8`")


def _reader(lines: Iterator[str] | Sequence[str], separator: str) -> Any:
    if separator == "\t":
        return csv.reader(lines, delimiter=separator, quoting=csv.QUOTE_NONE)
    return csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=True)


@contextmanager
def _rows(path: Path, separator: str, skipped: int) -> Iterator[Any]:
    limit = csv.field_size_limit(_LONGEST_FIELD)
    with _lines(path) as lines:
        reader = _reader(islice(lines, skipped, None), separator)
        try:
            yield reader
        except csv.Error as fault:
            hint = 'a cell that starts with " must end with ", and doubles every " inside; look here and above'
            place = Cell(str(path), skipped + reader.line_num)
            raise DataError(f"the quotes do not match: {fault}", place, hint) from None
        finally:
            csv.field_size_limit(limit)


def _tidied(cells: list[str], separator: str) -> list[str]:
    cells = [cell.strip() for cell in cells]
    if separator != "\t":
        return cells
    return [
        match[1].replace('""', '"').strip() if cell[:1] == '"' and (match := _WHOLLY_QUOTED.fullmatch(cell)) else cell
        for cell in cells
    ]


def _is_blank(cells: Sequence[str]) -> bool:
    return not "".join(cells).replace('""', "").strip()


def _readings(path: Path, has_header: bool) -> Iterator[Candidate]:
    """The first rows that are not blank, with the lines that they end on.

    Each is split in every way, the file name's own separator first.
    """
    separators = sorted(_SEPARATORS, key=lambda separator: (separator == ",") != (".csv" in path.name.lower()))
    with _lines(path) as lines:
        ahead = tee(lines, 1)[0]
        for skipped in range(LINES_BEFORE_A_HEADER):
            if has_header:
                # Between tabs, only a header's quotes may hold a line break.
                wrapped = csv.reader(islice(tee(ahead, 1)[0], LINES_BEFORE_A_HEADER), delimiter="\t", strict=True)
                with suppress(csv.Error):
                    if len(cells := next(wrapped, [])) > 1 and wrapped.line_num > 1:
                        yield skipped + wrapped.line_num, "\t", _tidied(cells, ",")
            for separator in separators:
                # A quoted cell may go on in the next lines.
                reader = _reader(islice(tee(ahead, 1)[0], LINES_BEFORE_A_HEADER), separator)
                try:
                    cells = _tidied(next(reader, []), separator)
                except csv.Error:
                    continue
                if any("\0" in cell for cell in cells):
                    raise _not_utf8(path)
                if not _is_blank(cells):
                    yield skipped + reader.line_num, separator, cells
            next(ahead, None)


def _by_position(path: Path, names: list[str]) -> Header:
    readings = list(_readings(path, has_header=False))
    if not readings:
        return Header("\t", 0, names, list(range(len(names))))
    for line, separator, cells in readings:
        starts = line - sum(len(cell.splitlines()[1:]) for cell in cells)
        if starts <= readings[0][0] and len(cells) >= len(names):
            if [cell.lower() for cell in cells] == [name.lower() for name in names]:
                raise DataError("this file has a header", Cell(str(path), line), "remove `headerless`")
            return Header(separator, 0, ["?" if cell else "" for cell in cells], list(range(len(names))))
    hint = "separate the cells with tabs, commas or semicolons, and remove any title"
    raise DataError(f"this row does not have {len(names)} cells", Cell(str(path), readings[0][0]), hint)


def _checked_chunks(path: Path, layout: Header) -> Iterator[list[list[str]]]:
    """The rows that are not blank. Only a chunk that looks unusual is examined row by row."""
    (separator, skipped, header, positions), passed = layout, 0
    with _rows(path, separator, skipped) as reader:
        for chunk, rows in enumerate(iter(lambda: list(islice(reader, _ROWS_PER_CHUNK)), []), 1):
            usual = header[-1] and set(map(len, rows)) == {len(header)}
            if not usual or _may_be_unusual(map(itemgetter(positions[0]), rows), layout):
                rows = [row for row in rows if not _is_blank(row)]
                for number, row in enumerate(rows, passed):
                    if fault := _fault(row, layout):
                        raise DataError(fault[0], _locate(path, layout, number, None), fault[1])
            passed += len(rows)
            yield rows
            if chunk % _CHUNKS_PER_REPORT == 0:
                progress.info("reading %s: %s rows", path.name, f"{chunk * _ROWS_PER_CHUNK:,}")


def _fault(row: list[str], layout: Header) -> tuple[str, str] | None:
    """Empty cells after the last column are no fault: spreadsheets write them."""
    header = layout.names
    width = max(*layout.positions, *(position for position, name in enumerate(header) if name)) + 1
    if len(row) < width or not _is_blank(row[len(header) :]):
        hint = "add what is missing, or put a cell that holds the separator in double quotes"
        return f"this row has {len(row)} cells, not {width}: `{layout.way.join(row)[:80]}`", hint
    if layout.skipped and [cell.strip() for cell in row] == header:
        return "this row repeats the header", "remove it"
    return None
