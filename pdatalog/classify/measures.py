"""How good a program's scores are: the usual measures, and those of Frommholz (2001, section 4.2)."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pdatalog.classify.experiment import ScoreMatrix
from pdatalog.classify.predictions import best_classes
from pdatalog.common.arrays import Array
from pdatalog.common.log import notices
from pdatalog.common.matrices import dense, mapped, row_sums, rows_scaled, transposed
from pdatalog.common.matrix_relation import Matrix, in_blocks
from pdatalog.models.taxonomy import Taxonomy

# Even steps of recall, over which the paper's AV measures average the precision.
RECALL_POINTS = 100
# The k of equation 6, which the paper leaves open.
_NEAREST = 10
# Bins of confidence, as many as is usual for the expected calibration error.
_CALIBRATION_BINS = 15
# A merged ranking has at most this many entries; beyond it, documents are taken at even steps.
_LONGEST_RANKING = 50_000_000


class Outcome(NamedTuple):
    """For each document, its best class or -1, and that one's value; and the rankings for the paper's measures."""

    classes: Array
    values: Array
    counts: Counter[str]
    rankings: dict[str, tuple[Array, Array]]


def top_ranked(scores: Array, relevant: Array) -> tuple[int, int]:
    """Equation 5: the correct decisions, and all. Each category that shares the first rank is a decision."""
    first = (scores == scores.max(axis=1, keepdims=True, initial=-np.inf)) & (scores > -np.inf)
    return int(np.count_nonzero(first & relevant)), int(np.count_nonzero(first))


def precisions(ranking: Sequence[Array], relevant: Array, points: int = RECALL_POINTS) -> Array:
    """At each recall point of a merged ranking, whose scores come in sorted pieces. Equal scores go together."""
    relevant = np.sort(relevant)
    cuts = relevant[len(relevant) - -(-np.arange(1, points + 1) * len(relevant) // points)]
    return (len(relevant) - relevant.searchsorted(cuts)) / sum(len(part) - part.searchsorted(cuts) for part in ranking)


def nearest_top_level(scores: Array, top_level: Matrix, count: int = _NEAREST) -> Array:
    """Equation 6."""
    columns, kept = best_classes(scores, count), np.zeros_like(scores)
    np.put_along_axis(kept, columns, np.nan_to_num(np.take_along_axis(scores, columns, 1), neginf=0), 1)
    weights = kept @ top_level / columns.shape[1]
    return np.where(weights == 0, -np.inf, weights)


def calibration_error(confidences: Array, correct: Array) -> float:
    """The mean gap between confidence and accuracy, over bins of equal width."""
    bins = np.minimum(confidences * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidences - correct)).sum() / len(bins))


def measure(
    matrix: ScoreMatrix, rows: Array, taxonomy: Taxonomy, truths: Matrix, places: Array, ranks: bool
) -> tuple[dict[str, float], Array]:
    """The measures, and each document's best class. `places` says where the taxonomy has the matrix's classes."""
    step = -(-len(rows) * taxonomy.size // _LONGEST_RANKING) if ranks else 0
    if step > 1:
        notices.warning("the AV measures are estimates, from one document in %d", step)
    blocks = in_blocks(np.arange(len(rows)), taxonomy.size)
    parts = list(matrix.in_tasks(_outcome, blocks, matrix, rows, taxonomy, truths, places, step))
    classes, values = (np.concatenate([part[field] for part in parts]) for field in (0, 1))
    answered = np.flatnonzero(classes >= 0)
    correct = np.zeros(len(rows), bool)
    correct[answered] = truths[answered, classes[answered]] > 0 if len(answered) else False
    found: dict[str, float] = {"accuracy": correct.mean()}
    if not taxonomy.is_flat:
        lineage, tops = taxonomy.lineage, taxonomy.top_level
        found["top_level"] = np.count_nonzero(row_sums(tops[classes[answered]] * (truths @ tops)[answered])) / len(rows)
        offered, true = lineage[classes[answered]], mapped(truths @ lineage, np.sign)
        found["hierarchical_f1"] = 2 * (offered * true[answered]).nnz / (offered.nnz + true.nnz)
    if matrix.are_probabilities:
        found["calibration_error"] = calibration_error(values, correct)
    counts = sum((part.counts for part in parts), Counter[str]())
    for name in parts[0].rankings:
        ranking, relevant = zip(*[part.rankings[name] for part in parts])
        found[f"{name}TR"] = counts[f"{name}correct"] / max(counts[f"{name}decisions"], 1)
        found[f"{name}AV"] = precisions(ranking, every).mean() if len(every := np.concatenate(relevant)) else 0.0
    return found, classes


def _outcome(
    matrix: ScoreMatrix, rows: Array, taxonomy: Taxonomy, truths: Matrix, places: Array, step: int, block: Array
) -> Outcome:
    values = matrix.values(rows[block])
    if len(places) < taxonomy.size:
        scores = np.full((len(block), taxonomy.size), matrix.absent)
        scores[:, places] = values
        values = scores
    classes, best = values.argmax(axis=1), values.max(axis=1)
    outcome = Outcome(np.where(best > matrix.absent, classes, -1), best, Counter(), {})
    if not step:
        return outcome
    # Sums that are equal on paper differ in their last digits.
    scores, true_tops = values.astype(np.float32), truths[block] @ taxonomy.top_level
    below_fork = rows_scaled(taxonomy.top_level, ~np.isin(np.arange(taxonomy.size), taxonomy.trunk))
    kinds = {
        "": (scores, dense(truths[block]) > 0),
        "top_": (scores, dense(true_tops @ transposed(taxonomy.top_level)) > 0),
        "knn_": (nearest_top_level(scores, below_fork), dense(true_tops) > 0),
    }
    taken, ordered = block % step == 0, {}
    for name, (ranked, relevant) in kinds.items():
        outcome.counts[f"{name}correct"], outcome.counts[f"{name}decisions"] = top_ranked(ranked, relevant)
        if id(ranked) not in ordered:
            ordered[id(ranked)] = np.sort(ranked[taken], axis=None)
        outcome.rankings[name] = ordered[id(ranked)], ranked[relevant & taken[:, None]]
    return outcome
