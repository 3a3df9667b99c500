"""The arguments of a classifier's methods as a corpus."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from pdatalog.api.definition import Definition
from pdatalog.classify.experiment import corpus_in
from pdatalog.classify.indicators import indicators_in
from pdatalog.classify.labels import constant_of, hierarchy_table, labels_in
from pdatalog.classify.snapshots import SavedModel
from pdatalog.common.errors import UsageError
from pdatalog.common.values import Value, in_standard_order
from pdatalog.corpus import arrays
from pdatalog.corpus.arrays import BadArgument, Layout
from pdatalog.corpus.corpus import Corpus
from pdatalog.corpus.embedding import Embedder
from pdatalog.corpus.single_table import TableCorpus
from pdatalog.language.syntax import Facts


def is_corpus(X: Any) -> bool:
    return isinstance(X, (str, os.PathLike, Corpus))


def training(
    X: Any, y: Any, links: Any, hierarchy: Any, scores: Any, definition: Definition | None, embed: Embedder | None
) -> tuple[Corpus, Layout, dict[Value, Any]]:
    """The corpus, the columns that `X` had, and the label that the user wrote for each class."""
    if is_corpus(X):
        layout = X.layout if isinstance(X, TableCorpus) else Layout()
        return _read(X, definition, embed, y, links, hierarchy, scores), layout, {}
    contents = _contents(X, definition)
    ids: list[Value] = list(range(contents.size))
    if isinstance(y, Iterator):
        y = list(y)
    indicators, layout = indicators_in(y), contents.layout
    labels = labels_in(indicators or y, contents.size)
    if indicators:
        layout = layout._replace(indicators=list(map(constant_of, indicators.names)), is_sparse=sparse.issparse(y))
    # A program of the user's own may state its labels.
    if definition is None and not labels.written:
        no_y = "`fit` requires y to be passed, but the target y is None"
        raise BadArgument(no_y if y is None else "no document has a label")
    tables = contents.tables(ids) | {"label": labels.table(ids)}
    tables |= _context(
        links, scores, [], ids, list(layout.indicators) or in_standard_order(labels.written), labels.written
    )
    tables |= {} if hierarchy is None else {"subcategory": hierarchy_table(hierarchy)}
    return Corpus(tables, embed), layout, labels.written


def new_documents(
    X: Any, links: Any, scores: Any, saved: SavedModel, written: Mapping[Value, Any], embed: Embedder | None
) -> Corpus:
    """Those of a list, matrix or table are numbered after the ones that the model was fitted on."""
    earlier, first = list(saved.snapshot.documents), saved.next_id
    if isinstance(X, TableCorpus):
        X = X.numbered_from(first)
    if is_corpus(X):
        return _read(X, saved.definition, embed, links, scores)
    contents = _contents(X, saved.definition, saved.layout).laid_out_as(saved.layout)
    ids: list[Value] = list(range(first, first + contents.size))
    tables = contents.tables(ids) | {"label": labels_in(None, len(ids)).table(ids)}
    classes = list(saved.layout.indicators or saved.snapshot.labelled_classes)
    return Corpus(tables | _context(links, scores, earlier, ids, classes, written), embed)


def _read(source: Any, definition: Definition | None, embed: Embedder | None, *others: Any) -> Corpus:
    if any(each is not None for each in others):
        raise UsageError("a corpus has its own labels, links and scores", hint="add them to its tables")
    return corpus_in(source, embed, definition is None or definition.analysis.uses_corpus)


def _context(
    links: Any, scores: Any, earlier: list[Value], ids: list[Value], classes: list[Value], written: Mapping[Value, Any]
) -> dict[str, Facts]:
    tables = {} if links is None else {"link": arrays.link_table(links, earlier, ids)}
    return tables if scores is None else tables | {"score": arrays.score_table(scores, ids, classes, written)}


def _contents(X: Any, definition: Definition | None, fitted: Layout | None = None) -> arrays.Contents:
    if definition and not definition.analysis.uses_corpus:
        raise UsageError("this program reads no corpus", hint="add `@corpus.` to it, or pass the folder of its tables")
    return arrays.contents_of(X, fitted)


def documents_in(hidden: Any, documents: list[Value]) -> list[Value]:
    """A mask stands for the documents that it marks."""
    chosen = [each.item() if isinstance(each, np.generic) else each for each in arrays.listed(hidden)]
    if chosen and all(isinstance(each, bool) for each in chosen):
        if len(chosen) != len(documents):
            raise BadArgument(f"there are {len(documents):,} documents, and the mask `hidden` has {len(chosen):,}")
        return [document for document, is_hidden in zip(documents, chosen) if is_hidden]
    if documents and (unknown := set(chosen).difference(documents)):
        hint = "the documents of a list, matrix or frame are numbered from 0, whatever its index"
        raise BadArgument(f"`hidden` has {min(map(repr, unknown))}, which is no document", hint=hint)
    return chosen
