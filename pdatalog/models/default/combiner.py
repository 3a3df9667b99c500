"""The weights of views that make held-out labels most likely, by projected Newton steps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pdatalog.common.arrays import Array, Numbering
from pdatalog.common.matrices import inverse, row_sums, softmax
from pdatalog.models.views import LINEAR, View

# Precisions of the Gaussian priors that keep weights, offsets and sharpness sane when labels are few.
_WEIGHT_PENALTY, _OFFSET_PENALTY = 3.0, 1.0
_SHARPNESS_PENALTY = 50.0
# Newton steps, and the gain in nats for each example below which another is not worth its time.
_MOST_STEPS = 20
_SETTLED = 1e-3
# With more classes, the likeliest rivals of the true one and a random few stand for all.
_RIVALS, _OTHERS = 64, 32
_SHORTLIST = 5


class Examples(NamedTuple):
    """`scores` is by view, example and candidate class. `bias` says for how many classes a candidate stands."""

    scores: Array
    truths: Array
    bias: Array
    # The mean square of each view over all classes, summed over the examples.
    squares: Array


def pools_of(views: Sequence[View]) -> Array:
    """The number of each view's weight. The linear views share one."""
    return Numbering[int]()(-1 if view.name == LINEAR else number for number, view in enumerate(views))


def pooled(views: Sequence[View]) -> list[View]:
    """One view for each weight."""
    return list(dict(zip(pools_of(views).tolist(), views)).values())


def examples_of(scores: Sequence[Array], truths: Array, views: Sequence[View], seed: int) -> Examples:
    count, classes = scores[0].shape
    sums = dict[int, Array]()
    for pool, each in zip(pools_of(views).tolist(), scores):
        sums[pool] = sums[pool] + each if pool in sums else each
    centred = [each - (row_sums(each) / classes)[:, None] for each in sums.values()]
    squares = np.array([np.vdot(each, each) / classes for each in centred], float)
    if classes <= 2 * (_RIVALS + _OTHERS):
        return Examples(np.stack(centred), truths, np.zeros((count, classes), np.float32), squares)
    random, rows = np.random.default_rng(seed), np.arange(count)[:, None]
    guess = np.zeros_like(centred[0])
    for view, each, square in zip(pooled(views), centred, squares):
        if view.prior and square:
            guess -= each * np.float32(view.prior / np.sqrt(square))
    guess[rows[:, 0], truths] = -np.inf
    order = guess.argpartition(_RIVALS, axis=1)
    others = order[rows, random.integers(_RIVALS + 1, classes, (count, _OTHERS))]
    chosen = np.hstack([order[:, : _RIVALS + 1], others])
    bias = np.zeros(chosen.shape, np.float32)
    bias[:, _RIVALS + 1 :] = np.log((classes - _RIVALS - 1) / _OTHERS)
    truths = (chosen == truths[:, None]).argmax(axis=1)
    return Examples(np.stack([each[rows, chosen] for each in centred]), truths, bias, squares)


def spreads_of(parts: Sequence[Examples]) -> Array:
    return np.sqrt(sum(part.squares for part in parts) / sum(len(part.truths) for part in parts))


def fit_weights(parts: Sequence[Examples], views: Sequence[View], spreads: Array, offsets: int) -> tuple[Array, Array]:
    """The views' weights, and an offset for each of the first `offsets` classes."""
    scale = inverse(spreads)
    priors = np.array([view.prior for view in views] + [0] * offsets, float)
    if parts:
        scores = np.concatenate([part.scores for part in parts], axis=1) * scale.astype(np.float32)[:, None, None]
        indicators = np.eye(offsets, scores.shape[2], dtype=np.float32)[:, None, :].repeat(scores.shape[1], axis=1)
        truths, bias = _truths_and_bias(parts)
        penalties = np.array([_WEIGHT_PENALTY] * len(views) + [_OFFSET_PENALTY] * offsets)
        floors = np.array([-np.inf if view.signed else 0 for view in views] + [-np.inf] * offsets)
        priors = _minimise(np.concatenate([scores, indicators]), truths, bias, priors, penalties, floors)
    return priors[: len(views)] * scale, priors[len(views) :]


