"""A corpus from what scikit-learn's users have: texts, a matrix or a frame, and a matrix or list of links."""

from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from pdatalog.common.arrays import Array
from pdatalog.common.errors import DataError
from pdatalog.common.matrix_relation import Matrix, cells_of
from pdatalog.common.values import Value, plain
from pdatalog.data.database import table_of, table_of_rows
from pdatalog.language.syntax import Facts


class BadArgument(DataError, ValueError):
    """scikit-learn expects a ValueError, and some of the messages have the words that its checks look for."""


class Layout(NamedTuple):
    """The number of a matrix's columns, and the names of a frame's or a table's. Texts have no width."""

    width: int | None = None
    names: Sequence[str] | None = None
    # A table's column of labels.
    label: str | None = None
    # What stands between the labels of one of its cells.
    separator: str = ""
    # The class of each column, if the labels were an indicator matrix, and whether that was sparse.
    indicators: Sequence[Value] = ()
    is_sparse: bool = False


class Contents(NamedTuple):
    """A list of texts, or a matrix of counts."""

    rows: list[str] | Matrix
    layout: Layout

    @property
    def size(self) -> int:
        return len(self.rows) if isinstance(self.rows, list) else int(self.rows.shape[0])

    def tables(self, ids: list[Value]) -> dict[str, Facts]:
        if isinstance(self.rows, list):
            return {"document": table_of_rows("document", 2, list(zip(ids, self.rows)))}
        rows, columns, counts = cells_of(self.rows, omit_zeros=True)
        terms = table_of("term", (rows, ids), (columns, range(self.rows.shape[1])), amounts=counts.astype(float))
        return {"term": terms}

    def laid_out_as(self, fitted: Layout) -> Contents:
        """A frame's columns are matched by name, if the classifier was fitted on a frame."""
        width, names, *_ = self.layout
        if self.size and (width is None) != (fitted.width is None):
            kinds = [f"{each:,} columns" if each is not None else "texts" for each in (fitted.width, width)]
            raise BadArgument("this classifier was fitted on {}, and these documents are {}".format(*kinds))
        if width and names and fitted.names and list(names) != list(fitted.names):
            return Contents(np.asarray(self.rows)[:, _places(fitted.names, names)], fitted)
        if self.size and width != fitted.width:
            raise BadArgument(f"X has {width} features, but Classifier is expecting {fitted.width} features as input")
        return self


def contents_of(documents: Any, fitted: Layout | None = None) -> Contents:
    """The columns of a frame of texts are joined, in the order that was `fitted`. A missing text is empty."""
    names = column_names(documents)
    if not (sparse.issparse(documents) or is_ordered(documents)):
        raise BadArgument("the documents must be a folder, a corpus, a list of texts or a matrix of counts")
    if not is_two_dimensional(documents):
        documents = listed(documents)
        if (texts := _texts(documents)) is not None:
            return Contents(texts, Layout())
    elif not sparse.issparse(documents):
        documents = np.asarray(documents)
        wanted = list(fitted.names) if names and fitted and fitted.width is None and fitted.names else names
        is_text = documents.shape[1] == 1 and documents.dtype.kind in "OUT" and len(wanted or ()) < 2
        if is_text and (texts := _texts(documents[:, 0].tolist())) is not None:
            return Contents(texts, Layout())
        if names and wanted and documents.dtype.kind in "OUT" and any(isinstance(cell, str) for cell in documents.flat):
            columns = documents.T if wanted == names else documents.T[_places(wanted, names)]
            return Contents(_joined(columns.tolist(), wanted), Layout(None, wanted))
    matrix = _matrix(documents, "the documents must be texts, a frame of them, or a matrix of counts")
    if not matrix.shape[1]:
        raise BadArgument(f"there are 0 feature(s) (shape={matrix.shape}) while a minimum of 1 is required.")
    if (least := _numbers(matrix).min(initial=0)) < 0:
        raise BadArgument(f"Negative values in data: a count is {least:g}", hint="pass embeddings with `embed`")
    return Contents(matrix, Layout(matrix.shape[1], names))


def link_table(links: Any, earlier: list[Value], ids: list[Value]) -> Facts:
    """Positions count the earlier documents first. A matrix is square, or leads from the new to the earlier ones."""
    everyone = [*earlier, *ids]
    complaint = f"the links must be pairs of positions, or a square matrix of {len(everyone):,} rows"
    pairs = links if sparse.issparse(links) else _array(_in_order(links, ("source", "target")), complaint)
    if not sparse.issparse(pairs) and (not pairs.size or (pairs.ndim == 2 and pairs.shape[1] == 2)):
        if pairs.size and (pairs.dtype.kind not in "iu" or not 0 <= pairs.min() <= pairs.max() < len(everyone)):
            raise BadArgument(f"a link joins two positions from 0 to {len(everyone) - 1:,}")
        sources, targets = pairs.reshape(-1, 2).T
    elif pairs.shape in ((len(everyone),) * 2, (len(ids), len(earlier))):
        sources, targets = _matrix(pairs, "the links must be numbers").nonzero()
        sources = sources + (len(everyone) - pairs.shape[0])
    else:
        raise BadArgument(complaint)
    return table_of("link", (sources, everyone), (targets, everyone))


