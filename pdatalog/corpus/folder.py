"""Reading a corpus's tables from its folder."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from pdatalog.common.errors import DataError, MissingColumn, Place, ProgramWarning, Source
from pdatalog.common.log import notices
from pdatalog.common.tasks import in_parallel
from pdatalog.common.values import Value, plain
from pdatalog.corpus.paths import path_edges
from pdatalog.data import inputs
from pdatalog.data.database import distinct, is_among, table_of_rows, where
from pdatalog.language.syntax import Column, Facts, Input, Predicate
lazy from pdatalog.corpus.pages import is_text_file, read_pages

_NOWHERE = Place(Source("@corpus", "@corpus."), 0, 7)
_DOC, _CLASS = Column("doc"), Column("class", may_be_empty=True)
# Each table's columns, and the one that holds its amounts.
_LAYOUTS: dict[str, tuple[tuple[Column, Column], str | None]] = {
    "document": ((_DOC, Column("text", "text", may_be_empty=True)), None),
    "term": ((_DOC, Column("term")), "count"),
    "label": ((_DOC, _CLASS), None),
    "link": ((Column("source"), Column("target")), "position"),
    "subcategory": ((Column("parent"), Column("child")), None),
    "crosslink": ((Column("source"), Column("target")), None),
    "category": ((Column("category"), Column("name", "text", may_be_empty=True)), None),
    "score": ((_DOC, Column("class")), "score"),
    "split": ((_DOC, Column("split", "text")), None),
}
TABLES = tuple(_LAYOUTS)
# What a saved model keeps in the place of texts, beside `term`. No folder has these.
DIGESTS = ("word_pair", "character_run", "vector")
# The tables whose first column is a document.
BY_DOCUMENT = (*(name for name, (columns, _) in _LAYOUTS.items() if columns[0] is _DOC), *DIGESTS)
_ROWS_TO_TELL_TEXT = 200
_SPLITS = {"train": ("train", "training"), "valid": ("valid", "validation", "val"), "test": ("test",)}
_SPLIT_BY_SPELLING = {spelling: split for split, spellings in _SPLITS.items() for spelling in spellings}


def blank_table(name: str, documents: Sequence[Value] = ()) -> Facts:
    """It has an empty cell for each of these documents."""
    return table_of_rows(name, 2, [(document, "") for document in documents])


def read_folder(folder: Path, names: Sequence[str] = TABLES) -> dict[str, Facts]:
    # Arrow reads and encodes on a thread of its own, while the csv module would only wait for the others.
    each = in_parallel if any(folder.glob("*.parquet")) and not any(folder.glob("*.[ct]sv*")) else map
    tables = {name: table for name, table in zip(names, each(partial(_read_table, folder), names)) if table}
    if "document" in names and "document" not in tables and "term" not in tables:
        # Beside other tables, a text file is a README unless a label says that it is a document.
        named = {plain(name) for name in distinct(tables["label"], 0)} if "label" in tables else ()
        tables = read_pages(folder, with_texts=not tables or any(map(is_text_file, named))) | tables
    if "document" in names and not tables:
        hint = "a corpus has document.tsv (doc, text) or term.tsv (doc, term, count), and label.tsv (doc, class)"
        message = f"{folder} holds no corpus: none of its tables, and no HTML pages or text files"
        raise DataError(message, hint=f"{hint}; for a single table, name its file")
    if (terms := tables.get("term")) and terms.weights is not None and (negative := terms.weights < 0).any():
        place = terms.locate(int(negative.argmax()), "count") if terms.locate else None
        raise DataError(f"the count {terms.weights[negative][0]:g} is negative", place, "pass embeddings with `embed`")
    if splits := tables.get("split"):
        tables["split"] = _normalised(splits)
    for slip in slips(tables):
        notices.warning("%s", slip)
    return tables


def labelled(labels: Facts) -> Facts:
    """Without the rows whose class is left empty."""
    return where(labels, ~is_among(labels, 1, {""})) if "" in labels.values else labels


def _read_table(folder: Path, name: str) -> Facts | None:
    columns, amount = _LAYOUTS[name]
    table = Input(Predicate(name, 2), columns, _NOWHERE, weight=amount, weight_is_amount=True)
    try:
        path = inputs.find_file(table, folder)
    except DataError as fault:
        raise DataError(fault.message, hint="remove one" if fault.place else fault.hint) from None
    if path is None:
        return None
    warnings: list[ProgramWarning] = []
    try:
        try:
            facts = inputs.read_file(path, table, warnings)
        except MissingColumn as fault:
            if fault.column != "position":
                raise
            facts = inputs.read_file(path, replace(table, weight=None), warnings)
    except MissingColumn as fault:
        names = ", ".join(filter(None, [*(column.name for column in columns), amount if name != "link" else None]))
        raise DataError(fault.message, fault.place, f"name its columns in the first row: {names}") from None
    for warning in warnings:
        notices.warning("%s: %s", warning.place, warning.message)
    if name == "document" and facts:
        sheet = inputs.read_sheet(path, ["doc", "text"], [], most=_ROWS_TO_TELL_TEXT)
        if unread := sheet.unread_texts(sheet.header.positions):
            notices.warning("%s has text in %s too, which is not read; add it to the column `text`", path, unread)
    return facts


def _normalised(splits: Facts) -> Facts:
    values = list(splits.values)
    for code in set(splits.columns[1].tolist()):
        if (word := _SPLIT_BY_SPELLING.get(str(values[code]).lower())) is None:
            place = splits.locate(int((splits.columns[1] == code).argmax()), "split") if splits.locate else None
            raise DataError(f"`{values[code]}` is not a split", place, "write train, valid or test")
        values[code] = word
    return splits._replace(values=values)


_EDGES = re.compile(r"\A[\s.,;:]+|[\s.,;:]+\Z")


def slips(tables: Mapping[str, Facts]) -> Iterator[str]:
    if (labels := tables.get("label")) is None:
        return
    classes = [name for name in dict.fromkeys(distinct(labels, 1)) if name != ""]
    edges = tables.get("subcategory")
    placed = dict.fromkeys([*distinct(edges, 0), *distinct(edges, 1)] if edges else [])
    first = {_folded(name): name for name in reversed(placed)}
    strays = [name for name in classes if name not in placed]
    if alike := [(first[key], name) for name in strays if first.setdefault(key := _folded(name), name) != name]:
        yield "`{}` and `{}` count as different classes{}".format(*alike[0], and_more(len(alike)))
    elif placed:
        implied = {name for edge in path_edges(classes, placed) for name in edge}
        if outside := [name for name in strays if name not in implied]:
            yield f"the class `{outside[0]}` is not among the subcategories{and_more(len(outside))}"
    if "term" not in tables and (documents := tables.get("document")) and documents.size:
        written = set(distinct(documents, 0))
        if missing := [name for name in dict.fromkeys(distinct(labels, 0)) if name not in written]:
            yield f"`{missing[0]}` has a label but no text{and_more(len(missing))}"


def _folded(name: Value) -> str:
    return _EDGES.sub("", unicodedata.normalize("NFKC", plain(name)).casefold())


def and_more(count: int) -> str:
    return f"; there are {count - 1:,} more such" * (count > 1)
