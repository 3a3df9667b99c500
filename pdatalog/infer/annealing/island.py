"""One island: sequential Monte Carlo on 512 worlds along a path, and then a count of what holds in them."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.infer.annealing.circuit import Circuit
from pdatalog.infer.annealing.cluster_move import Proposal, cluster_move, empty_proposal
from pdatalog.infer.annealing.flip_move import Sites, flip_move, sites_of
from pdatalog.infer.annealing.paths import Schedule, schedule_of
from pdatalog.infer.annealing.vectors import WORDS, WORLDS, bit_rows, every, inlined, kernel, load, population, store
from pdatalog.infer.annealing.worlds import Worlds, draw_forward, empty_worlds, find_used, scaled, uniform

_ROUNDS_PER_STEP = 2
# Enough vectors at a time to hide the wait for each.
_TILE_ROWS = 8
# The worlds are resampled once their weights leave them worth less than this share of their number.
_LEAST_WORTH = 0.8
# Steps times literals in one call of a kernel, which keeps the deadline and Ctrl-C quick.
_WORK_PER_CALL = 300_000
# What a step takes for each literal or event, literal within a cycle, site, and reader of a site; and besides.
_SECONDS_PER_PART, _SECONDS_PER_STEP = (7e-8, 4e-7, 1.5e-6, 6e-7), 1e-5


class Course(NamedTuple):
    """What an island is to do: so many steps along a path, and so many more at its end, in which it counts."""

    log_lifts: Array
    steps: int
    counts: int
    seed: tuple[int, ...]


class Island(NamedTuple):
    """`exp(log_evidence)` is an unbiased estimate, and so is its product with a share."""

    log_evidence: float
    # For each slot: the share of the counted worlds in which it held, and of the 512 in which it ever changed.
    shares: Array
    mobility: Array
    # For each query, the variance that the counts' own noise gives its share, as the two halves of them show it.
    noise: Array


class _Population(NamedTuple):
    # Of each world, with a mean of 1.
    weights: Array
    # For each outcome, the factor by which the latest step changed its chance.
    ratios: Array
    # Worlds to be copied, and those that they replace.
    sources: Array
    targets: Array
    tile: Array


class _Tally(NamedTuple):
    counts: Array
    ever_true: Array
    ever_false: Array


def run_island(circuit: Circuit, course: Course, is_over: Callable[[], bool]) -> Island | None:
    """None if it was stopped."""
    random, schedule = np.random.default_rng(course.seed), schedule_of(circuit, course.log_lifts, course.steps)
    worlds, crowd = _forward_sample(circuit, course.log_lifts, random)
    moves = empty_proposal(circuit), sites_of(circuit, [circuit.chances, worlds.chances], random)
    log_evidence, steps = 0.0, len(schedule.slacks)
    per_call = 1 + _WORK_PER_CALL // (len(circuit.literals) + circuit.slots + 1)
    for first in range(1, steps, per_call):
        if is_over():
            return None
        log_evidence += _anneal(circuit, worlds, *moves, crowd, schedule, first, min(first + per_call, steps))
        if log_evidence == -math.inf:
            return Island(
                log_evidence, np.zeros(circuit.slots), np.zeros(circuit.slots), np.zeros(len(circuit.queries))
            )
    tally = _Tally(*[bit_rows(circuit.slots) for _ in _Tally._fields])
    half, shares = -(-course.counts // 2), []
    for _ in range(2):
        tally.counts[:] = 0
        for first in range(0, half, per_call):
            if is_over():
                return None
            _count(circuit, worlds, *moves, tally, min(per_call, half - first))
        shares.append(tally.counts.sum(axis=1) / (WORLDS * half))
    changed = np.bitwise_count((tally.ever_true & tally.ever_false).view(np.uint64)).sum(axis=1)
    noise = np.square((shares[0] - shares[1])[circuit.queries] / 2)
    return Island(log_evidence, (shares[0] + shares[1]) / 2, changed / WORLDS, noise)


def step_seconds(circuit: Circuit) -> float:
    """About what a step takes on one processor. It depends on the sizes alone, so that a seed repeats a run."""
    sites, watches = sites_of(circuit, [circuit.chances], np.random.default_rng(0)).atoms, np.diff(circuit.watch_starts)
    counts = len(circuit.literals) + circuit.events, watches[circuit.is_cyclic].sum(), len(sites), watches[sites].sum()
    return float(np.dot(_SECONDS_PER_PART, counts)) + _SECONDS_PER_STEP


def island_bytes(circuit: Circuit) -> int:
    """A row of bits for each literal and rule, and nine for each slot, which may also have a row of doubles."""
    return WORLDS // 8 * (len(circuit.literals) + len(circuit.heads) + 17 * circuit.slots)


def hits(circuit: Circuit, log_lifts: Array, seed: tuple[int, ...]) -> Array:
    """For each observation, in how many worlds of a forward sample it holds."""
    truths, literals = _forward_sample(circuit, log_lifts, np.random.default_rng(seed))[0].truths, circuit.observations
    counts = np.bitwise_count(truths[literals >> 1].view(np.uint64)).sum(axis=1)
    return np.where(literals & 1, WORLDS - counts, counts)


def _forward_sample(circuit: Circuit, log_lifts: Array, random: np.random.Generator) -> tuple[Worlds, _Population]:
    worlds = empty_worlds(circuit, random)
    sources, targets = np.zeros((2, WORLDS), np.int64)
    crowd = _Population(np.ones(WORLDS), np.ones(len(log_lifts)), sources, targets, bit_rows(WORDS * _TILE_ROWS))
    _set_height(circuit, worlds, log_lifts, 1.0, crowd.ratios)
    draw_forward(circuit, worlds, 0, 0)
    return worlds, crowd


@kernel
def _anneal(
    circuit: Circuit,
    worlds: Worlds,
    proposal: Proposal,
    sites: Sites,
    crowd: _Population,
    schedule: Schedule,
    first: int,
    end: int,
) -> float:
    """Takes these steps. Returns the logarithm of the factor by which they change the worlds' total weight."""
    log_factor, weights = 0.0, crowd.weights
    for step in range(first, end):
        if schedule.heights[step] < schedule.heights[step - 1]:
            _lower(circuit, worlds, crowd, schedule.log_lifts, schedule.heights[step])
        else:
            _tighten(circuit, worlds, weights, schedule.condition_slacks[step], schedule.slacks[step])
        mean = square = 0.0
        for world in range(WORLDS):
            mean += weights[world] / WORLDS
        if not mean > 0:
            return -math.inf
        log_factor += math.log(mean)
        for world in range(WORLDS):
            weights[world] /= mean
            # The moves assume that each world is possible.
            square += weights[world] ** 2 / WORLDS if weights[world] else math.inf
        if square * _LEAST_WORTH > 1 or step == len(schedule.slacks) - 1:
            _resample(circuit, worlds, crowd)
        _move(circuit, worlds, proposal, sites)
    return log_factor


