"""Examples to learn from, as a table of observations."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from pdatalog.common.arrays import Numbering, offsets
from pdatalog.common.errors import DataError, Place, Source
from pdatalog.common.values import spell_atom
from pdatalog.language.parser import parse
from pdatalog.language.printing import text_of
from pdatalog.language.sources import read_source
from pdatalog.language.syntax import Evidence, FactRun, subject_of
from pdatalog.learn.likelihood import Observations

# Each goal's truth; None says that it was not observed.
type Example = Mapping[str, bool | None]

_SEPARATOR = re.compile(r"^[ \t]*-{3,}[ \t]*$", re.MULTILINE)


def tabulate(examples: Iterable[Example]) -> tuple[list[str], Observations]:
    """The goals, and what each example says of them."""
    examples = list(examples)
    if not all(isinstance(each, Mapping) and all(v in (True, False, None) for v in each.values()) for each in examples):
        raise DataError("an example must map goals to True, False or None", hint='write {"smokes(ann)": True}')
    seen = [{goal: truth for goal, truth in each.items() if truth is not None} for each in examples]
    goals = Numbering[str]()
    if not len(columns := goals(chain.from_iterable(seen))):
        raise DataError("the examples observe nothing", hint="give at least one goal a truth value")
    truths = np.array([1 if truth else -1 for each in seen for truth in each.values()], np.int8)
    return goals.items, csr_array((truths, columns, offsets(np.array(list(map(len, seen)))))).sorted_indices()


def read_examples(path: Path) -> Iterator[Example]:
    """ProbLog's format: `evidence` statements, with a line of dashes between examples."""
    source = read_source(path)
    cuts = [match.span() for match in _SEPARATOR.finditer(source.text)]
    source = Source(source.name, _SEPARATOR.sub(lambda match: " " * len(match[0]), source.text))
    for start, end in zip([0, *(end for _, end in cuts)], [*(start for start, _ in cuts), len(source.text)]):
        statements, errors = parse(source, start, end)
        if errors:
            raise errors[0]
        example: dict[str, bool] = {}
        for statement in statements:
            for goal, truth, place in _observations(statement, Place(source, start, end)):
                if example.setdefault(goal, truth) != truth:
                    raise DataError(f"this example has `{goal}` both true and false", place, "separate examples by ---")
        if example:
            yield example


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
