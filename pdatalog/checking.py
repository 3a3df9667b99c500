"""All the errors and warnings of a program at once."""

from collections.abc import Iterator, Mapping

from pdatalog.definition import Definition
from pdatalog.engine import Engine
from pdatalog.errors import Error, Place, ProgramWarning
from pdatalog.language import lint
from pdatalog.language.analysis import Analysis
from pdatalog.language.questions import Question, everything_in
from pdatalog.language.sources import Reader
from pdatalog.language.syntax import Not, Query
from pdatalog.store import Store
from pdatalog.tables.data import Data
from pdatalog.values import Number


def findings(reader: Reader, store: Store, parameters: Mapping[str, Number]) -> list[Error]:
    """Errors first, and each kind in the order of the text."""
    definition = Definition(parameters, tuple(reader.statements))
    analysis = definition.analysis
    data, remarks = store.contents(definition, needs_folder=False).read(analysis.all(Query))
    found = [*reader.errors, *analysis.errors, *analysis.gaps, *remarks, *lint.warnings(analysis)]
    questions = []
    for query in analysis.all(Query):
        try:
            questions.append(analysis.question(query))
        except Error as error:
            found.append(error)
    found += _negative_cycles(analysis, data, questions)

    def position(finding: Error) -> tuple[bool, str, int]:
        place = finding.place
        where = (place.source.name, place.start) if isinstance(place, Place) else ("", 0)
        return isinstance(finding, ProgramWarning), *where

    return sorted({str(finding): finding for finding in found}.values(), key=position)


def _negative_cycles(analysis: Analysis, data: Data, questions: list[Question]) -> Iterator[Error]:
    """Only grounding can tell whether recursive negation is a cycle."""
    book = analysis.book
    suspects = {
        book.component[rule.head.predicate]: rule
        for rule in analysis.rules
        for goal, atom in rule.calls()
        if isinstance(goal, Not) and book.is_recursive(rule, atom.predicate)
    }
    if not suspects or not analysis.is_stratified:
        return
    whole = []
    for rule in suspects.values():
        predicate = rule.head.predicate
        if book.modes.can_call(predicate, ()):
            whole.append(everything_in(predicate, rule.place))
    for question in whole if len(whole) == len(suspects) else [*whole, *questions]:
        try:
            Engine(analysis, data).session().check_negation(question)
        except Error as error:
            yield error
