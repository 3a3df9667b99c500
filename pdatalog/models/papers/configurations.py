"""Equation 10 of Chakrabarti, Dom and Indyk, summed over the likeliest classes of the neighbours (section 3.5.2)."""

import numpy as np

from pdatalog.common.arrays import Array, mask_of, owners
from pdatalog.common.matrices import columns_scaled, dense, mapped, rows_scaled, softmax
from pdatalog.common.matrix_relation import Matrix, in_blocks
from pdatalog.models.views import Scorer, Stage, add_scores


def over_best_configurations(scorer: Scorer, stage: Stage, count: int) -> Array:
    """Logarithms of probabilities. The neighbours are independent, so a beam finds the best configurations exactly."""
    dataset, classes = scorer.dataset, scorer.dataset.taxonomy.size
    unknown = ~mask_of(dataset.labelled, dataset.size)
    from_known = Scorer(dataset, rows_scaled(scorer.beliefs, ~unknown)).scores(stage)
    sources, effects = [], []
    for view in stage.views:
        for source in dataset.features[view.feature].from_neighbours:
            # What one neighbour of each class adds to the score of each class.
            parts = tuple(part._replace(offset=None) for part in view.parts)  # type: ignore[call-arg]
            term = view.weighting(source.tail), view._replace(parts=parts), 1.0
            sources.append(source)
            effects.append(add_scores(np.zeros((classes, classes)), [term]))
    with np.errstate(divide="ignore"):
        logarithms = np.log(dense(scorer.beliefs))
        for rows in in_blocks(np.arange(dataset.size), count * classes):
            pairs = [columns_scaled(source.pairs(rows), unknown) for source in sources]
            from_known[rows] = np.log(_summed(from_known[rows], pairs, effects, logarithms, count))
    return from_known


def _summed(base: Array, pairs: list[Matrix], effects: list[Array], beliefs: Array, count: int) -> Array:
    neighbours: Matrix = sum(mapped(each, np.abs) for each in pairs)
    neighbours.eliminate_zeros()
    neighbours.sort_indices()
    size, classes = base.shape
    cells = owners(neighbours.indptr), neighbours.indices
    strengths = [each[cells] if neighbours.nnz else np.zeros(0) for each in pairs]
    scores, chances = base[:, None].repeat(count, axis=1), np.full((size, count), -np.inf)
    chances[:, 0] = 0
    rows, degrees = np.arange(size), np.diff(neighbours.indptr)
    for slot in range(degrees.max(initial=0)):
        rows = rows[degrees[rows] > slot]
        at = neighbours.indptr[rows] + slot
        extended = (chances[rows, :, None] + beliefs[neighbours.indices[at], None, :]).reshape(len(rows), -1)
        best = np.argsort(-extended, axis=1, kind="stable")[:, :count]
        chances[rows] = np.take_along_axis(extended, best, axis=1)
        added = sum(strength[at, None, None] * effect[best % classes] for strength, effect in zip(strengths, effects))
        scores[rows] = scores[rows[:, None], best // classes] + added
    return (softmax(scores.reshape(-1, classes)).reshape(scores.shape) * softmax(chances)[:, :, None]).sum(axis=1)
