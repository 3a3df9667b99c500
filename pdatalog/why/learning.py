"""Maximum-likelihood parameters from examples that may be partly observed."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.optimize import minimize

from pdatalog.arrays import Array
from pdatalog.engine import Engine
from pdatalog.errors import DataError, UsageError, suggestion
from pdatalog.infer.choices import Choices
from pdatalog.infer.likelihood import ImpossibleExample, Likelihood
from pdatalog.infer.settings import Settings
from pdatalog.language.questions import Question
from pdatalog.progress import notices, progress
from pdatalog.why.trace import Trace
from pdatalog.why.weights import Weights

# A learned weight stays this far from 0 and 1, where one example could have no probability at all.
_MARGIN = 1e-6
_FIRST_STEP = 0.15
_SETTLED = 1e-11
_MOST_STEPS = 300


def learn(
    engine: Engine, goals: Sequence[Question], observations: Array, names: Sequence[str] | None, settings: Settings
) -> dict[str, float]:
    """`observations` has a row for each example and a column for each goal, with 0, 1 or -1 for hidden."""
    trace = Trace(engine, goals, settings, as_written=False)
    weights = Weights(trace, [goal.atom.predicate for goal in goals])
    free = _free_parameters(weights, names)
    rows = [list(weights.values).index(name) for name in free]
    with trace.explaining():
        likelihood = Likelihood(trace.problem, weights.rules, observations, settings.seconds)

    def at(point: Array) -> tuple[Array, Array]:
        values, derivatives = weights.at(weights.values | dict(zip(free, point)))
        return values, derivatives[rows]

    def objective(point: Array) -> tuple[float, Array]:
        values, derivatives = at(point)
        logarithm, slopes = likelihood(np.where(derivatives.any(axis=0), values.clip(_MARGIN, 1 - _MARGIN), values))
        progress.info("learning: %s", ", ".join(f"{name} = {value:.4f}" for name, value in zip(free, point)))
        return -logarithm, -derivatives @ slopes

    start = np.array([weights.values[name] for name in free])
    limits = _limits(trace, weights, at, start)
    try:
        with trace.explaining():
            # From a boundary the slopes are too steep to be of use.
            inward = np.where(np.isin(start, (0, 1)), 0.25 + start / 2, start)
            start = inward if limits["fun"](inward).min() > -1e-9 else start
            result = _minimise(objective, start, limits)
    except ImpossibleExample as fault:
        hint = "it contradicts the rules or the program's own evidence; correct it or leave it out"
        raise DataError(f"example {fault.args[0] + 1} is impossible whatever the weights", hint=hint) from None
    if not result.success:
        raise DataError(f"learning did not converge: {result.message}", hint="start from other values")
    return dict(zip(free, result.x.tolist()))


def _minimise(objective: Callable[[Array], tuple[float, Array]], start: Array, limits: dict[str, Any]) -> Any:
    """SLSQP's first step is the gradient itself. Scaled down, it does not leap to a boundary."""
    first = objective(start)
    scale = _FIRST_STEP / max(float(np.abs(first[1]).max()), 1)

    def scaled(point: Array) -> tuple[float, Array]:
        value, slopes = first if np.array_equal(point, start) else objective(point)
        return scale * (value - first[0]), scale * slopes

    options = {"ftol": _SETTLED, "maxiter": _MOST_STEPS}
    return minimize(scaled, start, jac=True, method="SLSQP", constraints=limits, options=options)


def _free_parameters(weights: Weights, names: Sequence[str] | None) -> list[str]:
    for name in names or ():
        if name not in weights.values:
            raise UsageError(f"there is no free parameter `{name}`", hint=suggestion(name, weights.values))
    wanted = list(names or weights.values)
    free = [name for name in wanted if name in weights.used]
    if not free:
        hint = "declare a weight with `@param p = 0.5.`, use it as in `p::rain.`, and observe what follows from it"
        raise UsageError("the examples depend on no parameter", hint=hint)
    if unused := [name for name in wanted if name not in free]:
        notices.warning("the examples say nothing about %s", ", ".join(unused))
    return free


def _limits(trace: Trace, weights: Weights, at: Any, start: Array) -> dict[str, Any]:
    """Each distinct weight stays within its range, and the weights of each choice sum to at most 1."""
    program = trace.problem.program
    values, derivatives = at(start)
    moving = np.flatnonzero(derivatives.any(axis=0))
    distinct = moving[np.unique(np.vstack([values, derivatives])[:, moving], axis=1, return_index=True)[1]]
    choices = Choices(program, program.fires[:, None])
    rules = program.rule_starts[choices.atoms]

    def totals(own: Array, others: Array) -> Array:
        everything = np.tile(others, (len(own), 1))
        everything[:, weights.rules] = own
        return np.add.reduceat(everything[:, rules], choices.starts[:-1], axis=1)

    nothing = np.zeros(program.rule_count)
    sums = np.vstack([totals(values[None], program.fires), totals(derivatives, nothing)])
    varying = np.flatnonzero((abs(sums[1:]) > 1e-12).any(axis=0))
    varying = varying[np.unique(sums[:, varying], axis=1, return_index=True)[1]]

    def slack(point: Array) -> Array:
        values = at(point)[0]
        room = 1 - totals(values[None], program.fires)[0, varying]
        return np.concatenate([values[distinct], 1 - values[distinct], room]) - _MARGIN

    def jacobian(point: Array) -> Array:
        derivatives = at(point)[1]
        return np.hstack(
            [derivatives[:, distinct], -derivatives[:, distinct], -totals(derivatives, nothing)[:, varying]]
        ).T

    return {"type": "ineq", "fun": slack, "jac": jacobian}
