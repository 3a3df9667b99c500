"""Pieces of rule bodies as matrices. The grounder joins what is not a matrix already."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, override

import numpy as np

from pdatalog.common import limits
from pdatalog.common.arrays import Array, concatenate, factorised
from pdatalog.common.errors import BudgetError, Place
from pdatalog.common.matrices import by_rows, dense, rearranged, summed, with_columns, without_zeros
from pdatalog.common.matrix_relation import Lazy, Matrix, MatrixRelation, cells_of, held
from pdatalog.common.probabilities import THRESHOLD_SLACK, rounded
from pdatalog.common.values import Value
from pdatalog.engine.evaluator import Evaluator
from pdatalog.engine.partition import Partitioner
from pdatalog.engine.presenting import presented
from pdatalog.ground.batches import Batch
from pdatalog.ground.joins import Join, finish
from pdatalog.ground.relation import Relation
from pdatalog.infer.settings import Settings
from pdatalog.language.arithmetic import evaluate, no_rescue
from pdatalog.language.builtins import TESTS
from pdatalog.language.chains import Segment
from pdatalog.language.questions import everything_in
from pdatalog.language.syntax import Atom, Builtin, Expression, Goal, Predicate, Prob, Variable, variables
from pdatalog.results.answers import Answers, merged

_ORDERINGS = ("<", "<=", ">", ">=")
# A matrix this full multiplies faster as a dense one.
_DENSE_SHARE = 0.04


class Coded(Lazy[Value]):
    """Values that are known by their codes."""

    def __init__(self, codes: Array, values: Sequence[Value]) -> None:
        super().__init__(len(codes), lambda position: values[codes[position]])
        self.codes, self._values = codes, values

    @override
    def __iter__(self) -> Iterator[Value]:
        return map(self._values.__getitem__, self.codes.tolist())


class Tuples(NamedTuple):
    """The codes of a segment's start and ends in each binding, and what the binding counts."""

    starts: Array
    ends: list[Array]
    amounts: Array | None


