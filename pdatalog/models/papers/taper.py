"""TAPER (Chakrabarti, Dom and Indyk 1998, section 2.2): a feature set and a classifier at each inner node."""

import numpy as np
from scipy import sparse

from pdatalog.common.arrays import Array, offsets, owners, run_starts
from pdatalog.common.matrices import column_sums, mapped, summed, transposed
from pdatalog.common.matrix_relation import Matrix, cells_of
from pdatalog.language.variants import FeatureVariant
from pdatalog.models.papers import bayes
from pdatalog.models.taxonomy import Taxonomy
from pdatalog.models.views import LinearScorer, TopDownScorer


def learn(counts: Matrix, labels: Matrix, taxonomy: Taxonomy, variant: FeatureVariant, seed: int) -> TopDownScorer:
    """Each category is two nodes: the way through it, and below that the class of the documents that stay there."""
    size, counts = taxonomy.size, sparse.csr_array(counts)
    # A row for each node, with its documents: the classes, the ways through them, and the top.
    members = sparse.vstack([labels.T, mapped(labels @ taxonomy.ancestors, np.sign).T], format="csr")
    occupied, children = np.diff(members.indptr) > 0, transposed(taxonomy.parents)
    choices = [(2 * size, size + np.flatnonzero(taxonomy.depths == 0), -1)]
    for category in taxonomy.depths.argsort(kind="stable"):
        below = children.indices[children.indptr[category] : children.indptr[category + 1]]
        choices.append((size + category, np.append(size + below, category), taxonomy.depths[category]))
    choices = [(node, below[occupied[below]], depth) for node, below, depth in choices if occupied[below].any()]
    starts = offsets(np.array([len(below) for _, below, _ in choices]))
    per_token, offset = np.zeros((2, starts[-1]))
    cells, selected = [(starts[:0], starts[:0], offset[:0])], [(starts[:0], starts[:0])]
    for number, (_, below, _) in enumerate(choices):
        if len(below) > 1:
            tokens, chosen, table = _choice(counts, members[below], variant, seed)
            edges, (rows, columns, values) = slice(starts[number], starts[number + 1]), cells_of(table.weights)
            per_token[edges], offset[edges] = table.per_token, table.offset
            cells.append((tokens[rows], starts[number] + columns, values))
            selected.append((chosen, np.full(len(chosen), number)))
    (rows, columns, values), (chosen, choosers) = (map(np.concatenate, zip(*parts)) for parts in (cells, selected))
    weights = summed(rows, columns, values, (counts.shape[1], starts[-1]))
    feature_sets = summed(chosen, choosers, None, (counts.shape[1], len(choices)))
    parents, depths = (np.array([choice[field] for choice in choices])[owners(starts)] for field in (0, 2))
    nodes, levels = np.concatenate([below for _, below, _ in choices]), run_starts([depths], len(depths))
    return TopDownScorer(LinearScorer(weights, per_token, offset), feature_sets, starts, parents, nodes, levels, size)


def _choice(counts: Matrix, members: Matrix, variant: FeatureVariant, seed: int) -> tuple[Array, Array, LinearScorer]:
    """The tokens that the table's rows stand for, the feature set among them, and the table with its priors."""
    documents, rows = np.unique(members.indices, return_inverse=True)
    labels = summed(rows, owners(members.indptr), None, (len(documents), members.shape[0]))
    local = counts[documents]
    tokens, columns = np.unique(local.indices, return_inverse=True)
    local = sparse.csr_array((local.data, columns, local.indptr), shape=(len(documents), len(tokens)))
    chosen, table = bayes.learn(local, labels, variant, seed)
    priors = np.log(column_sums(labels))
    return tokens, tokens[chosen > 0], table._replace(offset=table.offset + priors)