def score_table(probabilities: Any, ids: list[Value], classes: list[Value], written: Mapping[Value, Any]) -> Facts:
    names = [str(written[name]) if name in written else plain(name) for name in classes]
    matrix = _matrix(_in_order(probabilities, names), "the probabilities must be a matrix of numbers")
    if matrix.shape != (len(ids), len(classes)):
        hint = "give a row for each document, and a column for each class in sorted order"
        raise BadArgument(f"the probabilities must be {len(ids):,} by {len(classes):,}, not {matrix.shape}", hint=hint)
    rows, columns, scores = cells_of(matrix)
    return table_of("score", (rows, ids), (columns, classes), amounts=scores.astype(float))


def rows_in(table: Any, names: Sequence[str], complaint: str) -> list[list[Any]]:
    """Of a list, an array or a frame that has these columns."""
    rows = _array(_in_order(table, names, object), complaint, object)
    if rows.size and rows.shape[1:] != (len(names),):
        raise BadArgument(complaint)
    return listed(rows)


def is_ordered(values: Any) -> bool:
    """Whether it can hold one item for each document."""
    is_collection = isinstance(values, Iterable) or hasattr(values, "__array__")
    return is_collection and not isinstance(values, (str, bytes, Mapping, Set))


def is_two_dimensional(values: Any) -> bool:
    return len(getattr(values, "shape", ())) == 2


def is_missing(value: Any) -> bool:
    """None, pandas's NA, and the values that differ from themselves: NaN and NaT."""
    return value is None or type(value).__name__ == "NAType" or (value != value) is True or (value != value) is np.True_


def listed(values: Any) -> list[Any]:
    """Python's own values in a list, an array, or a column of pandas, polars or Arrow. An index plays no part."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "mM":
        return list(values)
    for method in ("to_pylist", "to_list", "tolist"):
        if hasattr(values, method):
            return list(getattr(values, method)())
    return list(values) if isinstance(values, Iterable) else listed(np.asarray(values))


def _texts(values: list[Any]) -> list[str] | None:
    if all(isinstance(text, str) or is_missing(text) for text in values):
        return [str(text) if isinstance(text, str) else "" for text in values]
    return None


def _joined(columns: list[list[Any]], names: Sequence[str]) -> list[str]:
    """A number among texts is one more of them, as the title 1984 is."""
    for name, cells in zip(names, columns):
        if not all(map(is_missing, cells)) and not any(isinstance(cell, str) for cell in cells):
            raise BadArgument(f"the column `{name}` holds no texts, as others do", hint="leave it out, or convert it")
    return [" ".join([str(cell) for cell in row if not is_missing(cell) and cell != ""]) for row in zip(*columns)]


def column_names(frame: Any) -> list[str] | None:
    names = getattr(frame, "column_names", getattr(frame, "columns", None)) if is_two_dimensional(frame) else None
    return None if names is None else list(map(str, names))


def _places(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    places, hint = {name: place for place, name in enumerate(names)}, "give the columns that `fit` was given"
    if missing := [name for name in wanted if name not in places]:
        raise BadArgument(f"the column `{missing[0]}` is missing", hint=hint)
    if unknown := places.keys() - wanted:
        raise BadArgument(f"the column `{min(unknown)}` is new", hint=hint)
    if not len(places) == len(names) == len(wanted):
        raise BadArgument("columns that share a name cannot be matched", hint=f"{hint}, in the same order")
    return [places[name] for name in wanted]


def _in_order(table: Any, wanted: Sequence[str], dtype: type | None = None) -> Any:
    """A frame that has just these columns is read by their names, and any other table by position."""
    names = column_names(table)
    if names and len(names) == len(wanted) == len(set(wanted)) and set(names) == set(wanted):
        return np.asarray(table, dtype)[:, _places(wanted, names)]
    return table if hasattr(table, "shape") or not isinstance(table, Iterable) else list(table)


def _array(values: Any, complaint: str, dtype: type | None = None) -> Array:
    try:
        return np.asarray(values, dtype)
    except TypeError, ValueError:
        raise BadArgument(complaint) from None


def _matrix(values: Any, complaint: str) -> Matrix:
    matrix: Any = sparse.csr_array(values) if sparse.issparse(values) else _array(values, complaint)
    kind = matrix.dtype.kind
    if kind == "c":
        raise BadArgument(f"Complex data not supported: {complaint}")
    # numpy would take a text of digits, or a date, for a number.
    if kind not in "biufO" or (kind == "O" and any(isinstance(cell, (str, bytes)) for cell in matrix.flat)):
        raise BadArgument(complaint, hint="join a document's texts or words into one text")
    if matrix.ndim != 2:
        raise BadArgument(complaint, hint="Reshape your data to a row for each document")
    matrix = matrix if sparse.issparse(matrix) else _array(matrix, complaint, float)
    if not np.isfinite(_numbers(matrix)).all():
        raise BadArgument(complaint, hint="it may have no NaN or infinity")
    return matrix


def _numbers(matrix: Matrix) -> Array:
    return matrix if isinstance(matrix, np.ndarray) else matrix.data
