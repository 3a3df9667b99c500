"""Opens an engine on the data of a program: the files of its `@input`s and its corpus, each read once."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from pdatalog.api.definition import Definition
from pdatalog.common.errors import DataError, Error, ProgramWarning, raise_first
from pdatalog.data.database import Database
from pdatalog.data.reading import Reading
from pdatalog.engine.engine import Engine, Evaluators
from pdatalog.language.analysis import CheckedProgram
from pdatalog.language.syntax import Facts, Input, Query
lazy from pdatalog.corpus.corpus import Corpus, read_corpus
lazy from pdatalog.data import inputs
lazy from pdatalog.data.repeats import repeated_rows
lazy from pdatalog.models.fitting import Fitted, ModelEngine

type Folder = str | os.PathLike[str] | Corpus | None


class Loader:
    def __init__(self, source: Folder) -> None:
        self._corpus: Corpus | None = None
        if source is None or isinstance(source, (str, os.PathLike)):
            self.folder = None if source is None else Path(source)
        else:
            self._corpus, self.folder = source, source.folder
        self._files: dict[Input, tuple[Facts | None, list[ProgramWarning]]] = {}
        self._reading: Reading | None = None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_reading": None}

    def over(self, corpus: Corpus) -> Loader:
        """With another form of its corpus, and the files that it has read."""
        other = Loader(corpus)
        other._files = self._files
        return other

    def files(self, definition: Definition) -> list[Facts]:
        """The rows of the `@input`s."""
        return self._read_inputs(definition, needs_folder=False)[0]

    def checked(self, definition: Definition) -> tuple[Database, list[Error]]:
        """The data and the warnings about it. Raises the first fault of the program or the data."""
        return self.sound_contents(definition).checked()

    def sound_contents(self, definition: Definition) -> Contents:
        raise_first([*definition.analysis.errors, *definition.analysis.gaps, *definition.analysis.unlearned])
        contents = self.contents(definition)
        _refuse_errors([*contents.remarks, *contents.reading.errors])
        return contents

    def contents(self, definition: Definition, needs_folder: bool = True) -> Contents:
        analysis = definition.analysis
        files, remarks = self._read_inputs(definition, needs_folder)
        tables, supplied = [*definition.given, *files], Database()
        if analysis.uses_corpus:
            try:
                self._corpus = self._corpus or (read_corpus(self.folder) if self.folder else Corpus({}))
            except Error as error:
                remarks.append(error)
            else:
                supplied = self._corpus.supply(analysis.stated, [*analysis.facts, *tables])
        self._reading = Reading(analysis, tables, supplied.tables, self._reading)
        return Contents(analysis, self._reading, supplied, remarks)

    def file(self, table: Input, definition: Definition) -> Facts | None:
        """The rows that the definition has of this `@input`'s file."""
        if table not in self._files and (path := inputs.find_file(table, self.folder)):
            warnings: list[ProgramWarning] = []
            self._files[table] = inputs.read_file(path, table, warnings), warnings
        return definition.edited.get(table) or self._files.get(table, (None, []))[0]

    def _read_inputs(self, definition: Definition, needs_folder: bool) -> tuple[list[Facts], list[Error]]:
        analysis = definition.analysis
        given = {facts.predicate.name for facts in definition.given} | definition.given_empty
        tables, remarks = [], list[Error]()
        for table in analysis.inputs:
            try:
                facts = self.file(table, definition)
            except Error as error:
                remarks.append(error)
                continue
            tables += [facts] if facts else []
            remarks += self._files[table][1] if table in self._files else []
            if table in self._files or table.predicate.name in given or not (needs_folder or self.folder or table.path):
                continue
            # An optional table may be absent from the data, but the data as a whole may not.
            if not table.optional or not (table.path or self.folder or self._corpus or given):
                remarks.append(inputs.missing_file(table, self.folder))
            elif not analysis.uses_corpus:
                remarks += inputs.misnamed_files(table, self.folder, analysis.inputs)
        return tables, remarks


class Contents(NamedTuple):
    """What a loader has read for one definition. The queries have a say in which cells are numbers."""

    analysis: CheckedProgram
    reading: Reading
    supplied: Database
    remarks: list[Error]

    def read(self, queries: Sequence[Query] = (), warn: bool = True) -> tuple[Database, list[Error]]:
        """The data, and the errors and warnings about it. Those of repeats take a search, made only to `warn`."""
        remarks = [*self.remarks, *self.reading.errors]
        try:
            changes = self.reading.changes(queries)
        except DataError as error:
            changes = self.reading.changes(())
            remarks.append(error)
        tables = self.reading.tables(changes)
        remarks += repeated_rows(tables, self.analysis.rule_set, self.reading, warn) if tables else []
        return Database([*self.supplied.tables, *tables], self.supplied.matrices), remarks

    def checked(self, queries: Sequence[Query] = (), warn: bool = True) -> tuple[Database, list[Error]]:
        data, remarks = self.read(queries, warn)
        _refuse_errors(remarks)
        return data, remarks


def _refuse_errors(remarks: list[Error]) -> None:
    raise_first([remark for remark in remarks if not isinstance(remark, ProgramWarning)])


def open_engine(
    analysis: CheckedProgram,
    data: Database,
    seed: int = 0,
    fitted: Mapping[str, Fitted] | None = None,
    kept: Evaluators | None = None,
) -> Engine:
    """A `ModelEngine` if the program classifies. `seed` is for fitting the models that `fitted` does not name."""
    if analysis.models.by_predicate or analysis.models.output:
        return ModelEngine(analysis, data, seed, fitted)
    return Engine(analysis, data, kept)
