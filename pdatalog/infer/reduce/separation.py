"""Cutting a problem into parts that can be solved on their own."""

from typing import NamedTuple

import numpy as np

from pdatalog.common.arrays import Array, mask_of, run_starts, stable_order
from pdatalog.common.graphs import connected_components, grouped
from pdatalog.common.kernels import Kernel
from pdatalog.ground.program import GroundProgram
from pdatalog.infer.problem import Arrays, Problem

# An atom with this few rules beneath it is cheaper to copy than to share.
_SHALLOW_RULES = 12
_SHALLOW_HEIGHT = 3
# Entries reserved for a first try at copying; a small cone of a large program must not pay for all of it.
_FIRST_ROOM = 1 << 17


class Copies(NamedTuple):
    """The disjoint union of what each group of seeds depends on."""

    program: GroundProgram
    # The copy of each seed, the original of each atom, and the first atom of each group.
    seeds: Array
    originals: Array
    starts: Array
    # The original of each rule.
    rules: Array


def copy_cones(program: GroundProgram, seeds: Array, groups: Array) -> Copies:
    """Group `g` is `seeds[groups[g]:groups[g + 1]]`."""
    seeds, groups = seeds.astype(np.int32), groups.astype(np.int32)
    room = 6 * len(seeds) + min(_FIRST_ROOM, program.atom_count + program.rule_count + len(program.literals))
    source = program.body_starts, program.literals, program.choice
    copies, starts = np.empty(len(seeds), np.int32), np.empty(len(groups), np.int32)
    with program.scratch() as latest:
        while True:
            target = tuple(np.empty((6, room + 1), np.int32))
            if (atoms := _copy(program.rule_starts, source, (seeds, groups, copies, starts), latest, target)) >= 0:
                break
            latest[0][:] = latest[1][:] = 0
            room *= 8
    originals, rule_starts, choice, rules, body_starts, literals = target
    rules = rules[: rule_starts[atoms]]
    copied = GroundProgram(
        rule_starts[: atoms + 1],
        body_starts[: len(rules) + 1],
        literals[: body_starts[len(rules)]],
        program.fires.take(rules),
        program.fails.take(rules),
        choice[:atoms],
        program.kind.take(originals[:atoms]),
    )
    return Copies(copied, copies, originals[:atoms], starts, rules)


def separated(problem: Problem, seeds: Array, groups: Array, asked: Array) -> tuple[Problem, Copies]:
    """The problem over copies of the cones; `asked` selects the seeds that are queries."""
    copies = copy_cones(problem.program, seeds, groups)
    evidence = problem.evidence.take(copies.originals)
    return Problem(copies.program, copies.seeds[asked], evidence, problem.log_weight), copies


def cone(problem: Problem) -> tuple[Problem, Copies]:
    """Only what the queries and the evidence depend on."""
    return separated(problem, seeds := problem.seeds, np.array([0, len(seeds)]), np.arange(len(problem.queries)))


def end_to_end(problem: Problem, labels: Array) -> tuple[Problem, Copies]:
    """The seeds of each label with copies of their own of what they depend on."""
    order, groups = by_label(labels[seeds := problem.seeds])
    return separated(problem, seeds[order], groups, stable_order(order)[: len(problem.queries)])


def relevant(problem: Problem) -> Problem:
    return cone(problem)[0]


def by_label(labels: Array) -> tuple[Array, Array]:
    """The order that brings equal labels together, and where each label starts in it."""
    order = stable_order(labels)
    return order, run_starts([labels.take(order)], len(order))


def independent_parts(program: GroundProgram) -> Array:
    """A label for each atom; atoms with different labels share no event."""
    starts, successors = program.read_starts, program.reads
    if len(alternatives := (program.choice >= 0).nonzero()[0]):
        representative = np.zeros(program.choice.max() + 1, np.int32)
        representative[program.choice[alternatives]] = alternatives
        sources = np.concatenate([program.heads.take(program.readers), alternatives])
        targets = np.concatenate([successors, representative[program.choice[alternatives]]])
        starts, successors = grouped(sources, targets, program.atom_count)
    return connected_components(starts, successors, np.ones(program.atom_count, bool))


