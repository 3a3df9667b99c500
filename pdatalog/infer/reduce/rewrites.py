"""One pass of the rewrites that shrink a ground program and keep every marginal."""

import math

import numpy as np

from pdatalog.common.arrays import Array, mask_of, offsets, ranges, row_order, run_starts, stable_order
from pdatalog.common.kernels import Kernel
from pdatalog.ground.program import GroundProgram
from pdatalog.infer.problem import SMALLEST_PRODUCT, UNOBSERVED, Arrays, ImpossibleEvidence, Problem, rules_of
from pdatalog.infer.reduce.cycles import Structure, drop_idle_rules, structure_of

_OPEN, _FALSE, _TRUE, _LEAF = range(4)
# In literals. Comparing two bodies takes the product of their lengths.
_LONGEST_COMPARED_BODY = 16


def simplified(problem: Problem) -> tuple[Problem, Structure]:
    """The atoms keep their numbers. The structure is that of a program with these rules and perhaps more."""
    problem, structure = pruned(problem)
    problem = _folded(problem, structure.order)
    return problem._replace(program=_merged(problem.program, _floor(problem))), structure


def pruned(problem: Problem, useful: Array | None = None) -> tuple[Problem, Structure]:
    """Without the rules that add nothing whatever their weights. They are cleared from the mask `useful`."""
    program = problem.program
    structure = structure_of(program)
    useful = np.ones(program.rule_count, bool) if useful is None else useful
    _drop_subsumed(useful, rules_of(program), np.zeros(2 * program.atom_count, np.int32))
    if structure.has_components:
        drop_idle_rules(problem, structure, useful)
    if not useful.all():
        problem = problem._replace(program=program.keeping(useful))
        structure = structure_of(problem.program) if structure.has_components else structure
    return problem, structure


def equal_bodies(program: GroundProgram, rules: Array, key: Array) -> tuple[Array, Array]:
    """These rules, with those of the same key and body next to each other, and where each such run starts."""
    ordered, starts, done = [rules[:0]], [], 0
    lengths = program.lengths.take(rules)
    for length in np.bincount(lengths).nonzero()[0].tolist():
        chosen = (lengths == length).nonzero()[0]
        bodies = program.literals.take(program.body_starts.take(rules[chosen])[:, None] + np.arange(length))
        bodies.sort(axis=1)
        columns = [key.take(chosen), *bodies.T]
        order = row_order(columns, len(chosen))
        ordered.append(rules[chosen[order]])
        starts.append(run_starts([column[order] for column in columns], len(order))[:-1] + done)
        done += len(order)
    return np.concatenate(ordered), np.concatenate([*starts, [done]]).astype(np.intp)


def with_heads(program: GroundProgram, heads: Array) -> GroundProgram:
    """The same atoms, where each rule derives the one that `heads` names."""
    order = stable_order(heads)
    return program.changed(
        rule_starts=offsets(np.bincount(heads, minlength=program.atom_count)),
        body_starts=offsets(program.lengths[order]),
        literals=program.literals[ranges(program.body_starts[order], program.lengths[order])],
        fires=program.fires[order],
        fails=program.fails[order],
    )


