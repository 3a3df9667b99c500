"""A program's tables as its rules, and then its queries, read them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np

from pdatalog.common.errors import DataError, NotANumber
from pdatalog.common.values import Value
from pdatalog.data.usage import Group, Slot, Usage, Use
from pdatalog.language.analysis import CheckedProgram
from pdatalog.language.syntax import Facts, Predicate, Query, subject_of
lazy from pdatalog.data.numerals import FIRST_CHARACTERS
lazy from pdatalog.data.spellings import Changes, TableColumn, decide

_REMEMBERED_DECISIONS = 64


class Reading:
    """What a query reads does not depend on the queries before it."""

    def __init__(self, analysis: CheckedProgram, tables: Sequence[Facts], fixed: Sequence[Facts]) -> None:
        """`fixed` are the tables of a corpus, whose cells never change."""
        self._tables, self._parameters = tables, analysis.parameters
        rules = [statement for statement in analysis.statements if not isinstance(statement, Query)] if tables else []
        self._usage = Usage(rules, self._parameters)
        self._columns = defaultdict[Group, list[TableColumn]](list)
        declared = {table.predicate: table.columns for table in analysis.inputs}
        for table in tables:
            names = declared.get(table.predicate)
            for position in range(table.predicate.arity if table.size else 0):
                column = TableColumn(table, position, names[position] if names else None)
                self._columns[self._usage.group((table.predicate, position))].append(column)
        self._stated = defaultdict[Predicate, list[tuple[Facts, bool]]](list)
        for facts in (*analysis.facts, *fixed) if tables else ():
            predicate, _ = subject_of(facts.predicate) or (facts.predicate, None)
            self._stated[predicate].append((facts, facts.place is not None))
        self._constants: dict[Group, set[Value]] = {}
        self._decisions: dict[object, Changes] = {}
        self._by_rules: Changes = {}
        self.errors: list[DataError] = []
        for group, columns in self._columns.items():
            try:
                self._by_rules |= decide(columns, group.use, self._constants_of(group))
            except DataError as error:
                self.errors.append(error)

    def changes(self, queries: Sequence[Query]) -> Changes:
        """Equal changes give equal tables."""
        changes = self._by_rules
        for asked, groups, columns in self._groups_in(queries):
            use = asked.use
            for group in groups:
                use |= group.use
            constants = frozenset(each for each in asked.constants if _may_matter(each, use, columns))
            if len(groups) == 1 and use == groups[0].use and not constants:
                continue
            key = frozenset(groups), use, constants
            if key not in self._decisions:
                if len(self._decisions) > _REMEMBERED_DECISIONS:
                    self._decisions.clear()
                self._decisions[key] = decide(columns, use, constants.union(*map(self._constants_of, groups)))
            kept = changes.keys() - columns
            changes = {column: changes[column] for column in kept} | self._decisions[key]
        return changes

    def tables(self, changes: Changes) -> list[Facts]:
        values: dict[int, list[Value]] = {}
        for column, change in changes.items():
            if id(column.table) not in values:
                values[id(column.table)] = list(column.table.values)
            values[id(column.table)][column.span] = [change.get(cell, cell) for cell in column.cells]
        return [table._replace(values=values[id(table)]) if id(table) in values else table for table in self._tables]

    def blame(self, error: NotANumber, queries: Sequence[Query]) -> DataError | None:
        """The same fault at the cell that the text came from, if it came from one."""
        uses = [(group.use, columns) for group, columns in self._columns.items()]
        uses += [(asked.use, columns) for asked, _, columns in self._groups_in(queries)]
        for use, columns in uses:
            for column in columns if use & (Use.ORDERED | Use.COMPUTED) else ():
                if error.text in column.texts:
                    return column.not_a_number(error.text, f"and {error.place or 'the program'} needs a number")
        return None

    def _groups_in(self, queries: Sequence[Query]) -> Iterator[tuple[Group, list[Group], list[TableColumn]]]:
        """The groups of the queries that have columns, with the groups of the rules that they join."""
        for asked in Usage(queries if self._tables else (), self._parameters, self._usage.group).groups():
            groups = cast("list[Group]", asked.members)
            if columns := [column for group in groups for column in self._columns.get(group, ())]:
                yield asked, groups, columns

    def _constants_of(self, group: Group) -> set[Value]:
        """Those of its rules and of the facts in the program's text, and the texts of a corpus."""
        if group not in self._constants:
            found = set(group.constants)
            for predicate, position in cast("list[Slot]", group.members):
                for facts, is_written in self._stated.get(predicate, ()):
                    values = map(facts.values.__getitem__, np.unique(facts.columns[position]).tolist())
                    found.update(value for value in values if is_written or isinstance(value, str))
            self._constants[group] = {c for c in found if not isinstance(c, str) or c[:1] in FIRST_CHARACTERS}
        return self._constants[group]


def _may_matter(constant: Value, use: Use, columns: Sequence[TableColumn]) -> bool:
    """Most constants do not, so that a loop of queries decides nothing again."""
    if isinstance(constant, str):
        return constant[:1] in FIRST_CHARACTERS
    return Use.COMPUTED not in use and any(constant in column.spelled_numbers or column.dressed for column in columns)
