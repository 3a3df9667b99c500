"""What a program says. A change gives a new definition, or raises and leaves this one as it is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path

import numpy as np

from pdatalog.common.errors import UsageError, raise_first
from pdatalog.common.values import Number
from pdatalog.language.admission import Admission
from pdatalog.language.analysis import CheckedProgram
from pdatalog.language.sources import Reader
from pdatalog.language.syntax import Facts, Input, Predicate, Query, Statement


@dataclass(frozen=True)
class Definition:
    parameters: Mapping[str, Number]
    statements: tuple[Statement, ...] = ()
    files: frozenset[Path] = frozenset()
    # The tables that Python gave, and the names of those with no rows and no columns, whose arity is unknown.
    given: tuple[Facts, ...] = ()
    given_empty: frozenset[str] = frozenset()
    # What is left of the files that rows have been removed from.
    edited: Mapping[Input, Facts] = field(default_factory=dict)
    # That of an earlier definition, if it has admitted all that came since.
    admission: Admission | None = field(default=None, repr=False)
    # The analysis, once it has been made.
    _analysed: list[CheckedProgram] = field(default_factory=list, init=False, repr=False, compare=False)

    def __getstate__(self) -> dict[str, object]:
        return {each.name: getattr(self, each.name) for each in fields(self)} | {"admission": None, "_analysed": []}

    @property
    def analysis(self) -> CheckedProgram:
        if not self._analysed:
            self._analysed.append(self._analyse())
        return self._analysed[0]

    def _analyse(self) -> CheckedProgram:
        """It sees the given tables without their rows, which are data like those of files."""
        nothing = np.zeros(0, np.int32)
        headings = [
            Facts(predicate, 0, [], (nothing,) * predicate.arity, np.zeros(0) if is_weighted else None)
            for predicate, is_weighted in _kinds(self.given)
        ]
        return CheckedProgram(self.statements, headings, self.parameters, self.given_empty)

    def extended(self, reader: Reader, keep_queries: bool = True) -> Definition:
        raise_first(reader.errors)
        added = [statement for statement in reader.statements if keep_queries or not isinstance(statement, Query)]
        if not added:
            return self
        new = replace(self, statements=(*self.statements, *added), files=frozenset(reader.files))
        if len(added) > len(self.statements):
            return new._checked()
        admission = self.admission or Admission(self.analysis)
        return replace(new, admission=admission) if all(map(admission.admits, added)) else new._checked()

    def with_tables(self, given: Sequence[Facts], edited: Mapping[Input, Facts]) -> Definition:
        new = replace(self, given=tuple(given), edited=edited)
        before, after = _kinds(self.given), _kinds(given)
        if before.keys() == after.keys():
            # Rows are no part of the analysis.
            new._analysed.extend(self._analysed)
            return new
        admission = self.admission or Admission(self.analysis)
        is_safe = before.keys() < after.keys() and all(admission.admits_facts(*kind) for kind in after)
        return replace(new, admission=admission) if is_safe else new._checked()

    def with_statements(self, statements: Sequence[Statement]) -> Definition:
        edited = {each: self.edited[each] for each in statements if isinstance(each, Input) and each in self.edited}
        return replace(self, statements=tuple(statements), edited=edited)._checked()

    def with_parameters(self, values: Mapping[str, Number]) -> Definition:
        new = replace(self, parameters={**self.parameters, **values})._checked()
        new.refuse_unknown_parameters()
        return new

    def refuse_unknown_parameters(self) -> None:
        raise_first([gap for gap in self.analysis.gaps if isinstance(gap, UsageError)])

    def _checked(self) -> Definition:
        new = replace(self, admission=None)
        raise_first(new.analysis.errors)
        return new


def _kinds(tables: Sequence[Facts]) -> dict[tuple[Predicate, bool], None]:
    return dict.fromkeys((facts.predicate, facts.weights is not None) for facts in tables)