class MatrixCompiler:
    """A relation's columns are the values of a segment's one end, or tuples of them if it has none or several."""

    def __init__(self, evaluator: Evaluator, partitioner: Partitioner, settings: Settings) -> None:
        self.evaluator, self._partitioner, self._settings = evaluator, partitioner, settings
        self._grounder, self.constants = evaluator.grounder, evaluator.grounder.constants
        self._inferred: dict[tuple[Predicate, float], Answers] = {}
        # Which of a `prob`'s estimate, lower end and upper end is read, and how many of them are not exact.
        self.corner, self.estimates = 0, 0

    def codes(self, axis: Sequence[Value]) -> Array:
        return axis.codes if isinstance(axis, Coded) else self.constants.encode_once(axis)

    def positions(self, codes: Array, axis: Sequence[Value]) -> Array:
        """Where each of these codes stands in the axis, or -1."""
        listed = self.codes(axis)
        places = np.full(len(self.constants), -1, np.int32)
        places[listed] = np.arange(len(listed))
        return places.take(codes)

    def halves(self, segment: Segment) -> tuple[Segment, ...]:
        return segment.halves(self._grounder.rule_set.modes) or (segment,)

    def relation(self, segment: Segment, place: Place) -> MatrixRelation:
        """Two steps are one product, which is taken for the rows that are asked for."""
        first, *rest = self.halves(segment)
        if not rest:
            return self._single(segment, place)
        left, far = self.relation(first, place), self.relation(rest[0], place)
        right = self.matrix(far, left.columns)
        full = dense(right) if right.size > _DENSE_SHARE * np.prod(right.shape) and left.omits_zeros else right

        def block(rows: Array) -> Matrix:
            near = left.block(rows)
            return by_rows(near @ (full if isinstance(near, np.ndarray) else right))

        return MatrixRelation(left.rows, far.columns, block, left.omits_zeros)

    def matrix(self, relation: MatrixRelation, rows: Sequence[Value], columns: Sequence[Value] | None = None) -> Matrix:
        """The relation's values, laid out along other axes."""
        places = self.positions(self.codes(rows), relation.rows)
        matrix = rearranged(relation.block(np.arange(len(relation.rows))), places)
        if columns is None:
            return matrix
        return with_columns(matrix, self.positions(self.codes(relation.columns), columns), len(columns))

    def tuples(self, segment: Segment, place: Place, starts: Sequence[Value] | None = None) -> Tuples:
        """Every binding, or those of these `starts`."""
        name, calculator = segment.start.name, self._grounder.calculator
        kept = [variable.name for variable in (segment.start, *segment.ends)]
        parts: list[list[Array]] = [[] for _ in range(len(kept) + 1)]
        count = 0

        def collect(batch: Batch) -> None:
            nonlocal count
            if (count := count + batch.size) > limits.TUPLES:
                hint = "check that the goals share the variables that they should"
                raise BudgetError(f"this body holds in more than {limits.TUPLES:,} ways", place, hint)
            for part, key in zip(parts, kept):
                part.append(batch.columns[key])
            if segment.factors:
                parts[-1].append(_product(segment.factors, lambda factor: calculator.numbers(factor, batch, place)))

        given = None if starts is None else Batch(len(starts), {name: self.codes(starts)})
        outputs = [variable.name for variable in variables(*segment.goals)] + kept
        join = Join(self._grounder, segment.goals, outputs, bound=frozenset([segment.start] * (given is not None)))
        finish(join.run([None] * len(segment.goals), collect, given))
        first, *ends, amounts = map(concatenate, parts)
        return Tuples(first, ends, amounts if segment.factors else None)

    def tabulated(self, tuples: Tuples) -> MatrixRelation:
        (rows, cells), values = factorised(tuples.starts), self.constants.values
        columns: Sequence[Any]
        if len(tuples.ends) == 1:
            codes, others = factorised(tuples.ends[0])
            columns = Coded(codes, values)
        else:
            distinct = Relation(len(tuples.ends))
            others = distinct.insert(tuples.ends, len(cells)) if len(cells) else cells
            ends = [distinct.column(end) for end in range(len(tuples.ends))]
            columns = Lazy(distinct.size, lambda position: tuple(values[column[position]] for column in ends))
        return held(Coded(rows, values), columns, summed(cells, others, tuples.amounts, (len(rows), len(columns))))

    def _single(self, segment: Segment, place: Place) -> MatrixRelation:
        segment, aside = segment.apart()
        relation = self._ready_made(segment, place) or self.tabulated(self.tuples(segment, place))
        if not (aside.goals or aside.factors):
            return relation
        found = self.tuples(aside, place, [0])
        factor = len(found.starts) if found.amounts is None else found.amounts.sum()
        return relation._replace(block=lambda rows: without_zeros(relation.block(rows) * factor))

    def _ready_made(self, segment: Segment, place: Place) -> MatrixRelation | None:
        """One goal over a matrix or the values of `prob`, which are then only compared and counted, as doubles."""
        sources = [goal for goal in segment.goals if not (isinstance(goal, Builtin) and goal.operator in _ORDERINGS)]
        tests = [goal for goal in segment.goals if isinstance(goal, Builtin)]
        if len(sources) != 1 or len(segment.ends) != 1:
            return None
        source, ends = sources[0], (segment.start, *segment.ends)
        if isinstance(source, Prob) and isinstance(source.goal, Atom) and not source.total:
            arguments = (*source.goal.arguments, source.result)
        elif isinstance(source, Atom) and source.predicate in self._grounder.matrices:
            arguments = (*source.arguments, Variable("#value"))[:3]
        else:
            return None
        value = arguments[-1]
        in_order = arguments[:2] == ends or (isinstance(source, Prob) and arguments[:2] == ends[::-1])
        reads_only_value = set(variables(*tests, *segment.factors)) <= {value}
        if not (len(arguments) == 3 and variables(*arguments) == arguments and in_order and reads_only_value):
            return None
        relation = self._source(source, arguments[:2] == ends, self._floor(tests, value, place))
        if segment.factors == (value,) and not tests:
            return relation

        def block(rows: Array) -> Matrix:
            owners, columns, numbers = cells_of(relation.block(rows), relation.omits_zeros)
            for test in tests:
                kept = TESTS[test.operator](*[self._numbers(side, numbers, place) for side in test.arguments])
                owners, columns, numbers = owners[kept], columns[kept], numbers[kept]
            amounts = _product(segment.factors, lambda f: self._numbers(f, numbers, place)) if segment.factors else None
            return without_zeros(summed(owners, columns, amounts, (len(rows), len(relation.columns))))

        return MatrixRelation(relation.rows, relation.columns, block)

    def _source(self, goal: Goal, forward: bool, floor: float) -> MatrixRelation:
        if isinstance(goal, Atom):
            return self._grounder.matrices[goal.predicate]()
        assert isinstance(goal, Prob) and isinstance(goal.goal, Atom)
        key = goal.goal.predicate, floor
        if key not in self._inferred:
            question, settings = everything_in(goal.goal.predicate, goal.place), self._settings._replace(floor=floor)
            parts = self._partitioner.parts(question, settings, self.evaluator)
            if parts:
                self._inferred[key] = merged(list(parts))
            else:
                (found,) = self.evaluator.answer([question], settings)
                self._inferred[key] = merged([presented(question, found, self.constants, settings)])
            self.estimates += int(np.count_nonzero(self._inferred[key].result.method))
        answers = self._inferred[key]
        ends = [self.constants.encode(values)[codes] for codes, values in answers.bindings.values()]
        first, second = ends if forward else ends[::-1]
        return self.tabulated(Tuples(first, [second], rounded(answers.result[self.corner])))

    def _floor(self, tests: list[Builtin], value: Expression, place: Place) -> float:
        floors = [0.0]
        for test in tests:
            larger, smaller = test.arguments if ">" in test.operator else test.arguments[::-1]
            if larger == value and not variables(smaller):
                floors.append(float(self._numbers(smaller, np.zeros(1), place)[0]))
        return min(max(floors), 1) * THRESHOLD_SLACK

    def _numbers(self, expression: Expression, numbers: Array, place: Place) -> Array:
        with no_rescue():
            column = evaluate(expression, lambda _: numbers, self._grounder.calculator.parameters, place)
        return np.broadcast_to(column.astype(float), len(numbers))


def _product(factors: Sequence[Expression], numbers: Callable[[Expression], Array]) -> Array:
    with no_rescue():
        return np.prod([numbers(factor).astype(float) for factor in factors], axis=0)
