"""What is legal in a corpus's tables, but probably a slip of the hand."""

import re
import unicodedata
from collections.abc import Iterator, Mapping

from pdatalog.corpus.columns import distinct
from pdatalog.corpus.paths import path_edges
from pdatalog.language.syntax import Facts
from pdatalog.values import Value, plain

_EDGES = re.compile(r"\A[\s.,;:]+|[\s.,;:]+\Z")


def slips(tables: Mapping[str, Facts]) -> Iterator[str]:
    if (labels := tables.get("label")) is None:
        return
    classes = [name for name in dict.fromkeys(distinct(labels, 1)) if name != ""]
    edges = tables.get("subcategory")
    placed = dict.fromkeys([*distinct(edges, 0), *distinct(edges, 1)] if edges else [])
    first: dict[str, Value] = {}
    for name in placed:
        first.setdefault(_folded(name), name)
    strays = [name for name in classes if name not in placed]
    if alike := [(first[key], name) for name in strays if first.setdefault(key := _folded(name), name) != name]:
        yield "`{}` and `{}` count as different classes{}".format(*alike[0], _and_more(len(alike)))
    elif placed:
        implied = {name for edge in path_edges(classes, placed) for name in edge}
        if outside := [name for name in strays if name not in implied]:
            yield f"the class `{outside[0]}` is not among the subcategories{_and_more(len(outside))}"
    if "term" not in tables and (documents := tables.get("document")) and documents.size:
        written = set(distinct(documents, 0))
        if missing := [name for name in dict.fromkeys(distinct(labels, 0)) if name not in written]:
            yield f"`{missing[0]}` has a label but no text{_and_more(len(missing))}"


def _folded(name: Value) -> str:
    return _EDGES.sub("", unicodedata.normalize("NFKC", plain(name)).casefold())


def _and_more(count: int) -> str:
    return f"; there are {count - 1:,} more such" * (count > 1)
