"""Operations that work alike on dense and on sparse matrices."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from pdatalog.common.arrays import Array, owners
from pdatalog.common.kernels import Kernel
from pdatalog.common.matrix_relation import Matrix

# Multiplications that scipy does in the time that it takes to load the kernel.
_WORTH_THE_KERNEL = 3e6


def summed(rows: Array, columns: Array, values: Array | None, shape: tuple[int, int], dtype: type = float) -> Matrix:
    """The sparse matrix in which repeated cells add up. Without values, each counts 1."""
    values = np.ones(len(rows), dtype) if values is None else values.astype(dtype, copy=False)
    cells = rows.astype(np.int32, copy=False), columns.astype(np.int32, copy=False)
    return sparse.csr_array((values, cells), shape=shape)


def dense(matrix: Matrix) -> Array:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def by_rows(matrix: Matrix) -> Matrix:
    """In the layout that every other function here expects."""
    return np.ascontiguousarray(matrix) if isinstance(matrix, np.ndarray) else matrix.tocsr()


def transposed(matrix: Matrix) -> Matrix:
    return by_rows(matrix.T)


def mapped(matrix: Matrix, function: Callable[[Array], Array]) -> Matrix:
    """The function must keep 0 as 0. The result shares a sparse matrix's indices."""
    if isinstance(matrix, np.ndarray):
        return function(matrix).astype(matrix.dtype, copy=False)
    values = function(matrix.data).astype(matrix.dtype, copy=False)
    return sparse.csr_array((values, matrix.indices, matrix.indptr), shape=matrix.shape)


def rearranged(matrix: Matrix, places: Array) -> Matrix:
    """The rows at these places; -1 is an empty one."""
    size, width = matrix.shape
    if len(places) == size and (places == np.arange(size)).all():
        return matrix
    if isinstance(matrix, np.ndarray):
        return np.vstack([matrix, np.zeros((1, width), matrix.dtype)])[places]
    padded = matrix.data, matrix.indices, np.append(matrix.indptr, matrix.indptr[-1])
    return sparse.csr_array(padded, shape=(size + 1, width))[places % (size + 1)]


def with_columns(matrix: Matrix, places: Array, width: int) -> Matrix:
    """Each column moved to its place, or dropped at -1."""
    if len(places) == width and (places == np.arange(width)).all():
        return matrix
    kept = np.flatnonzero(places >= 0)
    if isinstance(matrix, np.ndarray) or len(kept) < len(places):
        return by_rows(matrix @ summed(kept, places[kept], None, (len(places), width), matrix.dtype))
    moved = matrix.data.copy(), places.astype(np.int32).take(matrix.indices), matrix.indptr
    return sparse.csr_array(moved, shape=(matrix.shape[0], width))


def without_zeros(matrix: Matrix) -> Matrix:
    if not isinstance(matrix, np.ndarray) and not matrix.data.all():
        matrix = matrix.copy()
        matrix.eliminate_zeros()
    return matrix


def rows_scaled(matrix: Matrix, factors: Array) -> Matrix:
    factors = factors.astype(matrix.dtype, copy=False)
    if isinstance(matrix, np.ndarray):
        return matrix * factors[:, None]
    return mapped(matrix, lambda values: values * factors.repeat(np.diff(matrix.indptr)))


def columns_scaled(matrix: Matrix, factors: Array) -> Matrix:
    factors = factors.astype(matrix.dtype, copy=False)
    return mapped(matrix, lambda values: values * (factors if values is matrix else factors.take(matrix.indices)))


def row_sums(matrix: Matrix) -> Array:
    return matrix @ np.ones(matrix.shape[1], matrix.dtype)


def column_sums(matrix: Matrix) -> Array:
    return np.ones(matrix.shape[0], matrix.dtype) @ matrix


def holders(matrix: Matrix) -> Array:
    """The number of rows that have each column."""
    if isinstance(matrix, np.ndarray):
        return np.count_nonzero(matrix, axis=0)
    return np.bincount(matrix.indices, minlength=matrix.shape[1])


def inverse(numbers: Array) -> Array:
    """With 0 for 0."""
    return np.divide(1, numbers, out=np.zeros(numbers.shape, np.result_type(numbers, np.float32)), where=numbers != 0)


def shares(matrix: Matrix) -> Matrix:
    return rows_scaled(matrix, inverse(row_sums(matrix)))


def unit_rows(matrix: Matrix) -> Matrix:
    return rows_scaled(matrix, inverse(np.sqrt(row_sums(mapped(matrix, np.square)))))


def largest_per_row(matrix: Matrix, priority: Array, count: int) -> Matrix:
    """Each row with only the `count` cells whose columns have the highest priority; ties go to the first."""
    rows = owners(matrix.indptr)
    order = np.lexsort((matrix.indices, -priority[matrix.indices], rows))
    kept = order[np.arange(len(order)) - matrix.indptr[rows] < count]
    return summed(rows[kept], matrix.indices[kept], matrix.data[kept], matrix.shape, matrix.dtype)


def softmax(scores: Array) -> Array:
    # Reducing along short rows is slow, while a product and a loop over columns are not.
    top = scores.max(axis=1) if scores.shape[1] > 32 else np.ascontiguousarray(scores.T).max(axis=0, initial=-np.inf)
    powers = scores - top[:, None]
    np.exp(powers, out=powers)
    powers /= row_sums(powers)[:, None]
    return powers


def add_product(total: Array, left: Matrix, right: Matrix, factor: float = 1) -> None:
    """Add `factor * left @ right` to a dense matrix."""
    if total.shape != (left.shape[0], right.shape[1]) or left.shape[1] != right.shape[0]:
        raise ValueError("the matrices do not fit")
    if sparse.issparse(left) and sparse.issparse(right):
        left, right = (each.astype(total.dtype, copy=False) for each in (left, right))
        work = (right.indptr[1:].take(left.indices) - right.indptr.take(left.indices)).sum(dtype=np.int64)
        if work > _WORTH_THE_KERNEL or _add_product.is_compiled:
            # Unsigned indices spare the kernel a test for negative ones.
            parts = [(each.indptr, each.indices.view(f"u{each.indices.itemsize}"), each.data) for each in (left, right)]
            sums = np.zeros(total.shape[1], total.dtype)
            _add_product.compiled(*parts[0], *parts[1], total.dtype.type(factor), sums, total)
            return
    elif factor != 1 and sparse.issparse(left) and right.size < total.size:
        right, factor = right * total.dtype.type(factor), 1
    product = dense(left @ right)
    total += product if factor == 1 else product * total.dtype.type(factor)


@Kernel
def _add_product(
    starts: Array,
    middles: Array,
    values: Array,
    right_starts: Array,
    columns: Array,
    right_values: Array,
    factor: float,
    sums: Array,
    total: Array,
) -> None:
    """It rounds as scipy does, so that it never shows which of the two has run."""
    for row in range(len(starts) - 1):
        for at in range(starts[row], starts[row + 1]):
            value, begin, end = values[at], right_starts[middles[at]], right_starts[middles[at] + 1]
            row_columns, row_values = columns[begin:end], right_values[begin:end]
            for position in range(len(row_columns)):
                sums[row_columns[position]] += value * row_values[position]
        for column in range(len(sums)):
            total[row, column] += sums[column] * factor
            sums[column] = 0
