"""The classes of a model, and what lies above each."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from pdatalog.common import limits
from pdatalog.common.arrays import Array, owners
from pdatalog.common.errors import Cell, DataError, Place
from pdatalog.common.matrices import mapped, shares, summed, without_zeros
from pdatalog.common.matrix_relation import Matrix
from pdatalog.common.values import Value, spell, spell_cycle


class Taxonomy:
    """`parents` has a row for each class. Without any edge, the classes are a flat list."""

    def __init__(self, classes: Sequence[Value], parents: Array, children: Array, place: Place | Cell | None = None):
        self.classes, self.size = classes, len(classes)
        self.parents = mapped(summed(children, parents, None, (self.size, self.size), np.float32), np.sign)
        self.is_flat = not self.parents.nnz
        self.depths = self._depths(place)
        roots = np.flatnonzero(self.depths == 0)
        # The class above all others, if there is one.
        self.root = int(roots[0]) if len(roots) == 1 and not self.is_flat else None

    @cached_property
    def _ways_up(self) -> Matrix:
        """The share of each class's ways up that pass each ancestor, or itself."""
        step = shares(self.parents)
        total = reached = sparse.eye_array(self.size, dtype=np.float32, format="csr")
        while (reached := reached @ step).nnz:
            total = total + reached
        return total

    @cached_property
    def paths(self) -> Matrix:
        """The ways up without a single root, which tells nothing apart."""
        return self._ways_past([] if self.root is None else [self.root])

    @cached_property
    def mean_paths(self) -> Matrix:
        return shares(self.paths)

    @cached_property
    def ancestors(self) -> Matrix:
        """For each class, itself and all above it."""
        return mapped(self._ways_up, np.sign)

    @cached_property
    def trunk(self) -> list[int]:
        """The classes from a single root down to the first fork, or else to the last one that has a child."""
        trunk = [] if self.root is None else [self.root]
        while trunk and len(below := self._children(trunk[-1])) == 1 and len(self._children(below[0])):
            trunk.append(int(below[0]))
        return trunk

    @cached_property
    def lineage(self) -> Matrix:
        """For each class, itself and its ancestors below the first fork."""
        return mapped(self._ways_past(self.trunk), np.sign)

    @cached_property
    def top_level(self) -> Matrix:
        """Each class's ancestors just below the first fork, or among several roots. One on the trunk has itself."""
        if not self.trunk:
            return self.lineage[:, np.flatnonzero(self.depths == 0)]
        return self.lineage[:, np.union1d(self.trunk, self._children(self.trunk[-1]))]

    def _children(self, parent: int) -> Array:
        return owners(self.parents.indptr)[self.parents.indices == parent]

    def _ways_past(self, ancestors: list[int]) -> Matrix:
        """The ways up, in which each of these is left only to itself."""
        ways = self._ways_up
        is_kept = ~np.isin(ways.indices, ancestors) | (ways.indices == owners(ways.indptr))
        return without_zeros(mapped(ways, lambda passing: passing * is_kept))

    def _depths(self, place: Place | Cell | None) -> Array:
        """The length of the longest way up."""
        depths, below = np.zeros(self.size, np.int32), np.ones(self.size, bool)
        while (lower := self.parents @ below > 0).any():
            if (lower == below).all():
                raise self._cycle_error(below, place)
            depths[below := lower] += 1
            if depths.max() > limits.HIERARCHY_DEPTH:
                raise DataError(f"the hierarchy is more than {limits.HIERARCHY_DEPTH} levels deep", place)
        return depths

    def _cycle_error(self, stuck: Array, place: Place | Cell | None) -> DataError:
        seen, node = dict[int, int](), int(stuck.argmax())
        while node not in seen:
            seen[node] = len(seen)
            above = self.parents.indices[self.parents.indptr[node] : self.parents.indptr[node + 1]]
            node = int(above[stuck[above]][0])
        names = [spell(self.classes[each]) for each in reversed(list(seen)[seen[node] :])]
        hint = "remove one of these edges, or make it a cross-link"
        return DataError(f"the subcategories form a cycle: {spell_cycle(names)}", place, hint)