def shortlisted(part: Examples, weights: Array) -> Examples:
    """Each example's best few classes under these weights, if its own is among them."""
    totals = np.tensordot(weights.astype(np.float32), part.scores, 1)
    best = totals.argpartition(-_SHORTLIST, axis=1)[:, -_SHORTLIST:]
    kept, truths = np.nonzero(best == part.truths[:, None])
    scores = np.take_along_axis(part.scores, best[None], 2)[:, kept]
    return part._replace(scores=scores, truths=truths, bias=np.zeros_like(scores[0]))


def fit_sharpness(parts: Sequence[Examples], weights: Array, offset: Array) -> list[float]:
    """Views agree too well on easy documents and too little on hard ones. This mends that, and changes no ranking."""
    if not parts:
        return [1, 1]
    totals = np.concatenate([np.tensordot(weights.astype(np.float32), part.scores, 1) for part in parts])
    truths, bias = _truths_and_bias(parts)
    totals += offset.astype(np.float32) if offset.any() else 0

    def confidence(scores: Array) -> Array:
        return (softmax(scores + bias) / np.exp(bias)).max(axis=1, keepdims=True)

    sure = confidence(totals)
    ends = np.stack([totals * (1 - sure), totals * sure])
    sharpness = _minimise(ends, truths, bias, np.ones(2), np.full(2, _SHARPNESS_PENALTY), np.full(2, 0.2))
    # The likelihood attends to every class, and a user to the best one: that should be right as often as it claims.
    totals = np.tensordot(sharpness.astype(np.float32), ends, 1)
    right = np.count_nonzero(totals.argmax(axis=1) == truths)
    target = (right + _SHARPNESS_PENALTY * confidence(totals).mean()) / (len(truths) + _SHARPNESS_PENALTY)
    low, high = 0.6, 1.4
    for _ in range(7):
        middle = (low + high) / 2
        low, high = (middle, high) if confidence(totals * middle).mean() < target else (low, middle)
    return (sharpness * (low + high) / 2).tolist()


def _truths_and_bias(parts: Sequence[Examples]) -> tuple[Array, Array]:
    return np.concatenate([part.truths for part in parts]), np.concatenate([part.bias for part in parts])


def _minimise(scores: Array, truths: Array, bias: Array, priors: Array, penalties: Array, floors: Array) -> Array:
    """scipy's L-BFGS-B is slower here, and importing it takes longer than fitting a small corpus."""
    views, count, candidates = scores.shape
    rows, flat = np.arange(count), scores.reshape(views, -1)
    observed = scores[:, rows, truths].sum(axis=1, dtype=float)

    def loss(weights: Array) -> tuple[float, Array]:
        totals = (weights.astype(np.float32) @ flat).reshape(count, candidates) + bias
        chances = softmax(totals)
        best = chances.argmax(axis=1)
        surprise = totals[rows, best] - totals[rows, truths] - np.log(chances[rows, best])
        return surprise.sum(dtype=float) + penalties @ (weights - priors) ** 2 / 2, chances

    weights = priors
    value, chances = loss(weights)
    for _ in range(_MOST_STEPS):
        weighted = scores * chances
        means = row_sums(weighted.reshape(-1, candidates)).reshape(views, count)
        slope = means.sum(axis=1, dtype=float) - observed + penalties * (weights - priors)
        curvature = weighted.reshape(views, -1) @ flat.T - means @ means.T + np.diag(penalties)
        free, step = (weights > floors) | (slope < 0), np.zeros(views)
        step[free] = np.linalg.solve(curvature[np.ix_(free, free)], slope[free])
        for length in (1, 0.5, 0.2, 0.05, 0.01, 0.001):
            tried = np.maximum(weights - length * step, floors)
            lower, new_chances = loss(tried)
            if lower < value:
                break
        else:
            break
        gain, weights, value, chances = value - lower, tried, lower, new_chances
        if gain < _SETTLED * count and length == 1:
            break
    return weights
