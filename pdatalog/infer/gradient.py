"""Exact derivatives with respect to weights, from backward passes over events made into atoms.

The probability of the evidence is linear in each weight w, so the slope of its logarithm is
P(event | evidence) / w - P(no event | evidence) / (1 - w). For an alternative of a choice, the second term is that of
taking no alternative, which is where its weight comes from.
"""

from typing import NamedTuple

import numpy as np

from pdatalog.common.arrays import Array, offsets
from pdatalog.infer.choices import Choices
from pdatalog.infer.problem import Marginals, Problem, TooHard
from pdatalog.infer.reduce.separation import relevant
from pdatalog.infer.settings import Accuracy, Budget, Settings
from pdatalog.infer.strategy import ORDERS, Strategy

# Dividing by a weight below this magnifies an absolute error too much.
_MODERATE = 1e-4
# Outcomes of weight 0 that share a pass. Its tables grow by this factor.
_FORCED_TOGETHER = 128


class Events(NamedTuple):
    """The queries are an atom for each chosen rule's event, then one for each choice's taking no alternative."""

    problem: Problem
    # For each chosen rule, the index among the queries of its choice's atom, or -1.
    rests: Array

    def slopes(self, worth: Array) -> Array:
        """For each chosen rule, from what a unit of weight is worth on each query (row 0) and on its failing."""
        count = len(self.rests)
        return worth[0, :count] - np.where(self.rests < 0, worth[1, :count], worth[0, self.rests])


def per_weight(amounts: Array, chances: Array) -> Array:
    """0 where the chance is 0."""
    return np.divide(amounts, chances, out=np.zeros(chances.shape), where=chances > 0)


def events_of(problem: Problem, rules: Array) -> Events:
    """`rules` must be in increasing order."""
    program, count = problem.program, len(rules)
    choice = program.choice[program.heads[rules]]
    coins = rules[choice < 0]
    choices, position = np.unique(choice[choice >= 0], return_inverse=True)
    new_atoms = program.atom_count + np.arange(len(coins) + len(choices), dtype=np.int32)
    queries = np.append(program.heads[rules], new_atoms[len(coins) :])
    queries[:count][choice < 0] = new_atoms[: len(coins)]
    rests = np.full(count, -1)
    rests[choice >= 0] = count + position
    alternatives = Choices(program)
    numbers = program.choice[alternatives.atoms[alternatives.starts[:-1]]].searchsorted(choices)
    taken = np.add.reduceat(alternatives.weights[:, 0], alternatives.starts[:-1])[numbers]

    lengths, fires, fails = program.lengths.copy(), program.fires.copy(), program.fails.copy()
    lengths[coins], fires[coins], fails[coins] = lengths[coins] + 1, 1, 0
    literals = np.insert(program.literals, program.body_starts[coins + 1], 2 * new_atoms[: len(coins)])
    larger = program.changed(body_starts=offsets(lengths), literals=literals, fires=fires, fails=fails).extended(
        np.ones(len(new_atoms), int), [], np.ones(len(new_atoms)), np.append(np.full(len(coins), -1), choices)
    )
    event_rules = larger.rule_starts[queries]
    larger.fires[event_rules] = np.append(program.fires[rules], alternatives.none[numbers, 0])
    larger.fails[event_rules] = np.append(program.fails[rules], taken)
    return Events(problem.over(larger)._replace(queries=queries), rests)


