"""The text models of Chakrabarti, Dom and Indyk (1998, section 2.2), and their choice of features."""

from typing import NamedTuple

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.common.matrices import by_rows, column_sums, dense, holders, mapped, shares, summed, transposed
from pdatalog.common.matrix_relation import Matrix, cells_of, in_blocks
from pdatalog.language.variants import FeatureVariant
from pdatalog.models.views import LinearScorer, Weighting

# The share of training documents that choose the feature set's size; the rest must still rank the tokens well.
_VALIDATION_SHARE = 0.25
# Each size of feature set that is tried is this much larger than the one before.
_GROWTH = 2**0.5
# Equation 1 divides by the scatter within classes, which can be 0.
_LEAST_SCATTER = 1e-15


class Curve(NamedTuple):
    """The share of validation documents that is misclassified, for each size of the feature set."""

    sizes: Array
    errors: Array


def weighting_for(variant: FeatureVariant, factors: Array | None = None) -> Weighting:
    return Weighting("presence" if variant.view == "binary" else "counts", factors)


def log_priors(labels: Matrix) -> Array:
    filed = column_sums(labels)
    with np.errstate(divide="ignore"):
        return np.log(filed / max(filed.sum(), 1))


def learn(counts: Matrix, labels: Matrix, variant: FeatureVariant, seed: int) -> tuple[Array, LinearScorer]:
    """From training documents: 1 for each token of the feature set, and the logarithms of equation 2."""
    chosen = np.flatnonzero(holders(counts))
    if variant.select != "all":
        size = variant.select if isinstance(variant.select, int) else _best_size(counts, labels, variant, seed)
        chosen = fisher_order(counts, labels)[:size]
    selected = np.zeros(counts.shape[1])
    selected[chosen] = 1
    weights, totals = _statistics(weighting_for(variant, selected)(counts), labels, variant)
    per_token, offset = _background(column_sums(totals), len(chosen), column_sums(labels), variant)
    return selected, LinearScorer(weights, per_token, offset)


def fisher_order(counts: Matrix, labels: Matrix) -> Array:
    """The tokens that occur, by the falling score of equation 1."""
    frequencies, members = shares(counts), shares(transposed(labels))
    means = members @ frequencies
    squares = column_sums(mapped(means, np.square))
    between = np.count_nonzero(column_sums(labels)) * squares - column_sums(means) ** 2
    within = column_sums(members) @ mapped(frequencies, np.square) - squares
    scores = (between / np.maximum(within, _LEAST_SCATTER)).astype(np.float32)
    occurring = np.flatnonzero(holders(counts))
    return occurring[np.argsort(-scores[occurring], kind="stable")]


def validation_curve(counts: Matrix, labels: Matrix, variant: FeatureVariant, seed: int) -> Curve:
    """Figure 3. One product scores every prefix of the order, as each token adds to all the longer ones."""
    rows = np.random.default_rng(seed).permutation(counts.shape[0])
    held, kept = (np.sort(part) for part in np.split(rows, [round(_VALIDATION_SHARE * len(rows))]))
    training, truths = counts[kept], labels[kept]
    order = fisher_order(training, truths)
    if not len(order) or not len(held):
        return Curve(np.zeros(0, int), np.zeros(0))
    steps = np.arange(np.ceil(np.log(len(order)) / np.log(_GROWTH)) + 1)
    sizes = np.unique(np.minimum(np.rint(_GROWTH**steps), len(order)).astype(int))
    first_size = np.full(counts.shape[1], len(sizes))
    first_size[order] = sizes.searchsorted(np.arange(1, len(order) + 1))
    weighting, classes = weighting_for(variant), labels.shape[1]
    weights, totals = _statistics(weighting(training), truths, variant)
    by_size = summed(first_size[order], order, None, (len(sizes), counts.shape[1]))
    running_totals = dense(by_size @ totals).cumsum(axis=0)
    per_token, offset = _background(running_totals, sizes[:, None], column_sums(truths), variant)
    wrong = np.zeros(len(sizes))
    for block in in_blocks(held, len(sizes) * classes):
        owners, tokens, values = cells_of(weighting(counts[block]), omit_zeros=True)
        cells = owners * (len(sizes) + 1) + first_size[tokens]
        added = summed(cells, tokens, values, (len(block) * (len(sizes) + 1), counts.shape[1]))
        scores = dense(added @ weights).reshape(len(block), -1, classes)[:, :-1].cumsum(axis=1)
        lengths = added.sum(axis=1).reshape(len(block), -1, 1)[:, :-1].cumsum(axis=1)
        guesses = (scores + lengths * per_token + offset + log_priors(truths)).argmax(axis=2)
        wrong += (np.take_along_axis(dense(labels[block]), guesses, axis=1) == 0).sum(axis=0)
    return Curve(sizes, wrong / len(held))


def _best_size(counts: Matrix, labels: Matrix, variant: FeatureVariant, seed: int) -> int | None:
    """The largest of the best, or None if that is all."""
    sizes, errors = validation_curve(counts, labels, variant, seed)
    return None if not len(sizes) or errors[-1] == errors.min() else int(sizes[errors == errors.min()][-1])


def _statistics(tokens: Matrix, labels: Matrix, variant: FeatureVariant) -> tuple[Matrix, Matrix]:
    """By token and class: what seeing it adds to an unseen token's logarithm, and its part in the class's total."""
    sums, smoothing = by_rows(tokens.T @ labels), variant.smoothing
    seen = mapped(sums, lambda counts: np.log1p(counts / smoothing))
    if variant.view != "binary":
        return seen, sums
    filed = column_sums(labels)[sums.indices]
    absent = mapped(sums, lambda counts: np.log1p(-counts / (filed + smoothing)))
    return seen - absent, absent


def _background(totals: Array, size: Array | int, filed: Array, variant: FeatureVariant) -> tuple[Array, Array]:
    """For each class: the logarithm for a token that it has never had, and that of a document without tokens."""
    smoothing = variant.smoothing
    if variant.view == "binary":
        return -np.log1p(filed / smoothing), totals + size * np.log((filed + smoothing) / (filed + 2 * smoothing))
    return -np.log(totals / smoothing + np.maximum(size, 1)), np.zeros_like(totals)
