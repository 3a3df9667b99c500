"""A corpus, and the relations that `@corpus` supplies from it."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from functools import cache, cached_property, partial
from itertools import chain, filterfalse
from pathlib import Path

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.common.matrix_relation import MatrixRelation
from pdatalog.common.values import Value, canonical, in_standard_order, plain
from pdatalog.corpus import words
from pdatalog.corpus.documents import Documents
from pdatalog.corpus.embedding import Embedder
from pdatalog.corpus.folder import BY_DOCUMENT, DIGESTS, TABLES, blank_table, labelled, read_folder
from pdatalog.corpus.paths import own_names, path_edges
from pdatalog.corpus.scripts import Splitter, words_in
from pdatalog.data.database import (
    Database,
    appended,
    compacted,
    distinct,
    is_among,
    rows_of,
    table_of,
    table_of_rows,
    where,
)
from pdatalog.language.models import CORPUS_EXTRAS, DOCUMENTS, LABELS
from pdatalog.language.syntax import Facts, Predicate


class Corpus:
    """Documents with their links, labels and categories. It never changes; `read_corpus` makes one."""

    def __init__(
        self,
        tables: Mapping[str, Facts],
        embed: Embedder | None = None,
        folder: Path | None = None,
        vectors: dict[str, Array] | None = None,
        is_settled: bool = False,
        splitter: Splitter = words_in,
    ) -> None:
        """If the hierarchy `is_settled`, no label adds to it."""
        self.tables = {name: tables.get(name) or blank_table(name) for name in (*TABLES, *DIGESTS)}
        self._is_settled, self._splitter = is_settled, splitter
        self.embed, self.folder, self.vectors = embed, folder, {} if vectors is None else vectors
        self._documents = Documents(self.tables, embed, self.vectors, splitter)
        self._labels = labelled(self.tables["label"])

    @property
    def documents(self) -> list[Value]:
        return self._documents.ids

    @property
    def labels(self) -> list[tuple[Value, ...]]:
        return rows_of(self._labels)

    @property
    def has_tags(self) -> bool:
        """Whether most labelled documents have several labels."""
        labelled = len(set(distinct(self._labels, 0)))
        if 2 * self._labels.size <= 3 * labelled:
            return False
        sizes = Counter(row[0] for row in set(self.labels))
        return 2 * sum(size > 1 for size in sizes.values()) > labelled

    @cached_property
    def split(self) -> dict[Value, list[Value]]:
        """The documents of `train`, `valid` and `test`, if the corpus has a split."""
        table = self.tables["split"]
        parts = {part: is_among(table, 1, {part}) for part in dict.fromkeys(distinct(table, 1))}
        return {part: [table.values[code] for code in table.columns[0][rows].tolist()] for part, rows in parts.items()}

    def hiding(self, documents: Collection[Value]) -> Corpus:
        """The same corpus, in which these documents have no label."""
        labels = where(self._labels, ~is_among(self._labels, 0, set(documents)))
        tables = self.tables | {"label": labels}
        other = Corpus(tables, self.embed, self.folder, self.vectors, self._is_settled, self._splitter)
        other._documents = self._documents
        return other

    def embedded_by(self, embed: Embedder | None) -> Corpus:
        return self if embed in (None, self.embed) else Corpus(self.whole_tables(), embed, self.folder)

    def whole_tables(self) -> dict[str, Facts]:
        """Tables that list every document, even one that only a hidden label or a link has mentioned."""
        unlabelled = list(filterfalse(set(distinct(self._labels, 0)).__contains__, self.documents))
        return self.tables | {"label": appended(self._labels, blank_table("label", unlabelled))}

    def with_tables(self, tables: Mapping[str, Facts], is_settled: bool) -> Corpus:
        """Another corpus, which reads texts as this one does."""
        return Corpus(tables, self.embed, self.folder, self.vectors, is_settled, self._splitter)

    def newcomers(self, new: Corpus) -> list[Value]:
        """The documents of another corpus, except those of this one that it only links to."""
        return [each for each in new.documents if each in new._documents.listed or each not in self._documents.numbers]

    def joined(self, new: Corpus) -> Corpus:
        """With the documents and links of another, which replace those of the same id, and have no label."""
        tables, added, ids = self.whole_tables(), new.hiding(new.documents).whole_tables(), set(self.newcomers(new))
        for name in BY_DOCUMENT:
            tables[name] = appended(where(tables[name], ~is_among(tables[name], 0, ids)), added[name])
        tables["link"], tables["subcategory"] = appended(tables["link"], added["link"]), self.subcategories
        return Corpus(tables, self.embed, new.folder, dict(self.vectors), is_settled=True, splitter=self._splitter)

    def around(self, documents: Collection[Value], radius: int) -> Corpus:
        """The part within `radius` links of these documents, in either direction."""
        links, tables = self.tables["link"], self.whole_tables()
        near = set(documents)
        for _ in range(radius):
            touching = where(links, is_among(links, 0, near) | is_among(links, 1, near))
            near.update(distinct(touching, 0), distinct(touching, 1))
        tables |= {name: where(tables[name], is_among(tables[name], 0, near)) for name in BY_DOCUMENT}
        tables["link"] = where(links, is_among(links, 0, near) & is_among(links, 1, near))
        return self.with_tables(tables | {"subcategory": self.subcategories}, is_settled=True)

    def without_texts(self, kept: Collection[str]) -> dict[str, Facts]:
        """Its tables with empty texts, and with those of `term` and the digests that are `kept`."""
        documents, tables = self._documents, self.whole_tables()
        # Some row of `document` or `term` must remain, or the ends of dangling links would become documents.
        source = tables["document"] if tables["document"].size or "term" in kept else tables["term"]
        tables["document"] = blank_table("document", list(dict.fromkeys(distinct(source, 0))))
        for name in ("term", *DIGESTS):
            tables[name] = _as_table(name, getattr(documents, f"{name}s")) if name in kept else blank_table(name)
        return tables | {"subcategory": self.subcategories}

    @cached_property
    def subcategories(self) -> Facts:
        """The table's edges, and those that labels such as `a/b` and `a/c` imply."""
        table = self.tables["subcategory"]
        if self._is_settled:
            return table
        edges = path_edges(set(distinct(self._labels, 1)), {*distinct(table, 0), *distinct(table, 1)})
        return appended(table, table_of_rows("subcategory", 2, edges))

    def supply(self, stated: Collection[Predicate], stated_facts: Collection[Facts]) -> Database:
        """`stated` are the predicates that the program has clauses or tables for; theirs add to those of the corpus."""
        documents = self._documents
        tables = [*documents.links, compacted(self._labels), self.subcategories, self.tables["crosslink"]]
        described = [facts for facts in stated_facts if facts.predicate in (LABELS, Predicate("term", 3))]
        tables += [facts._replace(predicate=DOCUMENTS, columns=facts.columns[:1], weights=None) for facts in described]
        matrices: dict[Predicate, Callable[[], MatrixRelation]] = {
            Predicate("term", 3): lambda: documents.terms,
            Predicate("category_term", 3): lambda: self._name_terms,
            Predicate("vector", 3): lambda: documents.vectors,
            Predicate("category_vector", 3): lambda: documents.vectors_of(self.category_names),
            Predicate("score", 3): lambda: documents.scores,
            Predicate("word_pair", 3): lambda: documents.word_pairs,
            Predicate("character_run", 3): lambda: documents.character_runs,
            Predicate("stem", 2): partial(self._word_parts, words.stems_of, stated_facts),
            Predicate("subword", 3): partial(self._word_parts, words.pieces_of, stated_facts),
        }
        extended = [name for name in matrices if name in stated and name not in CORPUS_EXTRAS]
        tables += [_as_facts(name, matrices[name]()) for name in extended]
        return Database(tables, {name: cache(relation) for name, relation in matrices.items() if name not in stated})

    @cached_property
    def category_names(self) -> dict[Value, str]:
        edges = self.subcategories
        categories = in_standard_order({*distinct(edges, 0), *distinct(edges, 1), *distinct(self._labels, 1)})
        named = {category: str(name) for category, name in rows_of(self.tables["category"]) if name}
        return own_names(categories) | named

    @cached_property
    def _name_terms(self) -> MatrixRelation:
        return words.counted(self.category_names, self._splitter)

    def _word_parts(self, split: Splitter, stated_facts: Collection[Facts]) -> MatrixRelation:
        stated = [distinct(facts, 1) for facts in stated_facts if facts.predicate == Predicate("term", 3)]
        terms = chain(self._documents.terms.columns, self._name_terms.columns, *stated)
        return words.counted({term: plain(term) for term in terms}, split)


def read_corpus(folder: str | os.PathLike[str], *, embed: Embedder | None = None) -> Corpus:
    """The corpus in a folder of tables or of HTML pages."""
    return Corpus(read_folder(Path(folder)), embed, Path(folder))


def _as_table(name: str, relation: MatrixRelation) -> Facts:
    """Its rows are sorted, so they say nothing of the order in which the tokens came."""
    rows, columns, amounts = relation.cells(np.arange(len(relation.rows)))
    return table_of(name, (rows, relation.rows), (columns, relation.columns), amounts=amounts)


def _as_facts(predicate: Predicate, relation: MatrixRelation) -> Facts:
    rows, columns, values = relation.cells(np.arange(len(relation.rows)))
    numbers, positions = np.unique(values, return_inverse=True)
    amounts = positions, list(map(canonical, numbers.tolist()))
    return table_of(predicate.name, (rows, relation.rows), (columns, relation.columns), amounts)
