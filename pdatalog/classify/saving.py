"""The file of a fitted classifier: numpy's zip of arrays, with a header in JSON. Reading it runs no code."""

import json
import os
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from typing import IO, Any, NamedTuple

import numpy as np
from scipy import sparse

from pdatalog.common.arrays import Array
from pdatalog.common.errors import Cell, DataError
from pdatalog.common.matrix_relation import cells_of
from pdatalog.common.values import Value
from pdatalog.language.syntax import Facts, Predicate
from pdatalog.models.compiling import Schema
from pdatalog.models.dataset import Scale
from pdatalog.models.fitting import Fitted
from pdatalog.models.settled import Settled
from pdatalog.models.taxonomy import Taxonomy
from pdatalog.models.views import LinearScorer, Stage, TopDownScorer, View, Weighting

FORMAT, VERSION = "pdatalog classifier", 2


class Snapshot(NamedTuple):
    """All that classifying new documents needs."""

    program: str
    fitted: Mapping[str, Fitted]
    # The rows of the `@input`s, and as much of the corpus as new documents depend on, without its texts.
    inputs: Sequence[Facts]
    corpus: Mapping[str, Facts]
    documents: Sequence[Value]
    hidden: Sequence[Value]
    classes: Sequence[Value]
    labelled_classes: Sequence[Value]
    # The number of columns, if the documents were a matrix.
    width: int | None
    # The name of the embedding model, "" for a function, or None; and the embeddings of the categories' names.
    embed: str | None
    texts: Sequence[str]
    vectors: Array
    # Version 1 lacks the rest. The names of the columns, if the documents were a frame.
    columns: Sequence[str] | None = None
    # Each class whose label is a boolean or a float, and that label.
    labels: Sequence[tuple[Value, Any]] = ()
    # The column that held the labels, if the documents were a table.
    label_column: str | None = None
    # Whether it was fitted when words were split as in version 1, and has only been saved again since.
    has_words_of_format_1: bool = False
    # How several labels were written, as in `Layout`.
    separator: str = ""
    indicators: Sequence[Value] = ()
    is_sparse: bool = False


# These names and the fields of these records are the format.
_RECORDS: dict[str, Any] = {
    "snapshot": Snapshot,
    "fitted": Fitted,
    "frame": Schema,
    "settled": Settled,
    "scale": Scale,
    "stage": Stage,
    "view": View,
    "weighting": Weighting,
    "table": LinearScorer,
    "descent": TopDownScorer,
    "facts": Facts,
    "predicate": Predicate,
}
_NAMES = {record: name for name, record in _RECORDS.items()}
_SCALARS = (str, int, float, type(None))


def write(snapshot: Snapshot, stream: IO[bytes]) -> None:
    writer = _Writer()
    root = writer.reference(snapshot)
    header = json.dumps({"format": FORMAT, "version": VERSION, "root": root, "objects": writer.objects})
    np.savez(stream, header=np.frombuffer(header.encode(), np.uint8), **writer.arrays)


def load(path: str | os.PathLike[str]) -> tuple[Snapshot, int]:
    try:
        with open(path, "rb") as stream:
            return read(stream, Cell(os.fspath(path)))
    except OSError as fault:
        raise DataError(f"this file cannot be read: {fault.strerror or fault}", Cell(os.fspath(path))) from None


def read(stream: IO[bytes], place: Cell) -> tuple[Snapshot, int]:
    """The snapshot, and the version of its format."""
    try:
        with np.lib.npyio.NpzFile(stream, allow_pickle=False) as arrays:
            header = json.loads(arrays["header"].tobytes())
            if header["format"] == FORMAT and header["version"] > VERSION:
                raise DataError(f"this model has the format version {header['version']}", place, "upgrade pdatalog")
            objects: list[Any] = []
            for kind, content in header["objects"]:
                objects.append(_built(kind, content, objects, arrays))
            return Snapshot(*objects[header["root"][0]]), header["version"]
    except ValueError, TypeError, LookupError, EOFError, zipfile.BadZipFile, zlib.error:
        raise DataError("this is not a saved classifier, or it is damaged", place, "fit and save it again") from None


class _Writer:
    """Each object is written once, after its parts. A reference to it is its number in a list of one."""

    def __init__(self) -> None:
        self.objects: list[tuple[str, Any]] = []
        self.arrays: dict[str, Any] = {}
        self._numbers: dict[int, tuple[int, object]] = {}

    def reference(self, value: Any) -> Any:
        if isinstance(value, (*_SCALARS, np.generic)):
            return value.item() if isinstance(value, np.generic) else value
        if id(value) not in self._numbers:
            self.objects.append(self._described(value))
            self._numbers[id(value)] = len(self.objects) - 1, value
        return [self._numbers[id(value)][0]]

    def _described(self, value: Any) -> tuple[str, Any]:
        if isinstance(value, np.ndarray):
            self.arrays[name := f"array{len(self.arrays)}"] = value
            return "array", name
        if isinstance(value, Facts):
            value = value._replace(place=None, locate=None)
        if type(value) in _NAMES:
            return _NAMES[type(value)], {name: self.reference(part) for name, part in value._asdict().items()}
        if isinstance(value, Mapping):
            return "mapping", {name: self.reference(part) for name, part in value.items()}
        if sparse.issparse(value):
            kind, value = "sparse", [value.data, value.indices, value.indptr, *value.shape]
        elif isinstance(value, Taxonomy):
            children, parents, _ = cells_of(value.parents)
            kind, value = "taxonomy", [value.classes, parents, children]
        else:
            kind, value = "set" if isinstance(value, frozenset) else "list", list(value)
        if value and all(type(row) is tuple and all(isinstance(cell, _SCALARS) for cell in row) for row in value):
            return "rows", value
        return kind, list(map(self.reference, value))


def _built(kind: str, content: Any, objects: list[Any], arrays: Any) -> Any:
    def resolved(part: Any) -> Any:
        return objects[part[0]] if isinstance(part, list) else part

    if kind in ("array", "rows"):
        return arrays[content] if kind == "array" else list(map(tuple, content))
    if isinstance(content, dict):
        fields = {name: resolved(part) for name, part in content.items()}
        return fields if kind == "mapping" else _RECORDS[kind](**fields)
    parts = list(map(resolved, content))
    if kind == "sparse":
        matrix = sparse.csr_array(tuple(parts[:3]), shape=parts[3:])
        matrix.check_format(full_check=True)
        return matrix
    return Taxonomy(*parts) if kind == "taxonomy" else frozenset(parts) if kind == "set" else parts
