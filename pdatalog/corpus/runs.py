"""The runs of characters with which texts begin. They need no notion of a word, and see punctuation."""

from collections.abc import Sequence

import numpy as np

from pdatalog.common.arrays import Array, concatenate, factorised, offsets, owners
from pdatalog.common.matrices import summed
from pdatalog.common.matrix_relation import Lazy, Matrix
from pdatalog.common.values import Value
from pdatalog.corpus.scripts import folded

# In characters. Further on, a text has enough words to do without its runs, which are a dozen times as many.
_BEGINNING = 128
_LONGEST_RUN = 4


def character_runs(texts: Sequence[str], rows: Array, size: int) -> tuple[Sequence[Value], Matrix]:
    """The runs of 2 to 4 characters, between `<` and `>`, and their counts. Each text adds to its row among `size`."""
    beginnings = [" ".join(folded(text[: 2 * _BEGINNING]).split()) for text in texts]
    marked = [text and f"<{text}>"[:_BEGINNING] for text in beginnings]
    whole, owner = "".join(marked), owners(offsets(np.fromiter(map(len, marked), np.int32, len(marked))))
    alphabet, letters = factorised(np.frombuffer(whole.encode("utf-32-le", "surrogatepass"), np.int32))
    # The runs of one length are numbered in their order, by the shorter run and the letter that follows it.
    starts, runs, width = np.arange(len(whole), dtype=np.int32), letters, 0
    cells, examples, lengths = list[tuple[Array, Array]](), list[Array](), list[Array]()
    owner = np.append(owner, -1)
    for length in range(2, _LONGEST_RUN + 1):
        fits = owner.take(starts) == owner.take(starts + (length - 1))
        starts = starts[fits]
        distinct, runs = factorised(runs[fits] * np.int64(len(alphabet)) + letters.take(starts + (length - 1)))
        examples.append(np.zeros(len(distinct), np.int32))
        examples[-1][runs] = starts
        lengths.append(np.full(len(distinct), length))
        cells.append((rows.take(owner.take(starts)), runs + width))
        width += len(distinct)
    firsts = concatenate(examples)
    lasts = firsts + concatenate(lengths)
    documents, columns = map(concatenate, zip(*cells))
    names = Lazy[Value](width, lambda column: whole[firsts[column] : lasts[column]])
    return names, summed(documents, columns, None, (size, width), np.float32)
