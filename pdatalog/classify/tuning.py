"""Parameters under which a program makes a held-out part of its labels most likely."""

import gc
from collections.abc import Callable, Sequence
from itertools import count

import numpy as np
lazy from scipy.optimize import minimize
lazy from scipy.special import expit, logit

from pdatalog.classify.experiment import Experiment, seeded
from pdatalog.common.arrays import Array
from pdatalog.common.errors import BudgetError, DataError, ProgramError, UsageError, suggestion
from pdatalog.common.log import notices, progress
from pdatalog.common.matrices import inverse, softmax
from pdatalog.common.matrix_relation import in_blocks
from pdatalog.common.values import Number

# A share of the labels, and at most so many documents: the rest must still train a model like the final one.
_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.2, 1500
# The share of the probability that goes to all classes alike, so that a missing score is not impossible.
_EVEN_SHARE = 0.01
# Log-odds or logarithms that are tried for each parameter, since a local search stops on any plateau.
_PROBES = (-4, -2, 0, 2, 4)
# Each try fits the models again, so a search that has not settled within these gives up.
_MOST_ROUNDS, _TRIES_PER_PARAMETER = 6, 40
# In log-odds or logarithms, and in nats for each label: finer differences are noise of the held-out sample.
_SETTLED_STEP, _SETTLED_LOSS = 0.1, 1e-3
# Beyond it, a double overflows.
_LARGEST_LOGARITHM = 700


def tuned(experiment: Experiment, names: Sequence[str]) -> Experiment:
    """A parameter that starts between 0 and 1 stays there, and any other stays above 0."""
    parameters = experiment.definition.analysis.parameters
    for name in names:
        if name not in parameters:
            raise UsageError(f"the program has no parameter `{name}`", hint=suggestion(name, parameters))
        if parameters[name] <= 0:
            raise UsageError(f"`{name}` must start above 0 to be learned", hint=f"use `--set {name}=0.5`")
    labelled = experiment.labelled
    held = seeded(labelled, 1 - min(_HELD_OUT_SHARE, _MOST_HELD_OUT / max(len(labelled), 1)), experiment.seed).hidden
    if not held:
        raise DataError("there are too few labels to hold any out", hint="set the parameters yourself")
    trial = experiment.hiding(held)

    def loss(values: dict[str, Number]) -> float:
        progress.info("learning: %s", values)
        # An evaluation's large arrays refer to each other, and would pile up.
        gc.collect()
        return _surprise(trial.with_parameters(values), experiment, set(held))

    declared = {name: parameters[name] for name in names}
    best = minimum(loss, declared)
    if learned := [f"{name} = {value:g}" for name, value in best.items() if value != declared[name]]:
        notices.warning("learned %s", ", ".join(learned))
    if kept := [f"{name} = {value:g}" for name, value in best.items() if value == declared[name]]:
        notices.warning("kept %s, as no other value suits the held-out labels better", ", ".join(kept))
    return experiment.with_parameters(best)


def minimum(loss: Callable[[dict[str, Number]], float], declared: dict[str, Number]) -> dict[str, Number]:
    """Where the simplex method settles and no probe does better. A declared value stays unless it is bettered."""
    first, axes = np.array(list(declared.values()), float), np.eye(len(declared))
    losses = {tuple(declared.values()): loss(declared)}

    def loss_of(values: dict[str, Number]) -> float:
        if (key := tuple(values.values())) not in losses:
            try:
                losses[key] = loss(values)
            except ProgramError:
                # The program refuses this value, as it does a probability above 1.
                losses[key] = np.inf
        return losses[key]

    def values_at(point: Array) -> dict[str, Number]:
        values = np.where(first < 1, expit(point), np.exp(np.minimum(point, _LARGEST_LOGARITHM)))
        return {name: float(f"{value:.3g}") for name, value in zip(declared, values)}

    def loss_at(point: Array) -> float:
        return loss_of(values_at(point))

    def probed(point: Array) -> Array:
        for axis in axes:
            point = min([point, *(np.where(axis, probe, point) for probe in _PROBES)], key=loss_at)
        return point

    point = probed(np.where(first < 1, logit(np.minimum(first, 0.999)), np.log(first)))
    options = {"xatol": _SETTLED_STEP, "fatol": _SETTLED_LOSS, "maxfev": _TRIES_PER_PARAMETER * len(declared)}
    for _ in range(_MOST_ROUNDS):
        simplex = np.vstack([point, point + axes])
        result = minimize(loss_at, point, method="Nelder-Mead", options=options | {"initial_simplex": simplex})
        point = probed(result.x)
        if result.success and loss_at(point) > result.fun - _SETTLED_LOSS:
            break
    else:
        raise BudgetError("the search for these parameters does not settle", hint="learn fewer of them at a time")
    best = values_at(point)
    for name, value in declared.items():
        best = min(best | {name: value}, best, key=loss_of)
    return min(declared, best, key=loss_of)


def _surprise(trial: Experiment, whole: Experiment, held: set[object]) -> float:
    scores = trial.scores
    documents, classes = dict(zip(scores.documents, count())), dict(zip(scores.taxonomy.classes, count()))
    cells = sorted((documents[d], classes.get(c, -1)) for d, c in whole.labels if d in held and d in documents)
    rows, columns = np.array(cells, int).reshape(-1, 2).T
    total = 0.0
    for block in in_blocks(np.arange(len(rows)), len(classes)):
        values = scores.values(rows[block])
        # Negative scores are logarithms, and others are in proportion to chances.
        values = softmax(values) if (np.isfinite(values) & (values < 0)).any() else values.clip(0)
        chances = values[np.arange(len(block)), columns[block]] * inverse(values.sum(axis=1)) * (columns[block] >= 0)
        total -= np.log((1 - _EVEN_SHARE) * chances + _EVEN_SHARE / len(classes)).sum()
    return total / max(len(rows), 1)
