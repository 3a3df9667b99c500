"""Variable elimination, repeated with more digits until the promise on precision is assured."""

import decimal
import math
from collections.abc import Iterator
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.common.probabilities import BOUNDS
from pdatalog.infer.choices import Choices
from pdatalog.infer.elimination import double_double
from pdatalog.infer.elimination.factors import IMPOSSIBLE, Cast
from pdatalog.infer.elimination.passes import Beliefs, Passes, Vanished
from pdatalog.infer.elimination.schedule import Schedule
from pdatalog.infer.elimination.support import narrowest_network
from pdatalog.infer.elimination.tables import LEVEL
from pdatalog.infer.method import Batch, Cost
from pdatalog.infer.problem import ImpossibleEvidence, Imprecise, Marginals, TooHard
from pdatalog.infer.settings import RELATIVE_ERROR, Accuracy, Budget

# Decimal places; doubles end soon after.
_DIGITS_OF_THE_SMALLEST = 306
# With a larger absolute error, a run does not even show that the evidence is possible.
_TRUSTED_ERROR = 1e-3
# More digits in the passes do nothing for the doubles that go into them.
_ROUNDING_OF_WEIGHTS = 1e-11
# docs/inference.md says how the error is estimated, and how that compares with real errors.
_DIGITS_PER_LEVEL = 0.2
_MARGIN_ON_DRIFT = 12
_MARGIN_ON_THE_ESTIMATE = 3
_MARGIN_ON_A_SECOND_RUN = 30
# A run this short is held to the worst case, since more digits cost little.
_SECONDS_CHEAP_TO_REPEAT = 0.1
# Decimals beat the loading of compiled code on less work than this.
_SECONDS_WORTH_PAIRS = 0.02


class _Precision(NamedTuple):
    cast: Cast
    # The error of one rounding is below 10 ** -digits.
    digits: float
    slowdown: float
    bytes: int


class Elimination:
    def __init__(self, batch: Batch, budget: Budget, accuracy: Accuracy) -> None:
        problem, fires, fails, _ = batch
        self._problem, self._budget, self._accuracy = problem, budget, accuracy
        self._batch = fires.shape[1]
        with budget.enforced():
            self._network = narrowest_network(problem, fires, fails)
            self._schedule = Schedule(self._network, budget.remaining / self._batch)
        self._cyclic = LEVEL in self._network.sizes
        self.cost = Cost(self._schedule.seconds(self._batch), 8 * max(self._schedule.peak_cells(), 1))
        self._weights = fires, fails

    @property
    def description(self) -> str:
        return f"elimination, about {self.cost.seconds:.2g} s and {self._schedule.peak_cells():,.0f} cells"

    @cached_property
    def _rarest(self) -> float:
        """No world that is possible at all has more leading zeros than this."""
        rarer = np.vstack([np.minimum(*self._weights), Choices(self._problem.program, *self._weights).none])
        return -np.log10(np.where(rarer, rarer, 1)).sum(axis=0).min()

    def evaluate(self) -> Marginals:
        fallback = None
        for precision in _precisions(self._cyclic and self.cost.seconds > _SECONDS_WORTH_PAIRS):
            compiled = precision.slowdown == 1
            try:
                self._budget.require(
                    self._schedule.seconds(self._batch, compiled) * precision.slowdown,
                    self._schedule.peak_cells(compiled) * self._batch * precision.bytes,
                )
                context = decimal.Context(math.ceil(precision.digits) + 1, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX)
                with self._budget.enforced(), decimal.localcontext(context):
                    marginals, assured = self._attempt(precision, compiled)
            except TooHard as fault:
                if fallback is None:
                    raise
                raise Imprecise(type(fault)(f"{precision.digits:.0f} digits, and so {fault}"), fallback) from None
            if marginals and assured:
                return marginals
            fallback = marginals or fallback
        raise AssertionError("the precisions never end")

    def _attempt(self, precision: _Precision, compiled: bool) -> tuple[Marginals | None, bool]:
        observed = len(self._problem.observed) > 0
        conclusive = not self._cyclic or precision.digits > self._rarest + 12
        try:
            # Without evidence nothing scales a vanishing term back up.
            with np.errstate(all="raise", under="raise" if observed else "ignore"):
                beliefs = Passes(self._network, self._schedule, precision.cast, self._batch, compiled).run()
        except FloatingPointError:
            return None, False
        except Vanished:
            if conclusive:
                raise ImpossibleEvidence from None
            return None, False
        true, false = self._of_queries(beliefs)
        log_evidence = _log_of_product(beliefs.scales, self._batch) if observed else np.zeros(self._batch)
        if not self._cyclic:
            return Marginals.exact(true, false, log_evidence), True
        worst = _log10(beliefs.cancellation)
        # The drift can be small by chance, but hardly at every one of many levels.
        likely = np.maximum(worst - self._network.sizes.count(LEVEL) * _DIGITS_PER_LEVEL, worst / 2 + math.log10(2))
        if self.cost.seconds * precision.slowdown < _SECONDS_CHEAP_TO_REPEAT:
            likely = worst
        measured = _log10(beliefs.drift * _MARGIN_ON_DRIFT)
        estimated, sure = (np.minimum(precision.digits - np.maximum(lost, 0), -measured) for lost in (likely, worst))
        digits = np.maximum(estimated - math.log10(_MARGIN_ON_THE_ESTIMATE), sure)
        marginals, assured = self._judged(true, false, log_evidence, digits, sure, conclusive)
        if marginals and compiled and not assured:
            # Where only the margin is missing, a second run in doubles is far cheaper than more digits.
            likely_right, suffices = self._judged(true, false, log_evidence, estimated, sure, conclusive)
            if suffices and self._is_repeatable(true, false):
                return likely_right, True
        return marginals, assured

    def _is_repeatable(self, true: Array, false: Array) -> bool:
        """Whether a run in which every rounding differs gives the same answers, well within the promise."""
        try:
            with np.errstate(all="raise", under="ignore"):
                again = self._of_queries(Passes(self._network, self._schedule, _nudged, self._batch, True).run())
        except FloatingPointError, Vanished:
            return False
        for first, second, is_relative in zip((true, false), again, (self._accuracy.true, self._accuracy.false)):
            allowed = np.where(is_relative & (first > 0), RELATIVE_ERROR * first, 1).clip(max=self._accuracy.absolute)
            if (abs(first - second) * _MARGIN_ON_A_SECOND_RUN > allowed).any():
                return False
        return True

    def _judged(
        self, true: Array, false: Array, log_evidence: Array, digits: Array, sure: Array, conclusive: bool
    ) -> tuple[Marginals | None, bool]:
        """`digits` is how many decimal places of each problem's results are right, and `sure` how many at worst."""
        error = 10.0 ** -digits.clip(-1, _DIGITS_OF_THE_SMALLEST)
        if (error > _TRUSTED_ERROR).any():
            if conclusive:
                raise ImpossibleEvidence
            return None, False
        # What is within the error of 0 is 0, if no possible world is that rare.
        resolves_zero = digits >= min(self._rarest + 1, _DIGITS_OF_THE_SMALLEST)
        known = (self._problem.evidence[self._problem.queries] >= 0)[:, None]
        assured = bool((error <= self._accuracy.absolute).all())
        for chances, needed in ((true, self._accuracy.true), (false, self._accuracy.false)):
            chances[(chances <= error) & resolves_zero] = 0
            precise = known | (error <= RELATIVE_ERROR * chances) | (resolves_zero & (chances == 0))
            assured &= not needed or bool((precise | (digits >= _DIGITS_OF_THE_SMALLEST)).all())
        true, false = true.clip(0, 1), false.clip(0, 1)
        if assured:
            return Marginals.exact(true, false, log_evidence), True
        error = 10.0 ** -sure.clip(0, _DIGITS_OF_THE_SMALLEST)
        with np.errstate(divide="ignore"):
            log_ends = log_evidence + np.log1p(np.outer([0, -1, 1], error + _ROUNDING_OF_WEIGHTS).clip(-1))
        error = error + _ROUNDING_OF_WEIGHTS * true
        return Marginals.estimated(true, true - error, true + error, BOUNDS, np.minimum(log_ends, 0)), False

    def _of_queries(self, beliefs: Beliefs) -> tuple[Array, Array]:
        true, false = np.zeros((2, len(self._network.queries), self._batch))
        complements: dict[int, Array] = {}
        for query, (variable, value) in enumerate(self._network.queries):
            if value == IMPOSSIBLE or self._network.sizes[variable] == 1:
                (false if value == IMPOSSIBLE else true)[query] = 1
                continue
            chances = beliefs.marginals[self._schedule.number[variable]]
            if variable not in complements:
                complements[variable] = _sums_of_the_others(chances)
            true[query], false[query] = chances[value], complements[variable][value]
        return true, false


