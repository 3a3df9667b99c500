"""The built-in functions and goals. Each is one row, which every stage reads."""

import operator
from collections.abc import Callable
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


FUNCTIONS = {
    "+": Function(2, np.add, operator.add, FAILS_ON_TEXT, "rising", is_continuous=True, cancels=True),
    "-": Function(2, np.subtract, operator.sub, FAILS_ON_TEXT, "corners", is_continuous=True, cancels=True),
    "*": Function(2, np.multiply, operator.mul, FAILS_ON_TEXT, "corners", is_continuous=True),
    "/": Function(2, np.true_divide, _divide, extremes="corners", is_continuous=True),
    "//": Function(2, np.floor_divide, operator.floordiv, extremes="corners"),
    "**": Function(2, np.power, operator.pow, extremes="corners", is_continuous=True),
    "abs": Function(1, np.abs, abs, FAILS_ON_TEXT, is_continuous=True),
    "sqrt": Function(1, np.sqrt, extremes="rising", is_continuous=True),
    "exp": Function(1, np.exp, extremes="rising", is_continuous=True),
    "log": Function(1, np.log, extremes="rising", is_continuous=True, cancels=True),
    "min": Function(2, np.minimum, min, extremes="rising", is_continuous=True, selects=True),
    "max": Function(2, np.maximum, max, extremes="rising", is_continuous=True, selects=True),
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
