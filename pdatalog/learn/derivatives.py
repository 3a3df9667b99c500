"""An expression's value in each row, with its rates of change as each parameter rises and as it falls.

Where there is a derivative, one rate is the negative of the other. At a corner of `abs`, `min` or `max` they differ.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.common.errors import ProgramError
from pdatalog.language.builtins import FUNCTIONS
from pdatalog.language.syntax import Constant, Expression, Operation, Parameter


class Dual(NamedTuple):
    value: Array
    # For each parameter that the expression names: a row for its rising, and one for its falling.
    rates: dict[str, Array]
    # Where no parameter has any effect nearby, as on `S * p` where `S` is 0.
    constant: Array


_RISING_AND_FALLING = np.array([[1.0], [-1.0]])


def differentiate(expression: Expression, columns: Mapping[Expression, Array], values: Mapping[str, Any]) -> Dual:
    """What is undefined or infinite comes out so. The expression must name only the parameters in `values`."""
    if isinstance(expression, Operation):
        return _apply(expression, [differentiate(part, columns, values) for part in expression.arguments])
    if isinstance(expression, Parameter):
        return Dual(np.atleast_1d(values[expression.name]), {expression.name: _RISING_AND_FALLING}, np.zeros(1, bool))
    value = np.array([expression.value], float) if isinstance(expression, Constant) else columns[expression]
    return Dual(value, {}, np.ones(1, bool))


@np.errstate(all="ignore")
def _apply(operation: Operation, operands: list[Dual]) -> Dual:
    name, left, right = operation.operator, operands[0], operands[-1]
    function, partials_of = FUNCTIONS[name].on_doubles, FUNCTIONS[name].partials
    value, constant = function(*[each.value for each in operands]), left.constant & right.constant
    if not (left.rates or right.rates):
        return Dual(value, {}, constant)
    if partials_of is None:
        raise ProgramError("this weight has no derivative", operation.place, f"avoid `{name}` on parameters")
    partials = partials_of(value, *[each.value for each in operands])
    if name in ("*", "/", "**"):
        constant = constant | (value == 0) & (left.constant & (left.value == 0) | right.constant & (right.value == 0))
    elif name in ("min", "max"):
        constant = (left.constant | ~partials[0]) & (right.constant | ~partials[1])
    rates = {}
    for parameter in left.rates | right.rates:
        inner = [each.rates.get(parameter, np.zeros((2, 1))) for each in operands]
        terms = [
            np.where(each.constant, 0, partial * rate)
            for each, partial, rate in zip(operands, partials, inner)
            if parameter in each.rates
        ]
        rate = sum(terms[1:], terms[0])
        if name in ("abs", "min", "max"):
            rate = np.where(left.value == (0 if name == "abs" else right.value), function(*inner), rate)
        rates[parameter] = np.where(constant, 0, rate)
    return Dual(value, rates, constant)
