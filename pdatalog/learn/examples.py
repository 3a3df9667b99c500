"""Examples to learn from, as a table of observations."""

import math
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from pdatalog.common.arrays import Array, Numbering, offsets
from pdatalog.common.errors import Cell, DataError, Place, ProgramWarning, Source
from pdatalog.common.log import notices
from pdatalog.common.values import spell_atom
from pdatalog.data.reading import Reading
from pdatalog.language.parser import parse
from pdatalog.language.printing import text_of
from pdatalog.language.sources import read_source
from pdatalog.language.syntax import Evidence, FactRun, subject_of
from pdatalog.learn.likelihood import Observations
lazy from pdatalog.data.frames import columns_of
lazy from pdatalog.data.inputs import is_table, read_sheet
lazy from pdatalog.learn.tables import examples_of_table

# Each goal's truth, or its probability as a soft label. None says that it was not observed.
type Example = Mapping[str, bool | float | None]

_SEPARATOR = re.compile(r"^[ \t]*-{3,}(?!.*evidence).*$", re.MULTILINE)
# What is simple enough to be read without the parser.
PLAIN_CELL = re.compile(r"[a-z][A-Za-z0-9_]*|0|[1-9][0-9]{0,14}|'[^'\\\n]*'")
_CELL = f"(?:{PLAIN_CELL.pattern})"
PLAIN_ATOM = re.compile(rf"([a-z][A-Za-z0-9_]*)(?:\(({_CELL}(?:, ?{_CELL})*)\))?")
_PLAIN_EVIDENCE = re.compile(rf"\s*evidence\((?P<goal>{PLAIN_ATOM.pattern})(?:, *(?P<truth>true|false))?\)\.(?!\S)\s*")


class Examples(NamedTuple):
    """Each row of `observations` is taken `counts` times, and comes from the example with its one of the `numbers`."""

    observations: Observations
    counts: Array
    numbers: Array


def examples_in(given: Any, reading: Callable[[], Reading]) -> Iterable[Example]:
    if isinstance(given, str | os.PathLike):
        if not is_table(path := Path(given)):
            return read_examples(path)
        warnings: list[ProgramWarning] = []
        sheet = read_sheet(path, (), warnings)
        for warning in warnings:
            notices.warning("%s", warning.message)
        return examples_of_table(sheet.header.names, sheet.columns, sheet.locate, reading())
    if isinstance(given, Mapping) or any(hasattr(type(given), name) for name in ("columns", "__arrow_c_stream__")):
        place = Cell("the examples", unit="row")
        names, columns, _ = columns_of(given, place, True)
        if not names or not all(hasattr(each, "__len__") and not isinstance(each, str) for each in columns):
            raise _not_examples()
        return examples_of_table(names, columns, lambda row, name: place._replace(line=row + 1, column=name), reading())
    if not isinstance(given, Iterable):
        raise _not_examples()
    return given


def _not_examples() -> DataError:
    hint = 'write [{"smokes(ann)": True}], or give a table with a column for each goal'
    return DataError("an example must map goals to True, False, a probability or None", hint=hint)


def tabulate(examples: Iterable[Example]) -> tuple[list[str], Examples]:
    """The goals, and what is said of them."""
    rows = [(*row, number) for number, example in enumerate(examples) for row in _hardened(example)]
    if not rows:
        raise DataError("the examples observe nothing", hint="give at least one goal a truth value")
    seen, counts, numbers = zip(*rows)
    goals = Numbering[str]()
    columns = goals(chain.from_iterable(seen))
    truths = np.array([1 if truth else -1 for each in seen for truth in each.values()], np.int8)
    observations = csr_array((truths, columns, offsets(np.array(list(map(len, seen))))))
    return goals.items, Examples(observations, np.array(counts, float), np.array(numbers))


def _hardened(example: Example) -> Iterator[tuple[dict[str, bool], float]]:
    """Observations and their counts. A soft label adds its cross-entropy given the hard ones."""
    if not isinstance(example, Mapping):
        raise _not_examples()
    hard, soft = {}, {}
    for goal, label in example.items():
        if not isinstance(goal, str) or not isinstance(label, bool | np.bool | Real | None):
            raise _not_examples()
        if label in (0, 1):
            hard[goal] = bool(label)
        elif label is not None and not math.isnan(label):
            if not 0 < label < 1:
                raise _not_examples()
            soft[goal] = float(label)
    if hard and len(soft) != 1:
        yield hard, 1 - len(soft)
    for goal, label in soft.items():
        yield hard | {goal: True}, label
        yield hard | {goal: False}, 1 - label


def read_examples(path: Path) -> Iterator[Example]:
    """ProbLog's format: `evidence` statements, with a line of dashes between examples."""
    source = read_source(path)
    cuts = [match.span() for match in _SEPARATOR.finditer(source.text)]
    for start, end in zip([0, *(end for _, end in cuts)], [*(start for start, _ in cuts), len(source.text)]):
        example: dict[str, bool] = {}
        for goal, truth, place in _observed(source, start, end):
            if example.setdefault(goal, truth) != truth:
                raise DataError(f"this example has `{goal}` both true and false", place, "separate examples by ---")
        if example:
            yield example


def _observed(source: Source, start: int, end: int) -> Iterator[tuple[str, bool, Place | None]]:
    while plain := _PLAIN_EVIDENCE.match(source.text, start, end):
        yield plain["goal"], plain["truth"] != "false", Place(source, *plain.span("goal"))
        start = plain.end()
    if start < end:
        statements, errors = parse(source, start, end)
        if errors:
            raise errors[0]
        for statement in statements:
            yield from _observations(statement, Place(source, start, end))


def _observations(statement: object, example: Place) -> Iterator[tuple[str, bool, Place | None]]:
    if isinstance(statement, Evidence) and not statement.condition:
        yield text_of(statement.goal), statement.truth, statement.place
        return
    for facts in statement.facts if isinstance(statement, FactRun) else [None]:
        if facts is None or not (subject := subject_of(facts.predicate)):
            place = getattr(facts or statement, "place", example)
            raise DataError("an example holds only evidence", place, "write `evidence(smokes(ann), true).`")
        for row in zip(*[column.tolist() for column in facts.columns]):
            yield spell_atom(facts.predicate.name, [facts.values[code] for code in row]), subject[1], facts.place
