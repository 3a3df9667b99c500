"""The words and the linked documents that speak most for a class, for many documents at once."""

from collections.abc import Sequence
from itertools import count

import numpy as np
from scipy import sparse

from pdatalog.common.arrays import Array, owners
from pdatalog.common.matrices import dense, mapped, rows_scaled, summed, with_columns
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
    documents = posterior.dataset.documents
    links = _strongest(_link_support(posterior, rows, classes), documents, _MOST_DOCUMENTS)
    words = [""] * len(rows)
    if terms:
        words = _strongest(_word_support(posterior, terms, rows, classes), terms.columns, _MOST_WORDS)
    return ["; ".join(filter(None, [said, linked and f"linked with {linked}"])) for said, linked in zip(words, links)]


def _word_support(posterior: Posterior, terms: MatrixRelation, rows: Array, classes: Array) -> Matrix:
    """A token of any feature counts for the word that it is, if the document has that word."""
    dataset, numbers = posterior.dataset, dict(zip(terms.columns, count()))
    total = sparse.csr_array((len(rows), len(numbers)))
    for name, feature in dataset.features.items():
        views = [pair for pair in zip(posterior.stage.views, posterior.stage.weights) if pair[0].feature == name]
        if feature.counts is None or feature.is_signed or feature.from_neighbours or not views:
            continue
        places = np.array([numbers.get(token[0], -1) if len(token) == 1 else -1 for token in feature.tokens], int)
        # Pieces of words, and ids, are words only by chance.
        for view, weight in views if 2 * (places >= 0).sum() > len(places) else ():
            if weight and not view.spreads:
                tokens = posterior.scorer.tokens(name, view.weighting, rows)
                total += (
                    with_columns(_support(view, tokens, classes, dataset.taxonomy.size), places, len(numbers)) * weight
                )
    positions = dict(zip(terms.rows, count()))
    wanted = np.array([positions.get(dataset.documents[row], -1) for row in rows.tolist()], int)
    distinct, order = np.unique(wanted.clip(0), return_inverse=True)
    return total * rows_scaled(mapped(sparse.csr_array(terms.block(distinct))[order], np.sign), wanted >= 0)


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
