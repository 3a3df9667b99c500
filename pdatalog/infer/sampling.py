"""Estimates from random worlds, 64 at a time as the bits of a word."""

import math
import time

import numpy as np

from pdatalog.common.arrays import Array, mask_of
from pdatalog.common.deadline import now
from pdatalog.common.graphs import grouped
from pdatalog.common.kernels import Kernel
from pdatalog.common.log import report_progress
from pdatalog.common.probabilities import SAMPLE
from pdatalog.common.tasks import has_cluster, in_threads, parallel_map
from pdatalog.infer.choices import as_coins
from pdatalog.infer.method import Attempt, Batch, Plan, Solver
from pdatalog.infer.problem import Arrays, Marginals, OutOfTime, Problem
from pdatalog.infer.reduce.cycles import structure_of

# The chance that an interval misses, as the docs promise.
RISK = 0.001
# The normal quantile for that risk is 3.29; the bound on the tail in `intervals` costs the rest.
_STANDARD_ERRORS = 3.33
# The rules and the seconds of one call at most, which keeps the deadline near and Ctrl-C quick.
_WORK_PER_CALL, _SECONDS_PER_CALL = 8_000_000, 0.04
# A round draws at most this many times the worlds so far, as few worlds tell little about how many will fit.
_GROWTH = 8
# So many visits of a rule or atom take less time in Python than compiling would.
_VISITS_INTERPRETED = 60_000
# However late it is, so many words are drawn. Fewer worlds than these say too little to be an answer.
_FEWEST_WORDS, _FEWEST_WORLDS = 16, 100
# With fewer seconds than this left, calls are short and on one thread, so that little is drawn in vain.
_HURRIED_SECONDS = 0.1
# Rejection hands over if it would take this share of the budget, at a usual pace that no clock changes; but never
# while this share of the worlds fit, as nothing else would be faster.
_PATIENT_SHARE, _VISITS_PER_SECOND, _GOOD_RATE = 0.15, 3e8, 0.01


def sampling(batch: Batch, solver: Solver) -> Plan:
    return Attempt("sampling", lambda: sample(batch, solver))


