"""Relations that are held, or computed, as matrices."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pdatalog.common.arrays import Array, owners
from pdatalog.common.values import Value

# A numpy array, or a sparse one in scipy's compressed rows.
type Matrix = Any

# 8 MB of doubles, so that several threads can each hold a few dense blocks.
_CELLS_PER_BLOCK = 1 << 20


class MatrixRelation(NamedTuple):
    """The facts `p(row, column, value)`. `block` gives the values in some rows, which are in increasing order.

    With `known` the values are probabilities: a row has its known columns for certain, or else one of all columns;
    or any number of them, each independently, unless it `is_exclusive`.
    """

    rows: Sequence[Value]
    columns: Sequence[Any]
    block: Callable[[Array], Matrix]
    omits_zeros: bool = False
    known: Matrix | None = None
    is_exclusive: bool = True

    def cells(self, rows: Array) -> tuple[Array, Array, Array]:
        """The row, column and value of each fact in these rows."""
        places, columns, values = cells_of(self.block(rows), self.omits_zeros)
        return rows[places], columns, values


def held(rows: Sequence[Value], columns: Sequence[Any], matrix: Matrix) -> MatrixRelation:
    return MatrixRelation(rows, columns, partial(_rows_of, matrix))


def _rows_of(matrix: Matrix, wanted: Array) -> Matrix:
    return matrix if len(wanted) == matrix.shape[0] else matrix[wanted]


def cells_of(matrix: Matrix, omit_zeros: bool = False) -> tuple[Array, Array, Array]:
    if not isinstance(matrix, np.ndarray):
        return owners(matrix.indptr), matrix.indices, matrix.data
    rows, columns = (matrix if omit_zeros else np.isfinite(matrix)).nonzero()
    return rows, columns, matrix[rows, columns]


def in_blocks(rows: Array, width: int) -> list[Array]:
    """Pieces that stay small as dense matrices of this width."""
    step = max(16, _CELLS_PER_BLOCK // max(width, 1))
    return [rows[start : start + step] for start in range(0, len(rows), step)]


class Lazy[Element](Sequence[Element]):
    """Millions of names, of which hardly any will be read."""

    def __init__(self, size: int, element: Callable[[int], Element]) -> None:
        self._size, self._element = size, element

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, position: Any) -> Any:
        return self._element(position)

    def __iter__(self) -> Iterator[Element]:
        return map(self._element, range(self._size))