def slopes(problem: Problem, rules: Array, seconds: float) -> Array:
    """The derivative of the one query's probability with respect to each of these rules' weights.

    Weight put on an outcome is worth P(outcome | evidence) / P(outcome) times what knowing it adds to the answer.
    """
    events, query, budget = events_of(problem, rules), int(problem.queries[0]), Budget(seconds)
    explicit, atoms = events.problem, events.problem.queries
    program, event_rules = explicit.program, explicit.program.rule_starts[atoms]
    chances = np.array([program.fires[event_rules], program.fails[event_rules]])
    answer = exact_marginals(problem, budget)
    true, false = float(answer.true[0]), float(answer.false[0])
    worth = np.zeros(chances.shape)
    if problem.evidence[query] >= 0 or not len(rules):
        return events.slopes(worth)
    if true and false:
        extreme = bool(chances[chances > 0].min() < _MODERATE)
        given, refuted = (_solved(explicit.given(query, truth), atoms, budget, extreme) for truth in (True, False))
        # Both differences are the same, but that of the smaller numbers has more digits.
        shift = np.where(given.true + refuted.true < 1, given.true - refuted.true, refuted.false - given.false)
        worth = per_weight(true * false * np.array([shift, -shift]), chances)

    # The failing of an alternative is no outcome of its own.
    sides, positions = ((chances == 0) & [np.ones(len(atoms), bool), program.choice[atoms] < 0]).nonzero()
    done, size = 0, _FORCED_TOGETHER
    while done < len(sides):
        group = slice(done, done + size)
        outcomes = 2 * atoms[positions[group]] + sides[group]
        try:
            with_query, without = _forced(explicit, query, outcomes, budget)
        except TooHard:
            if len(outcomes) == 1:
                raise
            size = -(-len(outcomes) // 4)
            continue
        worth[sides[group], positions[group]] = false * with_query - true * without
        done += size
        if done < len(sides) and budget.is_late:
            raise TooHard(f"more time for the {len(sides):,} weights that are 0 or 1")
    return events.slopes(worth)


def log_evidence_slopes(problem: Problem, rules: Array, budget: Budget) -> tuple[float, Array]:
    """The logarithm of the evidence's probability, and its slope for each of these weights that is not 0 or 1."""
    events = events_of(problem, rules)
    program, atoms = events.problem.program, events.problem.queries
    found = _solved(events.problem, atoms, budget, False)
    chances = np.array([program.fires, program.fails])[:, program.rule_starts[atoms]]
    return float(found.log_evidence[0]), events.slopes(per_weight(np.array([found.true, found.false]), chances))


def exact_marginals(problem: Problem, budget: Budget) -> Marginals:
    return _solved(problem, problem.queries, budget, True)


def _solved(problem: Problem, queries: Array, budget: Budget, relatively: bool) -> Marginals:
    strategy = Strategy(ORDERS["exact"], Settings("exact"), budget, Accuracy(true=relatively, false=relatively))
    return strategy.marginals(relevant(problem._replace(queries=queries)))


def _forced(problem: Problem, query: int, outcomes: Array, budget: Budget) -> Array:
    """The chance of the evidence with the query, and without it, if each outcome were forced, over its chance now.

    The outcomes are literals of events, and have weight 0, so that nothing can be conditioned on them. A new choice
    forces at most one of them, and the rules read a copy of each event that obeys it.
    """
    program, count = problem.program, len(outcomes)

    def add(rule_counts: Array, bodies: list[Array], fires: float = 1, choice: int = -1) -> Array:
        nonlocal program
        first, size = program.atom_count, len(rule_counts)
        program = program.extended(rule_counts, bodies, np.full(rule_counts.sum(), float(fires)), np.full(size, choice))
        return 2 * (first + np.arange(size))

    # An event is a coin, or a whole choice.
    event_of = np.where(program.choice < 0, -1 - np.arange(program.atom_count), program.choice)
    events, event = np.unique(event_of[outcomes >> 1], return_inverse=True)
    atoms = np.isin(event_of, events).nonzero()[0]
    switches = add(np.ones(count + 1, int), [], 1 / (count + 1), program.choice.max() + 1)
    forcing, none = switches[:-1], switches[-1:]
    overruled = add(np.bincount(event), [forcing[event.argsort()]])
    # A copy holds if its atom does and is not overruled, or if it is forced to.
    positive = outcomes & 1 == 0
    heads = np.append(np.arange(len(atoms)), atoms.searchsorted(outcomes[positive] >> 1))
    bodies = [2 * atoms, overruled[events.searchsorted(event_of[atoms])] + 1]
    copy_of, read = 2 * np.arange(problem.program.atom_count), len(problem.program.literals)
    copy_of[atoms] = add(np.bincount(heads), [np.append(body, forcing[positive])[heads.argsort()] for body in bodies])
    program.literals[:read] = copy_of[problem.program.reads] + (problem.program.literals & 1)
    joint = add(np.ones(2 * count, int), [np.tile(forcing, 2), 2 * query + np.arange(2).repeat(count)])

    found = _solved(problem.over(program), (np.append(joint, none) >> 1).astype(np.int32), budget, True).true
    if found[-1] < np.finfo(float).tiny:
        raise TooHard("a slope beyond the limit of ±1.8e308")
    return (found[:-1] / found[-1]).reshape(2, count)
