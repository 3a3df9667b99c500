"""The built-in functions and goals. Each is one row, which every stage reads."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from pdatalog.common.values import Number

# How easily a call can end in an error: never, on text among numbers, on any text, or on perfectly good numbers.
SAFE, FAILS_ON_MIXED, FAILS_ON_TEXT, PARTIAL = range(4)


class Function(NamedTuple):
    """A function on columns. The defaults claim nothing, so they are right for any function."""

    arity: int
    on_doubles: Callable[..., Any]
    # On Python's numbers, if integers stay integers however large they are.
    on_integers: Callable[..., Any] | None = None
    risk: int = PARTIAL
    # Where it is least and greatest over intervals: it rises with each argument, or that is at some corner.
    extremes: Literal["rising", "corners"] | None = None
    is_continuous: bool = False
    # Whether a result near 0 can have lost its digits.
    cancels: bool = False
    # Whether its result is one of its arguments, which may then be text.
    selects: bool = False
    # Its derivative in each argument, from its value and the arguments.
    partials: Callable[..., tuple[Any, ...]] | None = None


class Test(NamedTuple):
    """A goal on columns."""

    arity: int
    holds: Callable[..., Any]
    # How it reads its arguments: as any constants, as all numbers or all text, as numbers, or by the standard order.
    reads: Literal["constants", "alike", "numbers", "ranks"]
    risk: int = FAILS_ON_MIXED
    # Its modes: each of these arguments may be unbound if all the others are bound.
    binds: tuple[int, ...] = ()

    def __call__(self, *columns: Any) -> Any:
        return self.holds(*columns)


def _divide(left: Number, right: Number) -> Number:
    return left // right if left % right == 0 else left / right


def _between(low: Any, high: Any, value: Any) -> Any:
    return ((low <= value) & (value <= high) & (value % 1 == 0)).astype(bool)


def _power_partials(value: Any, base: Any, exponent: Any) -> tuple[Any, Any]:
    return np.where(exponent == 0, 0, exponent * base ** (exponent - 1)), np.where(value == 0, 0, value * np.log(base))


_continuous = partial(Function, is_continuous=True)
_selecting = partial(_continuous, extremes="rising", selects=True)
FUNCTIONS = {
    "+": _continuous(2, np.add, operator.add, FAILS_ON_TEXT, "rising", cancels=True, partials=lambda *_: (1, 1)),
    "-": _continuous(2, np.subtract, operator.sub, FAILS_ON_TEXT, "corners", cancels=True, partials=lambda *_: (1, -1)),
    "*": _continuous(2, np.multiply, operator.mul, FAILS_ON_TEXT, "corners", partials=lambda _, a, b: (b, a)),
    "/": _continuous(2, np.true_divide, _divide, extremes="corners", partials=lambda value, _, b: (1 / b, -value / b)),
    "//": Function(2, np.floor_divide, operator.floordiv, extremes="corners"),
    "**": _continuous(2, np.power, operator.pow, extremes="corners", partials=_power_partials),
    "abs": _continuous(1, np.abs, abs, FAILS_ON_TEXT, partials=lambda _, a: (np.sign(a),)),
    "sqrt": _continuous(1, np.sqrt, extremes="rising", partials=lambda value, _: (0.5 / value,)),
    "exp": _continuous(1, np.exp, extremes="rising", partials=lambda value, _: (value,)),
    "log": _continuous(1, np.log, extremes="rising", cancels=True, partials=lambda _, a: (1 / a,)),
    "min": _selecting(2, np.minimum, min, partials=lambda _, a, b: (a <= b, b <= a)),
    "max": _selecting(2, np.maximum, max, partials=lambda _, a, b: (a >= b, b >= a)),
    "mod": Function(2, np.mod, operator.mod),
}
TESTS = {
    "=": Test(2, operator.eq, "constants", SAFE, binds=(0, 1)),
    "!=": Test(2, operator.ne, "constants", SAFE),
    "=:=": Test(2, operator.eq, "numbers", binds=(0, 1)),
    "=\\=": Test(2, operator.ne, "numbers"),
    "<": Test(2, operator.lt, "alike"),
    "<=": Test(2, operator.le, "alike"),
    ">": Test(2, operator.gt, "alike"),
    ">=": Test(2, operator.ge, "alike"),
    "@<": Test(2, operator.lt, "ranks"),
    "@=<": Test(2, operator.le, "ranks"),
    "@>": Test(2, operator.gt, "ranks"),
    "@>=": Test(2, operator.ge, "ranks"),
    "between": Test(3, _between, "numbers", SAFE, binds=(2,)),
}
# Other spellings of the same rows.
SYNONYMS = {"^": "**", "==": "=", "\\=": "!=", "\\==": "!=", "=<": "<=", "is": "=:="}
# The goals that are written like atoms, with their arities.
NAMED_TESTS = {(name, test.arity) for name, test in TESTS.items() if name.isidentifier()}
