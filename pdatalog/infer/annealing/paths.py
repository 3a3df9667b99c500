"""The ways from a distribution that is easy to draw from to the one given the evidence.

On every path the weight of breaking an observation, its *slack*, falls from 1 to 0. A path may also start with the
outcomes that help the evidence *lifted* above their chances, and then lower them.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pdatalog.common.arrays import Array, mask_of, owners
from pdatalog.common.graphs import grouped, reachable
from pdatalog.common.kernels import Kernel
from pdatalog.infer.annealing.circuit import Circuit
from pdatalog.infer.problem import ImpossibleEvidence

# Shares of the steps: the most that lowering may take, and what tightening the conditions takes.
_MOST_FOR_LOWERING, _SHARE_FOR_CONDITIONS = 0.85, 0.15
# The share of the lowering that is spread evenly over the heights, and not by how much the chances move.
_EVENLY = 0.3
# A cost counts shared parts again and again, and must not overflow into meaning "impossible".
_MOST_COST = 1e200


class Schedule(NamedTuple):
    """The start and each step. An outcome's weight is its chance times its lift to the power of the height."""

    log_lifts: Array
    condition_slacks: Array
    slacks: Array
    heights: Array


def schedule_of(circuit: Circuit, log_lifts: Array, steps: int) -> Schedule:
    """The conditions are tightened, then the evidence, and then the lifts are lowered."""
    heights, choices = np.linspace(1, 0, 33 if log_lifts.any() else 2), circuit.outcome_choices
    weights = (circuit.chances * np.exp(height * log_lifts) for height in heights)
    roots = (np.sqrt(own / np.bincount(choices, own)[choices]) for own in weights)
    # Hellinger's distance: equal steps in it give the worlds' weights an equal scatter.
    distances = np.cumsum([0, *(np.linalg.norm(higher - lower) for higher, lower in pairwise(roots))])
    distance = distances[-1]
    share = min(distance / (distance + math.sqrt(len(circuit.observations))), _MOST_FOR_LOWERING) if distance else 0
    lowering = math.ceil(steps * share)
    conditioning = math.ceil(steps * _SHARE_FOR_CONDITIONS) if circuit.conditions else 0
    tightening = max(steps - lowering, 1)
    step = np.arange(conditioning + tightening + lowering + 1)

    def progress(start: int, length: int) -> Array:
        return ((step - start) / max(length, 1)).clip(0, 1)

    # The cube spends the steps where the weights vary most, at small slacks.
    slacks = (1 - progress(0, conditioning)) ** 3, (1 - progress(conditioning, tightening)) ** 3
    way = _EVENLY * (1 - heights) + (1 - _EVENLY) * distances / (distance or 1)
    return Schedule(
        log_lifts, *slacks, np.interp(progress(conditioning + tightening, lowering) * way[-1], way, heights)
    )


def helpful_outcomes(circuit: Circuit) -> Array:
    return _helpful(circuit, circuit.observations, np.ones((2, len(circuit.literals)), bool))


def proof_lifts(circuit: Circuit, observations: Array) -> Array:
    """Lifts under which the best proofs of these literals are likely as a whole."""
    chances, events = circuit.chances, circuit.events
    costs = np.full(2 * circuit.slots, np.inf)
    others = np.maximum(1 - chances[:events], chances[events:][owners(circuit.choice_starts)])
    with np.errstate(divide="ignore"):
        costs[: 2 * events] = -np.log(np.ravel([chances[:events], others], order="F"))
    best_rules, best_breaks = np.full(circuit.slots, -1), np.full(len(circuit.heads), -1)
    rules = circuit.component_starts, circuit.rule_starts, circuit.body_starts
    _cheapest_proofs(circuit.literals, *rules, costs, best_rules, best_breaks)
    if np.isinf(costs[observations]).any():
        raise ImpossibleEvidence
    proves = mask_of(best_rules, len(circuit.heads) + 1)[owners(circuit.body_starts)]
    breaks = mask_of(best_breaks, len(circuit.literals) + 1)[:-1]
    helpful = _helpful(circuit, observations, np.stack([proves, breaks]))
    return lifts(circuit, helpful, helpful.sum())


def _helpful(circuit: Circuit, goals: Array, followed: Array) -> Array:
    """The mask of the outcomes that can make these literals true.

    `followed` has two masks of the places in the bodies: those that help to prove their head, and to refute it.
    """
    negated, places = followed.nonzero()
    sources = 2 * circuit.heads[owners(circuit.body_starts)[places]] + negated
    graph = grouped(sources, circuit.literals[places] ^ negated, 2 * circuit.slots)
    wanted = reachable(*graph, mask_of(goals, 2 * circuit.slots))[: 2 * circuit.events]
    taken, shunned = (np.append(wanted[sign::2], np.zeros(len(circuit.choice_starts) - 1, bool)) for sign in (0, 1))
    choices = circuit.outcome_choices
    return taken | (np.bincount(choices, shunned)[choices] > shunned)


def lifts(circuit: Circuit, helpful: Array, floor: float) -> Array:
    """The logarithms of the lifts that make each helpful outcome `floor` times as likely as its choice's likeliest."""
    chances, choices = circuit.chances, circuit.outcome_choices
    likeliest = np.zeros(len(circuit.choice_starts))
    np.maximum.at(likeliest, choices, chances)
    # Where every possible outcome helps, to go past making them equal would only lengthen the path.
    has_other = np.bincount(choices, (chances > 0) & ~helpful)[choices] > 0
    targets = np.where(has_other, floor, min(floor, 1)) * likeliest[choices]
    lifted, log_lifts = helpful & (chances > 0) & (chances < targets), np.zeros(len(chances))
    log_lifts[lifted] = np.log(targets[lifted]) - np.log(chances[lifted])
    return log_lifts


@Kernel
def _cheapest_proofs(
    literals: Array,
    component_starts: Array,
    rule_starts: Array,
    body_starts: Array,
    costs: Array,
    best_rules: Array,
    best_breaks: Array,
) -> None:
    """An atom is proved by its cheapest rule, and refuted by the cheapest way to break each of its rules.

    Refuting an atom of the same cycle is taken to be free, so only what is impossible has an infinite cost.
    """
    for component in range(len(component_starts) - 1):
        first, end = component_starts[component], component_starts[component + 1]
        for atom in range(first, end):
            total = 0.0
            for rule in range(rule_starts[atom], rule_starts[atom + 1]):
                least = math.inf
                for at in range(body_starts[rule], body_starts[rule + 1]):
                    cost = 0.0 if literals[at] >> 1 >= first else costs[literals[at] ^ 1]
                    if cost < least:
                        least, best_breaks[rule] = cost, at
                total += least
            costs[2 * atom + 1] = total if total == math.inf else min(total, _MOST_COST)
        improved = True
        while improved:
            improved = False
            for atom in range(first, end):
                for rule in range(rule_starts[atom], rule_starts[atom + 1]):
                    total = 0.0
                    for at in range(body_starts[rule], body_starts[rule + 1]):
                        total += costs[literals[at]]
                    if total < math.inf and min(total, _MOST_COST) < costs[2 * atom]:
                        costs[2 * atom], best_rules[atom], improved = min(total, _MOST_COST), rule, end > first + 1
