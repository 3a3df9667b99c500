"""Views for many classes with few examples each, which borrow from the categories above and from their names."""

import numpy as np

from pdatalog.common.arrays import Array, owners, ranges
from pdatalog.common.matrices import (
    by_rows,
    column_sums,
    columns_scaled,
    dense,
    holders,
    inverse,
    mapped,
    row_sums,
    shares,
    summed,
    transposed,
    unit_rows,
)
from pdatalog.common.matrix_relation import Matrix
from pdatalog.models.dataset import Dataset, Feature
from pdatalog.models.default.few_classes import coordinates, regressed, thinned
from pdatalog.models.taxonomy import Taxonomy
from pdatalog.models.views import BIAS, LinearScorer, View, Weighting

# How much a category's own words, and those of each subtree on its path, count beside the whole catalogue's.
_OWN_SHARE, _SUBTREE_SHARE = 0.08, 0.4
# Subtrees that get a regression, whose weights are dense over all tokens.
_BRANCHES = 64


def size_views(dataset: Dataset) -> list[View]:
    filed = column_sums(dataset.labels)
    priors = {"documents": np.log(filed + 0.3), "empty": filed == 0}
    if not dataset.taxonomy.is_flat:
        priors["documents below"] = np.log1p(filed @ dataset.taxonomy.ancestors)
    return [View(BIAS, name, Weighting(), (LinearScorer(offset=prior),), signed=True) for name, prior in priors.items()]


def centroid_views(feature: Feature, dataset: Dataset) -> list[View]:
    taxonomy, name, descriptions = dataset.taxonomy, feature.name, feature.descriptions
    counts, members = feature.counts[dataset.labelled], transposed(dataset.labels[dataset.labelled])

    def class_sums(weighting: Weighting) -> Matrix:
        sums = members @ weighting(counts)
        return sums if descriptions is None else sums + weighting(descriptions)

    if feature.is_signed:
        weighting = coordinates(counts)
    else:
        present = class_sums(Weighting("presence"))
        spread = holders(present)
        weighting = Weighting("tfidf", np.log1p(taxonomy.size * inverse(spread)))
        presence = Weighting("presence", np.sign(spread))
    sums = class_sums(weighting)
    views = [View(name, "own", weighting, (LinearScorer(transposed(unit_rows(sums))),), 0.4)]
    is_whole = feature.variant.view == "auto"
    # The subtrees have many pieces and pairs, which a large catalogue has no room for.
    if (is_whole or not dataset.scale.is_large) and not taxonomy.is_flat:
        subtrees = transposed(unit_rows(transposed(taxonomy.ancestors) @ sums))
        views.append(View(name, "path", weighting, (LinearScorer(subtrees, paths=taxonomy.mean_paths),), 0.3))
    if is_whole and not taxonomy.is_flat and not dataset.has_few_classes:
        views.append(View(name, "branches", weighting, (_branches(weighting, counts, dataset),), 0.1))
    if feature.is_signed:
        return views
    if descriptions is not None:
        named = shares(columns_scaled(mapped(descriptions, np.sign), weighting.factors))  # type: ignore[arg-type]
        views.append(View(name, "name", presence, (LinearScorer(transposed(named), power=3),), 0.05, signed=True))
    if is_whole:
        views.append(View(name, "shrunk", presence, _shrunk(present, taxonomy), 0.4))
    if is_whole and not taxonomy.is_flat:
        dilution = -np.log1p(_OWN_SHARE + _SUBTREE_SHARE * row_sums(taxonomy.paths))
        views.append(View(name, "depth", presence, (LinearScorer(per_token=dilution),), 0.1, signed=True))
    return views


def _branches(weighting: Weighting, counts: Matrix, dataset: Dataset) -> LinearScorer:
    """The largest subtrees have enough documents for a regression, which also learns what tells them apart."""
    rows, paths = thinned(np.arange(counts.shape[0])), dataset.taxonomy.paths
    below = dataset.labels[dataset.labelled[rows]] @ paths
    largest = np.sort(np.argsort(-column_sums(below), kind="stable")[:_BRANCHES])
    return LinearScorer(regressed(weighting(counts[rows]), dense(below[:, largest])), paths=paths[:, largest])


def _shrunk(present: Matrix, taxonomy: Taxonomy) -> tuple[LinearScorer, ...]:
    """Naive Bayes on a mixture of the catalogue, the subtrees on a category's path, and the category itself.

    A token's logarithm differs from the parent's only in the subtrees that hold it, so those differences are sparse.
    """
    overall = column_sums(present)
    scale = inverse(overall) * overall.sum()
    direct = columns_scaled(shares(present), _OWN_SHARE * scale)
    subtrees = by_rows(transposed(taxonomy.ancestors) @ present)
    subtrees.sort_indices()
    subtrees = columns_scaled(shares(subtrees), _SUBTREE_SHARE * scale)
    categories, width = owners(subtrees.indptr), np.int64(present.shape[1])
    keys = categories * width + subtrees.indices
    above = _cells_above(categories, subtrees.indices, keys, width, shares(taxonomy.parents))
    steps = np.where(categories == taxonomy.root, 0, subtrees.data)
    lifts = steps
    for _ in range(taxonomy.depths.max()):
        lifts = steps + above @ lifts
    logarithms = np.log1p(lifts)
    differences = mapped(subtrees, lambda _: logarithms - above @ logarithms)
    beside = lifts[keys.searchsorted(owners(direct.indptr) * width + direct.indices)]
    direct = mapped(direct, lambda values: np.log1p(values / (1 + beside)))
    return LinearScorer(transposed(differences), paths=taxonomy.paths), LinearScorer(transposed(direct))


def _cells_above(categories: Array, tokens: Array, keys: Array, width: np.int64, parents: Matrix) -> Matrix:
    """For each cell of category and token, the mean of that token's cells in the parents."""
    counts = np.diff(parents.indptr)[categories]
    edges, cells = ranges(parents.indptr[categories], counts), np.arange(len(keys), dtype=np.int32).repeat(counts)
    found = keys.searchsorted(parents.indices[edges] * width + tokens[cells])
    return summed(cells, found, parents.data[edges], (len(keys), len(keys)), np.float32)
