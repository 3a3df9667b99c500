"""All of a corpus that does not depend on its labels. Each part is worked out when it is first needed."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import chain, count

import numpy as np

from pdatalog.common.arrays import Array, concatenate
from pdatalog.common.errors import UsageError
from pdatalog.common.matrices import summed
from pdatalog.common.matrix_relation import Matrix, MatrixRelation, cells_of, held
from pdatalog.common.values import Value, canonical, in_standard_order
from pdatalog.corpus.embedding import Embedder, embedded
from pdatalog.corpus.folder import BY_DOCUMENT
from pdatalog.corpus.runs import character_runs
from pdatalog.corpus.scripts import Splitter
from pdatalog.corpus.words import Words, ranked, tokenised
from pdatalog.data.database import distinct, is_among, numbers_in, rows_of
from pdatalog.language.syntax import Facts, Predicate


class Documents:
    def __init__(self, tables: Mapping[str, Facts], embed: Embedder | None, vectors: dict[str, Array], split: Splitter):
        """`vectors` remembers the embedding of each text."""
        self._tables, self._embed, self._vectors, self._split = tables, embed, vectors, split

    @cached_property
    def listed(self) -> dict[Value, None]:
        return dict.fromkeys(chain.from_iterable(distinct(self._tables[name], 0) for name in BY_DOCUMENT))

    @cached_property
    def ids(self) -> list[Value]:
        """A link's end is a document only if nothing else says what the documents are."""
        are_listed = any(self._tables[name].size for name in ("document", "term", "score"))
        ends = [] if are_listed else [distinct(self._tables["link"], end) for end in (0, 1)]
        return in_standard_order(self.listed | dict.fromkeys(chain(*ends)))

    @cached_property
    def numbers(self) -> dict[Value, int]:
        return dict(zip(self.ids, count()))

    @cached_property
    def links(self) -> list[Facts]:
        """`doc`, `link` and `link_at`, over one list of values, which the engine then encodes only once."""
        table, values = self._tables["link"], list(self.ids)
        ends = [numbers_in(table, end, self.numbers) for end in (0, 1)]
        for end, codes in zip(ends, table.columns):
            outside, positions = np.unique(codes[end < 0], return_inverse=True)
            end[end < 0] = len(values) + positions
            values += [table.values[code] for code in outside.tolist()]
        places = np.zeros(0) if table.weights is None else table.weights
        placed = np.flatnonzero(~np.isnan(places))
        numbers, positions = np.unique(places[placed], return_inverse=True)
        at = (ends[0][placed], ends[1][placed], (len(values) + positions).astype(np.int32))
        values += map(canonical, numbers.tolist())
        return [
            Facts(Predicate("doc", 1), len(self.ids), values, (np.arange(len(self.ids), dtype=np.int32),), None),
            Facts(Predicate("link", 2), table.size, values, tuple(ends), None),
            Facts(Predicate("link_at", 3), len(placed), values, at, None),
        ]

    @cached_property
    def terms(self) -> MatrixRelation:
        """A document's counted terms, or else the words of its text."""
        rows, words = self._words
        return self._with_counted("term", words.vocabulary, words.counts(rows, len(self.ids)))

    @cached_property
    def word_pairs(self) -> MatrixRelation:
        rows, words = self._words
        return self._with_counted("word_pair", *words.pairs(rows, len(self.ids)))

    @cached_property
    def character_runs(self) -> MatrixRelation:
        rows, texts = self._texts
        return self._with_counted("character_run", *character_runs(texts, rows, len(self.ids)))

    def _with_counted(self, name: str, tokens: Sequence[Value], matrix: Matrix) -> MatrixRelation:
        """The counts of the texts, and those of a table."""
        table = self._tables[name]
        if not table.size:
            return held(self.ids, tokens, matrix)
        counted = distinct(table, 1)
        ranks, vocabulary = ranked([*counted, *tokens])
        cells = [(numbers_in(table, 0, self.numbers), numbers_in(table, 1, dict(zip(counted, ranks))), table.weights)]
        owners, columns, counts = cells_of(matrix)
        cells += [(owners, ranks[len(counted) :][columns], counts)] if matrix.size else []
        owners, columns, counts = (concatenate(parts) for parts in zip(*cells))
        matrix = summed(owners, columns, counts, (len(self.ids), len(vocabulary)))
        matrix.eliminate_zeros()
        return held(self.ids, vocabulary, matrix)

    @cached_property
    def scores(self) -> MatrixRelation:
        table = self._tables["score"]
        classes = in_standard_order(set(distinct(table, 1)))
        cells = numbers_in(table, 0, self.numbers), numbers_in(table, 1, dict(zip(classes, count())))
        return held(self.ids, classes, summed(*cells, table.weights, (len(self.ids), len(classes))))

    @cached_property
    def vectors(self) -> MatrixRelation:
        """A document's stored embedding, or else that of its text."""
        table, texts = self._tables["vector"], dict[Value, str]()
        stored = dict(zip(distinct(table, 0), count()))
        for document, text in rows_of(self._tables["document"]) if self._embed else ():
            if document not in stored:
                texts[document] = f"{texts[document]} {text}" if document in texts else str(text)
        if self._embed and not (stored or any(texts.values())):
            raise UsageError("embedding needs the documents' text", hint="add a `document` table, or do not embed")
        fresh = self.vectors_of(texts)
        if not stored:
            return fresh
        width = len(distinct(table, 1))
        matrix = np.zeros((len(stored) + len(texts), width), np.float32)
        matrix[numbers_in(table, 0, stored), numbers_in(table, 1, dict(zip(range(width), count())))] = table.weights
        if texts:
            _check_lengths({width, len(fresh.columns)})
            matrix[len(stored) :] = fresh.block(np.arange(len(texts)))
        return held([*stored, *texts], range(width), matrix)

    def vectors_of(self, texts: Mapping[Value, str]) -> MatrixRelation:
        if not (self._embed and texts):
            return held([], [], np.zeros((0, 0)))
        new = [text for text in dict.fromkeys(texts.values()) if text not in self._vectors]
        self._vectors.update(zip(new, embedded(new, self._embed) if new else ()))
        _check_lengths({len(vector) for vector in self._vectors.values()})
        matrix = np.array([self._vectors[text] for text in texts.values()])
        return held(list(texts), range(matrix.shape[1]), matrix)

    @cached_property
    def _words(self) -> tuple[Array, Words]:
        rows, texts = self._texts
        return rows, tokenised(texts, self._split)

    @cached_property
    def _texts(self) -> tuple[Array, list[str]]:
        """The texts of the documents without counted terms, and the number of each one's document."""
        table = self._tables["document"]
        rows = numbers_in(table, 0, self.numbers)
        kept = ~is_among(table, 0, set(distinct(self._tables["term"], 0)) if table.size else ())
        return rows[kept], [str(table.values[code]) for code in table.columns[1][kept].tolist()]


def _check_lengths(lengths: set[int]) -> None:
    if len(lengths) > 1:
        raise UsageError("these embeddings differ in length from the earlier ones", hint="use the same `embed`")
