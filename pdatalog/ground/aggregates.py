"""Aggregates over all the bindings of a rule's body."""

import math
from itertools import pairwise
lazy from fractions import Fraction

import numpy as np

from pdatalog.common.arrays import Array, owners, ranges, row_order
from pdatalog.common.errors import ProgramError
from pdatalog.common.values import LARGEST_NUMBER, Number
from pdatalog.ground.batches import Batch
from pdatalog.ground.builtins import Calculator
from pdatalog.language.arithmetic import EXACT_IN_A_DOUBLE, exactly
from pdatalog.language.rules import Rule
from pdatalog.language.syntax import Aggregate


def aggregate(rule: Rule, bindings: Batch, calculator: Calculator) -> tuple[list[Array], int]:
    """The columns of the head's rows, and their number."""
    arguments, constants = rule.head.arguments, calculator.constants
    keys = [term for term in arguments if not isinstance(term, Aggregate)]
    if not bindings.size:
        zero = not keys and all(each.function in ("count", "sum") for each in rule.aggregates)
        return [constants.encode([0] * zero) for _ in arguments], int(zero)
    bindings, starts = bindings.grouped(calculator.operands(keys))
    counts = _row_counts([each for each in rule.aggregates if each.function == "top"], bindings, starts, calculator)
    results = {each: _evaluate(each, bindings, starts, calculator) for each in rule.aggregates}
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
        numbers = calculator.numbers(each.arguments[0], bindings, each.place)
        return constants.encode_numbers(_sums_or_means(numbers, starts, each))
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


def _sums_or_means(numbers: Array, starts: Array, each: Aggregate) -> Array:
    """Sums are exact until they are rounded, so the order of the rows cannot change a result."""
    is_mean = each.function == "avg"
    with np.errstate(over="ignore"):
        is_small = np.add.reduceat(np.abs(numbers.astype(float)), starts[:-1]).max() < EXACT_IN_A_DOUBLE
    if is_small and not (numbers % 1).any():
        return np.add.reduceat(numbers, starts[:-1]) / (np.diff(starts) if is_mean else 1)
    values = (numbers if is_small else exactly(numbers)).tolist()
    groups = (values[start:end] for start, end in pairwise(starts.tolist()))
    if is_small:
        return np.array(list(map(_mean if is_mean else math.fsum, groups)))
    exact = ([Fraction(number) if isinstance(number, float) else number for number in group] for group in groups)
    results = [Fraction(sum(group), len(group) if is_mean else 1) for group in exact]
    if max(map(abs, results)) > LARGEST_NUMBER:
        raise ProgramError("this sum is beyond the limit of ±1.8e308", each.place, "scale the numbers down")
    return np.array([_nearest(result) for result in results], object)


def _mean(numbers: list[float]) -> float:
    """The rounded sum's share, corrected by what that leaves over: the mean of equal numbers is that number."""
    rough = math.fsum(numbers) / len(numbers)
    return rough + math.fsum(numbers + [-rough] * len(numbers)) / len(numbers)


def _nearest(number: Fraction) -> Number:
    """Beyond 2**53 the nearest integer is nearer than the nearest double."""
    return round(number) if abs(number) >= EXACT_IN_A_DOUBLE else float(number)


def _row_counts(tops: list[Aggregate], bindings: Batch, starts: Array, calculator: Calculator) -> Array:
    """How many rows each group gives. Several `top`s fill the same rows, rank by rank."""
    if not tops:
        return np.ones(len(starts) - 1, np.int64)
    limits = _limits(tops[0], bindings, starts, calculator)
    for other in tops[1:]:
        if (_limits(other, bindings, starts, calculator) != limits).any():
            hint = "they fill the same rows, rank by rank; give them one K, or a rule each"
            raise ProgramError("the `top`s of this head ask for different numbers of rows", other.place, hint)
    return np.minimum(limits, np.diff(starts)).astype(np.int64)


def _limits(top: Aggregate, bindings: Batch, starts: Array, calculator: Calculator) -> Array:
    limits = calculator.numbers(top.arguments[0], bindings, top.place).astype(float)
    if ((limits < 0) | (limits % 1 != 0) | (limits != limits[starts[owners(starts)]])).any():
        hint = "write `top<3, Score, X>`"
        raise ProgramError("`top` needs one whole number of rows for each group", top.place, hint)
    return limits[starts[:-1]]
