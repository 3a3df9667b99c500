"""Removing statements from a program."""

import re
from collections.abc import Sequence

import numpy as np

from pdatalog.errors import Place, Source, raise_first
from pdatalog.language.parser import parse
from pdatalog.language.printing import statement_text, text_of
from pdatalog.language.syntax import (
    Atom,
    Clause,
    Constant,
    Evidence,
    Exclusive,
    FactRun,
    Facts,
    Input,
    Predicate,
    Query,
    Statement,
    conjuncts,
    subject_of,
)
from pdatalog.values import Value, from_literal

_INDICATOR = re.compile(r"([a-z]\w*|'.*')\s*/\s*(\d{1,3})\.?")
# A predicate and, for each argument, the value that it must have or None.
_Pattern = tuple[Predicate, Sequence[Value | None]]


def retract(statements: Sequence[Statement], text: str) -> tuple[list[Statement], int]:
    """What is left without these statements, the facts that match these atoms, or all of a `name/arity`."""
    whole, patterns, texts = None, list[_Pattern](), set[object]()
    if indicator := _INDICATOR.fullmatch(text := text.strip()):
        whole = Predicate(str(from_literal(indicator[1])), int(indicator[2]))
        patterns.append((whole, [None] * whole.arity))
    else:
        unwanted, errors = parse(Source("<retract>", text if text.endswith(".") else f"{text}."))
        raise_first(errors)
        for statement in unwanted:
            texts.add(_signature(statement))
            patterns += _patterns(statement)
    kept, count = list[Statement](), 0
    for statement in statements:
        if isinstance(statement, FactRun):
            places = [place for facts in statement.facts for place in _matching(facts, patterns)]
            kept += _without(statement, places) if places else [statement]
            count += len(places)
        elif _signature(statement) in texts or whole in _subjects(statement) or _is_matching_fact(statement, patterns):
            count += 1
        else:
            kept.append(statement)
    return kept, count


def _signature(statement: Statement) -> object:
    """Equal for statements that differ only in their layout."""
    if isinstance(statement, Clause):
        heads = [(weight and text_of(weight), text_of(atom), inhibits) for atom, weight, inhibits in statement.heads]
        return *heads, *map(text_of, conjuncts(statement.body))
    if isinstance(statement, (Query, Evidence)):
        return type(statement), *(text_of(p) if hasattr(p, "place") else p for p in statement[:-1])  # type: ignore[arg-type]
    return statement_text(statement, {})


def _subjects(statement: Statement) -> list[Predicate]:
    if isinstance(statement, Clause):
        return [head.atom.predicate for head in statement.heads]
    if isinstance(statement, Evidence):
        return [statement.goal.predicate] if isinstance(statement.goal, Atom) else []
    return [statement.predicate] if isinstance(statement, (Input, Exclusive)) else []


def _patterns(statement: Statement) -> list[_Pattern]:
    if isinstance(statement, FactRun):
        rows = [(facts, row) for facts in statement.facts for row in zip(*facts.columns)]
        return [(facts.predicate, [facts.values[code] for code in row]) for facts, row in rows]
    if not isinstance(statement, Clause) or statement.body or len(statement.heads) > 1:
        return []
    atom = statement.heads[0].atom
    return [(atom.predicate, [term.value if isinstance(term, Constant) else None for term in atom.arguments])]


def _is_matching_fact(statement: Statement, patterns: list[_Pattern]) -> bool:
    return any(
        own == predicate and all(value in (None, found) for value, found in zip(values, own_values))
        for own, own_values in _patterns(statement)
        for predicate, values in patterns
    )


def _matching(facts: Facts, patterns: list[_Pattern]) -> list[Place]:
    matches, subject = np.zeros(facts.size, bool), subject_of(facts.predicate)
    for predicate, values in patterns:
        everything = all(value is None for value in values)
        if predicate == facts.predicate or (everything and subject and subject[0] == predicate):
            tests = [np.array([wanted in (None, value) for value in facts.values]) for wanted in values]
            matches |= np.all([test[column] for test, column in zip(tests, facts.columns)], axis=0)
    assert facts.locate
    return [place for row in matches.nonzero()[0].tolist() if isinstance(place := facts.locate(row, None), Place)]


def _without(run: FactRun, places: list[Place]) -> list[Statement]:
    """The run read again, on the same lines."""
    source, start, end = run.place
    cuts = [start, *(edge for place in sorted(places) for edge in (place.start, place.end)), end]
    rest = "".join(source.text[begin:stop] for begin, stop in zip(cuts[::2], cuts[1::2]))
    return parse(Source(source.name, "\n" * (run.place.line - 1) + rest))[0]
