"""Maximum-likelihood weights from examples that may be partly observed."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import partial
from typing import NamedTuple

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.common.deadline import current_call
from pdatalog.common.errors import DataError, UsageError
from pdatalog.common.log import progress
from pdatalog.engine.engine import Engine
from pdatalog.engine.provenance import Provenance
from pdatalog.infer.problem import ImpossibleEvidence, OutOfTime
from pdatalog.language.arithmetic import evaluate_constant, weight_error
from pdatalog.language.questions import Question
from pdatalog.language.syntax import filled, resolve_parameters
from pdatalog.learn.ascent import SETTLED, Search, Unsettled
from pdatalog.learn.examples import Examples
from pdatalog.learn.feasible import Feasible
from pdatalog.learn.likelihood import ImpossibleExample, Likelihood
from pdatalog.learn.shares import Shares
from pdatalog.learn.weights import Key, Tuned, Unknown, Unknowns, Weights, followed, rules_of

# The search that suits any formula takes time in the cube of the parameters.
_MOST_SEARCHED_DENSELY = 20
_MOST_TURNS = 200

# From the present values of some unknowns to their best ones, and the mask of those that matter.
type Step = Callable[[Array], tuple[Array, Array]]


class Fit(NamedTuple):
    unknowns: list[Unknown]
    values: Array
    # Whether the examples say anything about each; and whether it has changed, if only to make room for a rival.
    informed: Array
    moved: Array
    log_likelihood: float
    converged: bool


def learn(
    engine: Engine,
    provenance: Provenance,
    questions: Sequence[Question],
    examples: Examples,
    free: Sequence[str],
    tuned: Mapping[str, Tuned],
) -> Fit:
    """The examples have a column for each query of the provenance. The `tuned` parameters stand for `t(_)` weights."""
    unknowns, unpruned = Unknowns(engine.analysis, free, tuned), copy(provenance)
    families = unknowns.moving(followed(provenance, questions, tuned))
    if not families:
        raise _nothing_to_learn()
    feasible = Feasible(engine, unpruned, unknowns)
    start = feasible.started(_declared(unknowns))
    with provenance.explaining():
        seconds = provenance.settings.seconds
        likelihood = Likelihood(provenance.problem, rules_of(families), examples.observations, seconds, examples.counts)
        fitting = _Fitting(likelihood, Weights(families, unknowns), start, int(examples.numbers.max()) + 1)
        try:
            converged = fitting.search(feasible, np.array([name in tuned for name, _ in unknowns.items]))
        except Unsettled as fault:
            if fitting.highest > -np.inf or not (cause := fitting.fault):
                raise DataError(f"learning did not converge: {fault}", hint="start from other values") from None
            if isinstance(cause, ImpossibleEvidence):
                raise cause from None
            number = examples.numbers[cause.args[0]] + 1
            hint = (
                "it contradicts the rules, the fixed weights or the program's own evidence; correct it or leave it out"
            )
            raise DataError(f"example {number} is impossible whatever is learned", hint=hint) from None
    if not fitting.informed.any():
        raise _nothing_to_learn()
    return Fit(unknowns.items, fitting.point, fitting.informed, fitting.point != start, fitting.value, converged)


def _declared(unknowns: Unknowns) -> Array:
    """NaN for a `t(_)`."""

    def value(name: str, key: Key) -> float:
        if not (tuned := unknowns.tuned.get(name)):
            return unknowns.values[name]
        if tuned.start is None:
            return np.nan
        cells = {variable.name: cell for variable, cell in zip(tuned.keys, key)}
        start = filled(resolve_parameters(tuned.start, unknowns.parameters), cells)
        if not 0 <= (weight := evaluate_constant(start, unknowns.parameters, tuned.place)) <= 1:
            raise weight_error(weight, tuned.place)
        return weight

    return np.array([value(*unknown) for unknown in unknowns.items], float)


class _Fitting:
    def __init__(self, likelihood: Likelihood, weights: Weights, start: Array, size: int) -> None:
        self._likelihood, self._weights, self._start, self._size = likelihood, weights, start, size
        self.point, self.informed, self.value = start.copy(), np.zeros(len(start), bool), -np.inf
        # The latest, since a start at 0 or 1 may rule out examples that other values allow.
        self.fault: Exception | None = None
        # Of all the points tried.
        self.highest, self._best, self._has_gained, self._sloping = -np.inf, start, False, self.informed.copy()

    def search(self, feasible: Feasible, is_tuned: Array) -> bool:
        """Whether it converged before the deadline."""
        groups = feasible.groups(np.ones_like(is_tuned), self.point)
        if len(groups.members) < len(feasible.limited) and np.count_nonzero(~is_tuned) <= _MOST_SEARCHED_DENSELY:
            # One search of all the parameters is quicker than two that take turns.
            groups = feasible.groups(is_tuned, self.point)
        steps: list[tuple[Array, Step]] = []
        if len(members := groups.members):
            fills = np.bincount(groups.group, is_tuned[members]) > 1
            steps.append((members, Shares(partial(self._objective, members), groups, fills, self._size).maximum))
        if len(others := np.setdiff1d(feasible.limited, members)):
            steps.append((others, partial(self._search_densely, feasible, others)))
        try:
            self._take_turns(steps)
        except OutOfTime:
            if not self._has_gained:
                raise
            current_call().shortfalls.add("the weights are the best that were reached, and may not have settled")
            restored = np.where(self._sloping, self._best, self._start)
            self.point = restored if feasible.allows(restored) else self._best
            self.informed, self.value = self._sloping, self.highest
            return False
        return True

    def _search_densely(self, feasible: Feasible, chosen: Array, start: Array) -> tuple[Array, Array]:
        return Search(partial(self._objective, chosen), feasible.limits(self.point, chosen), self._size).maximum(start)

    def _take_turns(self, steps: list[tuple[Array, Step]]) -> None:
        """No limit joins the unknowns of two steps."""
        for turn in range(_MOST_TURNS):
            for chosen, step in steps:
                try:
                    self.point[chosen], informed = step(self.point[chosen])
                    self.informed[chosen] |= informed
                except Unsettled:
                    # It may be the other step's unknowns that make the start impossible.
                    if turn or len(steps) == 1 or self.highest > -np.inf:
                        raise
            before, self.value = self.value, self._objective(np.arange(len(self.point)), self.point)[0]
            if len(steps) == 1 or self.value - before <= 100 * SETTLED * self._size:
                return
        raise Unsettled("the likelihood keeps rising")

    def _objective(self, chosen: Array, values: Array) -> tuple[float, Array]:
        if current_call().left < 0:
            raise OutOfTime("more time than the budget gives")
        point = self.point.copy()
        point[chosen] = values
        weights, rates = self._weights.at(point)
        try:
            value, by_weight = self._likelihood(weights.clip(0, 1))
        except (ImpossibleExample, ImpossibleEvidence) as fault:
            self.fault = fault
            return -np.inf, np.zeros(len(chosen))
        slopes = np.bincount(self._weights.slots, rates * by_weight[self._weights.rules], len(point))
        self._sloping |= slopes != 0
        if value > self.highest:
            self._has_gained |= self.highest > -np.inf
            self.highest, self._best = value, point
        progress.info("learning: the log-likelihood is %.8g", self.highest)
        return value, slopes[chosen]


def _nothing_to_learn() -> UsageError:
    hint = "mark a weight as in `t(_)::rain.`, or use a `@param` in it, and observe what follows from it"
    return UsageError("the examples depend on no parameter", hint=hint)
