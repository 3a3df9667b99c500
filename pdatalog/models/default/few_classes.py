"""Views for a few classes with many examples each: naive Bayes, its complement, ridge regression, neighbours."""

import numpy as np
from scipy import sparse

from pdatalog.common.arrays import Array
from pdatalog.common.matrices import by_rows, column_sums, dense, holders, inverse, mapped, row_sums, summed, transposed
from pdatalog.common.matrix_relation import Matrix, cells_of
from pdatalog.models.dataset import Dataset, Feature
from pdatalog.models.views import NEARNESS, LinearScorer, Scorer, View, Weighting

# The penalty, for documents of unit length, and the steps toward the solution: each reads all counts twice.
_RIDGE = 0.5
_RIDGE_STEPS = 4
# More documents than this would change a regression's weights too little to be worth their time.
_MOST_REGRESSED = 100_000
_PLAIN, _DAMPED, _LOGARITHM = Weighting(), Weighting("damped"), Weighting("logarithm")


def text_views(feature: Feature, scorer: Scorer) -> list[View]:
    """Those that learn from the labels alone."""
    dataset, weighting = scorer.dataset, _weighting(feature)
    tokens, labels = scorer.tokens(feature.name, weighting), dataset.known
    rows = thinned(dataset.labelled)
    ridge = LinearScorer(regressed(tokens[rows], labels[rows]))
    views = [View(feature.name, "ridge", weighting, (ridge,), 0.5 * feature.is_signed)]
    if dataset.spread:
        views.append(View(feature.name, "ridge", weighting, (ridge,), 0.3, spreads=True))
    if not feature.is_signed:
        sums = _class_sums(feature, weighting, tokens[dataset.labelled], labels[dataset.labelled])
        views.append(View(feature.name, "bayes", weighting, (LinearScorer(_log_shares(sums, 2)),), 0.5))
    return views


def believed_text_views(feature: Feature, scorer: Scorer, is_last: bool) -> list[View]:
    """Those that learn from the unlabelled documents too, by what is believed of them."""
    dataset, weighting, views = scorer.dataset, _weighting(feature), []
    tokens, beliefs = scorer.tokens(feature.name, weighting), scorer.beliefs
    if not feature.is_signed:
        sums = _class_sums(feature, weighting, tokens, beliefs)
        complement = LinearScorer(-_log_shares(np.maximum(row_sums(sums)[:, None] - sums, 0), 1))
        for spreads in (False, True) if dataset.spread else (False,):
            views.append(View(feature.name, "complement", weighting, (complement,), 0.5, spreads=spreads))
    if dataset.spread and is_last:
        if len(rows := thinned(np.arange(dataset.size))) < dataset.size:
            tokens, beliefs = tokens[rows], beliefs[rows]
        ridge = LinearScorer(regressed(tokens, beliefs))
        views.append(View(feature.name, "self-trained ridge", weighting, (ridge,), 0.5, spreads=True))
    return views


def count_view(feature: Feature, scorer: Scorer) -> View:
    sums = _class_sums(feature, _PLAIN, scorer.counts(feature.name), scorer.beliefs)
    table = LinearScorer(mapped(sums, np.log1p), -np.log(column_sums(sums) + sums.shape[0]))
    return View(feature.name, "counts", _PLAIN, (table,), 0.5 * (len(scorer.dataset.features) == 1))


def neighbour_view(feature: Feature, scorer: Scorer) -> View:
    """Which classes the neighbours of each class tend to have, drawn toward those of all neighbours."""
    sums = by_rows(scorer.tokens(feature.name, _DAMPED).T @ scorer.beliefs)
    overall, classes = row_sums(sums) + 1e-3, sums.shape[1]
    lifts = sums * (overall.sum() / (classes * overall))[:, None]
    table = LinearScorer(mapped(by_rows(lifts), np.log1p), -np.log1p(column_sums(sums) / classes))
    return View(feature.name, "neighbours", _DAMPED, (table,))


