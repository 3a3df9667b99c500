"""Graph algorithms on flat arrays. Node `n` has the successors `successors[starts[n]:starts[n + 1]]`."""

from collections.abc import Iterable, Mapping
from itertools import chain

import numpy as np

from pdatalog.common.arrays import Array, offsets, stable_order
from pdatalog.common.kernels import Kernel


def strong_components(starts: Array, successors: Array) -> tuple[Array, Array]:
    """The nodes in an order with successors first, and the number of each node's component in that order."""
    size = len(starts) - 1
    order, component = np.empty(size, np.int32), np.full(size, -1, np.int32)
    _tarjan(starts, successors, order, component, *np.zeros((5, size), np.int32))
    return order, component


def ordered_components[Item](graph: Mapping[Item, Iterable[Item]]) -> list[list[Item]]:
    """The components of a small graph, successors first. Successors that are not keys are ignored."""
    nodes = list(graph)
    number = {node: index for index, node in enumerate(nodes)}
    successors = [[number[other] for other in graph[node] if other in number] for node in nodes]
    starts = offsets(np.fromiter(map(len, successors), np.int32))
    _, component = strong_components(starts, np.fromiter(chain.from_iterable(successors), np.int32))
    members: list[list[Item]] = [[] for _ in range(component.max(initial=-1) + 1)]
    for node, index in zip(nodes, component.tolist()):
        members[index].append(node)
    return members


def grouped(sources: Array, targets: Array, size: int) -> tuple[Array, Array]:
    """The `starts` and `successors` of a list of edges."""
    return offsets(np.bincount(sources, minlength=size)), targets.take(stable_order(sources)).astype(np.int32)


def connected_components(starts: Array, successors: Array, joins: Array, shift: int = 0) -> Array:
    """For each node, the smallest node connected to it through nodes that the mask `joins` selects.

    The lowest `shift` bits of a successor are ignored.
    """
    leaders = np.arange(len(starts) - 1, dtype=np.int32)
    _union_find(starts, successors, shift, joins, leaders)
    return leaders


def reachable(starts: Array, successors: Array, seeds: Array) -> Array:
    """The mask of the nodes that those in the mask `seeds` lead to, themselves included."""
    reached, stack = seeds.copy(), np.empty(len(seeds), np.int32)
    if height := int(np.count_nonzero(seeds)):
        stack[:height] = seeds.nonzero()[0]
        _spread(starts, successors, reached, stack, height)
    return reached


@Kernel
def _spread(starts: Array, successors: Array, reached: Array, stack: Array, height: int) -> None:
    while height:
        height -= 1
        node = stack[height]
        for edge in range(starts[node], starts[node + 1]):
            if not reached[successors[edge]]:
                reached[successors[edge]] = True
                stack[height] = successors[edge]
                height += 1


@Kernel
def _union_find(starts: Array, successors: Array, shift: int, joins: Array, leaders: Array) -> None:
    for node in range(len(leaders)):
        if not joins[node]:
            continue
        for edge in range(starts[node], starts[node + 1]):
            one, other = node, successors[edge] >> shift
            while joins[other] and leaders[one] != leaders[other]:
                if leaders[one] < leaders[other]:
                    one, other = other, one
                above = leaders[one]
                leaders[one] = leaders[other]
                if above == one:
                    break
                one = above
    for node in range(len(leaders)):
        leaders[node] = leaders[leaders[node]]


@Kernel
def _tarjan(
    starts: Array,
    successors: Array,
    order: Array,
    component: Array,
    visit: Array,
    low: Array,
    cursor: Array,
    path: Array,
    waiting: Array,
) -> None:
    visited = finished = components = waiting_count = 0
    for root in range(len(order)):
        if visit[root]:
            continue
        path[0] = root
        depth = 0
        while depth >= 0:
            node = path[depth]
            if not visit[node]:
                visited += 1
                visit[node] = low[node] = visited
                cursor[node] = starts[node]
                waiting[waiting_count] = node
                waiting_count += 1
            edge, end = cursor[node], starts[node + 1]
            while edge < end and visit[successors[edge]]:
                other = successors[edge]
                if component[other] < 0 and low[other] < low[node]:
                    low[node] = low[other]
                edge += 1
            cursor[node] = edge
            if edge < end:
                depth += 1
                path[depth] = successors[edge]
                continue
            depth -= 1
            if low[node] == visit[node]:
                while component[node] < 0:
                    waiting_count -= 1
                    order[finished] = waiting[waiting_count]
                    component[order[finished]] = components
                    finished += 1
                components += 1
