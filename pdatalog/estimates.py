"""The values that `prob` binds, and what follows when some of them are only estimates.

The rules above an estimate are evaluated again with the estimates at the ends of their intervals: all low, all
high, and in enough mixtures that every two of them meet in each way. An answer's interval spans those runs.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from pdatalog.answers import rounded
from pdatalog.arrays import Array, concatenate
from pdatalog.ground.batches import Batch
from pdatalog.ground.relation import Relation
from pdatalog.infer.settings import Settings
from pdatalog.infer.solver import Result
from pdatalog.language.questions import Question
from pdatalog.language.rulebook import Rulebook
from pdatalog.language.syntax import Aggregate, Atom, Builtin, Goal, Predicate, Prob, Variable, variables
from pdatalog.session import Found, Session
from pdatalog.values import Value

# An atom by its predicate and values, which mean the same in every session.
_Name = tuple[Predicate, tuple[Value, ...]]


class ProbReader:
    """Infers each atom once. `corner` says of an estimate's number whether to take its upper end."""

    def __init__(self, settings: Settings, corner: Callable[[int], bool] | None = None) -> None:
        self.settings, self._corner = settings, corner
        # Each estimated atom's number and interval, and the least trustworthy method among them.
        self.estimates: dict[_Name, tuple[int, float, float]] = {}
        self.method = 0
        self._values: dict[Predicate, Array] = {}

    def at_corner(self, corner: Callable[[int], bool]) -> ProbReader:
        reader = ProbReader(self.settings, corner)
        reader.estimates = dict(self.estimates)
        return reader

    def __call__(self, session: Session, predicate: Predicate, rows: Array) -> Array:
        known = self._values.get(predicate, np.zeros(0))
        if (shortfall := rows.max() + 1 - len(known)) > 0:
            known = self._values[predicate] = np.append(known, np.full(max(shortfall, len(known)), np.nan))
        derived = rows[rows >= 0]
        if len(missing := np.unique(derived[np.isnan(known[derived])])):
            known[missing] = self._infer(session, predicate, missing)
        values = np.zeros(len(rows))
        values[rows >= 0] = known[derived]
        return values

    def _infer(self, session: Session, predicate: Predicate, rows: Array) -> Array:
        grounder = session.grounder
        random = predicate in grounder.book.random
        settings = self.settings if random else Settings()
        probability, lower, upper, method = session.infer([(predicate, rows)], settings, given=random)
        values, relation = rounded(probability), grounder.relation(predicate)
        self.method = max(self.method, int(method.max()))
        for position in method.nonzero()[0].tolist():
            codes = [relation.column(i)[rows[position]] for i in range(predicate.arity)]
            name = predicate, tuple(grounder.constants.values[code] for code in codes)
            number, low, high = self.estimates.setdefault(name, (len(self.estimates), lower[position], upper[position]))
            if self._corner:
                values[position] = min(max(high if self._corner(number) else low, 0), 1)
        return values


def across_corners(
    questions: Sequence[Question],
    found: list[Found],
    reader: ProbReader,
    session: Session,
    new_session: Callable[[ProbReader], Session],
    book: Rulebook,
) -> list[Found]:
    """Widen the answers that were found with the estimates themselves."""
    runs = []
    for corner in _corners(len(reader.estimates)):
        other = new_session(reader.at_corner(corner))
        answers = other.answer(questions, reader.settings)
        codes = session.grounder.constants.encode(other.grounder.constants.values)
        runs.append(
            [Found(Batch(size, {k: codes[c] for k, c in columns.items()}), r) for (size, columns), r in answers]
        )
    computed = _computed_positions(book)
    return [
        _spanned(own, others, _computed_variables([question.atom], computed), reader.method)
        for question, own, *others in zip(questions, found, *runs)
    ]


def _corners(count: int) -> Iterator[Callable[[int], bool]]:
    for flipped in (False, True):
        yield partial(_bit, flipped, 64)
        for position in range((count - 1).bit_length()):
            yield partial(_bit, flipped, position)


def _bit(flipped: bool, position: int, number: int) -> bool:
    return bool(number >> position & 1) != flipped


def _spanned(own: Found, others: list[Found], computed: set[Variable], method: int) -> Found:
    """Rows are the same answer if they differ only in numbers computed from the estimates."""
    keys = [key for key in own.bindings.columns if Variable(str(key)) not in computed]
    answers = Relation(len(keys))
    rows = [answers.insert(run.bindings.operands(keys), run.bindings.size) for run in (own, *others)]
    lower, upper = np.ones(answers.size), np.zeros(answers.size)
    for run, numbers in zip((own, *others), rows):
        least = np.full(answers.size, np.inf)
        np.minimum.at(least, numbers, run.result.lower)
        lower = np.minimum(lower, np.where(np.isinf(least), 0, least))
        np.maximum.at(upper, numbers, run.result.upper)

    # An answer that only some corner has is listed too, with the estimate 0.
    numbers = concatenate(rows)
    distinct, firsts = np.unique(numbers, return_index=True)
    listed = np.concatenate([np.arange(own.bindings.size), firsts[~np.isin(distinct, rows[0])]])
    columns = {
        key: concatenate([run.bindings.columns[key] for run in (own, *others)])[listed] for key in own.bindings.columns
    }
    probability = np.append(own.result.probability, np.zeros(len(listed) - own.bindings.size))
    result = Result(probability, lower[numbers[listed]], upper[numbers[listed]], np.full(len(listed), method, np.int8))
    return Found(Batch(len(listed), columns), result)


def _computed_positions(book: Rulebook) -> set[tuple[Predicate, int]]:
    """The arguments that can hold a value of `prob`, or a number computed from one."""
    positions: set[tuple[Predicate, int]] = set()
    while True:
        before = len(positions)
        for rule in (rule for predicate in book.reads_prob for rule in book.rules[predicate]):
            computed = _computed_variables(rule.body, positions)
            for position, term in enumerate(rule.head.arguments):
                value = term.arguments[-1] if isinstance(term, Aggregate) else term
                if computed.intersection(variables(value)) and getattr(term, "function", "") != "count":
                    positions.add((rule.head.predicate, position))
        if len(positions) == before:
            return positions


def _computed_variables(goals: Sequence[Goal], positions: set[tuple[Predicate, int]]) -> set[Variable]:
    computed = set(variables(*[goal.result for goal in goals if isinstance(goal, Prob)]))
    stored = set[Variable]()
    for goal in goals:
        if isinstance(goal, Atom):
            for position, term in enumerate(goal.arguments):
                (computed if (goal.predicate, position) in positions else stored).update(variables(term))
    for _ in goals:
        for goal in goals:
            if isinstance(goal, Builtin) and goal.operator in ("=", "=:=") and computed.intersection(variables(goal)):
                computed.update(side for side in goal.arguments if isinstance(side, Variable) and side not in stored)
    return computed
