"""The move for noisy rules: flip an atom, with the events of its rules and of its readers' rules summed out.

The cluster move proposes a rare event only as often as it happens. This one proposes every *site* in every round: an
acyclic atom that has a noisy rule, and whose informed readers are all noisy and acyclic.
"""

from typing import NamedTuple

import numpy as np

from pdatalog.common.arrays import Array, mask_of, owners, stable_order
from pdatalog.infer.annealing.circuit import Circuit
from pdatalog.infer.annealing.vectors import (
    WORDS,
    Reals,
    bit_rows,
    every,
    inlined,
    kernel,
    less,
    load,
    real_rows,
    some,
    store,
    where,
)
from pdatalog.infer.annealing.worlds import Worlds, coins, holds, scaled, uniform

# Products of chances of failing are kept up by multiplying and dividing. One this near 1 is a product of none,
# so no rule may be so weak that it could be taken for none, and no atom's rules so strong that they underflow.
_ROUNDED_ONE, _LEAST_CHANCE, _LEAST_LOG_PRODUCT = 1 - 1e-12, 1e-9, -600
# Rows of random offsets; so many fit in the fastest cache.
_OFFSET_ROWS = 32


class Sites(NamedTuple):
    # Those that nothing reads come last.
    atoms: Array
    # The sites and the heads of their readers, whose rules' events are drawn again.
    redrawn: Array
    # For each rule, the worlds in which its body holds, but for its own event.
    reached: Array
    # For each atom, in the worlds of one word: the chance that none of the rules reached fires.
    silence: Array
    # For each watcher, the worlds in which a flip would change whether it is reached.
    changes: Array
    offsets: Array


def sites_of(circuit: Circuit, extremes: list[Array], random: np.random.Generator) -> Sites:
    """`extremes` has the chances of the outcomes at either end of the path."""
    slots, events, heads = circuit.slots, circuit.events, circuit.heads
    least = np.min(extremes, axis=0)
    fires = np.append(least[:events], 1)[circuit.own_events]
    fails = np.append(least[events:][circuit.outcome_choices[:events]], 0)[circuit.own_events]
    is_plain = ~circuit.is_cyclic & ~mask_of(heads[(fires > 0) & (fires < _LEAST_CHANCE)], slots)
    is_plain &= np.bincount(heads[fails > 0], np.log(fails[fails > 0]), slots) > _LEAST_LOG_PRODUCT
    is_plain[circuit.component_starts[circuit.informed_components] :] = False
    is_noisy, watched = is_plain[heads] & (fails > 0), owners(circuit.watch_starts)
    is_site = mask_of(heads[is_noisy], slots) & ~mask_of(watched[~is_noisy[circuit.watchers]], slots)
    atoms = is_site.nonzero()[0]
    atoms = atoms[stable_order((np.diff(circuit.watch_starts)[atoms] == 0).astype(int))]
    redrawn = np.union1d(atoms, heads[circuit.watchers[is_site[watched]]])
    offsets = real_rows(_OFFSET_ROWS)
    offsets[:] = random.random(offsets.shape)
    changes = np.zeros(len(watched), np.int64)
    return Sites(
        atoms.astype(np.uint32), redrawn.astype(np.uint32), bit_rows(len(heads)), real_rows(slots), changes, offsets
    )


@kernel
def flip_move(circuit: Circuit, worlds: Worlds, sites: Sites) -> None:
    for atom in sites.redrawn:
        for rule in range(circuit.rule_starts[atom], circuit.rule_starts[atom + 1]):
            event, reached = circuit.own_events[rule], every(-1)
            is_noisy = event < circuit.component_starts[0]
            for at in range(circuit.body_starts[rule], circuit.body_starts[rule + 1] - is_noisy):
                reached &= holds(worlds.truths, circuit.literals[at])
            store(sites.reached, rule, reached)
            if is_noisy and some(reached):
                store(worlds.truths, event, coins(worlds.noise, worlds.odds[event], every(-1)))
    for word in range(WORDS):
        for atom in sites.redrawn:
            silence = every(1.0)
            for rule in range(circuit.rule_starts[atom], circuit.rule_starts[atom + 1]):
                if sites.reached[rule, word]:
                    silence = scaled(silence, sites.reached[rule, word], worlds.fails[circuit.own_events[rule]])
            store(sites.silence, atom, silence)
        for atom in sites.atoms:
            _flip(circuit, worlds, sites, atom, word)
        for atom in sites.redrawn:
            _draw_events(circuit, worlds, sites, atom, word)


