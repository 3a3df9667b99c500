"""A corpus from what scikit-learn's users have: texts or a matrix, labels, and a matrix or list of links."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from pdatalog.arrays import Numbering
from pdatalog.corpus.columns import table_of, table_of_rows
from pdatalog.corpus.folder import check_counts
from pdatalog.errors import DataError
from pdatalog.grids import cells_of
from pdatalog.language.syntax import Facts
from pdatalog.values import Value, canonical, composed


def contents(documents: Any, first: int) -> tuple[dict[str, Facts], list[Value]]:
    """The table of texts or of terms, and the ids, which count from `first`."""
    if sparse.issparse(documents) or getattr(documents, "ndim", 1) == 2:
        rows = None
    elif isinstance(documents, Iterable) and not isinstance(documents, (bytes, Mapping)):
        documents = rows = list(documents)
    else:
        raise DataError("the documents must be a folder, a corpus, a list of texts or a matrix of counts")
    if rows is not None and all(isinstance(text, str) for text in rows):
        ids: list[Value] = list(range(first, first + len(rows)))
        return {"document": table_of_rows("document", 2, list(zip(ids, map(str, rows))))}, ids
    matrix = _matrix(documents, "the documents must be all texts, or a matrix of counts")
    ids = list(range(first, first + matrix.shape[0]))
    own, columns, counts = cells_of(matrix, omit_zeros=True)
    terms = table_of("term", (own, ids), (columns, range(matrix.shape[1])), amounts=counts.astype(float))
    check_counts(terms)
    return {"term": terms}, ids


def label_table(labels: Any, ids: list[Value], has_minus_one: bool | None = None) -> Facts:
    """None and NaN stand for no label, and so does -1 unless it is a class. A list, tuple or set holds several."""
    labels = [None] * len(ids) if labels is None else labels.tolist() if hasattr(labels, "tolist") else list(labels)
    if len(labels) != len(ids):
        raise DataError(f"there are {len(ids):,} documents and {len(labels):,} labels", hint="write None for no label")
    rows = np.arange(len(ids))
    if not {list, tuple, set, frozenset}.isdisjoint(map(type, labels)):
        several = [list(own) or [None] if isinstance(own, (list, tuple, set, frozenset)) else [own] for own in labels]
        rows, labels = rows.repeat(list(map(len, several))), [each for own in several for each in own]
    numbering = Numbering[Any]()
    codes = numbering(labels)
    classes = list(map(_class, numbering.items))
    if not (set(classes) - {""} == {-1, 1} if has_minus_one is None else has_minus_one):
        classes = ["" if name == -1 else name for name in classes]
    return table_of("label", (rows, ids), (codes, classes))


def link_table(links: Any, earlier: list[Value], ids: list[Value]) -> Facts:
    """Positions count the earlier documents first. A matrix is square, or leads from the new to the earlier ones."""
    everyone = [*earlier, *ids]
    pairs = links if sparse.issparse(links) else np.asarray(links if hasattr(links, "shape") else list(links))
    if not sparse.issparse(pairs) and (not pairs.size or (pairs.ndim == 2 and pairs.shape[1] == 2)):
        if pairs.size and (pairs.dtype.kind not in "iu" or not 0 <= pairs.min() <= pairs.max() < len(everyone)):
            raise DataError(f"a link joins two positions from 0 to {len(everyone) - 1:,}")
        sources, targets = pairs.reshape(-1, 2).T
    elif pairs.shape in ((len(everyone),) * 2, (len(ids), len(earlier))):
        sources, targets = _matrix(pairs, "the links must be numbers").nonzero()
        sources = sources + (len(everyone) - pairs.shape[0])
    else:
        raise DataError(f"the links must be pairs of positions, or a square matrix of {len(everyone):,} rows")
    return table_of("link", (sources, everyone), (targets, everyone))


def hierarchy_table(edges: Any) -> Facts:
    pairs = [tuple(pair) for pair in (edges.tolist() if hasattr(edges, "tolist") else edges)]
    if any(len(pair) != 2 for pair in pairs):
        raise DataError("the hierarchy must be pairs of parent and child")
    return table_of_rows("subcategory", 2, [tuple(map(_class, pair)) for pair in pairs])


def score_table(probabilities: Any, ids: list[Value], classes: list[Value]) -> Facts:
    matrix = _matrix(probabilities, "the probabilities must be a matrix of numbers")
    if matrix.shape != (len(ids), len(classes)):
        hint = "give a row for each document, and a column for each class in sorted order"
        raise DataError(f"the probabilities must be {len(ids):,} by {len(classes):,}, not {matrix.shape}", hint=hint)
    rows, columns, scores = cells_of(matrix)
    return table_of("score", (rows, ids), (columns, classes), amounts=scores.astype(float))


def _matrix(values: Any, complaint: str) -> Any:
    try:
        matrix = sparse.csr_array(values) if sparse.issparse(values) else np.asarray(values, float)
    except TypeError, ValueError:
        raise DataError(complaint) from None
    numbers: Any = matrix.data if sparse.issparse(matrix) else matrix
    if matrix.ndim != 2 or not np.isfinite(numbers).all():
        raise DataError(complaint, hint="it has two dimensions, and no NaN or infinity")
    return matrix


def _class(label: Any) -> Value:
    label = label.item() if isinstance(label, np.generic) else label
    if isinstance(label, (int, float)):
        return "" if label != label else canonical(label)
    return "" if label is None or type(label).__name__ == "NAType" else composed(str(label))
