"""The default method. Lanes run side by side, each hiding a fold of the labels; those folds weigh the views."""

from collections.abc import Callable, Iterator

import numpy as np

from pdatalog.arrays import Array, mask_of
from pdatalog.grids import cells_of, in_blocks
from pdatalog.kernels import in_parallel
from pdatalog.matrices import column_sums, softmax
from pdatalog.models import centroids, topics
from pdatalog.models.material import FEW_CLASSES, Material
from pdatalog.models.stacking import Examples, examples_of, fit_sharpness, fit_weights, spreads_of
from pdatalog.models.views import Scorer, Stage, View
from pdatalog.progress import progress

_ROUNDS, _ROUNDS_WHEN_LARGE = 3, 2
# Small classes lose too much of themselves to a large fold.
_FOLDS, _FOLDS_OF_SMALL_CLASSES = 3, 8
_ENOUGH_HELD_OUT, _MOST_HELD_OUT = 1500, 3000
_ROWS_FOR_A_SPREAD = 200
# Below this many counts, threads only wait for each other.
_WORTH_THREADS = 150_000
_NOISE = 1e-6


def fit(material: Material, without: Callable[[Array], Material], rounds: int, seed: int) -> tuple[list[Stage], Scorer]:
    """The stage of each round, and the scorer for the last. `without` hides some documents' labels."""
    few = material.taxonomy.size <= FEW_CLASSES
    lanes = [_Lane(without(fold), material, fold, seed) for fold in _folds(material, seed)]
    final = _Lane(material, material, material.labelled[:0], seed)
    has_unknowns = len(material.labelled) < material.size
    relaxes = material.scale.is_dense and bool(material.spread or material.reads_itself or (few and has_unknowns))
    rounds = (rounds or (_ROUNDS_WHEN_LARGE if material.scale.is_large else _ROUNDS)) if relaxes else 1
    size = sum(feature.counts.size for feature in material.features.values() if feature.counts is not None)
    each = in_parallel if size > _WORTH_THREADS else lambda function, tasks: list(map(function, tasks))
    stages = []
    for number in range(rounds):
        progress.info("learning: round %d of %d", number + 1, rounds)
        is_first, is_last = number == 0, number == rounds - 1
        found = each(lambda lane: lane.learn(is_first, is_last), [*lanes, final])  # noqa: B023
        parts, views = [part for own in found for part in own], final.views
        spreads = spreads_of(parts) if parts else np.zeros(len(views))
        # With hardly any labels a view can be silent on all that are held out, and still have something to say.
        if (spreads < _NOISE).any() and len(material.labelled) < _ROWS_FOR_A_SPREAD:
            spreads = np.where(spreads < _NOISE, final.own_spreads(), spreads)
        weights, offset = fit_weights(parts, views, spreads * (spreads >= _NOISE), material.taxonomy.size * few)
        offset = offset if few else np.zeros(material.taxonomy.size)
        stages.append(Stage(tuple(views), weights, offset, fit_sharpness(parts, weights, offset) if is_last else (1, 1)))
        if not is_last:
            each(lambda lane: lane.believe(weights, offset), [*lanes, final])  # noqa: B023
    return stages, final.scorer


def _folds(material: Material, seed: int) -> list[Array]:
    """The labelled documents are dealt in the order of their classes, so that each fold has its share of each."""
    labels, rows = material.labels, np.random.default_rng(seed).permutation(material.labelled)
    classes = labels.indices[labels.indptr[rows]]
    if material.taxonomy.is_flat:
        # Hiding a class's only example would teach that no view can be trusted.
        rows, classes = (each[column_sums(labels)[classes] > 1] for each in (rows, classes))
    rows = rows[classes.argsort(kind="stable")]
    count = _FOLDS if material.taxonomy.size <= FEW_CLASSES else _FOLDS_OF_SMALL_CLASSES
    count = max(count, -(-len(rows) // _MOST_HELD_OUT))
    used = min(count, len(rows), -(-_ENOUGH_HELD_OUT * count // max(len(rows), 1)))
    return [np.sort(rows[start::count]) for start in range(used)] if len(rows) > 1 else []


class _Lane:
    def __init__(self, material: Material, whole: Material, held: Array, seed: int) -> None:
        self.scorer, self._seed = Scorer(material, material.known), seed
        self.views: list[View] = []
        self._fixed: list[View] = []
        self._fixed_scores: list[list[Array]] = []
        # A document with several labels is an example of each.
        own, self._truths, _ = cells_of(whole.labels[held])
        self._rows = held[own]

    def learn(self, is_first: bool, is_last: bool) -> list[Examples]:
        if is_first:
            self._fixed = list(_fixed_views(self.scorer))
        believed = list(_believed_views(self.scorer, is_first, is_last))
        self.views = [*self._fixed, *believed]
        positions, material = np.arange(len(self._rows)), self.scorer.material
        blocks = [positions] if material.scale.is_dense else in_blocks(positions, material.taxonomy.size)
        parts = []
        for number, block in enumerate(blocks if len(positions) and self.views else []):
            rows = self._rows[block]
            fixed = self.scorer.separately(self._fixed, rows) if is_first else self._fixed_scores[number]
            self._fixed_scores += [fixed] if is_first and not is_last else []
            scores = [*fixed, *self.scorer.separately(believed, rows)]
            parts.append(examples_of(scores, self._truths[block], self.views, self._seed + number))
        return parts

    def believe(self, weights: Array, offset: Array) -> None:
        material = self.scorer.material
        scores = self.scorer.scores(Stage(tuple(self.views), weights, offset))
        self.scorer = Scorer(material, material.clamped(softmax(scores)))

    def own_spreads(self) -> Array:
        material = self.scorer.material
        unlabelled = np.flatnonzero(~mask_of(material.labelled, material.size))[:_ROWS_FOR_A_SPREAD]
        rows = np.union1d(material.labelled, unlabelled)
        return spreads_of([examples_of(self.scorer.separately(self.views, rows), 0 * rows, self.views, self._seed)])


def _fixed_views(scorer: Scorer) -> Iterator[View]:
    """Those that no belief changes."""
    material = scorer.material
    few, is_flat = material.taxonomy.size <= FEW_CLASSES, material.taxonomy.is_flat
    if not (few and is_flat):
        yield from centroids.size_views(material)
    if material.spread:
        yield topics.nearness_view(material)
    for feature in material.features.values():
        kind, views = feature.variant.view, []
        if feature.readings or kind == "counts":
            continue
        if kind == "given":
            views = [topics.given_view(feature, material)]
        elif kind == "centroid" or not (few and is_flat) or feature.is_signed:
            views = centroids.centroid_views(feature, material)
        yield from views
        if kind == "auto" and few:
            yield from topics.text_views(feature, scorer)
        elif material.spread and material.scale.is_dense and kind != "centroid":
            yield views[0]._replace(spreads=True, prior=0.3)


def _believed_views(scorer: Scorer, is_first: bool, is_last: bool) -> Iterator[View]:
    material = scorer.material
    for feature in material.features.values():
        if feature.readings:
            if not material.spread or not is_first or is_last:
                yield topics.same_class_view(feature, material)
                yield topics.neighbour_view(feature, scorer)
        elif feature.variant.view == "counts":
            yield topics.count_view(feature, scorer)
        elif feature.variant.view == "auto" and material.taxonomy.size <= FEW_CLASSES:
            yield from topics.believed_text_views(feature, scorer, is_first)
