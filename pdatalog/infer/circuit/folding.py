"""The rewrites that fold events into their only reader, on a program whose weights are nodes of a circuit."""

import numpy as np

from pdatalog.common.arrays import Array, mask_of, owners
from pdatalog.common.graphs import reachable
from pdatalog.common.kernels import Kernel
from pdatalog.ground.program import GroundProgram
from pdatalog.infer.circuit.tape import ONE, ZERO, Recorder
from pdatalog.infer.reduce.cycles import structure_of
from pdatalog.infer.reduce.rewrites import equal_bodies

# A pass is repeated if it leaves less than this share of the rules.
_SHARE_LEFT = 0.98


def folded(program: GroundProgram, marked: Array, recorder: Recorder) -> GroundProgram:
    """The atoms keep their numbers, and those of the mask their meaning. An alternative fails if none is chosen."""
    while True:
        smaller = _merged(_needed(_absorbed(program, marked, recorder), marked), recorder)
        if smaller.rule_count >= _SHARE_LEFT * program.rule_count:
            return smaller
        program = smaller


def _absorbed(program: GroundProgram, marked: Array, recorder: Recorder) -> GroundProgram:
    choice = np.where(np.bincount(program.choice + 1)[program.choice + 1] > 1, program.choice, -1)
    uses = np.bincount(program.reads, minlength=program.atom_count) + 2 * marked
    literals, fires, fails = program.literals.copy(), program.fires.astype(np.int32), program.fails.astype(np.int32)
    true, false = np.full((2, program.atom_count), -1, np.int32)
    steps = np.empty((len(literals) + program.rule_count, 4), np.int32)
    rules = program.rule_starts, program.body_starts, literals, fires, fails
    count = _absorb(structure_of(program).order, *rules, choice, uses, true, false, steps, recorder.size)
    steps, nodes = steps[:count], recorder.new(count, 2)
    recorder.add(nodes[:, [0, 1, 1]], steps[:, [0, 0, 1]], np.column_stack([steps[:, 2:], np.full(count, ONE)]))
    sure = (false == ZERO)[program.heads]
    literals[sure[program.readers]], fires[sure], fails[sure] = -1, ONE, ZERO
    kept = np.where(sure, np.diff(program.heads, prepend=-1) > 0, (fires != ZERO) | (choice[program.heads] >= 0))
    weights = {"fires": fires.astype(float), "fails": fails.astype(float)}
    return program.changed(literals=literals, choice=choice, **weights).keeping(kept)


def _needed(program: GroundProgram, marked: Array) -> GroundProgram:
    """A choice stays whole, since its chance of none leaves out all its alternatives."""
    needed = reachable(program.read_starts, program.reads, marked)
    needed |= (program.choice >= 0) & np.isin(program.choice, program.choice[needed & (program.choice >= 0)])
    return program.changed(choice=np.where(needed, program.choice, -1)).keeping(needed[program.heads])


def _merged(program: GroundProgram, recorder: Recorder) -> GroundProgram:
    """Rules with the same head and body become one."""
    rivals = (np.diff(program.rule_starts) > 1)[program.heads].nonzero()[0]
    rules, starts = equal_bodies(program, rivals, program.heads[rivals])
    if len(starts) > len(rules):
        return program
    fires, fails, firsts = program.fires.copy(), program.fails.copy(), rules[starts[:-1]]
    none_before, none_yet = recorder.running(fails[rules].astype(np.int32), starts[:-1], multiply=True)
    fires[firsts] = recorder.sums(owners(starts), len(firsts), none_before, fires[rules].astype(np.int32))
    fails[firsts] = none_yet[starts[1:] - 1]
    kept = ~mask_of(rules, program.rule_count) | mask_of(firsts, program.rule_count)
    return program.changed(fires=fires, fails=fails).keeping(kept)


@Kernel
def _absorb(
    order: Array,
    rule_starts: Array,
    body_starts: Array,
    literals: Array,
    fires: Array,
    fails: Array,
    choice: Array,
    uses: Array,
    true: Array,
    false: Array,
    steps: Array,
    first_node: int,
) -> int:
    """Bottom-up; an atom that reads nothing gets its chances `true` and `false`. Returns the number of steps.

    A step has the chances for and against two independent events, and makes two nodes: those of their conjunction.
    """
    count = 0
    for atom in order:
        holds, lacks, reading = ZERO, ONE, choice[atom] >= 0
        for rule in range(rule_starts[atom], rule_starts[atom] if reading else rule_starts[atom + 1]):
            length = 0
            for at in range(body_starts[rule], body_starts[rule + 1]):
                read = literals[at] >> 1
                passes, stops = (false[read], true[read]) if literals[at] & 1 else (true[read], false[read])
                if passes < 0 or (uses[read] > 1 and passes != ZERO and stops != ZERO):
                    length += 1
                    continue
                literals[at] = -1
                if passes == ZERO or fails[rule] == ZERO:
                    fires[rule], fails[rule] = passes, stops
                elif stops != ZERO and fires[rule] != ZERO:
                    steps[count, 0], steps[count, 1] = fires[rule], fails[rule]
                    steps[count, 2], steps[count, 3] = passes, stops
                    fires[rule], fails[rule] = first_node + 2 * count, first_node + 2 * count + 1
                    count += 1
            if fires[rule] == ZERO or lacks == ZERO:
                continue
            if length:
                reading = True
            elif holds == ZERO or fails[rule] == ZERO:
                holds, lacks = fires[rule], fails[rule]
            else:
                steps[count, 0], steps[count, 1] = lacks, holds
                steps[count, 2], steps[count, 3] = fails[rule], fires[rule]
                lacks, holds = first_node + 2 * count, first_node + 2 * count + 1
                count += 1
        if lacks == ZERO or not reading:
            true[atom], false[atom] = holds, lacks
    return count
