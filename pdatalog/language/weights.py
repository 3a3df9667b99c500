"""Arithmetic that keeps what rounding drops, so that a computed weight and its complement can both be tiny."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.common.precision import product_error, residual, sum_error
from pdatalog.language.builtins import FUNCTIONS
from pdatalog.language.syntax import Expression, Operation, walk

# Further than this from 0 and 1, plain doubles leave a weight and its complement twelve digits.
_EXTREME = 1e-4
# A few roundings of a double, relative to the numbers rounded.
_NOISE = 1e-15
_CANCELLING = {name for name, function in FUNCTIONS.items() if function.cancels}


class Computed(float):
    """A number so near 1 that only `rest`, which is one minus it, tells how near."""

    rest: float


class Compensated(NamedTuple):
    """The number `value + error`. It is uncertain by a few roundings of `size`."""

    value: Array
    error: Array
    size: Array

    @classmethod
    def written(cls, numbers: Array) -> Compensated:
        error = np.nan_to_num(residual(numbers))
        return cls(numbers, error, abs(error))

    def chances(self) -> tuple[Array, Array]:
        """The number and one minus it."""
        both = np.stack([self.value, (1 - self.value) - self.error])
        zero = abs(both) < _NOISE * self.size
        fires, fails = np.where(zero, 0, np.where(zero[::-1], 1, both))
        return fires, fails


def may_cancel(expression: Expression) -> bool:
    return any(isinstance(node, Operation) and node.operator in _CANCELLING for node in walk(expression))


def is_delicate(expression: Expression, weights: Array) -> Array:
    """Where plain doubles may have lost digits of these values of the expression, or of their complements."""
    return (abs(1 - weights) < _EXTREME) | ((abs(weights) < _EXTREME) & may_cancel(expression))


def compensated(expression: Expression, leaf: Callable[[Expression], Compensated]) -> Compensated:
    """`leaf` evaluates all but the operations known here."""
    if not isinstance(expression, Operation) or expression.operator not in _OPERATIONS:
        return leaf(expression)
    operands = [compensated(part, leaf) for part in expression.arguments]
    with np.errstate(all="ignore"):
        value, error, size = _OPERATIONS[expression.operator](*operands)
        return Compensated(value + error, sum_error(value, error, value + error), size)


def _linear(value: Array, rounding: Array, *operands: tuple[Compensated, Array | float]) -> Compensated:
    """Each operand comes with the slope of the value in it."""
    error = rounding + sum(slope * operand.error for operand, slope in operands)
    return Compensated(value, error, abs(rounding) + sum(abs(slope) * operand.size for operand, slope in operands))


def _add(left: Compensated, right: Compensated, sign: float = 1) -> Compensated:
    total = left.value + sign * right.value
    return _linear(total, sum_error(left.value, sign * right.value, total), (left, 1), (right, sign))


def _multiply(left: Compensated, right: Compensated) -> Compensated:
    product = left.value * right.value
    return _linear(product, product_error(left.value, right.value, product), (left, right.value), (right, left.value))


def _divide(left: Compensated, right: Compensated) -> Compensated:
    quotient = left.value / right.value
    back = quotient * right.value
    rounding = ((left.value - back) - product_error(quotient, right.value, back)) / right.value
    return _linear(quotient, rounding, (left, 1 / right.value), (right, -quotient / right.value))


def _log(number: Compensated) -> Compensated:
    logarithm = np.log(number.value)
    return Compensated(logarithm, number.error / number.value, abs(logarithm) + number.size / number.value)


def _exponential(value: Array, exponent: Compensated) -> Compensated:
    """`value` is e to the exponent's value, rounded."""
    near_one, growth = abs(exponent.value) < 0.5, np.expm1(exponent.value)
    error = np.where(near_one, growth - (value - 1), 0) + value * np.expm1(exponent.error)
    return Compensated(value, error, np.where(near_one, abs(growth), value))


def _power(base: Compensated, exponent: Compensated) -> Compensated:
    value = base.value**exponent.value
    logarithm = _log(_absolute(base))
    error = logarithm.value * exponent.error + logarithm.error * exponent.value
    _, error, size = _exponential(abs(value), Compensated(logarithm.value * exponent.value, error, error))
    return Compensated(value, np.where(base.value, np.sign(value) * error, 0), np.where(base.value, size, 0))


def _absolute(number: Compensated) -> Compensated:
    return Compensated(abs(number.value), np.sign(number.value) * number.error, number.size)


def _extreme(left: Compensated, right: Compensated, sign: float) -> Compensated:
    first = sign * ((left.value - right.value) + (left.error - right.error)) > 0
    return Compensated(*[np.where(first, *pair) for pair in zip(left, right)])


# A function that is not here is as precise as plain doubles make it.
_OPERATIONS: dict[str, Callable[..., Compensated]] = {
    "+": _add,
    "-": lambda left, right: _add(left, right, -1),
    "*": _multiply,
    "/": _divide,
    "**": _power,
    "abs": _absolute,
    "min": lambda left, right: _extreme(left, right, -1),
    "max": lambda left, right: _extreme(left, right, 1),
    "sqrt": lambda number: _power(number, Compensated.written(np.array([0.5]))),
    "exp": lambda number: _exponential(np.exp(number.value), number),
    "log": _log,
}
