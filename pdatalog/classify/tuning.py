"""Parameters under which a program's verdicts make a held-out part of its labels most likely."""

import gc
from collections.abc import Sequence
from itertools import count

import numpy as np

from pdatalog.classify.experiment import Experiment
from pdatalog.classify.splits import labelled_in, seeded
from pdatalog.common.arrays import Array
from pdatalog.common.errors import DataError, UsageError, suggestion
from pdatalog.common.log import notices, progress
from pdatalog.common.matrices import inverse, softmax
from pdatalog.common.matrix_relation import in_blocks

_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.2, 1500
# The share of the probability that goes to all classes alike, so that a missing score is not impossible.
_EVEN_SHARE = 0.01
_TRIES_PER_PARAMETER = 15


def tuned(experiment: Experiment, names: Sequence[str]) -> Experiment:
    """A parameter that starts between 0 and 1 stays there, and any other stays above 0."""
    from scipy.optimize import minimize
    from scipy.special import expit, logit

    parameters = experiment.definition.analysis.parameters
    for name in names:
        if name not in parameters:
            raise UsageError(f"the program has no parameter `{name}`", hint=suggestion(name, parameters))
        if parameters[name] <= 0:
            raise UsageError(f"`{name}` must start above 0 to be learned", hint=f"use `--set {name}=0.5`")
    labelled = labelled_in(experiment)
    held = seeded(labelled, 1 - min(_HELD_OUT_SHARE, _MOST_HELD_OUT / max(len(labelled), 1)), experiment.seed).hidden
    if not held:
        raise DataError("there are too few labels to hold any out", hint="set the parameters yourself")
    trial, first = experiment.hiding(held), np.array([parameters[name] for name in names], float)

    def values_at(point: Array) -> dict[str, float]:
        return {
            name: float(f"{value:.3g}") for name, value in zip(names, np.where(first < 1, expit(point), np.exp(point)))
        }

    def loss(point: Array) -> float:
        progress.info("learning: %s", values_at(point))
        # An evaluation's large arrays refer to each other, and would pile up.
        gc.collect()
        return _surprise(trial.with_parameters(values_at(point)), experiment, set(held))

    start = np.where(first < 1, logit(np.minimum(first, 0.999)), np.log(first))
    simplex = np.vstack([start, start + np.eye(len(names))])
    options = {"initial_simplex": simplex, "xatol": 0.1, "fatol": 1e-3, "maxfev": _TRIES_PER_PARAMETER * len(names)}
    learned = values_at(minimize(loss, start, method="Nelder-Mead", options=options).x)
    notices.warning("learned %s", ", ".join(f"{name} = {value:g}" for name, value in learned.items()))
    return experiment.with_parameters(learned)


def _surprise(trial: Experiment, whole: Experiment, held: set[object]) -> float:
    verdicts = trial.verdicts
    documents, classes = dict(zip(verdicts.documents, count())), dict(zip(verdicts.taxonomy.classes, count()))
    cells = sorted((documents[d], classes.get(c, -1)) for d, c in whole.labels if d in held and d in documents)
    rows, columns = np.array(cells, int).reshape(-1, 2).T
    total = 0.0
    for block in in_blocks(np.arange(len(rows)), len(classes)):
        values = verdicts.values(rows[block])
        # Negative scores are logarithms, and others are in proportion to chances.
        values = softmax(values) if (np.isfinite(values) & (values < 0)).any() else values.clip(0)
        chances = values[np.arange(len(block)), columns[block]] * inverse(values.sum(axis=1)) * (columns[block] >= 0)
        total -= np.log((1 - _EVEN_SHARE) * chances + _EVEN_SHARE / len(classes)).sum()
    return total / max(len(rows), 1)
