"""Which queries may pass the floor and be among the top, so that the others need no answer."""

import math

import numpy as np

from pdatalog.common.arrays import Array
from pdatalog.common.deadline import now
from pdatalog.common.tasks import PROCESSORS, in_parallel
from pdatalog.infer.bounds import propagated
from pdatalog.infer.problem import Problem
from pdatalog.infer.reduce.separation import independent_parts, relevant
from pdatalog.infer.sampling import Sampler
from pdatalog.infer.settings import Budget, Settings

# The chance that sampling drops any query that belongs among the top, as the docs promise.
RISK = 1e-9
# A part with fewer rules is solved in the time that it takes to load the sampler.
_RULES_WORTH_SAMPLING = 2000
# The words of 64 worlds in each round. The first rounds drop so many queries that later ones have less to draw.
_ROUNDS = (16, 64, 256, 1024, 4096)
# Sampling ends when the contenders are at most this many times the top.
_FEW_ENOUGH = 1.5
# No round begins after this share of the time, since each may take four times as long as the last.
_SHARE_OF_THE_BUDGET = 0.2


def contenders(problem: Problem, settings: Settings, budget: Budget) -> Array:
    """Their positions. Only `auto` lets samples rule a query out; the other methods need bounds that always hold."""
    kept, top = np.arange(len(problem.queries)), settings.top
    if (settings.floor or top) and not len(problem.observed):
        lower, upper, _ = propagated(problem)
        kept = kept[_may_pass(lower[problem.queries], upper[problem.queries], settings)]
    if not top or settings.method != "auto":
        return kept
    end = now() + _SHARE_OF_THE_BUDGET * budget.share_left
    surprise, drawn = math.log(2 * len(_ROUNDS) * max(len(kept), 1) / RISK), 0
    counts, worlds = np.zeros(len(kept)), 0
    for words in _ROUNDS:
        if len(kept) <= _FEW_ENOUGH * top or (drawn and (now() > end or not worlds)):
            break
        rest = relevant(problem._replace(queries=problem.queries[kept]))
        if np.bincount(independent_parts(rest.program)[rest.program.heads]).max(initial=0) < _RULES_WORTH_SAMPLING:
            break
        sampler = Sampler(rest, settings.seed + 1)
        sampler.prepare(words)
        cuts = np.linspace(drawn, drawn := drawn + words, 4 * PROCESSORS + 1).astype(int).tolist()
        for found, fitting in in_parallel(sampler.count, map(range, cuts, cuts[1:])):
            counts, worlds = counts + found, worlds + fitting
        passing = _may_pass(*_chernoff_intervals(counts, max(worlds, 1), surprise), settings)
        kept, counts = kept[passing], counts[passing]
    return kept


def _may_pass(lower: Array, upper: Array, settings: Settings) -> Array:
    floor, top = settings.floor, settings.top
    if top and top <= len(lower):
        floor = max(floor, np.partition(lower, -top)[-top])
    return upper >= floor


def _chernoff_intervals(counts: Array, worlds: int, surprise: float) -> tuple[Array, Array]:
    """Each end is wrong with a chance below `exp(-surprise)`, as `KL(q, p) >= (p - q)^2 / (2 max(p, q))`.

    That holds of the worlds where a query is false too, which tell more when it is likely.
    """
    shares, scale = np.stack([counts, worlds - counts]) / worlds, surprise / worlds
    lower, upper = shares - np.sqrt(2 * scale * shares), shares + scale + np.sqrt(scale * (scale + 2 * shares))
    return np.maximum(lower[0], 1 - upper[1]), np.minimum(upper[0], 1 - lower[1])
