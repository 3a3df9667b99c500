"""Interval arithmetic on batches of codes.

A span is a constant that stands for one value which is only known to lie in an interval. Text counts as infinity,
where the standard order puts it. The rules of `language/envelopes.py` use these operators:

    sure <, maybe <, ...    whether a comparison holds for all values, or for some
    span(E)                 the value of an expression over spans
    estimate(H)             the span whose handle `prob` has bound
    hull(A, B, Name...)     a value from the lowest of A to the highest of B
    anything()              any values at all
    lower(W), upper(W)      the ends of a weight, and share(W) their ratio
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from enum import IntEnum
from itertools import product

import numpy as np

from pdatalog.common.arrays import Array, with_room
from pdatalog.common.errors import Place
from pdatalog.common.values import Number
from pdatalog.ground.batches import Batch
from pdatalog.ground.builtins import Calculator
from pdatalog.ground.constants import Constants
from pdatalog.language.arithmetic import RowFault
from pdatalog.language.builtins import FUNCTIONS, TESTS
from pdatalog.language.syntax import Builtin, Constant, Expression, Operation, Variable, variables, walk

# No probability is this large, so `prob` can bind this plus a span's code.
FIRST_HANDLE = 2
_OPERATORS = ("span", "estimate", "hull", "anything", "lower", "upper", "share")
_DISCONTINUOUS = {name for name, function in FUNCTIONS.items() if not function.is_continuous}

type Ends = tuple[Array, Array]


class Kind(IntEnum):
    """A `SMOOTH` value moves little if the estimates move little, which one that `JUMPS` need not."""

    EXACT, SMOOTH, JUMPS, MANY = range(4)


class SpanCalculator(Calculator):
    def __init__(self, constants: Constants, parameters: Mapping[str, Number]) -> None:
        super().__init__(constants, parameters)
        self._names: dict[Hashable, str] = {}
        self._lows, self._highs, self._kinds = np.zeros(0), np.zeros(0), np.zeros(0, np.int8)

    def encode(self, names: Sequence[Hashable], low: Array, high: Array, kinds: Array | Kind) -> Array:
        """Codes for these values. Equal names mean the same value; an interval of no width is a plain number."""
        low, high = np.where(low < np.inf, low, -np.inf), np.where(high > -np.inf, high, np.inf)
        wide, codes = low != high, np.empty(len(names), np.int32)
        codes[~wide] = self.constants.encode_numbers(low[~wide])
        texts = [self._names.setdefault(names[i], f"\0span {len(self._names)}") for i in wide.nonzero()[0].tolist()]
        codes[wide] = spans = self.constants.encode(texts)
        self._grow()
        self._lows[spans], self._highs[spans] = low[wide], high[wide]
        self._kinds[spans] = np.maximum(kinds, np.where(np.isfinite(high - low), Kind.SMOOTH, Kind.JUMPS))[wide]
        return codes

    def kinds(self, codes: Array) -> Array:
        self._grow()
        return self._kinds[codes]

    def kinds_in(self, batch: Batch, *nodes: Expression) -> Array:
        """For each row, the least exact kind that the expressions read or make."""
        kinds = [self.kinds(batch.columns[variable.name]) for variable in variables(*nodes)]
        worst = np.max([np.zeros(batch.size, np.int8), *kinds], axis=0)
        steps = any(isinstance(node, Operation) and node.operator in _DISCONTINUOUS for node in walk(*nodes))
        return np.where(worst == Kind.SMOOTH, Kind.JUMPS, worst) if steps else worst

    def ends_of(self, codes: Array) -> Ends:
        exact, values = self.kinds(codes) == Kind.EXACT, np.nan_to_num(self.constants.doubles(codes), nan=np.inf)
        return np.where(exact, values, self._lows[codes]), np.where(exact, values, self._highs[codes])

    def ends(self, expression: Expression, batch: Batch, place: Place) -> Ends:
        if isinstance(expression, (Variable, Constant)):
            return self.ends_of(super().codes(expression, batch, place))
        if not isinstance(expression, Operation):
            return (value := self.numbers(expression, batch, place).astype(float)), value
        operands = [self.ends(part, batch, place) for part in expression.arguments]
        with np.errstate(all="ignore"):
            low, high = _enclosure(expression.operator, operands)
        return np.where(low < np.inf, low, -np.inf), np.where(high > -np.inf, high, np.inf)

    def codes(self, expression: Expression, batch: Batch, place: Place) -> Array:
        if not _makes_span(expression):
            return super().codes(expression, batch, place)
        assert isinstance(expression, Operation)
        operator, parts = expression.operator, expression.arguments
        if operator == "anything":
            return self.encode([operator], np.array([-np.inf]), np.array([np.inf]), Kind.MANY).repeat(batch.size)
        if operator == "estimate":
            codes = super().codes(parts[0], batch, place)
            handles = self.constants.doubles(codes)
            return np.where(handles < FIRST_HANDLE, codes, handles - FIRST_HANDLE).astype(np.int32)
        if operator == "span" and isinstance(parts[0], Variable):
            return batch.columns[parts[0].name]
        low, high = self.ends(parts[0], batch, place)
        if operator in ("lower", "upper", "share"):
            low, high = low.clip(0, 1), high.clip(0, 1)
            share = np.divide(low, high, out=np.ones(batch.size), where=high > 0)
            return self.constants.encode_numbers({"lower": low, "upper": high, "share": share}[operator])
        columns = [batch.columns[variable.name].tolist() for variable in variables(expression)]
        names = list(zip([ascii(expression)] * batch.size, *columns))
        if operator == "hull":
            return self.encode(names, low, np.maximum(low, self.ends(parts[1], batch, place)[1]), Kind.JUMPS)
        kinds = self.kinds_in(batch, expression)
        codes = self.encode(names, low, high, kinds)
        return _where_exact(kinds, codes, batch, lambda rows: self.codes(parts[0], rows, place))

    def test(self, goal: Builtin, batch: Batch) -> Array:
        side, _, operator = goal.operator.partition(" ")
        if not operator and not _makes_span(goal.arguments[1]):
            return super().test(goal, batch)
        if not operator:
            # An assignment whose caller has bound the span already.
            return np.equal(*[self.codes(term, batch, goal.place) for term in goal.arguments])
        (a, b), (c, d) = (self.ends(term, batch, goal.place) for term in goal.arguments)
        kinds, same = self.kinds_in(batch, *goal.arguments), (a == d) & (b == c)
        if all(isinstance(term, Variable) for term in goal.arguments):
            same |= np.equal(*batch.operands(self.operands(goal.arguments))) & (kinds != Kind.MANY)
        less, equal, greater = (a < d) & ~same, (a <= d) & (c <= b), (c < b) & ~same
        outcomes = np.array([less, equal, greater])
        wanted = TESTS[operator](np.array([-1, 0, 1]), 0)
        holds = ~outcomes[~wanted].any(axis=0) if side == "sure" else outcomes[wanted].any(axis=0)
        plain = Builtin(operator, goal.arguments, goal.place)
        return _where_exact(kinds, holds, batch, lambda rows: self.test(plain, rows))

    def _grow(self) -> None:
        size = len(self.constants)
        self._lows, self._highs = with_room(self._lows, size), with_room(self._highs, size)
        self._kinds = with_room(self._kinds, size)


def _makes_span(expression: Expression) -> bool:
    return isinstance(expression, Operation) and expression.operator in _OPERATORS


def _where_exact(kinds: Array, results: Array, batch: Batch, ordinary: Callable[[Batch], Array]) -> Array:
    """Rows without a span keep their usual meaning, and their faults."""
    if (exact := kinds == Kind.EXACT).any():
        try:
            results[exact] = ordinary(batch.where(exact))
        except RowFault as fault:
            faulty = exact.copy()
            faulty[exact] = fault.rows
            raise RowFault(faulty, fault.error) from None
    return results


def _enclosure(operator: str, operands: list[Ends]) -> Ends:
    """NaN where nothing is known. Rounding is monotone, so these also enclose what doubles compute."""
    (low, high), (least, most) = operands[0], operands[-1]
    if operator in ("sqrt", "log"):
        operands = [(np.maximum(low, 0), high)]
    function = FUNCTIONS.get(operator)
    if function and function.extremes == "rising":
        lows, highs = zip(*operands)
        return function.on_doubles(*lows), function.on_doubles(*highs)
    if operator == "abs":
        return np.maximum(np.maximum(low, -high), 0), np.maximum(-low, high)
    if operator == "mod":
        one_period = (least == most) & (low // least == high // least)
        ends = np.minimum(least, 0), np.maximum(most, 0)
        return np.where(one_period, low % least, ends[0]), np.where(one_period, high % least, ends[1])
    if not (function and function.extremes):
        return low * np.nan, high * np.nan
    corners = np.array([function.on_doubles(*corner) for corner in product(*operands)])
    if operator in ("/", "//"):
        corners[:, (least <= 0) & (most >= 0)] = np.nan
    if operator == "**":
        corners = np.vstack([corners, np.clip(0, low, high) ** least])
        corners[:, (low < 0) & ((least != most) | ((least < 0) & (high >= 0)))] = np.nan
    return corners.min(axis=0), corners.max(axis=0)
