"""A program's data: the files of its `@input`s, each read once."""

import os
from pathlib import Path

from pdatalog.definition import Definition
from pdatalog.errors import Error, ProgramWarning
from pdatalog.language.syntax import Facts, Input
from pdatalog.tables import inputs
from pdatalog.tables.repeats import repeated_rows


class Store:
    def __init__(self, folder: str | os.PathLike[str] | None) -> None:
        self.folder = None if folder is None else Path(folder)
        self._files: dict[Input, tuple[Facts | None, list[ProgramWarning]]] = {}

    def read(self, definition: Definition, needs_folder: bool = True) -> tuple[list[Facts], list[Error]]:
        """The facts in the files, and the errors and warnings about all the data."""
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
