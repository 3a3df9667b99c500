"""The rewrites that observations allow. They keep every marginal, and with `log_weight` the evidence's probability."""

import numpy as np

from pdatalog.common.arrays import Array, mask_of
from pdatalog.common.kernels import Kernel
from pdatalog.infer.problem import SMALLEST_PRODUCT, UNOBSERVED, Arrays, Problem, rules_of
from pdatalog.infer.reduce.cycles import structure_of
from pdatalog.infer.reduce.rewrites import log_of_failing, with_heads
from pdatalog.infer.reduce.separation import independent_parts

# A sweep follows a chain of any length that keeps its direction. What these leave, the next pass may find.
_MOST_SWEEPS = 8


def narrowed(problem: Problem) -> Problem:
    """The atoms keep their numbers, and there may be more of them."""
    return _split(_absorbed(_propagated(problem))) if len(problem.observed) else problem


def _propagated(problem: Problem) -> Problem:
    """Whatever the evidence forces is observed too, and the rules read constants in place of observed atoms."""
    program, truths = problem.program, problem.evidence.copy()
    structure = structure_of(program)
    derived = structure.order[(problem.informed() & (program.choice < 0))[structure.order]]
    for sweep in range(_MOST_SWEEPS):
        forced = _force(derived if sweep % 2 else derived[::-1].copy(), rules_of(program), truths)
        taken = program.choice[(truths == 1) & (program.choice >= 0)]
        if len(taken):
            truths[rivals := np.isin(program.choice, taken) & (truths == UNOBSERVED)] = 0
            forced += int(rivals.sum())
        if sweep and not forced:
            break
    read = truths.take(program.reads)
    if (is_alternative := program.choice >= 0).any():
        # What follows from choices may be the values of one variable, which elimination tells by their like rules.
        is_chosen = structure.strata(program.read_starts, 2 * program.reads + is_alternative.take(program.reads)) > 0
        read[is_chosen.take(program.reads) | is_alternative.take(program.reads)] = UNOBSERVED
    if (read == UNOBSERVED).all():
        return problem._replace(evidence=truths)
    negated = program.literals & 1
    # Within its own cycle a true atom stays, or it could be its own reason.
    literals = np.where((read == 1 - negated) & ~structure.inner(program), -1, program.literals)
    blocked = mask_of(program.readers[read == negated], program.rule_count)
    return problem._replace(program=program.changed(literals=literals).keeping(~blocked), evidence=truths)


def _absorbed(problem: Problem) -> Problem:
    """That a rule with one goal did not fire is news about that goal alone. If it is an event, its weight takes it."""
    program, evidence = problem.program, problem.evidence
    is_event = (np.diff(program.rule_starts) == 1) & (np.diff(program.read_starts) == 0) & (program.choice < 0)
    rules = ((evidence == 0).take(program.heads) & (program.lengths == 1)).nonzero()[0]
    rules = rules[is_event[program.reads[program.body_starts[rules]]]]
    if not len(rules):
        return problem
    literals = program.literals[program.body_starts[rules]]
    events, event_of = np.unique(program.rule_starts[literals >> 1], return_inverse=True)
    fires, fails = program.fires.copy(), program.fails.copy()
    logs = np.array([log_of_failing(fails[events], fires[events]), log_of_failing(fires[events], fails[events])])
    np.add.at(logs, (literals & 1, event_of), log_of_failing(fires[rules], fails[rules]))
    safe = logs.min(axis=0) > logs.max(axis=0) + np.log(SMALLEST_PRODUCT)
    totals = np.logaddexp(*logs[:, safe])
    fires[events[safe]], fails[events[safe]] = np.exp(logs[:, safe] - totals)
    program = program.changed(fires=fires, fails=fails).keeping(~mask_of(rules[safe[event_of]], program.rule_count))
    return problem._replace(program=program, log_weight=problem.log_weight + float(totals.sum()))


def _split(problem: Problem) -> Problem:
    """An atom is false if each of its rules fails, so rules that share nothing else can have an atom each."""
    program = problem.program
    refuted = (problem.evidence == 0) & (np.diff(program.rule_starts) > 1) & (np.diff(program.read_starts) > 0)
    refuted[program.reads] = False
    if not len(rules := refuted.take(program.heads).nonzero()[0]):
        return problem
    labels = independent_parts(_with_new_heads(problem, rules, np.arange(len(rules))).program)[program.atom_count :]
    parts, numbers = np.unique(labels.astype(np.int64) * len(refuted) + program.heads[rules], return_inverse=True)
    return _with_new_heads(problem, rules, numbers) if len(parts) > refuted.sum() else problem


def _with_new_heads(problem: Problem, rules: Array, numbers: Array) -> Problem:
    """These rules derive new atoms, with these numbers among them, which are observed to be false."""
    program, count = problem.program, int(numbers.max()) + 1
    heads = program.heads.copy()
    heads[rules] = program.atom_count + numbers
    larger = with_heads(program.extended(np.zeros(count, int), [], np.zeros(0), np.full(count, -1)), heads)
    return problem._replace(program=larger, evidence=np.append(problem.evidence, np.zeros(count, np.int8)))


@Kernel
def _force(order: Array, rules: Arrays, truths: Array) -> int:
    """One sweep of unit propagation. Returns how many atoms it decided; a contradiction is left for others to find."""
    rule_starts, body_starts, literals, fires, fails = rules
    forced = 0
    for atom in order:
        live = last_live = 0
        for rule in range(rule_starts[atom], rule_starts[atom + 1]):
            blocked, undecided, last_undecided = fires[rule] == 0, 0, 0
            for at in range(body_starts[rule], body_starts[rule + 1]):
                blocked |= truths[literals[at] >> 1] == literals[at] & 1
                if truths[literals[at] >> 1] == UNOBSERVED:
                    undecided, last_undecided = undecided + 1, literals[at]
            if blocked:
                continue
            live, last_live = live + 1, rule
            if fails[rule] == 0 and undecided == 0 and truths[atom] == UNOBSERVED:
                truths[atom] = 1
                forced += 1
            elif fails[rule] == 0 and undecided == 1 and truths[atom] == 0:
                truths[last_undecided >> 1] = last_undecided & 1
                forced += 1
        if live == 0 and truths[atom] == UNOBSERVED:
            truths[atom] = 0
            forced += 1
        elif live == 1 and truths[atom] == 1:
            for at in range(body_starts[last_live], body_starts[last_live + 1]):
                if truths[literals[at] >> 1] == UNOBSERVED:
                    truths[literals[at] >> 1] = 1 - (literals[at] & 1)
                    forced += 1
    return forced