def sample(batch: Batch, solver: Solver, relative: float = math.inf, is_impatient: bool = False) -> Marginals:
    """Worlds that contradict the evidence are rejected. How many are drawn does not depend on the queries' values.

    `relative` is the half-width wanted for the evidence's probability. If `is_impatient`, it raises TooHard as soon as
    it is plain that rejection would waste much of the budget.
    """
    problem, settings, budget = batch.first(), solver.settings, solver.budget
    sampler, needed = Sampler(problem, settings.seed), _FEWEST_WORLDS if is_impatient else 1
    if len(problem.queries):
        needed = _worlds_for(settings.tolerance / batch.scale)
    elif relative < math.inf:
        # As many hits as for a probability near one half would be needed of all the worlds.
        needed = _worlds_for(relative / 2)
    affordable = settings.seconds * _PATIENT_SHARE * _VISITS_PER_SECOND / (problem.program.rule_count + 50)
    most_words = max(affordable, needed / 64 / _GOOD_RATE) if is_impatient else math.inf
    per_call = max(1, _WORK_PER_CALL // (problem.program.rule_count + 50))
    counts, accepted, words = np.zeros(len(problem.queries), np.int64), 0, 0
    longest = min(per_call, sampler.prepare(-(-needed // 64)))
    useful, fewest = min(_FEWEST_WORLDS, needed), min(_FEWEST_WORDS, longest)
    # Workers take a while to load their kernels.
    started, patience = now(), budget.left / 2 if has_cluster() else 0.5
    while accepted < needed:
        rate = (accepted + 1) / (64 * words + 1)
        # The rounds depend on nothing but the worlds, so every way to split them draws the same ones.
        size = min(max(per_call, _GROWTH * words), math.ceil((needed - accepted) / (64 * min(rate, 1))))
        hurried = budget.share_left < _HURRIED_SECONDS and rate * 64 * fewest >= 1
        calls = max(-(-size // (fewest if hurried else longest)), 2)
        cuts = np.linspace(words, words + size, calls + 1).astype(int).tolist()
        tasks = list(map(range, cuts, cuts[1:]))
        spread = map if hurried else in_threads if size <= per_call else None
        results = spread(sampler.count, tasks) if spread else parallel_map(Sampler.count, tasks, sampler)
        for task, (found, worlds) in zip(tasks, results):
            counts, accepted, words = counts + found, accepted + worlds, task.stop
            report_progress("sampling", min(accepted, needed), needed)
            if useful <= accepted < needed and budget.share_left < 0:
                budget.cut_short()
                return _estimates(problem, counts, accepted, 64 * words)
            # The soonest that enough worlds could fit, given how few have.
            elapsed, hoped = now() - started, accepted + 3 * math.sqrt(accepted + 1)
            forecast = elapsed * max(useful / hoped - 1, 0)
            is_hopeless = accepted < useful and elapsed > patience and forecast > budget.left
            if is_hopeless or (words == cuts[-1] and accepted < needed and words * needed / hoped > most_words):
                fitting = f"only {accepted:,} of {64 * words:,} worlds fit the evidence"
                raise OutOfTime(f"more sampling than the budget allows, as {fitting}")
    return _estimates(problem, counts, accepted, 64 * words)


def _estimates(problem: Problem, counts: Array, accepted: int, drawn: int) -> Marginals:
    ends = np.ravel(intervals(np.array([accepted]), drawn)) if len(problem.observed) else (1, 1)
    with np.errstate(divide="ignore"):
        log_evidence = np.log([accepted / drawn, *ends])
    return Marginals.estimated(counts / accepted, *intervals(counts, accepted), SAMPLE, log_evidence)


def intervals(counts: Array, worlds: int) -> tuple[Array, Array]:
    """Clopper and Pearson's, a shade wider: they miss with a chance below `RISK`, also near 0 and 1.

    scipy has the exact ones, but takes longer to import than a small program takes to run.
    """
    distinct, positions = np.unique(counts, return_inverse=True)
    # The lower end is the upper end for the worlds where the atom is false.
    hits = np.concatenate([distinct, worlds - distinct])
    log_ways = math.lgamma(worlds + 1) - np.array([math.lgamma(k + 1) + math.lgamma(worlds - k + 1) for k in hits])
    plausible, excluded = hits / worlds, np.ones(len(hits))
    with np.errstate(divide="ignore", invalid="ignore"):
        for _ in range(30):
            chance = (plausible + excluded) / 2
            # The binomial tail is at most its first term over one minus the ratio of the next term to it.
            ratio = hits * (1 - chance) / ((worlds - hits + 1) * chance)
            log_tail = log_ways + hits * np.log(chance) + (worlds - hits) * np.log1p(-chance) - np.log1p(-ratio)
            unlikely = log_tail < math.log(RISK / 2)
            plausible, excluded = np.where(unlikely, plausible, chance), np.where(unlikely, chance, excluded)
    upper, complement = excluded.reshape(2, -1)
    return 1 - complement[positions], upper[positions]


def _worlds_for(tolerance: float) -> int:
    """Enough for the widest interval, which is that of a probability near one half."""
    return math.ceil((_STANDARD_ERRORS / (2 * tolerance)) ** 2 + 1 / tolerance)


class Sampler:
    """Truth spreads from each stratum's first rules, so an event is drawn only in the worlds that reach it."""

    def __init__(self, problem: Problem, seed: int) -> None:
        program = problem.program
        strata = np.zeros(program.atom_count, np.int32)
        if (program.literals & 1).any():
            strata = structure_of(program).strata(program.read_starts, program.literals)
        rule_strata = strata.take(program.heads)
        within = strata.take(program.reads) == rule_strata.take(program.readers)
        watchers = grouped(program.reads[within], program.readers[within], program.atom_count)
        first_rules = (~mask_of(program.readers[within], program.rule_count)).nonzero()[0]
        openers = grouped(rule_strata[first_rules], first_rules, int(strata.max(initial=0)) + 1)
        fires = as_coins(program)[0] if program.choice.max(initial=-1) >= 0 else program.fires
        thresholds = np.ldexp(fires.clip(0, 1), 63).astype(np.uint64)
        rules = (program.heads, program.body_starts, program.literals, thresholds, program.choice.astype(np.int32))
        key = np.random.SeedSequence(seed).generate_state(1, np.uint64)[0]
        self._words_interpreted = _VISITS_INTERPRETED // (program.rule_count + program.atom_count + 1)
        self._problem, self._arguments = problem, (rules, (*watchers, *openers), problem.observations, key)

    def prepare(self, words: int) -> int:
        """Compiles now, if that will be needed. Returns the words for one call, as cycles make a rule's cost vary."""
        if words <= self._words_interpreted and not _draw.is_compiled:
            return words
        self._words_interpreted = -1
        self.count(range(0))
        started = time.thread_time()
        self.count(range(1))
        return math.ceil(_SECONDS_PER_CALL / max(time.thread_time() - started, 1e-6))

    def count(self, words: range) -> tuple[Array, int]:
        counts = np.zeros(self._problem.program.atom_count, np.int64)
        with np.errstate(over="ignore"):
            draw = _draw.interpreted if words.stop <= self._words_interpreted else _draw.compiled
            accepted = draw(*self._arguments, (words.start, words.stop), counts)
        return counts[self._problem.queries], accepted


@Kernel
def _draw(
    columns: Arrays, triggers: Arrays, observations: Array, key: np.uint64, words: tuple[int, int], counts: Array
) -> int:
    """Adds up where each atom holds, over the worlds that fit the evidence, and returns their number."""
    heads, body_starts, literals, thresholds, choice = columns
    watch_starts, watchers, opener_starts, openers = triggers
    none, one, everywhere, certain = np.uint64(0), np.uint64(1), ~np.uint64(0), np.uint64(1 << 63)

    def mixed(bits: np.uint64) -> np.uint64:
        bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        return bits ^ (bits >> np.uint64(31))

    def population(bits: np.uint64) -> int:
        total = 0
        while bits:
            bits &= bits - one
            total += 1
        return total

    atoms = len(counts)
    holds, chosen, tried = (np.zeros(atoms, np.uint64), np.zeros(atoms, np.uint64), np.zeros(len(heads), np.uint64))
    queue, queued = np.empty(atoms + 1, np.int32), np.zeros(atoms, np.bool_)
    reached, visited = np.empty(atoms, np.int32), np.empty(len(heads), np.int32)
    accepted = 0
    for word in range(*words):
        state = mixed(key + np.uint64(word))
        reached_count = visited_count = 0
        for stratum in range(len(opener_starts) - 1):
            rules, begin, end = openers, opener_starts[stratum], opener_starts[stratum + 1]
            front = back = 0
            while True:
                for position in range(begin, end):
                    rule = rules[position]
                    head = heads[rule]
                    open_worlds = ~(holds[head] | tried[rule])
                    for at in range(body_starts[rule], body_starts[rule + 1]):
                        open_worlds &= holds[literals[at] >> 1] ^ (everywhere if literals[at] & 1 else none)
                    if choice[head] >= 0:
                        open_worlds &= ~chosen[choice[head]]
                    if not open_worlds:
                        continue
                    if not tried[rule]:
                        visited[visited_count] = rule
                        visited_count += 1
                    tried[rule] |= open_worlds
                    # Compare a random number with the threshold in every world at once, a binary digit at a time.
                    threshold, fired = thresholds[rule], none
                    if threshold == certain:
                        fired = open_worlds
                    threshold <<= one
                    while open_worlds and threshold:
                        state += np.uint64(0x9E3779B97F4A7C15)
                        decided = open_worlds & mixed(state)
                        fired |= decided if threshold & certain else none
                        open_worlds ^= decided
                        threshold <<= one
                    if not fired:
                        continue
                    if choice[head] >= 0:
                        chosen[choice[head]] |= fired
                    if not holds[head]:
                        reached[reached_count] = head
                        reached_count += 1
                    holds[head] |= fired
                    if not queued[head]:
                        queued[head], queue[back] = True, head
                        back = back + 1 if back < atoms else 0
                if front == back:
                    break
                atom = queue[front]
                front = front + 1 if front < atoms else 0
                queued[atom] = False
                rules, begin, end = watchers, watch_starts[atom], watch_starts[atom + 1]
        fitting = everywhere
        for literal in observations:
            fitting &= holds[literal >> 1] ^ (everywhere if literal & 1 else none)
        accepted += population(fitting)
        for atom in reached[:reached_count]:
            counts[atom] += population(holds[atom] & fitting)
            holds[atom] = none
            if choice[atom] >= 0:
                chosen[choice[atom]] = none
        for rule in visited[:visited_count]:
            tried[rule] = none
    return accepted
