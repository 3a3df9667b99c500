"""Comparisons and arithmetic on batches of codes."""

import operator
from collections.abc import Iterable, Mapping

import numpy as np

from pdatalog.common import limits
from pdatalog.common.arrays import Array
from pdatalog.common.errors import NotANumber, Place, ProgramError
from pdatalog.common.values import Number, spell
from pdatalog.ground.batches import Batch, Key, expansions
from pdatalog.ground.constants import Constants, too_many_constants
from pdatalog.ground.faults import FailedCalls
from pdatalog.language.arithmetic import EXACT_IN_A_DOUBLE, RowFault, evaluate, text_fault
from pdatalog.language.builtins import FUNCTIONS, TESTS
from pdatalog.language.syntax import Builtin, Constant, Expression, Operation, Predicate, Variable


class Calculator:
    """A fault in some rows raises `RowFault`."""

    def __init__(self, constants: Constants, parameters: Mapping[str, Number]) -> None:
        self.constants = constants
        self.parameters = parameters
        self.failures: dict[Predicate, FailedCalls] = {}

    def failed_calls(self, demand: Predicate) -> FailedCalls:
        return self.failures.setdefault(demand, FailedCalls(demand.arity))

    def operands(self, terms: Iterable[Expression]) -> list[Key | Array]:
        """Variables and constants in the form that `Batch.operands` takes."""
        return [term.name if isinstance(term, Variable) else self._code(term) for term in terms]

    def numbers(self, expression: Expression, batch: Batch, place: Place) -> Array:
        def column_of(variable: Variable) -> Array:
            codes = batch.columns[variable.name]
            text = np.isnan(self.constants.doubles(codes))
            if text.any():
                raise text_fault(text, self.constants.values[codes[text.argmax()]], variable.place or place)
            return self.constants.numbers(codes)

        column = evaluate(expression, column_of, self.parameters, place)
        return column if len(column) == batch.size else column.repeat(batch.size)

    def codes(self, expression: Expression, batch: Batch, place: Place) -> Array:
        if isinstance(expression, (Variable, Constant)):
            return batch.operands(self.operands([expression]))[0]
        if isinstance(expression, Operation) and _selects(expression):
            left, right = [self.codes(side, batch, place) for side in expression.arguments]
            smaller = operator.le(*self._comparable(left, right, expression.place))
            return np.where(smaller == (expression.operator == "min"), left, right)
        return self.constants.encode_numbers(self.numbers(expression, batch, place))

    def test(self, goal: Builtin, batch: Batch) -> Array:
        test, sides, place = TESTS[goal.operator], goal.arguments, goal.place
        plain = all(isinstance(side, (Variable, Constant)) for side in sides)
        match test.reads:
            case "ranks":
                codes = np.concatenate([self.codes(side, batch, place) for side in sides])
                return test(*self.constants.ranks(codes)[0].reshape(test.arity, -1))
            case "constants" if plain or any(map(_selects, sides)):
                return test(*[self.codes(side, batch, place) for side in sides])
            case "constants":
                return test(*[self._comparand(side, batch, place) for side in sides])
            case "alike" if plain:
                left, right = batch.operands(self.operands(sides))
                return test(*self._comparable(left, right, place))
        return test(*[self.numbers(side, batch, place) for side in sides])

    def apply(self, goal: Builtin, target: Variable | None, batch: Batch) -> Iterable[Batch]:
        """The bindings that satisfy the goal, which binds the `target` if there is one."""
        if target is None:
            return [batch.where(self.test(goal, batch))]
        if goal.operator == "between":
            return self._count(goal, target, batch)
        source = goal.arguments[1] if goal.arguments[0] == target else goal.arguments[0]
        if goal.operator == "=:=" and not isinstance(source, Operation):
            self.numbers(source, batch, goal.place)
        return [batch.adding(target.name, self.codes(source, batch, goal.place))]

    def unordered(self, first: int, second: int, place: Place) -> ProgramError:
        values = [self.constants.values[code] for code in (first, second)]
        hint = "`@<` orders anything; if a data column holds numbers, declare it `: number`"
        error = NotANumber(f"cannot order text and a number: {', '.join(map(spell, values))}", place, hint)
        return error.about(next(value for value in values if isinstance(value, str)))

    def _code(self, term: Expression) -> Array:
        assert isinstance(term, Constant)
        return self.constants.encode([term.value])

    def _comparand(self, side: Expression, batch: Batch, place: Place) -> Array:
        """Text is simply unequal to a computed number, just as if that had been looked up."""
        if isinstance(side, (Variable, Constant)):
            return self.constants.numbers(self.codes(side, batch, place))
        return self.numbers(side, batch, place)

    def _comparable(self, left: Array, right: Array, place: Place) -> tuple[Array, Array]:
        """Columns that order as the constants do: numbers with numbers, and text with text."""
        left_is_text, right_is_text = (np.isnan(self.constants.doubles(left)), np.isnan(self.constants.doubles(right)))
        mixed = left_is_text != right_is_text
        if mixed.any():
            raise RowFault(mixed, self.unordered(left[mixed.argmax()], right[mixed.argmax()], place))
        if left_is_text.any():
            ranks = self.constants.ranks(np.concatenate([left, right]))[0]
            return ranks[: len(left)], ranks[len(left) :]
        return self.constants.numbers(left), self.constants.numbers(right)

    def _count(self, goal: Builtin, target: Variable, batch: Batch) -> Iterable[Batch]:
        low, high = [self.numbers(side, batch, goal.place).astype(float) for side in goal.arguments[:2]]
        low, high = np.ceil(low), np.floor(high)
        too_large = np.maximum(-low, high) >= EXACT_IN_A_DOUBLE
        if (too_large & (low <= high)).any():
            error = ProgramError("`between` counts only within ±2**53", goal.place, "count a smaller offset")
            raise RowFault(too_large & (low <= high), error)
        counts = np.maximum(high - low + 1, 0).astype(np.int64)
        if counts.max() > limits.CONSTANTS:
            raise too_many_constants(goal.place)
        starts = np.where(counts > 0, low, 0).astype(np.int64)
        parts = expansions(starts, counts, goal.place)
        return (batch.take(rows).adding(target.name, self.constants.encode_numbers(values)) for rows, values in parts)


def _selects(expression: Expression) -> bool:
    return isinstance(expression, Operation) and FUNCTIONS[expression.operator].selects
