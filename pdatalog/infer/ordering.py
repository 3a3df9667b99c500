"""The search for an order of elimination whose bags are small."""

import heapq
import math
import random
from collections.abc import Iterable, Iterator, Sequence
from importlib.util import find_spec
from itertools import count
from typing import TypeAlias

from pdatalog.infer import orders
from pdatalog.infer.problem import TooHard

Graph: TypeAlias = dict[int, set[int]]
# Each variable with the neighbours that it has when its turn comes.
Elimination: TypeAlias = list[tuple[int, set[int]]]

_MOST_LEVELS = 40
# The greedy order can be this far off, in bits of a bag's size, but not farther.
_HOPELESS_BITS = 64
_CELLS_NOT_WORTH_A_SEARCH = 1e6
_CELLS_PER_SECOND = 1e8
_SEARCH_SHARE = 0.15
_LONGEST_SEARCH = 2.5
# What an attempt costs per vertex of the graph, roughly, in seconds.
_ATTEMPT_SECONDS = 1.5e-4
_FLOWCUTTER_STEPS = 20_000


def find_order(sizes: Sequence[int], scopes: Iterable[Sequence[int]], last: int | None, cells: float) -> list[int]:
    """An order that ends with `last`. The effort depends on the best cost so far and on the `cells` allowed."""
    graph: Graph = {}
    for scope in scopes:
        for variable in scope:
            graph.setdefault(variable, set()).update(scope)
    for variable, neighbours in graph.items():
        neighbours.discard(variable)
    best = _greedy(graph, sizes, None)
    peeled = next((i for i, (_, neighbours) in enumerate(best) if len(neighbours) > 2), len(best))
    cost = _cost(best[peeled:], sizes)
    if cost > _CELLS_NOT_WORTH_A_SEARCH:
        core: Graph = {variable: set[int]() for variable, _ in best[peeled:]}
        for variable, neighbours in [*graph.items(), *((None, rest) for _, rest in best[:peeled])]:
            inside = neighbours & core.keys()
            for member in inside if variable is None else {variable} & core.keys():
                core[member] |= inside - {member}
        spent = 0.0
        for attempt, candidate in enumerate(_candidates(core, sizes), 1):
            if (candidate_cost := _cost(candidate, sizes)) < cost:
                best[peeled:], cost = candidate, candidate_cost
            spent += _ATTEMPT_SECONDS * (len(core) + 20)
            allowed = min(_SEARCH_SHARE * min(cost, cells) / _CELLS_PER_SECOND, _LONGEST_SEARCH)
            if attempt >= 2 and (spent > allowed or cost > cells * max(3.0, 1e4 / attempt**2)):
                break
    order = [variable for variable, _ in best]
    return order if last not in graph or last is None else _rerooted(best, last)


def bag_cells(variables: Iterable[int], sizes: Sequence[int]) -> int:
    cells, levels = 1, 0
    for variable in variables:
        if sizes[variable]:
            cells *= sizes[variable]
        else:
            levels += 1
    return cells * orders.count(min(levels, _MOST_LEVELS))


def _cost(elimination: Elimination, sizes: Sequence[int]) -> float:
    return float(min(sum([bag_cells((variable, *rest), sizes) for variable, rest in elimination]), 10**300))


def _greedy(original: Graph, sizes: Sequence[int], ties: random.Random | None) -> Elimination:
    """The smallest bag first; or, given a source of tie-breaks, the fewest new edges first."""
    graph = {variable: set(neighbours) for variable, neighbours in original.items()}

    def score(variable: int) -> tuple[float, float, int]:
        neighbours = graph[variable]
        if len(neighbours) > _HOPELESS_BITS:
            return math.inf, len(neighbours), variable
        if ties is None:
            return bag_cells(neighbours, sizes) * (sizes[variable] or 3), 0, variable
        missing = sum([len(neighbours - graph[other]) - 1 for other in neighbours])
        return missing, ties.random(), variable

    scores = {variable: score(variable) for variable in graph}
    heap = list(scores.values())
    heapq.heapify(heap)
    elimination = []
    while graph:
        entry = heapq.heappop(heap)
        variable = entry[2]
        if scores.get(variable) is not entry:
            continue
        del scores[variable]
        neighbours = graph.pop(variable)
        if ties is None and entry[0] > 2.0**_HOPELESS_BITS:
            raise TooHard(f"a table of more than 10^19 cells, with {len(graph):,} variables still to go")
        elimination.append((variable, neighbours))
        for other in neighbours:
            graph[other] |= neighbours
            graph[other] -= {other, variable}
        touched = neighbours.union(*[graph[other] for other in neighbours]) if ties and entry[0] else neighbours
        for other in touched:
            scores[other] = score(other)
            heapq.heappush(heap, scores[other])
    return elimination


def _candidates(core: Graph, sizes: Sequence[int]) -> Iterator[Elimination]:
    """Each is bounded by work and not by the clock, so that runs repeat."""
    if not find_spec("goatd"):
        yield from (_greedy(core, sizes, random.Random(seed)) for seed in count())
    import goatd

    for seed in count():
        names = sorted(core)
        random.Random(seed).shuffle(names)
        number = {name: index for index, name in enumerate(names)}
        graph = goatd.Graph(len(names), [(number[a], number[b]) for a in names for b in core[a] if a < b])
        if seed % 2:
            tree = goatd.decompose(graph, order="flowcutter", steps=_FLOWCUTTER_STEPS)
        else:
            tree = goatd.decompose(graph, order="minfill", seed=seed)
        bags = [[names[index] for index in bag] for bag in tree.bags]
        yield _eliminate(core, _leaves_first(bags, tree.edges, 0))


def _leaves_first(bags: Sequence[Iterable[int]], edges: Iterable[tuple[int, int]], root: int) -> list[int]:
    """The order of elimination that a tree decomposition stands for. It ends with the root's first variable."""
    adjacent: list[list[int]] = [[] for _ in bags]
    for one, other in edges:
        adjacent[one].append(other)
        adjacent[other].append(one)
    backwards: dict[int, None] = {}
    seen, stack = set(), [*range(len(bags)), root]
    while stack:
        if (bag := stack.pop()) not in seen:
            seen.add(bag)
            backwards.update(dict.fromkeys(bags[bag]))
            stack += adjacent[bag]
    return list(reversed(backwards))


def _eliminate(graph: Graph, order: list[int]) -> Elimination:
    turn = {variable: index for index, variable in enumerate(order)}
    later = {variable: {other for other in graph[variable] if turn[other] > turn[variable]} for variable in order}
    for variable in order:
        if later[variable]:
            following = min(later[variable], key=turn.__getitem__)
            later[following] |= later[variable] - {following}
    return list(later.items())


def _rerooted(elimination: Elimination, last: int) -> list[int]:
    turn = {variable: index for index, (variable, _) in enumerate(elimination)}
    edges = [(index, min(map(turn.__getitem__, rest))) for index, (_, rest) in enumerate(elimination) if rest]
    bags = [[variable, *sorted(rest, key=turn.__getitem__, reverse=True)] for variable, rest in elimination]
    return _leaves_first(bags, edges, turn[last])
