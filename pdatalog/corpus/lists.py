"""Which cells of a column of labels list several. `news, sport` may, while `Paris, France` is one class."""

from collections import Counter
from collections.abc import Collection
from typing import Any

from pdatalog.common.values import Value
from pdatalog.corpus.paths import path_key

# The more a mark is used within names, the later it is tried.
_MARKS = ("\n", ";", "|", ",")


def separator_of(cells: Collection[Value]) -> str:
    """The mark between several labels with the spaces that usually surround it, or the empty text.

    Most parts of lists recur in other combinations, and unlike the parts of names they come first and also later.
    """
    texts = [cell for cell in dict.fromkeys(cells) if isinstance(cell, str)]
    for mark in _MARKS:
        lists = {tuple(map(path_key, parts_of(text, mark))) for text in texts}
        uses = Counter(part for parts in lists for part in parts)
        recurs = [uses[part] > 1 for parts in lists if len(parts) > 1 for part in parts]
        later = {part for parts in lists for part in parts[1:]}
        if 2 * sum(recurs) > len(recurs) and any(parts[0] in later for parts in lists if parts):
            spellings = f" {mark} ", f"{mark} ", mark
            marks = sum(text.count(mark) for text in texts)
            return next(each for each in spellings if 2 * sum(text.count(each) for text in texts) > marks)
    return ""


def lists_in(column: Any) -> list[list[Value]] | None:
    """The cells of a Parquet column that holds lists of texts or of whole numbers."""
    kind = getattr(column, "type", None)
    if "list<" not in str(kind) or not str(getattr(kind, "value_type", "")).endswith(("string", "int32", "int64")):
        return None
    return [
        [part for each in cell or () if each is not None for part in parts_of(each, "")] for cell in column.to_pylist()
    ]


def parts_of(cell: Value, separator: str) -> list[Value]:
    """The labels in a cell."""
    if not (separator and isinstance(cell, str)):
        return [cell] * (cell != "")
    return [part for part in map(str.strip, cell.split(separator.strip(" ") or " ")) if part]
