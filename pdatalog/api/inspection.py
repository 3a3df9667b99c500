"""All the errors and warnings of a program at once."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from pdatalog.api.definition import Definition
from pdatalog.api.loader import Contents, Loader, open_engine
from pdatalog.common.errors import Error, Place, ProgramWarning
from pdatalog.common.values import Number, Value
from pdatalog.data.database import Database, compacted
from pdatalog.language import lint
from pdatalog.language.analysis import CheckedProgram
from pdatalog.language.facts import whole_of
from pdatalog.language.questions import Question, everything_in
from pdatalog.language.sources import Reader
from pdatalog.language.syntax import Clause, Constant, Not, Predicate, Query, walk


def findings(reader: Reader, loader: Loader, parameters: Mapping[str, Number]) -> list[Error]:
    """Errors first, and each kind in the order of the text."""
    definition = Definition(parameters, tuple(reader.statements))
    analysis = definition.analysis
    data, remarks = loader.contents(definition, needs_folder=False).read(analysis.all(Query))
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


def _negative_cycles(analysis: CheckedProgram, data: Database, questions: list[Question]) -> Iterator[Error]:
    """Only grounding can tell whether recursive negation is a cycle."""
    rule_set = analysis.rule_set
    suspects = {
        rule_set.component[rule.head.predicate]: rule
        for rule in analysis.rules
        for goal, atom in rule.calls()
        if isinstance(goal, Not) and rule_set.is_recursive(rule, atom.predicate)
    }
    if not suspects or not analysis.is_stratified:
        return
    enumerable = [rule for rule in suspects.values() if rule_set.modes.can_call(rule.head.predicate, ())]
    whole = [everything_in(rule.head.predicate, rule.place) for rule in enumerable]
    for question in whole if len(whole) == len(suspects) else [*whole, *questions]:
        try:
            open_engine(analysis, data).evaluator().check_negation(question)
        except Error as error:
            yield error


class PredicateInfo(NamedTuple):
    name: str
    arity: int
    # None for a model, or for what a corpus works out on demand.
    facts: int | None
    rules: int
    is_uncertain: bool


def predicates_of(contents: Contents) -> list[PredicateInfo]:
    analysis, (data, _) = contents.analysis, contents.read()
    facts, rules = Counter[Predicate](), Counter[Predicate]()
    for block in (*analysis.facts, *data.tables):
        facts[block.predicate] += block.size
    for clause in analysis.all(Clause):
        (rules if clause.body else facts).update(head.atom.predicate for head in clause.heads)
    written = sorted(predicate for predicate in analysis.defined if not predicate.role)
    computed = {*data.matrices, *analysis.models.by_predicate}
    counts = {predicate: None if predicate in computed else facts[predicate] for predicate in written}
    return [PredicateInfo(p.name, p.arity, counts[p], rules[p], p in analysis.rule_set.random) for p in written]


def constants_of(contents: Contents) -> set[Value]:
    analysis, (data, _) = contents.analysis, contents.read()
    nodes = (node for rule in analysis.rules for node in walk(rule.head, *rule.body))
    tables = [block if whole_of(block) is block else compacted(block) for block in (*analysis.facts, *data.tables)]
    stored = {id(block.values): block.values for block in tables}
    return {node.value for node in nodes if isinstance(node, Constant)}.union(*stored.values())
