"""Maximum-likelihood parameters from examples that may be partly observed."""

from collections.abc import Sequence
from copy import copy
from itertools import compress

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.common.errors import DataError, UsageError, suggestion
from pdatalog.common.log import notices, progress
from pdatalog.engine.engine import Engine
from pdatalog.engine.provenance import Provenance
from pdatalog.infer.problem import ImpossibleEvidence
from pdatalog.infer.settings import Settings
from pdatalog.language.questions import Question
from pdatalog.learn.ascent import Search, Unsettled
from pdatalog.learn.feasible import Feasible
from pdatalog.learn.likelihood import ImpossibleExample, Likelihood, Observations
from pdatalog.learn.weights import followed, free_values, rules_of, weights_at


def learn(
    engine: Engine,
    goals: Sequence[Question],
    observations: Observations,
    names: Sequence[str] | None,
    settings: Settings,
) -> dict[str, float]:
    values = free_values(engine.analysis)
    for name in names or ():
        if name not in values:
            raise UsageError(f"there is no free parameter `{name}`", hint=suggestion(name, values))
    free = list(dict.fromkeys(names or values))
    provenance = Provenance(engine, goals, settings, as_written=False)
    unpruned = copy(provenance)
    families = [family for family in followed(provenance, goals) if family.parameters.intersection(free)]
    if not families:
        raise _nothing_to_learn()
    with provenance.explaining():
        likelihood = Likelihood(provenance.problem, rules_of(families), observations, settings.seconds)

    def objective(point: Array) -> tuple[float, Array]:
        progress.info("learning: %s", ", ".join(f"{name} = {value:.4g}" for name, value in zip(free, point)))
        weights, derivatives = weights_at(families, values | dict(zip(free, point)), free)
        try:
            logarithm, slopes = likelihood(weights.clip(0, 1))
        except (ImpossibleExample, ImpossibleEvidence) as fault:
            faults.append(fault)
            return -np.inf, np.zeros(len(free))
        return logarithm, derivatives @ slopes

    faults: list[Exception] = []
    declared = np.array([values[name] for name in free])
    search = Search(objective, Feasible(engine, unpruned, values, free).slack, observations.shape[0])
    try:
        with provenance.explaining():
            point, informed = search.maximum(declared)
    except Unsettled as fault:
        if search.highest > -np.inf or not faults:
            raise DataError(f"learning did not converge: {fault}", hint="start from other values") from None
        if isinstance(faults[0], ImpossibleEvidence):
            with provenance.explaining():
                raise faults[0] from None
        hint = "it contradicts the rules, the fixed weights or the program's own evidence; correct it or leave it out"
        raise DataError(f"example {faults[0].args[0] + 1} is impossible whatever is learned", hint=hint) from None
    if not informed.any():
        raise _nothing_to_learn()
    if not informed.all():
        notices.warning("the examples say nothing about %s", ", ".join(compress(free, ~informed)))
    # One that they say nothing about may still have to make room for a rival.
    return dict(compress(zip(free, point.tolist()), informed | (point != declared)))


def _nothing_to_learn() -> UsageError:
    hint = "declare a weight with `@param p = 0.5.`, use it as in `p::rain.`, and observe what follows from it"
    return UsageError("the examples depend on no parameter", hint=hint)
