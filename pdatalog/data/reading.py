"""A program's tables as its rules, and then its queries, read them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from pdatalog.common.arrays import mask_of
from pdatalog.common.errors import DataError, NotANumber
from pdatalog.common.values import Value, plain
from pdatalog.data.database import detached
from pdatalog.data.usage import Group, Slot, Usage, Use
from pdatalog.language.analysis import CheckedProgram
from pdatalog.language.facts import Finder, whole_of
from pdatalog.language.syntax import Column, Facts, Predicate, Query, subject_of
lazy from pdatalog.data.numerals import FIRST_CHARACTERS, is_padded, numbers_among, unsortable_moment
lazy from pdatalog.data.spellings import Changes, TableColumn, decide

_REMEMBERED_DECISIONS = 64


class _Part:
    """A table with its columns, which remember what they have found out about their cells."""

    def __init__(self, source: Facts, declared: Sequence[Column] | None) -> None:
        self._source = source  # while it lives, no other table has its identity
        self.table = table = source if whole_of(source) is source else detached(source)
        positions = range(table.predicate.arity if table.size else 0)
        self.columns = [
            TableColumn(table, position, declared[position] if declared else None) for position in positions
        ]

    @cached_property
    def are_simple(self) -> list[bool]:
        """For each column, whether it lacks the cells that are read by their company, such as `007`, `1,5` or `$5`."""
        return [
            not (each.dressed or unsortable_moment(each.texts) or any(is_padded(c) or "," in c for c in each.spelled))
            for each in self.columns
        ]


class _Rewritten(NamedTuple):
    changes: Changes
    values: list[Value]


def is_simple(table: Facts) -> bool:
    """Whether its cells would be read the same in one table with those of another that is simple."""
    return all(_Part(table, None).are_simple)


def as_number(cell: Value) -> Value:
    """The number that the cell spells, if it does."""
    return cell if not isinstance(cell, str) else numbers_among([cell]).get(cell, cell)


class Reading:
    """What a query reads does not depend on the queries before it."""

    def __init__(
        self, analysis: CheckedProgram, tables: Sequence[Facts], fixed: Sequence[Facts], earlier: Reading | None = None
    ) -> None:
        """`fixed` are the tables of a corpus, whose cells never change. What still holds is taken from `earlier`."""
        self.sources, self._analysis, self._fixed, self._parameters = tables, analysis, fixed, analysis.parameters
        same = earlier if earlier and earlier._analysis is analysis and not fixed else None
        self._constants: dict[Group, set[Value]] = same._constants if same else {}
        self._found_usage: Usage | None = same._found_usage if same else None
        self._declared = {table.predicate: table.columns for table in analysis.inputs}
        self._known = earlier._parts if earlier and earlier._declared == self._declared else {}
        self._parts: dict[int, _Part] = {}
        self._rewritten: dict[int, _Rewritten] = dict(earlier._rewritten) if earlier else {}
        self._tables: list[Facts] = []
        self._columns = defaultdict[Group, list[TableColumn]](list)
        for table in tables:
            part = self._part(whole := whole_of(table))
            if whole is not table and not (table.size and self._reads_as_whole(table, part)):
                table = (part := self._part(table)).table
            self._tables.append(table)
            for position, column in enumerate(part.columns):
                self._columns[self._usage.group((table.predicate, position))].append(column)
        self._known = {}
        lists = [each.values for each in self._tables] + [each.values for each in self._rewritten.values()]
        self.finder: Finder = Finder(earlier.finder if earlier else None, lists)
        # For each predicate, the last large table that was searched for repeats, and whether it has none.
        self.searched: dict[Predicate, tuple[Facts, bool]] = dict(earlier.searched) if earlier else {}
        self._decisions: dict[object, Changes] = {}
        self._decided: dict[tuple[TableColumn, ...], Changes] = {}
        self._by_rules: Changes = {}
        self.errors: list[DataError] = []
        for group, columns in self._columns.items():
            try:
                if (decided := same._decided.get(tuple(columns)) if same else None) is None:
                    decided = decide(columns, group.use, self._constants_of(group))
                self._decided[tuple(columns)] = decided
                self._by_rules |= decided
            except DataError as error:
                self.errors.append(error)

    @property
    def _usage(self) -> Usage:
        if self._found_usage is None:
            self._found_usage = Usage(
                [each for each in self._analysis.statements if not isinstance(each, Query)], self._parameters
            )
        return self._found_usage

    @cached_property
    def _stated(self) -> dict[Predicate, list[tuple[Facts, bool]]]:
        stated = defaultdict[Predicate, list[tuple[Facts, bool]]](list)
        for facts in (*self._analysis.facts, *self._fixed):
            predicate, _ = subject_of(facts.predicate) or (facts.predicate, None)
            stated[predicate].append((facts, facts.place is not None))
        return stated

    def _part(self, table: Facts) -> _Part:
        part = self._known.get(id(table)) or _Part(table, self._declared.get(table.predicate))
        return self._parts.setdefault(id(table), part)

    def _reads_as_whole(self, cut: Facts, whole: _Part) -> bool:
        """Whether the cells that have been removed have no say in how the others are read."""
        for position, (column, is_simple) in enumerate(zip(whole.columns, whole.are_simple)):
            if is_simple and (not column.spelled or Use.COMPUTED in self._usage.group((cut.predicate, position)).use):
                continue
            if not mask_of(cut.columns[position], len(cut.values))[column.span].all():
                return False
        return True

    def value_at(self, slot: Slot, cell: Value) -> Value:
        """The constant that the rules would see, had a table this cell there."""
        group = self._usage.group(slot)
        columns, declared = self._columns.get(group, ()), self._declared.get(slot[0])
        if not (kind := declared and declared[slot[1]].type):
            for change in filter(None, map(self._by_rules.get, columns)):
                if cell in change:
                    return change[cell]
        types = {kind} if kind else {column.type for column in columns}
        if types != {"text"} and (Use.COMPUTED in group.use or "number" in types):
            return as_number(cell)
        constants = () if isinstance(cell, str) else self._constants_of(group)
        is_quoted = plain(cell) in constants and cell not in constants
        return plain(cell) if is_quoted or ("text" in types and (len(types) == 1 or Use.JOINED in group.use)) else cell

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
        """A table whose cells change as they did the last time gets the same list of values, and so is known again."""
        changed: defaultdict[int, list[tuple[TableColumn, dict[Value, Value]]]] = defaultdict(list)
        for column, change in changes.items():
            changed[id(column.table.values)].append((column, change))
        known, self._rewritten = self._rewritten, {}
        for key, columns in changed.items():
            if key not in known or known[key].changes != dict(columns):
                known[key] = _Rewritten(dict(columns), values := list(columns[0][0].table.values))
                for column, change in columns:
                    values[column.span] = [change.get(cell, cell) for cell in column.cells]
            self._rewritten[key] = known[key]
        return [t._replace(values=known[id(t.values)].values) if id(t.values) in changed else t for t in self._tables]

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
        for asked in Usage(queries, self._parameters, self._usage.group).groups() if self._tables else ():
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
