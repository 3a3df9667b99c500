"""The public face of a program."""

import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias, Unpack

from pdatalog.answers import Answers
from pdatalog.checking import findings
from pdatalog.engine import Engine
from pdatalog.errors import BudgetError, Error, ProgramError, ProgramWarning, Source, UsageError
from pdatalog.language import lint
from pdatalog.language.analysis import Analysis
from pdatalog.language.parser import parse_query
from pdatalog.language.questions import Question
from pdatalog.language.sources import ProgramFile, Reader
from pdatalog.language.syntax import FactRun, Facts, Input, Junction, Query, Statement
from pdatalog.options import Options, parameters_of, settings_of
from pdatalog.tables.frames import read_frame
from pdatalog.tables.store import Store
from pdatalog.values import Number

Folder: TypeAlias = str | os.PathLike[str] | None

_REMEMBERED_ROWS = 1_000_000


class Program:
    """Rules and facts. Nothing is evaluated until a query needs it, and a failed change changes nothing."""

    def __init__(self, text: str = "", *, facts: Folder = None, params: Mapping[str, Number] | None = None) -> None:
        self._store = Store(facts)
        self._parameters = parameters_of(params)
        self._lock = threading.RLock()
        self._statements: list[Statement] = []
        self._files: frozenset[Path] = frozenset()
        # The latest analysis, which may lack certain facts that came after it.
        self._checked: Analysis | None = None
        self._changed()
        if text:
            self.add(text)

    def _changed(self) -> None:
        self._analysis: Analysis | None = None
        self._engine: Engine | None = None
        self._questions: dict[tuple[str, str | None], Question] = {}
        self._answers: dict[object, Answers] = {}
        self._remembered_rows = 0
        self._data_warnings: list[Error] = []

    def add(self, text: str) -> None:
        """Add clauses, directives or queries."""
        if not isinstance(text, str):
            raise UsageError(f"a program is text, not a {type(text).__name__} object", hint="for a file, use `load`")
        self._extend([Source("<program>", text)])

    def add_facts(self, predicate: str, table: Any, *, weight: Any = None) -> None:
        """Add a fact for each row. `weight` is a column's name or position, or an array."""
        with self._lock:
            declared = [s for s in self._statements if isinstance(s, Input) and s.predicate.name == predicate]
            facts = read_frame(
                predicate, table, weight, declared[0] if declared else None, f"the table for {predicate}"
            )
            if facts is None:
                self._store.given_empty.add(predicate)
            elif facts.weights is not None:
                _raise_first(self._analyse(self._statements, [*self._store.given, facts]).errors)
            self._store.given += [facts] if facts else []
            self._changed()

    def query(self, goal: str, *, evidence: str | None = None, **options: Unpack[Options]) -> Answers:
        """The answers to one goal, such as `path(a, X)`, given the program's evidence and this one."""
        settings = settings_of(options)
        with self._working() as engine:
            key = goal, evidence, settings
            if key not in self._answers:
                answers = engine.answer([self._question(goal, evidence)], settings)[0]
                self._remembered_rows += len(answers) + 100
                if self._remembered_rows > _REMEMBERED_ROWS:
                    self._answers, self._remembered_rows = {}, len(answers)
                self._answers[key] = answers
            return self._answers[key]

    def probability(self, goal: str, *, evidence: str | None = None, **options: Unpack[Options]) -> float:
        """The probability of a goal without variables. It is exact unless you give a `tolerance`."""
        tolerance = options.get("tolerance")
        options.setdefault("method", "exact" if tolerance is None else "auto")
        with self._working():
            for variable in self._question(goal, evidence).variables:
                hint = "give it a value, or call `query` for all the answers"
                raise UsageError(f"this goal has the variable `{variable.shown}`", variable.place, hint)
            options["min_probability"] = options["top"] = None
            answers = self.query(goal, evidence=evidence, **options)
        _, _, probability, lower, upper, method = answers[0]
        if method != "exact" and (tolerance is None or max(upper - probability, probability - lower) > tolerance):
            hint = "pass a `tolerance=` that allows this, or call `query` for the interval"
            raise BudgetError(f"the probability is only known to lie between {lower:.6g} and {upper:.6g}", hint=hint)
        return probability

    def run(self, goals: Sequence[str] | None = None, **options: Unpack[Options]) -> list[Answers]:
        """The answers to the program's own queries, or to these instead, solved together."""
        settings = settings_of(options)
        with self._working() as engine:
            if goals is None:
                return engine.answer([engine.analysis.question(q) for q in engine.analysis.all(Query)], settings)
            return engine.answer(
                [self._question(goal) for goal in ([goals] if isinstance(goals, str) else goals)], settings
            )

    @property
    def warnings(self) -> list[Error]:
        """What is legal but probably a mistake, in the program and in the data that has been read."""
        with self._lock:
            return [*lint.warnings(self._current()), *self._data_warnings]

    def _extend(self, programs: Sequence[Source | ProgramFile]) -> None:
        with self._lock, _within_limits():
            reader = Reader(programs, self._files)
            _raise_first(reader.errors)
            statements, analysis = [*self._statements, *reader.statements], None
            runs = [new for new in reader.statements if isinstance(new, FactRun)]
            if len(runs) == len(reader.statements) and all(f.weights is None for run in runs for f in run.facts):
                # Certain facts cannot make other statements wrong, so a loop that adds them stays linear.
                self._checked = self._checked or self._current()
                for run in runs:
                    self._checked.check_names(run)
            else:
                self._checked = analysis = self._analyse(statements, self._store.given)
                _raise_first(analysis.errors)
            self._statements, self._files = statements, frozenset(reader.files)
            self._changed()
            self._analysis = analysis

    def _analyse(self, statements: Sequence[Statement], given: Sequence[Facts]) -> Analysis:
        return Analysis(statements, given, self._parameters, self._store.given_empty)

    def _current(self) -> Analysis:
        self._analysis = self._analysis or self._analyse(self._statements, self._store.given)
        return self._analysis

    @contextmanager
    def _working(self) -> Iterator[Engine]:
        with self._lock, _within_limits():
            if self._engine is None:
                analysis = self._current()
                _raise_first([*analysis.errors, *analysis.gaps])
                tables, remarks = self._store.read(analysis)
                _raise_first([remark for remark in remarks if not isinstance(remark, ProgramWarning)])
                self._engine, self._data_warnings = Engine(analysis, tables), remarks
            yield self._engine

    def _question(self, goal: str, evidence: str | None = None) -> Question:
        if (goal, evidence) not in self._questions:
            query = parse_query(goal)
            if evidence:
                more = parse_query(evidence, "<evidence>")
                goals = tuple(each for each in (query.given, more.goal, more.given) if each)
                query = query._replace(given=Junction("&", goals, more.place))
            self._questions[goal, evidence] = self._current().question(query)
        return self._questions[goal, evidence]


def load(*files: ProgramFile, facts: Folder = None, params: Mapping[str, Number] | None = None) -> Program:
    """A program from paths, names of shipped programs, or open binary files."""
    program = Program(facts=facts, params=params)
    program._extend(files)
    _raise_first([gap for gap in program._current().gaps if isinstance(gap, UsageError)])
    return program


def check(*files: ProgramFile, facts: Folder = None, params: Mapping[str, Number] | None = None) -> list[Error]:
    """Every error and warning in what `load` would read. Without `facts`, that folder's tables are not missed."""
    with _within_limits():
        return findings(Reader(files), Store(facts), parameters_of(params))


def _raise_first(errors: Sequence[Error]) -> None:
    if errors:
        raise errors[0]


@contextmanager
def _within_limits() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise BudgetError("there is not enough memory", hint="ask a narrower query") from None
    except RecursionError:
        hint = "let fewer predicates in a row depend on their callers for their bindings"
        raise ProgramError("this program is nested too deeply", hint=hint) from None
