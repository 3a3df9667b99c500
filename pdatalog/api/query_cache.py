"""What has been worked out for one definition of a program. All of it is bounded."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache

from pdatalog.api.definition import Definition
from pdatalog.api.loader import Contents, Loader, open_engine
from pdatalog.common.deadline import current_call
from pdatalog.common.errors import Error, NotANumber, UsageError
from pdatalog.engine.engine import Engine, Evaluators
from pdatalog.infer.settings import Settings
from pdatalog.language.questions import Question
from pdatalog.language.syntax import Query, Variable, conjuncts
from pdatalog.results.answers import Answers
lazy from pdatalog.data.spellings import Changes

_REMEMBERED_ROWS, _REMEMBERED_QUESTIONS, _REMEMBERED_ENGINES = 1_000_000, 1000, 3
# What an `Answers` counts for besides its rows, so that empty ones are bounded too.
_ROWS_PER_RESULT = 1000


class Shared:
    """What a program and its copies have in common, however they change: files read, and grounding to build on."""

    def __init__(self, loader: Loader) -> None:
        self.loader, self.lock = loader, threading.RLock()
        self.evaluators: Evaluators = {}

    def __reduce__(self) -> tuple[object, ...]:
        return Shared, (self.loader,)


class QueryCache:
    def __init__(self, definition: Definition, shared: Shared) -> None:
        self.definition, self.shared = definition, shared
        # One for each way in which recent queries have read the tables' cells.
        self._engines: list[tuple[Changes, Engine]] = []
        self._latest_queries: Sequence[Query] = ()
        # None until they are asked for, as they take a search.
        self._data_warnings: list[Error] | None = []
        self._questions = lru_cache(_REMEMBERED_QUESTIONS)(lambda *key: definition.analysis.question(*key[:2]))
        self._answers: dict[object, Answers] = {}
        self._remembered_rows = 0

    def __reduce__(self) -> tuple[object, ...]:
        return QueryCache, (self.definition, self.shared)

    @cached_property
    def contents(self) -> Contents:
        """Raises the first fault of the program or its data."""
        return self.shared.loader.sound_contents(self.definition)

    @property
    def data_warnings(self) -> list[Error]:
        """Those of the data as the latest new kind of query has read it."""
        if self._data_warnings is None:
            self._data_warnings = self.contents.checked(self._latest_queries)[1]
        return self._data_warnings

    def question(self, query: Query) -> Question:
        if not query.template:
            return self._questions(query, (), _wording(query))
        written, values = query.template[0], dict(query.template[1])
        return self._questions(written, tuple(map(Variable, values)), _wording(query)).filled(values)

    def ground_question(self, query: Query) -> Question:
        question = self.question(query)
        for variable in question.variables:
            hint = "give it a value with `bind=`; `query` lists all the answers"
            raise UsageError(f"this goal has the variable `{variable.shown}`", variable.place, hint)
        return question

    @contextmanager
    def engine(self, queries: Sequence[Query]) -> Iterator[Engine]:
        """One over the data as these queries read it."""
        contents = self.contents
        changes = contents.reading.changes(queries)
        if not (engine := next((engine for known, engine in self._engines if known == changes), None)):
            data, _ = contents.checked(queries, warn=False)
            engine = open_engine(contents.analysis, data, kept=self.shared.evaluators)
            self._engines = [(changes, engine), *self._engines][:_REMEMBERED_ENGINES]
            self._latest_queries, self._data_warnings = queries, None
        try:
            yield engine
        except NotANumber as error:
            raise contents.reading.blame(error, queries) or error from None

    def answer(self, queries: list[Query], settings: Settings) -> list[Answers]:
        with self.engine(queries) as engine:
            return engine.answer(list(map(self.question, queries)), settings)

    def answer_once(self, query: Query, settings: Settings) -> Answers:
        if (answers := self._answers.get(key := (query, _wording(query), settings))) is not None:
            return answers
        answers = self.answer([query], settings)[0]
        if not current_call().shortfalls:
            self._remembered_rows += len(answers) + _ROWS_PER_RESULT
            if self._remembered_rows > _REMEMBERED_ROWS:
                self._answers, self._remembered_rows = {}, len(answers)
            self._answers[key] = answers
        return answers


def _wording(query: Query) -> object:
    """Equal evidence may differ in its quotes, which tell a text from a parameter."""
    return tuple(goal.place for goal in conjuncts(query.given))
