"""Runs of plain facts and observations, matched by one terminal each and turned into columns in bulk."""

import re
from collections.abc import Callable
from functools import cached_property, partial
from itertools import islice

import numpy as np

from pdatalog.common import limits
from pdatalog.common.arrays import Array, Numbering, run_starts, stable_order
from pdatalog.common.errors import Place
from pdatalog.common.values import from_literal
from pdatalog.language.builtins import NAMED_TESTS
from pdatalog.language.syntax import FactRun, Facts, Predicate, observed

# Whatever these patterns leave out (a weight over 1, a reserved name, a huge or padded number) takes the
# grammar's slow path, which is the only one that reports errors.
_TESTS = "|".join(sorted(name for name, _ in NAMED_TESTS))
_RESERVED = rf"(?!(?:query|evidence|not|true|false|fail|{_TESTS}|prob|findall|is|mod)\b)"
_NAME = r"[a-z][A-Za-z0-9_]*+"
_NUMBER = r"-?(?!0[0-9])[0-9]{1,99}+(?:\.[0-9]++)?+(?:[eE][-+]?[0-9]{1,2}+)?+"
_QUOTED = r"""'(?:[^'\\\n]++|\\[^x\n]|'')*+'|"(?:[^"\\\n]++|\\[^x\n]|"")*+\""""
_CONSTANT = f"(?:{_NAME}|{_NUMBER}|{_QUOTED})"
_ARGUMENTS = rf" *+{_CONSTANT} *+(?:, *+{_CONSTANT} *+){{0,{limits.ARITY - 1}}}+"
_TOO_NEAR_ONE = r"0\.99[0-9]{15}|9\.9[0-9]{15}"
_WEIGHT = rf"(?!{_TOO_NEAR_ONE})(?:0(?:\.[0-9]++)?+|1(?:\.0++)?+|[0-9](?:\.[0-9]++)?+[eE]-0?[1-9][0-9]?+)"
_GAP = r"\s*+(?:%[^\n]*+\s*+)*+"
# A run is cut after this many statements, which bounds the memory and the wait for Ctrl-C.
_LONGEST_RUN = 200_000

_FACT = rf"(?:{_WEIGHT}(?: *+:: *+| ++))?+{_RESERVED}{_NAME}\({_ARGUMENTS}\) *+\.{_GAP}"
_OBSERVATION = rf"evidence\({_RESERVED}{_NAME}\({_ARGUMENTS}\)(?:, *+(?:true|false))?+\)\.{_GAP}"
_FLAT_ARGUMENT = r"(?:[A-Za-z_][A-Za-z0-9_]*+|[0-9]{1,15}+)"
TERMINALS = {
    "FACTS": f"(?:{_FACT}){{1,{_LONGEST_RUN}}}+",
    "OBSERVATIONS": f"(?:{_OBSERVATION}){{1,{_LONGEST_RUN}}}+",
    "FLAT_ATOM": rf"{_RESERVED}{_NAME}\({_FLAT_ARGUMENT}(?:, ?{_FLAT_ARGUMENT})*+\)",
}

# The terminals have checked the text, so these only need to cut it.
_INSIDE = rf"""((?:[^)'"]++|{_QUOTED})*+)"""
_FACT_PARTS = re.compile(rf"([0-9][^: ]*+|)[: ]*+(\w++)\({_INSIDE}\) *+\.{_GAP}")
_OBSERVATION_PARTS = re.compile(rf"evidence\((\w++)\({_INSIDE}\)[, ]*+(\w*+)\)\.{_GAP}")
_CELL = re.compile(rf"{_QUOTED}|[^, ]++")
_ROW_END = "\n"


def read_facts(place: Place) -> FactRun:
    parts = _FACT_PARTS.split(place.text)
    weights = np.array([float(weight) if weight else 1.0 for weight in parts[1::4]])
    return _run(place, _FACT_PARTS, parts[2::4], parts[3::4], weights, Predicate)


def read_observations(place: Place) -> FactRun:
    def predicate(label: str, arity: int) -> Predicate:
        name, _, truth = label.partition(" ")
        return observed(Predicate(name, arity), truth != "false")

    parts = _OBSERVATION_PARTS.split(place.text)
    labels = [f"{name} {truth}" for name, truth in zip(parts[1::4], parts[3::4])]
    return _run(place, _OBSERVATION_PARTS, labels, parts[2::4], np.ones(len(labels)), predicate)


def find_name(run: FactRun, name: str) -> Place:
    """Where the run has this bare name as an argument."""
    pattern = re.compile(rf"{_QUOTED}|%[^\n]*|[(,] *({re.escape(name)}) *[,)]")
    matches = pattern.finditer(run.place.source.text, run.place.start, run.place.end)
    return next(Place(run.place.source, *match.span(1)) for match in matches if match[1])


def _run(
    place: Place,
    statement: re.Pattern[str],
    labels: list[str],
    arguments: list[str],
    weights: Array,
    predicate_of: Callable[[str, int], Predicate],
) -> FactRun:
    cells, spellings = _cells(arguments)
    values = [from_literal(spelling) for spelling in spellings]
    ends = (cells < 0).nonzero()[0]
    arities = np.diff(ends, prepend=-1) - 1
    label_numbers = Numbering[str]()
    kinds = label_numbers(labels).astype(np.int64) * (limits.ARITY + 1) + arities
    order = stable_order(kinds)
    starts = run_starts([kinds[order]], len(order))
    groups = sorted(np.split(order, starts[1:-1]), key=lambda rows: rows[0])
    places = _Places(place, statement)
    facts = []
    matches, passed = statement.finditer(place.source.text, place.start, place.end), 0
    for rows in groups:
        first, arity = int(rows[0]), int(arities[rows[0]])
        first_place = Place(place.source, *_span(next(islice(matches, first - passed, None))))
        columns = tuple(cells[ends[rows] - arity + position] for position in range(arity))
        chances = None if weights[rows].min() == 1 else weights[rows]
        predicate, passed = predicate_of(labels[first], arity), first + 1
        facts.append(Facts(predicate, len(rows), values, columns, chances, first_place, partial(places.locate, rows)))
    return FactRun(facts, frozenset(s for s in spellings if s[0].isalpha()), place)


class _Places:
    """Those of a run's statements, found when the first is asked for."""

    def __init__(self, run: Place, statement: re.Pattern[str]) -> None:
        self._run, self._statement = run, statement

    @cached_property
    def _spans(self) -> list[tuple[int, int]]:
        source, start, end = self._run
        return list(map(_span, self._statement.finditer(source.text, start, end)))

    def locate(self, rows: Array, row: int, _: str | None) -> Place:
        return Place(self._run.source, *self._spans[rows[row]])


def _span(statement: re.Match[str]) -> tuple[int, int]:
    return statement.start(), statement.string.index(".", statement.end(3)) + 1


def _cells(arguments: list[str]) -> tuple[Array, list[str]]:
    """All arguments as indices into their distinct spellings, with -1 after each statement's."""
    text = f",{_ROW_END},".join(arguments) + f",{_ROW_END}"
    cells = _CELL.findall(text) if "'" in text or '"' in text else text.replace(" ", "").split(",")
    numbering = Numbering[str]()
    numbering([_ROW_END])
    return numbering(cells) - 1, numbering.items[1:]
