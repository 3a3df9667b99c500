"""Which nodes a source can reach with at least some probability, judged by the bridges on the way.

Peeling the leaves off a graph leaves its cycles. Every path across a peeled edge must cross that edge, so the product
of their probabilities bounds what lies beyond, and nothing beyond bears on what lies before.
"""

from typing import NamedTuple

import numpy as np

from pdatalog.common.arrays import Array, ranges
from pdatalog.common.graphs import connected_components, grouped
from pdatalog.common.kernels import Kernel


class Reach(NamedTuple):
    """An island is what cycles hold together. Each pair of arrays has the starts and members of groups."""

    island_of: Array
    members: tuple[Array, Array]
    bridges: tuple[Array, Array]
    bridge_chances: Array
    successors: tuple[Array, Array]

    def within(self, sources: Array, floor: float) -> tuple[Array, Array]:
        """Pairs of a source and a node, among them all that the source reaches with the probability `floor`."""
        origins, islands = sources, self.island_of[sources]
        before, bounds = np.full(len(sources), -1), np.ones(len(sources))
        # The way back to a source may lead through any successor, however unlikely.
        rows, places = _expanded(self.successors[0], sources)
        pairs = [(sources[rows], self.successors[1][places])]
        while len(origins):
            rows, places = _expanded(self.members[0], islands)
            pairs.append((origins[rows], self.members[1][places]))
            rows, places = _expanded(self.bridges[0], islands)
            bounds = bounds[rows] * self.bridge_chances[places]
            kept = np.flatnonzero((bounds >= floor) & (self.bridges[1][places] != before[rows]))
            origins, before, bounds = origins[rows[kept]], islands[rows[kept]], bounds[kept]
            islands = self.bridges[1][places[kept]]
        return np.concatenate([pair[0] for pair in pairs]), np.concatenate([pair[1] for pair in pairs])


def reach_of(sources: Array, targets: Array, chances: Array, events: Array, size: int) -> Reach:
    """Edges with different `events` are independent. Each ordered pair of nodes has at most one edge."""
    keys = np.minimum(sources, targets).astype(np.int64) * size + np.maximum(sources, targets)
    links, link_of = np.unique(keys, return_inverse=True)
    # An edge that shares an event with another link is taken to be certain.
    uses = np.unique(events.astype(np.int64) * len(links) + link_of)
    owners, counts = np.unique(uses // len(links), return_counts=True)
    chances = np.where(counts[owners.searchsorted(events)] > 1, 1, chances)
    low, high = (end.astype(np.int32) for end in np.divmod(links[links // size != links % size], size))
    degrees = np.bincount(np.append(low, high), minlength=size)
    neighbours = np.zeros(size, np.int32)
    np.bitwise_xor.at(neighbours, np.append(low, high), np.append(high, low))
    _peel(degrees, neighbours)
    island_of = connected_components(*grouped(low, high, size), degrees > 0)
    crossing = np.flatnonzero(island_of[sources] != island_of[targets])
    starts, order = grouped(island_of[sources[crossing]], crossing, size)
    members, bridges = grouped(island_of, np.arange(size), size), (starts, island_of[targets[order]])
    return Reach(island_of, members, bridges, chances[order], grouped(sources, targets, size))


def _expanded(starts: Array, groups: Array) -> tuple[Array, Array]:
    counts = starts[groups + 1] - starts[groups]
    return np.arange(len(groups)).repeat(counts), ranges(starts[groups], counts)


@Kernel
def _peel(degrees: Array, neighbours: Array) -> None:
    """`neighbours` has the exclusive or of each node's neighbours, which for a leaf is the one that it has."""
    for start in range(len(degrees)):
        node = start
        while degrees[node] == 1:
            other = neighbours[node]
            degrees[node] = 0
            degrees[other] -= 1
            neighbours[other] ^= node
            node = other
