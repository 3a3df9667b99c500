"""The distributions of a program's choices, in the forms that the methods need."""

import numpy as np

from pdatalog.common.arrays import Array, owners
from pdatalog.common.precision import NEAR_ONE, complement, residual
from pdatalog.ground.program import GroundProgram
from pdatalog.infer.reduce.separation import by_label

# By how much each weight may leave the total short of 1 through rounding alone.
_ROUNDING = 2e-16
# A larger remainder has twelve right digits as it is.
_SMALL_REMAINDER = 1e-4
# A weight with more digits is taken to be the rounded result of a computation.
_TYPED_DIGITS = 13
# Such a weight may still be a short decimal over one of these, as 1/3 and 5/14 are.
_DIVISORS = (3, 7, 9, 11, 13)
# Multiples of its inverse add up without rounding.
_GRID = 2.0**48


class Choices:
    """The weights have a column for each problem of a batch; without any, they are the program's."""

    def __init__(self, program: GroundProgram, *weights_of_batch: Array) -> None:
        fires, fails = weights_of_batch or (program.fires[:, None], program.fails[:, None])
        members = (program.choice >= 0).nonzero()[0]
        order, self.starts = by_label(program.choice[members])
        # The alternatives, choice by choice, with their weights; and each choice's chance of none.
        self.atoms = members[order]
        weights = fires[rules := program.rule_starts[self.atoms]]
        totals = np.add.reduceat(weights, self.starts[:-1])
        self.weights = weights / np.maximum(totals, 1)[owners(self.starts)]
        self.none = 1 - totals
        if (small := self.none < _SMALL_REMAINDER).any():
            self.none[small] = _small_remainders(weights, fails[rules], self.starts)[small]
        self._position, self._number = np.zeros((2, program.atom_count), np.intp)
        self._position[self.atoms], self._number[self.atoms] = np.arange(len(members)), owners(self.starts)

    def distribution(self, alternative: int) -> tuple[list[int], Array]:
        """The atoms of this one's choice, and the chance of each and then of none."""
        number = self._number[alternative]
        start, end = self.starts[number : number + 2]
        return self.atoms[start:end].tolist(), np.vstack([self.weights[start:end], self.none[number]])

    def rows(self, alternatives: Array, fires: Array, fails: Array) -> tuple[Array, Array, Array]:
        """For rules that each need one alternative, or -1: their row, their chance, and the row's chance of nothing."""
        rules = (alternatives >= 0).nonzero()[0]
        numbers, weights = (self._number[alternatives[rules]], self.weights[self._position[alternatives[rules]]])
        nothing = self.none.copy()
        np.add.at(nothing, numbers, weights * fails[rules])
        one_rule = np.zeros(len(nothing), np.intp)
        one_rule[numbers] = rules
        rows, fires, fails = np.arange(len(alternatives)), fires.copy(), fails.copy()
        rows[rules], fires[rules], fails[rules] = one_rule[numbers], fires[rules] * weights, nothing[numbers]
        return rows, fires, fails


def _small_remainders(weights: Array, complements: Array, starts: Array) -> Array:
    """What each choice leaves of 1, from its weights as they were written; 0 if rounding explains it."""

    def totals(values: Array) -> Array:
        return np.add.reduceat(values, starts[:-1])

    # A weight counts as 1 less its complement if that is the more precise.
    negated = weights > NEAR_ONE
    terms = np.where(negated, -complements, weights)
    lacking = residual(terms, (_TYPED_DIGITS,))
    coarse = np.rint(terms * _GRID) / _GRID
    left = 1 - totals(coarse + negated)
    uneven = (abs(left - totals(terms - coarse)) > _ROUNDING * np.diff(starts)[:, None]) & (left < _SMALL_REMAINDER)
    if (long := np.isnan(lacking) & uneven[owners(starts)]).any():
        for divisor in _DIVISORS:
            lacking[long] = residual(terms[long], (_TYPED_DIGITS,), divisor)
            long &= np.isnan(lacking)
    fine = terms - coarse + np.nan_to_num(lacking)
    remainders = left - totals(fine)
    # A complement that its weight does not tell was computed apart, and has all its digits.
    apart = negated & (complements != complement(weights))
    is_typed = totals(np.isnan(lacking).astype(int)) == 0
    scale = np.where(totals(apart.astype(int)) > 0, totals(abs(terms)), np.where(is_typed, 0, 1))
    noise = _ROUNDING * np.diff(starts)[:, None] * (scale + totals(abs(fine)))
    return np.where(remainders > noise, remainders, 0)


def as_coins(program: GroundProgram) -> tuple[Array, Array]:
    """Each rule's weights, where an alternative's are given that no earlier one of its choice was taken."""
    fires, fails = program.fires.copy(), program.fails.copy()
    choices = Choices(program)
    weights, rules = choices.weights[:, 0].tolist(), program.rule_starts[choices.atoms].tolist()
    bounds = choices.starts.tolist()
    for start, end, later in zip(bounds, bounds[1:], choices.none[:, 0].tolist()):
        for position in range(end - 1, start - 1, -1):
            total = later + weights[position]
            fires[rules[position]], fails[rules[position]] = weights[position] / total, later / total
            later = total
    return fires, fails
