"""Derivatives with respect to weights, from the backward pass.

The probability of the evidence is linear in each weight w, so the slope of its logarithm is
P(event | evidence) / w - P(no event | evidence) / (1 - w). Making an event an atom and asking for it gives both.
"""

from typing import NamedTuple

import numpy as np

from pdatalog.arrays import Array, offsets
from pdatalog.infer.choices import Choices
from pdatalog.infer.problem import Marginals, Problem
from pdatalog.infer.routes import Routes
from pdatalog.infer.separation import relevant
from pdatalog.infer.settings import Accuracy, Budget, Settings
from pdatalog.infer.solver import marginals

# Stands in for a weight of 0, whose event could not be conditioned on.
_ALMOST_NEVER = 1e-30
# Dividing by a weight below this magnifies an absolute error too much.
_MODERATE = 1e-4


class Events(NamedTuple):
    """The queries are an atom for each chosen rule's event, then one for each choice's taking no alternative."""

    problem: Problem
    # For each chosen rule, the index among the queries of its choice's atom, or -1.
    rests: Array
    # For each choice with such an atom, the weights of the alternatives that were not chosen.
    fixed: Array
    # No weight is taken to be nearer than this to 0 or 1.
    least: float

    def chances(self, weights: Array) -> tuple[Array, Array]:
        """Of each query and of its failing, given the chosen rules' weights."""
        count = len(weights)
        taken = self.fixed + np.bincount(self.rests[self.rests >= 0] - count, weights[self.rests >= 0], len(self.fixed))
        fires = np.append(weights, np.where(taken < 1 - 1e-15, 1 - taken, 0))
        return fires.clip(self.least, 1), (1 - fires).clip(self.least, 1)

    def slopes(self, posterior: Marginals, weights: Array) -> Array:
        """Of the logarithm of the evidence's probability. The posterior may be a sum over examples."""
        fires, fails = self.chances(weights)
        happens, count = posterior.true / fires, len(weights)
        return happens[:count] - np.where(self.rests < 0, (posterior.false / fails)[:count], happens[self.rests])


def events_of(problem: Problem, rules: Array, least: float = _ALMOST_NEVER) -> Events:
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
    alternatives = Choices(program, program.fires[:, None])
    others = np.where(np.isin(alternatives.atoms, queries), 0, alternatives.weights[:, 0])
    fixed = np.bincount(program.choice[alternatives.atoms], others)[choices] if len(choices) else np.zeros(0)

    lengths, fires, fails = program.lengths.copy(), program.fires.copy(), program.fails.copy()
    lengths[coins], fires[coins], fails[coins] = lengths[coins] + 1, 1, 0
    literals = np.insert(program.literals, program.body_starts[coins + 1], 2 * new_atoms[: len(coins)])
    larger = program.changed(body_starts=offsets(lengths), literals=literals, fires=fires, fails=fails).extended(
        np.ones(len(new_atoms), int), [], np.ones(len(new_atoms)), np.append(np.full(len(coins), -1), choices)
    )
    events = Events(problem.over(larger)._replace(queries=queries), rests, fixed, least)
    own = larger.rule_starts[queries]
    larger.fires[own], larger.fails[own] = events.chances(program.fires[rules])
    return events


def slopes(problem: Problem, rules: Array, seconds: float) -> Array:
    """The derivative of the one query's probability with respect to each of these rules' weights."""
    events, weights = events_of(problem, rules), problem.program.fires[rules]
    query, explicit = problem.queries[0], events.problem
    extreme = bool(np.min(events.chances(weights), initial=1) < _MODERATE)
    routes = Routes(Settings("exact"), Budget(seconds), Accuracy(true=extreme, false=extreme), marginals)
    before = marginals(relevant(explicit._replace(queries=np.append(explicit.queries, query))), routes)
    chance = before.true[-1]
    if chance == 0 or problem.evidence[query] >= 0:
        return np.zeros(len(rules))
    evidence = explicit.evidence.copy()
    evidence[query] = 1
    after = marginals(relevant(explicit._replace(evidence=evidence)), routes)
    return chance * (events.slopes(after, weights) - events.slopes(before.take(np.arange(len(after.true))), weights))
