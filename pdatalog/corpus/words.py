"""Texts as words, and words as pairs, stems and pieces."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pdatalog.common.arrays import Array, Numbering, concatenate, offsets, owners
from pdatalog.common.log import report_progress
from pdatalog.common.matrices import summed
from pdatalog.common.matrix_relation import Lazy, Matrix, MatrixRelation, held
from pdatalog.common.tasks import parallel_map
from pdatalog.common.values import Value, from_cell, in_standard_order, plain
from pdatalog.corpus.scripts import Split, Splitter, flattened, words_in

# A task holds its words as Python strings, so this bounds their memory.
_CHARACTERS_PER_TASK = 4_000_000
# In characters: a stemmer for any language, and runs that compounds and misspellings still share.
_STEM_LENGTH = 5
_PIECE_LENGTH = 4


class Words(NamedTuple):
    """Text `t` has the words `vocabulary[code]` for the codes in `codes[starts[t]:starts[t + 1]]`."""

    starts: Array
    codes: Array
    vocabulary: list[Value]

    def counts(self, rows: Array, size: int) -> Matrix:
        """Each text adds to its row among `size`."""
        return summed(rows[owners(self.starts)], self.codes, None, (size, len(self.vocabulary)))

    def pairs(self, rows: Array, size: int) -> tuple[Sequence[Value], Matrix]:
        """The words that follow each other, and their counts."""
        texts, width, vocabulary = owners(self.starts), len(self.vocabulary), self.vocabulary
        together = (texts[1:] == texts[:-1]).nonzero()[0]
        keys, columns = np.unique(
            self.codes[together] * np.int64(width) + self.codes[together + 1], return_inverse=True
        )
        names = Lazy[Value](len(keys), lambda i: " ".join(plain(vocabulary[code]) for code in divmod(keys[i], width)))
        return names, summed(rows[texts[together]], columns, None, (size, len(keys)))


def stems_of(words: Sequence[str]) -> Split:
    return np.ones(len(words), np.int32), [word[:_STEM_LENGTH] for word in words]


def pieces_of(words: Sequence[str]) -> Split:
    def pieces(marked: str) -> list[str]:
        return [marked[start : start + _PIECE_LENGTH] for start in range(max(1, len(marked) + 1 - _PIECE_LENGTH))]

    return flattened([pieces(f"<{word}>") for word in words])


def counted(texts: Mapping[Value, str], split: Splitter) -> MatrixRelation:
    found = tokenised(list(texts.values()), split)
    return held(list(texts), found.vocabulary, found.counts(np.arange(len(texts)), len(texts)))


def tokenised(texts: Sequence[str], split: Splitter = words_in) -> Words:
    ends = np.fromiter(map(len, texts), np.int64, len(texts)).cumsum() // _CHARACTERS_PER_TASK
    cuts = [*np.unique(ends, return_index=True)[1].tolist(), len(texts)]
    lengths, codes, numbering = [], [], Numbering[str]()
    for task_lengths, task_codes, words in parallel_map(_tokenise, [texts[a:b] for a, b in pairwise(cuts)], split):
        lengths.append(task_lengths)
        codes.append(numbering(words)[task_codes])
        report_progress("counting words", len(codes), len(cuts) - 1)
    ranks, vocabulary = ranked(list(map(from_cell, numbering.items)))
    return Words(offsets(concatenate(lengths)), ranks[concatenate(codes)], vocabulary)


def _tokenise(split: Splitter, texts: Sequence[str]) -> tuple[Array, Array, list[str]]:
    (lengths, words), numbering = split(texts), Numbering[str]()
    return lengths, numbering(words), numbering.items


def ranked(values: Sequence[Value]) -> tuple[Array, list[Value]]:
    """Each value's index among the distinct ones, and those, in the standard order."""
    distinct, numbering = in_standard_order(dict.fromkeys(values)), Numbering[Value]()
    numbering(distinct)
    return numbering(values), distinct
