"""Labels as scikit-learn writes several for a document: a matrix with a column of 0 and 1 for each class."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from pdatalog.common.arrays import Array
from pdatalog.common.matrix_relation import Matrix, cells_of
from pdatalog.corpus.arrays import BadArgument, column_names, is_missing, is_ordered, is_two_dimensional, listed
from pdatalog.models.default.tags import NO_TAG


class Indicators(NamedTuple):
    """`names` has the class of each column: its name in a frame, or else its position."""

    matrix: Matrix
    names: list[Any]

    def sets(self) -> list[list[Any]]:
        """A row of missing values has no label. A row of zeros is known to have none of the classes."""
        rows, columns, values = cells_of(sparse.csr_array(self.matrix))
        size, width = self.matrix.shape
        gaps = np.bincount(rows[np.isnan(values)], minlength=size)
        if not np.isin(values[gaps[rows] < width], (0, 1)).all():
            raise _not_indicators()
        found = [list[Any]() for _ in range(size)]
        for row, column in zip(rows[values == 1].tolist(), columns[values == 1].tolist()):
            found[row].append(self.names[column])
        return [names if names or is_gap else [NO_TAG] for names, is_gap in zip(found, gaps)]


def indicators_in(y: Any) -> Indicators | None:
    """Anything with several columns is such a matrix, and so are lists of one length that hold only 0 and 1."""
    if not is_two_dimensional(y):
        rows = listed(y) if is_ordered(y) else []
        first: Any = next((row for row in rows if not is_missing(row)), None)
        if not (_is_row(first, first) and all(is_missing(row) or _is_row(row, first) for row in rows)):
            return None
        y = np.array([[np.nan] * len(first) if is_missing(row) else row for row in rows], float)
    if y.shape[1] < 2:
        return None
    names: list[Any] = column_names(y) or list(range(y.shape[1]))
    if len(set(names)) < len(names) or NO_TAG in names:
        raise BadArgument(f"the columns of `y` need different names, other than `{NO_TAG}`")
    if sparse.issparse(y):
        return Indicators(sparse.csr_array(y.tocoo(), dtype=float), names)
    cells: Array = np.asarray(y)
    if cells.dtype.kind == "O" and all(is_missing(cell) or isinstance(cell, (Real, np.bool)) for cell in cells.flat):
        cells = np.array([np.nan if is_missing(cell) else cell for cell in cells.flat], float).reshape(cells.shape)
    if cells.dtype.kind not in "biuf":
        raise _not_indicators()
    return Indicators(cells.astype(np.float32), names)


def _is_row(row: Any, first: Sequence[Any]) -> bool:
    is_as_long = isinstance(row, (list, tuple, np.ndarray)) and len(row) == len(first) > 1
    return is_as_long and all(isinstance(cell, (Real, np.bool)) and cell in (0, 1) for cell in row)


def _not_indicators() -> BadArgument:
    message = "`y` has several columns, so it must be an indicator matrix: each row all 0 and 1, or all missing"
    return BadArgument(message, hint="or give each document its label, or a set of its labels")
