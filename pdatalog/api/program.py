"""The public face of a program."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, Unpack

from pdatalog.api.asking import Bind, Evidence, bound, query_of
from pdatalog.api.definition import Definition
from pdatalog.api.loader import Folder, Loader
from pdatalog.api.options import Options, checked, parameters_of, settings_of
from pdatalog.api.query_cache import QueryCache, Shared
from pdatalog.common.deadline import one_call
from pdatalog.common.errors import BudgetError, Error, UsageError, within_limits
from pdatalog.common.files import replacing
from pdatalog.common.values import Number, Value
from pdatalog.engine.engine import Engine
from pdatalog.infer.settings import Settings
from pdatalog.language import lint
from pdatalog.language.sources import ProgramFile, Reader, source_of
from pdatalog.language.syntax import Query
from pdatalog.results.answers import Answers, ranked
lazy from pdatalog.api.changes import with_table, without_table, without_text
lazy from pdatalog.api.inspection import PredicateInfo, constants_of, findings, predicates_of
lazy from pdatalog.api.learning import Learned, fitted
lazy from pdatalog.api.prepared import CompiledQuery, patterns
lazy from pdatalog.common.cluster import using
lazy from pdatalog.explain.explainer import explain
lazy from pdatalog.explain.explanation import Explanation
lazy from pdatalog.language.printing import statement_text
lazy from pdatalog.learn.formula import formula
lazy from pdatalog.learn.gradient import gradient
lazy from pdatalog.results.parquet import Written, write_parts
lazy from pdatalog.results.programs import program_text


class Program:
    """Rules and facts. Nothing is evaluated until a query needs it, and a failed change changes nothing."""

    def __init__(self, text: str = "", *, facts: Folder = None, params: Mapping[str, Number] | None = None) -> None:
        self._shared = Shared(Loader(facts))
        self._adopt(Definition(parameters_of(params)))
        if text:
            self.add(text)

    def _adopt(self, definition: Definition) -> None:
        self._definition, self._cache = definition, QueryCache(definition, self._shared)

    def copy(self) -> Program:
        """A program that says the same, and changes on its own. It shares the data and the grounding so far."""
        twin = object.__new__(type(self))
        with self._shared.lock:
            twin._shared, twin._definition, twin._cache = self._shared, self._definition, self._cache
        return twin

    __copy__ = copy

    def add(self, text: str) -> None:
        """Add clauses, directives or queries."""
        with self._locked():
            self._adopt(self._definition.extended(self._read(text, "<program>")))

    def include(self, *files: ProgramFile) -> None:
        """Add paths, shipped programs by name, or open binary files. A path is read only once."""
        with self._locked():
            self._adopt(self._definition.extended(Reader(files, self._definition.files)))

    def add_facts(self, predicate: str, table: Any, *, weight: Any = None, replace: bool = False) -> None:
        """Add a fact for each row. `weight` is a column's name or position, or an array.

        With `replace`, the facts that had the same arguments go.
        """
        with self._locked():
            self._adopt(with_table(self._definition, self._shared.loader, predicate, table, weight, replace))

    def remove_facts(self, predicate: str, table: Any, *, weight: Any = None) -> int:
        """Remove the facts with these arguments, and return how many went. `weight` names a column to pass over."""
        with self._locked():
            definition, count = without_table(self._definition, self._shared.loader, predicate, table, weight)
            self._adopt(definition)
            return count

    def retract(self, pattern: str) -> int:
        """Remove a statement, the facts that match an atom, or all of a `name/arity`. Returns how many went."""
        with self._locked():
            definition, count = without_text(self._definition, self._shared.loader, pattern)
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
                return self._cache.answer(queries, settings) if queries else []
            except BaseException:
                if extended is not before:
                    self._adopt(before)
                raise

    def query(self, goal: str, *, bind: Bind = None, evidence: Evidence = None, **options: Unpack[Options]) -> Answers:
        """The answers to one goal, such as `path(A, X)`, with these values and given this evidence too."""
        with self._locked(settings := settings_of(options), options.get("client")):
            return self._cache.answer_once(self._query(goal, bind, evidence), settings)

    def probability(
        self, goal: str, *, bind: Bind = None, evidence: Evidence = None, **options: Unpack[Options]
    ) -> float:
        """The probability of a goal without free variables. It is exact unless you give a `tolerance`."""
        tolerance = options.get("tolerance")
        options.setdefault("method", "exact" if tolerance is None else "auto")
        settings = settings_of(options)._replace(floor=0.0, top=None)
        with self._working([query := self._query(goal, bind, evidence)], settings, options.get("client")):
            self._cache.ground_question(query)
            answers = self._cache.answer_once(query, settings)
        _, _, probability, lower, upper, method = answers[0]
        if method != "exact" and (tolerance is None or max(upper - probability, probability - lower) > tolerance):
            hint = "pass a `tolerance=` that allows this, or call `query` for the interval"
            raise BudgetError(f"the probability is only known to lie between {lower:.6g} and {upper:.6g}", hint=hint)
        return probability

    def run(self, goals: Sequence[str] | None = None, **options: Unpack[Options]) -> list[Answers]:
        """The answers to the program's own queries, or to these instead, solved together."""
        settings = settings_of(options)
        with self._locked(settings, options.get("client")):
            return self._cache.answer(self._asked(goals), settings)

    def write_parts(
        self, folder: str | os.PathLike[str], goals: Sequence[str] | None = None, **options: Unpack[Options]
    ) -> Written:
        """`run` into a folder of Parquet files, without holding the answers. Each file is ranked on its own."""
        settings = settings_of(options)
        queries = self._asked(goals)
        with self._working(queries, settings, options.get("client")) as engine:
            found = engine.in_parts(list(map(self._cache.question, queries)), settings, held=False)
            if settings.top is not None:
                return write_parts(Path(folder), [[ranked(parts, settings.top)] for parts in found])
            return write_parts(Path(folder), [(ranked([part], None) for part in parts) for parts in found])

    def explain(
        self, goal: str, *, bind: Bind = None, evidence: Evidence = None, proofs: int = 3, **options: Unpack[Options]
    ) -> Explanation:
        """Where a probability comes from, or why a goal does not hold. Of an open goal, its likeliest answer."""
        proofs, query = checked("proofs", proofs), self._query(goal, bind, evidence)
        with self._working([query], settings := settings_of(options), options.get("client")) as engine:
            return explain(engine, query, proofs, settings)

    def formula(
        self,
        goal: str,
        *,
        bind: Bind = None,
        evidence: Evidence = None,
        facts: bool = False,
        budget: float | None = None,
    ) -> Any:
        """The probability as a sympy expression in the parameters and, with `facts`, in the other weights."""
        query = self._query(goal, bind, evidence)
        with self._working([query], settings := _exactly(budget)) as engine:
            return formula(engine, self._cache.ground_question(query), settings, facts)

    def gradient(
        self,
        goal: str,
        *,
        bind: Bind = None,
        evidence: Evidence = None,
        facts: bool = False,
        budget: float | None = None,
    ) -> dict[str, float]:
        """The probability's derivative for each parameter and, with `facts`, for each other weight."""
        query = self._query(goal, bind, evidence)
        with self._working([query], settings := _exactly(budget)) as engine:
            return gradient(engine, self._cache.ground_question(query), settings, facts)

    def compile(
        self,
        goal: str,
        *,
        inputs: str | Sequence[str] = (),
        observe: str | Sequence[str] = (),
        bind: Bind = None,
        evidence: Evidence = None,
        budget: float | None = None,
    ) -> CompiledQuery:
        """The goal as a function of the weights of `inputs` and the truths of `observe`, grounded and planned once."""
        query, varied, watched = self._query(goal, bind, evidence), patterns(inputs), patterns(observe)
        with self._working([query, *varied, *watched], settings := _exactly(budget)) as engine:
            return CompiledQuery(engine, query, varied, watched, settings)

    def fit(self, examples: Any, *, params: Sequence[str] | None = None, budget: float | None = None) -> Learned:
        """Set the parameters and `t(_)` weights, or just these `params`, to make the examples most likely.

        The examples are dicts of goals, a table with a column for each goal, or a file. Returns the learned values.
        """
        with self._locked(settings := _exactly(budget)):
            definition, learned = fitted(self._definition, self._shared, examples, params, settings)
            self._adopt(definition)
            return learned

    def plan(
        self, goal: str, *, bind: Bind = None, evidence: Evidence = None, budget: float | None = None
    ) -> list[str]:
        """What answering the goal would take, a line for each stage."""
        query = self._query(goal, bind, evidence)
        with self._working([query], settings := _exactly(budget)) as engine:
            return engine.outline(self._cache.question(query), settings)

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
            return predicates_of(self._shared.loader.contents(self._definition))

    def constants(self) -> set[Value]:
        with self._locked():
            return constants_of(self._shared.loader.contents(self._definition))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `text` to a file, whole or not at all."""
        if self._definition.given:
            raise UsageError("the tables from `add_facts` are not text", hint="write them as files for `@input`")
        for table in self._definition.edited:
            message = f"the rows that were removed from `{table.predicate.name}` are still in its file"
            raise UsageError(message, table.place, "write the rows that are left to a file, and name that in `@input`")
        with replacing(Path(path)) as partial:
            partial.write_text(self.text, encoding="utf-8")

    @property
    def warnings(self) -> list[Error]:
        """What is legal but probably a mistake, in the program and in the data that has been read."""
        with self._shared.lock:
            return [*lint.warnings(self._definition.analysis), *self._cache.data_warnings]

    def _read(self, text: str, name: str) -> Reader:
        if not isinstance(text, str):
            raise UsageError(f"a program is text, not a {type(text).__name__} object", hint="for a file, use `load`")
        return Reader([source_of(text, name)], self._definition.files)

    @contextmanager
    def _locked(self, settings: Settings | None = None, client: Any = None) -> Iterator[None]:
        deadline = one_call(settings.seconds) if settings else nullcontext()
        with self._shared.lock, within_limits(), deadline, nullcontext() if client is None else using(client):
            yield

    @contextmanager
    def _working(self, queries: Sequence[Query], settings: Settings, client: Any = None) -> Iterator[Engine]:
        with self._locked(settings, client), self._cache.engine(queries) as engine:
            yield engine

    def _query(self, goal: str, bind: Bind = None, evidence: Evidence = None) -> Query:
        with self._shared.lock:
            return bound(query_of(goal, evidence), bind, lambda: self._cache.contents.reading)

    def _asked(self, goals: Sequence[str] | None) -> list[Query]:
        if goals is None:
            return self._definition.analysis.all(Query)
        return list(map(query_of, [goals] if isinstance(goals, str) else goals))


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


def _exactly(budget: float | None) -> Settings:
    return settings_of({"method": "exact", "budget": budget})