@kernel
def _count(circuit: Circuit, worlds: Worlds, proposal: Proposal, sites: Sites, tally: _Tally, times: int) -> None:
    for _ in range(times):
        _move(circuit, worlds, proposal, sites)
        draw_forward(circuit, worlds, circuit.informed_choices, circuit.informed_components)
        for slot in range(len(worlds.truths)):
            truth = load(worlds.truths, slot)
            store(tally.counts, slot, load(tally.counts, slot) + population(truth))
            store(tally.ever_true, slot, load(tally.ever_true, slot) | truth)
            store(tally.ever_false, slot, load(tally.ever_false, slot) | ~truth)


@inlined
def _move(circuit: Circuit, worlds: Worlds, proposal: Proposal, sites: Sites) -> None:
    for _ in range(_ROUNDS_PER_STEP):
        cluster_move(circuit, worlds, proposal)
        flip_move(circuit, worlds, sites)


@inlined
def _tighten(circuit: Circuit, worlds: Worlds, weights: Array, condition_slack: float, slack: float) -> None:
    for number, literal in enumerate(circuit.observations):
        before, after = worlds.literal_weights[literal ^ 1], condition_slack if number < circuit.conditions else slack
        worlds.literal_weights[literal ^ 1] = after
        for word in range(WORDS if after < before else 0):
            broken = ~worlds.truths[literal >> 1, word] ^ -np.int64(literal & 1)
            store(weights, word, scaled(load(weights, word), broken, after / before))


