"""The discriminative view: support vector machines over all counted features together."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from scipy import sparse

from pdatalog.common.arrays import Array, offsets
from pdatalog.common.matrices import dense, holders, mapped, without_zeros
from pdatalog.common.matrix_relation import Matrix
from pdatalog.models.dataset import Dataset, Feature
from pdatalog.models.default.few_classes import coordinates, thinned
from pdatalog.models.default.svm import Machines
from pdatalog.models.views import LINEAR, LinearScorer, Scorer, Stage, View, Weighting

# The cost of an error, for documents whose mean squared length is 1.
_COST = 2.5
# The step of each pass. A fold only has to show how far the view can be trusted.
_STEPS, _STEPS_OF_A_FOLD = (1, 1, 0.5, 0.25), (1, 0.5)
_RARITY_POWER = 1.25
# Classes that learn in one pass: the weights of the common tokens then stay in the cache.
_BLOCK = 64
# With more weights than this, those too small to matter are dropped and the rest are held sparse.
_MOST_DENSE_WEIGHTS, _LEAST_WEIGHT = 32_000_000, 0.003
_OF_NEIGHBOURS = Weighting("tfidf")


class Evidence:
    """Some documents' features side by side, each as tf-idf at the length of its `weight`."""

    def __init__(self, scorer: Scorer, rows: Array, features: list[Feature]) -> None:
        self._features, self._labels = features, scorer.dataset.labels[rows]
        blocks = [
            _scaled(sparse.csr_array(scorer.tokens(each.name, _weighting(each), rows)), each.variant.weight)
            for each in self._features
        ]
        self.tokens = sparse.hstack(blocks, "csr")
        self._mean_square = float(self.tokens.data @ self.tokens.data) / len(rows) or 1

    def machines(self, cost: float, classes: slice) -> Machines:
        return Machines(self.tokens, dense(self._labels[:, classes]) > 0, cost / self._mean_square)

    def views(self, cost: float, train: Callable[[Machines, slice], None]) -> list[View]:
        """`train` is given the machines of each block of classes, and which classes those are."""
        classes, parts = self._labels.shape[1], []
        is_dense = self.tokens.shape[1] * classes <= _MOST_DENSE_WEIGHTS
        starts = offsets(np.array([len(feature.tokens) for feature in self._features]))
        is_lone = holders(self._labels) == 1
        for first in range(0, classes, _BLOCK):
            block = slice(first, first + _BLOCK)
            machines = self.machines(cost, block)
            train(machines, block)
            tables = [
                _table(machines.weights[start:end], feature, is_lone[block])
                for feature, (start, end) in zip(self._features, pairwise(starts))
            ]
            parts.append(tables if is_dense else list(map(_pruned, tables)))
        joined = [np.hstack(tables) if is_dense else sparse.hstack(tables, "csr") for tables in zip(*parts)]
        return [
            View(feature.name, LINEAR, _weighting(feature), (LinearScorer(table),), 1)
            for feature, table in zip(self._features, joined)
        ]


def features_of(dataset: Dataset) -> list[Feature]:
    kinds = ("auto", "counts", "linear")
    return [each for each in dataset.features.values() if each.variant.view in kinds and not each.is_signed]


def linear_views(scorer: Scorer, is_fold: bool) -> list[View]:
    rows, steps = thinned(scorer.dataset.labelled), _STEPS_OF_A_FOLD if is_fold else _STEPS
    evidence = Evidence(scorer, rows, features_of(scorer.dataset))
    return evidence.views(_COST, lambda machines, _: machines.train(np.arange(len(rows)), steps))


def compacted(stage: Stage) -> Stage:
    """Most tokens bear on few classes, so sparse weights take a third of the room, though they score more slowly."""

    def compact(view: View) -> View:
        (part,) = view.parts
        assert isinstance(part, LinearScorer)
        return view._replace(parts=(LinearScorer(sparse.csr_array(part.weights)),))

    return stage._replace(views=tuple(compact(view) if view.name == LINEAR else view for view in stage.views))


def _table(weights: Array, feature: Feature, is_lone: Array) -> Array:
    table = weights * np.float32(feature.variant.weight)
    if feature.variant.view == "linear":
        # The pairs and runs that speak for a class of one document would spell out its text.
        table[:, is_lone] = np.minimum(table[:, is_lone], 0)
    return table


def _weighting(feature: Feature) -> Weighting:
    if feature.from_neighbours:
        return _OF_NEIGHBOURS
    if LINEAR not in feature.memo:
        counts: Matrix = feature.counts
        rarity = (1 + np.log((1 + counts.shape[0]) / (1 + holders(counts)))) ** _RARITY_POWER
        feature.memo.setdefault(
            LINEAR, coordinates(counts) if feature.is_signed else Weighting("tfidf", rarity.astype(np.float32))
        )
    return feature.memo[LINEAR]


def _scaled(tokens: Matrix, factor: float) -> Matrix:
    return without_zeros(mapped(tokens, lambda values: values * np.float32(factor)))


def _pruned(weights: Array) -> Matrix:
    return sparse.csr_array(np.where(np.abs(weights) < _LEAST_WEIGHT, 0, weights))
