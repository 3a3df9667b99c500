"""The rows of a matrix relation, as far as they are asked for."""

from collections.abc import Iterator

import numpy as np

from pdatalog.common import limits
from pdatalog.common.arrays import Array, mask_of
from pdatalog.common.errors import BudgetError
from pdatalog.common.matrix_relation import MatrixRelation, cells_of, in_blocks
from pdatalog.ground.constants import Constants


class MatrixLoader:
    """If it `is_exclusive`, rows with weights exclude the others of their first column."""

    def __init__(self, matrix: MatrixRelation, arity: int, constants: Constants) -> None:
        self._matrix, self._arity, self._constants = matrix, arity, constants
        self._rows, self._columns = constants.encode_once(matrix.rows), constants.encode_once(matrix.columns)
        self._loaded, self.is_exclusive = 0, matrix.is_exclusive

    def column(self, position: int) -> Array:
        """The codes that this argument may have; none for the values."""
        return (self._rows, self._columns, self._rows[:0])[position]

    def rows(self, firsts: Array | None, seconds: Array | None) -> Iterator[tuple[list[Array], Array | None]]:
        """The columns and weights of those with one of these codes in the first and second argument; None is any."""
        matrix, wanted = self._matrix, self._among(self._rows, firsts).nonzero()[0]
        is_wanted = self._among(self._columns, seconds)
        if matrix.known is not None:
            labelled, columns, _ = cells_of(matrix.known[wanted])
            yield [self._rows[wanted[labelled]], self._columns[columns]], None
            wanted = np.delete(wanted, labelled)
        for block in in_blocks(wanted, min(len(self._columns), 1 << 12)):
            rows, columns, values = matrix.cells(block)
            kept = is_wanted[columns]
            self._loaded += int(kept.sum())
            if self._loaded > limits.TUPLES:
                hint = "ask about fewer documents or one class; `pdatalog classify` lists the best classes of all"
                raise BudgetError(f"this needs more than {limits.TUPLES:,} rows of a model or corpus", hint=hint)
            codes, values = [self._rows[rows[kept]], self._columns[columns[kept]]], values[kept].astype(float)
            if self._arity == 3:
                codes.append(self._constants.encode_numbers(values))
            yield codes, None if matrix.known is None else values

    def _among(self, axis: Array, codes: Array | None) -> Array:
        return np.ones(len(axis), bool) if codes is None else mask_of(codes, len(self._constants))[axis]