def log_of_failing(fires: Array, fails: Array) -> Array:
    """From whichever of the two is the more precise."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(fires < 0.5, np.log1p(-fires), np.log(fails))


def _floor(problem: Problem) -> float:
    return SMALLEST_PRODUCT if (problem.evidence != UNOBSERVED).any() else 0.0


def _merged(program: GroundProgram, floor: float) -> GroundProgram:
    """Rules with the same head and body become one."""
    counts = np.diff(program.rule_starts)
    if counts.max(initial=0) < 2:
        return program
    rivals = ((counts > 1).repeat(counts) & (program.lengths <= _LONGEST_COMPARED_BODY)).nonzero()[0]
    rules, starts = equal_bodies(program, rivals, program.heads.take(rivals))
    if len(starts) > len(rules):
        return program
    logs = np.add.reduceat(log_of_failing(program.fires[rules], program.fails[rules]), starts[:-1])
    sizes = np.diff(starts)
    merging = (sizes > 1) & ((np.exp(logs) >= floor) | np.isinf(logs))
    firsts = rules[starts[:-1][merging]]
    fires, fails = program.fires.copy(), program.fails.copy()
    fires[firsts], fails[firsts] = -np.expm1(logs[merging]), np.exp(logs[merging])
    kept = ~mask_of(rules[merging.repeat(sizes)], program.rule_count)
    kept[firsts] = True
    return program.changed(fires=fires, fails=fails).keeping(kept)


def _folded(problem: Problem, order: Array) -> Problem:
    program, atoms = problem.program, problem.program.atom_count
    choice = program.choice.copy()
    if choice.max(initial=-1) >= 0:
        # An alternative whose rivals are all gone is an ordinary event.
        choice = np.where(np.bincount(choice + 1)[choice + 1] > 1, choice, -1)
    uses = np.bincount(program.reads, minlength=atoms)
    if len(problem.observed):
        uses[problem.queries] += problem.informed()[problem.queries]
    folded = program.changed(
        literals=program.literals.copy(), fires=program.fires.copy(), fails=program.fails.copy(), choice=choice
    )
    evidence, alias = problem.evidence.copy(), np.arange(0, 2 * atoms, 2, dtype=np.int32)
    scratch = np.zeros(atoms, np.int8), choice >= 0, alias, *np.empty((2, atoms)), np.zeros(2 * atoms, np.int32)
    log_weight = _fold(order, rules_of(folded), choice, evidence, uses, _floor(problem), scratch)
    if log_weight == -math.inf:
        raise ImpossibleEvidence
    return Problem(folded.keeping(folded.fires > 0), problem.queries, evidence, problem.log_weight + log_weight)


@Kernel
def _drop_subsumed(useful: Array, rules: Arrays, marks: Array) -> None:
    """Beside the sure rule `h :- a`, a rule `h :- a, b` adds nothing; nor, ever, does `h :- h`."""
    rule_starts, body_starts, literals, _, fails = rules
    for atom in range(len(rule_starts) - 1):
        for rule in range(rule_starts[atom], rule_starts[atom + 1]):
            for at in range(body_starts[rule], body_starts[rule + 1]):
                useful[rule] &= literals[at] != 2 * atom
        first, end = rule_starts[atom], rule_starts[atom + 1]
        any_sure = False
        for rule in range(first, end if end > first + 1 else first):
            if body_starts[rule + 1] == body_starts[rule] + 1 and fails[rule] == 0 and useful[rule]:
                marks[literals[body_starts[rule]]] = rule + 1
                any_sure = True
        for rule in range(first, end if any_sure else first):
            for at in range(body_starts[rule], body_starts[rule + 1]):
                if marks[literals[at]] > first and marks[literals[at]] != rule + 1:
                    useful[rule] = False


@Kernel
def _fold(
    order: Array, rules: Arrays, choice: Array, evidence: Array, uses: Array, floor: float, scratch: Arrays
) -> float:
    """Bottom-up: resolve constants and aliases, and move an event with one reader into that rule's weight.

    A dropped literal becomes -1, and a dropped rule fires with 0. An observed event becomes a constant too, and
    the result is the logarithm of the probability of those observations.
    """
    rule_starts, body_starts, literals, fires, fails = rules
    state, chosen, alias, true, false, marks = scratch
    log_weight = 0.0
    for atom in order:
        first, end = rule_starts[atom], rule_starts[atom + 1]
        holds, lacks = 0.0, 1.0
        sure = False
        live = reading = sole = 0
        for rule in range(first, end):
            length = kept = 0
            for at in range(body_starts[rule], body_starts[rule + 1]):
                literal = alias[literals[at] >> 1] ^ (literals[at] & 1)
                read, negated = literal >> 1, literal & 1
                literals[at] = -1
                if state[read] == _FALSE + negated or marks[literal ^ 1] == rule + 1:
                    fires[rule] = 0.0
                if state[read] == _FALSE or state[read] == _TRUE or marks[literal] == rule + 1:
                    continue
                if state[read] == _LEAF and uses[read] == 1:
                    passes, stops = (false[read], true[read]) if negated else (true[read], false[read])
                    if fires[rule] * passes >= floor:
                        fails[rule] += fires[rule] * stops
                        fires[rule] *= passes
                        continue
                literals[at], marks[literal] = literal, rule + 1
                chosen[atom] |= chosen[read]
                length += 1
                kept = literal
            if fires[rule] > 0:
                live += 1
                reading += length
                sole = kept if fails[rule] == 0 else -1
                if length == 0:
                    sure |= fails[rule] == 0
                    holds += lacks * fires[rule]
                    lacks = lacks - lacks * fires[rule] if fires[rule] < 0.5 else lacks * fails[rule]

        if live and choice[atom] >= 0:
            continue
        choice[atom] = -1
        if sure or not live:
            state[atom] = _TRUE if sure else _FALSE
        elif not reading and lacks >= floor:
            state[atom], true[atom], false[atom] = _LEAF, holds, lacks
        elif live == 1 == reading and sole >= 0 and sole >> 1 != atom and not chosen[atom]:
            # Not among alternatives: there an alias would hide which atoms exclude each other.
            alias[atom] = sole
            uses[sole >> 1] += 2
        if evidence[atom] != UNOBSERVED and (state[atom] != _OPEN or not reading):
            if state[atom] == _TRUE - evidence[atom]:
                return -math.inf
            if evidence[atom] and not sure:
                log_weight += math.log(holds) if holds < 0.5 else math.log1p(-lacks)
            for rule in range(first, first if evidence[atom] else end):
                log_weight += math.log1p(-fires[rule]) if fires[rule] < 0.5 else math.log(fails[rule])
            state[atom], evidence[atom] = _FALSE + evidence[atom], UNOBSERVED
        if state[atom] == _FALSE or state[atom] == _TRUE:
            for rule in range(first, end):
                fires[rule] = 0.0
            if state[atom] == _TRUE:
                fires[first], fails[first] = 1.0, 0.0
                for at in range(body_starts[first], body_starts[first + 1]):
                    literals[at] = -1
    return log_weight
