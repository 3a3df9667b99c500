"""The worlds of an island, a bit each: drawing their events, and deriving their least models."""

from typing import NamedTuple

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.infer.annealing.circuit import Circuit
from pdatalog.infer.annealing.vectors import (
    WORDS,
    Bits,
    Reals,
    bit_rows,
    every,
    inlined,
    kernel,
    load,
    some,
    store,
    where,
)


class Worlds(NamedTuple):
    """A world's weight is the product of its outcomes' chances and its literals' weights."""

    # For each slot, the worlds in which it holds.
    truths: Array
    chances: Array
    # For each alternative, its chance if no earlier one was taken, and that of its choice's none. One more has 0.
    odds: Array
    fails: Array
    # 1, but for the negation of an observation, where it is the slack.
    literal_weights: Array
    # At a choice's first slot, the worlds whose evidence depends on it; see `find_used`.
    used: Array
    is_pending: Array
    # The states of the two generators of random numbers.
    noise: Array
    counter: Array


def empty_worlds(circuit: Circuit, random: np.random.Generator) -> Worlds:
    slots, events, noise = circuit.slots, circuit.events, bit_rows(4)
    noise[:] = random.integers(-(2**63), 2**63, (4, WORDS))
    return Worlds(
        bit_rows(slots), circuit.chances.copy(), np.zeros(events), np.zeros(events + 1), np.ones(2 * slots),
        bit_rows(events), np.zeros(slots, bool), noise, random.integers(0, 2**64, 1, np.uint64),
    )  # fmt: skip


@inlined
def uniform(worlds: Worlds) -> float:
    """By SplitMix64."""
    worlds.counter[0] += np.uint64(0x9E3779B97F4A7C15)
    bits = worlds.counter[0]
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) * 2.0**-53


@inlined
def coins(noise: Array, chance: float, among: Bits) -> Bits:
    """Compares the chance with a random number in each world, a binary digit at a time. Each word has an SFC64."""
    if chance >= 1:
        return among
    heads, digits = every(0), np.int64(chance * 2.0**63)
    a, b, c, count = load(noise, 0), load(noise, 1), load(noise, 2), load(noise, 3)
    while digits and some(among):
        drawn, count = a + b + count, count + every(1)
        a, b, c = b ^ (b >> every(11)), c + (c << every(3)), ((c << every(24)) | (c >> every(40))) + drawn
        digits <<= 1
        heads |= among & drawn & every(digits >> 63)
        among &= ~drawn
    store(noise, 0, a)
    store(noise, 1, b)
    store(noise, 2, c)
    store(noise, 3, count)
    return heads


@inlined
def holds(truths: Array, literal: int) -> Bits:
    return load(truths, literal >> 1) ^ every(-np.int64(literal & 1))


@inlined
def scaled(values: Reals, word: int, factor: float) -> Reals:
    return where(word, values * every(factor), values)


@inlined
def redraw(worlds: Worlds, truths: Array, first: int, end: int, among: Bits) -> None:
    """The choice with these slots."""
    undecided = among
    for slot in range(first, end):
        taken = coins(worlds.noise, worlds.odds[slot], undecided)
        undecided ^= taken
        store(truths, slot, load(truths, slot) & ~among | taken)


@inlined
def settle(circuit: Circuit, component: int, old: Array, new: Array, firm: Array, is_pending: Array) -> None:
    """A component's least model in `new`; and in `firm`, that of the rules whose outer literals hold in `old` too."""
    first, end = circuit.component_starts[component], circuit.component_starts[component + 1]
    for atom in range(first, end):
        store(new, atom, every(0))
        store(firm, atom, every(0))
    for rule in range(circuit.rule_starts[first], circuit.rule_starts[end]):
        is_pending[circuit.heads[rule]] |= _apply(circuit, rule, first, old, new, firm)
    # Sweeps alternate in direction, since truth may have to travel either way.
    backwards, busy = True, end > first + 1
    while busy:
        busy = False
        for position in range(first, end):
            read = np.uint32(first + end - np.uint32(1) - position if backwards else position)
            if is_pending[read]:
                is_pending[read], busy = False, True
                for at in range(circuit.watch_starts[read], circuit.watch_starts[read + 1]):
                    rule = circuit.watchers[at]
                    is_pending[circuit.heads[rule]] |= _apply(circuit, rule, first, old, new, firm)
        backwards = not backwards


@inlined
def _apply(circuit: Circuit, rule: int, first_in_cycle: int, old: Array, new: Array, firm: Array) -> bool:
    """Returns whether the head gained a world."""
    head, in_new, in_both = circuit.heads[rule], every(-1), every(-1)
    for at in range(circuit.body_starts[rule], circuit.body_starts[rule + 1]):
        literal = circuit.literals[at]
        in_new &= holds(new, literal)
        in_both &= holds(firm, literal) if literal >> 1 >= first_in_cycle else holds(old, literal)
    was_new, was_firm = load(new, head), load(firm, head)
    store(new, head, was_new | in_new)
    store(firm, head, was_firm | in_new & in_both)
    return some(in_new & (~was_new | in_both & ~was_firm))


@kernel
def draw_forward(circuit: Circuit, worlds: Worlds, first_choice: int, first_component: int) -> None:
    """Draws the choices and derives the components, from these on."""
    truths, starts = worlds.truths, circuit.choice_starts
    for choice in range(first_choice, len(starts) - 1):
        redraw(worlds, truths, starts[choice], starts[choice + 1], every(-1))
    for component in range(first_component, len(circuit.component_starts) - 1):
        settle(circuit, component, truths, truths, truths, worlds.is_pending)


@kernel
def find_used(circuit: Circuit, worlds: Worlds) -> None:
    """A choice is used where an informed rule reads it and that rule's atoms hold. Elsewhere it changes no model."""
    used, events, starts = worlds.used, circuit.component_starts[0], circuit.choice_starts
    for slot in range(starts[circuit.informed_choices]):
        store(used, slot, every(0))
    for rule in range(circuit.rule_starts[circuit.component_starts[circuit.informed_components]]):
        reached = every(-1)
        for at in range(circuit.body_starts[rule], circuit.body_starts[rule + 1]):
            literal = circuit.literals[at]
            if literal >> 1 < events:
                store(used, literal >> 1, load(used, literal >> 1) | reached)
            else:
                reached &= holds(worlds.truths, literal)
    for choice in range(circuit.informed_choices):
        for slot in range(starts[choice] + 1, starts[choice + 1]):
            store(used, starts[choice], load(used, starts[choice]) | load(used, slot))