def families(problem: Problem) -> Array:
    """A label for each atom. Families share nothing but shallow atoms, and one has all the evidence."""
    program = problem.program
    sizes = np.full(program.atom_count, _SHALLOW_RULES + 1, np.int8)
    # Atoms that combine several choices are values of a variable, which is best solved once for all.
    sizes[program.choice >= 0] = _SHALLOW_RULES - 3
    informed = problem.informed().nonzero()[0]
    sizes[informed] = _SHALLOW_RULES + 1
    pinned = program.choice >= 0
    pinned[informed] = True
    for _ in range(_SHALLOW_HEIGHT):
        _measure_cones(program.rule_starts, program.body_starts, program.literals, pinned, sizes)
    labels = connected_components(program.read_starts, program.literals, sizes > _SHALLOW_RULES, shift=1)
    # Whatever shares an event with any evidence goes with all of it.
    return np.where(mask_of(labels[informed], len(labels))[labels], informed[0], labels) if len(informed) else labels


@Kernel
def _measure_cones(rule_starts: Array, body_starts: Array, literals: Array, pinned: Array, sizes: Array) -> None:
    for atom in range(len(sizes)):
        if pinned[atom]:
            continue
        size = rule_starts[atom + 1] - rule_starts[atom]
        at, end = body_starts[rule_starts[atom]], body_starts[rule_starts[atom + 1]]
        while at < end and size <= _SHALLOW_RULES:
            size += sizes[literals[at] >> 1]
            at += 1
        sizes[atom] = min(size, _SHALLOW_RULES + 1)


@Kernel
def _copy(rule_starts: Array, source: Arrays, cones: Arrays, latest: Arrays, target: Arrays) -> int:
    """Breadth first. `latest_copy` holds a copy's number plus one. Returns the atoms made, or -1 if out of room."""
    body_starts, literals, choice = source
    originals, new_rule_starts, new_choice, rules, new_body_starts, new_literals = target
    seeds, groups, copies, starts = cones
    latest_copy, latest_choice = latest
    room = len(originals) - 1
    atoms = done = rule_count = literal_count = 0
    for group in range(len(groups) - 1):
        first = starts[group] = atoms
        if atoms + groups[group + 1] - groups[group] > room:
            return -1
        for at in range(groups[group], groups[group + 1]):
            if latest_copy[seeds[at]] <= first:
                originals[atoms] = seeds[at]
                atoms += 1
                latest_copy[seeds[at]] = atoms
            copies[at] = latest_copy[seeds[at]] - 1
        while done < atoms:
            atom = originals[done]
            begin, end = rule_starts[atom], rule_starts[atom + 1]
            if max(atoms, rule_count, literal_count) + max(end - begin, body_starts[end] - body_starts[begin]) > room:
                return -1
            new_rule_starts[done], new_choice[done] = rule_count, -1
            if choice[atom] >= 0:
                if latest_choice[choice[atom]] <= first:
                    latest_choice[choice[atom]] = done + 1
                new_choice[done] = latest_choice[choice[atom]] - 1
            for rule in range(begin, end):
                rules[rule_count], new_body_starts[rule_count] = rule, literal_count
                rule_count += 1
                for at in range(body_starts[rule], body_starts[rule + 1]):
                    read = literals[at] >> 1
                    if latest_copy[read] <= first:
                        originals[atoms] = read
                        atoms += 1
                        latest_copy[read] = atoms
                    new_literals[literal_count] = 2 * latest_copy[read] - 2 + (literals[at] & 1)
                    literal_count += 1
            done += 1
    starts[len(groups) - 1] = atoms
    new_rule_starts[atoms], new_body_starts[rule_count] = rule_count, literal_count
    for copy in range(atoms):
        latest_copy[originals[copy]] = 0
        if new_choice[copy] >= 0:
            latest_choice[choice[originals[copy]]] = 0
    return atoms
