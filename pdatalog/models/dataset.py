"""What a model learns from and is applied to: its features as matrices, with the labels that are visible."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from pdatalog.common.arrays import Array, mask_of
from pdatalog.common.matrices import by_rows, columns_scaled, dense, holders, mapped, row_sums, rows_scaled, transposed
from pdatalog.common.matrix_relation import Matrix
from pdatalog.common.values import Value
from pdatalog.language.variants import FeatureVariant
from pdatalog.models.taxonomy import Taxonomy

# Up to this many classes have enough examples each for a weight per token and class.
_FEW_CLASSES = 40
# Pairs of document and class: every fold holds a belief about each, 80 MB at this size.
_MOST_DENSE_CELLS = 20_000_000
# A walk goes on with this chance. On a large graph, with labels near every document, it is cut short.
_ONWARD = 0.9
_STEPS, _STEPS_WHEN_LARGE = 8, 4
# Documents from which rounds and walks are cut short, to save time.
_LARGE = 100_000
# Labels for each class in use. With fewer, the linear view gains hardly anything for several times the time.
_LABELS_OF_A_CLASS = 8
# With fewer labels than this and `@spread`, it gains nothing on what the unlabelled documents teach.
FEW_LABELS = 400


class Scale(NamedTuple):
    # Whether there is room for a belief about every document and class.
    is_dense: bool
    is_large: bool


def scale_for(documents: int, classes: int) -> Scale:
    return Scale(classes <= _FEW_CLASSES or documents * classes <= _MOST_DENSE_CELLS, documents >= _LARGE)


@dataclass(eq=False)
class NeighbourFeature:
    """A feature rule that reads the model. `steps` lead to the neighbours, and `tail` from classes to tokens."""

    steps: tuple[Matrix, ...]
    # How much of each document's product of steps leads back to itself.
    self_loops: Array
    tail: Matrix

    @cached_property
    def keeps_classes(self) -> bool:
        size, width = self.tail.shape
        return size == width == self.tail.nnz and bool((self.tail.diagonal() == 1).all())

    def of_neighbours(self, values: Matrix) -> Matrix:
        """For each document, the sum of its neighbours' rows."""
        total = values
        for step in reversed(self.steps):
            total = step @ total
        if not self.self_loops.any():
            return total
        # What rounding leaves of a document's own share must not count as a neighbour.
        returned = rows_scaled(values, self.self_loops)
        total -= returned
        returned *= 8 * np.finfo(returned.dtype).eps
        total *= total > returned
        return total

    def pairs(self, rows: Array) -> Matrix:
        """These documents' neighbours, listed."""
        found = self.steps[0][rows] @ self.steps[1] if len(self.steps) > 1 else self.steps[0][rows]
        found.data[found.indices == rows.repeat(np.diff(found.indptr))] = 0
        found.eliminate_zeros()
        return found


@dataclass(eq=False)
class Feature:
    name: str
    variant: FeatureVariant
    tokens: Sequence[tuple[Value, ...]]
    counts: Matrix = None
    # A row for each class, which is like one more document filed there.
    descriptions: Matrix | None = None
    from_neighbours: list[NeighbourFeature] = field(default_factory=list)
    # Whether it holds coordinates, and not counts.
    is_signed: bool = False
    # What has been worked out from `counts` alone, which folds and rounds share.
    memo: dict[Any, Any] = field(default_factory=dict)

    def given(self, beliefs: Matrix) -> Matrix:
        """The counts that are expected if the documents have these classes."""
        total = self.counts
        for part in self.from_neighbours:
            counts = part.of_neighbours(beliefs)
            counts = counts if part.keeps_classes else by_rows(counts @ part.tail)
            total = counts if total is None else total + counts
        return total


class LabelPropagation:
    """Smooths values along the links, whichever way they point."""

    def __init__(self, edges: Matrix, scale: Scale) -> None:
        size = edges.shape[0]
        graph = mapped(edges + transposed(edges) + sparse.eye_array(size, dtype=edges.dtype, format="csr"), np.sign)
        evenness = 1 / np.sqrt(np.diff(graph.indptr))
        self.step = columns_scaled(rows_scaled(graph, _ONWARD * evenness), evenness)
        self._steps = _STEPS_WHEN_LARGE if scale.is_large else _STEPS
        self.is_empty = graph.nnz == size

    def walk(self, values: Array, rows: Array | None = None) -> Array:
        """For a few rows, the last steps are taken only in their neighbourhood."""
        wanted: list[tuple[Array, Matrix]] = []
        near = rows if rows is not None and len(values) >= _LARGE else None
        while near is not None and len(near) < len(values) / 2 and len(wanted) < self._steps:
            wanted.append((near, self.step[near]))
            near = np.flatnonzero(mask_of(wanted[-1][1].indices, len(values)))
        reached, restart = values, values * values.dtype.type(1 - _ONWARD)
        for _ in range(self._steps - len(wanted)):
            reached = self.step @ reached
            reached += restart
        for nearby, step in reversed(wanted):
            reached = reached.copy() if reached is values else reached
            reached[nearby] = step @ reached + restart[nearby]
        return reached if rows is None else reached[rows]


@dataclass(eq=False)
class Dataset:
    documents: Sequence[Value]
    taxonomy: Taxonomy
    # A row for each document, with a 1 for each of its labels.
    labels: Matrix
    features: dict[str, Feature]
    spread: LabelPropagation | None
    scale: Scale

    @property
    def size(self) -> int:
        return len(self.documents)

    @property
    def has_few_classes(self) -> bool:
        return self.taxonomy.size <= _FEW_CLASSES

    @property
    def suits_linear_view(self) -> bool:
        least = _LABELS_OF_A_CLASS * np.count_nonzero(holders(self.labels))
        return self.scale.is_dense and self.labels.nnz >= max(least, FEW_LABELS if self.spread else 0)

    @cached_property
    def labelled(self) -> Array:
        return np.flatnonzero(np.diff(self.labels.indptr))

    @property
    def reads_itself(self) -> bool:
        return any(feature.from_neighbours for feature in self.features.values())

    @cached_property
    def known(self) -> Matrix:
        """The beliefs before anything is inferred."""
        return dense(self.labels) if self.scale.is_dense else self.labels

    @cached_property
    def nearness(self) -> Matrix:
        """How much of each class's labels spreads to each document."""
        assert self.spread
        return mapped(self.spread.walk(self.known) if self.scale.is_dense else self.spread.step @ self.known, np.sqrt)

    def clamped(self, probabilities: Array) -> Array:
        """Beliefs: it overwrites the rows of the labelled documents."""
        probabilities[self.labelled] = dense(self.known[self.labelled])
        return probabilities

    def covered(self) -> Array:
        """Which documents have a token or a neighbour to be classified by."""
        found = np.zeros(self.size, bool) if self.spread is None else np.diff(self.spread.step.indptr) > 1
        everything = np.ones((self.size, 1), self.labels.dtype)
        for feature in self.features.values():
            if feature.counts is not None and feature.variant.use != "seed":
                found |= row_sums(mapped(feature.counts, np.abs)) > 0
            for part in feature.from_neighbours:
                found |= part.of_neighbours(everything)[:, 0] != 0
        return found