def same_class_view(feature: Feature, dataset: Dataset) -> View:
    """With too few labels to learn how classes link, neighbours are taken to be alike."""
    if "same class" not in feature.memo:
        tails = transposed(sum(part.tail for part in feature.from_neighbours))
        feature.memo["same class"] = LinearScorer(dense(tails) if dataset.has_few_classes else tails)
    view = View(feature.name, "same class", _DAMPED, (feature.memo["same class"],))
    return view if dataset.spread else without_spread(view)


def without_spread(view: View) -> View:
    """Without `@spread` to presume that neighbours are alike, the view of the same class has to."""
    return view._replace(prior=0.5) if view.name == "same class" else view


def nearness_view(dataset: Dataset) -> View:
    identity = sparse.eye_array(dataset.taxonomy.size, dtype=dataset.labels.dtype, format="csr")
    table = LinearScorer(dense(identity) if dataset.has_few_classes else identity)
    return View(NEARNESS, "labels", _PLAIN, (table,), 0.5)


def given_view(feature: Feature, dataset: Dataset, as_logarithms: bool = True) -> View:
    """Another classifier's scores. Its tokens are classes."""
    numbers = {name: number for number, name in enumerate(dataset.taxonomy.classes)}
    classes = np.array([numbers.get(token[0], -1) for token in feature.tokens], int)
    matching = summed(np.flatnonzero(classes >= 0), classes[classes >= 0], None, (len(classes), len(numbers)))
    values = cells_of(feature.counts)[2]
    weighting = _LOGARITHM if as_logarithms and 0 <= values.min(initial=0) <= values.max(initial=0) <= 1 else _PLAIN
    return View(feature.name, "given", weighting, (LinearScorer(matching.astype(dataset.labels.dtype)),), 1.5)


def _weighting(feature: Feature) -> Weighting:
    counts: Matrix = feature.counts
    if "weighting" not in feature.memo:
        rarity = np.sqrt(1 + np.log((1 + counts.shape[0]) / (1 + holders(counts))))
        feature.memo["weighting"] = coordinates(counts) if feature.is_signed else Weighting("tfidf", rarity)
    return feature.memo["weighting"]


def coordinates(vectors: Matrix) -> Weighting:
    if not isinstance(vectors, np.ndarray):
        return Weighting("unit")
    return Weighting("centred", column_sums(vectors) / max(int(vectors.any(axis=1).sum()), 1))


def _class_sums(feature: Feature, weighting: Weighting, tokens: Matrix, beliefs: Matrix) -> Matrix:
    """A row for each token and a column for each class."""
    sums = by_rows(tokens.T @ beliefs)
    if feature.descriptions is None:
        return sums
    described = weighting(feature.descriptions).T
    return by_rows(sums + (dense(described) if isinstance(sums, np.ndarray) else described))


def _log_shares(sums: Array, smoothing: float) -> Array:
    return np.log(sums * inverse(column_sums(sums)) + sums.dtype.type(smoothing / len(sums)))


def thinned(rows: Array) -> Array:
    return rows if len(rows) <= _MOST_REGRESSED else rows[np.linspace(0, len(rows) - 1, _MOST_REGRESSED).astype(int)]


def regressed(tokens: Matrix, targets: Array) -> Array:
    """A few steps of conjugate gradients toward the ridge regression of each column."""
    turned = tokens.T
    residual = turned @ (targets - column_sums(targets) / max(len(targets), 1))
    weights, direction, size = np.zeros_like(residual), residual, column_sums(residual**2)
    for _ in range(_RIDGE_STEPS):
        image = turned @ (tokens @ direction) + _RIDGE * direction
        step = size / (column_sums(direction * image) + 1e-20)
        weights, residual = weights + step * direction, residual - step * image
        before, size = size, column_sums(residual**2)
        direction = residual + size / (before + 1e-20) * direction
    return weights