@inlined
def _uniforms(worlds: Worlds, sites: Sites) -> Reals:
    """One fresh number turns a row of offsets, so each world's numbers are independent of its earlier ones."""
    drawn = uniform(worlds) * _OFFSET_ROWS
    turned = load(sites.offsets, int(drawn)) + every(drawn - int(drawn))
    return where(less(turned, every(1.0)), turned, turned - every(1.0))


@inlined
def _cleaned(silence: Reals) -> Reals:
    return where(less(silence, every(_ROUNDED_ONE)), silence, every(1.0))


@inlined
def _shifted(silence: Reals, changed: int, reached: int, fails: float) -> Reals:
    """After a rule has come to be reached, or ceased to be."""
    return where(changed, silence * where(reached, every(fails), every(1 / fails)), silence)


@inlined
def _flip(circuit: Circuit, worlds: Worlds, sites: Sites, atom: int, word: int) -> None:
    """By Metropolis's rule; but a site that nothing reads was summed out until now, and is drawn afresh."""
    start, end, before = circuit.watch_starts[atom], circuit.watch_starts[atom + 1], worlds.truths[atom, word]
    worlds.truths[atom, word] = ~before
    gain = _gain_of_readers(circuit, worlds, sites, start, end, word)
    silence = _cleaned(load(sites.silence, atom))
    if_true = (every(1.0) - silence) * every(worlds.literal_weights[2 * atom])
    if_false = silence * every(worlds.literal_weights[2 * atom + 1])
    staying = if_true + if_false if start == end else where(before, if_true, if_false)
    flipped = less(_uniforms(worlds, sites) * staying, gain * where(before, if_false, if_true))
    worlds.truths[atom, word] = before ^ flipped
    for at in range(start, end if flipped else start):
        rule, changed = circuit.watchers[at], sites.changes[at] & flipped
        if changed:
            sites.reached[rule, word] ^= changed
            head, fails = circuit.heads[rule], worlds.fails[circuit.own_events[rule]]
            store(sites.silence, head, _shifted(load(sites.silence, head), changed, sites.reached[rule, word], fails))


@inlined
def _gain_of_readers(circuit: Circuit, worlds: Worlds, sites: Sites, start: int, end: int, word: int) -> Reals:
    """The factor by which the flip, which is already in `truths`, changes the weight of these watchers' heads."""
    gain, at = every(1.0), np.int64(start)
    while at < end:
        head = circuit.heads[circuit.watchers[at]]
        silence = load(sites.silence, head)
        while at < end and circuit.heads[circuit.watchers[at]] == head:
            rule, reached = circuit.watchers[at], -1
            for position in range(circuit.body_starts[rule], circuit.body_starts[rule + 1] - 1):
                literal = circuit.literals[position]
                reached &= worlds.truths[literal >> 1, word] ^ -np.int64(literal & 1)
            sites.changes[at] = reached ^ sites.reached[rule, word]
            silence = _shifted(silence, sites.changes[at], reached, worlds.fails[circuit.own_events[rule]])
            at += 1
        # The head's weight is linear in its silence, so it is proportional to the distance from where it would be 0.
        if circuit.watch_starts[head] == circuit.watch_starts[head + 1]:
            if_true, if_false = worlds.literal_weights[2 * head], worlds.literal_weights[2 * head + 1]
            if if_true == if_false:
                continue
            root = every(if_true / (if_true - if_false))
        else:
            root = where(worlds.truths[head, word], every(1.0), every(0.0))
        gain *= (_cleaned(silence) - root) / (load(sites.silence, head) - root)
    return gain


@inlined
def _draw_events(circuit: Circuit, worlds: Worlds, sites: Sites, atom: int, word: int) -> None:
    """Given the atoms. The first rule to fire is found by inversion, and the later ones keep their fresh events."""
    silence, undecided = every(1.0), -1
    mark = silence - _uniforms(worlds, sites) * (silence - load(sites.silence, atom))
    for rule in range(circuit.rule_starts[atom], circuit.rule_starts[atom + 1]):
        event, tried = circuit.own_events[rule], sites.reached[rule, word] & undecided
        if tried:
            silence = scaled(silence, tried, worlds.fails[event])
            fired = less(silence, mark) & tried & worlds.truths[atom, word]
            undecided ^= fired
            if event < circuit.component_starts[0]:
                worlds.truths[event, word] = worlds.truths[event, word] & ~tried | fired
