"""The method `tags`: a machine for each class, and a curve that turns held-out margins into probabilities."""

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.common.errors import DataError
from pdatalog.common.log import report_progress
from pdatalog.common.matrices import dense, holders
from pdatalog.common.matrix_relation import Matrix
from pdatalog.models.dataset import Dataset
from pdatalog.models.default.few_classes import thinned
from pdatalog.models.default.linear import Evidence
from pdatalog.models.default.svm import INTERCEPT, Machines
from pdatalog.models.views import Scorer, Stage, sigmoid

# The label of a document that is known to have no tag.
NO_TAG = "(none)"
# The cost of an error, for documents whose mean squared length is 1.
_COST = 0.9
# The steps of the passes without a fold, and of those over all documents that follow.
_STEPS_WITHOUT, _STEPS_WITH = (1, 0.5), (1, 0.5, 0.25)
_FOLDS, _ENOUGH_HELD_OUT = 5, 2000
# Of each held-out document, so many of the best classes shape the curve. The rest are all but impossible.
_CANDIDATES = 64
# The curve is straight between these margins. Without evidence it has the slope that is usual for such machines.
_CORNERS, _USUAL_SLOPE, _LEAST_SLOPE = np.array([-9, -0.75, -0.4, 0.3, 9]), 4, 0.5
# How firmly the curve is held to the usual one.
_PRIOR, _NEWTON_STEPS = 0.2, 15
# The cuts that are tried. A rare class is seldom likely, so its cut falls with this power of its relative size.
_CUTS, _LENIENCY = np.linspace(0.2, 0.5, 16), 0.1


def fit(dataset: Dataset, seed: int) -> Stage:
    if not (features := list(dataset.features.values())):
        raise DataError("the documents have nothing to learn their tags from", hint="give them texts or links")
    rows, classes = thinned(dataset.labelled), dataset.taxonomy.size
    evidence, labels = Evidence(Scorer(dataset, dataset.known), rows, features), dataset.labels[rows]
    everyone, folds = np.arange(len(rows)), _folds(len(rows), seed)
    asked = [evidence.tokens[fold] for fold in folds]
    margins = [np.zeros((len(fold), classes), np.float32) for fold in folds]

    def train(final: Machines, block: slice) -> None:
        report_progress("learning", min(block.stop, classes), classes, "class")
        for fold, tokens, found in zip(folds, asked, margins):
            # The last fold's machines go on to meet it, which saves one fit.
            machines = final if fold is folds[-1] else evidence.machines(_COST, block)
            machines.train(np.delete(everyone, fold), _STEPS_WITHOUT)
            found[:, block] = tokens @ machines.weights + INTERCEPT
        final.train(everyone, _STEPS_WITH)

    views = evidence.views(_COST, train)
    held, truths, sizes = np.vstack(margins), labels[np.concatenate(folds)], holders(labels)
    curve = _curve(held, truths)
    stage = Stage(tuple(views), np.ones(len(views)), np.full(classes, float(INTERCEPT)), curve=curve)
    cuts = _cuts(sigmoid(stage.log_odds(held)), truths, sizes)
    return stage._replace(cuts=np.where([name == NO_TAG for name in dataset.taxonomy.classes], np.inf, cuts))


def sets_of(chances: Array, cuts: Array) -> Array:
    """Marks each row's classes that reach their cuts, or else its best one."""
    chosen = chances >= cuts
    empty = np.flatnonzero(~chosen.any(axis=1) & chances.any(axis=1))
    chosen[empty, chances[empty].argmax(axis=1)] = True
    return chosen


def _folds(size: int, seed: int) -> list[Array]:
    order, count = np.random.default_rng(seed).permutation(size), min(size, max(_FOLDS, size // _ENOUGH_HELD_OUT))
    return [order[start::count] for start in range(min(count, -(-_ENOUGH_HELD_OUT * count // size)))]


def _curve(margins: Array, truths: Matrix) -> Array:
    """Margins and their log-odds, by logistic regression on the stretch of each piece that a margin covers."""
    best = np.argsort(-margins, axis=1)[:, :_CANDIDATES]
    seen, outcomes = (np.take_along_axis(each, best, 1).ravel() for each in (margins, dense(truths)))

    def pieces(points: Array) -> Array:
        starts, ends = _CORNERS[:-1], _CORNERS[1:]
        return np.column_stack([np.ones(len(points)), points[:, None].clip(starts, ends) - np.clip(0, starts, ends)])

    basis, usual = pieces(seen), np.array([0.0, *[_USUAL_SLOPE] * (len(_CORNERS) - 1)])
    slopes = np.zeros(len(usual))
    for _ in range(_NEWTON_STEPS):
        chances = sigmoid(basis @ slopes)
        curvature = (basis.T * (chances * (1 - chances))) @ basis + _PRIOR * np.eye(len(usual))
        slopes -= np.linalg.solve(curvature, basis.T @ (chances - outcomes) + _PRIOR * (slopes - usual))
    slopes[1:] = slopes[1:].clip(_LEAST_SLOPE)
    return np.array([_CORNERS, pieces(_CORNERS) @ slopes])


def _cuts(chances: Array, truths: Matrix, sizes: Array) -> Array:
    """Those with the best micro F1 on the held-out documents; of equally good ones, those in the middle."""
    scales = (np.maximum(sizes, 1) / sizes.max()) ** _LENIENCY
    heights = chances / scales
    found, right = np.sort(heights[heights >= _CUTS[0]]), np.sort(heights[dense(truths) > 0])
    merits = (len(right) - right.searchsorted(_CUTS)) / (len(right) + len(found) - found.searchsorted(_CUTS))
    return np.median(_CUTS[merits == merits.max()]) * scales