def _nudged(values: Array) -> Array:
    """Chances that are less by a few units of their last digit."""
    values = np.asarray(values, float)
    return np.where((values > 0) & (values < 1), values * (1 - 2.0**-51), values)


def _log10(numbers: Array) -> Array:
    if numbers.dtype == object:
        return np.array([float(number.log10()) for number in numbers])
    with np.errstate(divide="ignore"):
        return np.log10(numbers).astype(float)


def _log_of_product(scales: list[Array], batch: int) -> Array:
    """Each scale has one number for all the problems of the batch, or one for each."""
    logs = _log10(abs(np.concatenate([np.ones(0), *(scale.repeat(batch // len(scale)) for scale in scales)])))
    return math.log(10) * logs.reshape(-1, batch).sum(axis=0)


def _sums_of_the_others(chances: Array) -> Array:
    if len(chances) == 2:
        return chances[::-1]
    sums = np.zeros_like(chances)
    sums[1:] = chances[:-1].cumsum(axis=0)
    sums[:-1] += chances[:0:-1].cumsum(axis=0)[::-1]
    return sums


def _precisions(with_pairs: bool) -> Iterator[_Precision]:
    for dtype, slowdown in ((np.float64, 1), (np.longdouble, 4)):
        epsilon = np.finfo(dtype).eps
        if slowdown == 1 or epsilon < np.finfo(float).eps:
            yield _Precision(partial(np.asarray, dtype=dtype), -math.log10(epsilon), slowdown, np.dtype(dtype).itemsize)
    if with_pairs:
        yield _Precision(double_double.as_pairs, double_double.DIGITS, 6, 24)
    digits = 37
    while True:
        yield _Precision(_as_decimals, digits, 25 + (digits / 40) ** 2, 112 + digits // 2)
        digits = 3 * digits + 2


def _as_decimals(values: Array) -> Array:
    return np.asarray(np.frompyfunc(decimal.Decimal, 1, 1)(values))
