"""New documents beside old ones whose classes are settled, so that only their neighbourhood has to be read."""

from collections.abc import Collection, Iterator, Sequence
from itertools import compress, count, repeat
from typing import NamedTuple, override

import numpy as np
from scipy import sparse

from pdatalog.common.arrays import Array
from pdatalog.common.matrices import dense, rearranged, shares
from pdatalog.common.matrix_relation import Matrix, in_blocks
from pdatalog.common.values import Value
from pdatalog.language.variants import ModelVariant
from pdatalog.models.dataset import Dataset
from pdatalog.models.relaxation import Posterior
from pdatalog.models.views import NEARNESS, Scorer, Stage

# A smaller probability is not worth storing.
_LEAST_BELIEF = 1e-3
# Rounds in which new documents that are each other's neighbours relabel each other.
_ROUNDS = 4


class Settled(NamedTuple):
    """What is believed of the documents that a model was fitted on: their labels, or else its probabilities."""

    documents: Sequence[Value]
    beliefs: Matrix


def settled_by(posterior: Posterior) -> Settled:
    dataset = posterior.dataset
    if not dataset.scale.is_dense:
        return Settled(dataset.documents, dataset.labels)
    unlabelled = np.flatnonzero(np.diff(dataset.labels.indptr) == 0)
    blocks = [dataset.labels]
    for rows in in_blocks(unlabelled, dataset.taxonomy.size):
        chances = posterior.probabilities(rows).astype(np.float32)
        least = np.minimum(_LEAST_BELIEF, chances.max(axis=1, keepdims=True))
        blocks.append(shares(sparse.csr_array(chances * (chances >= least))))
    places = np.arange(dataset.size)
    places[unlabelled] = dataset.size + np.arange(len(unlabelled))
    return Settled(dataset.documents, sparse.vstack(blocks, "csr")[places])


def isolated(stage: Stage) -> Stage:
    """As it scores a document without links, to which a walk brings no label, and only its own scores."""
    kept = [view.feature != NEARNESS for view in stage.views]
    views = tuple(view._replace(spreads=False) for view in compress(stage.views, kept))
    return stage._replace(views=views, weights=stage.weights[kept])


class SettledPosterior(Posterior):
    """The stage scores the new documents. The old ones keep their beliefs, as their texts are gone."""

    def __init__(self, dataset: Dataset, stage: Stage, variant: ModelVariant, settled: Settled) -> None:
        numbers = dict(zip(settled.documents, count()))
        places = np.fromiter(map(numbers.get, dataset.documents, repeat(-1)), np.int32, dataset.size)
        self.is_new, self._beliefs = places < 0, rearranged(settled.beliefs, places)
        beliefs = dense(self._beliefs) if dataset.scale.is_dense else self._beliefs
        super().__init__(Scorer(dataset, beliefs), stage, variant)
        new = np.flatnonzero(self.is_new)
        for _ in range(_ROUNDS - 1 if dataset.scale.is_dense and dataset.reads_itself and len(new) > 1 else 0):
            beliefs = beliefs.copy()
            beliefs[new] = self.probabilities(new)
            self.scorer = Scorer(dataset, beliefs)

    @override
    def probabilities(self, rows: Array) -> Array:
        chances, is_new = dense(self._beliefs[rows]).astype(float), self.is_new[rows]
        chances = shares(chances) if self.stage.curve is None else chances
        if is_new.any():
            chances[is_new] = super().probabilities(rows[is_new])
        return chances


class SharedPosterior(Posterior):
    """Some documents are left to another posterior over the same documents and classes."""

    def __init__(self, main: Posterior, other: Posterior, variant: ModelVariant, left: Collection[Value]) -> None:
        super().__init__(main.scorer, main.stage, variant)
        self._main, self._other = main, other
        self._is_left = np.fromiter(map(left.__contains__, main.dataset.documents), bool)

    @override
    def split(self, rows: Array) -> Iterator[tuple[Posterior, Array]]:
        for part, is_own in ((self._main, ~self._is_left[rows]), (self._other, self._is_left[rows])):
            if is_own.any():
                yield part, np.flatnonzero(is_own)

    @override
    def scores(self, rows: Array) -> Array:
        return self._gathered("scores", rows)

    @override
    def probabilities(self, rows: Array) -> Array:
        return self._gathered("probabilities", rows)

    def _gathered(self, method: str, rows: Array) -> Array:
        values = np.zeros((len(rows), self.dataset.taxonomy.size))
        for part, positions in self.split(rows):
            values[positions] = getattr(part, method)(rows[positions])
        return values
