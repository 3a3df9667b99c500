"""Where words begin and end, in any script. Each character decides for itself, so no language is detected."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import chain

import numpy as np

from pdatalog.common.arrays import Array, mask_of, offsets
from pdatalog.common.values import composed

# The number of words in each text, and the words of all.
type Split = tuple[Array, Iterable[str]]
type Splitter = Callable[[Sequence[str]], Split]

# What writers add or leave out at will, within a word.
_OPTIONAL = re.compile(
    "[\u00ad\u200c-\u200f\u202a-\u202e\u2060-\u2069\ufeff"  # soft hyphens, joiners and marks of direction
    "\u180b-\u180d\ufe00-\ufe0f\U000e0100-\U000e01ef"  # selectors of a glyph
    "\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7"  # Hebrew points
    "\u0610-\u061a\u061c\u0640\u064b-\u0652\u0670]"  # Arabic vowel signs, and the stroke that stretches a word
)
# The Unicode blocks of the scripts that put no spaces between words.
_UNSPACED = ("CJK", "Hiragana", "Katakana", "Bopomofo", "Yi ", "Thai", "Lao", "Khmer", "Myanmar", "Tai ", "Javanese")
_FIRST_EMOJI = "\u2300"
_GAP, _LETTER, _WHOLE_WORD, _MARK = range(4)
_ENCODING = "utf-32-le", "surrogatepass"


def folded(text: str) -> str:
    """One spelling for those that differ in case, width, ligatures or optional marks."""
    if text.isascii():
        return text.lower()
    # NFKC would join the letters TM to the name before them.
    text = unicodedata.normalize("NFKC", _OPTIONAL.sub("", text).replace("™", " ")).lower()
    # The Turkish capital i keeps its dot in lower case. `casefold` is slower, and misspells the final s of Greek.
    return text.replace("ß", "ss").replace("i\u0307", "i")


def words_in(texts: Sequence[str]) -> Split:
    """Runs of letters and digits, with their marks. An emoji is a word, and so is a letter of an unspaced script."""
    texts = list(map(folded, texts))
    points = np.frombuffer(" ".join(["", *texts]).encode(*_ENCODING), np.uint32)
    table = mask_of(points, int(points.max(initial=0)) + 1).view(np.uint8)
    alphabet = np.flatnonzero(table)
    table[alphabet] = list(map(_kind, alphabet.tolist()))
    kinds = table.take(points)
    # A mark is of the kind of the character that carries it.
    is_carrier = kinds != _MARK
    if not is_carrier.all():
        kinds = kinds[is_carrier].take(is_carrier.cumsum(dtype=np.int32) - 1)
    before, kinds = kinds[:-1], kinds[1:]
    begins = np.flatnonzero(is_carrier[1:] & (kinds != _GAP) & ((kinds != _LETTER) | (before != _LETTER)))
    spaced = np.where(kinds == _GAP, np.uint32(ord(" ")), points[1:])
    spaced = np.insert(spaced, begins[before.take(begins) != _GAP], ord(" "))
    starts = offsets(np.fromiter(map(len, texts), np.int32, len(texts)) + 1)
    return np.diff(begins.searchsorted(starts)), spaced.tobytes().decode(*_ENCODING).split()


def words_of_format_1(texts: Sequence[str]) -> Split:
    """The first saved models learned runs of letters and digits in lower case, and know no other words."""
    return flattened([re.findall(r"[^\W_]+", composed(text.lower())) for text in texts])


def flattened(words: Sequence[Sequence[str]]) -> Split:
    return np.fromiter(map(len, words), np.int32), chain.from_iterable(words)


@cache
def _kind(point: int) -> int:
    character = chr(point)
    if unicodedata.category(character).startswith("M"):
        return _MARK
    if character.isalnum():
        is_unspaced = not character.isdigit() and unicodedata.block(character).startswith(_UNSPACED)
        return _WHOLE_WORD if is_unspaced else _LETTER
    return _WHOLE_WORD if character >= _FIRST_EMOJI and unicodedata.extended_pictographic(character) else _GAP
