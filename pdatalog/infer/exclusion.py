"""Finds the atoms that disjunctions tie together, and an order in which to make variables of them."""

from typing import NamedTuple

import numpy as np

from pdatalog.arrays import Array, mask_of
from pdatalog.graphs import connected_components, grouped, strong_components
from pdatalog.ground.program import GroundProgram
from pdatalog.infer.cycles import Structure, cyclic_atoms
from pdatalog.infer.problem import Problem
from pdatalog.infer.separation import by_label
from pdatalog.infer.simplify import equal_bodies


class Units(NamedTuple):
    # The program without the alternatives of the disjunctions that can be rows of a table.
    program: GroundProgram
    # For each rule, the alternative that was taken from it, or -1.
    alternatives: Array
    # Each round's units read only those of earlier rounds. A unit is one atom, a cycle, or heads of disjunctions.
    rounds: list[list[list[int]]]


def units_of(problem: Problem, structure: Structure) -> Units:
    program = problem.program
    is_alternative = program.choice >= 0
    taken = _row_literals(problem, structure) if is_alternative.any() else np.zeros(0, np.intp)
    sources = program.heads.take(program.readers)
    while True:
        leaders = _leaders(program, structure, taken)
        edges = ~structure.inner & ~is_alternative.take(program.reads)
        starts, successors = grouped(leaders[sources[edges]], leaders[program.reads[edges]], program.atom_count)
        order, component = strong_components(starts, successors)
        tangled = leaders[sources[edges]][
            component[leaders[sources[edges]]] == component[leaders[program.reads[edges]]]
        ]
        if not len(tangled):
            break
        # Heads of one disjunction that depend on each other cannot be values of one variable.
        taken = taken[~mask_of(tangled, program.atom_count)[leaders[sources[taken]]]]

    atoms, bounds = by_label(leaders)
    members = dict(zip(leaders[atoms[bounds[:-1]]].tolist(), _slices(atoms.tolist(), bounds.tolist())))
    depths, rounds = [0] * program.atom_count, list[list[list[int]]]()
    below = _slices(successors.tolist(), starts.tolist())
    for leader in order[(leaders[order] == order) & ~is_alternative[order]].tolist():
        depth = max(map(depths.__getitem__, below[leader]), default=0)
        depths[leader] = depth + 1
        if depth == len(rounds):
            rounds.append([])
        rounds[depth].append(members[leader])
    alternatives = np.full(program.rule_count, -1)
    alternatives[program.readers[taken]] = program.reads[taken]
    return Units(_without(program, taken), alternatives, rounds)


def _slices(items: list[int], bounds: list[int]) -> list[list[int]]:
    return [items[start:end] for start, end in zip(bounds, bounds[1:])]


def _without(program: GroundProgram, literals: Array) -> GroundProgram:
    return program.rewritten(~mask_of(literals, len(program.literals)), program.literals, program.fires, program.fails)


def _row_literals(problem: Problem, structure: Structure) -> Array:
    """The literals of those choices whose alternatives are read once each, by rules with one and the same body."""
    program, choice = problem.program, problem.program.choice
    literals = (choice.take(program.reads) >= 0).nonzero()[0]
    rules, choices = program.readers[literals], choice[program.reads[literals]]
    uses = np.bincount(program.reads[literals], minlength=program.atom_count)
    uses[np.concatenate([problem.queries, problem.observed])] = 0
    unfit = mask_of(choice[(choice >= 0) & (uses != 1)], program.atom_count)
    crowded = np.bincount(rules)[rules] > 1
    unfit[choices[crowded | (program.literals[literals] & 1 == 1)]] = True
    unfit[choices[cyclic_atoms(program, structure)[program.heads[rules]]]] = True
    literals, rules, choices = (column[~unfit[choices]] for column in (literals, rules, choices))

    choice_of_rule = np.zeros(program.rule_count, np.int32)
    choice_of_rule[rules] = choices
    ordered, starts = equal_bodies(_without(program, literals), rules, choices)
    bodies = np.bincount(choice_of_rule[ordered[starts[:-1]]], minlength=program.atom_count)
    return literals[bodies[choices] == 1]


def _leaders(program: GroundProgram, structure: Structure, taken: Array) -> Array:
    """The first atom of each atom's unit."""
    heads, choices = program.heads[program.readers[taken]], program.choice[program.reads[taken]]
    one_head = np.zeros(program.atom_count, np.int32)
    one_head[choices] = heads
    sources = np.concatenate([heads, program.heads[program.readers[structure.inner]]])
    targets = np.concatenate([one_head[choices], program.reads[structure.inner]])
    return connected_components(*grouped(sources, targets, program.atom_count), np.ones(program.atom_count, bool))