@inlined
def _lower(circuit: Circuit, worlds: Worlds, crowd: _Population, log_lifts: Array, height: float) -> None:
    """Only the used choices change a world's weight, as the next move draws the others again."""
    find_used(circuit, worlds)
    _set_height(circuit, worlds, log_lifts, height, crowd.ratios)
    for word in range(WORDS):
        weights = load(crowd.weights, word)
        for choice in range(circuit.informed_choices):
            first, end = circuit.choice_starts[choice], circuit.choice_starts[choice + 1]
            none, undecided = circuit.component_starts[0] + choice, worlds.used[first, word]
            if undecided and (crowd.ratios[first] != 1 or crowd.ratios[none] != 1 or end > first + 1):
                for slot in range(first, end):
                    weights = scaled(weights, undecided & worlds.truths[slot, word], crowd.ratios[slot])
                    undecided &= ~worlds.truths[slot, word]
                weights = scaled(weights, undecided, crowd.ratios[none])
        store(crowd.weights, word, weights)


@kernel
def _set_height(circuit: Circuit, worlds: Worlds, log_lifts: Array, height: float, ratios: Array) -> None:
    """Sets the chances, and `ratios` to the factors by which they change."""
    for choice in range(len(circuit.choice_starts) - 1):
        first, end = np.int64(circuit.choice_starts[choice]), np.int64(circuit.choice_starts[choice + 1])
        none, total, later = np.int64(circuit.component_starts[0]) + choice, 0.0, 0.0
        for position in range(first, end + 1):
            outcome = position if position < end else none
            ratios[outcome] = circuit.chances[outcome]
            if log_lifts[outcome]:
                ratios[outcome] *= math.exp(height * log_lifts[outcome])
            total += ratios[outcome]
        for position in range(end, first - 1, -1):
            outcome = position if position < end else none
            chance = ratios[outcome] / total
            later += chance
            ratios[outcome], worlds.chances[outcome] = chance / worlds.chances[outcome] if chance else 1.0, chance
            if position < end:
                worlds.odds[outcome], worlds.fails[outcome] = chance / later if chance else 0.0, worlds.chances[none]


@inlined
def _resample(circuit: Circuit, worlds: Worlds, crowd: _Population) -> None:
    """Systematically: each world gets a copy for each whole number that its share of the running total passes."""
    total, passed, copies, vacancies = uniform(worlds), 0, 0, 0
    for world in range(WORLDS):
        total += crowd.weights[world]
        crowd.weights[world] = 1
        if int(total) == passed:
            crowd.targets[vacancies] = world
            vacancies += 1
        for _ in range(passed + 1, min(int(total), WORLDS)):
            crowd.sources[copies] = world
            copies += 1
        passed = int(total)
    _copy_worlds(worlds.truths, circuit.component_starts[circuit.informed_components], crowd, min(copies, vacancies))


@inlined
def _copy_worlds(truths: Array, slots: int, crowd: _Population, copies: int) -> None:
    """A tile of slots is transposed, so that one vector holds the same word of several slots."""
    tile = crowd.tile
    for first in range(0, slots, _TILE_ROWS * WORDS):
        size = min(int(slots) - first, _TILE_ROWS * WORDS)
        for slot in range(size):
            for word in range(WORDS):
                tile[word * _TILE_ROWS + slot // WORDS, slot % WORDS] = truths[first + slot, word]
        for copy in range(copies):
            source, target = crowd.sources[copy], crowd.targets[copy]
            for row in range(_TILE_ROWS):
                given = load(tile, (source >> 6) * _TILE_ROWS + row) >> every(source & 63)
                place = (target >> 6) * _TILE_ROWS + row
                differs = (given ^ load(tile, place) >> every(target & 63)) & every(1)
                store(tile, place, load(tile, place) ^ differs << every(target & 63))
        for slot in range(size):
            for word in range(WORDS):
                truths[first + slot, word] = tile[word * _TILE_ROWS + slot // WORDS, slot % WORDS]
