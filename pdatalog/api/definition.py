"""What a program says. A change gives a new definition, or raises and leaves this one as it is."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.common.errors import UsageError, raise_first
from pdatalog.common.values import Number
from pdatalog.data.database import compacted, where
from pdatalog.language.analysis import CheckedProgram
from pdatalog.language.sources import Reader
from pdatalog.language.syntax import FactRun, Facts, Query, Statement
lazy from pdatalog.language.retraction import retract, retracted_rows


@dataclass(frozen=True)
class Definition:
    parameters: Mapping[str, Number]
    statements: tuple[Statement, ...] = ()
    files: frozenset[Path] = frozenset()
    # The tables that Python gave, and the names of those with no rows and no columns, whose arity is unknown.
    given: tuple[Facts, ...] = ()
    given_empty: frozenset[str] = frozenset()
    # An analysis that lacks at most some certain facts.
    earlier: CheckedProgram | None = field(default=None, repr=False)

    @cached_property
    def analysis(self) -> CheckedProgram:
        """It sees the given tables without their rows, which are data like those of files."""
        headings = [where(facts, np.arange(0))._replace(values=[]) for facts in self.given]
        return CheckedProgram(self.statements, headings, self.parameters, self.given_empty)

    def extended(self, reader: Reader, keep_queries: bool = True) -> Definition:
        raise_first(reader.errors)
        added = [statement for statement in reader.statements if keep_queries or not isinstance(statement, Query)]
        if not added:
            return self
        new = replace(self, statements=(*self.statements, *added), files=frozenset(reader.files))
        runs = [statement for statement in added if isinstance(statement, FactRun)]
        if len(runs) < len(added) or any(facts.weights is not None for run in runs for facts in run.facts):
            return new._checked()
        # Certain facts cannot make other statements wrong, so a loop that adds them analyses nothing.
        earlier = self.earlier or self.analysis
        for run in runs:
            earlier.check_names(run)
        return replace(new, earlier=earlier)

    def with_table(self, name: str, facts: Facts | None) -> Definition:
        if facts is None:
            return replace(self, given_empty=self.given_empty | {name})
        new = replace(self, given=(*self.given, facts))
        return new if facts.weights is None else new._checked()

    def with_parameters(self, values: Mapping[str, Number]) -> Definition:
        new = replace(self, parameters={**self.parameters, **values})._checked()
        new.refuse_unknown_parameters()
        return new

    def without(self, pattern: str) -> tuple[Definition, int]:
        statements, count = retract(self.statements, pattern)
        gone = list(retracted_rows(self.statements, pattern, self.given))
        given = [_only(facts, np.flatnonzero(~rows)) if rows.any() else facts for facts, rows in zip(self.given, gone)]
        count += sum(int(rows.sum()) for rows in gone)
        return replace(self, statements=tuple(statements), given=tuple(given))._checked(), count

    def refuse_unknown_parameters(self) -> None:
        raise_first([gap for gap in self.analysis.gaps if isinstance(gap, UsageError)])

    def _checked(self) -> Definition:
        new = replace(self, earlier=None)
        raise_first(new.analysis.errors)
        return new


def _only(facts: Facts, rows: Array) -> Facts:
    """These rows, with the values that they hold and the places that they had."""
    kept, locate = compacted(where(facts, rows)) if facts.columns else where(facts, rows), facts.locate
    return kept._replace(place=facts.place, locate=(lambda row, name: locate(int(rows[row]), name)) if locate else None)
