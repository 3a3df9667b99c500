"""The move that suits every program: redraw many choices, and keep each cluster of changes that the evidence allows.

Swapping a cluster between the old world and the new keeps their joint chance and their links, and leaves each a least
model. The evidence's weight is a product over the clusters, so each is accepted alone, by Metropolis's rule.
"""

from typing import NamedTuple

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.infer.annealing.circuit import Circuit
from pdatalog.infer.annealing.vectors import Bits, bit_rows, every, inlined, kernel, load, some, store
from pdatalog.infer.annealing.worlds import Worlds, coins, find_used, holds, redraw, settle, uniform

# With a larger share of the choices, the changes join into one cluster that is nearly always refused.
_SHARE_REDRAWN = 0.2


class Proposal(NamedTuple):
    new: Array
    # The atoms that follow from what holds in both worlds. They keep a cycle founded, whichever clusters are swapped.
    firm: Array
    vetoed: Array
    # Pairs of slots that must change together, and the worlds in which they must.
    links: Array
    linked: Array
    # The worlds in which a rule's own event is linked to its head. It passes no veto on, so it can wait for the rest.
    owned: Array


def empty_proposal(circuit: Circuit) -> Proposal:
    most_links = len(circuit.literals) + circuit.events + 1
    new, firm, vetoed = (bit_rows(circuit.slots) for _ in range(3))
    links = np.zeros((most_links, 2), np.uint32)
    return Proposal(new, firm, vetoed, links, bit_rows(most_links), bit_rows(circuit.events))


@kernel
def cluster_move(circuit: Circuit, worlds: Worlds, proposal: Proposal) -> None:
    old, new, vetoed = worlds.truths, proposal.new, proposal.vetoed
    find_used(circuit, worlds)
    links = _propose(circuit, worlds, proposal)
    for component in range(circuit.informed_components):
        first, end = circuit.component_starts[component], circuit.component_starts[component + 1]
        settle(circuit, component, old, new, proposal.firm, worlds.is_pending)
        for atom in range(first, end):
            store(vetoed, atom, every(0))
        for rule in range(circuit.rule_starts[first], circuit.rule_starts[end]):
            links = _link_rule(circuit, rule, first, old, proposal, links)
    for literal in circuit.observations:
        broken = holds(old, literal) & ~holds(new, literal)
        store(vetoed, literal >> 1, broken ^ coins(worlds.noise, worlds.literal_weights[literal ^ 1], broken))
    _spread_vetoes(proposal, links)
    for rule in range(circuit.rule_starts[circuit.component_starts[circuit.informed_components]]):
        event = circuit.own_events[rule]
        if event < circuit.component_starts[0]:
            store(vetoed, event, load(proposal.owned, event) & load(vetoed, circuit.heads[rule]))
    _accept(old, proposal, 0, circuit.choice_starts[circuit.informed_choices])
    _accept(old, proposal, circuit.component_starts[0], circuit.component_starts[circuit.informed_components])


@inlined
def _propose(circuit: Circuit, worlds: Worlds, proposal: Proposal) -> int:
    """Returns the number of links so far, which are between the alternatives of a choice."""
    old, new, links = worlds.truths, proposal.new, 0
    for choice in range(circuit.informed_choices):
        first, end = circuit.choice_starts[choice], circuit.choice_starts[choice + 1]
        redraw(worlds, old, first, end, ~load(worlds.used, first))
        for slot in range(first, end):
            store(new, slot, load(old, slot))
            store(proposal.vetoed, slot, every(0))
        if uniform(worlds) < _SHARE_REDRAWN:
            redraw(worlds, new, first, end, every(-1))
            for slot in range(first + 1, end):
                links = _link(proposal, links, first, slot, load(old, slot) ^ load(new, slot))
    return links


@inlined
def _link_rule(circuit: Circuit, rule: int, first_in_cycle: int, old: Array, proposal: Proposal, links: int) -> int:
    """Where some mixture of the two worlds could need the rule, its head is linked to each literal in doubt."""
    head, start, end = circuit.heads[rule], circuit.body_starts[rule], circuit.body_starts[rule + 1]
    matters = ~load(proposal.firm, head)
    for at in range(start, end):
        matters &= holds(old, circuit.literals[at]) | holds(proposal.new, circuit.literals[at])
    is_noisy = circuit.own_events[rule] < circuit.component_starts[0]
    if is_noisy:
        store(proposal.owned, circuit.own_events[rule], matters)
    if some(matters):
        for at in range(start, np.uint32(end - is_noisy)):
            read = circuit.literals[at] >> 1
            doubt = ~load(proposal.firm, read) if read >= first_in_cycle else load(old, read) ^ load(proposal.new, read)
            links = _link(proposal, links, head, read, matters & doubt)
    return links


@inlined
def _link(proposal: Proposal, links: int, one: int, other: int, among: Bits) -> int:
    proposal.links[links, 0], proposal.links[links, 1] = one, other
    store(proposal.linked, links, among)
    return links + some(among)


@inlined
def _spread_vetoes(proposal: Proposal, links: int) -> None:
    vetoed, backwards, spread = proposal.vetoed, True, every(-1)
    while some(spread):
        spread = every(0)
        for position in range(links):
            link = np.uint32(links - 1 - position if backwards else position)
            one, other = proposal.links[link, 0], proposal.links[link, 1]
            here, there = load(vetoed, one), load(vetoed, other)
            crossing = (here ^ there) & load(proposal.linked, link)
            spread |= crossing
            store(vetoed, one, here | crossing)
            store(vetoed, other, there | crossing)
        backwards = not backwards


@inlined
def _accept(old: Array, proposal: Proposal, first: int, end: int) -> None:
    for slot in range(first, end):
        vetoed = load(proposal.vetoed, slot)
        store(old, slot, load(old, slot) & vetoed | load(proposal.new, slot) & ~vetoed)
