"""Finds the atoms that disjunctions tie together, and an order in which to make variables of them."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from pdatalog.common.arrays import Array, mask_of, offsets, ranges, row_order, run_starts
from pdatalog.common.graphs import connected_components, grouped, strong_components
from pdatalog.ground.program import GroundProgram
from pdatalog.infer.problem import Problem
from pdatalog.infer.reduce.cycles import Structure, structure_of
from pdatalog.infer.reduce.rewrites import equal_bodies


class Unit(NamedTuple):
    """One atom, a cycle, or the heads of disjunctions; with all their rules and literals."""

    atoms: list[int]
    rules: Array
    literals: Array
    is_cycle: bool


def units_of(problem: Problem) -> tuple[GroundProgram, Array, list[list[Unit]]]:
    """Returns the program without the alternatives that can be rows of a table; for each rule, the alternative that
    was taken from it, or -1; and rounds of units that read only those of earlier rounds.
    """
    program = problem.program
    inner = structure_of(program).inner(program)
    cyclic, is_alternative = mask_of(program.reads[inner], program.atom_count), program.choice >= 0
    taken = _row_literals(problem, cyclic) if is_alternative.any() else np.zeros(0, np.intp)
    heads, outer = program.heads.take(program.readers), ~inner & ~is_alternative.take(program.reads)
    while True:
        leaders = _leaders(program, inner, taken)
        sources, targets = leaders[heads[outer]], leaders[program.reads[outer]]
        starts, successors = grouped(sources, targets, program.atom_count)
        order, component = strong_components(starts, successors)
        if not len(tangled := sources[component[sources] == component[targets]]):
            break
        # Heads of one disjunction that depend on each other cannot be values of one variable.
        taken = taken[~mask_of(tangled, program.atom_count)[leaders[heads[taken]]]]
    depths = Structure(order, component).strata(starts, 2 * successors + 1)
    alternatives = np.full(program.rule_count, -1)
    alternatives[program.readers[taken]] = program.reads[taken]
    program = _without(program, taken)
    return program, alternatives, _rounds(program, leaders, depths[leaders], cyclic)


def _rounds(program: GroundProgram, leaders: Array, depths: Array, cyclic: Array) -> list[list[Unit]]:
    atoms = (program.choice < 0).nonzero()[0]
    atoms = atoms[row_order([depths[atoms], leaders[atoms]], len(atoms))]
    rule_counts, read_counts = np.diff(program.rule_starts)[atoms], np.diff(program.read_starts)[atoms]
    rules = ranges(program.rule_starts[atoms], rule_counts)
    literals = program.literals[ranges(program.read_starts[atoms], read_counts)].astype(np.intp)
    bounds = run_starts([leaders[atoms]], len(atoms))

    def cut(items: Any, starts: Array) -> list[Any]:
        return [items[start:end] for start, end in pairwise(starts.tolist())]

    parts = cut(atoms.tolist(), bounds), cut(rules, offsets(rule_counts)[bounds])
    firsts = atoms[bounds[:-1]]
    units = list(map(Unit, *parts, cut(literals, offsets(read_counts)[bounds]), cyclic[firsts].tolist()))
    return cut(units, run_starts([depths[firsts]], len(units)))


def _without(program: GroundProgram, literals: Array) -> GroundProgram:
    if not len(literals):
        return program
    remaining = program.literals.copy()
    remaining[literals] = -1
    return program.changed(literals=remaining).keeping(np.ones(program.rule_count, bool))


def _row_literals(problem: Problem, cyclic: Array) -> Array:
    """The literals of those choices whose alternatives are read once each, by rules with one and the same body."""
    program, choice = problem.program, problem.program.choice
    literals = (choice.take(program.reads) >= 0).nonzero()[0]
    rules, choices = program.readers[literals], choice[program.reads[literals]]
    uses = np.bincount(program.reads[literals], minlength=program.atom_count)
    uses[problem.seeds] = 0
    unfit = mask_of(choice[(choice >= 0) & (uses != 1)], program.atom_count)
    crowded = np.bincount(rules)[rules] > 1
    unfit[choices[crowded | (program.literals[literals] & 1 == 1)]] = True
    unfit[choices[cyclic[program.heads[rules]]]] = True
    literals, rules, choices = (column[~unfit[choices]] for column in (literals, rules, choices))

    choice_of_rule = np.zeros(program.rule_count, np.int32)
    choice_of_rule[rules] = choices
    ordered, starts = equal_bodies(_without(program, literals), rules, choices)
    bodies = np.bincount(choice_of_rule[ordered[starts[:-1]]], minlength=program.atom_count)
    return literals[bodies[choices] == 1]


def _leaders(program: GroundProgram, inner: Array, taken: Array) -> Array:
    """The first atom of each atom's unit."""
    heads, choices = program.heads[program.readers[taken]], program.choice[program.reads[taken]]
    one_head = np.zeros(program.atom_count, np.int32)
    one_head[choices] = heads
    sources = np.concatenate([heads, program.heads[program.readers[inner]]])
    targets = np.concatenate([one_head[choices], program.reads[inner]])
    return connected_components(*grouped(sources, targets, program.atom_count), np.ones(program.atom_count, bool))
