"""Repeated rows of data: separate events if they have weights, and lost to a sum if they have none."""

from collections.abc import Iterator, Sequence

import numpy as np

from pdatalog.arrays import Numbering, row_order
from pdatalog.errors import DataError, Error, ProgramWarning
from pdatalog.language.rulebook import Rulebook
from pdatalog.language.syntax import Atom, Facts, Predicate


def repeated_rows(tables: Sequence[Facts], book: Rulebook) -> Iterator[Error]:
    summed = _feeding_sums(book)
    for predicate in dict.fromkeys(facts.predicate for facts in tables):
        own = [facts for facts in tables if facts.predicate == predicate]
        weighted = any(facts.weights is not None for facts in own)
        if not (weighted or predicate in summed) or not (repeat := _first_repeat(own)):
            continue
        facts, row, count = repeat
        place = facts.locate(row, None) if facts.locate else None
        message = f"{count:,} row{'s' * (count > 1)} of `{predicate.name}` repeat{'s' * (count == 1)} an earlier one"
        if weighted:
            yield ProgramWarning(f"{message}; each is a separate event", place, "remove repeats that are one event")
        else:
            hint = "a relation is a set: declare a key column too, such as an id, or remove the repeats"
            yield DataError(f"{message}, and would be left out of a sum or average", place, hint)


def _feeding_sums(book: Rulebook) -> set[Predicate]:
    rules = [r for own in book.rules.values() for r in own if any(a.function in ("sum", "avg") for a in r.aggregates)]
    feeding = set()
    for rule in rules:
        for goal in rule.body:
            if isinstance(goal, Atom) and goal.predicate not in feeding:
                feeding.add(goal.predicate)
                rules += [other for other in book.rules.get(goal.predicate, ()) if not other.aggregates]
    return feeding


def _first_repeat(tables: Sequence[Facts]) -> tuple[Facts, int, int] | None:
    """The table and row of the first repeat, and the number of repeats."""
    numbering = Numbering[object]()
    codes = [numbering(facts.values) for facts in tables]
    size, arity = sum(facts.size for facts in tables), tables[0].predicate.arity
    columns = [np.concatenate([own[facts.columns[i]] for own, facts in zip(codes, tables)]) for i in range(arity)]
    order = row_order(columns, size)
    same = np.ones(max(size - 1, 0), bool)
    for column in columns:
        same &= np.diff(column[order]) == 0
    if not same.any():
        return None
    row = int(order[1:][same].min())
    for facts in tables:
        if row < facts.size:
            break
        row -= facts.size
    return facts, row, int(same.sum())
