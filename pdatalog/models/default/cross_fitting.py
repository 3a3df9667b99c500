"""The default method. Copies of the model each hide a fold of the labels, and those folds weigh the views."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from pdatalog.common.arrays import Array, mask_of
from pdatalog.common.log import report_progress
from pdatalog.common.matrices import column_sums, inverse, rows_scaled, softmax
from pdatalog.common.matrix_relation import cells_of, in_blocks
from pdatalog.common.tasks import in_parallel
from pdatalog.language.variants import ModelVariant
from pdatalog.models.dataset import FEW_LABELS, Dataset
from pdatalog.models.default import few_classes, linear, many_classes
from pdatalog.models.default.combiner import (
    Examples,
    examples_of,
    fit_sharpness,
    fit_weights,
    pooled,
    pools_of,
    shortlisted,
    spreads_of,
)
from pdatalog.models.relaxation import Posterior
from pdatalog.models.views import NEARNESS, Scorer, Stage, View

# Rounds of relabelling. Each learns all views again, so a large corpus gets fewer.
_ROUNDS, _ROUNDS_WHEN_LARGE = 3, 2
# Small classes lose too much of themselves to a large fold.
_FOLDS, _FOLDS_OF_SMALL_CLASSES = 3, 8
# With `@spread` a fold scores every document and not just its own, so fewer are used.
_MOST_RELAXING_FOLDS = 4
# Labels in all folds, and in one: a few dozen weights need no more, and each label costs time.
_ENOUGH_HELD_OUT, _MOST_HELD_OUT = 1500, 3000
# Documents that suffice to estimate the standard deviation of a view.
_ROWS_FOR_A_SPREAD = 200
# Below this many counts, threads only wait for each other.
_WORTH_THREADS = 150_000
# A standard deviation below this is the rounding of single precision.
_NOISE = 1e-6
# The classes' shares are estimated from at most so many documents, and start from as many as this like the labelled.
_ENOUGH_FOR_SHARES, _INERTIA = 50_000, 50


def fit(
    dataset: Dataset, without: Callable[[Array], Dataset], variant: ModelVariant, seed: int
) -> tuple[list[Stage], Posterior, Callable[[], Stage]]:
    """The stage of each round, what the last one says, and that one weighed anew without the views of `@spread`.

    `without` hides some documents' labels.
    """
    folds = [_Fold(without(fold), dataset, fold, seed) for fold in _folds(dataset, seed)]
    final = _Fold(dataset, dataset, dataset.labelled[:0], seed)
    size = sum(feature.counts.size for feature in dataset.features.values() if feature.counts is not None)
    each = in_parallel if size > _WORTH_THREADS else lambda function, tasks: list(map(function, tasks))
    stages, rounds = [], _rounds(dataset, variant)
    for number in range(1, rounds + 1):
        report_progress("learning", number, rounds, "round")
        found = each(partial(_Fold.learn, is_last=number == rounds), [final, *folds])
        parts = [part for own in found for part in own]
        stage = _weighed(parts, final.views, final, is_last=number == rounds)
        if number < rounds:
            stages.append(each(partial(_Fold.believe, stage=stage), [final, *folds])[0])
    last, scores = final.concluded(stage) if dataset.has_few_classes else (stage, None)
    local = partial(_local_stage, parts, final, last.offset - stage.offset) if dataset.spread else lambda: last
    return [*stages, last], Posterior(final.scorer, last, variant, scores), local


def _local_stage(parts: list[Examples], final: _Fold, shift: Array) -> Stage:
    def is_local(view: View) -> bool:
        return not view.spreads and view.feature != NEARNESS

    kept = list(map(is_local, pooled(final.views)))
    views = [few_classes.without_spread(view) for view in final.views if is_local(view)]
    parts = [part._replace(scores=part.scores[kept], squares=part.squares[kept]) for part in parts]
    stage = _weighed(parts, views, final, is_last=True)
    return stage._replace(offset=stage.offset + shift)


def _rounds(dataset: Dataset, variant: ModelVariant) -> int:
    learns_from_beliefs = dataset.has_few_classes and len(dataset.labelled) < dataset.size
    if not (dataset.scale.is_dense and (dataset.spread or dataset.reads_itself or learns_from_beliefs)):
        return 1
    usual = _ROUNDS_WHEN_LARGE if dataset.scale.is_large else _ROUNDS
    return variant.rounds or (1 if _labels_suffice(dataset) else usual)


def _labels_suffice(dataset: Dataset) -> bool:
    """Whether what is believed of the unlabelled neighbours would add nothing to the linear view."""
    return dataset.suits_linear_view and not dataset.has_few_classes and 2 * len(dataset.labelled) > dataset.size


def _weighed(parts: list[Examples], listed: list[View], final: _Fold, is_last: bool) -> Stage:
    views, dataset = pooled(listed), final.scorer.dataset
    classes, spreads = dataset.taxonomy.size, spreads_of(parts) if parts else np.zeros(len(views))
    # With hardly any labels a view can be silent on all that are held out, and still have something to say.
    if (spreads < _NOISE).any() and len(dataset.labelled) < _ROWS_FOR_A_SPREAD:
        spreads = np.where(spreads < _NOISE, final.own_spreads(listed), spreads)
    spreads = spreads * (spreads >= _NOISE)
    weights, offset = fit_weights(parts, views, spreads, classes * dataset.has_few_classes)
    if final.discriminates and not dataset.has_few_classes:
        # The likelihood is mostly about hopeless classes, of which margins say little.
        weights, offset = fit_weights([shortlisted(part, weights) for part in parts], views, spreads, 0)
    offset = np.pad(offset, (0, classes - len(offset)))
    sharpness = fit_sharpness(parts, weights, offset) if is_last else (1, 1)
    return Stage(tuple(listed), weights[pools_of(listed)], offset, sharpness)


def _folds(dataset: Dataset, seed: int) -> list[Array]:
    random, few = np.random.default_rng(seed), dataset.has_few_classes
    if few and len(dataset.labelled) < FEW_LABELS:
        # Halving them twice did better on validation data than three folds.
        return [*_dealt(dataset, 2, random), *_dealt(dataset, 2, random)]
    folds = _dealt(dataset, _FOLDS if few else _FOLDS_OF_SMALL_CLASSES, random)
    return folds[:_MOST_RELAXING_FOLDS] if dataset.spread else folds


def _dealt(dataset: Dataset, count: int, random: np.random.Generator) -> list[Array]:
    """As many of the folds as are needed. Dealing in the order of the classes gives each fold its share of each."""
    labels, rows = dataset.labels, random.permutation(dataset.labelled)
    classes = labels.indices[labels.indptr[rows]]
    if dataset.taxonomy.is_flat:
        # Hiding a class's only example would teach that no view can be trusted.
        rows, classes = (each[column_sums(labels)[classes] > 1] for each in (rows, classes))
    rows = rows[classes.argsort(kind="stable")]
    count = max(count, -(-len(rows) // _MOST_HELD_OUT))
    used = min(count, len(rows), -(-_ENOUGH_HELD_OUT * count // max(len(rows), 1)))
    return [np.sort(rows[start::count]) for start in range(used)] if len(rows) > 1 else []


class _Fold:
    def __init__(self, dataset: Dataset, whole: Dataset, held: Array, seed: int) -> None:
        self.scorer, self._seed = Scorer(dataset, dataset.known), seed
        self.discriminates = whole.suits_linear_view and bool(linear.features_of(whole))
        self._spreads_text = bool(whole.spread) and whole.scale.is_dense and not _labels_suffice(whole)
        self.views: list[View] = []
        # The linear views of neighbours' classes, which are learned once and applied to each round's beliefs.
        self._relational: list[View] = []
        self._fixed: list[View] = []
        self._fixed_scores: list[list[Array]] = []
        # A document with several labels is an example of each.
        owners, self._truths, _ = cells_of(whole.labels[held])
        self._rows = held[owners]

    def learn(self, is_last: bool) -> list[Examples]:
        """Its views for this round and their scores of its fold."""
        if is_first := not self.views:
            self._fixed = list(_fixed_views(self.scorer, self._spreads_text))
            for view in linear.linear_views(self.scorer, is_fold=len(self._rows) > 0) if self.discriminates else ():
                is_relational = self.scorer.dataset.features[view.feature].from_neighbours
                (self._relational if is_relational else self._fixed).append(view)
        believed = [*self._relational, *_views_of_a_round(self.scorer, is_last)]
        self.views = [*self._fixed, *believed]
        positions, dataset = np.arange(len(self._rows)), self.scorer.dataset
        blocks = [positions] if dataset.scale.is_dense else in_blocks(positions, dataset.taxonomy.size)
        parts = []
        for number, block in enumerate(blocks if len(positions) and self.views else []):
            rows = self._rows[block]
            fixed = self.scorer.separately(self._fixed, rows) if is_first else self._fixed_scores[number]
            self._fixed_scores += [fixed] if is_first and not is_last else []
            scores = [*fixed, *self.scorer.separately(believed, rows)]
            parts.append(examples_of(scores, self._truths[block], self.views, self._seed + number))
        return parts

    def believe(self, stage: Stage) -> Stage:
        dataset, (stage, scores) = self.scorer.dataset, self.concluded(stage._replace(views=tuple(self.views)))
        self.scorer = Scorer(dataset, dataset.clamped(softmax(scores)), self.scorer.walked)
        return stage

    def concluded(self, stage: Stage) -> tuple[Stage, Array]:
        """The classes may have other shares among the unlabelled documents, and the offsets follow those."""
        dataset, scores = self.scorer.dataset, self.scorer.scores(stage)
        if not dataset.has_few_classes:
            return stage, scores
        unlabelled = scores[~mask_of(dataset.labelled, dataset.size)][:: 1 + dataset.size // _ENOUGH_FOR_SHARES]
        filed = column_sums(dataset.labels)
        believed = column_sums(softmax(rows_scaled(unlabelled, stage.sharpness_of(unlabelled))))
        ratios = (believed * filed.sum() * inverse(filed) + _INERTIA) / (len(unlabelled) + _INERTIA)
        shift = np.where(filed > 0, np.log(ratios), 0)
        scores += shift.astype(scores.dtype)
        return stage._replace(offset=stage.offset + shift), scores

    def own_spreads(self, views: list[View]) -> Array:
        dataset = self.scorer.dataset
        unlabelled = np.flatnonzero(~mask_of(dataset.labelled, dataset.size))[:_ROWS_FOR_A_SPREAD]
        rows = np.union1d(dataset.labelled, unlabelled)
        return spreads_of([examples_of(self.scorer.separately(views, rows), 0 * rows, views, self._seed)])


def _fixed_views(scorer: Scorer, spreads_text: bool) -> Iterator[View]:
    """Those that no belief changes."""
    dataset = scorer.dataset
    few, is_flat = dataset.has_few_classes, dataset.taxonomy.is_flat
    if not (few and is_flat):
        yield from many_classes.size_views(dataset)
    if dataset.spread:
        yield few_classes.nearness_view(dataset)
    for feature in dataset.features.values():
        kind, views = feature.variant.view, []
        if feature.from_neighbours or kind in ("counts", "centroid", "linear"):
            continue
        if kind == "given":
            views = [few_classes.given_view(feature, dataset)]
        elif not (few and is_flat) or feature.is_signed:
            views = many_classes.centroid_views(feature, dataset)
        yield from views
        if kind == "auto" and few:
            yield from few_classes.text_views(feature, scorer)
        elif spreads_text:
            yield views[0]._replace(spreads=True, prior=0.3)


def _views_of_a_round(scorer: Scorer, is_last: bool) -> Iterator[View]:
    """Those that are learned afresh in a round. The costlier ones wait for the last, when the beliefs are good."""
    dataset = scorer.dataset
    for feature in dataset.features.values():
        if feature.from_neighbours:
            if feature.variant.view != "linear" and (is_last or not dataset.spread):
                yield few_classes.same_class_view(feature, dataset)
                yield few_classes.neighbour_view(feature, scorer)
        elif feature.variant.view == "centroid":
            yield from many_classes.centroid_views(feature, dataset) if is_last else ()
        elif feature.variant.view == "counts":
            yield few_classes.count_view(feature, scorer)
        elif feature.variant.view == "auto" and dataset.has_few_classes:
            yield from few_classes.believed_text_views(feature, scorer, is_last)
