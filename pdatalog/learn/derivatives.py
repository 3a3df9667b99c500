"""An expression's value in each row, with its rates of change as each parameter rises and as it falls.

Where there is a derivative, one rate is the negative of the other. At a corner of `abs`, `min` or `max` they differ.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.common.errors import ProgramError
from pdatalog.language.syntax import Constant, Expression, Operation, Parameter, Variable


class Dual(NamedTuple):
    value: Array
    # For each parameter that the expression names: a row for its rising, and one for its falling.
    rates: dict[str, Array]
    # Where no parameter has any effect nearby, as on `S * p` where `S` is 0.
    constant: Array


_RISING_AND_FALLING = np.array([[1.0], [-1.0]])
# For each operation: its value, and its partial derivatives from that value and the operands.
_OPERATIONS: dict[str, tuple[np.ufunc, Callable[..., tuple[Any, ...]] | None]] = {
    "+": (np.add, lambda _, a, b: (1, 1)),
    "-": (np.subtract, lambda _, a, b: (1, -1)),
    "*": (np.multiply, lambda _, a, b: (b, a)),
    "/": (np.true_divide, lambda value, a, b: (1 / b, -value / b)),
    "**": (
        np.power,
        lambda value, a, b: (np.where(b == 0, 0, b * a ** (b - 1)), np.where(value == 0, 0, value * np.log(a))),
    ),
    "abs": (np.abs, lambda _, a: (np.sign(a),)),
    "min": (np.minimum, lambda _, a, b: (a <= b, b <= a)),
    "max": (np.maximum, lambda _, a, b: (a >= b, b >= a)),
    "sqrt": (np.sqrt, lambda value, a: (0.5 / value,)),
    "exp": (np.exp, lambda value, a: (value,)),
    "log": (np.log, lambda _, a: (1 / a,)),
    "//": (np.floor_divide, None),
    "mod": (np.mod, None),
}


def differentiate(expression: Expression, columns: Mapping[Variable, Array], values: Mapping[str, float]) -> Dual:
    """What is undefined or infinite comes out so. The expression must name only the parameters in `values`."""
    if isinstance(expression, Variable):
        return Dual(columns[expression], {}, np.ones(1, bool))
    if isinstance(expression, Constant):
        return Dual(np.array([expression.value], float), {}, np.ones(1, bool))
    if isinstance(expression, Parameter):
        return Dual(np.array([values[expression.name]]), {expression.name: _RISING_AND_FALLING}, np.zeros(1, bool))
    assert isinstance(expression, Operation)
    with np.errstate(all="ignore"):
        return _apply(expression, [differentiate(part, columns, values) for part in expression.arguments])


def _apply(operation: Operation, operands: list[Dual]) -> Dual:
    name, left, right = operation.operator, operands[0], operands[-1]
    function, partials_of = _OPERATIONS[name]
    value, constant = function(*[each.value for each in operands]), left.constant & right.constant
    if not (left.rates or right.rates):
        return Dual(value, {}, constant)
    if partials_of is None:
        raise ProgramError("this weight has no derivative", operation.place, "avoid `//` and `mod` on parameters")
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
