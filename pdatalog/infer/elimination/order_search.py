"""The search for an order of elimination whose bags are small."""

import heapq
import math
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib.util import find_spec
from itertools import count

lazy import goatd

from pdatalog.infer.elimination import weak_orders
from pdatalog.infer.problem import OutOfTime, TooHard
from pdatalog.infer.settings import poll

type Graph = dict[int, set[int]]
# Each variable with the neighbours that it has when its turn comes.
type Elimination = list[tuple[int, set[int]]]

# A bag with more is hopeless anyway, and its count of cells could overflow.
_MOST_LEVELS = 40
# The greedy order can be this far off, in bits of a bag's size, but not farther.
_HOPELESS_BITS = 64
# These are summed sooner than a better order is found.
_CELLS_NOT_WORTH_A_SEARCH = 1e6
# A rough speed of numpy on large tables.
CELLS_PER_SECOND = 2e8
# The search takes at most this share of the time that it could save, and not much more than these seconds.
_SEARCH_SHARE = 0.4
_LONGEST_SEARCH_SECONDS = 0.7
# The attempts are random, so one or two say little.
_FEWEST_ATTEMPTS = 8
# If those leave the cost this many times too high, more will not do.
_BEYOND_A_SEARCH = 500
# FlowCutter searches a small graph exhaustively, for up to seconds, whatever its steps.
_SOLVED_OPTIMALLY = 32
# What an attempt costs for each vertex of the graph, roughly.
_ATTEMPT_SECONDS = 2e-5


def find_order(sizes: Sequence[int], scopes: Iterable[Sequence[int]], last: int | None, cells: float) -> Elimination:
    """An order that ends with `last`. The effort depends on the best cost so far and on the `cells` allowed."""
    greedy = _smallest_bag_first(graph := _graph_of(scopes), sizes)
    peeled = next((turn for turn, (_, neighbours) in enumerate(greedy) if len(neighbours) > 2), len(greedy))
    best = greedy[peeled:]
    cost = _cost(best, sizes)
    if cost > _CELLS_NOT_WORTH_A_SEARCH:
        core, first = _remainder(graph, greedy[:peeled]), best
        # The other ways count variables, which says little when their sizes differ.
        weighted = min(sizes[variable] for variable in core) > 0 and max(sizes[variable] for variable in core) > 2
        for attempt in count(1):
            chance = random.Random(attempt - 1)
            if weighted and attempt > _FEWEST_ATTEMPTS:
                candidate = _refilled(core, best, sizes, chance)
            else:
                candidate = _finished(core, first, attempt - 1, chance)
            if (candidate_cost := _cost(candidate, sizes)) < cost:
                best, cost = candidate, candidate_cost
            allowed = min(_SEARCH_SHARE * min(cost, cells) / CELLS_PER_SECOND, _LONGEST_SEARCH_SECONDS)
            spent = attempt * _ATTEMPT_SECONDS * (len(best) + 20)
            allowed *= cost < _BEYOND_A_SEARCH * cells
            if spent > 2 * _LONGEST_SEARCH_SECONDS or (attempt >= _FEWEST_ATTEMPTS and spent > allowed):
                break
    elimination = greedy[:peeled] + best
    return _eliminate(graph, _rerooted(elimination, last)) if last in graph else elimination


def sweeps(scopes: Iterable[Sequence[int]], last: int | None) -> Iterator[list[int]]:
    """Orders that end with `last` and seldom multiply two large tables."""
    graph = _graph_of(scopes)
    for seed in count():
        order = _sweep(graph, random.Random(seed))
        yield _rerooted(_eliminate(graph, order), last) if last in graph else order


def rough_cells(sizes: Sequence[int], scopes: Iterable[Sequence[int]]) -> float:
    """What the greedy order costs, which a search may improve on."""
    try:
        return _cost(_smallest_bag_first(_graph_of(scopes), sizes), sizes)
    except OutOfTime:
        raise
    except TooHard:
        return math.inf


def _graph_of(scopes: Iterable[Sequence[int]]) -> Graph:
    graph: Graph = {}
    for scope in scopes:
        for variable in scope:
            graph.setdefault(variable, set()).update(scope)
            graph[variable].discard(variable)
    return graph


def bag_cells(variables: Iterable[int], sizes: Sequence[int]) -> int:
    cells, levels = 1, 0
    for variable in variables:
        if sizes[variable]:
            cells *= sizes[variable]
        else:
            levels += 1
    return cells * weak_orders.count(min(levels, _MOST_LEVELS))


def _cost(elimination: Elimination, sizes: Sequence[int]) -> float:
    return float(min(sum([bag_cells((variable, *rest), sizes) for variable, rest in elimination]), 10**300))


def _smallest_bag_first(original: Graph, sizes: Sequence[int]) -> Elimination:
    graph = _remainder(original, [])

    def cells(variable: int) -> float:
        neighbours = graph[variable]
        return math.inf if len(neighbours) > _HOPELESS_BITS else bag_cells(neighbours, sizes) * (sizes[variable] or 3)

    return _lowest_first(graph, cells)


