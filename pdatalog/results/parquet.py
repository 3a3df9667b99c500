"""Answers as Parquet: one file, or a folder of parts that read as one table."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pdatalog.common.files import replacing_folder
from pdatalog.common.probabilities import METHOD_NAMES
from pdatalog.common.values import Value, canonical, spell
from pdatalog.data.columns import SPELLED
from pdatalog.data.frames import TYPES_KEY
from pdatalog.results.answers import Answers

MEASURES = ["probability", "lower", "upper", "method"]
# Narrow enough to tell our parts from those of Spark and Arrow.
_PARTS = f"part-{'[0-9]' * 6}.parquet"
_ROWS_PER_GROUP = 1 << 18


class Written(NamedTuple):
    answers: int
    estimates: int


def write_file(tables: Sequence[Answers], path: Path) -> dict[str, tuple[str, str]]:
    """Returns the type of each variable's column."""
    import pyarrow
    import pyarrow.parquet

    names = dict.fromkeys(name for answers in tables for name in answers.variables)
    types = {
        name: stored_as([v for own in tables if name in own.bindings for v in own.bindings[name].values])
        for name in names
    }
    schema, methods = _schema(types), pyarrow.array(METHOD_NAMES)
    with pyarrow.parquet.ParquetWriter(path, schema, use_dictionary=[*names, *MEASURES]) as writer:
        for answers in tables:
            stored = {name: arrow_values(own.values, *types[name]) for name, own in answers.bindings.items()}
            spelled = {name: arrow_values(own.values, SPELLED, "string") for name, own in answers.bindings.items()}
            for start in range(0, len(answers), _ROWS_PER_GROUP):
                rows = slice(start, start + _ROWS_PER_GROUP)
                *chances, method = answers.result.take(rows)
                codes = {name: own.codes[rows] for name, own in answers.bindings.items()}
                pieces = [spelled[each].take(codes[each]) if i % 2 else each for i, each in enumerate(answers.template)]
                columns = [stored[name].take(codes[name]) if name in stored else [None] * len(method) for name in names]
                table = [_joined(pieces, len(method)), *columns, *chances, methods.take(method)]
                writer.write_batch(pyarrow.record_batch(table, schema=schema))
    return types


def write_parts(folder: Path, queries: Iterable[Iterable[Answers]]) -> Written:
    """The folder is replaced only when it is complete."""
    files: dict[Path, dict[str, tuple[str, str]]] = {}
    samples: dict[str, list[Value]] = {}
    written = Written(0, 0)
    with replacing_folder(folder, _PARTS) as partial:
        for answers in (part for parts in queries for part in parts):
            path = partial / f"part-{len(files):06}.parquet"
            files[path] = write_file([answers], path)
            for name, (_, values) in answers.bindings.items():
                samples[name] = _telling([*samples.get(name, ()), *values])
            written = Written(written.answers + len(answers), written.estimates + answers.estimates)
        common = {name: stored_as(values) for name, values in samples.items()}
        for path in (path for path, types in files.items() if types != common):
            _retype(path, files[path], common)
    return written


def _telling(values: list[Value]) -> list[Value]:
    """The few that decide a column's type."""
    whole = [value for value in values if isinstance(value, int)]
    return [*{type(value): value for value in values}.values(), *sorted(whole, key=abs)[-1:]]


def _retype(path: Path, own: Mapping[str, tuple[str, str]], common: Mapping[str, tuple[str, str]]) -> None:
    """A part need not have had every variable, nor every kind of constant."""
    import pyarrow
    import pyarrow.parquet

    table = pyarrow.parquet.read_table(path)
    columns = dict(zip(table.column_names, table.columns))
    for name, types in common.items():
        if name not in own:
            columns[name] = pyarrow.nulls(len(table), types[1])
        elif own[name] != types:
            columns[name] = arrow_values(
                [v if isinstance(v, str) else canonical(v) for v in table[name].to_pylist()], *types
            )
    pyarrow.parquet.write_table(pyarrow.table(columns, _schema(common)), path)


def _schema(types: Mapping[str, tuple[str, str]]) -> Any:
    import pyarrow

    fields = [("answer", "string"), *((name, own[1]) for name, own in types.items())]
    kinds = {name: own[0] for name, own in types.items()}
    return pyarrow.schema([*fields, *zip(MEASURES, ["float64"] * 3 + ["string"])], {TYPES_KEY: json.dumps(kinds)})


def _joined(pieces: list[Any], size: int) -> Any:
    if len(pieces) == 1:
        return pieces * size
    import pyarrow.compute

    return pyarrow.compute.binary_join_element_wise(*pieces, "")


def arrow_values(values: list[Value], kind: str, arrow_type: Any) -> Any:
    import pyarrow

    return pyarrow.array(list(map(spell, values)) if kind == SPELLED else values, arrow_type)


def stored_as(values: list[Value]) -> tuple[str, str]:
    """A column's type for our reader and for Arrow. Mixed values are spelled as in a program."""
    numbers = [value for value in values if not isinstance(value, str)]
    if not numbers:
        return "text", "string"
    if len(numbers) == len(values):
        if all(isinstance(number, int) and abs(number) < 2**63 for number in numbers):
            return "number", "int64"
        if all(isinstance(number, float) or abs(number) <= 2**53 for number in numbers):
            return "number", "float64"
    return SPELLED, "string"
