"""The search for the maximum of a log-likelihood within limits, whatever the scale of its parameters.

Distances are those between the square roots of the limits' slacks, which are probabilities: a step then means about
as much to the examples near 0 or 1 as in the middle.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy.optimize import minimize

from pdatalog.common.arrays import Array

# A round of climbing leaves each limit this share of its slack, since at a limit an example may be impossible.
_SHARE_LEFT = 1e-3
# As probabilities: the nearest that a climb comes to a limit, and how far rounding may carry a weight past one.
_LEAST_SLACK, _ROUNDING = 1e-12, 3e-16
# Distances: far enough to leave a plateau or a saddle, and too short to leap to a limit.
_FIRST_STEP, SHAKE = 0.15, 0.15
# Gains and slopes too small to tell from rounding, in the logarithm of the likelihood of one example.
SETTLED, SAME_PEAK, NO_SLOPE = 1e-13, 1e-9, 1e-10
# What shorter decimals may cost in the logarithm of the whole likelihood.
_NEGLIGIBLE = 1e-9
# A likelihood may have no maximum, so each loop has an end.
_MOST_STEPS, _MOST_ROUNDS, _MOST_SHAKES = 300, 30, 20
# SLSQP has converged, finds nothing higher along its last direction, or was stopped for going nowhere.
_AT_REST = (0, 8, 99)
# Points tried without a gain before a round is stopped; each costs an inference.
_MOST_IDLE_TRIES = 15


class Unsettled(Exception):
    """No maximum was found. The argument says why."""


class Search:
    """`objective` gives a value and its slopes, and `slack` each limit's with its slopes. `size` counts examples."""

    def __init__(
        self,
        objective: Callable[[Array], tuple[float, Array]],
        slack: Callable[[Array], tuple[Array, Array]],
        size: int,
    ) -> None:
        self._objective, self._slack, self._size = _remembering(objective), _remembering(slack), size
        self._random = np.random.default_rng(0)

    def maximum(self, declared: Array) -> tuple[Array, Array]:
        """The point, and the mask of the parameters that matter. The others stay as declared where there is room."""
        start = declared
        if self._slack(declared)[0].min() < _SHARE_LEFT**3:
            start = self._shaken(self._shaken(declared, at_limits=True), at_limits=True)
        if self._value(start) == -np.inf:
            start = self._shaken(self._shaken(start))
        if self._value(start) == -np.inf:
            raise Unsettled("the examples are impossible at the start")
        informed, best = self._sloping(start), self._climb(start)
        # A climb also ends on a minimum, a saddle or a plateau. A peak is what a climb from nearby cannot better.
        for _ in range(_MOST_SHAKES):
            if self._value(start := self._shaken(best)) == -np.inf:
                break
            informed |= self._sloping(start)
            before, found = self._value(best), self._climb(start)
            best = found if self._value(found) > before else best
            if self._value(best) - before <= SAME_PEAK * self._size:
                break
        else:
            raise Unsettled("each new start finds a higher peak")
        for index in np.tile((~informed).nonzero()[0], 2):
            if self._is_as_good(back := self._towards(best, index, declared[index] - best[index], 0), best):
                best = back
                best[index] = declared[index] if np.isclose(best[index], declared[index], 1e-14, 0) else best[index]
        return self._shortest(best, best == declared), informed

    def _value(self, point: Array) -> float:
        return self._objective(point)[0] if (self._slack(point)[0] >= -_ROUNDING).all() else -np.inf

    def _is_as_good(self, point: Array, best: Array) -> bool:
        return self._value(point) >= self._value(best) * (1 + SETTLED) - _NEGLIGIBLE

    def _scales(self, point: Array) -> Array:
        """For each parameter, the change that moves some weight by a distance of about 1. 0 if none moves."""
        slack, slopes = self._slack(point)
        # A sum at its limit can still be shared out anew, so nearness to a limit counts only for what moves it alone.
        alone = np.count_nonzero(slopes, axis=1) == 1
        steepest = (abs(slopes) / np.sqrt(np.where(alone, slack.clip(_LEAST_SLACK), 1))[:, None]).max(axis=0)
        return np.divide(1, steepest, out=np.zeros(len(point)), where=steepest > 1e-300)

    def _sloping(self, point: Array) -> Array:
        return abs(self._objective(point)[1] * self._scales(point)) > NO_SLOPE * np.sqrt(self._size)

    def _climb(self, point: Array) -> Array:
        for _ in range(_MOST_ROUNDS):
            before = self._value(point)
            point, status, message = self._round(point)
            if self._value(point) - before <= 100 * SETTLED * self._size:
                if status not in _AT_REST:
                    raise Unsettled(message.lower())
                return point
        raise Unsettled("the likelihood keeps rising")

    def _round(self, start: Array) -> tuple[Array, int, str]:
        """The highest point that SLSQP tries, in coordinates that suit the start, and how it ended."""
        (first, slopes), scales, slack = self._objective(start), self._scales(start), self._slack(start)[0]
        floor = np.minimum(slack, np.maximum(_SHARE_LEFT * slack, _LEAST_SLACK)) - _ROUNDING
        # Its first step is the gradient itself. Scaled down, that does not leap to a limit.
        unit = max(float(abs(slopes * scales).max()) / _FIRST_STEP, self._size)
        best, highest, idle = start, first, 0

        def loss(step: Array) -> tuple[float, Array]:
            nonlocal best, highest, idle
            idle += 1
            if (value := self._value(point := start + scales * step)) == -np.inf:
                return 1 + float(step @ step), 2 * step
            if value > highest:
                idle *= value - highest < SETTLED * self._size
                best, highest = point, value
            return (first - value) / unit, -scales * self._objective(point)[1] / unit

        def stop_if_idle(_: Array) -> None:
            if idle > _MOST_IDLE_TRIES:
                raise StopIteration

        # A limit that no parameter moves from here would only upset the solver.
        lengths = abs(self._slack(start)[1] * scales).max(axis=1)
        moving = lengths > _LEAST_SLACK
        limits = {
            "type": "ineq",
            "fun": lambda step: np.nan_to_num(
                (self._slack(start + scales * step)[0] - floor)[moving] / lengths[moving], nan=-1
            ),
            "jac": lambda step: (self._slack(start + scales * step)[1] * scales)[moving] / lengths[moving, None],
        }
        options = {"ftol": SETTLED * self._size / unit, "maxiter": _MOST_STEPS}
        result = minimize(
            loss,
            np.zeros(len(start)),
            jac=True,
            method="SLSQP",
            constraints=limits,
            options=options,
            callback=stop_if_idle,
        )
        return best, result.status, result.message

    def _shaken(self, point: Array, at_limits: bool = False) -> Array:
        """Each parameter moved some way, and away from any limit that it is at; or only those that are at one."""
        for index in range(len(point)):
            distance, slack = SHAKE * self._random.uniform(0.5, 1), self._slack(point)[0]
            tight = slack < _SHARE_LEFT**3
            steps = [self._reach(point, index, sign, distance) for sign in self._random.permutation([1, -1])]
            moves = [self._towards(point, index, step, 0.25) for step in steps if step]
            freed = [int(np.count_nonzero(self._slack(move)[0][tight] >= _SHARE_LEFT**3)) for move in moves]
            if any(freed) or (moves and not at_limits):
                point = moves[np.argmax(freed)]
        return point

    def _reach(self, point: Array, index: int, sign: int, distance: float) -> float:
        """A change of one parameter that goes about this far, or else as far as it can; 0 if nothing moves."""
        roots = np.sqrt(self._slack(point)[0].clip(0))

        def gone(step: float) -> float:
            slack = self._slack(_moved(point, index, sign * step))[0]
            return float(abs(np.sqrt(slack.clip(0)) - roots).max()) if (slack >= -_ROUNDING).all() else np.inf

        short, long = 0.0, distance * self._scales(point)[index] or abs(point[index]) or 1.0
        for _ in range(40):
            if gone(long) >= distance / 2:
                break
            short, long = long, 4 * long
        else:
            # The weights level off on this side.
            return 0.0
        for _ in range(100):
            if (far := gone(long)) <= distance or long - short <= 1e-12 * (abs(point[index]) + short):
                break
            middle = (short + long) / 2
            short, long = (middle, long) if gone(middle) < distance / 2 else (short, middle)
        return sign * (long if far <= distance else short if gone(short) > _SHARE_LEFT else 0.0)

    def _towards(self, point: Array, index: int, step: float, share: float) -> Array:
        """As much of the step as leaves every limit this share of its slack."""
        floor, short, long = share * self._slack(point)[0] - _ROUNDING, 0.0, 1.0
        for part in range(50):
            middle = (short + long) / 2 if part else 1.0
            valid = (self._slack(_moved(point, index, middle * step))[0] >= floor).all()
            short, long = (middle, long) if valid else (short, middle)
            if short == 1 or (share and short):
                break
        return _moved(point, index, short * step)

    def _shortest(self, best: Array, untouched: Array) -> Array:
        """With as few digits, from six, as keep it valid and as likely. This also lets a weight reach 0 or 1."""
        for form in (".6f", ".6g", ".9f", ".9g", ".12g"):
            point = np.where(untouched, best, [float(format(value, form)) + 0.0 for value in best])
            if self._is_as_good(point, best):
                return point
        return best


def _moved(point: Array, index: int, step: float) -> Array:
    moved = point.copy()
    moved[index] += step
    return moved


def _remembering[Result](function: Callable[[Array], Result]) -> Callable[[Array], Result]:
    cached = lru_cache(8)(lambda key: function(np.frombuffer(key)))
    return lambda point: cached(point.tobytes())
