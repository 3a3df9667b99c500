"""Tables as Parquet: one file, or a folder of parts that read as one table."""

import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

lazy import pyarrow
lazy import pyarrow.compute
lazy import pyarrow.parquet

from pdatalog.common.files import replacing_folder
from pdatalog.common.values import Value, canonical, spell
from pdatalog.data.columns import SPELLED
from pdatalog.data.frames import TYPES_KEY
from pdatalog.results.answers import Answers, Binding, blocks
from pdatalog.results.tables import MEASURES, Column, Table, size_of, table_of

# A column's type for our reader, if it holds constants, and for Arrow.
type Storage = tuple[str | None, str]

# Narrow enough to tell our parts from those of Spark and Arrow.
_PARTS = f"part-{'[0-9]' * 6}.parquet"
# Groups this large compress well, and one group's texts still take little memory.
_ROWS_PER_GROUP = 1 << 18


class Written(NamedTuple):
    answers: int
    estimates: int


def write_file(tables: Sequence[Table], path: Path) -> dict[str, Storage]:
    """The tables have the same columns. Returns how each is stored."""
    types = {name: _storage([table[name] for table in tables]) for name in tables[0]}
    schema, repetitive = _schema(types), [name for name in types if not isinstance(tables[0][name], Answers)]
    with pyarrow.parquet.ParquetWriter(path, schema, use_dictionary=repetitive) as writer:
        for table in tables:
            columns = [_slicer(column, types[name]) for name, column in table.items()]
            for rows in blocks(size_of(table), _ROWS_PER_GROUP):
                writer.write_batch(pyarrow.record_batch([column(rows) for column in columns], schema=schema))
    return types


def write_parts(folder: Path, queries: Iterable[Iterable[Answers]]) -> Written:
    """The folder is replaced only when it is complete."""
    files: dict[Path, dict[str, Storage]] = {}
    samples: dict[str, list[Value]] = {}
    written = Written(0, 0)
    with replacing_folder(folder, _PARTS) as partial:
        for answers in (part for parts in queries for part in parts):
            path = partial / f"part-{len(files):06}.parquet"
            files[path] = write_file([table_of(answers)], path)
            for name, (_, values) in answers.bindings.items():
                samples[name] = _telling([*samples.get(name, ()), *values])
            written = Written(written.answers + len(answers), written.estimates + answers.estimates)
        names = ("answer", *samples, *MEASURES)
        for path, types in files.items():
            common = {name: _stored_as(samples[name]) if name in samples else types[name] for name in names}
            if types != common:
                _retype(path, types, common)
    return written


def _telling(values: list[Value]) -> list[Value]:
    """The few that decide a column's type."""
    whole = [value for value in values if isinstance(value, int)]
    return [*{type(value): value for value in values}.values(), *sorted(whole, key=abs)[-1:]]


def _retype(path: Path, present: dict[str, Storage], common: dict[str, Storage]) -> None:
    """A part need not have had every variable, nor every kind of constant."""
    table = pyarrow.parquet.read_table(path)
    columns = dict(zip(table.column_names, table.columns))
    for name, storage in common.items():
        if name not in present:
            columns[name] = pyarrow.nulls(len(table), storage[1])
        elif present[name] != storage:
            values = table[name].to_pylist()
            columns[name] = _array([canonical(each) if isinstance(each, float) else each for each in values], storage)
    pyarrow.parquet.write_table(pyarrow.table(columns, _schema(common)), path)


def _schema(types: dict[str, Storage]) -> Any:
    kinds = {name: kind for name, (kind, _) in types.items() if kind}
    return pyarrow.schema([(name, arrow) for name, (_, arrow) in types.items()], {TYPES_KEY: json.dumps(kinds)})


def _slicer(column: Column, storage: Storage) -> Callable[[slice], Any]:
    """Gives some of its rows to Arrow."""
    if isinstance(column, Binding):
        values = _array(column.values, storage)
        return lambda rows: values.take(column.codes[rows])
    if column is None:
        return lambda rows: pyarrow.nulls(rows.stop - rows.start, storage[1])
    if not isinstance(column, Answers):
        return lambda rows: pyarrow.array(column[rows], from_pandas=True)
    if not column.bindings:
        return lambda rows: [column.query] * len(column)
    spelled = {name: _slicer(binding, (SPELLED, "string")) for name, binding in column.bindings.items()}
    return lambda rows: pyarrow.compute.binary_join_element_wise(
        *[spelled[piece](rows) if i % 2 else piece for i, piece in enumerate(column.template)], ""
    )


def _array(values: list[Value], storage: Storage) -> Any:
    kind, arrow_type = storage
    return pyarrow.array(list(map(spell, values)) if kind == SPELLED else values, arrow_type)


def _storage(pieces: list[Column]) -> Storage:
    first = pieces[0]
    if first is None or isinstance(first, Binding):
        return _stored_as([value for piece in pieces if isinstance(piece, Binding) for value in piece.values])
    return None, "string" if isinstance(first, Answers) else first.dtype.name


def _stored_as(values: list[Value]) -> Storage:
    """Mixed values are spelled as in a program."""
    numbers = [value for value in values if not isinstance(value, str)]
    if not numbers:
        return "text", "string"
    if len(numbers) == len(values):
        if all(isinstance(number, int) and abs(number) < 2**63 for number in numbers):
            return "number", "int64"
        if all(isinstance(number, float) or abs(number) <= 2**53 for number in numbers):
            return "number", "float64"
    return SPELLED, "string"
