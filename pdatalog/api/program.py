"""The public face of a program."""

import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import lru_cache
from pathlib import Path
from typing import Any, Unpack

from pdatalog.api.definition import Definition
from pdatalog.api.loader import Contents, Folder, Loader, open_engine
from pdatalog.api.options import Options, checked, parameters_of, settings_of
from pdatalog.common.deadline import current_call, one_call
from pdatalog.common.errors import BudgetError, Error, NotANumber, UsageError, within_limits
from pdatalog.common.files import replacing
from pdatalog.common.values import Number, Value
from pdatalog.engine.engine import Engine
from pdatalog.infer.settings import Settings
from pdatalog.language import lint
from pdatalog.language.parser import parse_query
from pdatalog.language.questions import Question
from pdatalog.language.sources import ProgramFile, Reader, source_of
from pdatalog.language.syntax import Input, Junction, Query
from pdatalog.results.answers import Answers, ranked
lazy from pdatalog.api.inspection import PredicateInfo, constants_of, findings, predicates_of
lazy from pdatalog.common.cluster import using
lazy from pdatalog.data.frames import read_frame
lazy from pdatalog.data.spellings import Changes
lazy from pdatalog.explain.explainer import explain
lazy from pdatalog.explain.explanation import Explanation
lazy from pdatalog.language.printing import statement_text
lazy from pdatalog.learn.examples import Example, read_examples, tabulate
lazy from pdatalog.learn.fit import learn
lazy from pdatalog.learn.formula import formula
lazy from pdatalog.learn.gradient import gradient
lazy from pdatalog.results.parquet import Written, write_parts
lazy from pdatalog.results.programs import program_text

# What is kept for repeated queries is bounded, so that a long-lived program does not grow for ever.
_REMEMBERED_ROWS, _REMEMBERED_QUESTIONS, _REMEMBERED_ENGINES = 1_000_000, 1000, 3
# What an `Answers` counts for besides its rows, so that empty ones are bounded too.
_ROWS_PER_RESULT = 100


