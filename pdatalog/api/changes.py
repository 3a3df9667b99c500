"""Adding and removing facts, whether they stand in a program's text, its files or the tables that Python gave."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from pdatalog.api.definition import Definition
from pdatalog.api.loader import Loader
from pdatalog.common.arrays import Numbering, concatenate
from pdatalog.common.errors import DataError, UsageError
from pdatalog.common.values import Value
from pdatalog.data.database import detached, distinct, table_of
from pdatalog.data.reading import is_simple
from pdatalog.language.checks import undefined
from pdatalog.language.facts import Renumbered, cells_in, numbers_of, whole_of, without
from pdatalog.language.syntax import Facts, Input, Query
lazy from pdatalog.data.frames import read_frame
lazy from pdatalog.language.retraction import Unwanted, retract

# Each table costs a little at every change, so smaller ones are merged.
_ROWS_WORTH_A_TABLE = 4096


def with_table(
    definition: Definition, loader: Loader, name: str, table: Any, weight: Any, overwrite: bool
) -> Definition:
    facts = read_frame(name, table, weight, _declaration(definition, name), f"the table for {name}")
    if facts is None:
        return replace(definition, given_empty=definition.given_empty | {name})
    if overwrite:
        definition = _without_rows(definition, loader, facts)[0]
    given = list(definition.given)
    for position in reversed([position for position, other in enumerate(given) if _are_alike(other, facts)]):
        if not _may_merge(given[position], facts):
            break
        facts = _merged(given.pop(position), facts)
    return definition.with_tables([*given, facts], definition.edited)


def without_table(definition: Definition, loader: Loader, name: str, table: Any, weight: Any) -> tuple[Definition, int]:
    """The table needs no weights, and any that it has are passed over."""
    declared, origin = _declaration(definition, name), f"the table for {name}"
    table = list(table) if hasattr(table, "__next__") else table
    unweighted = declared and replace(declared, weight=None, weight_is_amount=True)
    try:
        facts = read_frame(name, table, weight, unweighted, origin)
    except DataError as fault:
        with suppress(DataError):
            # Rows without names may have been given whole.
            if declared and declared.weight and (facts := read_frame(name, table, weight, declared, origin)):
                return _without_rows(definition, loader, facts)
        raise fault from None
    if facts is None:
        return definition, 0
    if facts.predicate not in definition.analysis.defined and name not in definition.given_empty:
        (error,) = undefined({facts.predicate: None}, definition.analysis.defined)
        is_known = any(each.name == name for each in definition.analysis.defined)
        raise UsageError(error.message, hint="name a column of weights with `weight=`" if is_known else error.hint)
    return _without_rows(definition, loader, facts)


def without_text(definition: Definition, loader: Loader, text: str) -> tuple[Definition, int]:
    """A pattern matches the rows that it would match as a query."""
    if not isinstance(text, str):
        raise UsageError(f"a pattern is text, not a {type(text).__name__} object", hint="for rows, use `remove_facts`")
    unwanted = Unwanted(definition.statements)
    unwanted.add_text(text)
    if unwanted.whole:
        statements, count = retract(definition.statements, unwanted)
        definition, rows = _without(definition.with_statements(statements), loader, unwanted, [])
        return definition, count + rows
    atoms = [head.atom for heads in unwanted.patterns.values() for head in heads]
    return _without(definition, loader, unwanted, [Query(atom, None, None, atom.place) for atom in atoms])


def _without_rows(definition: Definition, loader: Loader, facts: Facts) -> tuple[Definition, int]:
    """Cells are compared as the rules read them, so that `2.50` is the price 2.5."""
    reading, values = loader.contents(definition).reading, list(facts.values)
    for position, column in enumerate(facts.columns):
        for code, cell in zip(np.unique(column).tolist(), distinct(facts, position)):
            values[code] = reading.value_at((facts.predicate, position), cell)
    unwanted = Unwanted(definition.statements)
    unwanted.rows[facts.predicate] = set(cells_in(facts._replace(values=values))) if facts.columns else {()}
    return _without(definition, loader, unwanted, [])


def _without(definition: Definition, loader: Loader, unwanted: Unwanted, goals: list[Query]) -> tuple[Definition, int]:
    predicates = {*unwanted.patterns, *unwanted.rows}
    inputs = [each for each in definition.statements if isinstance(each, Input) and each.predicate in predicates]
    # A file that cannot be read now must not bring its rows back later.
    files = {each: facts for each in inputs if (facts := loader.file(each, definition))}
    cut, count = dict[int, Facts](), 0
    if files or any(facts.predicate in predicates for facts in definition.given):
        reading = loader.contents(definition).reading
        for source, table in zip(reading.sources, reading.tables(reading.changes(goals))):
            if len(rows := unwanted.rows_in(table, reading.finder)):
                rest = without(source, rows)
                cut[id(source)] = detached(rest) if 2 * rest.size < whole_of(rest).size else rest
                count += len(rows)
    if cut:
        given = [cut.get(id(facts), facts) for facts in definition.given]
        # An empty table says that its predicate exists, which one of its kind is enough for.
        needed = {(facts.predicate, facts.weights is None): facts for facts in sorted(given, key=lambda f: f.size)}
        given = [facts for facts in given if facts.size or facts is needed[facts.predicate, facts.weights is None]]
        edited = {each: cut[id(facts)] for each, facts in files.items() if id(facts) in cut}
        definition = definition.with_tables(given, {**definition.edited, **edited})
    statements, written = retract(definition.statements, unwanted)
    return definition.with_statements(statements) if written else definition, count + written


def _declaration(definition: Definition, name: str) -> Input | None:
    if not isinstance(name, str):
        raise UsageError(f"a predicate's name is text, not a {type(name).__name__} object")
    return next((s for s in definition.statements if isinstance(s, Input) and s.predicate.name == name), None)


def _are_alike(first: Facts, second: Facts) -> bool:
    return first.predicate == second.predicate and (first.weights is None) == (second.weights is None)


def _may_merge(older: Facts, newer: Facts) -> bool:
    """Only tables of like size are merged, so that a row is copied a few times in all."""
    return older.size <= 2 * newer.size < 2 * _ROWS_WORTH_A_TABLE and is_simple(older) and is_simple(newer)


def _merged(*tables: Facts) -> Facts:
    columns = []
    for position in range(tables[0].predicate.arity):
        numbering = Numbering[Value]()
        codes = numbering(facts.values[code] for facts in tables for code in facts.columns[position].tolist())
        columns.append((codes, numbering.items))
    weights = [facts.weights for facts in tables if facts.weights is not None]
    places = list(filter(None, map(numbers_of, tables)))
    merged = table_of(tables[0].predicate.name, *columns, amounts=concatenate(weights) if weights else None)
    locate = Renumbered(places[0].locate, concatenate([each.rows for each in places]))
    return merged._replace(size=len(locate.rows), locate=locate)
