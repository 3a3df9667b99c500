"""The words and the linked documents that speak most for a class, for many documents at once."""

from collections.abc import Sequence
from itertools import count, repeat

import numpy as np
from scipy import sparse

from pdatalog.common.arrays import Array, owners
from pdatalog.common.matrices import dense, mapped, rearranged, summed, with_columns
from pdatalog.common.matrix_relation import Matrix, MatrixRelation, cells_of, in_blocks
from pdatalog.common.values import Value, plain
from pdatalog.models.relaxation import Posterior
from pdatalog.models.views import View, add_scores

# What a glance at a cell takes in.
_MOST_WORDS, _MOST_DOCUMENTS = 4, 2
# A reason with less than this share of the strongest one's weight would only distract.
_LEAST_SHARE = 0.1


def main_reasons(posterior: Posterior, terms: MatrixRelation | None, rows: Array, classes: Array) -> list[str]:
    """For each of these documents and a class of it. `terms` has the documents' whole words."""
    found = [""] * len(rows)
    for part, positions in posterior.split(rows):
        asked = rows[positions], classes[positions]
        links = _strongest(_link_support(part, *asked), part.dataset.documents, _MOST_DOCUMENTS)
        words = _strongest(_word_support(part, terms, *asked), terms.columns, _MOST_WORDS) if terms else repeat("")
        for position, said, linked in zip(positions.tolist(), words, links):
            found[position] = "; ".join(filter(None, [said, linked and f"linked with {linked}"]))
    return found


def _word_support(posterior: Posterior, terms: MatrixRelation, rows: Array, classes: Array) -> Matrix:
    """Of the features whose tokens are mostly the documents' own words, unlike pieces or their neighbours' words."""
    dataset, stage = posterior.dataset, posterior.stage
    positions, numbers = dict(zip(terms.rows, count())), dict(zip(terms.columns, count()))
    wanted = np.array([positions.get(dataset.documents[row], -1) for row in rows.tolist()], int)
    distinct = np.unique(wanted[wanted >= 0])
    held = rearranged(sparse.csr_array(terms.block(distinct)), np.where(wanted < 0, -1, distinct.searchsorted(wanted)))
    held, total = mapped(held, np.sign), sparse.csr_array(held.shape)
    for name, feature in dataset.features.items():
        if feature.counts is None or feature.is_signed or feature.from_neighbours:
            continue
        counts, places = sparse.csr_array(feature.counts[rows]), np.full(len(feature.tokens), -1)
        for number in np.unique(counts.indices).tolist():
            places[number] = numbers.get(token[0], -1) if len(token := feature.tokens[number]) == 1 else -1
        if 2 * (with_columns(counts, places, len(numbers)) * held).nnz <= counts.nnz:
            continue
        for view, weight in zip(stage.views, stage.weights):
            if weight and view.feature == name and not view.spreads:
                tokens = posterior.scorer.tokens(name, view.weighting, rows)
                total += weight * with_columns(
                    _support(view, tokens, classes, dataset.taxonomy.size), places, len(numbers)
                )
    return total * held


def _support(view: View, tokens: Matrix, classes: Array, size: int) -> Matrix:
    """For each token of each row, how much more it gives that row's class than the average one."""
    rows, columns, amounts = cells_of(tokens)
    distinct, positions = np.unique(columns, return_inverse=True)
    leads, order = np.zeros(len(rows)), positions.argsort()
    for block in in_blocks(np.arange(len(distinct)), size):
        alone = summed(np.arange(len(block)), distinct[block], None, (len(block) + 1, tokens.shape[1]), tokens.dtype)
        scores = add_scores(np.zeros((len(block) + 1, size), tokens.dtype), [(alone, view, 1)])
        # The last row has no token.
        with np.errstate(invalid="ignore"):
            scores = np.nan_to_num(scores[:-1] - scores[-1], posinf=0, neginf=0)
        cells = order[slice(*positions.searchsorted([block[0], block[-1] + 1], sorter=order))]
        token = positions[cells] - block[0]
        leads[cells] = amounts[cells] * (scores[token, classes[rows[cells]]] - scores.mean(axis=1)[token])
    return summed(rows, columns, leads, tokens.shape)


def _link_support(posterior: Posterior, rows: Array, classes: Array) -> Matrix:
    """A linked document speaks for the class that it is believed to have, and the more the fewer links it has."""
    dataset, beliefs = posterior.dataset, posterior.scorer.beliefs
    if dataset.spread:
        near = dataset.spread.step[rows]
    else:
        parts = [part for each in dataset.features.values() for part in each.from_neighbours if len(part.steps) == 1]
        near = sum((part.pairs(rows) for part in parts), sparse.csr_array((len(rows), dataset.size)))
    documents, neighbours, strengths = cells_of(near)
    agreement = dense(beliefs[neighbours, classes[documents]]).ravel() if len(documents) else np.zeros(0)
    agreement *= (agreement > 0.5) & (neighbours != rows[documents])
    return summed(documents, neighbours, strengths * agreement, near.shape)


def _strongest(support: Matrix, names: Sequence[Value], most: int) -> list[str]:
    support = sparse.csr_array(support)
    rows, starts = owners(support.indptr), support.indptr
    order = np.lexsort((support.indices, -support.data, rows))
    values, found = support.data[order], [list[str]() for _ in range(support.shape[0])]
    kept = (np.arange(len(rows)) - starts[rows] < most) & (values > (_LEAST_SHARE * values[starts[rows]]).clip(0))
    for row, column in zip(rows[kept].tolist(), support.indices[order][kept].tolist()):
        found[row].append(plain(names[column]))
    return list(map(", ".join, found))
