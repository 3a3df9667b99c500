"""How good the sets of classes are that a model of tags gives."""

import numpy as np

from pdatalog.classify.experiment import ScoreMatrix
from pdatalog.classify.measures import calibration_error
from pdatalog.classify.predictions import best_classes
from pdatalog.common.arrays import Array
from pdatalog.common.matrices import dense, holders, with_columns
from pdatalog.common.matrix_relation import Matrix, in_blocks
from pdatalog.models.default.tags import sets_of

# The k of precision at k, as is usual.
_DEPTHS = (1, 3, 5)


def measure_sets(matrix: ScoreMatrix, rows: Array, truths: Matrix, places: Array) -> tuple[dict[str, float], Array]:
    """The measures; and for each class its documents, those put into it, and those rightly so.

    `places` says which columns of `truths` the matrix's classes are.
    """
    blocks = in_blocks(np.arange(len(rows)), truths.shape[1])
    hits, confidences, tallies = zip(*matrix.in_tasks(_outcome, blocks, matrix, rows, truths, places))
    ranked, (put, right), documents = np.vstack(hits), np.sum(tallies, axis=0), holders(truths)
    found = {f"precision_at_{depth}": ranked[:, :depth].sum() / depth / len(rows) for depth in _DEPTHS}
    both = documents + put
    found["micro_f1"], found["macro_f1"] = 2 * right.sum() / both.sum(), (2 * right[both > 0] / both[both > 0]).mean()
    found["calibration_error"] = calibration_error(np.concatenate(confidences), ranked[:, 0])
    return found, np.column_stack([documents, put, right])


def _outcome(matrix: ScoreMatrix, rows: Array, truths: Matrix, places: Array, block: Array) -> tuple[Array, ...]:
    assert matrix.cuts is not None
    chances, is_true = matrix.values(rows[block]), dense(truths[block]) > 0
    is_put = with_columns(sets_of(chances, matrix.cuts), places, truths.shape[1]) > 0
    chances = with_columns(chances, places, truths.shape[1])
    hits = np.take_along_axis(is_true & (chances > 0), best_classes(chances, max(_DEPTHS)), 1)
    return hits, chances.max(axis=1), np.array([is_put.sum(axis=0), (is_put & is_true).sum(axis=0)])
