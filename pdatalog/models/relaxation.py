"""Relaxation labelling: each stage scores the documents by what the stage before believes of their neighbours."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.common.errors import BudgetError
from pdatalog.common.matrices import rows_scaled, softmax
from pdatalog.common.matrix_relation import MatrixRelation
from pdatalog.language.variants import ModelVariant
from pdatalog.models.dataset import Dataset
from pdatalog.models.papers.configurations import over_best_configurations
from pdatalog.models.views import Scorer, Stage, sigmoid

# A change of probability that is only rounding.
_SETTLED = 1e-9
# Pairs of document and class: 1.6 GB for each dense matrix of beliefs.
_MOST_BELIEFS = 200_000_000


class Posterior:
    """What the last stage says of each document, labelled or not. Rows are worked out when they are asked for."""

    def __init__(self, scorer: Scorer, stage: Stage, variant: ModelVariant, all_scores: Array | None = None) -> None:
        self.scorer, self.stage, self.dataset, self._variant = scorer, stage, scorer.dataset, variant
        features = [feature for view in stage.views if (feature := self.dataset.features.get(view.feature))]
        self._sums_configurations = variant.relax == "best" and any(feature.from_neighbours for feature in features)
        # Whether all rows are worked out together.
        self.is_whole = all_scores is not None or self._sums_configurations or any(view.spreads for view in stage.views)
        if all_scores is not None:
            self.all_scores = all_scores

    def split(self, rows: Array) -> Iterator[tuple[Posterior, Array]]:
        """Each posterior whose stage decides some of these rows, and their positions among them."""
        yield self, np.arange(len(rows))

    def scores(self, rows: Array) -> Array:
        return self.all_scores[rows] if self.is_whole else self.scorer.scores(self.stage, rows)

    def probabilities(self, rows: Array) -> Array:
        scores = self.scores(rows)
        if self.stage.curve is not None:
            return sigmoid(self.stage.log_odds(scores))
        chances = softmax(rows_scaled(scores, self.stage.sharpness_of(scores))).astype(float, copy=False)
        # Single precision sums to 1 too roughly for exclusive events.
        chances /= chances.sum(axis=1, keepdims=True)
        return chances

    def relation(self, probabilistic: bool) -> MatrixRelation:
        documents, classes = self.dataset.documents, self.dataset.taxonomy.classes
        if probabilistic:
            is_exclusive = self.stage.curve is None
            return MatrixRelation(documents, classes, self.probabilities, True, self.dataset.labels, is_exclusive)
        return MatrixRelation(documents, classes, self.scores, omits_zeros=self._variant.method == "megadocument")

    @cached_property
    def all_scores(self) -> Array:
        if self._sums_configurations:
            return over_best_configurations(self.scorer, self.stage, self._variant.configurations)
        return self.scorer.scores(self.stage)


def relax(dataset: Dataset, stages: Sequence[Stage], variant: ModelVariant) -> Posterior:
    """Every document is updated at once. A stage that repeats is left when the beliefs have settled."""
    posterior = Posterior(Scorer(dataset, dataset.known), stages[0], variant)
    if len(stages) > 1 and dataset.size * dataset.taxonomy.size > _MOST_BELIEFS:
        hint = "read the known labels in place of the model, or use the default method"
        raise BudgetError(f"relaxation holds at most {_MOST_BELIEFS:,} pairs of document and class", hint=hint)
    for stage in stages[1:]:
        beliefs = softmax(posterior.all_scores)
        if variant.relax == "hard":
            beliefs = (np.arange(beliefs.shape[1]) == beliefs.argmax(axis=1)[:, None]).astype(beliefs.dtype)
        beliefs = dataset.clamped(beliefs)
        if stage is posterior.stage and np.abs(beliefs - posterior.scorer.beliefs).max() < _SETTLED:
            break
        posterior = Posterior(Scorer(dataset, beliefs), stage, variant)
    return posterior
