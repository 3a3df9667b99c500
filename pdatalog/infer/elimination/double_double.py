"""Double-double arithmetic: about 30 digits on any processor, at the speed of a few operations on doubles."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from pdatalog.common.arrays import Array
from pdatalog.common.kernels import Kernel
from pdatalog.common.precision import SPLITTER

# Two doubles hold about 32 decimal digits, of which an operation may lose some.
DIGITS = 30
# Below this the second double of a pair would lose digits.
_SMALLEST = 1e-275


class Pairs(np.ndarray):
    """Numbers that are each the sum of two doubles, stored as the parts of a complex one.

    numpy moves them about as it does any array. Of arithmetic they have what the passes use, and refuse the rest.
    """

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        result = super().__array_function__(function, types, arguments, options)
        return result.view(Pairs) if isinstance(result, np.ndarray) and result.dtype == complex else result

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None, **options: Any) -> Any:
        operands = list(map(np.asarray, inputs))
        if ufunc is np.logical_and:
            return getattr(ufunc, method)(*[operand.real for operand in operands], **options)
        if ufunc in (np.maximum, np.minimum, np.negative):
            # Complex numbers are ordered by their first part and then their second, as pairs are.
            result = getattr(ufunc, method)(*operands, **options)
        elif operation := _OPERATIONS.get((ufunc, method)):
            result = operation(*operands, **options)
        else:
            return NotImplemented
        if out:
            out[0][...] = result
        return out[0] if out else as_pairs(result)


def as_pairs(numbers: Array) -> Array:
    return np.asarray(numbers, complex).view(Pairs)


def rounded(numbers: Array) -> Array:
    """Pairs as doubles, and other numbers as they are."""
    return np.asarray(numbers).real if isinstance(numbers, Pairs) else numbers


def _doubles(numbers: Array, shape: tuple[int, ...]) -> Array:
    spread = numbers if numbers.shape == shape else np.broadcast_to(numbers, shape)
    return np.ascontiguousarray(spread, complex).reshape(-1).view(float)


def _multiply(left: Array, right: Array) -> Array:
    result = np.empty(np.broadcast_shapes(left.shape, right.shape), complex)
    underflows = _products(*[_doubles(each, result.shape) for each in (result, left, right)])
    if underflows and np.geterr()["under"] == "raise":
        raise FloatingPointError
    return result


def _divide(left: Array, right: Array) -> Array:
    guess = 1 / right.real
    miss = _add(np.ones(1), -_multiply(guess, right))
    return _multiply(left, _add(guess, _multiply(guess, miss)))


def _add(left: Array, right: Array) -> Array:
    result = np.broadcast_to(left, np.broadcast_shapes(left.shape, right.shape)).astype(complex, order="C")
    return _add_at(result, np.arange(result.size).reshape(result.shape), right)


def _add_at(totals: Array, places: Array, terms: Array) -> Array:
    """`totals` is contiguous, and the places count through all of it."""
    _accumulate(np.ascontiguousarray(places).reshape(-1), _doubles(terms, places.shape), _doubles(totals, totals.shape))
    return totals


def _sum(terms: Array, axis: int | tuple[int, ...], keepdims: bool = False, **_: Any) -> Array:
    axes = normalize_axis_tuple(axis, terms.ndim)
    shape = [1 if position in axes else size for position, size in enumerate(terms.shape)]
    places = np.broadcast_to(np.arange(math.prod(shape)).reshape(shape), terms.shape)
    totals = _add_at(np.zeros(shape, complex), places.copy(), terms)
    return totals if keepdims else totals.squeeze(axes)


def _sum_runs(terms: Array, firsts: Array, axis: int) -> Array:
    shape = list(terms.shape)
    shape[axis] = len(firsts)
    places = np.arange(math.prod(shape)).reshape(shape).repeat(np.diff(firsts, append=terms.shape[axis]), axis)
    return _add_at(np.zeros(shape, complex), places, terms)


_OPERATIONS: dict[tuple[np.ufunc, str], Callable[..., Array]] = {
    (np.multiply, "__call__"): _multiply,
    (np.true_divide, "__call__"): _divide,
    (np.add, "__call__"): _add,
    (np.subtract, "__call__"): lambda left, right: _add(left, -right),
    (np.absolute, "__call__"): lambda numbers: np.where(numbers.real < 0, -numbers, numbers),
    (np.add, "at"): _add_at,
    (np.add, "reduce"): _sum,
    (np.add, "reduceat"): _sum_runs,
}


@Kernel
def _products(result: Array, left: Array, right: Array) -> bool:
    """Dekker's. Returns whether any underflows."""
    underflows = False
    for at in range(0, len(result), 2):
        first, second = left[at], right[at]
        first_high = first * SPLITTER - (first * SPLITTER - first)
        second_high = second * SPLITTER - (second * SPLITTER - second)
        first_low, second_low, product = first - first_high, second - second_high, first * second
        error = (first_high * second_high - product) + first_high * second_low + first_low * second_high
        error = error + first_low * second_low + (first * right[at + 1] + left[at + 1] * second)
        result[at] = high = product + error
        result[at + 1] = error - (high - product)
        underflows |= abs(product) < _SMALLEST and first != 0 and second != 0
    return underflows


@Kernel
def _accumulate(places: Array, terms: Array, totals: Array) -> None:
    for term in range(len(places)):
        at = 2 * places[term]
        first, second = totals[at], terms[2 * term]
        total = first + second
        taken = total - first
        error = (first - (total - taken)) + (second - taken) + (totals[at + 1] + terms[2 * term + 1])
        totals[at] = high = total + error
        totals[at + 1] = error - (high - total)
