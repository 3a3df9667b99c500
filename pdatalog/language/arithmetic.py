"""Arithmetic on columns of numbers.

A column holds doubles, or Python's numbers once an integer is too large for a double to be exact.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from pdatalog.common import limits
from pdatalog.common.arrays import Array
from pdatalog.common.errors import NotANumber, Place, ProgramError
from pdatalog.common.precision import complement
from pdatalog.common.values import Number, Value, canonical, spell
from pdatalog.language.builtins import FUNCTIONS
from pdatalog.language.syntax import Constant, Expression, Operation, Parameter, Variable
from pdatalog.language.weights import Compensated, Computed, compensated, is_delicate, may_cancel

EXACT_IN_A_DOUBLE = 2**53


class RowFault(Exception):
    """An error in some rows of a column, which counts only if no other goal rules those rows out."""

    def __init__(self, rows: Array, error: ProgramError) -> None:
        self.rows = rows
        self.error = error


@contextmanager
def no_rescue() -> Iterator[None]:
    """For where no goal is left to rule a row out."""
    try:
        yield
    except RowFault as fault:
        raise fault.error from None


def text_fault(rows: Array, value: Value, place: Place | None) -> RowFault:
    hint = "rule this row out with another goal"
    return RowFault(rows, NotANumber(f"{spell(value)} is text, and a number is needed here", place, hint).about(value))


def evaluate(
    expression: Expression, column_of: Callable[[Variable], Array], parameters: Mapping[str, Number], place: Place
) -> Array:
    """The expression's value in each row; a single value if it has no variables."""
    if isinstance(expression, Variable):
        return column_of(expression)
    if isinstance(expression, (Constant, Parameter)):
        value = parameters[expression.name] if isinstance(expression, Parameter) else expression.value
        if isinstance(value, str):
            hint = "if it is a parameter, declare it with `@param`; this is Datalog, so `a-b` is not a pair"
            error = ProgramError(f"{spell(value)} is text, and a number is needed here", place, hint)
            raise RowFault(np.ones(1, bool), error)
        return np.array([value], float if abs(value) < EXACT_IN_A_DOUBLE else object)
    assert isinstance(expression, Operation)
    operands = [evaluate(part, column_of, parameters, expression.place) for part in expression.arguments]
    return _apply(expression, operands)


def evaluate_constant(expression: Expression, parameters: Mapping[str, Number], place: Place) -> Number:
    def unbound(variable: Variable) -> Array:
        raise ProgramError(f"nothing binds `{variable.shown}`", variable.place, "write a number")

    if isinstance(expression, Constant) and not isinstance(expression.value, str):
        return expression.value
    with no_rescue():
        value = evaluate(expression, unbound, parameters, place).item()
    if abs(value) < 2 and (is_delicate(expression, value) or (may_cancel(expression) and value != round(value, 12))):
        fires, fails = evaluate_weight(expression, unbound, parameters, place, np.array([value], float))
        value = fires.item()
        if abs(complement(fires) - fails) > 1e-12 * abs(fails):
            value = Computed(value)
            value.rest = fails.item()
            return value
    return canonical(value)


def evaluate_weight(
    expression: Expression,
    column_of: Callable[[Variable], Array],
    parameters: Mapping[str, Number],
    place: Place,
    plain: Array,
) -> tuple[Array, Array]:
    """The `plain` values that `evaluate` gave and one minus them, both as precise as the numbers written."""

    def leaf(part: Expression) -> Compensated:
        numbers = evaluate(part, column_of, parameters, place).astype(float)
        if isinstance(part, Parameter) and isinstance(number := parameters[part.name], Computed):
            return Compensated(numbers, (1 - numbers) - number.rest, np.abs([number.rest]))
        return Compensated.written(numbers)

    fires, fails = compensated(expression, leaf).chances()
    defined = np.isfinite(fails)
    return np.where(defined, fires, plain), np.where(defined, fails, 1 - plain)


def exactly(column: Array) -> Array:
    """The column as Python's numbers."""
    return np.array([canonical(number) for number in column.tolist()], object)


def weight_error(weight: float, place: Place) -> ProgramError:
    hint = "a weight is a probability" + ("; for a percentage, divide by 100" if weight > 1 else "")
    return ProgramError(f"the weight {weight:.12g} is not between 0 and 1", place, hint)


def check_total(total: float, what: str, place: Place | None) -> None:
    if total > 1 + limits.ROUNDING:
        hint = "alternatives exclude each other: lower the weights, or state them as independent clauses"
        raise ProgramError(f"the weights of {what} sum to {total:.12g}, which is more than 1", place, hint)


def _apply(operation: Operation, operands: list[Array]) -> Array:
    _, on_doubles, on_integers, *_ = FUNCTIONS[operation.operator]
    with np.errstate(all="ignore"):
        result = on_doubles(*[np.asarray(operand, float) for operand in operands])
    largest = np.abs(result).max(initial=0)
    if not np.isfinite(largest):
        raise _undefined(operation, operands, result)
    if on_integers and (largest >= EXACT_IN_A_DOUBLE or any(part.dtype == object for part in operands)):
        return np.frompyfunc(on_integers, len(operands), 1)(*map(exactly, operands))
    return result


def _undefined(operation: Operation, operands: list[Array], result: Array) -> RowFault:
    rows = ~np.isfinite(result)
    row = int(rows.argmax())
    values = [canonical(np.broadcast_to(operand, result.shape)[row : row + 1].item()) for operand in operands]
    name, shown = operation.operator, list(map(spell, values))
    written = f"{name}({shown[0]})" if len(values) == 1 else f" {name} ".join(shown)
    if values[-1] == 0 and name in ("/", "//", "mod"):
        message = f"division by zero in {written}"
    elif np.isnan(result[row]) or 0 in values:
        message = f"{written} is not defined"
    else:
        message = f"{written} is beyond the limit of ±1.8e308"
    return RowFault(rows, ProgramError(message, operation.place, "add a goal that rules this case out"))