def _refilled(core: Graph, best: Elimination, sizes: Sequence[int], chance: random.Random) -> Elimination:
    """The best order so far, with its part around some variable done again by weighted min-fill, at random."""
    order = _rerooted(best, chance.choice(sorted(core)))
    start = _eliminate(core, order)[: int(len(order) * chance.uniform(0.5, 0.95))]
    graph = _remainder(core, start)
    noise = {variable: chance.uniform(1, 2) for variable in graph}

    def fill(variable: int) -> float:
        neighbours, size = graph[variable], sizes.__getitem__
        # A bag that is hopeless anyway is not worth the square of its size.
        if len(neighbours) > _HOPELESS_BITS:
            return 2.0**_HOPELESS_BITS
        pairs = [size(other) * (sum(map(size, neighbours - graph[other])) - size(other)) for other in neighbours]
        return noise[variable] * sum(pairs)

    return start + _lowest_first(graph, fill)


def _lowest_first(graph: Graph, score: Callable[[int], float]) -> Elimination:
    """It uses up the graph. A score is renewed when a neighbour goes."""
    scores = {variable: (score(variable), variable) for variable in graph}
    heap = list(scores.values())
    heapq.heapify(heap)
    elimination = []
    while graph:
        lowest, variable = entry = heapq.heappop(heap)
        if scores[variable] is not entry:
            continue
        if lowest > 2.0**_HOPELESS_BITS:
            raise TooHard("a table of more than 10^19 cells, which no memory holds")
        neighbours = _remove(graph, variable)
        elimination.append((variable, neighbours))
        for other in neighbours:
            scores[other] = score(other), other
            heapq.heappush(heap, scores[other])
    return elimination


def _remove(graph: Graph, variable: int) -> set[int]:
    poll()
    neighbours = graph.pop(variable)
    for other in neighbours:
        graph[other] |= neighbours
        graph[other] -= {other, variable}
    return neighbours


def _remainder(original: Graph, done: Elimination) -> Graph:
    graph = {variable: set(neighbours) for variable, neighbours in original.items()}
    for variable, _ in done:
        _remove(graph, variable)
    return graph


def _finished(core: Graph, greedy: Elimination, attempt: int, chance: random.Random) -> Elimination:
    """The start of the greedy order, finished in another way. Each is bounded by work, so that runs repeat."""
    way = _decompose if attempt % 2 and find_spec("goatd") else _sweep
    start = greedy[: int(len(greedy) * 0.7 * chance.random() ** 2) if attempt >= 4 else 0]
    rest = _remainder(core, start)
    return start + _eliminate(rest, way(rest, chance))


def _sweep(graph: Graph, chance: random.Random) -> list[int]:
    """Grows one region from a far vertex and keeps its border short, which suits meshes."""
    order: list[int] = []
    reached: set[int] = set()
    for seed in chance.sample(sorted(graph), len(graph)):
        if seed in reached:
            continue
        *_, start = _distances(graph, seed)
        distance, border = _distances(graph, start), {start}
        reached.add(start)
        while border:
            poll()
            variable = min(border, key=lambda each: (len(graph[each] - reached), distance[each], chance.random()))
            order.append(variable)
            border ^= graph[variable] - reached | {variable}
            reached |= graph[variable]
    return order


def _distances(graph: Graph, start: int) -> dict[int, int]:
    distance, queue = {start: 0}, [start]
    for variable in queue:
        for other in graph[variable].difference(distance):
            distance[other] = distance[variable] + 1
            queue.append(other)
    return distance


def _decompose(graph: Graph, chance: random.Random) -> list[int]:
    names = chance.sample(sorted(graph), len(graph))
    number = {name: index for index, name in enumerate(names)}
    numbered = goatd.Graph(len(names), [(number[a], number[b]) for a in names for b in graph[a] if a < b])
    if len(names) > _SOLVED_OPTIMALLY and chance.random() < 0.5:
        tree = goatd.decompose(numbered, order="flowcutter", steps=1)
    else:
        tree = goatd.decompose(numbered, order="minfill", seed=chance.getrandbits(32))
    return _leaves_first([[names[index] for index in bag] for bag in tree.bags], tree.edges, 0)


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
        poll()
        if later[variable]:
            following = min(later[variable], key=turn.__getitem__)
            later[following] |= later[variable] - {following}
    return list(later.items())


def _rerooted(elimination: Elimination, last: int) -> list[int]:
    turn = {variable: index for index, (variable, _) in enumerate(elimination)}
    edges = [(index, min(map(turn.__getitem__, rest))) for index, (_, rest) in enumerate(elimination) if rest]
    bags = [[variable, *sorted(rest, key=turn.__getitem__, reverse=True)] for variable, rest in elimination]
    return _leaves_first(bags, edges, turn[last])
