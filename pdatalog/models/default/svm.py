"""Support vector machines with the squared hinge, each class against the rest, by dual coordinate descent."""

from collections.abc import Sequence

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.common.kernels import Kernel
from pdatalog.common.matrix_relation import Matrix

# The score of a document without tokens. Most documents are in most classes' rest, so they start on its margin.
INTERCEPT = -1
# A smaller move is not worth a visit to the weights.
_LEAST_MOVE = 0.02
# Documents that numpy teaches a model and its folds in the time that it takes to load the kernel.
_WORTH_THE_KERNEL = 2000
# Whole vector registers.
_LANES = 8


class Machines:
    """One for each column of `truths`. A document's scores are `tokens @ weights + INTERCEPT`."""

    def __init__(self, tokens: Matrix, truths: Array, cost: float, seed: int = 0) -> None:
        self._tokens, self._slack, self._random = tokens, np.float32(0.5 / cost), np.random.default_rng(seed)
        self._classes = truths.shape[1]
        self._signs = np.pad(np.where(truths, np.int8(1), np.int8(-1)), ((0, 0), (0, -self._classes % _LANES)))
        self._duals = np.zeros(self._signs.shape, np.float32)
        self._weights = np.zeros((tokens.shape[1], self._signs.shape[1]), np.float32)

    @property
    def weights(self) -> Array:
        """A row for each token and a column for each class."""
        return self._weights[:, : self._classes]

    def train(self, rows: Array, steps: Sequence[float]) -> None:
        """Go on learning, with one pass over these rows for each step. Shrinking steps average the last moves."""
        tokens = self._tokens
        # The two round differently, so the choice must not depend on what has been loaded before.
        descend = _descend.compiled if tokens.shape[0] > _WORTH_THE_KERNEL else _descend_by_rows
        # Unsigned indices spare the kernel a test for negative ones.
        matrix = tokens.indptr, tokens.indices.view(f"u{tokens.indices.itemsize}"), tokens.data
        for step in steps:
            order = self._random.permutation(rows)
            descend(*matrix, order, self._signs, self._duals, self._weights, self._slack, np.float32(step))


def _descend_by_rows(
    starts: Array,
    tokens: Array,
    values: Array,
    order: Array,
    signs: Array,
    duals: Array,
    weights: Array,
    slack: np.float32,
    step: np.float32,
) -> None:
    for row in order.tolist():
        cells, sign, dual = slice(starts[row], starts[row + 1]), signs[row], duals[row]
        own, amounts = tokens[cells], values[cells]
        met = weights.take(own, axis=0)
        shortfall = np.abs(sign) - sign * (amounts @ met + INTERCEPT) - slack * dual
        moves = np.maximum(-dual, shortfall * (step / (slack + amounts @ amounts)))
        moves *= np.abs(moves) > _LEAST_MOVE
        dual += moves
        weights[own] = met + amounts[:, None] * (moves * sign)


@Kernel
def _descend(
    starts: Array,
    tokens: Array,
    values: Array,
    order: Array,
    signs: Array,
    duals: Array,
    weights: Array,
    slack: np.float32,
    step: np.float32,
) -> None:
    """The same, compiled. It writes only the weights of the classes that move."""
    classes = weights.shape[1]
    scores, moves, moved = np.zeros(classes, np.float32), np.zeros(classes, np.float32), np.zeros(classes, np.uint32)
    for row in order:
        own, amounts = tokens[starts[row] : starts[row + 1]], values[starts[row] : starts[row + 1]]
        scores[:], square, count = INTERCEPT, slack, 0
        for cell in range(len(own)):
            amount, token = amounts[cell], own[cell]
            square += amount * amount
            for column in range(classes):
                scores[column] += amount * weights[token, column]
        for column in range(classes):
            sign = np.float32(signs[row, column])
            shortfall = abs(sign) - sign * scores[column] - slack * duals[row, column]
            move = max(-duals[row, column], shortfall * (step / square))
            if abs(move) > _LEAST_MOVE:
                duals[row, column] += move
                moved[count], moves[count] = column, move * sign
                count += 1
        for cell in range(len(own) if count else 0):
            amount, token = amounts[cell], own[cell]
            for place in range(count):
                weights[token, moved[place]] += amount * moves[place]
