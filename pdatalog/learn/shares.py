"""The maximum of a log-likelihood in any number of weights that only have to share some room with their rivals.

A group's weights, and the rest of its room, are the squares of a vector that is scaled to length 1. Any vector is
then valid, 0 is an ordinary point, and the likelihood curves about as much near it as in the middle.
"""

from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.learn.ascent import NO_SLOPE, SAME_PEAK, SETTLED, SHAKE, Unsettled

_MOST_STEPS, _STEPS_REMEMBERED, _MOST_ROUNDS, _MOST_SHAKES = 50, 8, 200, 5
# A step moves no root by more than this, and is taken if it gains this share of what its slope promises.
_LONGEST_STEP, _ENOUGH = 0.3, 1e-4
# The distance over which curvature is measured; and the least that is assumed, about that of one example.
_PROBE, _LEAST_CURVATURE = 1e-5, 1.0


class Groups(NamedTuple):
    """Each of the `members` is at least 0, and those of one `group` sum to at most its `room`."""

    members: Array
    group: Array
    room: Array


class Shares:
    def __init__(self, objective: Callable[[Array], tuple[float, Array]], groups: Groups, fills: Array, size: int):
        """The groups that `fills` marks take all their room, unless that makes an example impossible."""
        self._objective, self._room, self._fills, self._size = objective, groups.room, fills, size
        self._count, self._group = len(groups.group), np.append(groups.group, np.arange(len(groups.room)))
        self._random = np.random.default_rng(0)

    def maximum(self, declared: Array) -> tuple[Array, Array]:
        """The point, and the mask of the weights that matter. The others stay as declared where there is room."""
        taken = np.bincount(self._group[: self._count], declared)
        start = np.append(declared, (self._room - taken).clip(0) * ~self._fills)
        start = np.where(self._totals(start) > 0, start, np.append(np.ones(self._count), ~self._fills))
        # What starts at 0 stays there in this climb, and leaves only if a later one gains by it.
        highest, best = self._climb(np.sqrt(start))
        if not start[: self._count].all():
            value, found = self._climb(self._shaken(self._unit(np.sqrt(start))))
            highest, best = (value, found) if value > highest + SAME_PEAK * self._size else (highest, best)
        informed = np.zeros(self._count, bool)
        for _ in range(_MOST_SHAKES):
            shaken = self._shaken(best)
            if self._fills.any() and self._objective(self._weights(shaken))[0] == -np.inf:
                self._fills = np.zeros_like(self._fills)
                shaken = self._shaken(best)
            informed |= abs(self._objective(self._weights(shaken))[1]) > NO_SLOPE * np.sqrt(self._size)
            value, found = self._climb(shaken)
            if not value > highest + SAME_PEAK * self._size:
                break
            highest, best = value, found
        if highest == -np.inf:
            raise Unsettled("the examples are impossible at the start")
        # The last alternative of a full group is what the others leave.
        informed |= self._fills[self._group[: self._count]] & (self._totals(1.0 * ~informed) == 1)
        return self._shortest(self._restored(self._weights(best), declared, informed), informed, highest), informed

    def _totals(self, parts: Array) -> Array:
        return np.bincount(self._group[: len(parts)], parts)[self._group[: len(parts)]]

    def _unit(self, roots: Array) -> Array:
        return roots / np.sqrt(self._totals(roots**2))

    def _weights(self, roots: Array) -> Array:
        return (self._room[self._group] * roots**2 / self._totals(roots**2))[: self._count]

    def _at(self, roots: Array) -> tuple[float, Array]:
        value, by_weight = self._objective(self._weights(roots))
        slopes, squares = np.append(by_weight, 0 * self._room) * self._room[self._group], self._totals(roots**2)
        return value, 2 * roots / squares * (slopes - self._totals(slopes * roots**2) / squares)

    def _shaken(self, roots: Array) -> Array:
        noise = self._random.uniform(0.5, 1, len(roots)) * self._random.choice([-1, 1], len(roots))
        noise[self._count :][self._fills] = 0
        return roots + SHAKE * self._unit(noise)

    def _climb(self, roots: Array) -> tuple[float, Array]:
        for _ in range(_MOST_ROUNDS):
            before, slopes = self._at(roots := self._unit(roots))
            if before == -np.inf:
                return before, roots
            value, roots = self._round(roots, before, slopes)
            if value - before <= 100 * SETTLED * self._size:
                return value, self._unit(roots)
        raise Unsettled("the likelihood keeps rising")

    def _round(self, start: Array, first: float, slopes: Array) -> tuple[float, Array]:
        """L-BFGS, with each group scaled by its curvature, since some have far more examples than others."""
        across = self._random.normal(size=len(start)) * (start != 0)
        across -= start * self._totals(across * start)
        change = self._at(start + _PROBE * across)[1] - slopes
        curvature = np.sqrt(self._totals(change**2) / self._totals(across**2).clip(1e-20)) / _PROBE
        scales = 1 / curvature.clip(_LEAST_CURVATURE)

        point, value, stretch = start, first, 1.0
        history = deque[tuple[Array, Array, float]](maxlen=_STEPS_REMEMBERED)
        for _ in range(_MOST_STEPS):
            step = _direction(slopes, stretch * scales, history)
            step *= _LONGEST_STEP / max(float(abs(step).max()), _LONGEST_STEP)
            while (promised := _dot(step, slopes)) > SETTLED * self._size / 10:
                reached, new_slopes = self._at(point + step)
                if reached >= value + _ENOUGH * promised:
                    break
                step /= 3
            else:
                break
            change = slopes - new_slopes
            if (bend := _dot(step, change)) > 0:
                history.append((step, change, bend))
                stretch = bend / _dot(change, scales * change)
            else:
                history.clear()
                stretch *= 4
            point, value, slopes = point + step, reached, new_slopes
        return value, point

    def _restored(self, weights: Array, declared: Array, informed: Array) -> Array:
        group = self._group[: self._count]
        left, wanted = (
            (self._room[group] - self._totals(weights * informed)).clip(0),
            self._totals(declared * ~informed),
        )
        scaled = (wanted > left) | self._fills[group] & (self._totals(1.0 * informed) > 0) & (wanted > 0)
        return np.where(informed, weights, np.where(scaled, declared * left / np.where(scaled, wanted, 1), declared))

    def _shortest(self, best: Array, informed: Array, highest: float) -> Array:
        """With as few digits, from six, as keep it as likely. The largest of a group makes up for the rounding."""
        group, rounded = self._group[: self._count], self._totals(1.0 * informed) > 0
        order = np.lexsort((-best, group))
        largest = order[np.diff(group[order], prepend=-1) > 0]
        for digits in (6, 9, 12):
            point, total = best.round(digits), np.bincount(group, best).round(digits)
            point[largest] += np.minimum(total, self._room) - np.bincount(group, point)
            point = np.where(rounded, point.round(14).clip(0), best)
            if self._objective(point)[0] >= highest - 1e-9 - 100 * SETTLED * self._size:
                return point
        return best


def _direction(slopes: Array, scales: Array, history: Sequence[tuple[Array, Array, float]]) -> Array:
    """The two loops of L-BFGS."""
    direction, factors = slopes.copy(), []
    for step, change, bend in reversed(history):
        factors.append(_dot(step, direction) / bend)
        direction -= factors[-1] * change
    direction *= scales
    for step, change, bend in history:
        direction += (factors.pop() - _dot(change, direction) / bend) * step
    return direction


def _dot(first: Array, second: Array) -> float:
    """Not by BLAS, as in scipy's L-BFGS: on a busy machine, its threads take many times longer than the likelihood."""
    return float(np.einsum("i,i", first, second))
