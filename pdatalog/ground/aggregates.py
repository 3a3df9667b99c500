"""Aggregates over all the bindings of a rule's body."""

import math
from itertools import pairwise

import numpy as np

from pdatalog.arrays import Array, owners, ranges, row_order, run_starts
from pdatalog.errors import ProgramError
from pdatalog.ground.batches import Batch
from pdatalog.ground.builtins import Calculator
from pdatalog.language.arithmetic import EXACT_IN_A_DOUBLE, exactly
from pdatalog.language.rules import Rule
from pdatalog.language.syntax import Aggregate
from pdatalog.values import LARGEST_NUMBER, Number


def aggregate(rule: Rule, bindings: Batch, calculator: Calculator) -> tuple[list[Array], int]:
    """The columns of the head's rows, and their number."""
    arguments, constants = rule.head.arguments, calculator.constants
    keys = [term for term in arguments if not isinstance(term, Aggregate)]
    if not bindings.size:
        zero = not keys and all(each.function in ("count", "sum") for each in rule.aggregates)
        return [constants.encode([0] * zero) for _ in arguments], int(zero)
    key_columns = bindings.operands(calculator.operands(keys))
    order = row_order(key_columns, bindings.size)
    starts = run_starts([column[order] for column in key_columns], bindings.size)
    bindings = bindings.take(order)

    counts = np.ones(len(starts) - 1, np.int64)
    results = {}
    for each in rule.aggregates:
        if each.function == "top":
            counts = np.minimum(_limits(each, bindings, starts, calculator), np.diff(starts))
        results[each] = _evaluate(each, bindings, starts, calculator)
    groups = np.arange(len(counts)).repeat(counts)
    columns = []
    for term in arguments:
        if not isinstance(term, Aggregate):
            columns.append(calculator.codes(term, bindings, rule.place)[starts[groups]])
        else:
            columns.append(results[term][ranges(starts[:-1], counts) if term.function == "top" else groups])
    return columns, len(groups)


def _evaluate(each: Aggregate, bindings: Batch, starts: Array, calculator: Calculator) -> Array:
    """A code for each group; for `top`, all the rows of each group, best first."""
    constants, sizes, groups = calculator.constants, np.diff(starts), owners(starts)
    if each.function == "count":
        return constants.encode_numbers(sizes)
    if each.function in ("sum", "avg"):
        totals = _sums(calculator.numbers(each.arguments[0], bindings, each.place), starts, each)
        return constants.encode_numbers(totals / sizes if each.function == "avg" else totals)
    value = calculator.codes(each.arguments[-1], bindings, each.place)
    score = calculator.codes(each.arguments[-2], bindings, each.place) if len(each.arguments) > 1 else value
    is_text = np.isnan(constants.doubles(score))
    if (mixed := is_text != is_text[starts[groups]]).any():
        row = mixed.argmax()
        raise calculator.unordered(score[starts[groups[row]]], score[row], each.place)
    ranks = constants.ranks(score)[0]
    preference = ranks if each.function == "min" else ranks.max() - ranks
    ordered = value[row_order([groups, preference, constants.ranks(value)[0]], len(value))]
    return ordered if each.function == "top" else ordered[starts[:-1]]


def _sums(numbers: Array, starts: Array, each: Aggregate) -> Array:
    """Correctly rounded, so that the order of the rows cannot change a total."""
    with np.errstate(over="ignore"):
        magnitude = np.add.reduceat(np.abs(numbers), starts[:-1]).max()
    if magnitude > LARGEST_NUMBER:
        raise ProgramError("this sum is beyond the limit of ±1.8e308", each.place, "scale the numbers down")
    if magnitude < EXACT_IN_A_DOUBLE and not (numbers % 1).any():
        return np.add.reduceat(numbers, starts[:-1])
    values, bounds = ((numbers if magnitude < EXACT_IN_A_DOUBLE else exactly(numbers)).tolist(), starts.tolist())
    totals = [_sum(values[start:end]) for start, end in pairwise(bounds)]
    return np.array(totals, float if magnitude < EXACT_IN_A_DOUBLE else object)


def _sum(numbers: list[Number]) -> Number:
    return math.fsum(numbers) if float in map(type, numbers) else sum(numbers)


def _limits(top: Aggregate, bindings: Batch, starts: Array, calculator: Calculator) -> Array:
    limits = calculator.numbers(top.arguments[0], bindings, top.place).astype(float)
    if ((limits < 0) | (limits % 1 != 0) | (limits != limits[starts[owners(starts)]])).any():
        hint = "write `top<3, Score, X>`"
        raise ProgramError("`top` needs one whole number of rows for each group", top.place, hint)
    return np.minimum(limits[starts[:-1]], bindings.size).astype(np.int64)