class Program:
    """Rules and facts. Nothing is evaluated until a query needs it, and a failed change changes nothing."""

    def __init__(self, text: str = "", *, facts: Folder = None, params: Mapping[str, Number] | None = None) -> None:
        self._loader = Loader(facts)
        self._lock = threading.RLock()
        self._adopt(Definition(parameters_of(params)))
        if text:
            self.add(text)

    def _adopt(self, definition: Definition) -> None:
        self._definition = definition
        self._contents: Contents | None = None
        # One for each way in which recent queries have read the tables' cells.
        self._engines: list[tuple[Changes, Engine]] = []
        self._question = lru_cache(_REMEMBERED_QUESTIONS)(lambda query: definition.analysis.question(query))
        self._answers: dict[object, Answers] = {}
        self._remembered_rows = 0
        self._data_warnings: list[Error] = []

    def __copy__(self) -> Program:
        """A program that says the same, and changes on its own."""
        twin = object.__new__(Program)
        twin._loader, twin._lock = self._loader, self._lock
        twin._adopt(self._definition)
        return twin

    def add(self, text: str) -> None:
        """Add clauses, directives or queries."""
        with self._locked():
            self._adopt(self._definition.extended(self._read(text, "<program>")))

    def include(self, *files: ProgramFile) -> None:
        """Add paths, shipped programs by name, or open binary files. A path is read only once."""
        with self._locked():
            self._adopt(self._definition.extended(Reader(files, self._definition.files)))

    def add_facts(self, predicate: str, table: Any, *, weight: Any = None) -> None:
        """Add a fact for each row. `weight` is a column's name or position, or an array."""
        with self._locked():
            inputs = (s for s in self._definition.statements if isinstance(s, Input) and s.predicate.name == predicate)
            facts = read_frame(predicate, table, weight, next(inputs, None), f"the table for {predicate}")
            self._adopt(self._definition.with_table(predicate, facts))

    def retract(self, pattern: str) -> int:
        """Remove a statement, the facts that match an atom, or all of a `name/arity`. Returns how many went."""
        with self._locked():
            definition, count = self._definition.without(pattern)
            self._adopt(definition)
            return count

    def set_params(self, params: Mapping[str, Number]) -> None:
        with self._locked():
            self._adopt(self._definition.with_parameters(parameters_of(params)))

    def execute(self, text: str, *, name: str = "<input>", **options: Unpack[Options]) -> list[Answers]:
        """Add the text's clauses and directives, and answer its queries without keeping them. All or nothing."""
        settings = settings_of(options)
        with self._locked(settings, options.get("client")):
            before, reader = self._definition, self._read(text, name)
            if (extended := before.extended(reader, keep_queries=False)) is not before:
                self._adopt(extended)
            try:
                queries = [statement for statement in reader.statements if isinstance(statement, Query)]
                return self._answer(queries, settings) if queries else []
            except BaseException:
                if extended is not before:
                    self._adopt(before)
                raise

    def query(self, goal: str, *, evidence: str | None = None, **options: Unpack[Options]) -> Answers:
        """The answers to one goal, such as `path(a, X)`, given the program's evidence and this one."""
        settings = settings_of(options)
        with self._locked(settings, options.get("client")):
            query, key = _query(goal, evidence), (goal, evidence, settings)
            if key not in self._answers:
                answers = self._answer([query], settings)[0]
                if current_call().shortfalls:
                    return answers
                self._remembered_rows += len(answers) + _ROWS_PER_RESULT
                if self._remembered_rows > _REMEMBERED_ROWS:
                    self._answers, self._remembered_rows = {}, len(answers)
                self._answers[key] = answers
            return self._answers[key]

    def probability(self, goal: str, *, evidence: str | None = None, **options: Unpack[Options]) -> float:
        """The probability of a goal without variables. It is exact unless you give a `tolerance`."""
        query, tolerance = _query(goal, evidence), options.get("tolerance")
        options.setdefault("method", "exact" if tolerance is None else "auto")
        with self._working([query], settings_of(options)):
            self._ground_question(query)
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
        with self._locked(settings, options.get("client")):
            return self._answer(self._asked(goals), settings)

    def write_parts(
        self, folder: str | os.PathLike[str], goals: Sequence[str] | None = None, **options: Unpack[Options]
    ) -> Written:
        """`run` into a folder of Parquet files, without holding the answers. Each file is ranked on its own."""
        settings = settings_of(options)
        queries = self._asked(goals)
        with self._working(queries, settings, options.get("client")) as engine:
            found = engine.in_parts(list(map(self._question, queries)), settings, held=False)
            if settings.top is not None:
                return write_parts(Path(folder), [[ranked(parts, settings.top)] for parts in found])
            return write_parts(Path(folder), [(ranked([part], None) for part in parts) for parts in found])

    def explain(
        self, goal: str, *, evidence: str | None = None, proofs: int = 3, **options: Unpack[Options]
    ) -> Explanation:
        """Where a probability comes from, or why a goal does not hold. Of an open goal, its likeliest answer."""
        proofs, query = checked("proofs", proofs), _query(goal, evidence)
        with self._working([query], settings := settings_of(options), options.get("client")) as engine:
            return explain(engine, query, proofs, settings)

    def formula(
        self, goal: str, *, evidence: str | None = None, facts: bool = False, budget: float | None = None
    ) -> Any:
        """The probability as a sympy expression in the parameters and, with `facts`, in the other weights."""
        query = _query(goal, evidence)
        with self._working([query], settings := _exactly(budget)) as engine:
            return formula(engine, self._ground_question(query), settings, facts)

    def gradient(
        self, goal: str, *, evidence: str | None = None, facts: bool = False, budget: float | None = None
    ) -> dict[str, float]:
        """The probability's derivative for each parameter and, with `facts`, for each other weight."""
        query = _query(goal, evidence)
        with self._working([query], settings := _exactly(budget)) as engine:
            return gradient(engine, self._ground_question(query), settings, facts)

    def fit(
        self,
        examples: Iterable[Example] | str | os.PathLike[str],
        *,
        params: Sequence[str] | None = None,
        budget: float | None = None,
    ) -> dict[str, float]:
        """Set the parameters, or just these, to make the examples most likely. Returns the learned values."""
        from_file = isinstance(examples, (str, os.PathLike))
        goals, observations = tabulate(read_examples(Path(examples)) if from_file else examples)  # type: ignore[arg-type]
        queries = list(map(_query, goals))
        with self._working(queries, settings := _exactly(budget)) as engine:
            learned = learn(engine, list(map(self._ground_question, queries)), observations, params, settings)
            self.set_params(learned)
            return learned

    def plan(self, goal: str, *, evidence: str | None = None, budget: float | None = None) -> list[str]:
        """What answering the goal would take, a line for each stage."""
        query = _query(goal, evidence)
        with self._working([query], settings := _exactly(budget)) as engine:
            return engine.outline(self._question(query), settings)

    @property
    def params(self) -> dict[str, Number]:
        return dict(self._definition.analysis.parameters)

    @property
    def statements(self) -> list[str]:
        """The program's text, with what it includes and with its parameters as they are set."""
        return [statement_text(statement, self._definition.parameters) for statement in self._definition.statements]

    @property
    def text(self) -> str:
        """The statements with their comments, as `save` writes them."""
        return program_text(self._definition.statements, self._definition.parameters)

    def predicates(self) -> list[PredicateInfo]:
        with self._locked():
            return predicates_of(self._loader.contents(self._definition))

    def constants(self) -> set[Value]:
        with self._locked():
            return constants_of(self._loader.contents(self._definition))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `text` to a file, whole or not at all."""
        if self._definition.given:
            raise UsageError("the tables from `add_facts` are not text", hint="write them as files for `@input`")
        with replacing(Path(path)) as partial:
            partial.write_text(self.text, encoding="utf-8")

    @property
    def warnings(self) -> list[Error]:
        """What is legal but probably a mistake, in the program and in the data that has been read."""
        with self._lock:
            return [*lint.warnings(self._definition.analysis), *self._data_warnings]

    def _read(self, text: str, name: str) -> Reader:
        if not isinstance(text, str):
            raise UsageError(f"a program is text, not a {type(text).__name__} object", hint="for a file, use `load`")
        return Reader([source_of(text, name)], self._definition.files)

    @contextmanager
    def _locked(self, settings: Settings | None = None, client: Any = None) -> Iterator[None]:
        deadline = one_call(settings.seconds) if settings else nullcontext()
        with self._lock, within_limits(), deadline, nullcontext() if client is None else using(client):
            yield

    @contextmanager
    def _working(self, queries: Sequence[Query], settings: Settings, client: Any = None) -> Iterator[Engine]:
        """An engine over the data as these queries read it."""
        with self._locked(settings, client):
            contents = self._contents = self._contents or self._loader.sound_contents(self._definition)
            changes = contents.reading.changes(queries)
            if not (engine := next((engine for known, engine in self._engines if known == changes), None)):
                data, self._data_warnings = contents.checked(queries)
                engine = open_engine(contents.analysis, data)
                self._engines = [(changes, engine), *self._engines][:_REMEMBERED_ENGINES]
            try:
                yield engine
            except NotANumber as error:
                raise contents.reading.blame(error, queries) or error from None

    def _answer(self, queries: list[Query], settings: Settings) -> list[Answers]:
        with self._working(queries, settings) as engine:
            return engine.answer(list(map(self._question, queries)), settings)

    def _asked(self, goals: Sequence[str] | None) -> list[Query]:
        if goals is None:
            return self._definition.analysis.all(Query)
        return list(map(_query, [goals] if isinstance(goals, str) else goals))

    def _ground_question(self, query: Query) -> Question:
        question = self._question(query)
        for variable in question.variables:
            hint = "give it a value; `query` lists all the answers"
            raise UsageError(f"this goal has the variable `{variable.shown}`", variable.place, hint)
        return question


def load(*files: ProgramFile, facts: Folder = None, params: Mapping[str, Number] | None = None) -> Program:
    """A program from paths, names of shipped programs, or open binary files."""
    program = Program(facts=facts, params=params)
    program.include(*files)
    program._definition.refuse_unknown_parameters()
    return program


@within_limits()
def check(*files: ProgramFile, facts: Folder = None, params: Mapping[str, Number] | None = None) -> list[Error]:
    """Every error and warning in what `load` would read. Without `facts`, that folder's tables are not missed."""
    return findings(Reader(files), Loader(facts), parameters_of(params))


def _query(goal: str, evidence: str | None = None) -> Query:
    if not isinstance(goal, str) or not isinstance(evidence or "", str):
        raise UsageError("a goal and its evidence are text", hint='write `query("p(X)", evidence="q & not r")`')
    return _parsed(goal, evidence)


@lru_cache(_REMEMBERED_QUESTIONS)
@within_limits()
def _parsed(goal: str, evidence: str | None) -> Query:
    query = parse_query(goal)
    if not evidence:
        return query
    more = parse_query(evidence, "<evidence>")
    goals = tuple(each for each in (query.given, more.goal, more.given) if each)
    return query._replace(given=Junction("&", goals, more.place))


def _exactly(budget: float | None) -> Settings:
    return settings_of({"method": "exact", "budget": budget})
