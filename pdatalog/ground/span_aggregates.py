"""Aggregates over rows that are in doubt, or that hold spans. The head's last argument says which results are sure."""

import math
from dataclasses import replace
from itertools import pairwise, product

import numpy as np

from pdatalog.common.arrays import Array, owners
from pdatalog.ground.aggregates import aggregate
from pdatalog.ground.batches import Batch
from pdatalog.ground.spans import Kind, SpanCalculator
from pdatalog.language.envelopes import IS_DOUBTFUL, IS_MANY, IS_SURE
from pdatalog.language.estimated import CHOOSING
from pdatalog.language.rules import Rule
from pdatalog.language.syntax import Aggregate, Expression, Operation

# The codes that an aggregate may give, each with whether it surely does.
type _Outcomes = list[tuple[int, bool]]


def aggregate_spans(rule: Rule, bindings: Batch, calculator: SpanCalculator) -> tuple[list[Array], int]:
    *written, state = rule.head.arguments
    assert isinstance(state, Aggregate)
    terms = [t.arguments[0] if isinstance(t, Aggregate) and t.function == "key" else t for t in written]
    plain = rule._replace(head=replace(rule.head, arguments=tuple(terms)))
    doubtful, sure = calculator.constants.encode([IS_DOUBTFUL, IS_SURE]).tolist()
    rows: list[list[int]] = []
    if bindings.size:
        keys = [term for term in terms if not isinstance(term, Aggregate)]
        bindings, starts = bindings.grouped(calculator.operands(keys))
        states = calculator.numbers(state.arguments[0], bindings, rule.place)
        # If a key is in doubt, then so is the membership of every group.
        is_open = bool((states == IS_MANY).any() or calculator.kinds_in(bindings, *keys).any())
        unsettled = (states != IS_SURE) | (calculator.kinds_in(bindings, *terms) != Kind.EXACT) | is_open
        touched = np.logical_or.reduceat(unsettled, starts[:-1])
        for start, end in np.array(list(pairwise(starts)))[touched]:
            is_member = (states[start:end] == IS_SURE) & (not is_open)
            group = _Group(plain, bindings.take(np.arange(start, end)), is_member, is_open, calculator)
            for row in product(*map(group.outcomes, terms)):
                rows.append([*(code for code, _ in row), sure if all(known for _, known in row) else doubtful])
        bindings = bindings.where(~touched[owners(starts)])
    columns, count = aggregate(plain, bindings, calculator) if bindings.size or not rows else ([], 0)
    table = np.array(rows, np.int32).reshape(-1, len(terms) + 1).T
    if count:
        table = np.hstack([table, np.array([*columns, np.full(count, sure)], np.int32)])
    return list(np.ascontiguousarray(table)), table.shape[1]


class _Group:
    def __init__(self, rule: Rule, rows: Batch, sure: Array, is_open: bool, calculator: SpanCalculator) -> None:
        self._rule, self._rows, self._sure, self._is_open, self._calculator = rule, rows, sure, is_open, calculator
        keys = [term for term in rule.head.arguments if not isinstance(term, Aggregate)]
        self._name = (rule.head.predicate, *(int(self._codes(term)[0]) for term in keys))
        self._exists = bool(sure.any()) or (not keys and all(a.function in ("count", "sum") for a in rule.aggregates))

    def outcomes(self, each: Expression) -> _Outcomes:
        if not isinstance(each, Aggregate):
            return [(int(self._codes(each)[0]), True)]
        if each.function in CHOOSING:
            return self._chosen(each)
        if self._is_open:
            return [(self._span(each, 0 if each.function == "count" else -math.inf, math.inf, Kind.MANY), False)]
        sure, terms = self._sure, each.arguments
        kind = Kind(self._calculator.kinds_in(self._rows, *terms).max() if sure.all() else Kind.JUMPS)
        if each.function == "count":
            return [(self._span(each, sure.sum(), len(sure), kind), self._exists)]
        low, high = self._calculator.ends(terms[0], self._rows, each.place)
        if each.function in ("min", "max"):
            if len(contenders := self._chosen(each)) == 1:
                return [(contenders[0][0], self._exists)]
            least, most = high[sure].min(initial=high.max()), low[sure].max(initial=low.min())
            ends = (low.min(), least) if each.function == "min" else (most, high.max())
        elif each.function == "sum":
            ends = _total(np.where(sure, low, low.clip(max=0))), _total(np.where(sure, high, high.clip(min=0)))
        else:
            ends = _least_mean(low, sure), -_least_mean(-high, sure)
        return [(self._span(each, *ends, max(kind, Kind.SMOOTH)), self._exists)]

    def _chosen(self, each: Aggregate) -> _Outcomes:
        """A row may be chosen if too few surely beat it, and surely is if too few may."""
        calculator, rows, sure = self._calculator, self._rows, self._sure
        low, high = calculator.ends(each.arguments[-2 if each.function in CHOOSING else 0], rows, each.place)
        low, high = (-high, -low) if each.function == "min" else (low, high)
        fewest, most = calculator.ends(each.arguments[0], rows, each.place) if each.function == "top" else (1, 1)
        beaten_by = sure.sum() - np.sort(low[sure]).searchsorted(high, "right")
        rivals = rows.size - np.sort(high).searchsorted(low)
        possible, certain = beaten_by < most, sure & (rivals <= fewest)
        # Several `top`s are paired rank by rank, and no rank is known.
        certain &= sum(other.function == "top" for other in self._rule.aggregates) < 2
        return list(zip(self._codes(each.arguments[-1])[possible].tolist(), certain[possible].tolist()))

    def _codes(self, term: Expression) -> Array:
        place = self._rule.place
        spanned = Operation("span", (term,), place) if isinstance(term, Operation) else term
        return self._calculator.codes(spanned, self._rows, place)

    def _span(self, each: Aggregate, low: float, high: float, kind: Kind) -> int:
        return int(self._calculator.encode([(self._name, each)], np.array([low]), np.array([high]), kind)[0])


def _total(numbers: Array) -> float:
    return math.fsum(numbers) if np.isfinite(numbers).all() else math.nan


def _least_mean(numbers: Array, sure: Array) -> float:
    """Of the sure numbers and any of the others: those are worth adding from the smallest up."""
    if not np.isfinite(numbers).all():
        return math.nan
    ordered = np.concatenate([numbers[sure], np.sort(numbers[~sure])])
    fewest = max(int(sure.sum()), 1)
    count = fewest + int((ordered.cumsum() / np.arange(1, len(ordered) + 1))[fewest - 1 :].argmin())
    return math.fsum(ordered[:count]) / count
