"""A program's data: the files of its `@input`s and its corpus, each read once."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from pdatalog.definition import Definition
from pdatalog.errors import Error, ProgramWarning, raise_first
from pdatalog.language.syntax import Facts, Input
from pdatalog.tables import inputs
from pdatalog.tables.data import Data
from pdatalog.tables.repeats import repeated_rows

if TYPE_CHECKING:
    from pdatalog.corpus.corpus import Corpus

type Folder = str | os.PathLike[str] | Corpus | None


class Store:
    def __init__(self, source: Folder) -> None:
        self._corpus: Corpus | None = None
        if source is None or isinstance(source, (str, os.PathLike)):
            self.folder = None if source is None else Path(source)
        else:
            self._corpus, self.folder = source, source.folder
        self._files: dict[Input, tuple[Facts | None, list[ProgramWarning]]] = {}

    def over(self, corpus: Corpus) -> Store:
        """With another form of its corpus, and the files that it has read."""
        other = Store(corpus)
        other._files = self._files
        return other

    def files(self, definition: Definition) -> list[Facts]:
        """The rows of the `@input`s."""
        return self._read_inputs(definition, needs_folder=False)[0]

    def checked(self, definition: Definition) -> tuple[Data, list[Error]]:
        """The data and the warnings about it. Raises the first fault of the program or the data."""
        raise_first([*definition.analysis.errors, *definition.analysis.gaps])
        data, remarks = self.read(definition)
        raise_first([remark for remark in remarks if not isinstance(remark, ProgramWarning)])
        return data, remarks

    def read(self, definition: Definition, needs_folder: bool = True) -> tuple[Data, list[Error]]:
        """The data, and the errors and warnings about it."""
        analysis = definition.analysis
        tables, remarks = self._read_inputs(definition, needs_folder)
        if not analysis.uses_corpus:
            return Data(tables), remarks
        from pdatalog.corpus.corpus import Corpus, read_corpus

        try:
            self._corpus = self._corpus or (read_corpus(self.folder) if self.folder else Corpus({}))
        except Error as error:
            return Data(tables), [*remarks, error]
        supplied = self._corpus.supply(analysis.stated, [*analysis.facts, *tables])
        return Data([*supplied.tables, *tables], supplied.grids), remarks

    def _read_inputs(self, definition: Definition, needs_folder: bool) -> tuple[list[Facts], list[Error]]:
        analysis = definition.analysis
        given = {facts.predicate.name for facts in definition.given} | definition.given_empty
        tables, remarks = [], list[Error]()
        for table in analysis.inputs:
            try:
                if table not in self._files and (path := inputs.find_file(table, self.folder)):
                    warnings: list[ProgramWarning] = []
                    self._files[table] = inputs.read_file(path, table, warnings), warnings
            except Error as error:
                remarks.append(error)
                continue
            facts, warnings = self._files.get(table, (None, []))
            tables += [facts] if facts else []
            remarks += warnings
            excused = table.optional or table.predicate.name in given or not (needs_folder or self.folder or table.path)
            if table not in self._files and not excused:
                remarks.append(inputs.missing_file(table, self.folder))
        return tables, [*remarks, *repeated_rows([*definition.given, *tables], analysis.book)]
